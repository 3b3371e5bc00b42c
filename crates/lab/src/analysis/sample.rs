//! One text with its scores, and the part of it that the metrics see.

use std::sync::{Arc, OnceLock};

use unloop_metrics::{Baseline, Cost, Text, Thinking};

use crate::dataset::PREVIOUS;
use crate::embedder::Embedded;
use crate::judge::{Judged, Passage};
use crate::store::{HUMAN, Record};

/// A text as a report sees it.
#[derive(Clone)]
pub struct Sample {
    pub record: Arc<Record>,
    pub judged: Arc<Judged>,
    pub embedded: Embedded,
    pub is_correct: Option<bool>,
    /// How it stands to the baseline's text for its unit.
    pub baseline: Option<Baseline>,
    /// Its external scores, in the order of the study's.
    pub extra: Vec<f64>,
    /// Its place in its panel.
    pub unit: usize,
    pub seed: u64,
    /// How many of its tokens count.
    pub len: usize,
    /// Of the whole record, once it has been looked for.
    pub loop_onset: Arc<OnceLock<Option<usize>>>,
}

impl Sample {
    pub fn new(mut record: Record) -> Self {
        record.prompt_tokens = Vec::new();
        record.generation.trace = Vec::new();
        record.generation.tokens.shrink_to_fit();
        let seed = record.seed;
        let len = record.generation.tokens.len();
        Self {
            record: Arc::new(record),
            judged: Arc::default(),
            embedded: Embedded::default(),
            is_correct: None,
            baseline: None,
            extra: Vec::new(),
            unit: 0,
            seed,
            len,
            loop_onset: Arc::default(),
        }
    }

    pub fn is_human(&self) -> bool {
        self.record.arm == HUMAN
    }

    /// Whether unloop wrote it, so that its cost and its finish are known.
    pub fn is_generated(&self) -> bool {
        !self.is_human() && !self.record.is_imported
    }

    pub fn passage(&self) -> Passage<'_> {
        Passage {
            messages: self.record.messages.as_deref(),
            prompt: &self.record.prompt,
            text: &self.record.generation.text,
        }
    }

    /// The text of its first `len` tokens, or of all that count if those are fewer.
    pub fn start(&self, len: usize) -> &str {
        let generation = &self.record.generation;
        let len = len.min(self.len);
        if len == generation.tokens.len() {
            &generation.text
        } else {
            &generation.text[..self.record.offsets()[len]]
        }
    }

    /// What the metrics see of its first `len` tokens, or of all if it has fewer.
    pub fn text(&self, len: usize) -> Text<'_> {
        let record = &*self.record;
        let generation = &self.record.generation;
        let len = len.min(self.len);
        let text = self.start(len);
        let end = text.len();
        let replies = record
            .messages
            .iter()
            .flatten()
            .filter(|message| message.role == "assistant")
            .map(|message| &message.content);
        let cost = Cost {
            drawn: generation.drawn,
            rows: generation.rows,
            rewinds: generation.rewinds.len(),
            let_through: generation.let_through,
            finish: generation.finish.name(),
        };
        let thinking = generation.thinking_tokens.zip(generation.answered);
        Text {
            text,
            tokens: &generation.tokens[..len],
            prompt: &record.prompt,
            is_correct: self.is_correct,
            baseline: self.baseline,
            is_reply: record.messages.is_some(),
            fields: record.fields.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect(),
            earlier: replies.chain(record.fields.get(PREVIOUS)).map(String::as_str).collect(),
            // An edit at the cut would make the cut word look broken.
            mid_word_edits: &generation.mid_word_edits
                [..generation.mid_word_edits.partition_point(|&offset| offset < end)],
            judged: &self.judged.nll
                [..self.judged.ends.partition_point(|&token_end| token_end as usize <= end)],
            embeddings: self.embedded.vectors(),
            extra: &self.extra,
            cost: self.is_generated().then_some(cost),
            thinking: thinking.map(|(tokens, is_answered)| Thinking { tokens, is_answered }),
            known_onset: (len == generation.tokens.len()).then_some(&self.loop_onset),
            ..Text::default()
        }
    }
}
