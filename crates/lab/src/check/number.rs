//! Finds the number that a reply gives as its answer.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A number with its sign, thousands separators, decimals and exponent, or a fraction. A hyphen after a
/// word or a bracket is no sign.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?: (?:^|[^\w)\]}]) (?<minus>[-−]) \\?[$€£¥]? )?
        (?: \\[dt]?frac \{(?<over>[0-9]+)\} \{(?<under>[0-9]+)\}
          | (?<value>
                (?: [0-9]{1,3} (?: ,[0-9]{2} )* (?: (?: , | \{,\} | ,\\! | \\, | [\u{a0}\u{2009}\u{202f}] ) [0-9]{3} )+ (?-u:\b)
                  | [0-9]+ ) (?: \.[0-9]+ )? (?: [eE][-+]?[0-9]+ )?
              | (?-u:\B) \.[0-9]+ )
            (?: /(?<divisor>[0-9]+) )? )";
    Regex::new(pattern).expect("a valid pattern")
});

/// GSM8K's mark, and the rest of its line. Markdown's heading looks alike, but goes on with a title.
static MARK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"####\s*([-−$€£¥*\\]*\.?[0-9].*)").expect("a valid pattern"));
static TITLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\**[0-9]+[.):]\**\s+\S").expect("a valid pattern"));

fn value(number: Captures) -> Option<f64> {
    let part = |name: &str| {
        let digits = number.name(name)?.as_str().replace(|c: char| !"0123456789.eE+-".contains(c), "");
        digits.parse::<f64>().ok()
    };
    let size = part("value").or(part("over"))? / part("divisor").or(part("under")).unwrap_or(1.0);
    Some(if number.name("minus").is_some() { -size } else { size })
}

fn after_mark(text: &str) -> Option<&str> {
    let mut lines = MARK.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()));
    lines.find(|line| !TITLE.is_match(line))
}

/// What the last `\boxed{}` holds, after any equals sign.
fn boxed(text: &str) -> Option<&str> {
    let (_, inside) = text.rsplit_once(r"\boxed{")?;
    let mut depth = 1;
    let end = inside.find(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0
    })?;
    inside[..end].rsplit('=').next()
}

pub fn has_marked_answer(text: &str) -> bool {
    after_mark(text).is_some()
}

fn given(text: &str) -> Option<f64> {
    match after_mark(text).or_else(|| boxed(text)) {
        Some(marked) => value(NUMBER.captures(marked)?),
        None => value(NUMBER.captures_iter(text).last()?),
    }
}

/// A dataset's answer must leave no doubt: `3,5` may be two numbers, or three and a half, and `#DIV/0!` is a spreadsheet's error.
pub fn expected(answer: &str) -> Option<f64> {
    let is_clear = has_marked_answer(answer)
        || boxed(answer).is_some()
        || (NUMBER.find_iter(answer).count() == 1 && !answer.starts_with('#'));
    given(answer).filter(|_| is_clear)
}

pub fn gives(reply: &str, answer: &str) -> bool {
    // The tolerance only covers a fraction's rounding.
    given(reply)
        .zip(expected(answer))
        .is_some_and(|(given, wanted)| (given - wanted).abs() <= 1e-15 * wanted.abs())
}

#[test]
fn a_marked_number_comes_before_the_last_one() {
    let cases = [
        ("48 + 24 = 72 clips.", 72.0),
        ("So 5.\n#### 1,072\n\nQuestion: 9 cats\n#### 3", 1072.0),
        ("#### 1. Add them\n#### Step 2\nIt is 18.", 18.0),
        (r"\boxed{3}, no: $\boxed{x = 1{,}250.5 \text{ m}^2}$ in 2 steps", 1250.5),
        (r"\boxed{-\frac{3}{4}}", -0.75),
        ("It costs $1,000,000.50.", 1_000_000.5),
        ("a loss of -$5", -5.0),
        ("−2.5e3", -2500.0),
        ("from 10-15", 15.0),
        ("in 1, 2,34", 34.0),
        ("1,2345", 2345.0),
        ("about .5 of it", 0.5),
        ("Done.5", 5.0),
        ("3/4", 0.75),
        ("1,00,000 rupees", 100_000.0),
        ("答案是1,200元", 1200.0),
    ];
    for (reply, number) in cases {
        assert_eq!(given(reply), Some(number), "{reply}");
    }
    assert!(gives("18.00", "He has 9*2=<<9*2=18>>18.\n#### 18") && !gives("1000000001", "1000000000"));
    assert_eq!(
        [expected("3,5"), expected("none"), expected("#DIV/0!"), given(r"7 is \boxed{odd}")],
        [None; 4]
    );
}
