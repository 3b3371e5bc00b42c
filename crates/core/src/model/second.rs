//! A model that a chain consults besides the one that writes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{AnyModel, Capacity, Model, Provenance};
use crate::error::Result;
use crate::require;
use crate::text::{Token, Vocabulary};

/// A loaded model that any number of chains can share. The scheduler batches its passes as it does the first's.
#[derive(Clone)]
pub struct SecondModel {
    model: Arc<Mutex<AnyModel>>,
    vocabulary: Arc<Vocabulary>,
    capacity: Capacity,
}

impl SecondModel {
    /// Takes over a loaded model.
    pub fn new(model: AnyModel) -> Self {
        let (vocabulary, capacity) = (model.vocabulary().clone(), model.capacity());
        Self { model: Arc::new(Mutex::new(model)), vocabulary, capacity }
    }

    /// As [`Model::provenance`].
    pub fn provenance(&self) -> Result<Provenance> {
        self.lock().provenance()
    }

    /// Refuses a first model whose tokens mean other things. Unused ids at the end of either do not matter.
    pub fn check_shares(&self, first: &Vocabulary) -> Result<()> {
        fn bytes(vocabulary: &Vocabulary, token: usize) -> &bstr::BStr {
            if token < vocabulary.size() { vocabulary.bytes(token as Token).into() } else { "".into() }
        }

        for token in 0..first.size().max(self.vocabulary.size()) {
            let (theirs, ours) = (bytes(first, token), bytes(&self.vocabulary, token));
            require!(
                ours == theirs,
                "it has another vocabulary: token {token} is {ours:?} to it, and {theirs:?} to the model that writes; choose one of the same family"
            );
        }
        Ok(())
    }

    pub(crate) fn capacity(&self) -> Capacity {
        self.capacity
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.model, &other.model)
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, AnyModel> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
