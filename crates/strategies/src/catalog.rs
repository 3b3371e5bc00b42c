//! Every part that users can name, and the macros that add to them.

use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value};
use unloop_core::{
    Cut, Link, Named, Registry, Repair, Result, Score, Search, Strategy, Vocabulary, mistake, suggest,
};

use crate::files::Files;
use crate::keys::{Key, Kind, describe, schema_of};
use crate::settings::{Items, Settings};

static CATALOG: LazyLock<Registry<Entry>> =
    LazyLock::new(|| Registry::new(inventory::iter::<Registration>().map(|registration| registration.0())));

/// What the macros hand to `inventory`.
pub struct Registration(pub fn() -> Entry);

inventory::collect!(Registration);

/// The question that a part answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PartKind {
    /// How is the next token shaped, and what text is bad?
    Strategy,
    /// Which branches are grown, and which is kept?
    Search,
    /// Back to where?
    Cut,
    /// What changes there?
    Repair,
    /// Which texts should a search prefer?
    Score,
}

impl PartKind {
    /// What comes before a part's own name, since a cut and a strategy may be called the same.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Strategy | Self::Search => "",
            Self::Cut => "cut=",
            Self::Repair => "repair=",
            Self::Score => "score=",
        }
    }
}

/// A part, built from its settings.
pub(crate) enum Built {
    Link(Link),
    Cut(Arc<dyn Cut>),
    Repair(Arc<dyn Repair>),
    /// It is given its search.
    Score(Box<dyn FnOnce(Link) -> Link>),
}

type Build = dyn Fn(&Map<String, Value>, &mut Files, Option<&Vocabulary>) -> Result<Built> + Send + Sync;

/// A part that users can name. The `register` macros make one, and [`Entry::add`] adds one at run time.
pub struct Entry {
    /// As users write it: `top_p`, `beam`, `cut=word` or `repair=ban`.
    pub name: String,
    /// What it is.
    pub kind: PartKind,
    /// A link of a chain that uses it.
    pub example: String,
    /// Its source code, so that a run redoes its arms when the code changes.
    pub(crate) sources: Box<dyn Fn() -> Result<Vec<String>> + Send + Sync>,
    schema: Box<dyn Fn() -> Value + Send + Sync>,
    pub(crate) expand: fn(Items) -> Items,
    pub(crate) build: Box<Build>,
}

impl Named for Entry {
    fn name(&self) -> &str {
        &self.name
    }
}

impl Entry {
    fn of<S: Settings>(kind: PartKind, name: &str, wrap: fn(&str, S) -> Built) -> Self {
        let name = format!("{}{name}", kind.prefix());
        let link_name = name.clone();
        let build = move |values: &Map<String, Value>, files: &mut Files, vocabulary: Option<&Vocabulary>| {
            let mut part: S =
                serde_json::from_value(values.clone().into()).map_err(|error| mistake!("{error}"))?;
            part.prepare(files)?;
            if let Some(vocabulary) = vocabulary {
                part.bind(vocabulary)?;
            }
            Ok(wrap(&link_name, part))
        };
        Self {
            example: name.clone(),
            name,
            kind,
            sources: Box::new(|| Ok(Vec::new())),
            schema: Box::new(schema_of::<S>),
            expand: S::expand,
            build: Box::new(build),
        }
    }

    fn of_schema(kind: PartKind, name: &str, schema: Value, build: Box<Build>) -> Self {
        let name = format!("{}{name}", kind.prefix());
        Self {
            example: if kind == PartKind::Score { format!("smc:{name}") } else { name.clone() },
            name,
            kind,
            sources: Box::new(|| Ok(Vec::new())),
            schema: Box::new(move || schema.clone()),
            expand: |items| items,
            build,
        }
    }

    /// A strategy whose keys are only known at run time, from a schema such as [`schema_of`] gives. `make` gets
    /// their checked values: first without a vocabulary, before any model loads, and then with each model's.
    pub fn strategy_of_schema<S: Strategy>(
        name: &str,
        schema: Value,
        make: impl Fn(&Map<String, Value>, &mut Files, Option<&Vocabulary>) -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        let link_name = name.to_owned();
        let build: Box<Build> = Box::new(move |values, files, vocabulary| {
            Ok(Built::Link(Link::new(&link_name, make(values, files, vocabulary)?)))
        });
        Self::of_schema(PartKind::Strategy, name, schema, build)
    }

    /// As [`Self::strategy_of_schema`], for a score.
    pub fn score_of_schema<S: Score>(
        name: &str,
        schema: Value,
        make: impl Fn(&Map<String, Value>, &mut Files, Option<&Vocabulary>) -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        let build: Box<Build> = Box::new(move |values, files, vocabulary| {
            let score = make(values, files, vocabulary)?;
            Ok(Built::Score(Box::new(|search| search.scored_by(score))))
        });
        Self::of_schema(PartKind::Score, name, schema, build)
    }

    /// A strategy called `name`.
    pub fn strategy<S: Settings + Strategy>(name: &str) -> Self {
        Self::of(PartKind::Strategy, name, |name, part: S| Built::Link(Link::new(name, part)))
    }

    /// A search called `name`.
    pub fn search<S: Settings + Search>(name: &str) -> Self {
        Self::of(PartKind::Search, name, |name, part: S| Built::Link(Link::search(name, part)))
    }

    /// A cut, for `cut=NAME`.
    pub fn cut<S: Settings + Cut>(name: &str) -> Self {
        Self::of(PartKind::Cut, name, |_, part: S| Built::Cut(Arc::new(part)))
    }

    /// A repair, for `repair=NAME`.
    pub fn repair<S: Settings + Repair>(name: &str) -> Self {
        Self::of(PartKind::Repair, name, |_, part: S| Built::Repair(Arc::new(part)))
    }

    /// A score, for `score=NAME`.
    pub fn score<S: Settings + Score>(name: &str) -> Self {
        Self::of(PartKind::Score, name, |_, part: S| Built::Score(Box::new(|search| search.scored_by(part))))
    }

    /// Gives it an example for its help, and the texts whose change makes a run redo its arms.
    pub fn with(self, example: &str, sources: &[&'static str]) -> Self {
        let sources = sources.to_vec();
        let copies = move || Ok(sources.iter().map(|&source| source.to_owned()).collect());
        Self { example: example.to_owned(), ..self }.with_sources(copies)
    }

    /// For code that can change while the program runs: each run asks for those texts anew.
    pub fn with_sources(self, sources: impl Fn() -> Result<Vec<String>> + Send + Sync + 'static) -> Self {
        Self { sources: Box::new(sources), ..self }
    }

    /// Makes it available by name from now on. It replaces an earlier one that was added this way.
    pub fn add(self) -> Result<()> {
        CATALOG.add(self)
    }

    /// Every part in this program, by kind and then by name.
    pub fn all() -> Vec<Arc<Self>> {
        let mut all = CATALOG.all();
        all.sort_by_key(|entry| entry.kind);
        all
    }

    /// The part whose [`name`](Self::name) this is.
    pub fn named(name: &str) -> Result<Arc<Self>> {
        if let Some(entry) = CATALOG.get(name)? {
            return Ok(entry);
        }
        let what = name.split_once('=').map_or("strategy", |(what, _)| what);
        let all = Self::all();
        let alike = all.iter().filter(|entry| entry.name.contains('=') == name.contains('='));
        let remedy = suggest(name, alike.map(|entry| entry.name.as_str()));
        Err(mistake!("there is no {what} `{name}`; {remedy}"))
    }

    /// What it does. The first paragraph is a summary.
    pub fn help(&self) -> String {
        describe(&(self.schema)()).help
    }

    /// Its own keys. A detector also takes those of its cut and its repair, and a search those of its score.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = describe(&(self.schema)()).keys;
        for key in &mut keys {
            if let Some(kind) = key.chooses() {
                let of_kind = Self::all().into_iter().filter(|entry| entry.kind == kind);
                key.kind =
                    Kind::Choice(of_kind.map(|entry| entry.name[kind.prefix().len()..].to_owned()).collect());
            }
        }
        keys
    }
}

impl Key {
    /// The kind of part that it names, if it is a detector's `cut` or `repair`, or a search's `score`.
    pub(crate) fn chooses(&self) -> Option<PartKind> {
        match self.format.as_deref()? {
            "cut" => Some(PartKind::Cut),
            "repair" => Some(PartKind::Repair),
            "score" => Some(PartKind::Score),
            _ => None,
        }
    }
}

/// What the `register` macros share.
#[doc(hidden)]
#[macro_export]
macro_rules! register_part {
    ($kind:ident, $check:ident, $name:ident: $type:ty, example $example:literal $(, also $($other:literal),+)?) => {
        $crate::inventory::submit! {
            $crate::Registration(|| {
                let sources = [include_str!(concat!(stringify!($name), ".rs")) $($(, include_str!($other))+)?];
                $crate::Entry::$kind::<$type>(stringify!($name)).with($example, &sources)
            })
        }

        #[test]
        fn detours_leave_no_trace() {
            $crate::testing::$check(&[$example]);
        }
    };
}

/// Makes a strategy available by name, and gives it the detour test:
/// `register!(my_idea: MyIdea, example "my_idea:2");`
///
/// Call it in the file `NAME.rs`, and list after `, also` any other files that hold the strategy's code.
#[macro_export]
macro_rules! register {
    ($($declaration:tt)*) => { $crate::register_part!(strategy, check, $($declaration)*); };
}

/// As [`register!`], for a cut. Its example is a detector that uses it.
#[macro_export]
macro_rules! register_cut {
    ($($declaration:tt)*) => { $crate::register_part!(cut, check, $($declaration)*); };
}

/// As [`register!`], for a repair. Its example is a detector that uses it.
#[macro_export]
macro_rules! register_repair {
    ($($declaration:tt)*) => { $crate::register_part!(repair, check, $($declaration)*); };
}

/// As [`register!`], for a search. Its test also runs it with a banned phrase, which it must not keep.
#[macro_export]
macro_rules! register_search {
    ($($declaration:tt)*) => { $crate::register_part!(search, check_search, $($declaration)*); };
}

/// As [`register!`], for a score. Its example is a search that uses it.
#[macro_export]
macro_rules! register_score {
    ($($declaration:tt)*) => { $crate::register_part!(score, check, $($declaration)*); };
}
