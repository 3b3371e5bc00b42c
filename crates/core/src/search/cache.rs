//! What a model has computed for a branch. It is a value, so it forks with the branch and is freed with it.

use std::collections::VecDeque;
use std::sync::Arc;

use imbl::Vector;

use super::lease::{Lease, Leases};
use crate::model::{AnySnapshot, HiddenStates, Response, Row};
use crate::text::{History, Prefix, Token, shared_len};

/// A model's snapshot for one text, and its newest rows of logits.
///
/// Hand a finished job's cache to one that continues its text, and the shared start is not read again.
#[derive(Clone, Default)]
pub struct Cache {
    read: Option<Arc<Read>>,
    /// The snapshot after those tokens.
    lease: Option<Arc<Lease>>,
    /// Rows ahead of the history make drafts free, and rows behind it make short rewinds free.
    rows: Arc<VecDeque<(Prefix, Row)>>,
}

/// The tokens that the model has read.
struct Read {
    /// The name of each prefix that the snapshot holds, from the first token on.
    prefixes: Vector<Prefix>,
    /// One for each of those, or none.
    hidden_states: HiddenStates,
}

/// What one pass computed, for every branch that waited for it.
pub(crate) struct Computed {
    snapshot: AnySnapshot,
    read: Arc<Read>,
    rows: Vec<(Prefix, Row)>,
}

impl Cache {
    /// The logits after the text that `prefix` names.
    pub(crate) fn row(&self, prefix: Prefix) -> Option<&Row> {
        self.rows.iter().rfind(|row| row.0 == prefix).map(|row| &row.1)
    }

    /// The snapshot, and how many of the first `len` tokens of `history` it holds.
    pub(crate) fn snapshot(&self, history: &History, len: usize) -> Option<(AnySnapshot, usize)> {
        let (read, snapshot) = (self.read.as_ref()?, self.lease.as_ref()?.snapshot()?);
        let shared =
            shared_len(len.min(read.prefixes.len()), |at| read.prefixes[at - 1] == history.prefix(at));
        Some((snapshot, shared))
    }

    /// Those of the first `len` tokens.
    pub(crate) fn hidden_states(&self, len: usize) -> HiddenStates {
        self.read.as_ref().map(|read| read.hidden_states.spliced(len, Vec::new())).unwrap_or_default()
    }

    pub(crate) fn has_hidden_states(&self) -> bool {
        self.read.as_ref().is_some_and(|read| read.hidden_states.len() > 0)
    }

    /// What a pass adds to this cache, when it read `tokens` after the first `start`.
    pub(crate) fn extended(
        &self,
        start: usize,
        tokens: &[Token],
        response: Response<AnySnapshot>,
    ) -> Computed {
        let Response { snapshot, rows, hidden_states } = response;
        let mut prefixes = self.read.as_ref().map(|read| read.prefixes.clone()).unwrap_or_default();
        prefixes.truncate(start);
        for &token in tokens {
            prefixes.push_back(prefixes.back().copied().unwrap_or_default().then(token));
        }
        let hidden_states = match &self.read {
            Some(read) if !hidden_states.is_empty() => read.hidden_states.spliced(start, hidden_states),
            _ => HiddenStates::default().spliced(0, hidden_states),
        };
        let names = (prefixes.len() - rows.len()..prefixes.len()).map(|index| prefixes[index]);
        let rows = names.zip(rows).collect();
        Computed { snapshot, read: Arc::new(Read { prefixes, hidden_states }), rows }
    }

    /// Takes in a pass, and keeps at most `kept_rows` of the rows from before it.
    pub(crate) fn record(&mut self, computed: &Computed, kept_rows: usize, leases: &mut Leases) {
        let rows = Arc::make_mut(&mut self.rows);
        rows.drain(..rows.len().saturating_sub(kept_rows));
        rows.extend(computed.rows.iter().cloned());
        self.read = Some(computed.read.clone());
        self.lease = Some(leases.grant(computed.snapshot.clone()));
    }

    /// Hands it on from the job that made it to another.
    pub(crate) fn lease_to(&mut self, leases: &mut Leases) {
        self.lease =
            self.lease.take().and_then(|lease| lease.snapshot()).map(|snapshot| leases.grant(snapshot));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Model;
    use crate::testkit::ToyModel;
    use crate::text::Prompt;

    fn history(tokens: &[Token]) -> History {
        let vocabulary = ToyModel::new(0).vocabulary().clone();
        let prompt = Prompt::from_tokens(&vocabulary, tokens.to_vec()).unwrap();
        History::new(vocabulary, Arc::new(prompt))
    }

    /// Reads `tokens` after the first `start`, with a row for each.
    fn read(cache: &mut Cache, start: usize, tokens: &[Token], kept_rows: usize) {
        let rows = tokens.iter().map(|&token| Row::Host(vec![token as f32].into())).collect();
        let hidden_states = tokens.iter().map(|&token| [token as f32].into()).collect();
        let computed =
            cache.extended(start, tokens, Response { snapshot: Arc::new(()), rows, hidden_states });
        cache.record(&computed, kept_rows, &mut Leases::default());
    }

    #[test]
    fn a_snapshot_serves_a_text_as_far_as_they_agree() {
        let mut cache = Cache::default();
        read(&mut cache, 0, &[1, 2, 3, 4], 0);
        let fork = cache.clone();
        read(&mut cache, 2, &[5], 0);
        let shared =
            |cache: &Cache, tokens: &[Token]| cache.snapshot(&history(tokens), tokens.len()).unwrap().1;
        assert_eq!(
            [&[1, 2, 3, 4][..], &[1, 2, 5, 6], &[2, 2]].map(|tokens| shared(&cache, tokens)),
            [2, 3, 0]
        );
        assert_eq!(shared(&fork, &[1, 2, 3, 4, 5]), 4);
        assert_eq!(cache.hidden_states(3).iter().collect::<Vec<_>>(), [[1.0], [2.0], [5.0]]);
    }

    #[test]
    fn only_the_newest_rows_are_kept_and_each_belongs_to_its_own_text() {
        let mut cache = Cache::default();
        read(&mut cache, 0, &[1, 2, 3], 0);
        read(&mut cache, 3, &[4], 2);
        let texts = [&[1][..], &[1, 2], &[1, 2, 3], &[1, 2, 3, 4], &[2, 2, 3, 4]];
        let has_row = texts.map(|tokens| cache.row(Prefix::of(tokens)).is_some());
        assert_eq!(has_row, [false, true, true, true, false]);
    }
}
