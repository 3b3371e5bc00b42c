use std::any::Any;
use std::sync::Arc;

use crate::{Capacity, Extend, Extended, Model, Provenance, Result, Vocabulary};

type AnySnapshot = Arc<dyn Any + Send + Sync>;

/// A model whose type is chosen at run time.
pub struct AnyModel(Box<dyn Model<Snapshot = AnySnapshot>>);

impl AnyModel {
    pub fn new(model: impl Model) -> Self {
        Self(Box::new(Erased(model)))
    }
}

impl Model for AnyModel {
    type Snapshot = AnySnapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.0.vocabulary()
    }

    fn capacity(&self) -> Capacity {
        self.0.capacity()
    }

    fn empty(&self) -> AnySnapshot {
        self.0.empty()
    }

    fn prefix(&self, of: &AnySnapshot, len: usize) -> AnySnapshot {
        self.0.prefix(of, len)
    }

    fn extend(&mut self, batch: &[Extend<AnySnapshot>]) -> Result<Vec<Extended<AnySnapshot>>> {
        self.0.extend(batch)
    }

    fn provenance(&self) -> Result<Provenance> {
        self.0.provenance()
    }

    fn bytes_in_use(&self) -> usize {
        self.0.bytes_in_use()
    }
}

struct Erased<M>(M);

impl<M: Model> Erased<M> {
    fn own(snapshot: &AnySnapshot) -> &M::Snapshot {
        snapshot.downcast_ref().expect("a snapshot goes back to the model that made it")
    }
}

impl<M: Model> Model for Erased<M> {
    type Snapshot = AnySnapshot;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.0.vocabulary()
    }

    fn capacity(&self) -> Capacity {
        self.0.capacity()
    }

    fn empty(&self) -> AnySnapshot {
        Arc::new(self.0.empty())
    }

    fn prefix(&self, of: &AnySnapshot, len: usize) -> AnySnapshot {
        Arc::new(self.0.prefix(Self::own(of), len))
    }

    fn extend(&mut self, batch: &[Extend<AnySnapshot>]) -> Result<Vec<Extended<AnySnapshot>>> {
        let typed = batch.iter().map(|Extend { snapshot, tokens, logits }| Extend {
            snapshot: Self::own(snapshot).clone(),
            tokens,
            logits: *logits,
        });
        let erase =
            |Extended { snapshot, logits }| Extended { snapshot: Arc::new(snapshot) as AnySnapshot, logits };
        Ok(self.0.extend(&typed.collect::<Vec<_>>())?.into_iter().map(erase).collect())
    }

    fn provenance(&self) -> Result<Provenance> {
        self.0.provenance()
    }

    fn bytes_in_use(&self) -> usize {
        self.0.bytes_in_use()
    }
}
