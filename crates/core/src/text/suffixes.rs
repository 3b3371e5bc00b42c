//! The index behind questions about the whole history, whose cost does not grow with it: a suffix automaton
//! (Blumer et al.) that can take tokens back.
//!
//! A state stands for the runs of tokens that end at the same positions. Its link leads to their longest suffix
//! that ends at more, so the links from the whole text visit every tail that has come before, longest first.

use std::sync::{Mutex, MutexGuard};

use foldhash::HashMap;

use super::{TailMatch, Token};

/// The state of the empty run, which links to itself.
const ROOT: u32 = 0;

#[derive(Clone, Default)]
struct State {
    /// That of its longest run.
    len: u32,
    /// The position where its runs first end.
    first_end: u32,
    link: u32,
    /// A state further along the links, placed so that a search of them takes logarithmic time (Myers).
    jump: u32,
    depth: u32,
    /// Each token that has followed it, in ascending order, with the state that this leads to.
    edges: Vec<(Token, u32)>,
}

impl State {
    fn find(&self, token: Token) -> Result<usize, usize> {
        self.edges.binary_search_by_key(&token, |edge| edge.0)
    }
}

/// What it takes to undo one token.
#[derive(Clone, Copy)]
struct Pushed {
    token: Token,
    /// The state of the whole text through it, which is the first that it made.
    whole: u32,
    /// A state whose shorter runs it moved to a state of their own.
    split: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Automaton {
    states: Vec<State>,
    pushed: Vec<Pushed>,
}

/// An automaton that reads the tokens only when it is asked about them, so that other chains pay nothing.
#[derive(Default)]
pub(super) struct Suffixes(Mutex<Automaton>);

impl Suffixes {
    /// `tokens` must begin with all that it was given before, less what was truncated.
    pub fn of(&self, tokens: &[Token]) -> MutexGuard<'_, Automaton> {
        let mut automaton = self.lock();
        for &token in &tokens[automaton.pushed.len()..] {
            automaton.push(token);
        }
        automaton
    }

    pub fn truncate(&mut self, len: usize) {
        let mut automaton = self.lock();
        while automaton.pushed.len() > len {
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
        Self { states: vec![State::default()], pushed: Vec::new() }
    }
}

impl Automaton {
    /// The first occurrence of the longest tail that has come before.
    pub fn longest_tail_match(&self) -> Option<TailMatch> {
        let State { len, first_end, .. } = *self.state(self.state(self.whole()).link);
        (len > 0).then_some(TailMatch { end: first_end as usize, len: len as usize })
    }

    /// Each token that has followed a tail of `min_len` or more, with the longest one's length.
    pub fn extensions(&self, min_len: usize) -> HashMap<Token, usize> {
        let mut tails = Vec::new();
        let mut tail = self.state(self.whole());
        while tail.len as usize >= min_len.max(1) {
            tails.push(tail);
            // A shorter tail has all the followers of a longer one. In a loop, thousands have no others.
            let followers = tail.edges.len();
            while tail.len > 0 && tail.edges.len() == followers {
                let far = self.state(tail.jump);
                tail = if far.edges.len() == followers { far } else { self.state(tail.link) };
            }
        }
        let mut longest = HashMap::default();
        for tail in tails.into_iter().rev() {
            longest.extend(tail.edges.iter().map(|&(token, _)| (token, tail.len as usize)));
        }
        longest
    }

    fn state(&self, id: u32) -> &State {
        &self.states[id as usize]
    }

    fn whole(&self) -> u32 {
        self.pushed.last().map_or(ROOT, |pushed| pushed.whole)
    }

    fn push(&mut self, token: Token) {
        let position = self.pushed.len() as u32;
        let whole = self.add_state(State { len: position + 1, first_end: position, ..State::default() });
        let (mut tail, mut split) = (self.whole(), None);
        let link = loop {
            let state = &mut self.states[tail as usize];
            match state.find(token) {
                Err(place) => state.edges.insert(place, (token, whole)),
                Ok(place) => {
                    let (next, len) = (state.edges[place].1, state.len + 1);
                    if self.state(next).len == len {
                        break next;
                    }
                    split = Some(next);
                    let shorter = self.split(next, len);
                    self.redirect(tail, token, next, shorter);
                    break shorter;
                }
            }
            if tail == ROOT {
                break ROOT;
            }
            tail = state.link;
        };
        self.attach(whole, link);
        self.pushed.push(Pushed { token, whole, split });
    }

    fn pop(&mut self) {
        let Some(Pushed { token, whole, split }) = self.pushed.pop() else { return };
        let shorter = whole + 1;
        if let Some(longer) = split {
            self.states[longer as usize].link = self.state(shorter).link;
        }
        let mut tail = self.whole();
        while let Ok(place) = self.state(tail).find(token)
            && self.state(tail).edges[place].1 == whole
        {
            self.states[tail as usize].edges.remove(place);
            tail = self.state(tail).link;
        }
        if let Some(longer) = split {
            self.redirect(tail, token, shorter, longer);
        }
        self.states.truncate(whole as usize);
    }

    /// Moves a state's runs of up to `len` tokens to a new one, and returns that.
    fn split(&mut self, id: u32, len: u32) -> u32 {
        let shorter = self.add_state(State { len, ..self.state(id).clone() });
        self.attach(shorter, self.state(id).link);
        // Its jump still leads along its links, so it can stay.
        self.states[id as usize].link = shorter;
        shorter
    }

    /// From `tail` on along the links, points the edges of `token` that lead to `old` at `new`.
    fn redirect(&mut self, mut tail: u32, token: Token, old: u32, new: u32) {
        while let Ok(place) = self.state(tail).find(token)
            && self.state(tail).edges[place].1 == old
        {
            self.states[tail as usize].edges[place].1 = new;
            tail = self.state(tail).link;
        }
    }

    fn add_state(&mut self, state: State) -> u32 {
        self.states.push(state);
        self.states.len() as u32 - 1
    }

    /// Where the link's next two jumps are equally long, the new state's jump spans them both.
    fn attach(&mut self, id: u32, link: u32) {
        let near = self.state(link);
        let middle = self.state(near.jump);
        let is_even = near.depth + self.state(middle.jump).depth == 2 * middle.depth;
        let (jump, depth) = (if is_even { middle.jump } else { link }, near.depth + 1);
        let state = &mut self.states[id as usize];
        (state.link, state.jump, state.depth) = (link, jump, depth);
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
