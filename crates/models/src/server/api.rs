//! What each kind of server has to provide.

use unloop_core::{Continuation, Filter, Served, Token, Vocabulary};

use super::endpoint::{Endpoint, Fault};

/// What a server says of itself and its model.
pub struct Description {
    /// What requests call the model.
    pub model: String,
    /// All that tells its weights from others.
    pub weights: String,
    /// The Hub name or the folder that they were loaded from, if a tokenizer may be there.
    pub source: Option<String>,
    pub context: usize,
    /// How many texts it has a cache of their own for, unless all share one.
    pub slots: Option<usize>,
    pub version: String,
}

/// Takes the tokens that have come, and returns whether more are wanted.
pub type Deliver<'a> = &'a mut dyn FnMut(Vec<Served>) -> bool;

pub trait Api: Sized + Send + Sync + 'static {
    /// What comes before the colon in a model's name.
    const SCHEME: &str;
    /// The environment variable that the server itself reads its key from.
    const KEY_VARIABLE: &str;
    /// The numbers of top tokens to try, most first.
    const TOP_TOKENS: &[usize];
    /// The most biases that a request can have.
    const BIASES: usize;

    /// Of several models, it takes the one that is `wanted`, or else the first.
    fn describe(endpoint: &Endpoint, wanted: Option<&str>) -> Result<Description, Fault>;

    fn new(vocabulary: &Vocabulary, description: &Description) -> Self;

    fn has_filters(filters: &[Filter]) -> bool;

    /// The tokens of `text`, with no others around them.
    fn tokenize(&self, endpoint: &Endpoint, text: &str) -> Result<Vec<Token>, Fault>;

    /// Draws tokens. It sends every setting that the server has a default for.
    fn complete(
        &self,
        endpoint: &Endpoint,
        slot: Option<usize>,
        request: &Continuation,
        deliver: Deliver,
    ) -> Result<(), Fault>;
}

/// Whether no kind of filter comes twice. A server has one setting for each.
pub fn are_distinct(filters: &[Filter]) -> bool {
    let kinds: Vec<_> = filters.iter().map(std::mem::discriminant).collect();
    kinds.iter().enumerate().all(|(index, kind)| !kinds[..index].contains(kind))
}
