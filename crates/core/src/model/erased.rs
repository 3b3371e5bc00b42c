//! Models whose type is only known at run time.

use std::any::Any;
use std::sync::Arc;

use super::{Capacity, Extend, Extended, Model, Provenance, Request, Response, Server};
use crate::error::Result;
use crate::text::Vocabulary;

pub(crate) type AnySnapshot = Arc<dyn Any + Send + Sync>;

/// A model whose type is chosen at run time.
pub struct AnyModel(Box<dyn DynModel>);

impl AnyModel {
    /// Hides the model's type.
    pub fn new(model: impl Model) -> Self {
        Self(Box::new(model))
    }
}

impl Model for AnyModel {
    type Snapshot = AnySnapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.0.any_vocabulary()
    }

    fn capacity(&self) -> Capacity {
        self.0.any_capacity()
    }

    fn empty(&self) -> AnySnapshot {
        self.0.any_empty()
    }

    fn prefix(&self, of: &AnySnapshot, len: usize) -> AnySnapshot {
        self.0.any_prefix(of, len)
    }

    fn extend(&mut self, batch: &[Extend<AnySnapshot>]) -> Result<Vec<Extended<AnySnapshot>>> {
        self.extend_by_forward(batch)
    }

    fn forward(&mut self, batch: &[Request<AnySnapshot>]) -> Result<Vec<Response<AnySnapshot>>> {
        self.0.any_forward(batch)
    }

    fn hidden_size(&self) -> Option<usize> {
        self.0.any_hidden_size()
    }

    fn server(&self) -> Option<Arc<dyn Server>> {
        self.0.any_server()
    }

    fn provenance(&self) -> Result<Provenance> {
        self.0.any_provenance()
    }

    fn limit_cache(&mut self, bytes: usize) {
        self.0.any_limit_cache(bytes);
    }

    fn bytes_in_use(&self) -> usize {
        self.0.any_bytes_in_use()
    }
}

/// [`Model`], with its snapshots' type hidden.
pub(crate) trait DynModel: Send {
    fn any_vocabulary(&self) -> &Arc<Vocabulary>;
    fn any_capacity(&self) -> Capacity;
    fn any_empty(&self) -> AnySnapshot;
    fn any_prefix(&self, of: &AnySnapshot, len: usize) -> AnySnapshot;
    fn any_forward(&mut self, batch: &[Request<AnySnapshot>]) -> Result<Vec<Response<AnySnapshot>>>;
    fn any_hidden_size(&self) -> Option<usize>;
    fn any_server(&self) -> Option<Arc<dyn Server>>;
    fn any_provenance(&self) -> Result<Provenance>;
    fn any_limit_cache(&mut self, bytes: usize);
    fn any_bytes_in_use(&self) -> usize;
}

fn typed<M: Model>(snapshot: &AnySnapshot) -> &M::Snapshot {
    snapshot.downcast_ref().expect("a snapshot goes back to the model that made it")
}

impl<M: Model> DynModel for M {
    fn any_vocabulary(&self) -> &Arc<Vocabulary> {
        self.vocabulary()
    }

    fn any_capacity(&self) -> Capacity {
        self.capacity()
    }

    fn any_empty(&self) -> AnySnapshot {
        Arc::new(self.empty())
    }

    fn any_prefix(&self, of: &AnySnapshot, len: usize) -> AnySnapshot {
        Arc::new(self.prefix(typed::<M>(of), len))
    }

    fn any_forward(&mut self, batch: &[Request<AnySnapshot>]) -> Result<Vec<Response<AnySnapshot>>> {
        let mut requests = Vec::with_capacity(batch.len());
        for Request { extend, wants_hidden_states } in batch {
            let snapshot = typed::<M>(&extend.snapshot).clone();
            let extend = Extend { snapshot, tokens: extend.tokens, logits: extend.logits };
            requests.push(Request { extend, wants_hidden_states: *wants_hidden_states });
        }
        let erased = |Response { snapshot, rows, hidden_states }| Response {
            snapshot: Arc::new(snapshot) as AnySnapshot,
            rows,
            hidden_states,
        };
        Ok(self.forward(&requests)?.into_iter().map(erased).collect())
    }

    fn any_hidden_size(&self) -> Option<usize> {
        self.hidden_size()
    }

    fn any_server(&self) -> Option<Arc<dyn Server>> {
        self.server()
    }

    fn any_provenance(&self) -> Result<Provenance> {
        self.provenance()
    }

    fn any_limit_cache(&mut self, bytes: usize) {
        self.limit_cache(bytes);
    }

    fn any_bytes_in_use(&self) -> usize {
        self.bytes_in_use()
    }
}
