//! A list of parts by name: those compiled in, and those added while the program runs.

use std::sync::{Arc, PoisonError, RwLock};

use crate::error::Result;
use crate::require;

/// Something that a [`Registry`] can hold.
pub trait Named {
    /// What users call it.
    fn name(&self) -> &str;
}

/// Strategies, metrics or kinds of model.
pub struct Registry<T> {
    compiled: Vec<Arc<T>>,
    added: RwLock<Vec<Arc<T>>>,
}

impl<T: Named> Registry<T> {
    /// A registry that starts with the parts compiled into the program.
    pub fn new(compiled: impl IntoIterator<Item = T>) -> Self {
        Self { compiled: compiled.into_iter().map(Arc::new).collect(), added: RwLock::default() }
    }

    /// Adds a part. It replaces one that was added under the same name, but never one that is compiled in.
    pub fn add(&self, part: T) -> Result<()> {
        let name = part.name();
        require!(
            self.compiled.iter().all(|other| other.name() != name),
            "the name `{name}` is taken; rename yours"
        );
        let mut added = self.added.write().unwrap_or_else(PoisonError::into_inner);
        added.retain(|other| other.name() != name);
        added.push(Arc::new(part));
        Ok(())
    }

    /// Every part, in the order of their names.
    pub fn all(&self) -> Vec<Arc<T>> {
        let added = self.added.read().unwrap_or_else(PoisonError::into_inner);
        let mut all: Vec<_> = self.compiled.iter().chain(added.iter()).cloned().collect();
        all.sort_by(|a, b| a.name().cmp(b.name()));
        all
    }

    /// The part of that name, if there is one. It fails if two were compiled in.
    pub fn get(&self, name: &str) -> Result<Option<Arc<T>>> {
        let mut named = self.all();
        named.retain(|part| part.name() == name);
        require!(named.len() <= 1, "two parts are called `{name}`; rename yours");
        Ok(named.pop())
    }
}

#[test]
fn an_added_part_replaces_its_namesake_but_never_a_compiled_one() {
    #[derive(Debug, PartialEq)]
    struct Part(&'static str, u8);
    impl Named for Part {
        fn name(&self) -> &str {
            self.0
        }
    }

    let registry = Registry::new([Part("b", 0)]);
    registry.add(Part("a", 1)).unwrap();
    registry.add(Part("a", 2)).unwrap();
    assert!(registry.add(Part("b", 3)).is_err());
    assert_eq!(registry.all(), [Part("a", 2), Part("b", 0)].map(Arc::new));
    assert_eq!(registry.get("c").unwrap(), None);
    assert!(Registry::new([Part("b", 0), Part("b", 1)]).get("b").is_err());
}
