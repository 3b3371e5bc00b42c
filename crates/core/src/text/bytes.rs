//! Bytes as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Result;
use crate::{mistake, require};

/// `bytes` less an unfinished character at their end.
pub fn complete_text(bytes: &[u8]) -> &[u8] {
    let (_, size) = bstr::decode_last_utf8(bytes);
    let (whole, last) = bytes.split_at(bytes.len() - size);
    let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    if unfinished { whole } else { bytes }
}

/// The most bytes at the end of `text` that begin `pattern` without completing it, if any do.
pub(crate) fn partial_match_len(text: &[u8], pattern: &[u8]) -> Option<usize> {
    (1..pattern.len()).rfind(|&len| text.ends_with(&pattern[..len]))
}

/// A user's file of at most `limit` bytes: UTF-8, or whatever its byte-order mark says.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    decode_text(&read_bytes(path, limit)?).map_err(|error| error.within(path.display()))
}

/// A file or a pipe of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let name = path.display();
    let file = File::open(path).map_err(|error| mistake!("cannot read {name}: {error}"))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    require!(size <= limit, "{name} has {} MB, over the limit of {} MB", size.div_ceil(1 << 20), limit >> 20);
    read_up_to(file, limit).map_err(|error| error.within(name))
}

/// All of a stream, whose size is only known by reading it.
pub fn read_up_to(stream: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream
        .take(limit.saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(|error| mistake!("cannot read it: {error}"))?;
    require!(bytes.len() as u64 <= limit, "it is over the limit of {} MB", limit >> 20);
    Ok(bytes)
}

/// UTF-8, or whatever a byte-order mark says, as text without the mark. It refuses anything else.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    require!(!malformed && !text.contains('\0'), "this is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_stream_is_refused_at_the_limit() {
        assert_eq!(read_up_to(std::io::repeat(b'a'), 1 << 20), Err(mistake!("it is over the limit of 1 MB")));
        assert_eq!(read_up_to(&b"ab"[..], 2).unwrap(), b"ab");
    }

    #[test]
    fn only_an_unfinished_last_character_is_left_out() {
        let text = "a猫🌊".as_bytes();
        let kept: Vec<usize> = (0..=text.len()).map(|len| complete_text(&text[..len]).len()).collect();
        assert_eq!(kept, [0, 1, 1, 1, 4, 4, 4, 4, 8]);
        assert_eq!(complete_text(b"a\x80"), b"a\x80");
    }
}
