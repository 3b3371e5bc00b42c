//! Who owns which page of the KV pool. The kernels own what is in the pages.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use unloop_kernels::{PAGE_TOKENS, PageId, Sequence};

type FreeList = Arc<Mutex<Vec<PageId>>>;

struct KvPage {
    id: PageId,
    /// How many tokens anyone has written here. They never change, so snapshots can share them.
    filled: AtomicUsize,
    free: FreeList,
}

impl Drop for KvPage {
    fn drop(&mut self) {
        self.free.lock().expect("nothing panics with the list held").push(self.id);
    }
}

/// The KV cache after some tokens. Cloning one, or taking a prefix, copies nothing.
#[derive(Clone, Default)]
pub struct Snapshot {
    pages: Arc<[Arc<KvPage>]>,
    len: usize,
}

impl Snapshot {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn prefix(&self, len: usize) -> Self {
        assert!(len <= self.len, "a prefix of {len} tokens from a snapshot of {}", self.len);
        Self { pages: self.pages.clone(), len }
    }
}

#[derive(Default)]
pub struct Pages {
    free: FreeList,
    count: usize,
}

/// Room for more tokens after a snapshot.
pub struct Growth {
    /// Valid once the copy is made and the pass has run.
    pub snapshot: Snapshot,
    pub sequence: Sequence,
    /// A page to copy first: from, to.
    pub copy: Option<(PageId, PageId)>,
}

impl Pages {
    pub fn in_use(&self) -> usize {
        self.count - self.free.lock().expect("nothing panics with the list held").len()
    }

    fn allocate(&mut self) -> Arc<KvPage> {
        let reused = self.free.lock().expect("nothing panics with the list held").pop();
        let id = reused.unwrap_or(self.count as PageId);
        if reused.is_none() {
            self.count += 1;
        }
        Arc::new(KvPage { id, filled: AtomicUsize::new(0), free: self.free.clone() })
    }

    pub fn grow(&mut self, from: &Snapshot, new: usize) -> Growth {
        let (past, len) = (from.len, from.len + new);
        let mut pages = from.pages[..past.div_ceil(PAGE_TOKENS)].to_vec();
        let mut copy = None;
        // The first to extend a page writes on in place. Anyone else, such as a rewind, needs a copy.
        if let Some(last) = pages.get_mut(past / PAGE_TOKENS)
            && last.filled.load(Relaxed) != past % PAGE_TOKENS
        {
            let fresh = self.allocate();
            copy = Some((last.id, fresh.id));
            *last = fresh;
        }
        pages.resize_with(len.div_ceil(PAGE_TOKENS), || self.allocate());
        for (index, page) in pages.iter().enumerate().skip(past / PAGE_TOKENS) {
            page.filled.store((len - index * PAGE_TOKENS).min(PAGE_TOKENS), Relaxed);
        }
        let sequence = Sequence { pages: pages.iter().map(|page| page.id).collect(), past, new };
        Growth { snapshot: Snapshot { pages: pages.into(), len }, sequence, copy }
    }
}
