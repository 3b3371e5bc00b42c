//! Decides whether a text ends in a repeat that a reader would mind.

use bstr::ByteSlice;
use unloop_core::TailMatch;

use crate::prelude::*;

/// Names and quotations are rightly taken from the prompt. A copy this long seldom is.
const LONGEST_QUOTATION: usize = 24;
/// A loop is a stretch that comes twice in a row, and covers at least this many tokens the second time.
const SHORTEST_LOOP: usize = 8;
/// Case, spacing and punctuation aside, a repeat needs this many bytes of letters for each token of `min_length`.
const LETTERS_IN_A_TOKEN: f64 = 5.5;
/// How many bytes back such a repeat is looked for.
const LOOSE_WINDOW: usize = 2048;

pub struct Repeat {
    /// It runs from this position to the end.
    pub start: usize,
    pub is_loop: bool,
}

pub fn find(path: &Path, scope: &Scope, min_length: usize) -> Option<Repeat> {
    let (len, output) = (path.len(), path.output().len());
    if path.vocabulary().is_special(path.tokens()[len - 1]) {
        return None;
    }
    let strict = path.scope(if *scope == Scope::All { &Scope::Output } else { scope });
    let is_loop = |found: &TailMatch| found.len.min(output) >= (len - 1 - found.end).max(SHORTEST_LOOP);
    let counted = |found: &TailMatch| match strict.contains(&found.end) {
        _ if is_loop(found) => Some(found.len),
        true => Some(found.len.min(found.end + 1 - strict.start)).filter(|&len| len >= min_length),
        false => {
            // A chat's names and topics carry over, but the assistant has little cause to quote itself.
            let shortest = if path.is_earlier_reply(found.end) { 2 * min_length } else { LONGEST_QUOTATION };
            let is_counted = *scope == Scope::All && found.len.min(output) >= shortest;
            (is_counted && !prompt_began(path, len - found.len)).then_some(found.len.min(output))
        }
    };
    let matches = path.tail_matches(0..len);
    let is_loop = matches.iter().any(is_loop);
    if !is_loop && *scope == Scope::All && follows_pattern(path, &matches, min_length) {
        return None;
    }
    let exact = matches.iter().filter_map(counted).max().map(|longest| len - longest);
    // Labels and punctuation have to recur, but a long run of punctuation is a loop that wobbles.
    let is_wobble =
        |start: usize| len - start >= SHORTEST_LOOP && (start..len).all(|at| is_separator(path, at));
    let exact =
        exact.filter(|&start| is_loop || is_wobble(start) || (start..len).any(|at| is_prose(path, at)));
    let loose = (strict.end == len).then(|| loose_start(path, min_length)).flatten();
    Some(Repeat { start: exact.into_iter().chain(loose).min()?, is_loop })
}

fn is_separator(path: &Path, position: usize) -> bool {
    path.vocabulary().is_separator(path.tokens()[position])
}

/// Whether a copy from `start` on holds a word of the prompt. Punctuation and a chat's template ask for no copy.
fn prompt_began(path: &Path, start: usize) -> bool {
    (start..path.prompt_len()).any(|at| !path.is_template(at) && !is_separator(path, at))
}

/// Whether the prompt itself repeats the newest tokens, as a table or a refrain does.
fn follows_pattern(path: &Path, matches: &[TailMatch], min_length: usize) -> bool {
    let is_given = |position: usize| position < path.prompt_len() && !path.is_earlier_reply(position);
    // A stock phrase in it does not excuse a long copy.
    let is_long = matches.iter().any(|found| found.len >= LONGEST_QUOTATION);
    let needed = if is_long { LONGEST_QUOTATION } else { min_length };
    matches.iter().filter(|found| found.len >= needed && is_given(found.end)).count() >= 2
}

/// Whether a word starts here that does not open its line, as a speaker's label does.
fn is_prose(path: &Path, position: usize) -> bool {
    let opens_line = || {
        let before = path.text()[..path.offset(position)].iter().rfind(|byte| !matches!(byte, b' ' | b'\t'));
        before.is_none_or(|&byte| byte == b'\n') || path.text_of(position..position + 1).starts_with(b"\n")
    };
    path.is_boundary(position) && !is_separator(path, position) && !opens_line()
}

/// The start of a repeat of the output's letters alone, which is how a model gets round an exact matcher.
fn loose_start(path: &Path, min_length: usize) -> Option<usize> {
    let from = path.text().len().saturating_sub(LOOSE_WINDOW).max(path.offset(path.prompt_len()));
    let (mut letters, mut offsets) = (String::new(), Vec::new());
    for (offset, _, character) in path.text()[from..].char_indices().filter(|(.., c)| c.is_alphanumeric()) {
        letters.extend(character.to_lowercase());
        offsets.resize(letters.len(), from + offset);
    }
    let letters = letters.as_bytes();
    let start = letters.len().checked_sub((LETTERS_IN_A_TOKEN * min_length as f64) as usize)?;
    let earlier = letters[..letters.len() - 1].rfind(&letters[start..])?;
    let pairs = letters[..earlier].iter().rev().zip(letters[..start].iter().rev());
    Some(path.position(offsets[start - pairs.take_while(|(a, b)| a == b).count()]))
}
