//! A dry run of a chain that notes each thing done to the candidates, to learn how much of it a server can do.

use std::collections::BTreeMap;

use super::{Edit, Filter, Sampler};
use crate::text::Token;

#[derive(Clone, Default)]
pub(crate) struct Recording {
    /// Each with the number of edits before it.
    filters: Vec<(usize, Filter)>,
    /// The number of edits before something other than those filters first read the logits.
    read_after: Option<usize>,
}

impl Recording {
    /// Returns whether the filter was noted. After a read, what follows depends on the logits.
    pub(super) fn note(&mut self, filter: Filter, edits: usize) -> bool {
        if self.read_after.is_some() {
            return false;
        }
        self.filters.push((edits, filter));
        true
    }

    pub(super) fn note_read(&mut self, edits: usize) {
        self.read_after.get_or_insert(edits);
    }

    /// As much of the run as a sampler can say, and whether that is all of it. `None` if an edit divides a
    /// logit, which log-probabilities do not determine.
    pub(super) fn sampler(&self, edits: &[(Token, Edit)]) -> Option<(Sampler, bool)> {
        // A bias comes before every filter, so only a temperature, which scales it, may come before an edit.
        let first_truncation =
            self.filters.iter().find(|(_, filter)| !matches!(filter, Filter::Temperature(_)));
        let edits_as_biases =
            first_truncation.map(|&(edits, _)| edits).or(self.read_after).unwrap_or(edits.len());

        let mut biases: BTreeMap<Token, f32> = BTreeMap::new();
        for (index, &(token, edit)) in edits.iter().enumerate() {
            let amount = match edit {
                Edit::Ban => f32::NEG_INFINITY,
                Edit::Add(amount) => (amount * self.temperature_before(index)).clamp(f32::MIN, f32::MAX),
                Edit::Divide(_) => return None,
            };
            if index < edits_as_biases && amount != 0.0 {
                let bias = biases.entry(token).or_default();
                *bias = Edit::Add(amount).sanitised().apply(*bias);
            }
        }
        let filters =
            self.filters.iter().filter(|&&(edits, _)| edits <= edits_as_biases).map(|&(_, filter)| filter);
        let sampler = Sampler { biases: biases.into_iter().collect(), filters: filters.collect() };
        Some((sampler, edits_as_biases == edits.len() && self.read_after.is_none()))
    }

    fn temperature_before(&self, edit: usize) -> f32 {
        let temperature = |&(edits, filter): &(usize, Filter)| match filter {
            Filter::Temperature(temperature) if edits <= edit => temperature,
            _ => 1.0,
        };
        self.filters.iter().map(temperature).product()
    }
}
