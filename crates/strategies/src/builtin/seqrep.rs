//! Sequence repetition: a penalty or a rewind for exact and fuzzy repeats.

mod matcher;

use foldhash::HashMap;
use serde_json::Value;

use self::matcher::Matcher;
use crate::Items;
use crate::prelude::*;

/// Penalises the token that would continue a repeated sequence, or rewinds to the sequence's start.
///
/// This is the sequence-repetition sampler that KerfuffleV2 proposed for llama.cpp, with its keys.
/// The prompt counts. With a `tolerance`, the repeat need not be exact.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Seqrep {
    #[serde(flatten)]
    matcher: Matcher,
    /// Once for each penalised token. A negative one rewards.
    presence_penalty: Option<f32>,
    /// Once for each unit of the token's score: the summed lengths of the matches that it continues.
    length_penalty: Option<f32>,
    /// Multiplies the penalty of a token that would start inside a word. Unset, it is 0.1.
    #[schemars(range(min = 0))]
    mid_word_scale: Option<f32>,
    /// The score is the longest match's length, not the sum.
    flag_penalize_length_max_seen: bool,
    /// Divide the logit instead of subtracting. Neutral penalties are then 1, not 0.
    flag_divide_by_penalty: bool,
    /// Apply no penalty. Go back to the start of the longest match instead.
    flag_rewind_mode: bool,
    /// Rewind mode, with the spaces and punctuation at the match's start left in place.
    flag_rewind_skip_ws_punct: bool,
    /// A preset that acts as `penalties:repeat`. A preset clears the flags before it.
    repetition_mode: Option<f32>,
    /// A preset that acts as `penalties:presence`.
    presence_mode: Option<f32>,
    /// A preset that acts as `penalties:frequency`.
    frequency_mode: Option<f32>,
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Seqrep {
    fn rewinds(&self) -> bool {
        self.flag_rewind_mode || self.flag_rewind_skip_ws_punct
    }

    fn scores(&self, path: &Path) -> HashMap<Token, usize> {
        let join = |a: usize, b: usize| if self.flag_penalize_length_max_seen { a.max(b) } else { a + b };
        // On a loop, thousands of matches in a row have one continuation, and need only one lookup.
        let mut runs: Vec<(Token, usize)> = Vec::new();
        self.matcher.continuations(path, |token, len| match runs.last_mut() {
            Some((last, score)) if *last == token => *score = join(*score, len),
            _ => runs.push((token, len)),
        });
        let mut scores = HashMap::default();
        for (token, run) in runs {
            scores.entry(token).and_modify(|score| *score = join(*score, run)).or_insert(run);
        }
        scores
    }
}

impl Strategy for Seqrep {
    type State = ();

    fn role(&self) -> Role<'_> {
        if self.rewinds() { Role::Detects(&self.rewinding) } else { Role::Shapes }
    }

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        if self.rewinds() {
            return;
        }
        let neutral: f32 = if self.flag_divide_by_penalty { 1.0 } else { 0.0 };
        let length = self.length_penalty.unwrap_or(neutral) - neutral;
        let presence = self.presence_penalty.unwrap_or(neutral) - neutral;
        let mut penalise = |token: Token, score: usize| {
            let scale = path.scale_if_mid_word(token, self.mid_word_scale.unwrap_or(0.1));
            let amount = scale * (score as f32 * length + presence);
            if self.flag_divide_by_penalty {
                next.edit(token, Edit::Divide(1.0 + amount));
            } else {
                next.penalise(token, amount);
            }
        };
        if self.matcher.min_length() > 1 {
            for (token, score) in self.scores(path) {
                penalise(token, score);
            }
            return;
        }
        for (token, count) in self.matcher.counts(path) {
            penalise(token, if self.flag_penalize_length_max_seen { 1 } else { count as usize });
        }
    }

    fn accept(&self, _: &mut (), path: &Path, _: &Step) -> Option<Match> {
        if !self.rewinds() || path.output().len() < 3 {
            return None;
        }
        let longest = self.matcher.longest(path);
        let skipped =
            |token: &&Token| self.flag_rewind_skip_ws_punct && path.vocabulary().is_separator(**token);
        let len = path.tokens()[path.len() - longest..].iter().skip_while(skipped).count();
        (len >= 2)
            .then(|| Match::unwanted(path.len() - len..path.len()).with_min_len(self.matcher.min_length()))
    }
}

impl Settings for Seqrep {
    fn expand(items: Items) -> Items {
        let mut expanded = Items::new();
        for (key, value) in items {
            let (presence, length) = match key.as_str() {
                "repetition_mode" => (value, 1.into()),
                "presence_mode" => (value, 0.into()),
                "frequency_mode" => (0.into(), value),
                _ => {
                    expanded.push((key, value));
                    continue;
                }
            };
            let preset: [(&str, Value); 6] = [
                ("last_n", 64.into()),
                ("min_length", 1.into()),
                ("mid_word_scale", 1.into()),
                ("presence_penalty", presence),
                ("length_penalty", length),
                ("flag_divide_by_penalty", (key == "repetition_mode").into()),
            ];
            expanded.retain(|(key, _)| !key.starts_with("flag_"));
            expanded.extend(preset.map(|(key, value)| (key.to_owned(), value)));
        }
        expanded
    }

    fn prepare(&mut self, _: &mut Files) -> Result<()> {
        let min_length = self.matcher.min_length();
        require!(
            min_length > 0,
            "set `min_length`, the shortest repeat that counts, as in `seqrep:min_length=5`"
        );
        require!(
            min_length > 1 || !self.rewinds(),
            "rewind mode needs sequences; set `min_length` to 2 or more"
        );
        // The original took `max_visits` in either mode, and its users' settings must keep working.
        let untouched = Rewinding { max_visits: self.rewinding.max_visits, ..Rewinding::default() };
        require!(
            self.rewinds() || self.rewinding == untouched,
            "only rewinds use `cut`, `repair` and the like; add `flag_rewind_mode`"
        );
        Ok(())
    }
}

register!(seqrep: Seqrep, example "seqrep:min_length=5:last_n=-1:flag_rewind_mode", also "seqrep/matcher.rs");

#[cfg(test)]
mod tests {
    use crate::testing::{after, check};

    const PIECES: [(&str, f32); 4] = [(" a", 2.0), (" b", -2.0), ("s", 2.0), (" c", 2.0)];

    #[test]
    fn the_presets_equal_the_penalties_that_they_emulate() {
        for (preset, key) in [("repetition", "repeat"), ("presence", "presence"), ("frequency", "frequency")]
        {
            let after = |spec: String| after(&spec, " a b as a", &PIECES);
            assert_eq!(
                after(format!("seqrep:flag_rewind_mode:{preset}_mode=1.5")),
                after(format!("penalties:{key}=1.5"))
            );
        }
    }

    #[test]
    fn a_divisor_stays_positive() {
        let after = after("seqrep:1:flag_divide_by_penalty:length_penalty=0", " a b a b", &PIECES);
        assert!(after[0].unwrap() > 2.0 && (-2.0..=0.0).contains(&after[1].unwrap()), "{after:?}");
    }

    #[test]
    fn fuzzy_penalties_leave_no_trace() {
        check(&[
            "seqrep:3:length_penalty=.2:tolerance=1:tolerance_match_credit=.25",
            "seqrep:repetition_mode=1.1",
        ]);
    }
}
