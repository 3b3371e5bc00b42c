//! A branch's place in the server's stream, and how far it lets the server run ahead.

use std::sync::Arc;

use crate::model::{Seat, Stream};
use crate::text::Prefix;

/// While the chain edits, the server draws a window of tokens at a time. What follows a replaced token is
/// wasted, so the window halves when one is, and grows while none is.
const NARROWEST: usize = 2;
const WIDEST: usize = 128;
/// After this many tokens without an edit, the server runs to the end, and lists no top tokens.
const UNEDITED_RUN: usize = 16;

#[derive(Clone)]
struct Place {
    stream: Arc<Stream>,
    /// Of the next token to read.
    index: usize,
    /// The text that that token follows.
    after: Prefix,
}

#[derive(Clone)]
pub struct Feed {
    place: Option<Place>,
    /// Between two requests.
    seat: Option<Arc<Seat>>,
    window: usize,
    /// Tokens since the last that needed top tokens.
    unedited: usize,
}

impl Default for Feed {
    fn default() -> Self {
        Self { place: None, seat: None, window: 2 * NARROWEST, unedited: UNEDITED_RUN }
    }
}

impl Feed {
    /// Called at each step, with whether that needs top tokens.
    pub fn note_step(&mut self, needs_top: bool) {
        self.unedited = if needs_top { 0 } else { self.unedited + 1 };
    }

    /// The tokens to ask for next, with top tokens. `None` is all that are left, without.
    pub fn window(&self) -> Option<usize> {
        (self.unedited < UNEDITED_RUN).then_some(self.window)
    }

    /// The stream and index of the token after `text`. A stream that has gone another way is abandoned.
    pub fn place_after(&mut self, text: Prefix) -> Option<(Arc<Stream>, usize)> {
        if self.place.as_ref()?.after != text {
            self.abandon();
        }
        self.place.as_ref().map(|place| (place.stream.clone(), place.index))
    }

    pub fn follow(&mut self, stream: Arc<Stream>) {
        self.place = Some(Place { after: stream.start, stream, index: 0 });
    }

    /// Moves past a token, which made the text `after`.
    pub fn advance(&mut self, after: Prefix) {
        if let Some(place) = &mut self.place {
            place.index += 1;
            place.after = after;
        }
    }

    /// Leaves a stream that was used to its end.
    pub fn finish(&mut self) {
        if self.leave().is_some() && self.unedited < UNEDITED_RUN {
            self.window = (self.window + self.window / 4 + 1).min(WIDEST);
        }
    }

    /// Leaves a stream whose other tokens are of no use.
    pub fn abandon(&mut self) {
        if self.leave().is_some_and(|unread| unread > 0) {
            self.window = (self.window / 2).max(NARROWEST);
        }
    }

    /// Returns how many tokens of the request were left unread.
    fn leave(&mut self) -> Option<usize> {
        let Place { stream, index, .. } = self.place.take()?;
        let unread = stream.request.max_tokens.saturating_sub(index);
        self.seat = stream.leave();
        Some(unread)
    }

    pub fn take_seat(&mut self) -> Option<Arc<Seat>> {
        self.seat.take()
    }
}
