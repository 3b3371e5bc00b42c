//! Finds earlier occurrences of the text's tail, exactly or within a budget of mismatches.
//!
//! The plain way, kept in the tests, walks back from every position of the window, which is
//! quadratic on a loop. Here a walk starts only where it can meet an equal pair, and crosses a long
//! run of equal pairs in one step.

use std::ops::Range;

use crate::prelude::*;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Matcher {
    /// The shortest match, not counting the token that would continue it. 1 counts single tokens.
    #[schemars(range(min = 1, max = 1_000_000))]
    min_length: Option<usize>,
    /// The window, in tokens. -1 is everything, and 0 is off.
    #[schemars(range(min = -1))]
    last_n: i64,
    /// Which earlier text counts: `all`, `output`, or a field of the prompt's template.
    scope: Scope,
    /// The budget for mismatches. Passing over an unequal pair costs 1.
    #[schemars(range(min = 0, max = 1_000_000))]
    tolerance: f32,
    /// The budget that each equal pair earns.
    #[schemars(range(min = 0, max = 1000))]
    tolerance_match_credit: f32,
    /// The cost of skipping one token on one side.
    #[schemars(range(min = 0, max = 1_000_000))]
    tolerance_half_step_cost: f32,
    /// An unequal pair adds to the length at once, not at the next equal pair.
    flag_immediate_wildcard: bool,
    /// A second mismatch in a row ends a match.
    flag_tolerance_no_consecutive: bool,
    /// The newest pair must be equal.
    flag_tolerance_no_first: bool,
    /// Credit cannot raise the budget above `tolerance`.
    flag_tolerance_cap_initial: bool,
}

impl Default for Matcher {
    fn default() -> Self {
        Self {
            min_length: None,
            last_n: 256,
            scope: Scope::All,
            tolerance: 0.0,
            tolerance_match_credit: 0.0,
            tolerance_half_step_cost: 1.0,
            flag_immediate_wildcard: false,
            flag_tolerance_no_consecutive: false,
            flag_tolerance_no_first: false,
            flag_tolerance_cap_initial: false,
        }
    }
}

/// The cost of passing over an unequal pair.
const WHOLE_STEP: f32 = 1.0;
/// With a budget for more whole steps than this, a walk starts from every position.
const MOST_PRUNED_STEPS: usize = 16;

impl Matcher {
    pub fn min_length(&self) -> usize {
        self.min_length.unwrap_or(0)
    }

    /// The most that the budget can reach.
    fn budget_cap(&self) -> f32 {
        if self.flag_tolerance_cap_initial || self.tolerance_match_credit == 0.0 {
            self.tolerance
        } else {
            f32::MAX
        }
    }

    /// Credit is added a pair at a time in single precision, as the original did, because the
    /// rounding decides matches whose budget comes to exactly a step's cost.
    fn earn(&self, mut budget: f32, pairs: usize) -> f32 {
        let cap = self.budget_cap();
        for _ in 0..pairs {
            budget += self.tolerance_match_credit;
            if budget >= cap || self.tolerance_match_credit == 0.0 {
                return budget.min(cap);
            }
        }
        budget
    }

    /// The positions that an earlier occurrence may cover.
    fn earlier(&self, path: &Path) -> Range<usize> {
        let scope = path.scope(&self.scope);
        scope.start.max(path.window_start(self.last_n)).min(scope.end)..scope.end
    }

    /// Each token of the earlier text, with its count.
    pub fn counts(&self, path: &Path) -> Vec<(Token, u32)> {
        path.counts(self.earlier(path))
    }

    fn is_exact(&self) -> bool {
        self.budget_cap() < self.tolerance_half_step_cost.min(WHOLE_STEP)
    }

    /// The length of the longest match, or 0.
    pub fn longest(&self, path: &Path) -> usize {
        let earlier = self.earlier(path);
        if self.is_exact() && earlier.end == path.len() {
            let len = path.longest_tail_match(earlier).map_or(0, |found| found.len);
            return if len >= self.min_length() { len } else { 0 };
        }
        let mut longest = 0;
        self.continuations(path, |_, len| longest = len.max(longest));
        longest
    }

    /// Visits each match, as the token that followed it and its length.
    pub fn continuations(&self, path: &Path, mut visit: impl FnMut(Token, usize)) {
        let earlier = self.earlier(path);
        let ends = earlier.start + self.min_length() - 1..earlier.end.min(path.len() - 1);
        if ends.is_empty() {
            return;
        }
        let mut report = |end: usize, len: usize| {
            if len >= self.min_length() && end < ends.end {
                visit(path.tokens()[end + 1], len);
            }
        };
        if self.is_exact() {
            for found in path.tail_matches(earlier.start..path.len()).iter() {
                report(found.end, found.len);
            }
            return;
        }
        let mut runs = Runs { path, start: earlier.start, tables: Vec::new() };
        for (word, mut bits) in self.candidate_ends(path, &ends).into_iter().enumerate() {
            while bits != 0 {
                let end = ends.start + 64 * word + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                if end < ends.end {
                    report(end, self.walk(&mut runs, end));
                }
            }
        }
    }

    /// A bit for each of `ends`, set if a walk from there can reach an equal pair on its first budget.
    fn candidate_ends(&self, path: &Path, ends: &Range<usize>) -> Vec<u64> {
        // A negative budget rules out even a half step that costs nothing.
        let budget = if self.flag_tolerance_no_first { -1.0 } else { self.tolerance };
        let whole_steps = (budget / WHOLE_STEP) as usize;
        let needs_no_equal_pair = self.flag_immediate_wildcard && whole_steps >= self.min_length();
        if needs_no_equal_pair || whole_steps > MOST_PRUNED_STEPS {
            return vec![u64::MAX; ends.len().div_ceil(64)];
        }
        let can_half_step =
            |steps_taken: usize| budget - steps_taken as f32 * WHOLE_STEP >= self.tolerance_half_step_cost;
        let mut bits = vec![0u64; ends.len().div_ceil(64)];
        for (back, &token) in path.tokens().iter().rev().enumerate().take(whole_steps + 2) {
            // How far the earlier side may have moved when the tail side is at this token.
            let mut moves: Vec<usize> = Vec::new();
            if back <= whole_steps {
                moves.push(back);
            }
            if can_half_step(back) {
                moves.push(back + 1);
            }
            if back > 0 && can_half_step(back - 1) {
                moves.push(back - 1);
            }
            if moves.is_empty() {
                continue;
            }
            for position in path.positions(token).take_while(|at| at + back + 1 >= ends.start) {
                for end in moves.iter().map(|moved| position + moved).filter(|end| ends.contains(end)) {
                    bits[(end - ends.start) / 64] |= 1 << ((end - ends.start) % 64);
                }
            }
        }
        bits
    }

    /// The length of the match that ends at `end`.
    fn walk(&self, runs: &mut Runs, end: usize) -> usize {
        let tokens = &runs.path.tokens()[runs.start..];
        let (mut earlier, mut tail) = (end - runs.start, tokens.len() - 1);
        let mut len = 0;
        let mut provisional = 0;
        let mut budget = self.tolerance;
        let half_step = self.tolerance_half_step_cost;
        let mut may_mismatch = !self.flag_tolerance_no_first;
        loop {
            if tokens[earlier] == tokens[tail] {
                let run = runs.len(earlier, tail);
                len += run + provisional;
                provisional = 0;
                if run > earlier {
                    return len;
                }
                budget = self.earn(budget, run);
                earlier -= run;
                tail -= run;
                may_mismatch = true;
            }
            if earlier == 0 || !may_mismatch {
                return len;
            }
            may_mismatch = !self.flag_tolerance_no_consecutive;
            if budget >= half_step && tokens[earlier - 1] == tokens[tail] {
                (earlier, budget) = (earlier - 1, budget - half_step);
            } else if budget >= half_step && tail - 1 > earlier && tokens[tail - 1] == tokens[earlier] {
                (tail, budget) = (tail - 1, budget - half_step);
            } else if budget >= WHOLE_STEP {
                (earlier, tail, budget) = (earlier - 1, tail - 1, budget - WHOLE_STEP);
                if self.flag_immediate_wildcard {
                    len += 1;
                } else {
                    provisional += 1;
                }
            } else {
                return len;
            }
        }
    }
}

/// Measures runs of equal pairs, in positions counted from the window's start.
struct Runs<'a> {
    path: &'a Path<'a>,
    start: usize,
    /// For a tail position where a long run began: the run from each earlier position.
    tables: Vec<(usize, Vec<u32>)>,
}

impl Runs<'_> {
    const LONG: usize = 48;
    const MOST_TABLES: usize = 32;

    fn len(&mut self, earlier: usize, tail: usize) -> usize {
        if let Some((_, table)) = self.tables.iter().find(|table| table.0 == tail) {
            return table[earlier] as usize;
        }
        let tokens = &self.path.tokens()[self.start..];
        let pairs = tokens[..=earlier].iter().rev().zip(tokens[..=tail].iter().rev());
        let run = pairs.take_while(|(a, b)| a == b).count();
        // On a loop, many more walks will come by this tail position.
        if run >= Self::LONG && self.tables.len() < Self::MOST_TABLES {
            let mut table = vec![0; tail];
            for found in self.path.tail_matches(self.start..self.start + tail + 1) {
                table[found.end - self.start] = found.len as u32;
            }
            self.tables.push((tail, table));
        }
        run
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use rand::RngExt;
    use rand::seq::IndexedRandom;
    use unloop_core::testkit::{Bench, ToyModel, seeded};
    use unloop_core::{Chain, Link, Model, Prompt};

    use super::*;

    /// The definition, one pair at a time.
    fn plain(matcher: &Matcher, history: &[Token]) -> Vec<(Token, usize)> {
        let window =
            &history[usize::try_from(matcher.last_n).map_or(0, |n| history.len().saturating_sub(n))..];
        let at = |position: isize| window[position as usize];
        let Matcher {
            tolerance: start,
            tolerance_match_credit: credit,
            tolerance_half_step_cost: half_step,
            ..
        } = *matcher;
        let length = |end: usize| {
            let (mut earlier, mut tail) = (end as isize, window.len() as isize - 1);
            let (mut len, mut provisional, mut budget, mut previous) = (0, 0, start, None);
            while earlier >= 0 {
                let equal = at(earlier) == at(tail);
                if equal {
                    (len, provisional, budget) = (len + provisional + 1, 0, budget + credit);
                    budget = if matcher.flag_tolerance_cap_initial { budget.min(start) } else { budget };
                    (earlier, tail) = (earlier - 1, tail - 1);
                } else if earlier == 0
                    || (previous.is_none() && matcher.flag_tolerance_no_first)
                    || (previous == Some(false) && matcher.flag_tolerance_no_consecutive)
                {
                    break;
                } else if budget >= half_step && at(earlier - 1) == at(tail) {
                    (earlier, budget) = (earlier - 1, budget - half_step);
                } else if budget >= half_step && tail - 1 > earlier && at(tail - 1) == at(earlier) {
                    (tail, budget) = (tail - 1, budget - half_step);
                } else if budget >= WHOLE_STEP {
                    let counts_now = usize::from(matcher.flag_immediate_wildcard);
                    (len, provisional) = (len + counts_now, provisional + 1 - counts_now);
                    (earlier, tail, budget) = (earlier - 1, tail - 1, budget - WHOLE_STEP);
                } else {
                    break;
                }
                previous = Some(equal);
            }
            (window[end + 1], len)
        };
        let ends = matcher.min_length() - 1..window.len().saturating_sub(1);
        ends.map(length).filter(|found| found.1 >= matcher.min_length()).collect()
    }

    /// Gets at a `Path` the way that any strategy does.
    struct Probe(Matcher, Arc<Mutex<usize>>);

    impl Strategy for Probe {
        type State = ();

        fn start(&self, path: &Path) {
            let (mut fast, mut plain) = (Vec::new(), plain(&self.0, path.tokens()));
            self.0.continuations(path, |token, len| fast.push((token, len)));
            fast.sort();
            plain.sort();
            assert_eq!(fast, plain, "{} on {:?}", serde_json::to_string(&self.0).unwrap(), path.tokens());
            assert_eq!(self.0.longest(path), plain.iter().map(|found| found.1).max().unwrap_or(0));
            *self.1.lock().unwrap() += fast.len();
        }
    }

    #[test]
    fn the_fast_matcher_equals_the_plain_one() {
        let (model, matches) = (ToyModel::new(0), Arc::new(Mutex::new(0)));
        for seed in 0..4000 {
            let rng = &mut seeded(seed);
            let (alphabet, period) = (rng.random_range(1..12), rng.random_range(1..9));
            let noise = *[0.0, 0.01, 0.1, 1.0].choose(rng).unwrap();
            let mut tokens: Vec<Token> = Vec::new();
            for position in 0..rng.random_range(1..260) {
                let fresh = position < period || rng.random_bool(noise);
                tokens.push(if fresh { rng.random_range(0..alphabet) } else { tokens[position - period] });
            }
            let matcher = Matcher {
                min_length: Some(rng.random_range(2..6)),
                last_n: *[-1, -1, 0, 3, 20, 150].choose(rng).unwrap(),
                scope: Scope::All,
                tolerance: *[0.0, 0.0, 0.5, 1.0, 2.0, 3.5, 20.0].choose(rng).unwrap(),
                tolerance_match_credit: *[0.0, 0.0, 0.1, 0.25].choose(rng).unwrap(),
                tolerance_half_step_cost: *[0.0, 0.6, 1.0, 99.0].choose(rng).unwrap(),
                flag_immediate_wildcard: rng.random_bool(0.3),
                flag_tolerance_no_consecutive: rng.random_bool(0.3),
                flag_tolerance_no_first: rng.random_bool(0.3),
                flag_tolerance_cap_initial: rng.random_bool(0.3),
            };
            let chain = Chain::new(vec![Link::new("probe", Probe(matcher, matches.clone()))]).unwrap();
            Bench::new(model.vocabulary(), chain, Prompt::from_tokens(model.vocabulary(), tokens).unwrap());
        }
        assert!(*matches.lock().unwrap() > 10_000);
    }
}
