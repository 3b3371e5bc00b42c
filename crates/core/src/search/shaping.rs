//! Everything between the model's logits and the draw: bans, masks, strategies, and what repairs have left.

use super::next::{Notes, Prediction};
use super::{Branch, Next};
use crate::sampling::{Candidates, Distribution, Logits, Mask};
use crate::strategy::{BranchView, Hook, Inputs};

impl Branch {
    pub(crate) fn shaped(&self, logits: Logits, inputs: &Inputs) -> Next {
        self.shaped_in_stages(logits, inputs, |_, _| {})
    }

    /// `watch` sees the candidates after the bans, and then once for each link, with its index, when it has acted.
    pub(crate) fn shaped_in_stages(
        &self,
        logits: Logits,
        inputs: &Inputs,
        watch: impl FnMut(Option<usize>, &mut Candidates),
    ) -> Next {
        let mut candidates = Candidates::from(logits.clone());
        let mut notes = Notes::default();
        if let Some(&inserted) = self.inserting.last() {
            candidates = Candidates::narrowed(vec![(inserted, 0.0)], 0);
        } else {
            if self.chain().search.normalises_logits() {
                let normaliser = Distribution::new(&logits).log_normaliser() as f32;
                candidates.map(|logit| logit - normaliser);
            }
            notes = self.shape(&mut candidates, inputs, watch);
        }
        Next { shared: self.shared.clone(), prediction: Prediction::Whole(logits), candidates, notes }
    }

    pub(super) fn shape(
        &self,
        next: &mut Candidates<'static>,
        inputs: &Inputs,
        mut watch: impl FnMut(Option<usize>, &mut Candidates),
    ) -> Notes {
        let chain = self.chain();
        let view = BranchView { inputs: Some(inputs), ending: None, can_look_further: false, ..self.view() };
        let masks = self.masks();
        let mut notes = Notes::default();

        self.apply_bans(next);
        watch(None, next);
        for (index, mask) in masks.iter().filter(|(index, _)| !chain.learns_mask_of(*index)) {
            next.mask(mask.clone());
            watch(Some(*index), next);
        }

        for (index, link) in chain.links().iter().enumerate() {
            if link.needs_own_input {
                // Reading it tells a dry run that it is wanted.
                next.distribution();
                notes.own_inputs.push((index, next.clone()));
            }
            link.strategy.adjust(&*self.states[index], &self.path(view, index, Hook::Adjust), next);
            if masks.iter().all(|(masking, _)| *masking != index) {
                watch(Some(index), next);
            }
        }

        self.ledger.apply_weights(self.key(), next);
        for (index, mask) in masks.into_iter().filter(|(index, _)| chain.learns_mask_of(*index)) {
            if self.ledger.has_weights(self.key()) {
                next.mask(mask);
            } else {
                notes.open_masks.push(mask);
            }
            watch(Some(index), next);
        }
        for detector in &chain.detectors {
            if chain.links()[detector.link].acts_during(self.phase()) {
                detector.repair.adjust(&self.path(view, detector.link, Hook::RepairAdjust), next);
            }
        }
        notes
    }

    pub(super) fn apply_bans(&self, next: &mut Candidates) {
        let vocabulary = self.vocabulary();
        let must_end = || self.masks().iter().any(|(_, mask)| mask.allows_only(vocabulary.end_tokens()));
        let end_tokens = if self.limits().ban_eos && !must_end() { vocabulary.end_tokens() } else { &[] };
        for &token in end_tokens.iter().chain(vocabulary.suppressed()) {
            next.ban(token);
        }
        self.ledger.apply_bans(self.key(), next);
    }

    /// Each with the index of its link.
    pub(super) fn masks(&self) -> Vec<(usize, Mask)> {
        let links = self.chain().links().iter().zip(self.states.iter()).enumerate();
        links.filter_map(|(index, (link, state))| Some((index, link.strategy.mask(&**state)?))).collect()
    }
}
