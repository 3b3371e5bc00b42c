//! Finds the letter that a reply gives to a multiple-choice question.

use std::sync::LazyLock;

use regex::Regex;

/// The ways to give a letter, surest first. The first that the reply has decides, by its last match.
static FORMS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"\\boxed\{(?:\\text\w*\{)?\(?([A-Ja-j])\b",
        r"(?im:\b(?:answer|choice)\b(?:\s+is|\s+would\s+be)?[\s:*]*(?:option\s+)?(?:\(([a-j])\)|([a-j])\**(?:[.,):]|\s*$)|(?-i:([B-HJ]))\b))",
        r"\A[\s*(\[]*(?:([A-Ja-j])\**(?:[.):\]]|[ \t]*(?:\n|\z)))",
        r"\(([A-J])\)|(?i:option) ([A-J])\b",
        // `A` and `I` are words as well, so they count only where no other word follows.
        r"\b([B-HJ])\b|\b([AI])\**(?:[.,):]|\s*\z|\s+is\b)",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

fn given(reply: &str) -> Option<char> {
    let found = FORMS.iter().find_map(|form| form.captures_iter(reply).last())?;
    let letter = found.iter().skip(1).flatten().next()?;
    letter.as_str().chars().next().map(|letter| letter.to_ascii_uppercase())
}

pub fn expected(answer: &str) -> Option<char> {
    let letter: char = answer.trim_matches(['(', ')', '.']).parse().ok()?;
    Some(letter.to_ascii_uppercase()).filter(|letter| ('A'..='J').contains(letter))
}

pub fn gives(reply: &str, answer: &str) -> bool {
    given(reply).is_some_and(|letter| Some(letter) == expected(answer))
}

#[test]
fn the_stated_letter_wins_over_those_that_are_only_mentioned() {
    let replies = [
        " B",
        "b) Paris, not (C)",
        "**B.** Paris",
        "(A) is wrong, so the answer is (B). C is too far.",
        "Answer: b",
        "The answer is a city: B",
        "A city that I like is B.",
        r"A. is wrong. \boxed{\text{B}}",
        "The correct answer is B because A is not.",
    ];
    for reply in replies {
        assert!(gives(reply, "(b)") && !gives(reply, "A"), "{reply}");
    }
    assert_eq!([given("A cat sat."), given("Because I do."), given("It is A.")], [None, None, Some('A')]);
}
