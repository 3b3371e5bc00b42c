//! DRY: a penalty that grows with the length of a repeat.

use bstr::ByteSlice;

use crate::prelude::*;

/// Penalises a token by the length of the repeat that it would extend, as in llama.cpp.
///
/// The prompt counts. The penalty grows exponentially, so it breaks text that must be copied exactly.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Dry {
    /// The penalty for a repeat of `allowed_length`. 0 is off.
    #[schemars(range(min = 0))]
    multiplier: f32,
    /// Each further token multiplies the penalty by this.
    #[schemars(range(min = 1))]
    base: f32,
    /// The shortest repeat that is penalised, not counting the token that would extend it.
    #[schemars(range(min = 1))]
    allowed_length: usize,
    /// The window, in tokens. -1 is everything, and 0 is off. llama.cpp's default is 64, so set that to match it.
    #[schemars(range(min = -1))]
    last_n: i64,
    /// No repeat reaches back past one of these, and a token that holds one is never penalised.
    #[schemars(inner(length(min = 1)))]
    breakers: Vec<String>,
    /// Multiplies the penalty of a token that would start inside a word.
    #[schemars(range(min = 0))]
    mid_word_scale: f32,
}

impl Default for Dry {
    fn default() -> Self {
        Self {
            multiplier: 0.8,
            base: 1.75,
            allowed_length: 2,
            last_n: -1,
            breakers: ["\n", ":", "\"", "*"].map(String::from).into(),
            mid_word_scale: 1.0,
        }
    }
}

impl Strategy for Dry {
    type State = ();

    fn adjust(&self, _: &(), path: &Path, next: &mut Candidates) {
        let longest = path.extensions(path.window_start(self.last_n)..path.len(), self.allowed_length);
        let most = longest.values().copied().max().unwrap_or(0);
        let cap = self.since_breaker(path, most.min(self.saturating_length()));
        if cap < self.allowed_length {
            return;
        }
        for (token, len) in longest {
            if !self.breakers.iter().any(|breaker| path.vocabulary().bytes(token).contains_str(breaker)) {
                let growth = self.base.powf((len.min(cap) - self.allowed_length) as f32).min(f32::MAX);
                next.penalise(
                    token,
                    path.scale_if_mid_word(token, self.mid_word_scale) * self.multiplier * growth,
                );
            }
        }
    }
}

impl Dry {
    /// A longer repeat gets no greater penalty.
    fn saturating_length(&self) -> usize {
        let steps = if self.base > 1.0 { f32::MAX.log(self.base) as usize + 2 } else { 0 };
        self.allowed_length.saturating_add(steps)
    }

    /// The number of tokens since the last breaker, or `most` if that is fewer.
    fn since_breaker(&self, path: &Path, most: usize) -> usize {
        let since = |breaker: &String| {
            let from = path.offset(path.len() - most).saturating_sub(breaker.len());
            let at = from + path.text()[from..].rfind(breaker)?;
            Some(path.len() - 1 - path.position(at + breaker.len() - 1))
        };
        self.breakers.iter().filter_map(since).fold(most, usize::min)
    }
}

impl Settings for Dry {}

register!(dry: Dry, example "dry:0.8");

#[test]
fn the_penalty_grows_with_the_repeat_since_the_last_breaker() {
    let pieces = [(" a", 0.0), (",", 0.0), (" b", 0.0), ("s", 0.0)];
    let penalty = |spec| -crate::testing::after(spec, " a, b as a, b a", &pieces)[3].unwrap();
    assert_eq!(penalty("dry:1:base=2"), 4.0);
    assert_eq!(penalty("dry:3:base=2:allowed_length=4:mid_word_scale=0.5"), 1.5);
    assert_eq!(penalty(r"dry:1:base=2:breakers=\,"), 1.0);
    assert_eq!(penalty("dry:1:base=2:last_n=8"), 2.0);
}
