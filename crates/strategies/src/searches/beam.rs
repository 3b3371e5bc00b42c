//! Beam search, by the rules of transformers with `early_stopping=False`.

use crate::prelude::*;

/// Beam search instead of a draw, as in transformers.
///
/// The strategies before it act on each beam, and see log-probabilities. A beam that completes a
/// detector's match is dropped; if that leaves none, the best one rewinds. On open-ended text it repeats
/// even more than greedy decoding does.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Beam {
    /// How many texts are kept at each step.
    #[schemars(range(min = 1, max = 1024))]
    width: usize,
    /// A finished text's log-probability is divided by its length to this power.
    #[schemars(range(min = -10, max = 10))]
    length_penalty: f32,
}

impl Default for Beam {
    fn default() -> Self {
        Self { width: 4, length_penalty: 1.0 }
    }
}

struct Hypothesis {
    text: Branch,
    /// The sum of its tokens' log-probabilities, as the chain left them.
    score: f32,
}

/// A token that a beam could take, with the score that the beam would then have.
struct Extension {
    score: f32,
    parent: usize,
    token: Token,
}

impl Search for Beam {
    fn width(&self) -> usize {
        self.width
    }

    fn needs(&self) -> Needs {
        Needs::measuring(Measures::CHAIN_LOGIT)
    }

    fn normalises_logits(&self) -> bool {
        true
    }

    async fn run(&self, mut text: Branch) -> Branch {
        // It takes another round only when every beam has met a match or a dead end.
        while !text.has_ended() {
            let score = text.records().map(|record| record.chain_logit()).sum();
            let mut live = vec![Hypothesis { text, score }];
            let mut ended = Vec::new();
            text = loop {
                let mut fallback = self.advance(&mut live, &mut ended).await;
                if live.is_empty() && ended.is_empty() {
                    fallback.recover();
                    break fallback;
                }
                if live.is_empty() || self.is_settled(&live, &ended) {
                    break ended.swap_remove(0).text;
                }
            };
        }
        text
    }
}

impl Beam {
    /// Extends every beam by a token. Both lists stay best first. Returns the text to fall back
    /// on if both are left empty: the best with a match, or else the best beam as it was.
    async fn advance(&self, live: &mut Vec<Hypothesis>, ended: &mut Vec<Hypothesis>) -> Branch {
        let mut parents = std::mem::take(live);
        let mut nexts = join_all(parents.iter_mut().map(|parent| parent.text.next())).await;
        // Enough that `width` go on even if every beam's best tokens end it.
        let shortlist = self.width * (1 + parents[0].text.vocabulary().end_tokens().len()).max(2);
        let mut extensions: Vec<Extension> = Vec::new();
        for (index, (parent, next)) in parents.iter_mut().zip(&nexts).enumerate() {
            for (token, logit) in next.best(shortlist) {
                extensions.push(Extension { score: parent.score + logit, parent: index, token });
            }
            parent.text.skip_draws(nexts.len() - 1);
        }
        extensions
            .sort_by(|a, b| b.score.total_cmp(&a.score).then((a.parent, a.token).cmp(&(b.parent, b.token))));

        let mut best_with_match = None;
        for (rank, &Extension { score, parent, token }) in extensions.iter().take(shortlist).enumerate() {
            let text = parents[parent].text.with(&mut nexts[parent], token);
            if text.has_match() {
                best_with_match.get_or_insert(text);
            } else if !text.has_ended() {
                live.push(Hypothesis { text, score });
            } else if rank < self.width || (live.is_empty() && ended.is_empty()) {
                self.add_ended(Hypothesis { text, score }, ended);
            }
            if live.len() == self.width {
                break;
            }
        }

        best_with_match.unwrap_or_else(|| parents.swap_remove(0).text)
    }

    fn add_ended(&self, mut beam: Hypothesis, ended: &mut Vec<Hypothesis>) {
        beam.text.release_cache();
        let place = ended.partition_point(|other| self.normalised(other) >= self.normalised(&beam));
        ended.insert(place, beam);
        ended.truncate(self.width);
    }

    /// Whether `width` texts have ended that the best live one does not beat.
    fn is_settled(&self, live: &[Hypothesis], ended: &[Hypothesis]) -> bool {
        ended.get(self.width - 1).is_some_and(|worst| self.normalised(&live[0]) <= self.normalised(worst))
    }

    fn normalised(&self, beam: &Hypothesis) -> f32 {
        beam.score / (beam.text.output().len() as f32).powf(self.length_penalty)
    }
}

impl Settings for Beam {}

register_search!(beam: Beam, example "beam:4");
