//! Checks on a reply's wording. An answer never matches part of a word or of a number.

use unloop_core::words::{Class, is_boundary};

pub fn begins_with(reply: &str, answer: &str) -> bool {
    let reply = reply.trim_start();
    reply.starts_with(answer) && is_edge(reply, answer.len())
}

/// Without regard to case, or to how much white space parts the words.
pub fn contains(reply: &str, answer: &str) -> bool {
    let [reply, answer] =
        [reply, answer].map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase());
    let mut starts = reply.char_indices().map(|(at, _)| at).filter(|&at| reply[at..].starts_with(&answer));
    starts.any(|at| is_edge(&reply, at) && is_edge(&reply, at + answer.len()))
}

/// Whether a word or a number can start or end at the offset `at`.
fn is_edge(text: &str, at: usize) -> bool {
    let (mut back, mut ahead) = (text[..at].chars().rev(), text[at..].chars());
    let (Some(before), Some(after)) = (back.next(), ahead.next()) else { return true };
    let joins_digits = |one: Option<char>, mark: char, other: Option<char>| {
        matches!(mark, '.' | ',')
            && [one, other].iter().all(|side| side.is_some_and(|side| side.is_ascii_digit()))
    };
    if joins_digits(Some(before), after, ahead.next()) || joins_digits(back.next(), before, Some(after)) {
        return false;
    }
    // An apostrophe may be a quotation mark.
    let class =
        |character| if matches!(character, '\'' | '’') { Class::Separator } else { Class::of(character) };
    is_boundary(class(before), class(after))
}

#[test]
fn a_match_ends_where_a_word_does() {
    for (reply, answer) in
        [(" 4.", "4"), ("4, so", "4"), ("Ada Okoro said", "Ada Okoro"), ("北京是", "北京"), ("f(x", "f(")]
    {
        assert!(begins_with(reply, answer) && contains(&format!("So: {reply}"), answer), "{reply}");
    }
    for (reply, answer) in
        [(" 42", "4"), ("4.5", "4"), ("1,000,000", "1,000"), ("0.4", "4"), ("Nobody", "No")]
    {
        assert!(!begins_with(reply, answer) && !contains(reply, answer), "{reply}");
    }
    assert!(contains("It is 'NEW\n  York'.", "New York") && !begins_with("Not Ada", "Ada"));
    assert!(contains("17, 7, 7", "7, 7"));
}
