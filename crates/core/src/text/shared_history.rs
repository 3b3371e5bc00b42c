//! A history that forks in constant time, though strategies read it as plain slices.
//!
//! Forks share one buffer until one of them writes. The writer then needs a buffer of its own. Rather
//! than copy the text, it takes over the buffer of a fork that has been dropped, and changes only the
//! tokens in which the two differ.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use super::{History, Token, shared_len};

/// Copying a token's part of a buffer is about this many times as quick as pushing it.
const COPY_SPEEDUP: usize = 32;

#[derive(Clone)]
pub(crate) struct SharedHistory(Arc<Buffer>);

/// Joins the spares when its last holder lets go.
struct Buffer {
    /// Empty only while it is being dropped.
    history: Option<History>,
    spares: Arc<Spares>,
}

struct Spares {
    most: usize,
    /// Oldest first.
    histories: Mutex<VecDeque<History>>,
}

impl SharedHistory {
    /// Keeps up to `spares` buffers of dropped forks.
    pub fn new(history: History, spares: usize) -> Self {
        let spares = Arc::new(Spares { most: spares, histories: Mutex::default() });
        Self(Arc::new(Buffer { history: Some(history), spares }))
    }

    pub fn push(&mut self, token: Token) {
        self.own(self.len()).push(token);
    }

    pub fn truncate(&mut self, len: usize) {
        self.own(len).truncate(len);
    }

    /// A buffer that no fork shares, and that is right in its first `len` tokens.
    fn own(&mut self, len: usize) -> &mut History {
        if Arc::get_mut(&mut self.0).is_none() {
            let spares = self.0.spares.clone();
            let history = spares.recycle(self, len).unwrap_or_else(|| History::clone(self));
            self.0 = Arc::new(Buffer { history: Some(history), spares });
        }
        Arc::get_mut(&mut self.0).and_then(|buffer| buffer.history.as_mut()).expect("it is not shared")
    }
}

impl Spares {
    fn lock(&self) -> MutexGuard<'_, VecDeque<History>> {
        self.histories.lock().expect("nothing panics with the spares held")
    }

    /// The first `len` tokens of `wanted`, in the closest spare. `None` if a copy would be quicker.
    fn recycle(&self, wanted: &History, len: usize) -> Option<History> {
        let mut spares = self.lock();
        let shared_with =
            |spare: &History| shared_len(len.min(spare.len()), |at| spare.prefix(at) == wanted.prefix(at));
        let (index, shared) = spares.iter().map(shared_with).enumerate().max_by_key(|&(_, shared)| shared)?;
        if len - shared > COPY_SPEEDUP + len / COPY_SPEEDUP {
            return None;
        }
        let mut spare = spares.remove(index)?;
        spare.truncate(shared);
        for &token in &wanted.tokens()[shared..len] {
            spare.push(token);
        }
        Some(spare)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spares = self.spares.lock();
        spares.extend(self.history.take());
        if spares.len() > self.spares.most {
            spares.pop_front();
        }
    }
}

impl Deref for SharedHistory {
    type Target = History;

    #[inline]
    fn deref(&self) -> &History {
        self.0.history.as_ref().expect("it is not being dropped")
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::Model;
    use crate::testkit::{ToyModel, seeded};
    use crate::text::Prompt;

    fn history(tokens: &[Token]) -> History {
        let vocabulary = ToyModel::new(0).vocabulary().clone();
        let prompt = Prompt::from_tokens(&vocabulary, tokens.to_vec()).unwrap();
        History::new(vocabulary, Arc::new(prompt))
    }

    #[test]
    fn forks_never_see_each_other_s_tokens() {
        for seed in 0..40 {
            let mut rng = seeded(seed);
            let mut forks = vec![(SharedHistory::new(history(&[0]), 3), vec![0]); 4];
            for _ in 0..400 {
                let (mut fork, mut tokens) = forks[rng.random_range(0..4)].clone();
                if rng.random_bool(0.05) {
                    tokens.truncate(rng.random_range(1..=tokens.len()));
                    fork.truncate(tokens.len());
                }
                let token = rng.random_range(0..3);
                tokens.push(token);
                fork.push(token);
                let plain = history(&tokens);
                assert_eq!(
                    (fork.tokens(), fork.text(), fork.key()),
                    (plain.tokens(), plain.text(), plain.key())
                );
                assert_eq!(fork.tail_matches(0..fork.len()), plain.tail_matches(0..plain.len()));
                forks[rng.random_range(0..4)] = (fork, tokens);
            }
        }
    }

    #[test]
    fn forking_at_every_token_copies_the_text_once() {
        let mut text = SharedHistory::new(history(&[0]), 2);
        for _ in 0..1000 {
            let parent = text.clone();
            text.push(1);
            drop(parent);
            assert_eq!(text.0.spares.lock().len(), 1, "a copy would have left a second spare");
        }
    }
}
