//! Which server, and which slot of it, each request goes to. A text keeps its slot, since its cache is there.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use unloop_core::{Continuation, Error, Result, Seat};

/// A text that leaves its slot unused for this long may lose it to one that waits.
const IDLE: Duration = Duration::from_millis(500);
/// How often a waiting request looks again, for a text that has ended or a pause that is over.
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// The pause after a server's failure doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

struct Slot {
    server: usize,
    number: usize,
    seat: Weak<Seat>,
    last_request: Option<Arc<Continuation>>,
    /// `None` during a request.
    idle_since: Option<Instant>,
}

impl Slot {
    /// Whether a text that has not ended has its seat here.
    fn has_text(&self) -> bool {
        self.seat.strong_count() > 0
    }
}

/// A server's failures since it last served a request.
struct Outage {
    since: Instant,
    pause: Duration,
    until: Instant,
    error: Error,
}

struct State {
    slots: Vec<Slot>,
    /// By server.
    outages: Vec<Option<Outage>>,
    /// A server that refuses new requests may still be writing for older ones.
    last_token: Instant,
}

pub struct Slots {
    state: Mutex<State>,
    freed: Condvar,
    /// How long every server may be down before requests fail.
    timeout: Duration,
}

/// A slot, for the length of one request.
pub struct TakenSlot<'a> {
    slots: &'a Slots,
    index: usize,
    pub server: usize,
    pub number: usize,
    /// Whether its server has failed since it last served a request, and so may have been restarted.
    pub follows_outage: bool,
}

impl Slots {
    /// `counts` has each server's number of slots.
    pub fn new(counts: &[usize], timeout: Duration) -> Self {
        let idle_since = Some(Instant::now());
        let mut slots = Vec::new();
        for (server, &count) in counts.iter().enumerate() {
            for number in 0..count {
                slots.push(Slot { server, number, seat: Weak::new(), last_request: None, idle_since });
            }
        }
        let outages = counts.iter().map(|_| None).collect();
        Self {
            state: Mutex::new(State { slots, outages, last_token: Instant::now() }),
            freed: Condvar::new(),
            timeout,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with the slots held")
    }

    /// Waits for a slot, for as long as one `is_wanted`.
    pub fn take(
        &self,
        seat: &Weak<Seat>,
        request: &Arc<Continuation>,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<TakenSlot<'_>>> {
        let mut state = self.lock();
        while is_wanted() {
            if let Some(index) = state.choose(seat, request) {
                for slot in state.slots.iter_mut().filter(|slot| slot.seat.ptr_eq(seat)) {
                    slot.seat = Weak::new();
                }
                let Slot { server, number, .. } = state.slots[index];
                let last_request = Some(request.clone());
                state.slots[index] =
                    Slot { server, number, seat: seat.clone(), last_request, idle_since: None };
                let follows_outage = state.outages[server].is_some();
                return Ok(Some(TakenSlot { slots: self, index, server, number, follows_outage }));
            }
            state.check_outages(self.timeout)?;
            state = self.freed.wait_timeout(state, LOOK_AGAIN).expect("nothing panics with the slots held").0;
        }
        Ok(None)
    }
}

impl State {
    fn choose(&self, seat: &Weak<Seat>, request: &Continuation) -> Option<usize> {
        let now = Instant::now();
        let is_up = |slot: &Slot| self.outages[slot.server].as_ref().is_none_or(|outage| outage.until <= now);
        let slots = self.slots.iter().enumerate().filter(|(_, slot)| is_up(slot));
        // Its own slot may still be busy with a request that it has dropped.
        if let Some((index, own)) = slots.clone().find(|(_, slot)| slot.seat.ptr_eq(seat)) {
            return own.idle_since.map(|_| index);
        }

        let mut texts = vec![0; self.outages.len()];
        for slot in self.slots.iter().filter(|slot| slot.has_text()) {
            texts[slot.server] += 1;
        }
        let is_free =
            |slot: &Slot| slot.idle_since.is_some_and(|since| !slot.has_text() || now - since > IDLE);
        // Best is a slot with no text, then one whose cache has the prompt's start, then the least busy server.
        let preference = |slot: &Slot| {
            let has_start =
                slot.last_request.as_ref().is_some_and(|last| request.prompt.starts_with(&last.prompt));
            (slot.has_text(), !has_start, texts[slot.server])
        };
        slots
            .filter(|(_, slot)| is_free(slot))
            .min_by_key(|(_, slot)| preference(slot))
            .map(|(index, _)| index)
    }

    /// Fails if every server has been down for too long.
    fn check_outages(&self, timeout: Duration) -> Result<()> {
        let is_long =
            |outage: &Option<Outage>| outage.as_ref().is_some_and(|outage| outage.since.elapsed() > timeout);
        let is_working = self.last_token.elapsed() <= timeout;
        match &self.outages[0] {
            Some(outage) if self.outages.iter().all(is_long) && !is_working => Err(outage.error.clone()),
            _ => Ok(()),
        }
    }
}

impl TakenSlot<'_> {
    /// Tokens have come. A request's first end its server's outage.
    pub fn delivered(&self, is_first: bool) {
        let mut state = self.slots.lock();
        state.last_token = Instant::now();
        if is_first {
            state.outages[self.server] = None;
        }
    }

    /// Its server gets a pause, and its text may go to another.
    pub fn failed(&self, error: Error) {
        let (mut state, now) = (self.slots.lock(), Instant::now());
        state.slots[self.index].seat = Weak::new();
        let (since, pause) = match &state.outages[self.server] {
            // The requests that fail together count once.
            Some(outage) if outage.until > now => return,
            Some(outage) => (outage.since, (2 * outage.pause).min(LONGEST_PAUSE)),
            None => (now, FIRST_PAUSE),
        };
        state.outages[self.server] = Some(Outage { since, pause, until: now + pause, error });
    }
}

impl Drop for TakenSlot<'_> {
    fn drop(&mut self) {
        self.slots.lock().slots[self.index].idle_since = Some(Instant::now());
        self.slots.freed.notify_all();
    }
}
