//! The choice of a rule, and one way to run any of them.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unloop_core::{Result, Token, require};

use crate::Evidence;
use crate::published::{Antidoom, Exllama, Gemini, Ngram, Vllm};

/// Whose rule decides that a text is stuck.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleName {
    /// Ours: a running sum of the evidence.
    #[default]
    Unloop,
    /// Liquid AI's: exact copies, at a period that a sample suggests.
    Antidoom,
    /// vLLM's: adjacent copies of a block of tokens.
    Vllm,
    /// exllamav3's: a period that holds for long enough, exactly or loosely.
    Exllama,
    /// Gemini CLI's: a chunk of text that comes ten times in close succession.
    Gemini,
    /// The cot-loop study's: some 30 tokens that come for the twentieth time.
    Ngram,
}

/// A rule and its settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// Ours, or a published one.
    pub rule: RuleName,
    /// For our rule: the evidence needed, roughly in characters of looping. Unset, it is 160.
    #[schemars(range(min = 1))]
    pub threshold: Option<f32>,
    /// For `vllm`: the shortest block, in tokens. Unset, it is 4.
    #[schemars(range(min = 1))]
    pub min_pattern_size: Option<usize>,
    /// For `vllm`: the longest block. Unset, it is 128.
    #[schemars(range(min = 1, max = 100_000))]
    pub max_pattern_size: Option<usize>,
    /// For `vllm`: how many copies of it. Unset, it is 4.
    #[schemars(range(min = 2))]
    pub min_count: Option<usize>,
    /// For `gemini`: reads the text as if streamed in pieces of this many characters, and exempts the
    /// Markdown in each. Unset, nothing is exempt.
    #[schemars(range(min = 1))]
    pub piece: Option<usize>,
}

/// An output so far, after its prompt.
#[derive(Clone, Copy, Default)]
pub struct Text<'a> {
    /// Its UTF-8, which may end inside a character.
    pub bytes: &'a [u8],
    /// Only the rules that count tokens read these.
    pub tokens: &'a [Token],
}

/// A loop, from where the text began to repeat itself to where the rule fired.
#[derive(Clone, Debug, PartialEq)]
pub enum Loop {
    /// As offsets into the output's bytes.
    Bytes(Range<usize>),
    /// As positions among the output's tokens.
    Tokens(Range<usize>),
}

/// A rule at work on one text.
#[derive(Clone, Debug, PartialEq)]
pub struct Watcher(Watching);

#[derive(Clone, Debug, PartialEq)]
enum Watching {
    Unloop { evidence: Box<Evidence>, threshold: f32 },
    Antidoom(Antidoom),
    Vllm(Vllm),
    Exllama(Exllama),
    Gemini(Gemini),
    Ngram(Ngram),
}

impl Rule {
    /// Refuses a key that the rule would ignore.
    pub fn check(&self) -> Result<()> {
        let keys = [
            ("threshold", self.threshold.is_some(), RuleName::Unloop, "unloop"),
            ("min_pattern_size", self.min_pattern_size.is_some(), RuleName::Vllm, "vllm"),
            ("max_pattern_size", self.max_pattern_size.is_some(), RuleName::Vllm, "vllm"),
            ("min_count", self.min_count.is_some(), RuleName::Vllm, "vllm"),
            ("piece", self.piece.is_some(), RuleName::Gemini, "gemini"),
        ];
        for (key, is_set, owner, name) in keys {
            require!(
                !is_set || self.rule == owner,
                "`{key}` only serves `rule={name}`; set that, or remove it"
            );
        }
        require!(!self.vllm().sizes.is_empty(), "`min_pattern_size` is over `max_pattern_size`; lower it");
        Ok(())
    }

    /// Whether it reads tokens rather than bytes, and so needs a tokenizer.
    pub fn counts_tokens(&self) -> bool {
        matches!(self.rule, RuleName::Vllm | RuleName::Exllama | RuleName::Ngram)
    }

    /// Starts on an output. `lead_in` is the text that it follows on from, which only our rule reads.
    pub fn watch(&self, lead_in: &[u8], prompt: &[Token]) -> Watcher {
        Watcher(match self.rule {
            RuleName::Unloop => Watching::Unloop {
                evidence: Box::new(Evidence::new(lead_in, 0)),
                threshold: self.threshold.unwrap_or(Evidence::THRESHOLD),
            },
            RuleName::Antidoom => Watching::Antidoom(Antidoom::default()),
            RuleName::Vllm => Watching::Vllm(self.vllm()),
            RuleName::Exllama => Watching::Exllama(Exllama::new(prompt)),
            RuleName::Gemini => Watching::Gemini(Gemini::new(self.piece)),
            RuleName::Ngram => Watching::Ngram(Ngram::default()),
        })
    }

    fn vllm(&self) -> Vllm {
        let sizes = self.min_pattern_size.unwrap_or(4)..=self.max_pattern_size.unwrap_or(128);
        Vllm::new(sizes, self.min_count.unwrap_or(4))
    }
}

impl Watcher {
    /// Reads on in `text`, which is the same text each time, grown. It stops early where the rule fires.
    pub fn read(&mut self, text: Text) -> Option<Loop> {
        match &mut self.0 {
            Watching::Unloop { evidence, threshold } => {
                let detected = evidence.read_until(text.bytes, *threshold)?;
                Some(Loop::Bytes(evidence.onset()?..detected))
            }
            Watching::Antidoom(rule) => rule.read(text.bytes).map(Loop::Bytes),
            Watching::Gemini(rule) => rule.read(text.bytes).map(Loop::Bytes),
            Watching::Vllm(rule) => rule.read(text.tokens).map(Loop::Tokens),
            Watching::Exllama(rule) => rule.read(text.tokens).map(Loop::Tokens),
            Watching::Ngram(rule) => rule.read(text.tokens).map(Loop::Tokens),
        }
    }
}

impl Default for Watcher {
    fn default() -> Self {
        Rule::default().watch(&[], &[])
    }
}
