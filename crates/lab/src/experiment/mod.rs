//! The experiment file, read and checked.

mod source;
mod sweep;

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::Deserialize;
use toml::{Spanned, Value};
use unloop_core::{Error, Limits, Precision, Result, mistake, read_text, require};
use unloop_strategies::{Recipe, Spec, phrase_list};

use self::source::{FILE_LIMIT, Source};
pub use self::sweep::{Axis, Point, Sweep, substitute};
use crate::check::Check;
use crate::dataset::{Conversation, Prompts, Selection};
use crate::hash::{digest, hex};
use crate::host::Host;
use crate::model_name::ModelName;
use crate::store::{ArmFacts, Eos, HUMAN};

const MOST_ARMS: usize = 10_000;
const MOST_TOKENS: usize = 10_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    model: Option<Spanned<Value>>,
    judge: Option<String>,
    embedder: Option<String>,
    max_tokens: Spanned<usize>,
    max_draws: Option<usize>,
    seeds: Option<Spanned<Vec<u64>>>,
    #[serde(default)]
    eos: Eos,
    stop: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    precision: Precision,
    #[serde(default)]
    trace: bool,
    phrases: Option<Spanned<String>>,
    check: Option<Check>,
    #[serde(default)]
    metrics: Vec<String>,
    #[serde(default)]
    common: Vec<Spanned<Value>>,
    device: Option<Spanned<String>>,
    #[serde(default)]
    plugins: Vec<Spanned<String>>,
    prompts: Option<Spanned<Prompts>>,
    arm: Spanned<Vec<WrittenArm>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenArm {
    name: Spanned<String>,
    #[serde(default)]
    strategies: Vec<Spanned<Value>>,
    sweep: Option<Spanned<Value>>,
    column: Option<String>,
}

/// Settings from the command line, which overrule the file's.
#[derive(Default)]
pub struct Overrides {
    /// Unless it is empty, the models to use instead of the file's.
    pub models: Vec<String>,
    /// The dataset to use instead of the file's.
    pub prompts: Option<String>,
    /// How many prompts to use.
    pub limit: Option<usize>,
}

/// An `[[arm]]` of the file, with its sweep not yet expanded.
pub(crate) struct ArmFamily {
    pub name: String,
    /// The arm's own strategies and then the common ones, each with its file and line.
    pub strategies: Vec<(Value, String)>,
    pub sweep: Sweep,
    /// The dataset's column that has its texts, if they were written elsewhere. It then has no strategies.
    pub column: Option<String>,
    place: String,
}

impl ArmFamily {
    fn new(arm: &WrittenArm, common: &[Spanned<Value>], source: &Source) -> Result<Self> {
        let place = source.place(arm.name.span());
        require!(
            arm.column.is_none() || arm.strategies.is_empty(),
            "{place}: an arm with a `column` has its texts already; remove that, or its `strategies`"
        );
        let mut strategies: Vec<(Value, String)> = Vec::new();
        if arm.column.is_none() {
            for spec in arm.strategies.iter().chain(common) {
                strategies.push((spec.get_ref().clone(), source.place(spec.span())));
            }
        }
        let sweep = match &arm.sweep {
            Some(sweep) => Sweep::new(sweep.get_ref(), strategies.iter().map(|(spec, _)| spec))
                .map_err(|error| error.within(source.place(sweep.span())))?,
            None => Sweep::default(),
        };
        Ok(Self { name: arm.name.get_ref().clone(), strategies, sweep, column: arm.column.clone(), place })
    }

    pub fn is_swept(&self) -> bool {
        self.sweep.grids.iter().any(|grid| !grid.is_empty())
    }

    pub fn arm_name(&self, point: &Point) -> String {
        point
            .iter()
            .fold(self.name.clone(), |name, (key, value)| format!("{name} {key}={}", sweep::text(value)))
    }
}

pub(crate) struct Arm {
    pub facts: ArmFacts,
    pub recipe: Recipe,
    pub place: String,
}

pub(crate) fn check_names(arms: &[Arm]) -> Result<()> {
    let mut names = HashSet::default();
    for Arm { facts: ArmFacts { name, .. }, place, .. } in arms {
        require!(
            !name.trim().is_empty() && name != HUMAN,
            "{place}: an arm cannot be called `{name}`; rename it"
        );
        require!(names.insert(name), "{place}: two arms are called `{name}`; rename one");
    }
    Ok(())
}

/// An experiment file, read and checked.
pub struct Experiment {
    /// The file's name, without its extension.
    pub name: String,
    /// Where its models run, unless the command line says, and where the file says so.
    pub device: Option<(String, String)>,
    /// Python files, each with the place that names it.
    pub(crate) plugins: Vec<(PathBuf, String)>,
    pub(crate) source: String,
    /// The folder that relative paths start from.
    pub(crate) folder: PathBuf,
    pub(crate) models: Vec<ModelName>,
    pub(crate) judge: Option<ModelName>,
    pub(crate) embedder: Option<ModelName>,
    pub(crate) limits: Limits,
    pub(crate) seeds: Vec<u64>,
    pub(crate) precision: Precision,
    pub(crate) trace: bool,
    pub(crate) phrases: Vec<String>,
    pub(crate) check: Option<Check>,
    pub(crate) metrics: Vec<String>,
    pub(crate) prompts: Prompts,
    pub(crate) families: Vec<ArmFamily>,
    /// How many strategies at the end of each family's are the common ones, unless it has a `column`.
    pub(crate) common: usize,
}

impl Experiment {
    /// Reads the file and those that it extends. It loads no model and no dataset.
    pub fn read(path: &Path, overrides: &Overrides) -> Result<Self> {
        Self::new(&Source::read(path)?, path, overrides)
    }

    /// From the settings that a file called `NAME.toml` in the working folder might hold.
    pub fn from_table(name: &str, table: &toml::Table, overrides: &Overrides) -> Result<Self> {
        let path = PathBuf::from(format!("{name}.toml"));
        Self::new(&Source::of_table(&path, table)?, &path, overrides)
    }

    fn new(source: &Source, path: &Path, overrides: &Overrides) -> Result<Self> {
        let place = |span: Range<usize>| source.place(span);
        let at = |span: Range<usize>| move |error: Error| error.within(place(span));
        let written: Written = source.deserialize()?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();

        let models = match (&overrides.models[..], &written.model) {
            ([], Some(model)) => {
                ModelName::all(&model_names(model.get_ref()).map_err(at(model.span()))?, &folder)
            }
            ([], None) => return Err(at(0..0)(mistake!("`model` is missing; set it, or give --model"))),
            (given, _) => {
                check_unique(given, "--model")?;
                ModelName::all(&Vec::from_iter(given.iter().map(String::as_str)), Path::new(""))
            }
        };
        let seeds = written.seeds.unwrap_or(Spanned::new(0..0, vec![0]));
        check_unique(seeds.get_ref(), "`seeds`").map_err(at(seeds.span()))?;

        let mut limits = Limits::new(*written.max_tokens.get_ref());
        if !(1..=MOST_TOKENS).contains(&limits.max_tokens) {
            return Err(at(written.max_tokens.span())(mistake!(
                "`max_tokens` takes a number from 1 to {MOST_TOKENS}"
            )));
        }
        limits.max_draws = written.max_draws.unwrap_or(limits.max_draws);
        limits.ban_eos = written.eos == Eos::Ban;
        if let Some(stop) = written.stop {
            limits.stop = stop.get_ref().clone();
            limits.check().map_err(at(stop.span()))?;
            let is_literal = |text: &String| {
                text.contains("\\n") && source.written(stop.span()).contains(&format!("'{text}'"))
            };
            require!(
                !source.is_typed() || !limits.stop.iter().any(is_literal),
                "{}: in single quotes, \\n is no line end; write \"\\n\" for one, or \"\\\\n\" for a backslash and an n",
                place(stop.span())
            );
        }
        let read_phrases = |file: &str| {
            let text = read_text(&folder.join(file), FILE_LIMIT)?;
            Ok(phrase_list(&text)?.into_iter().map(str::to_owned).collect::<Vec<_>>())
        };
        let phrases = written.phrases.map(|file| read_phrases(file.get_ref()).map_err(at(file.span())));

        let prompts_span = written.prompts.as_ref().map_or(0..0, Spanned::span);
        let mut prompts = written.prompts.map(Spanned::into_inner).unwrap_or_default();
        prompts.check = written.check.clone();
        prompts.arm_columns = written.arm.get_ref().iter().filter_map(|arm| arm.column.clone()).collect();
        prompts.settle(&folder, overrides.prompts.as_deref(), overrides.limit).map_err(at(prompts_span))?;

        let family = |arm: &WrittenArm| ArmFamily::new(arm, &written.common, source);
        let families: Vec<ArmFamily> = written.arm.get_ref().iter().map(family).collect::<Result<_>>()?;
        require!(!families.is_empty(), "{}: there are no arms; add an [[arm]]", place(written.arm.span()));

        Ok(Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            embedder: written.embedder.as_deref().map(|embedder| ModelName::new(embedder, &folder)),
            judge: written.judge.as_deref().map(|judge| ModelName::new(judge, &folder)),
            device: written.device.as_ref().map(|device| (device.get_ref().clone(), place(device.span()))),
            metrics: written.metrics,
            phrases: phrases.transpose()?.unwrap_or_default(),
            plugins: written
                .plugins
                .iter()
                .map(|file| (folder.join(file.get_ref()), place(file.span())))
                .collect(),
            seeds: seeds.into_inner(),
            precision: written.precision,
            trace: written.trace,
            check: written.check.clone(),
            source: source.text().to_owned(),
            common: written.common.len(),
            folder,
            models,
            limits,
            prompts,
            families,
        })
    }

    pub(crate) fn load_plugins(&self, host: &dyn Host) -> Result<()> {
        for (file, place) in &self.plugins {
            host.load_plugin(file).map_err(|error| error.within(place))?;
        }
        Ok(())
    }

    /// Reads the selected prompts from the dataset.
    pub(crate) fn load_prompts(&self, host: &dyn Host, selection: Selection) -> Result<Vec<Conversation>> {
        self.prompts.load(host, &self.models[0].location, self.limits.max_tokens, selection)
    }

    /// Every arm, with the sweeps expanded. The first is the baseline.
    pub(crate) fn arms(&self) -> Result<Vec<Arm>> {
        let mut arms = Vec::new();
        let mut count = 0usize;
        for family in &self.families {
            count = count.saturating_add(family.sweep.len());
            require!(
                count <= MOST_ARMS,
                "{}: this makes {count} arms, over the limit of {MOST_ARMS}; sweep fewer values",
                family.place
            );
        }
        for family in &self.families {
            for point in family.sweep.points().map_err(|error| error.within(&family.place))? {
                arms.push(self.arm(family, &point)?);
            }
        }
        Ok(arms)
    }

    pub(crate) fn arm(&self, family: &ArmFamily, point: &Point) -> Result<Arm> {
        let spec = |(written, place): &(Value, String)| {
            substitute(written, point)
                .and_then(|spec| Spec::from_toml(&spec))
                .map_err(|error| error.within(place))
        };
        let specs: Vec<Spec> = family.strategies.iter().map(spec).collect::<Result<_>>()?;
        let strategies = specs.iter().map(shown).collect();
        let recipe = Recipe::new(specs, &self.folder, &self.prompts.fields())
            .map_err(|error| error.within(&family.place))?;
        let facts = ArmFacts {
            name: family.arm_name(point),
            family: family.name.clone(),
            sweep: point
                .iter()
                .map(|(key, value)| (key.clone(), serde_json::to_value(value).unwrap_or_default()))
                .collect(),
            fingerprint: hex(match &family.column {
                Some(column) => digest(column),
                None => recipe.fingerprint()?,
            }),
            strategies,
            column: family.column.clone(),
        };
        Ok(Arm { facts, recipe, place: family.place.clone() })
    }
}

/// A strategy's settings as a manifest shows them: of a file with an absolute path, only its name.
fn shown(spec: &Spec) -> serde_json::Value {
    let mut settings = spec.resolved();
    for value in settings.as_object_mut().into_iter().flat_map(|settings| settings.values_mut()) {
        let file = value.as_str().map(Path::new).filter(|path| path.is_absolute() && path.is_file());
        if let Some(name) = file.and_then(Path::file_name) {
            *value = name.to_string_lossy().into_owned().into();
        }
    }
    settings
}

/// A model's name, or a list of them.
fn model_names(value: &Value) -> Result<Vec<&str>> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let names: Option<Vec<&str>> = values.iter().map(Value::as_str).collect();
    let names = names.ok_or_else(|| mistake!("`model` takes a name or a list of names, not {value}"))?;
    check_unique(&names, "`model`")?;
    Ok(names)
}

fn check_unique<T: Eq + std::hash::Hash + std::fmt::Display>(items: &[T], key: &str) -> Result<()> {
    require!(!items.is_empty(), "{key} is empty; give at least one");
    let mut seen = HashSet::default();
    for item in items {
        require!(seen.insert(item), "{key} has {item} twice; remove one");
    }
    Ok(())
}
