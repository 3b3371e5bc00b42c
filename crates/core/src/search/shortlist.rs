//! The adapter for logits on a device: a step fetches only the few tokens that its chain can take.
//!
//! The chain is first run dry, to learn its edits and its first filter. The device applies those and sends
//! a shortlist, and the chain then runs on that as it would have on the whole row. Where a filter might
//! have kept more than the shortlist, the whole row is fetched after all, so no text depends on this.

use std::cell::LazyCell;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::branch::Shared;
use super::next::Prediction;
use super::reading::invalid_logit;
use super::{Branch, Next};
use crate::model::{Answer, DeviceRow, Row, unanswered};
use crate::sampling::{Candidates, Distribution, Extent, Logits, Narrowing, all_valid};
use crate::strategy::{Draw, Inputs};
use crate::text::Token;

/// A device finds its best tokens one at a time, so beyond this many a whole row is quicker.
const LONGEST_SHORTLIST: usize = 256;
/// A shortlist that proves too short costs its text a pass. A job gives them up if more than one in this many do.
const DRAWS_PER_MISS: usize = 8;

/// What a step asks of the device.
struct ShortlistPlan {
    narrowing: Narrowing,
    /// Whether the shortlist must hold all that the first filter keeps.
    is_sure: bool,
    /// Whether it is all that the chain leaves, rather than just its best token.
    is_complete: bool,
}

/// A row of which only a shortlist has come back.
pub(super) struct Shortlisted {
    shared: Arc<Shared>,
    row: DeviceRow,
    size: usize,
    /// The model's best token, before any edit.
    pub favourite: Token,
    leads: Vec<(Token, f32)>,
    /// As in its [`ShortlistPlan`].
    is_complete: bool,
    whole: OnceLock<Logits>,
}

impl Branch {
    /// As [`Self::next`], for a caller that will only draw from it.
    pub(super) async fn next_to_draw(&mut self) -> Next {
        self.check_can_grow();
        let (row, inputs) = self.read().await;
        if let Row::Device(row) = &row
            && row.fetched().is_none()
            && let Some(plan) = self.plan_shortlist(&inputs)
            && let Some(next) = self.shortlisted(row, plan, &inputs).await
        {
            return next;
        }
        let logits = self.whole_row(row).await;
        self.shaped(logits, &inputs)
    }

    /// How little of the row this step can do with.
    fn plan_shortlist(&self, inputs: &Inputs) -> Option<ShortlistPlan> {
        let is_ordinary = self.ledger.skipped.is_none() && self.inserting.is_empty();
        if !is_ordinary
            || self.shared.reads_whole_rows.load(Relaxed)
            || self.chain().search.normalises_logits()
        {
            return None;
        }
        let mut dry = Candidates::dry_run();
        // A strategy that cannot bear a dry run gets whole rows.
        catch_unwind(AssertUnwindSafe(|| self.shape(&mut dry, inputs, |_, _| {}))).ok()?;
        let is_complete = !matches!(dry.extent(), Extent::Unread { divided: None });
        if self.chain().draw == Draw::Best && !is_complete {
            dry.keep_best(1);
        }
        match dry.extent().clone() {
            Extent::Wanted { narrowing, is_sure } if narrowing.count <= LONGEST_SHORTLIST => {
                Some(ShortlistPlan { narrowing, is_sure, is_complete })
            }
            _ => None,
        }
    }

    /// `None` if the shortlist proves too short.
    async fn shortlisted(&self, row: &DeviceRow, plan: ShortlistPlan, inputs: &Inputs) -> Option<Next> {
        let ShortlistPlan { narrowing, is_sure, is_complete } = plan;
        let mailbox = self.mailbox();
        let edits = narrowing.edits.len();
        let answer = self.ask_device(row.question(Some(narrowing))).await;
        let Answer::Narrowed(shortlist) = answer else {
            return mailbox.fail(unanswered()).await;
        };
        if !all_valid(&[shortlist.favourite.1]) {
            return mailbox.fail(invalid_logit()).await;
        }

        let best = shortlist.best.iter().map(|listed| (listed.token, listed.logit)).collect();
        let log_normaliser = shortlist.log_normaliser;
        let extent = if is_sure { Extent::Whole } else { Extent::Shortlist { log_normaliser } };
        let mut candidates = Candidates::narrowed(best, edits).with_extent(extent);
        let notes = self.shape(&mut candidates, inputs, |_, _| {});
        if !matches!(candidates.extent(), Extent::Whole) {
            self.count_miss();
            return None;
        }
        let prediction = Prediction::Shortlisted(Shortlisted {
            shared: self.shared.clone(),
            row: row.clone(),
            size: self.vocabulary().size(),
            favourite: shortlist.favourite.0,
            leads: shortlist.leads(),
            is_complete,
            whole: OnceLock::new(),
        });
        Some(Next { shared: self.shared.clone(), prediction, candidates, notes })
    }

    fn count_miss(&self) {
        let misses = self.shared.missed_shortlists.fetch_add(1, Relaxed);
        // A few are forgiven, since a text is least predictable at its start.
        if misses > DRAWS_PER_MISS + self.shared.draws.load(Relaxed) / DRAWS_PER_MISS {
            self.shared.reads_whole_rows.store(true, Relaxed);
        }
    }
}

impl Shortlisted {
    pub fn model(&self) -> Distribution<'_> {
        Distribution::deferred(self, &self.leads)
    }

    /// Shows `hear` the model's distribution and the chain's. Whatever is not here is fetched if it is read.
    pub fn with_distributions(
        &self,
        candidates: &mut Candidates,
        hear: impl FnOnce(&Distribution, &Distribution),
    ) {
        let model = &self.model();
        if self.is_complete {
            return hear(model, &candidates.distribution());
        }
        let edited = LazyCell::new(|| candidates.applied_to(self).into());
        hear(model, &Distribution::deferred(&edited, &[]));
    }

    /// A strategy's `accept` can neither wait nor fail, so this one read blocks. If it fails, so does the
    /// job. Either way it happens once, since the job asks for whole rows from here on.
    fn fetch(&self) -> Logits {
        self.shared.reads_whole_rows.store(true, Relaxed);
        match Row::fetch_all(&[Row::Device(self.row.clone())]) {
            Ok(mut rows) => rows.remove(0),
            Err(error) => {
                self.shared.mailbox.report(error);
                vec![0.0; self.size].into()
            }
        }
    }
}

impl Deref for Shortlisted {
    type Target = Logits;

    fn deref(&self) -> &Logits {
        self.whole.get_or_init(|| self.fetch())
    }
}
