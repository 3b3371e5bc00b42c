//! Reads characters so that the small changes of a loop vanish: its case, its spacing and its counters.

/// A run of one of these is a table's padding or a ruled line, up to `LONGEST_PADDING`.
const PADDING: &str = " \t\u{a0}\u{3000}-_=.*#~─━═";
const LONGEST_PADDING: usize = 64;
/// Further digits are no counter, so they are read as they are.
const LONGEST_NUMBER: usize = 20;

/// What a character counts as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Folded {
    Character(char),
    /// The first digit of a number, which stands for all of it.
    Number,
    /// Any other digit of it.
    Digit,
    Padding,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CharacterFolder {
    previous: char,
    /// How many times in a row it has come. All digits count as one character.
    run: usize,
}

impl CharacterFolder {
    pub fn fold(&mut self, character: char) -> Folded {
        let is_digit = character.is_numeric();
        let folded = if is_digit { '0' } else { character.to_lowercase().next().unwrap_or(character) };
        self.run = if folded == self.previous { self.run + 1 } else { 1 };
        self.previous = folded;

        match self.run {
            1 if is_digit => Folded::Number,
            2..=LONGEST_NUMBER if is_digit => Folded::Digit,
            _ if is_digit => Folded::Character(character),
            2..=LONGEST_PADDING if PADDING.contains(folded) => Folded::Padding,
            _ => Folded::Character(folded),
        }
    }
}

/// The whole of `text`, folded, with `0` for each number.
pub fn fold(text: &str) -> String {
    let mut folder = CharacterFolder::default();
    let folded = text.chars().filter_map(|character| match folder.fold(character) {
        Folded::Character(character) => Some(character),
        Folded::Number => Some('0'),
        Folded::Digit | Folded::Padding => None,
    });
    folded.collect()
}

#[test]
fn case_padding_and_counters_vanish() {
    assert_eq!(fold("12.  Wool |----| ٣٤ ПУХ\n\n"), "0. wool |-| 0 пух\n\n");
    assert_eq!(fold(&"-".repeat(66)), "---");
    assert_eq!(fold("3141592653589793238462"), "062");
}
