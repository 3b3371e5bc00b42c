use std::collections::VecDeque;

use crate::history::Prefix;
use crate::{Extended, History, Logits, Token};

/// What the model has computed for one job: snapshots, and the newest rows of logits.
///
/// Hand a finished job's cache to one that continues its text, and the shared start is not read again.
pub struct Cache<S> {
    /// One for each history of the job.
    tracks: Vec<Track<S>>,
    /// Rows ahead of the history make drafts free, and rows behind it make short rewinds free.
    rows: VecDeque<(Prefix, Logits)>,
}

#[derive(Clone)]
struct Track<S> {
    snapshot: S,
    /// The name of each prefix that the snapshot holds, from the first token on.
    prefixes: Vec<Prefix>,
}

impl<S> Track<S> {
    fn shared_len(&self, history: &History) -> usize {
        let longest = self.prefixes.len().min(history.len());
        (1..=longest).rfind(|&len| self.prefixes[len - 1] == history.prefix(len)).unwrap_or(0)
    }
}

/// What one pass computed for a history.
pub(crate) struct Computed<S> {
    pub extended: Extended<S>,
    /// How many of the history's tokens the new snapshot holds.
    pub len: usize,
    /// The guessed tokens that it holds after those.
    pub draft: Vec<Token>,
}

impl<S> Default for Cache<S> {
    fn default() -> Self {
        Self { tracks: Vec::new(), rows: VecDeque::new() }
    }
}

impl<S: Clone> Cache<S> {
    pub(crate) fn logits(&self, history: &History) -> Option<Logits> {
        self.rows.iter().rfind(|row| row.0 == history.key()).map(|row| row.1.clone())
    }

    fn closest(&self, history: &History) -> Option<(usize, usize)> {
        self.tracks.iter().map(|track| track.shared_len(history)).enumerate().max_by_key(|&(_, len)| len)
    }

    /// The snapshot that shares most with `history`, and how many tokens it shares.
    pub(crate) fn snapshot(&self, history: &History) -> Option<(&S, usize)> {
        self.closest(history).map(|(index, len)| (&self.tracks[index].snapshot, len))
    }

    /// Takes in a pass, which may have served only some of the histories. Keeps `spare_rows` old rows.
    pub(crate) fn record(&mut self, results: &[(&History, Option<&Computed<S>>)], spare_rows: usize) {
        let wanted = |row: &(Prefix, Logits)| results.iter().any(|(history, _)| history.key() == row.0);
        let stale = self.rows.len().saturating_sub(spare_rows);
        let still_wanted: Vec<_> = self.rows.drain(..stale).filter(wanted).collect();
        self.rows.extend(still_wanted);

        let mut tracks = Vec::new();
        for (index, &(history, computed)) in results.iter().enumerate() {
            // The last history may take its track; before that, another beam may need the same one.
            let (old, shared) = match self.closest(history) {
                Some((at, shared)) if index + 1 == results.len() => {
                    (Some(self.tracks.swap_remove(at)), shared)
                }
                Some((at, shared)) => (Some(self.tracks[at].clone()), shared),
                None => (None, 0),
            };
            let Some(Computed { extended, len, draft }) = computed else {
                tracks.extend(old);
                continue;
            };
            let mut prefixes = old.map(|track| track.prefixes).unwrap_or_default();
            prefixes.truncate(shared.min(*len));
            prefixes.extend((prefixes.len() + 1..=*len).map(|len| history.prefix(len)));
            draft.iter().for_each(|&token| prefixes.push(prefixes[prefixes.len() - 1].then(token)));
            let named = &prefixes[prefixes.len() - extended.logits.len()..];
            self.rows.extend(named.iter().copied().zip(extended.logits.iter().cloned()));
            tracks.push(Track { snapshot: extended.snapshot.clone(), prefixes });
        }
        self.tracks = tracks;
    }
}
