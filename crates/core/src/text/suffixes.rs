//! The index behind questions about the whole history, whose cost does not grow with it: a suffix automaton
//! (Blumer et al.) that can take tokens back.
//!
//! A state stands for the runs of tokens that end at the same positions. Its link leads to their longest suffix
//! that ends at more, so the links from the whole text visit every tail that has come before, longest first.

use std::iter::successors;
use std::sync::{Mutex, MutexGuard};

use foldhash::HashMap;

use super::{TailMatch, Token};

/// The state of the empty run, and the link of no state but its own.
const ROOT: u32 = 0;

#[derive(Clone, Copy, Default)]
struct State {
    /// That of its longest run.
    len: u32,
    /// The position where its runs first end.
    first_end: u32,
    link: u32,
    /// A state further along the links, placed so that a search of them takes logarithmic time (Myers).
    jump: u32,
    depth: u32,
    /// How many different tokens have followed it, and the edge of the newest.
    followers: u32,
    newest_edge: Option<u32>,
}

/// A token that has followed a state.
#[derive(Clone, Copy)]
struct Edge {
    from: u32,
    token: Token,
    older: Option<u32>,
}

/// What it takes to undo one token.
#[derive(Clone, Copy)]
struct Step {
    /// The state of the whole text through it, and the first that it made.
    whole: u32,
    first_edge: u32,
    split: Option<Split>,
}

/// The shorter runs of `state` moved to a state of their own, as did the edges of `token` to it from `from` on.
#[derive(Clone, Copy)]
struct Split {
    state: u32,
    from: u32,
    token: Token,
}

#[derive(Clone)]
pub(super) struct Automaton {
    states: Vec<State>,
    edges: Vec<Edge>,
    targets: HashMap<(u32, Token), u32>,
    steps: Vec<Step>,
}

/// An automaton that reads the tokens only when it is asked about them, so that other chains pay nothing.
#[derive(Default)]
pub(super) struct Suffixes(Mutex<Automaton>);

impl Suffixes {
    /// `tokens` must begin with all that it was given before, less what was truncated.
    pub fn of(&self, tokens: &[Token]) -> MutexGuard<'_, Automaton> {
        let mut automaton = self.lock();
        for &token in &tokens[automaton.steps.len()..] {
            automaton.push(token);
        }
        automaton
    }

    pub fn truncate(&mut self, len: usize) {
        let mut automaton = self.lock();
        while automaton.steps.len() > len {
            automaton.pop();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Automaton> {
        self.0.lock().expect("nothing panics with the automaton held")
    }
}

impl Clone for Suffixes {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.lock().clone()))
    }
}

impl Default for Automaton {
    fn default() -> Self {
        Self {
            states: vec![State::default()],
            edges: Vec::new(),
            targets: HashMap::default(),
            steps: Vec::new(),
        }
    }
}

impl Automaton {
    /// The first occurrence of the longest tail that has come before.
    pub fn longest_tail_match(&self) -> Option<TailMatch> {
        let State { len, first_end, .. } = self.state(self.state(self.whole()).link);
        (len > 0).then_some(TailMatch { end: first_end as usize, len: len as usize })
    }

    /// Each token that has followed a tail of `min_len` or more, with the longest one's length.
    pub fn extensions(&self, min_len: usize) -> HashMap<Token, usize> {
        let mut longest = HashMap::default();
        let mut tail = self.state(self.whole());
        while tail.len as usize >= min_len.max(1) {
            for token in self.followers(tail) {
                longest.entry(token).or_insert(tail.len as usize);
            }
            // A shorter tail has all the followers of a longer one. In a loop, thousands have no others.
            while tail.len > 0 && tail.followers as usize == longest.len() {
                let far = self.state(tail.jump);
                tail = if far.followers == tail.followers { far } else { self.state(tail.link) };
            }
        }
        longest
    }

    fn state(&self, id: u32) -> State {
        self.states[id as usize]
    }

    fn whole(&self) -> u32 {
        self.steps.last().map_or(ROOT, |step| step.whole)
    }

    fn followers(&self, state: State) -> impl Iterator<Item = Token> {
        let edge = |id: Option<u32>| id.map(|id| self.edges[id as usize]);
        successors(edge(state.newest_edge), move |newer| edge(newer.older)).map(|edge| edge.token)
    }

    fn push(&mut self, token: Token) {
        let position = self.steps.len() as u32;
        let whole = self.add_state(position + 1, position);
        let mut step = Step { whole, first_edge: self.edges.len() as u32, split: None };

        let mut tail = self.whole();
        let link = loop {
            if let Some(&state) = self.targets.get(&(tail, token)) {
                if self.state(state).len == self.state(tail).len + 1 {
                    break state;
                }
                break self.split(*step.split.insert(Split { state, from: tail, token }));
            }
            self.add_edge(tail, token, whole);
            if tail == ROOT {
                break ROOT;
            }
            tail = self.state(tail).link;
        };
        self.attach(whole, link);
        self.steps.push(step);
    }

    fn pop(&mut self) {
        let Some(Step { whole, first_edge, split }) = self.steps.pop() else { return };
        if let Some(split) = split {
            let shorter = self.state(split.state).link;
            self.states[split.state as usize].link = self.state(shorter).link;
            self.redirect(split, shorter, split.state);
        }
        for Edge { from, token, older } in self.edges.drain(first_edge as usize..).rev() {
            self.targets.remove(&(from, token));
            self.states[from as usize].newest_edge = older;
            self.states[from as usize].followers -= 1;
        }
        self.states.truncate(whole as usize);
    }

    /// Returns the new state.
    fn split(&mut self, split: Split) -> u32 {
        let longer = self.state(split.state);
        let shorter = self.add_state(self.state(split.from).len + 1, longer.first_end);
        self.attach(shorter, longer.link);
        for token in self.followers(longer).collect::<Vec<_>>() {
            self.add_edge(shorter, token, self.targets[&(split.state, token)]);
        }
        self.redirect(split, split.state, shorter);
        // Its jump still leads along its links, so it can stay.
        self.states[split.state as usize].link = shorter;
        shorter
    }

    fn redirect(&mut self, Split { mut from, token, .. }: Split, old: u32, new: u32) {
        while let Some(target) = self.targets.get_mut(&(from, token)).filter(|target| **target == old) {
            *target = new;
            from = self.states[from as usize].link;
        }
    }

    fn add_state(&mut self, len: u32, first_end: u32) -> u32 {
        self.states.push(State { len, first_end, ..State::default() });
        self.states.len() as u32 - 1
    }

    fn add_edge(&mut self, from: u32, token: Token, target: u32) {
        let state = &mut self.states[from as usize];
        let older = state.newest_edge.replace(self.edges.len() as u32);
        state.followers += 1;
        self.edges.push(Edge { from, token, older });
        self.targets.insert((from, token), target);
    }

    /// Where the link's next two jumps are equally long, the new state's jump spans them both.
    fn attach(&mut self, id: u32, link: u32) {
        let near = self.state(link);
        let middle = self.state(near.jump);
        let is_even = near.depth + self.state(middle.jump).depth == 2 * middle.depth;
        let state = &mut self.states[id as usize];
        state.link = link;
        state.jump = if is_even { middle.jump } else { link };
        state.depth = near.depth + 1;
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::testkit::seeded;

    #[test]
    fn the_automaton_agrees_with_plain_scans_through_rewinds() {
        for seed in 0..300 {
            let mut rng = seeded(seed);
            let (alphabet, period) = (rng.random_range(1..6), rng.random_range(1..5));
            let noise = [0.03, 0.3, 1.0][seed as usize % 3];
            let (mut tokens, mut suffixes) = (Vec::new(), Suffixes::default());
            for _ in 0..150 {
                if rng.random_bool(0.05) {
                    tokens.truncate(rng.random_range(tokens.len() / 2..=tokens.len()));
                    suffixes.truncate(tokens.len());
                }
                let is_fresh = tokens.len() < period || rng.random_bool(noise);
                tokens.push(if is_fresh {
                    rng.random_range(0..alphabet)
                } else {
                    tokens[tokens.len() - period]
                });
                if rng.random_bool(0.2) {
                    continue;
                }

                let len = |end: usize| {
                    tokens[..=end].iter().rev().zip(tokens.iter().rev()).take_while(|(a, b)| a == b).count()
                };
                let mut matches: Vec<_> =
                    (0..tokens.len() - 1).rev().map(|end| TailMatch { end, len: len(end) }).collect();
                matches.retain(|found| found.len > 0);
                matches.sort_by_key(|found| found.len);
                let (automaton, min_len) = (suffixes.of(&tokens), rng.random_range(0..4));
                assert_eq!(automaton.longest_tail_match(), matches.last().copied(), "seed {seed}");
                let long = matches.iter().filter(|found| found.len >= min_len);
                let extensions = long.map(|found| (tokens[found.end + 1], found.len)).collect();
                assert_eq!(automaton.extensions(min_len), extensions, "seed {seed}");
            }
        }
    }
}
