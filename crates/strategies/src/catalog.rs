use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use unloop_core::{Link, Result, Strategy, Vocabulary, mistake, suggest};

use crate::Files;
use crate::keys::{Description, describe};

/// Keys and their values, in the order given.
pub type Items = Vec<(String, Value)>;

/// A strategy that is its own settings.
///
/// The struct's fields are its keys, and the first is the one that a bare value sets. Doc comments
/// are the help, `Default` gives the defaults, and `#[schemars(range(..))]` the limits. Mark a field
/// `#[serde(skip)]` if it is not a key.
pub trait Settings: Strategy + Default + Serialize + DeserializeOwned + JsonSchema {
    /// Rewrites the items given, to expand a preset.
    fn expand(items: Items) -> Items {
        items
    }

    /// Checks the keys together and reads any files. This runs before a model loads.
    fn prepare(&mut self, _files: &mut Files) -> Result<()> {
        Ok(())
    }

    /// Does whatever needs the model's vocabulary.
    fn bind(&mut self, _vocabulary: &Vocabulary) -> Result<()> {
        Ok(())
    }
}

type Build = fn(&str, &Map<String, Value>, &mut Files, Option<&Vocabulary>) -> Result<Link>;

/// A strategy that users can name. [`register!`](crate::register) makes one.
pub struct Entry {
    pub name: &'static str,
    pub example: &'static str,
    /// Its source code, so that a run redoes its arms when the code changes.
    pub(crate) sources: &'static [&'static str],
    pub(crate) describe: fn() -> Description,
    pub(crate) expand: fn(Items) -> Items,
    pub(crate) build: Build,
}

inventory::collect!(Entry);

impl Entry {
    pub const fn of<S: Settings>(
        name: &'static str,
        example: &'static str,
        sources: &'static [&'static str],
    ) -> Self {
        Self { name, example, sources, describe: describe::<S>, expand: S::expand, build: build::<S> }
    }

    /// Every strategy in this program, by name.
    pub fn all() -> Vec<&'static Self> {
        let mut entries: Vec<_> = inventory::iter::<Self>().collect();
        entries.sort_by_key(|entry| entry.name);
        entries
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let all = Self::all();
        match all.iter().filter(|entry| entry.name == name).collect::<Vec<_>>()[..] {
            [entry] => Ok(entry),
            [] => Err(mistake!(
                "there is no strategy `{name}`; {}",
                suggest(name, all.iter().map(|entry| entry.name))
            )),
            _ => Err(mistake!("two strategies are called `{name}`; rename yours")),
        }
    }

    /// What it does. The first paragraph is a summary.
    pub fn help(&self) -> String {
        (self.describe)().help
    }

    pub fn keys(&self) -> Vec<crate::Key> {
        (self.describe)().keys
    }
}

fn build<S: Settings>(
    name: &str,
    values: &Map<String, Value>,
    files: &mut Files,
    vocabulary: Option<&Vocabulary>,
) -> Result<Link> {
    let mut strategy: S =
        serde_json::from_value(values.clone().into()).map_err(|error| mistake!("{error}"))?;
    strategy.prepare(files)?;
    vocabulary.map_or(Ok(()), |vocabulary| strategy.bind(vocabulary))?;
    Ok(Link::new(name, strategy))
}

/// Makes a [`Settings`] type available by name, and gives it the detour test.
///
/// Call it in the file `NAME.rs`, and list after `also` any other files that hold the strategy's code.
#[macro_export]
macro_rules! register {
    ($name:ident: $type:ty, example $example:literal $(, also $($other:literal),+)?) => {
        $crate::inventory::submit! {
            $crate::Entry::of::<$type>(
                stringify!($name),
                $example,
                &[include_str!(concat!(stringify!($name), ".rs")) $($(, include_str!($other))+)?],
            )
        }

        #[test]
        fn detours_leave_no_trace() {
            $crate::testing::check(&[$example]);
        }
    };
}
