//! Which metrics a report leads with, and how they share the chance of a false finding.

use unloop_core::{Result, mistake, suggest};
use unloop_metrics::{Goal, Metric, Role};

pub fn find_metric(metrics: &[Metric], name: &str) -> Result<usize> {
    let names = || metrics.iter().map(|metric| metric.name.as_str());
    let found = names().position(|known| known == name);
    found.ok_or_else(|| mistake!("there is no metric `{name}`; {}", suggest(name, names())))
}

/// Indices of the metrics that have values.
pub struct MetricChoice {
    /// The main table's columns.
    pub main: Vec<usize>,
    pub rest: Vec<usize>,
    /// Those that choose between arms, with their roles: the main ones that can, and any of right answers.
    deciding: Vec<(usize, Role)>,
    /// Every metric with its own role: the main ones first, and then the usual ones.
    by_precedence: Vec<(usize, Role)>,
}

impl MetricChoice {
    /// Without `chosen` metrics, the main ones are those that ask to be.
    pub fn new(metrics: &[Metric], chosen: Option<&[usize]>, has_values: impl Fn(usize) -> bool) -> Self {
        let known: Vec<usize> = (0..metrics.len()).filter(|&metric| has_values(metric)).collect();
        let mut usual: Vec<usize> =
            known.iter().copied().filter(|&metric| metrics[metric].main_place.is_some()).collect();
        usual.sort_by_key(|&metric| (metrics[metric].role, metrics[metric].main_place));
        let mut main = chosen.unwrap_or(&usual).to_vec();
        main.retain(|metric| known.contains(metric));
        let rest: Vec<usize> = known.into_iter().filter(|metric| !main.contains(metric)).collect();

        let deciding_role = |&metric: &usize| match (metrics[metric].role, metrics[metric].goal) {
            (role @ (Role::Answers | Role::Repetition | Role::Damage | Role::SideEffect), _) => {
                Some((metric, role))
            }
            // Whoever names a metric of their own wants it to count.
            (Role::Other, Goal::Lower | Goal::Higher) if chosen.is_some() => Some((metric, Role::SideEffect)),
            _ => None,
        };
        let hidden_answers = rest.iter().filter(|&&metric| metrics[metric].role == Role::Answers);
        let deciding = main.iter().chain(hidden_answers).filter_map(deciding_role).collect();
        let by_precedence =
            main.iter().chain(&usual).chain(&rest).map(|&metric| (metric, metrics[metric].role)).collect();
        Self { main, rest, deciding, by_precedence }
    }

    /// The main metrics, and then the rest.
    pub fn all(&self) -> impl Iterator<Item = usize> + Clone {
        self.main.iter().chain(&self.rest).copied()
    }

    /// The metrics that choose between arms which repeat equally little.
    pub fn harms(&self) -> Vec<usize> {
        self.deciding(&[Role::Answers, Role::Damage, Role::SideEffect])
    }

    /// The metrics of these roles that choose between arms.
    pub fn deciding(&self, roles: &[Role]) -> Vec<usize> {
        self.deciding.iter().filter(|(_, role)| roles.contains(role)).map(|&(metric, _)| metric).collect()
    }

    /// The metric that stands for a role, in sentences and plots.
    pub fn lead(&self, role: Role) -> Option<usize> {
        self.by_precedence.iter().find(|known| known.1 == role).map(|&(metric, _)| metric)
    }

    /// The metrics on which every arm is compared with every other.
    pub fn pairwise(&self) -> Vec<usize> {
        let hidden =
            self.deciding.iter().map(|&(metric, _)| metric).filter(|metric| !self.main.contains(metric));
        self.main.iter().copied().chain(hidden).collect()
    }

    /// A metric's share of its family's level. The deciding metrics are one family, in which right answers
    /// get half, and the others are a second.
    pub fn share(&self, metric: usize) -> f64 {
        let answers = self.deciding(&[Role::Answers]).len();
        let (peers, is_halved) = match self.deciding.iter().find(|known| known.0 == metric) {
            Some((_, Role::Answers)) => (answers, self.deciding.len() > answers),
            Some(_) => (self.deciding.len() - answers, answers > 0),
            None => (self.main.len() + self.rest.len() - self.deciding.len(), false),
        };
        (if is_halved { 0.5 } else { 1.0 }) / peers as f64
    }
}
