//! The `Search` trait: which branches are grown, and which is kept.

use futures_util::future::BoxFuture;

use super::Branch;
use crate::strategy::{Finish, Needs};

/// A way to write one text by growing several branches.
///
/// `run` reads like a paper's pseudo-code, and knows nothing of batching. The scheduler polls it, and
/// whatever all searches are awaiting goes into the model's next pass. Await several branches at once with
/// [`join_all`](crate::join_all).
pub trait Search: Send + Sync + 'static {
    /// The most branches that hold a cache of their own at one time. Memory is set aside for that many.
    fn width(&self) -> usize;

    /// What it needs beyond logits. A search that calls [`Branch::fork_at`] needs a `depth`.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Whether the strategies before it see log-probabilities instead of the model's logits.
    fn normalises_logits(&self) -> bool {
        false
    }

    /// The distribution that it aims at, for `bias`: a log-weight for each of all the texts that have no match
    /// and no banned token. With `None`, it is judged against the model's own distribution over those.
    fn target(&self, _texts: &[Completion]) -> Option<Vec<f64>> {
        None
    }

    /// Grows `text`, which holds just the prompt, and returns the branch to keep.
    fn run(&self, text: Branch) -> impl Future<Output = Branch> + Send;
}

/// One way for a text to come out, as [`Search::target`] sees it.
pub struct Completion {
    /// The model's log-probability of it.
    pub log_probability: f64,
    /// The log-probability that the strategies before the search would draw it.
    pub chain_log_probability: f64,
    /// The log of its [score](crate::Score).
    pub score: f64,
    /// Why it ended.
    pub finish: Finish,
}

/// [`Search`], with its future's type hidden.
pub(crate) trait AnySearch: Send + Sync {
    fn width(&self) -> usize;
    fn needs(&self) -> Needs;
    fn normalises_logits(&self) -> bool;
    fn target(&self, texts: &[Completion]) -> Option<Vec<f64>>;
    fn run(&self, text: Branch) -> BoxFuture<'_, Branch>;
}

impl<S: Search> AnySearch for S {
    fn width(&self) -> usize {
        Search::width(self)
    }

    fn needs(&self) -> Needs {
        Search::needs(self)
    }

    fn normalises_logits(&self) -> bool {
        Search::normalises_logits(self)
    }

    fn target(&self, texts: &[Completion]) -> Option<Vec<f64>> {
        Search::target(self, texts)
    }

    fn run(&self, text: Branch) -> BoxFuture<'_, Branch> {
        Box::pin(Search::run(self, text))
    }
}

/// The search of a chain that names none: one text, with rewinds.
pub(crate) struct OneText;

impl Search for OneText {
    fn width(&self) -> usize {
        1
    }

    async fn run(&self, mut text: Branch) -> Branch {
        while !text.has_ended() {
            text.step().await;
            text.show();
        }
        text
    }
}
