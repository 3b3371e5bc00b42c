//! The adapter for logits on a device: a step fetches only the few tokens that its chain can take.
//!
//! The chain is first run dry, to learn its edits and its first filter. The device applies those and sends
//! a shortlist, and the chain then runs on that as it would have on the whole row.

use std::cell::LazyCell;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::branch::Shared;
use super::next::Prediction;
use super::reading::invalid_logit;
use super::{Branch, Next, PendingQuestion};
use crate::failure;
use crate::model::{Answer, DeviceRow, Row};
use crate::sampling::{Candidates, Distribution, FirstRead, Logits, Narrowing, all_valid};
use crate::strategy::{Draw, Inputs};
use crate::text::Token;

/// A device finds its best tokens one at a time, so beyond this many a whole row is quicker.
const LONGEST_SHORTLIST: usize = 256;

/// A row of which only a shortlist has come back.
pub(super) struct Shortlisted {
    shared: Arc<Shared>,
    row: DeviceRow,
    size: usize,
    /// The model's best token, before any edit.
    pub favourite: Token,
    /// Whether the shortlist is all that the chain left, rather than just its best token.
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
            && let Some((narrowing, is_complete)) = self.narrowing(&inputs)
        {
            return self.shortlisted(row, narrowing, is_complete, &inputs).await;
        }
        let logits = self.whole(row).await;
        self.shaped(logits, &inputs)
    }

    /// How little of the row this step can do with, and whether that is all that the chain leaves.
    fn narrowing(&self, inputs: &Inputs) -> Option<(Narrowing, bool)> {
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
        let is_complete = !matches!(dry.first_read(), FirstRead::NotYet);
        if self.chain().draw == Draw::Best {
            dry.keep_best(1);
        }
        match dry.first_read() {
            FirstRead::Best(narrowing) if narrowing.count <= LONGEST_SHORTLIST => {
                Some((narrowing.clone(), is_complete))
            }
            _ => None,
        }
    }

    async fn shortlisted(
        &self,
        row: &DeviceRow,
        narrowing: Narrowing,
        is_complete: bool,
        inputs: &Inputs,
    ) -> Next {
        let mailbox = self.mailbox();
        let edits = narrowing.edits.len();
        let (text, question) = (self.key(), row.question(Some(narrowing)));
        let asked = mailbox.ask(|mail, reply| mail.questions.push(PendingQuestion { text, question, reply }));
        let Answer::Narrowed(shortlist) = asked.await else {
            return mailbox.fail(failure!("the device did not answer what it was asked")).await;
        };
        if !all_valid(&[shortlist.favourite.1]) {
            return mailbox.fail(invalid_logit()).await;
        }

        let mut candidates = Candidates::narrowed(shortlist.best, edits);
        let notes = self.shape(&mut candidates, inputs, |_, _| {});
        let prediction = Prediction::Shortlisted(Shortlisted {
            shared: self.shared.clone(),
            row: row.clone(),
            size: self.vocabulary().size(),
            favourite: shortlist.favourite.0,
            is_complete,
            whole: OnceLock::new(),
        });
        Next { shared: self.shared.clone(), prediction, candidates, notes }
    }
}

impl Shortlisted {
    /// Shows `hear` the model's distribution and the chain's. Whatever is not here is fetched if it is read.
    pub fn with_distributions(
        &self,
        candidates: &mut Candidates,
        hear: impl FnOnce(&Distribution, &Distribution),
    ) {
        let model = &Distribution::deferred(self);
        if self.is_complete {
            return hear(model, &candidates.distribution());
        }
        let edited = LazyCell::new(|| candidates.applied_to(self).into());
        hear(model, &Distribution::deferred(&edited));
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
