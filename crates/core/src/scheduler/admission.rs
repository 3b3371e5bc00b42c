//! Which waiting jobs may begin. Jobs share rows only while they keep in step, so those of one prompt begin together.

use foldhash::HashSet;

use super::Batching;
use super::slot::{Slot, bytes_after};
use crate::text::Prefix;

/// A job that joins a running text needs no row, but it may part from that text later.
const MOST_JOBS_PER_ROW: usize = 8;
/// A job begins, or is read again, only if every job then has room for this many more tokens.
pub(super) const HEADROOM: usize = 256;
/// Room lies idle until there is enough for a whole group, so a group takes at most one part in this many.
const FEWEST_GROUPS: usize = 4;

/// What the running jobs may take between them.
pub(super) struct Room {
    pub batching: Batching,
    pub kv_memory: usize,
}

impl Room {
    pub fn most_jobs(&self) -> usize {
        let Batching { batch, sharing, .. } = self.batching;
        batch.max(1).saturating_mul(if sharing { MOST_JOBS_PER_ROW } else { 1 })
    }

    /// The first waiting job, and those after it that should begin with it.
    pub fn first_group<'s, 'a, T>(
        &self,
        mut waiting: impl Iterator<Item = &'s Slot<'a, T>>,
    ) -> Vec<&'s Slot<'a, T>> {
        let Some(first) = waiting.next() else { return Vec::new() };
        let mut group = vec![first];
        let mut bytes = first.bytes_after(HEADROOM);
        for slot in waiting.take_while(|slot| self.batching.sharing && slot.prompt == first.prompt) {
            bytes = bytes.saturating_add(slot.bytes_after(HEADROOM));
            if bytes > self.kv_memory / FEWEST_GROUPS || group.len() >= self.most_jobs() / FEWEST_GROUPS {
                break;
            }
            group.push(slot);
        }
        group
    }

    /// Whether `group`, whose jobs have one prompt, can begin beside `running`.
    pub fn admits<'a, T>(&self, running: &[Slot<'a, T>], group: &[&Slot<'a, T>]) -> bool {
        if running.is_empty() {
            return true;
        }
        let needed = bytes_after(running.iter().chain(group.iter().copied()), HEADROOM);
        if running.len() + group.len() > self.most_jobs() || needed > self.kv_memory {
            return false;
        }
        let texts: HashSet<Prefix> = running.iter().flat_map(Slot::texts).collect();
        texts.len() < self.batching.batch || texts.contains(&group[0].prompt)
    }
}
