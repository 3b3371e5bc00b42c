use std::cell::{LazyCell, OnceCell};
use std::sync::Arc;

use bstr::ByteSlice;

use crate::branch::Branch;
use crate::cut::splits_character;
use crate::decoder::{Decoder, Progress};
use crate::dice::Dice;
use crate::ledger::Ledger;
use crate::path::Moment;
use crate::repair::{Judge, Mark, Verdict};
use crate::{Candidates, Cut, Distribution, Draw, Drawn, Finish, Generation, History, Job, Logits, Rewind};
use crate::{Narrowing, Shortlist, Step, Token, Vocabulary, complete_text};

/// A device finds its best tokens one at a time, so beyond this many a whole row is quicker.
const LONGEST_SHORTLIST: usize = 256;

/// What the controller has asked of a device.
#[derive(Clone, Copy)]
enum Asked {
    /// The token to take, after this many edits. The others remain candidates.
    Best { edits: usize },
    /// All that a filter leaves after this many edits.
    Filtered { edits: usize },
    /// Something reads whole rows after the draw, so a shortlist saves nothing.
    Rows,
}

/// Decodes one text: bans, strategies, a draw, and maybe a rewind. It never sees the model.
pub(crate) struct Controller {
    job: Job,
    context: usize,
    branch: Branch,
    ledger: Ledger,
    pub dice: Dice,
    /// One for each token of the output.
    marks: Vec<Mark>,
    /// The text before this position is final.
    frontier: usize,
    rewinds: Vec<Rewind>,
    trace: Vec<Drawn>,
    finish: Option<Finish>,
    asked: Option<Asked>,
}

impl Controller {
    pub fn new(job: Job, vocabulary: &Arc<Vocabulary>, context: usize) -> Self {
        let (history, dice) = job.begin(vocabulary);
        let (frontier, finish) = (history.len(), job.limits.ending(&history, context));
        let branch = Branch::new(history, &job, Moment::plain(&dice), 0);
        let (ledger, marks, rewinds, trace) = Default::default();
        Self { job, context, branch, ledger, dice, marks, frontier, rewinds, trace, finish, asked: None }
    }

    /// Everything that comes before the draw.
    fn shape(&self, next: &mut Candidates) {
        self.ban(next);
        self.branch.adjust(self.ledger.moment(&self.dice), next);
        self.ledger.apply_weights(self.branch.history.key(), next);
    }

    /// Takes one step, given the model's logits after the present history. `next` starts as those, or as
    /// a shortlist of them with the model's `favourite`.
    fn advance(&mut self, logits: &Logits, mut next: Candidates, favourite: Option<Token>) {
        self.shape(&mut next);
        let Some(token) = self.draw(&mut next) else { return self.back_out() };

        let model = Distribution::deferred(&logits);
        let mid_word_edit = self.branch.overrules_word(&next, || favourite.or_else(|| model.best()), token);
        let unlisted;
        let chain = match (favourite, self.asked) {
            (Some(_), Some(Asked::Best { .. })) => {
                unlisted = LazyCell::new(|| next.applied_to(logits).into());
                Distribution::deferred(&unlisted)
            }
            _ => next.distribution(),
        };
        let step = Step { token, model: &model, chain: &chain };
        self.note(&step, logits, Mark { mid_word_edit, ..Mark::default() });
        self.branch.history.push(token);
        self.move_frontier();
        let ending = self.job.limits.ending(&self.branch.history, self.context);
        let can_look_further = ending == Some(Finish::Length) && self.has_room_to_look();
        let moment = Moment { ending, can_look_further, ..self.ledger.moment(&self.dice) };
        let mut matches = self.branch.accept(moment, &step);
        self.marks.last_mut().expect("a token was just drawn").is_bad_ending = !self.branch.may_end(moment);
        if self.is_looking_ahead() {
            matches.retain(|(link, _)| self.job.chain.links()[*link].lookahead() > 0);
        }

        match self.judge().decide(matches) {
            verdict @ (Verdict::Keep | Verdict::LetThrough) => {
                let mark = self.marks.last_mut().expect("a token was just drawn");
                mark.let_through = matches!(verdict, Verdict::LetThrough);
                if !(can_look_further && self.branch.is_undecided()) {
                    self.end(ending);
                }
            }
            // All that is wrong lies past the limit.
            Verdict::Rewind { to, .. } | Verdict::Stop { to, .. } if to >= self.limit() => self.end(ending),
            Verdict::Rewind { link, to } => self.rewind(Some(link), to),
            Verdict::Stop { link, to } => {
                self.rewind(Some(link), self.last_good_ending(to));
                self.finish = Some(Finish::Budget);
            }
        }
    }

    /// Follows the newest token at the chain's depth, but only to where the text could end.
    fn move_frontier(&mut self) {
        let len = self.branch.history.len();
        let trailing = len.saturating_sub(self.job.chain.depth());
        if trailing > self.frontier && !self.is_looking_ahead() {
            self.frontier = self.last_good_ending(trailing);
        }
        self.branch.depth = len - self.frontier;
    }

    /// The greatest length up to `len` at which the text ends in nothing forbidden.
    fn last_good_ending(&self, len: usize) -> usize {
        let start = self.branch.history.prompt_len();
        (self.frontier + 1..=len)
            .rfind(|len| !self.marks[len - 1 - start].is_bad_ending)
            .unwrap_or(self.frontier)
    }

    /// The length of the history at `max_tokens`.
    fn limit(&self) -> usize {
        self.branch.history.prompt_len().saturating_add(self.job.limits.max_tokens)
    }

    fn is_looking_ahead(&self) -> bool {
        self.branch.history.len() > self.limit()
    }

    /// A draw is left over, so that what is seen can still be acted on.
    fn has_room_to_look(&self) -> bool {
        let furthest = self.limit().saturating_add(self.job.chain.lookahead(self.job.limits.max_tokens));
        self.branch.history.len() < furthest.min(self.context)
            && self.dice.draws() + 1 < self.job.limits.max_draws
    }

    /// Ends the text if there is a reason to, without what was only looked at.
    fn end(&mut self, reason: Option<Finish>) {
        self.finish = reason;
        if self.is_looking_ahead() {
            self.truncate(self.limit());
            self.finish = Some(Finish::Length);
        }
    }

    fn ban(&self, next: &mut Candidates) {
        self.job.limits.apply_bans(self.branch.history.vocabulary(), next);
        self.ledger.apply_bans(self.branch.history.key(), next);
    }

    fn draw(&mut self, next: &mut Candidates) -> Option<Token> {
        let best = self.job.chain.draw() == Draw::Best;
        // A refusal holds for this draw alone, so the distribution on record must not show it.
        let mut narrowed = self.ledger.take_refused().map(|token| {
            let mut narrowed = next.clone();
            narrowed.ban(token);
            narrowed
        });
        match &mut narrowed {
            Some(narrowed) => self.dice.draw(&narrowed.distribution(), best),
            None => self.dice.draw(&next.distribution(), best),
        }
    }

    /// Records a draw, with what only some chains need to know of it.
    fn note(&mut self, step: &Step, logits: &Logits, mut mark: Mark) {
        let token = step.token;
        if self.job.chain.detectors().any(|detector| detector.cut == Cut::Cheapest) {
            let mut others = Candidates::new(&logits[..]);
            self.ban(&mut others);
            others.ban(token);
            mark.margin = step.model.logit(token) - others.distribution().max();
        }
        if self.job.chain.detectors().any(|detector| detector.repair.removes_mass()) {
            mark.log_odds = step.chain.log_odds(token);
        }
        self.marks.push(mark);
        if self.job.trace {
            self.trace.push(Drawn::new(self.branch.history.len(), step));
        }
    }

    fn out_of_draws(&self) -> bool {
        self.dice.draws() >= self.job.limits.max_draws
    }

    fn judge(&mut self) -> Judge<'_> {
        Judge {
            out_of_draws: self.out_of_draws(),
            chain: &self.job.chain,
            history: &self.branch.history,
            marks: &self.marks,
            ledger: &mut self.ledger,
            dice: &self.dice,
            frontier: self.frontier,
        }
    }

    /// With no candidate left, the token that led here is the mistake.
    fn back_out(&mut self) {
        let history = &self.branch.history;
        let last = history.len() - 1;
        if history.len() >= self.limit() {
            self.end(Some(Finish::Length));
        } else if last < self.frontier {
            self.finish = Some(Finish::DeadEnd);
        } else if self.out_of_draws() {
            let to = self.last_good_ending(history.len());
            if to <= last {
                self.rewind(None, to);
            }
            self.finish = Some(Finish::Budget);
        } else {
            self.ledger.ban(history.prefix(last), history.tokens()[last]);
            self.rewind(None, last);
        }
    }

    fn rewind(&mut self, link: Option<usize>, to: usize) {
        let history = &self.branch.history;
        let (start, from) = (history.prompt_len(), history.len());
        let by = link.map_or(Finish::DeadEnd.name(), |link| self.job.chain.links()[link].name()).to_owned();
        // A character that loses its last bytes is discarded whole, even if the next one begins alike.
        let whole = (start..=to).rfind(|&position| !splits_character(history, position)).unwrap_or(to);
        let discarded = complete_text(history.text_of(whole..from)).to_str_lossy().into_owned();
        self.rewinds.push(Rewind {
            by,
            from,
            to: whole,
            discarded,
            offset: history.text_of(start..whole).len(),
        });
        self.ledger.land(link, to);
        self.truncate(to);
    }

    fn truncate(&mut self, len: usize) {
        let history = &self.branch.history;
        self.marks.truncate(len - history.prompt_len());
        for draw in self.trace.iter_mut().rev().filter(|draw| draw.kept).take(history.len() - len) {
            draw.kept = false;
        }
        self.branch.truncate(len);
    }
}

impl Decoder for Controller {
    fn histories(&self) -> Vec<&History> {
        if self.finish.is_none() { vec![&self.branch.history] } else { Vec::new() }
    }

    fn step(&mut self, logits: &[Logits]) {
        self.advance(&logits[0], Candidates::new(&logits[0][..]), None);
    }

    fn narrowing(&mut self) -> Option<Narrowing> {
        if matches!(self.asked, Some(Asked::Rows)) || self.ledger.has_refusal() {
            return None;
        }
        let first_read = OnceCell::new();
        let mut next = Candidates::dry_run(&first_read);
        self.shape(&mut next);
        let is_filtered = first_read.get().is_some();
        if self.job.chain.draw() == Draw::Best {
            next.keep_best(1);
        }
        let narrowing = first_read.get()?.clone().filter(|narrowing| narrowing.count <= LONGEST_SHORTLIST)?;
        let edits = narrowing.edits.len();
        self.asked = Some(if is_filtered { Asked::Filtered { edits } } else { Asked::Best { edits } });
        Some(narrowing)
    }

    fn step_narrowed(&mut self, logits: &Logits, shortlist: Shortlist) {
        let Some(Asked::Best { edits } | Asked::Filtered { edits }) = self.asked else {
            panic!("nothing was asked")
        };
        let was_here = logits.is_here();
        self.advance(logits, Candidates::narrowed(shortlist.best, edits), Some(shortlist.favourite.0));
        self.asked = (logits.is_here() && !was_here).then_some(Asked::Rows);
    }

    fn progress(&self) -> Progress<'_> {
        let history = &self.branch.history;
        let (start, end) = (history.prompt_len(), history.len().min(self.limit()));
        let behind = history.text_of(start..self.frontier);
        let settled = complete_text(&behind[..behind.len() - self.job.limits.held_back(behind)]).len();
        Progress { text: history.text_of(start..end), tokens: end - start, settled, rewinds: &self.rewinds }
    }

    fn into_generation(self: Box<Self>) -> Generation {
        let (history, start) = (&self.branch.history, self.branch.history.prompt_len());
        let edited = (start..).zip(&self.marks).filter(|(_, mark)| mark.mid_word_edit);
        Generation {
            mid_word_edits: edited.map(|(position, _)| history.text_of(start..position).len()).collect(),
            drawn: self.dice.draws(),
            let_through: self.marks.iter().filter(|mark| mark.let_through).count(),
            rewinds: self.rewinds,
            trace: self.trace,
            ..Generation::new(history, self.finish.expect("the text has ended"), &self.job.limits)
        }
    }
}
