//! Where words, sentences and paragraphs begin, in any script.

use bstr::ByteSlice;
use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup as Group, Script};

/// The part that a character plays in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Anything but a letter, mark, digit or apostrophe.
    Separator,
    /// A letter, digit or apostrophe.
    Letter,
    /// A combining mark, which belongs to the character before it.
    Mark,
    /// A letter of a script written without spaces: a word by itself.
    Unspaced,
    /// Some of a character's bytes.
    Fragment,
}

impl Class {
    /// The class of a character.
    pub fn of(character: char) -> Self {
        if character.is_ascii_alphanumeric() || is_apostrophe(character) {
            return Self::Letter;
        }
        if character.is_ascii() {
            return Self::Separator;
        }
        match CodePointMapData::<GeneralCategory>::new().get(character) {
            GeneralCategory::DecimalNumber => Self::Letter,
            category if Group::Mark.contains(category) => Self::Mark,
            category if !Group::Letter.contains(category) => Self::Separator,
            _ if is_unspaced(character) => Self::Unspaced,
            _ => Self::Letter,
        }
    }

    /// The class of the character that `bytes` begin with.
    pub(crate) fn at_start(bytes: &[u8]) -> Self {
        // A character's first bytes name its block, and a block's characters are much alike.
        let padded: Vec<u8> = bytes.iter().copied().chain([0xa0, 0x80, 0x80]).take(4).collect();
        bstr::decode_utf8(padded).0.map_or(Self::Fragment, Self::of)
    }

    /// The class of the character that `bytes` end with.
    pub(crate) fn at_end(bytes: &[u8]) -> Self {
        bstr::decode_last_utf8(bytes).0.map_or(Self::Fragment, Self::of)
    }
}

fn is_unspaced(character: char) -> bool {
    use Script as S;
    let unspaced =
        [S::Han, S::Hiragana, S::Katakana, S::Bopomofo, S::Yi, S::Thai, S::Lao, S::Khmer, S::Myanmar];
    unspaced.contains(&CodePointMapData::<Script>::new().get(character))
}

/// Whether it is an apostrophe, straight or curly.
pub fn is_apostrophe(character: char) -> bool {
    matches!(character, '\'' | '’')
}

/// Whether a word can start or end between two characters.
pub fn is_boundary(before: Class, after: Class) -> bool {
    use Class::*;
    match (before, after) {
        (Fragment, _) | (_, Fragment) => false,
        (Separator, _) | (_, Separator | Unspaced) | (Unspaced, Letter) => true,
        (_, Letter | Mark) => false,
    }
}

/// Whether `text` ends with a blank line, whichever line ends it uses.
pub fn ends_paragraph(text: &[u8]) -> bool {
    let Some(rest) = text.strip_suffix(b"\n") else { return false };
    rest.iter().rfind(|byte| !matches!(byte, b' ' | b'\t' | b'\r')) == Some(&b'\n')
}

/// Whether `text` ends with a line end, or with a sentence's closing punctuation and the space after it.
pub fn ends_sentence(text: &[u8]) -> bool {
    let mut backwards = text.chars().rev();
    match backwards.next() {
        Some('\n' | '。' | '！' | '？') => true,
        Some(last) if last.is_whitespace() => {
            let closer = backwards.find(|&c| !"\"'”’»)]*".contains(c));
            closer.is_some_and(|c| ".!?…؟।".contains(c))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn splits(before: &[u8], after: &[u8]) -> bool {
        is_boundary(Class::at_end(before), Class::at_start(after))
    }

    #[test]
    fn boundaries_hold_in_any_script() {
        let inside =
            [(" coy", "ote"), ("ote", "'s"), ("ote", "’s"), ("при", "вет"), ("e", "\u{301}"), ("1", "9")];
        let between =
            [(",", "ote"), ("a", " b"), ("a", "—"), ("好", "笑"), ("。", "a"), ("猫", "a"), ("a", "、")];
        for (cases, expected) in [(&inside[..], false), (&between[..], true)] {
            for (before, after) in cases {
                assert_eq!(splits(before.as_bytes(), after.as_bytes()), expected, "{before}|{after}");
            }
        }
    }

    #[test]
    fn a_character_has_no_boundary_inside() {
        assert!(!splits(b" \xe7", b"\x8c\xab"));
        assert!(splits(b"a", b"\xe7"), "the first byte of a Han character starts a word");
        assert!(!splits(b"caf", b"\xc3"));
    }

    #[test]
    fn paragraphs_and_sentences_end() {
        assert!(["a\n\n", "a\r\n\r\n", "a\n \n"].iter().all(|text| ends_paragraph(text.as_bytes())));
        assert!(!["a\n", "\na\n", "\n\n "].iter().any(|text| ends_paragraph(text.as_bytes())));
        assert!(["a. ", "a!\" ", "好。", "a\n"].iter().all(|text| ends_sentence(text.as_bytes())));
        assert!(!["3.", "a, ", ""].iter().any(|text| ends_sentence(text.as_bytes())));
    }
}
