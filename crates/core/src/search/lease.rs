//! A job's hold on its snapshots, which the scheduler can end when memory runs short.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use crate::model::AnySnapshot;

/// One job's hold on one snapshot. Its branches share it, wherever the search keeps them.
pub(super) struct Lease(Mutex<Option<AnySnapshot>>);

impl Lease {
    /// `None` once it is revoked.
    pub fn snapshot(&self) -> Option<AnySnapshot> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Option<AnySnapshot>> {
        self.0.lock().expect("nothing panics with a lease held")
    }
}

/// All of a job's leases.
#[derive(Default)]
pub(crate) struct Leases(Vec<Weak<Lease>>);

impl Leases {
    pub(super) fn grant(&mut self, snapshot: AnySnapshot) -> Arc<Lease> {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|lease| lease.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        let lease = Arc::new(Lease(Mutex::new(Some(snapshot))));
        self.0.push(Arc::downgrade(&lease));
        lease
    }

    /// Frees whatever no other job holds. Each text is read again when it next needs a row.
    pub fn revoke(&mut self) {
        for lease in self.0.drain(..).filter_map(|lease| lease.upgrade()) {
            *lease.lock() = None;
        }
    }
}
