//! What a part asks of the engine, beyond logits.

use super::Measures;

/// What a strategy, cut, repair, search or score needs. Nothing here is computed unless some part asks, and
/// a chain that needs what its model lacks is refused before the run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    /// What to record of every token.
    pub measures: Measures,
    /// How many of the newest tokens it must be possible to take back.
    pub depth: usize,
    /// The model's hidden states.
    pub hidden_states: bool,
    /// Other models, by name, whose logits for the same text it reads.
    pub second_models: Vec<String>,
    /// For a strategy: the candidates as they reached it, in [`Step::own_input`](crate::Step::own_input).
    pub own_input: bool,
    /// How many rows of logits it holds for each text. Memory is set aside for them.
    pub held_rows: usize,
    /// That texts be decoded one at a time, for a part whose hooks share a lock, as Python's do.
    pub one_thread: bool,
}

impl Needs {
    /// Just these measures of every token.
    pub fn measuring(measures: Measures) -> Self {
        Self { measures, ..Self::default() }
    }

    /// What both need.
    pub fn and(mut self, other: Self) -> Self {
        for name in other.second_models {
            if !self.second_models.contains(&name) {
                self.second_models.push(name);
            }
        }
        Self {
            measures: self.measures | other.measures,
            depth: self.depth.max(other.depth),
            hidden_states: self.hidden_states || other.hidden_states,
            second_models: self.second_models,
            own_input: self.own_input || other.own_input,
            held_rows: self.held_rows + other.held_rows,
            one_thread: self.one_thread || other.one_thread,
        }
    }
}
