mod repeats;

use std::collections::VecDeque;

use crate::prelude::*;

/// The nudges, in nats: for a word used lately, and for each token of the repeat that a token would extend.
const USED: f32 = 1.3;
const EXTENDING: f32 = 0.7;
/// With this cap the two stay under the default `margin`, so a model that is sure of a token still gets it.
const MOST_EXTENDING: f32 = 1.2;
/// Punctuation has to recur, so it gets this share of a nudge.
const PUNCTUATION: f32 = 0.6;
const LATELY: i64 = 256;
/// Copying makes a model sure of itself, so beyond this many tokens a repeat's margin grows with its length.
const SHORT_REPEAT: f32 = 10.0;
/// What each discarded token adds to the price of a cut, in nats.
const HASTE: f32 = 0.2;
/// How far back a cut is looked for.
const LONGEST_CUT: usize = 64;

/// The recommended way to stop repetition. It needs no settings.
///
/// It nudges close choices away from what the output has used. When a repeat forms all the same, in
/// any case or spacing, it goes back to the word where the model was least sure. Text that the model
/// was sure of throughout stays, unless it loops. So do labels at the start of a line, a copy that the
/// prompt began, whatever the prompt says twice, and a quotation from it of under 24 tokens. In a chat,
/// the assistant's earlier messages are held to twice `min_length`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Rewind {
    /// The shortest repeat that is taken back, in tokens.
    #[schemars(range(min = 2))]
    min_length: usize,
    /// A repeat stays if the model put each of its words more than this many nats above the next best.
    /// Beyond 10 tokens, that grows in proportion to its length.
    #[schemars(range(min = 0))]
    margin: f32,
    /// Multiplies the nudges. At 0 it only rewinds.
    #[schemars(range(min = 0, max = 100))]
    nudge: f32,
    /// Which earlier text counts: `all`, `output`, or a field of the prompt's template, which is then
    /// held to `min_length` as the output is.
    scope: Scope,
    #[serde(flatten)]
    rewinding: Rewinding,
}

impl Default for Rewind {
    fn default() -> Self {
        let rewinding = Rewinding { max_visits: Some(8), ..Rewinding::default() };
        Self { min_length: 4, margin: 3.0, nudge: 1.0, scope: Scope::All, rewinding }
    }
}

impl Strategy for Rewind {
    /// By how much the model favoured each of the newest tokens, newest first.
    type State = VecDeque<f32>;

    fn role(&self) -> Role<'_> {
        Role::Detects(&self.rewinding)
    }

    fn adjust(&self, _: &Self::State, path: &Path, next: &mut Candidates) {
        let lately = path.window_start(LATELY).max(path.prompt_len())..path.len();
        let extended = path.extensions(lately.clone(), 1);
        let vocabulary = path.vocabulary();
        for (token, _) in path.counts(lately) {
            if !vocabulary.is_special(token) && !path.is_mid_word(token) {
                let extending = extended.get(&token).map_or(0.0, |&len| EXTENDING * len as f32);
                let share = if vocabulary.is_separator(token) { PUNCTUATION } else { 1.0 };
                next.penalise(token, self.nudge * share * (USED + extending.min(MOST_EXTENDING)));
            }
        }
    }

    fn accept(&self, leads: &mut Self::State, path: &Path, step: &Step) -> Option<Match> {
        leads.truncate(LONGEST_CUT - 1);
        leads.push_front(step.model.lead(step.token));

        let repeat = repeats::find(path, &self.scope, self.min_length)?;
        let whole = Match::unwanted(repeat.start..path.len())
            .with_min_len(self.min_length.min(path.len() - repeat.start));
        let span = self.rewinding.disallowed(path, whole)?.span;
        let margin = self.margin * (span.len() as f32 / SHORT_REPEAT).max(1.0);
        let places = span.rev().zip(leads.iter()).filter(|&(at, _)| path.is_boundary(at));
        let price = |&(at, lead): &(usize, &f32)| lead + HASTE * (path.len() - at) as f32;
        let cut = match places
            .filter(|&(_, &lead)| repeat.is_loop || lead <= margin)
            .min_by(|a, b| price(a).total_cmp(&price(b)))
        {
            Some((at, _)) => at,
            // A loop inside one word has no boundary to go back to.
            None => repeat.is_loop.then_some(path.len() - 1)?,
        };
        Some(Match::unwanted(cut..path.len()))
    }
}

impl Settings for Rewind {}

register!(rewind: Rewind, example "rewind", also "rewind/repeats.rs");
