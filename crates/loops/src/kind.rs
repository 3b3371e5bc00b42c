//! Names the kind of a loop that has been found.

use std::ops::Range;

use serde::Serialize;

use crate::Evidence;
use crate::fold::fold;

/// How a loop's laps differ from each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Word for word.
    Exact,
    /// Only its numbers change.
    Counting,
    /// Its words change a little each time.
    Drifting,
    /// It changes, and has few words or none.
    Junk,
}

impl Kind {
    /// Judges a loop's text, from its onset on, by whether its last third has come before.
    pub fn of(text: &str) -> Self {
        let letters = text.chars().filter(|character| character.is_alphanumeric()).count();
        if ends_in_repeat(text) {
            Self::Exact
        } else if text.contains(char::is_numeric) && ends_in_repeat(&fold(text)) {
            Self::Counting
        } else if 3 * letters < text.chars().count() {
            Self::Junk
        } else {
            Self::Drifting
        }
    }

    /// Judges a loop that was found over `span` of `text`, as far as it went on.
    pub fn of_loop_in(text: &str, span: Range<usize>) -> Self {
        let rest = &text[span.start..];
        let mut evidence = Evidence::default();
        let mut end = span.len();
        while let Some(offset) = evidence.read_until(rest.as_bytes(), evidence.looping().weight + 1.0) {
            end = end.max(offset);
        }
        Self::of(&rest[..end])
    }

    /// In lower case, as it is serialised.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Counting => "counting",
            Self::Drifting => "drifting",
            Self::Junk => "junk",
        }
    }
}

fn ends_in_repeat(text: &str) -> bool {
    let bytes = text.as_bytes();
    let last_third = &bytes[bytes.len() * 2 / 3..];
    memchr::memmem::find(bytes, last_third).is_some_and(|at| at + last_third.len() < bytes.len())
}

#[test]
fn each_kind_has_its_name() {
    let lines = |line: fn(usize) -> String| Kind::of(&(0..20).map(line).collect::<String>()).name();
    assert_eq!(lines(|_| "猫 1. ".into()), "exact");
    assert_eq!(lines(|n| format!("{n}. Cotton\n")), "counting");
    assert_eq!(lines(|n| format!("It was {}.", "so ".repeat(n))), "drifting");
    assert_eq!(lines(|n| "^".repeat(n) + "!"), "junk");
}
