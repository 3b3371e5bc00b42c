use std::sync::Arc;

use crate::branch::Branch;
use crate::decoder::{Decoder, Progress};
use crate::dice::Dice;
use crate::path::Moment;
use crate::{
    Candidates, Distribution, Drawn, Finish, Generation, History, Job, Logits, Step, Token, Vocabulary,
};

struct Beam {
    branch: Branch,
    /// The sum of its tokens' log-probabilities, as the chain left them.
    score: f32,
    trace: Vec<Drawn>,
    mid_word_edits: Vec<usize>,
}

/// Beam search, by the rules of transformers with `early_stopping=False`.
pub(crate) struct Beams {
    job: Job,
    context: usize,
    width: usize,
    length_penalty: f32,
    dice: Dice,
    /// Best first.
    live: Vec<Beam>,
    /// Best first by `normalised` score.
    ended: Vec<(Beam, Finish)>,
}

impl Beams {
    pub fn new(
        job: Job,
        vocabulary: &Arc<Vocabulary>,
        context: usize,
        width: usize,
        length_penalty: f32,
    ) -> Self {
        let (history, dice) = job.begin(vocabulary);
        let ending = job.limits.ending(&history, context);
        let branch = Branch::new(history, &job, Moment::plain(&dice), 0);
        let beam = Beam { branch, score: 0.0, trace: Vec::new(), mid_word_edits: Vec::new() };
        let (live, ended) = match ending {
            Some(finish) => (Vec::new(), vec![(beam, finish)]),
            None => (vec![beam], Vec::new()),
        };
        Self { job, context, width, length_penalty, dice, live, ended }
    }

    fn normalised(&self, beam: &Beam) -> f32 {
        beam.score / (beam.branch.history.output().len() as f32).powf(self.length_penalty)
    }

    /// The log-probabilities after a beam, as the chain leaves them.
    fn candidates(&self, beam: &Beam, model: &Distribution, logits: &[f32]) -> Candidates<'static> {
        let normaliser = model.log_normaliser() as f32;
        let mut next = Candidates::new(logits.iter().map(|logit| logit - normaliser).collect::<Vec<_>>());
        self.job.limits.apply_bans(beam.branch.history.vocabulary(), &mut next);
        beam.branch.adjust(Moment::plain(&self.dice), &mut next);
        next
    }

    fn extend(
        &mut self,
        parent: &Beam,
        score: f32,
        step: &Step,
        breaks_word: bool,
    ) -> (Beam, Option<Finish>) {
        let mut beam = Beam {
            branch: parent.branch.fork(),
            score,
            trace: parent.trace.clone(),
            mid_word_edits: parent.mid_word_edits.clone(),
        };
        beam.mid_word_edits.extend(breaks_word.then(|| parent.branch.history.output_text().len()));
        beam.trace.extend(self.job.trace.then(|| Drawn::new(beam.branch.history.len(), step)));
        beam.branch.history.push(step.token);
        let ending = self.job.limits.ending(&beam.branch.history, self.context);
        beam.branch.accept(Moment { ending, ..Moment::plain(&self.dice) }, step);
        (beam, ending)
    }
}

impl Decoder for Beams {
    fn histories(&self) -> Vec<&History> {
        self.live.iter().map(|beam| &beam.branch.history).collect()
    }

    fn step(&mut self, logits: &[Logits]) {
        let mut parents = std::mem::take(&mut self.live);
        // Enough that `width` go on even if every beam's best tokens end it.
        let shortlist = self.width * (1 + parents[0].branch.history.vocabulary().end_tokens().len()).max(2);
        let models: Vec<_> = logits.iter().map(|row| Distribution::new(row)).collect();
        let mut chains: Vec<_> =
            (0..parents.len()).map(|i| self.candidates(&parents[i], &models[i], &logits[i])).collect();

        let mut options: Vec<(f32, usize, Token)> = Vec::new();
        for (index, next) in chains.iter().enumerate() {
            let mut best = next.clone();
            best.keep_best(shortlist);
            options.extend(
                best.distribution().iter().map(|(token, gain)| (parents[index].score + gain, index, token)),
            );
            self.dice.count_draw();
        }
        options.sort_by(|a, b| b.0.total_cmp(&a.0));

        for (rank, &(score, index, token)) in options.iter().take(shortlist).enumerate() {
            let breaks_word =
                parents[index].branch.overrules_word(&chains[index], || models[index].best(), token);
            let step = Step { token, model: &models[index], chain: &chains[index].distribution() };
            match self.extend(&parents[index], score, &step, breaks_word) {
                (beam, None) => self.live.push(beam),
                (beam, Some(finish)) if rank < self.width => {
                    let place = self
                        .ended
                        .partition_point(|(other, _)| self.normalised(other) >= self.normalised(&beam));
                    self.ended.insert(place, (beam, finish));
                    self.ended.truncate(self.width);
                }
                _ => {}
            }
            if self.live.len() == self.width {
                break;
            }
        }

        match (self.live.first(), self.ended.get(self.width - 1)) {
            (Some(best), Some((worst, _))) if self.normalised(best) <= self.normalised(worst) => {
                self.live.clear()
            }
            (None, _) if self.ended.is_empty() => self.ended.push((parents.swap_remove(0), Finish::DeadEnd)),
            _ => {}
        }
    }

    /// Any beam may still win, so nothing shows before the end.
    fn progress(&self) -> Progress<'_> {
        Progress {
            tokens: self.live.first().map_or(0, |beam| beam.branch.history.output().len()),
            ..Progress::default()
        }
    }

    fn into_generation(mut self: Box<Self>) -> Generation {
        let (best, finish) = self.ended.swap_remove(0);
        let generation = Generation::new(&best.branch.history, finish, &self.job.limits);
        Generation {
            drawn: self.dice.draws(),
            trace: best.trace,
            mid_word_edits: best.mid_word_edits,
            ..generation
        }
    }
}
