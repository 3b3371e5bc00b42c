//! Where rewinds have landed: all that a strategy may know of them.

#[derive(Clone, Default)]
pub(crate) struct Landings {
    /// By position, how often a rewind landed there.
    counts: Vec<u32>,
    /// By link: where its rewinds landed, in the text as it now stands.
    by_link: Vec<Vec<usize>>,
}

impl Landings {
    /// Notes a rewind to `position`, which a dead end makes with no link.
    pub fn add(&mut self, link: Option<usize>, position: usize) {
        for landings in &mut self.by_link {
            landings.truncate(landings.partition_point(|&landing| landing <= position));
        }
        if let Some(link) = link {
            self.by_link.resize(self.by_link.len().max(link + 1), Vec::new());
            self.by_link[link].push(position);
        }
        self.counts.resize(self.counts.len().max(position + 1), 0);
        self.counts[position] += 1;
    }

    pub fn last(&self, link: usize) -> Option<usize> {
        self.by_link.get(link)?.last().copied()
    }

    pub fn count(&self, position: usize) -> u32 {
        self.counts.get(position).copied().unwrap_or(0)
    }
}
