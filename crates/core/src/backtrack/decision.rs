//! From the matches at one token to what the controller does about them, with any cut and any repair.

use std::sync::Arc;

use super::{AfterRewind, Cut, Ledger, Repair, Site};
use crate::strategy::{BranchView, Hook, Match, Path, Rewinding};

/// A cut behind its floor moves up only if this many tokens would still go.
const LEAST_WORTH_CUTTING: usize = 3;

/// How one link's matches are answered.
#[derive(Clone)]
pub(crate) struct Detector {
    /// Its place in the chain, and the name of its coin.
    pub link: usize,
    pub coin: u64,
    pub settings: Rewinding,
    pub cut: Arc<dyn Cut>,
    pub repair: Arc<dyn Repair>,
}

impl Detector {
    /// How many of the newest tokens it can take back.
    pub fn depth(&self) -> usize {
        let of_parts = self.cut.needs().depth.max(self.repair.needs().depth);
        self.settings.depth.unwrap_or(self.settings.default_depth.max(of_parts))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    Keep,
    /// Keep the token, though it completed a match.
    LetThrough,
    /// Go back to a position. The ledger already holds the repair.
    Rewind {
        link: usize,
        to: usize,
        after: AfterRewind,
    },
    /// End the text at a position, since the match is forbidden and no draw is left to replace it.
    GiveUp {
        link: usize,
        to: usize,
    },
}

struct Target<'a> {
    detector: &'a Detector,
    found: Match,
    position: usize,
    is_chosen_by_repair: bool,
}

pub(crate) struct Decider<'a> {
    pub view: BranchView<'a>,
    pub ledger: &'a mut Ledger,
    pub out_of_draws: bool,
}

impl<'a> Decider<'a> {
    /// The earliest target wins, and alone is repaired.
    pub fn decide(mut self, matches: Vec<(&'a Detector, Match)>) -> Decision {
        let mut targets = Vec::new();
        let mut otherwise = Decision::Keep;
        for (detector, found) in matches {
            if self.is_passed_over(detector, &found) {
                continue;
            }
            match self.target(detector, &found).filter(|_| found.can_rewind) {
                Some(target) if self.was_repaired(&target) => {}
                Some(target) if !self.out_of_draws => targets.push(target),
                _ if found.forbidden => targets.push(self.last_resort(detector, found)),
                _ => otherwise = Decision::LetThrough,
            }
        }

        let Some(target) = targets.into_iter().min_by_key(|target| target.position) else {
            return otherwise;
        };
        let (link, to) = (target.detector.link, target.position);
        if self.out_of_draws {
            return Decision::GiveUp { link, to };
        }
        let after = if target.found.needs_repair { self.repair(target) } else { AfterRewind::Draw };
        Decision::Rewind { link, to, after }
    }

    fn path(&self, detector: &Detector, hook: Hook) -> Path<'a> {
        Path::new(self.view, detector.link, detector.coin, hook)
    }

    /// A match that `probability` passed over stays passed over as it grows.
    fn is_passed_over(&mut self, detector: &Detector, found: &Match) -> bool {
        let probability = detector.settings.probability;
        if probability >= 1.0 {
            return false;
        }
        let through = self.view.history.prefix(found.span.start + 1);
        if self.ledger.is_excused(detector.link, through) {
            return true;
        }
        let acts = self.path(detector, Hook::Probability).coin(probability);
        if !acts {
            self.ledger.excuse(detector.link, through);
        }
        !acts
    }

    fn was_repaired(&self, target: &Target) -> bool {
        let through = self.view.history.prefix(target.position + 1);
        target.detector.repair.acts_once() && self.ledger.is_excused(target.detector.link, through)
    }

    /// Where the detector's own settings send the text, if that is still open.
    fn target(&self, detector: &'a Detector, found: &Match) -> Option<Target<'a>> {
        let (history, frontier) = (self.view.history, self.view.earliest_cut());
        let target = |position, is_chosen_by_repair| Target {
            detector,
            found: found.clone(),
            position,
            is_chosen_by_repair,
        };
        if found.needs_repair
            && let Some(position) = detector.repair.position(&self.path(detector, Hook::RepairPosition))
        {
            let open = frontier..history.len();
            assert!(open.contains(&position), "a repair chose position {position}, outside {open:?}");
            return Some(target(position, true));
        }

        let floor = self.ledger.floor(detector.link).max(history.prompt_len());
        let open = floor.max(frontier);
        let mut wanted = found.span.start;
        if found.needs_repair {
            wanted = detector.cut.position(&self.path(detector, Hook::Cut), found.span.clone(), open);
            assert!(
                wanted < found.span.end,
                "a cut chose position {wanted}, after the match {:?}",
                found.span
            );
        }
        let wanted = history.character_start(wanted, 0);
        if wanted < floor && !found.forbidden && history.len() < floor + LEAST_WORTH_CUTTING {
            return None;
        }
        let position = (wanted.max(open)..found.span.end).find(|&at| !history.splits_character(at))?;
        Some(target(position, false))
    }

    /// Forbidden text has to go, whatever is closed.
    fn last_resort(&self, detector: &'a Detector, found: Match) -> Target<'a> {
        let position = self.view.history.character_start(found.span.start, self.view.frontier);
        Target {
            detector,
            found: Match { needs_repair: true, ..found },
            position,
            is_chosen_by_repair: false,
        }
    }

    fn repair(&mut self, Target { detector, found, position, is_chosen_by_repair }: Target) -> AfterRewind {
        let (history, path) = (self.view.history, self.path(detector, Hook::Repair));
        if detector.repair.acts_once() {
            self.ledger.excuse(detector.link, history.prefix(position + 1));
        }
        if !is_chosen_by_repair {
            self.ledger.visit(detector.link, position, detector.settings.max_visits);
        }
        let mut site = Site { history, ledger: self.ledger, position, found, after: AfterRewind::Draw };
        detector.repair.apply(&path, &mut site);
        site.after
    }
}
