//! The `Search` trait: which branches are grown, and which is kept.

use futures_util::future::BoxFuture;

use super::Branch;
use crate::strategy::Needs;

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

    /// Grows `text`, which holds just the prompt, and returns the branch to keep.
    fn run(&self, text: Branch) -> impl Future<Output = Branch> + Send;
}

/// [`Search`], with its future's type hidden.
pub(crate) trait AnySearch: Send + Sync {
    fn width(&self) -> usize;
    fn needs(&self) -> Needs;
    fn normalises_logits(&self) -> bool;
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
