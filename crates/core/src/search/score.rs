//! The `Score` trait: what a search prefers, beyond the model's probability.

use futures_util::future::BoxFuture;

use super::Branch;
use crate::strategy::{Finish, Needs};

/// Says how good texts are. A search that samples aims at the model's distribution times the score.
pub trait Score: Send + Sync + 'static {
    /// What it reads beyond the texts: records of tokens, hidden states or a second model.
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// The log of each text's score, where minus infinity rules a text out.
    ///
    /// A text that has not ended gets a forecast, which only steers the search. Give 0 if there is none.
    fn score(&self, texts: Vec<&mut Branch>) -> impl Future<Output = Vec<f64>> + Send;
}

/// [`Score`], with its future's type hidden.
pub(crate) trait AnyScore: Send + Sync {
    fn needs(&self) -> Needs;
    fn score<'a>(&'a self, texts: Vec<&'a mut Branch>) -> BoxFuture<'a, Vec<f64>>;
}

impl<S: Score> AnyScore for S {
    fn needs(&self) -> Needs {
        Score::needs(self)
    }

    fn score<'a>(&'a self, texts: Vec<&'a mut Branch>) -> BoxFuture<'a, Vec<f64>> {
        Box::pin(Score::score(self, texts))
    }
}

/// The log of each text's score under its chain's [`Score`], asked for in one batch.
///
/// Detectors are hard constraints: a text whose newest token completed a match gets minus infinity, and so
/// does one that was cut short.
pub async fn scores(mut texts: Vec<&mut Branch>) -> Vec<f64> {
    let are_allowed: Vec<bool> = texts.iter().map(|text| is_allowed(text)).collect();
    texts.retain(|text| is_allowed(text));
    let count = texts.len();
    let scores = match texts.first().and_then(|text| text.chain().score.clone()) {
        Some(score) => score.score(texts).await,
        None => vec![0.0; count],
    };
    assert!(scores.len() == count, "a score gave {} numbers for {count} texts", scores.len());
    assert!(scores.iter().all(|score| *score < f64::INFINITY), "a score gave NaN or infinity");

    let mut scores = scores.into_iter();
    let score = |is_allowed: bool| if is_allowed { scores.next() } else { Some(f64::NEG_INFINITY) };
    are_allowed.into_iter().filter_map(score).collect()
}

fn is_allowed(text: &Branch) -> bool {
    let was_let_through = text.records().next_back().is_some_and(|record| record.is_let_through);
    let was_cut_short = matches!(text.ended_by(), Some(Finish::DeadEnd | Finish::Budget | Finish::Cut));
    !text.has_match() && !was_let_through && !was_cut_short
}
