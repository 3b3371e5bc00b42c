//! llguidance's parser as a value, so that it follows rewinds and forks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use unloop_core::{Mask, Result, Token, Vocabulary, mistake, require};

/// A grammar, compiled for one vocabulary.
pub struct Compiled {
    initial: Mutex<Matcher>,
}

/// How far a text has come through the grammar.
///
/// Copying a matcher takes time that grows with the text, so parses share one, as snapshots share a page of
/// the KV cache: the first to go on from its end does so in place, and anyone else rolls back a copy.
#[derive(Clone)]
pub struct Parse {
    trail: Arc<Mutex<Trail>>,
    /// How many of the trail's tokens are this text's.
    len: usize,
    pub allowed: Mask,
    /// Whether the text could end here.
    pub is_complete: bool,
}

/// A matcher, and the tokens that it has read.
struct Trail {
    matcher: Matcher,
    tokens: Vec<Token>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Any tokens that spell valid text are allowed, whether or not the tokenizer would split it that way.
fn environment(vocabulary: &Vocabulary) -> TokEnv {
    let word = |token: Token| {
        let is_control = vocabulary.is_special(token) || vocabulary.is_end(token);
        let marker: &[u8] = if is_control { &[TokTrie::SPECIAL_TOKEN_MARKER] } else { &[] };
        [marker, vocabulary.bytes(token)].concat()
    };
    let mut words: Vec<Vec<u8>> = (0..vocabulary.size() as Token).map(word).collect();
    let mut end_tokens = vocabulary.end_tokens().to_vec();
    // llguidance needs one, even for a model that can never draw it.
    if end_tokens.is_empty() {
        end_tokens.push(words.len() as Token);
        words.push(Vec::new());
    }
    let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, end_tokens[0]), &words);
    Arc::new(ApproximateTokEnv::new(trie.with_eos_tokens(&end_tokens)))
}

impl Compiled {
    pub fn new(grammar: TopLevelGrammar, vocabulary: &Vocabulary) -> Result<Self> {
        let parser = ParserFactory::new_simple(&environment(vocabulary)).and_then(|mut factory| {
            factory.limits_mut().verbose_errors = false;
            factory.quiet().create_parser(grammar)
        });
        let matcher = Matcher::new(Ok(parser.map_err(|error| mistake!("{error:#}"))?));
        let first = allowed(&mut matcher.deep_clone()).map_err(|error| mistake!("{error}"))?;
        let can_begin = (0..vocabulary.size() as Token).any(|token| first.allows(token));
        require!(can_begin, "no token of this model can begin a text that the grammar allows");
        Ok(Self { initial: Mutex::new(matcher) })
    }

    pub fn start(&self) -> Parse {
        let trail = Arc::new(Mutex::new(Trail { matcher: self.fresh(), tokens: Vec::new() }));
        Parse::at_end_of(&trail, &mut lock(&trail))
    }

    /// `parse` must allow `token`.
    pub fn advance(&self, parse: &Parse, token: Token) -> Parse {
        let mut shared = lock(&parse.trail);
        if shared.tokens.len() == parse.len {
            shared.push(token);
            return Parse::at_end_of(&parse.trail, &mut shared);
        }
        let copy = Arc::new(Mutex::new(self.rolled_back(&shared, parse.len)));
        let mut own = lock(&copy);
        own.push(token);
        Parse::at_end_of(&copy, &mut own)
    }

    /// With a lexer of its own, so that texts neither wait for each other nor share its limits.
    fn fresh(&self) -> Matcher {
        lock(&self.initial).deep_clone()
    }

    fn rolled_back(&self, trail: &Trail, len: usize) -> Trail {
        let mut matcher = trail.matcher.clone();
        // Some grammars cannot roll back, and no matcher can from a dead end.
        if matcher.rollback(trail.tokens.len() - len).is_err() {
            matcher = self.fresh();
            matcher.consume_tokens(&trail.tokens[..len]).expect("it has read them before");
        }
        Trail { matcher, tokens: trail.tokens[..len].to_vec() }
    }
}

/// Fails if the grammar has outgrown one of llguidance's limits.
fn allowed(matcher: &mut Matcher) -> Result<Mask, String> {
    match matcher.compute_mask_or_eos() {
        Ok(tokens) => Ok(Mask::from_bits(tokens.as_slice())),
        Err(error) if error.to_string().contains("NoExtension") => Ok(Mask::default()),
        Err(error) => Err(error.to_string()),
    }
}

impl Trail {
    fn push(&mut self, token: Token) {
        self.tokens.push(token);
        self.matcher.consume_token(token).unwrap_or_else(|error| panic!("grammar: {error}"));
    }
}

impl Parse {
    fn at_end_of(trail: &Arc<Mutex<Trail>>, Trail { matcher, tokens }: &mut Trail) -> Self {
        let is_complete = matcher.is_accepting().unwrap_or(false);
        let allowed = allowed(matcher).unwrap_or_else(|error| panic!("grammar: {error}"));
        Self { trail: trail.clone(), len: tokens.len(), allowed, is_complete }
    }
}

impl PartialEq for Parse {
    fn eq(&self, other: &Self) -> bool {
        (self.len, &self.allowed, self.is_complete) == (other.len, &other.allowed, other.is_complete)
    }
}

impl std::fmt::Debug for Parse {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?} after {} tokens", self.allowed, self.len)
    }
}
