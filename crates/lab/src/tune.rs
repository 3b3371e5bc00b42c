//! Searches each arm's settings on an equal budget, on prompts that the experiment does not report.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use toml::{Table, Value};
use unloop_core::{Result, mistake, require};
use unloop_metrics::Role;

use crate::analysis::{Analysis, Cell, MetricChoice, Study};
use crate::dataset::Selection;
use crate::experiment::{Arm, ArmFamily, Axis, Experiment, Point, substitute};
use crate::host::Host;
use crate::report::publish;
use crate::run::{Filled, RunOptions, fill};
use crate::store::io_failure;

/// A trial whose texts are shorter than this share of the baseline's is stopping early.
const LEAST_LENGTH: f64 = 0.8;

/// The settings of `unloop tune`.
pub struct TuneOptions {
    /// The trials' run folder, and how they are batched.
    pub run: RunOptions,
    /// Trials for each arm that has a sweep.
    pub budget: usize,
    /// The most prompts to tune on.
    pub prompts: usize,
    /// The `seq_rep_4` to reach, if not the human's.
    pub target: Option<f64>,
    /// The experiment file to write, which must lie beside the original for its paths to hold.
    pub write: PathBuf,
}

/// An arm's best trial.
#[derive(Clone, Debug)]
pub struct Tuned {
    /// The arm's name, with the trial's value for each swept key.
    pub name: String,
    /// How many trials the arm had.
    pub trials: usize,
    /// Its `seq_rep_4`.
    pub repetition: f64,
    /// The `seq_rep_4` that it was to reach.
    pub target: f64,
    /// Its `judge_shock`.
    pub damage: f64,
    stops_early: bool,
}

impl Tuned {
    /// Reaching the target comes first, or else coming close to it; and then the least damage.
    fn rank(&self) -> (bool, f64, f64) {
        (self.stops_early, (self.repetition - self.target).max(0.0), self.damage)
    }
}

/// A point of a sweep as numbers from 0 to 1: one for each key, and last one that chooses the grid.
type Coordinates = Vec<f64>;

/// The `index`th point of the Halton sequence, which fills the space evenly at any budget.
fn halton(index: usize, dimensions: usize) -> Coordinates {
    let primes = (2usize..).filter(|&number| (2..number).all(|divisor| number % divisor != 0));
    let radical_inverse = |base: usize| {
        let digits =
            std::iter::successors(Some(index + 1), |rest| Some(rest / base).filter(|&rest| rest > 0));
        digits.zip(1..).map(|(rest, power)| (rest % base) as f64 / (base as f64).powi(power)).sum()
    };
    primes.take(dimensions).map(radical_inverse).collect()
}

fn point_at(family: &ArmFamily, coordinates: &Coordinates) -> Point {
    let pick = |share: f64, count: usize| ((share * count as f64) as usize).min(count - 1);
    let grid = &family.sweep.grids[pick(coordinates[coordinates.len() - 1], family.sweep.grids.len())];
    let value = |axis: &Axis, share: f64| match *axis {
        Axis::Values(ref values) => values[pick(share, values.len())].clone(),
        Axis::Range { from, to, whole: true } => {
            Value::Integer(from as i64 + pick(share, (to - from) as usize + 1) as i64)
        }
        Axis::Range { from, to, .. } => {
            // A thousandth of the range is finer than any trial can tell.
            let scale = 10f64.powf(3.0 - (to - from).log10().ceil());
            Value::Float((((from + share * (to - from)) * scale).round() / scale).clamp(from, to))
        }
    };
    grid.iter().zip(coordinates).map(|((key, axis), &share)| (key.clone(), value(axis, share))).collect()
}

/// One arm's trials, by their names.
struct ArmSearch<'a> {
    family: &'a ArmFamily,
    trials: IndexMap<String, Coordinates>,
    best: Option<(Tuned, Coordinates)>,
}

impl ArmSearch<'_> {
    /// Adds trials until there are `count`: near the best so far if there is one, and then anywhere.
    fn propose(&mut self, count: usize) {
        const PATIENCE: usize = 20;
        let keys = self.family.sweep.grids.iter().map(IndexMap::len).max().unwrap_or(0);
        let spacing = (self.trials.len().max(1) as f64).powf(-1.0 / keys.max(1) as f64).min(0.5);
        let anywhere = || (0..PATIENCE * count).map(|index| halton(index, keys + 1));
        let near = |best: &Coordinates, offsets: Coordinates| {
            best.iter()
                .zip(offsets)
                .map(|(best, offset)| (best + spacing * (2.0 * offset - 1.0)).clamp(0.0, 1.0))
                .collect()
        };
        let close: Vec<Coordinates> = match &self.best {
            Some((_, best)) => anywhere().map(|offsets| near(best, offsets)).collect(),
            None => Vec::new(),
        };
        for coordinates in close.into_iter().chain(anywhere()) {
            if self.trials.len() < count {
                self.trials
                    .entry(self.family.arm_name(&point_at(self.family, &coordinates)))
                    .or_insert(coordinates);
            }
        }
    }

    fn arms(&self, experiment: &Experiment) -> Result<Vec<Arm>> {
        self.trials
            .values()
            .map(|coordinates| experiment.arm(self.family, &point_at(self.family, coordinates)))
            .collect()
    }
}

/// Tries half the budget evenly over each arm's ranges, and the rest around the best of those.
pub fn tune(host: &dyn Host, experiment: &Experiment, options: &TuneOptions) -> Result<Vec<Tuned>> {
    experiment.load_plugins(host)?;
    require!(
        experiment.judge.is_some(),
        "tuning measures damage with a judge; set `judge` in the experiment"
    );
    require!(
        experiment.families.iter().any(ArmFamily::is_swept),
        "no arm has a `sweep` to search; give one a range, such as {{ from = 1.0, to = 1.5 }}"
    );
    require!(!options.write.exists(), "{} exists already; remove or rename it", options.write.display());
    let selection = Selection::HeldOut(options.prompts);
    let conversations = experiment.load_prompts(host, selection)?;
    let has_references = conversations
        .iter()
        .flat_map(|conversation| &conversation.turns)
        .any(|turn| turn.reference.is_some());
    require!(
        options.target.is_some() || has_references,
        "the prompts have no human references to aim at; give --target"
    );

    let mut searches: Vec<_> = experiment
        .families
        .iter()
        .map(|family| ArmSearch { family, trials: IndexMap::new(), best: None })
        .collect();
    for count in [options.budget.div_ceil(2), options.budget] {
        for search in &mut searches {
            search.propose(count);
        }
        let arms = searches.iter().map(|search| search.arms(experiment)).collect::<Result<Vec<_>>>()?;
        let Filled { folder, view, failure } =
            fill(host, experiment, arms.into_iter().flatten().collect(), selection, &options.run)?;
        // Trials cannot be ranked on the prompts that are left.
        if let Some(error) = failure {
            return Err(error);
        }
        let study = Study::new(host, &[view], Some(&folder))?;
        let analysis = Analysis::new(&study);
        let results = results(&analysis, options.target)?;
        for search in &mut searches {
            let trials = search.trials.iter().map(|(name, coordinates)| {
                (Tuned { trials: search.trials.len(), ..results[name].clone() }, coordinates.clone())
            });
            search.best = trials
                .min_by(|a, b| a.0.rank().partial_cmp(&b.0.rank()).unwrap_or(std::cmp::Ordering::Equal));
        }
        if count == options.budget {
            publish(&analysis, &[], &folder)?;
        }
    }

    let best: Vec<(Tuned, Point)> = searches
        .iter()
        .filter_map(|search| {
            search
                .best
                .as_ref()
                .map(|(tuned, coordinates)| (tuned.clone(), point_at(search.family, coordinates)))
        })
        .collect();
    write_experiment(experiment, &best, &options.write)?;
    Ok(best.into_iter().map(|(tuned, _)| tuned).collect())
}

/// Each trial's figures, averaged over the models.
fn results(analysis: &Analysis, target: Option<f64>) -> Result<IndexMap<String, Tuned>> {
    // Trials are ranked by the same metrics, whichever the experiment shows or its texts leave blank.
    let usual = MetricChoice::new(&analysis.metrics, None, |_| true);
    let mean = |role: Role, cells: &mut dyn Iterator<Item = &Cell>| {
        let metric = usual.lead(role)?;
        let values: Vec<f64> = cells.filter_map(|cell| cell.estimates[metric].value).collect();
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    };
    let of_arm =
        |role, arm: usize| mean(role, &mut analysis.panels.iter().map(|findings| &findings.arms[arm]));
    let human =
        mean(Role::Repetition, &mut analysis.panels.iter().filter_map(|findings| findings.human.as_ref()));
    let target =
        target.or(human).ok_or_else(|| mistake!("the references are too short to aim at; give --target"))?;
    let trial = |(arm, cell): (usize, &Cell)| {
        let [repetition, damage] =
            [Role::Repetition, Role::Damage].map(|role| of_arm(role, arm).unwrap_or(f64::INFINITY));
        let stops_early =
            of_arm(Role::Length, arm) < of_arm(Role::Length, 0).map(|length| LEAST_LENGTH * length);
        let name = cell.column.facts.name.clone();
        (name.clone(), Tuned { name, trials: 1, repetition, target, damage, stops_early })
    };
    Ok(analysis.panels[0].arms.iter().enumerate().map(trial).collect())
}

/// The experiment as it was, with each sweep replaced by its best point.
fn write_experiment(experiment: &Experiment, best: &[(Tuned, Point)], path: &Path) -> Result<()> {
    let mut file: Table = experiment.source.parse().map_err(|error| mistake!("{error}"))?;
    // The common strategies stay apart, unless their settings now differ from arm to arm.
    let mut common =
        experiment.families.iter().flat_map(|family| family.strategies.iter().rev().take(experiment.common));
    let is_common_fixed = common.all(|(written, _)| substitute(written, &Point::new()).is_ok());
    let arm = |(family, (tuned, point)): (&ArmFamily, &(Tuned, Point))| {
        let name = ("name".to_owned(), tuned.name.as_str().into());
        if let Some(column) = &family.column {
            return Ok(Value::Table(Table::from_iter([name, ("column".to_owned(), column.as_str().into())])));
        }
        let own = family.strategies.len() - if is_common_fixed { experiment.common } else { 0 };
        let strategies = family.strategies[..own].iter().map(|(written, _)| substitute(written, point));
        let strategies = strategies.collect::<Result<_>>()?;
        Ok(Value::Table(Table::from_iter([name, ("strategies".to_owned(), Value::Array(strategies))])))
    };
    file.insert(
        "arm".to_owned(),
        Value::Array(experiment.families.iter().zip(best).map(arm).collect::<Result<_>>()?),
    );
    if !is_common_fixed {
        file.insert("common".to_owned(), Value::Array(Vec::new()));
    }
    let text = format!(
        "# Written by `unloop tune` from {:?}, on prompts that this experiment does not report.\n\n{file}",
        experiment.name
    );
    File::create_new(path).and_then(|mut out| out.write_all(text.as_bytes())).map_err(io_failure(path))
}
