//! Where a chat's messages lie in its prompt.
//!
//! A template may trim a message, strip its thinking or quote it, so its text cannot be searched for.
//! Instead the chat is rendered again with marks in each message, and the marks that survive show where it went.

use std::ops::Range;

use bstr::ByteSlice;

use crate::error::Result;
use crate::text::{Message, Token, Vocabulary};

/// Marks are characters of the private-use planes, one for each message.
const FIRST_MARK: u32 = 0xf_0000;

/// For each message, the bytes of `rendered` that came from it.
pub fn of_messages(
    rendered: &str,
    messages: &[Message],
    render: impl Fn(&[Message]) -> Result<String>,
) -> Vec<Range<usize>> {
    let mark_message = |(mark, message): (u32, &Message)| {
        let content = with_marks(&message.content, char::from_u32(mark).unwrap_or(char::MAX));
        Message { content, ..message.clone() }
    };
    let marked: Vec<_> = (FIRST_MARK..).zip(messages).map(mark_message).collect();
    let (mut unmarked, mut spans) = (String::new(), vec![None; messages.len()]);
    for character in render(&marked).unwrap_or_default().chars() {
        match u32::from(character).checked_sub(FIRST_MARK).and_then(|index| spans.get_mut(index as usize)) {
            Some(span) => span.get_or_insert(unmarked.len()..0).end = unmarked.len(),
            None => unmarked.push(character),
        }
    }

    // Should the marks have changed what the template does, the part that differs counts as the message's.
    let common_len = |a: &mut dyn Iterator<Item = u8>, b: &mut dyn Iterator<Item = u8>| {
        a.zip(b).take_while(|(a, b)| a == b).count()
    };
    let head = common_len(&mut rendered.bytes(), &mut unmarked.bytes());
    let tail = common_len(&mut rendered.bytes().skip(head).rev(), &mut unmarked.bytes().skip(head).rev());
    let place = |offset: usize, otherwise: usize| match unmarked.len() - offset {
        _ if offset <= head => offset,
        from_end if from_end <= tail => rendered.len() - from_end,
        _ => otherwise,
    };
    let in_rendered = |span: Range<usize>| place(span.start, head)..place(span.end, rendered.len() - tail);
    spans.into_iter().map(|span| span.map_or(0..0, in_rendered)).collect()
}

/// Marks both ends of each stretch between tags, such as `</think>`, which are left as templates look for them.
fn with_marks(content: &str, mark: char) -> String {
    let mut marked = String::new();
    let mut rest = content;
    while !rest.is_empty() {
        let tag = next_tag(rest).unwrap_or(rest.len()..rest.len());
        let stretch = &rest[..tag.start];
        let (inner, leading) = (stretch.trim(), stretch.len() - stretch.trim_start().len());
        if inner.is_empty() {
            marked.push_str(stretch);
        } else {
            marked.push_str(&format!(
                "{}{mark}{inner}{mark}{}",
                &stretch[..leading],
                &stretch[leading + inner.len()..]
            ));
        }
        marked.push_str(&rest[tag.clone()]);
        rest = &rest[tag.end..];
    }
    marked
}

/// A word in angle or square brackets.
fn next_tag(text: &str) -> Option<Range<usize>> {
    text.match_indices(['<', '[']).find_map(|(start, _)| {
        let name = &text[start + 1..];
        let len = name.find(|c: char| !c.is_ascii_alphabetic() && !"/|_:".contains(c))?;
        name[len..].starts_with(['>', ']']).then_some(start..start + len + 2)
    })
}

/// The offset in `text` where each of its tokens starts. A tokenizer may have added a space, dropped some or normalised a character.
pub fn token_starts(vocabulary: &Vocabulary, tokens: &[Token], text: &str) -> Vec<usize> {
    const MOST_SKIPPED: usize = 16;
    let (text, mut cursor) = (text.as_bytes(), 0);
    let start = |&token: &Token| {
        let (start, rest, piece) = (cursor, &text[cursor..], vocabulary.bytes(token));
        let piece = if rest.starts_with(piece) { piece } else { piece.trim_ascii_start() };
        let reach = if vocabulary.is_special(token) {
            rest.len()
        } else {
            rest.len().min(piece.len() + MOST_SKIPPED)
        };
        let Some(skipped) = rest[..reach].find(piece) else { return start };
        cursor += skipped + piece.len();
        start + skipped
    };
    tokens.iter().map(start).collect()
}

/// The positions of the tokens that hold any of these bytes.
pub fn positions(starts: &[usize], bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() {
        return 0..0;
    }
    let first = starts.partition_point(|&start| start <= bytes.start).saturating_sub(1);
    first..starts.partition_point(|&start| start < bytes.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(contents: &[&str], template: impl Fn(&str) -> String) -> Vec<String> {
        let messages: Vec<_> = contents.iter().map(|content| Message::new("user", content)).collect();
        let render = |messages: &[Message]| {
            Ok(messages
                .iter()
                .map(|message| format!("user: {}\n", template(&message.content)))
                .collect::<String>()
                + "assistant:")
        };
        let rendered = render(&messages).unwrap();
        let show = |span: Range<usize>| format!("{}@{}", &rendered[span.clone()], span.start);
        of_messages(&rendered, &messages, render).into_iter().map(show).collect()
    }

    #[test]
    fn a_message_is_found_whatever_the_template_does_to_it() {
        assert_eq!(found(&[" a ", "a"], |text| text.trim().into()), ["a@6", "a@14"]);
        let strip = |text: &str| text.rsplit("</think>").next().unwrap().trim().into();
        assert_eq!(
            found(&["<think>Hm.</think>\n\nIt is <b>so</b>.", "<think>x</think>"], strip),
            ["It is <b>so</b>.@6", "@0"]
        );
        assert_eq!(found(&["Say \"so\""], |text| text.replace('"', "\\\"")), ["Say \\\"so\\\"@6"]);
        // The marks change this template's course.
        let command = |text: &str| text.strip_prefix("/loud ").map_or(text.to_owned(), str::to_uppercase);
        assert_eq!(found(&["Hi", "/loud no", "Bye"], command), ["Hi@6", "NO@15", "Bye@24"]);
    }
}
