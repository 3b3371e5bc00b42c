//! Bytes as text.

use std::path::Path;

use crate::{Result, mistake, require};

/// `bytes` less an unfinished character at their end.
pub fn complete_text(bytes: &[u8]) -> &[u8] {
    let (_, size) = bstr::decode_last_utf8(bytes);
    let (whole, last) = bytes.split_at(bytes.len() - size);
    let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    if unfinished { whole } else { bytes }
}

/// A user's file of at most `limit` bytes: UTF-8, or whatever its byte-order mark says.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let name = path.display();
    let unreadable = |error| mistake!("cannot read {name}: {error}");
    let size = path.metadata().map_err(unreadable)?.len();
    require!(size <= limit, "{name} has {} MB, over the limit of {} MB", size >> 20, limit >> 20);
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    require!(!malformed && !text.contains('\0'), "{name}: this is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unfinished_last_character_is_left_out() {
        let text = "a猫🌊".as_bytes();
        let kept: Vec<usize> = (0..=text.len()).map(|len| complete_text(&text[..len]).len()).collect();
        assert_eq!(kept, [0, 1, 1, 1, 4, 4, 4, 4, 8]);
        assert_eq!(complete_text(b"a\x80"), b"a\x80");
    }
}
