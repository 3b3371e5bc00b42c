//! Tells a counter from data. Both make a text's lines differ, but only data cannot be foreseen.

use crate::SharedMap;

/// How many counters may advance side by side, as in `7 x 8 = 56`.
const MOST_COUNTERS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Numbers {
    seen: SharedMap<()>,
    /// Newest first.
    latest: [u64; 2 * MOST_COUNTERS],
    /// The number being read, if any.
    current: Option<u64>,
}

/// Every script's ten digits stand in order, so a digit's value is how many come just before it.
fn value_of(digit: char) -> u64 {
    (('\0'..digit).rev().take_while(|before| before.is_numeric()).count() % 10) as u64
}

impl Numbers {
    pub fn push_digit(&mut self, digit: char) {
        self.current = Some(self.current.unwrap_or(0).wrapping_mul(10).wrapping_add(value_of(digit)));
    }

    /// Ends the number being read, if there is one. Returns whether it could not have been foreseen.
    pub fn ends_unforeseen(&mut self) -> bool {
        let Some(number) = self.current.take() else { return false };
        let is_near_seen = [number, number.wrapping_sub(1), number.wrapping_add(1)]
            .iter()
            .any(|neighbour| self.seen.contains_key(neighbour));
        let keeps_step = (1..=MOST_COUNTERS).any(|lag| {
            let (last, before) = (self.latest[lag - 1], self.latest[2 * lag - 1]);
            number.wrapping_sub(last) == last.wrapping_sub(before)
        });
        self.seen.insert(number, ());
        self.latest.rotate_right(1);
        self.latest[0] = number;
        !is_near_seen && !keeps_step
    }
}

#[test]
fn only_numbers_that_follow_no_rule_are_unforeseen() {
    let mut numbers = Numbers::default();
    let unforeseen = ["1990", "1991", "15", "20", "25", "1990", "812"].map(|number| {
        for digit in number.chars() {
            numbers.push_digit(digit);
        }
        numbers.ends_unforeseen()
    });
    assert_eq!(unforeseen, [true, false, true, true, false, false, true]);
}

#[test]
fn digits_have_their_value_in_any_script() {
    for digits in ["0123456789", "०१२३४५६७८९", "٠١٢٣٤٥٦٧٨٩", "０１２３４５６７８９", "𝟘𝟙𝟚𝟛𝟜𝟝𝟞𝟟𝟠𝟡"]
    {
        assert!(digits.chars().map(value_of).eq(0..10), "{digits}");
    }
}
