//! Splitting, quoting and escapes in `name:key=value`.

/// Splits at each `separator` that is not escaped, and leaves the escapes in.
pub(crate) fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut escaped = false;
    text.split(move |character| {
        let splits = character == separator && !escaped;
        escaped = character == '\\' && !escaped;
        splits
    })
}

/// Splits a spec at its colons, but for those that are escaped or inside a value that is a JSON object.
pub(crate) fn split_spec(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    loop {
        let plain = split(text, ':').next().unwrap_or_default();
        let start = if plain.starts_with('{') { 0 } else { plain.find('=').map_or(0, |at| at + 1) };
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<serde_json::Value>();
        let is_object = matches!(values.next(), Some(Ok(value)) if value.is_object());
        let after = if is_object { start + values.byte_offset() } else { 0 };
        let end = after + split(&text[after..], ':').next().unwrap_or_default().len();
        pieces.push(&text[..end]);
        match text.get(end + 1..) {
            Some(rest) => text = rest,
            None => return pieces,
        }
    }
}

/// What a pair of quotation marks holds, if they are round all of `text` and no other is inside.
pub(crate) fn unquoted(text: &str) -> Option<&str> {
    let inside = |(open, close)| {
        text.strip_prefix(open)?.strip_suffix(close).filter(|inside: &&str| !inside.contains(close))
    };
    [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find_map(inside)
}

/// Any other backslash stays, for the sake of regexes.
pub(crate) fn unescape(text: &str) -> String {
    let plain = |part: &str| part.replace("\\n", "\n").replace("\\:", ":").replace("\\,", ",");
    text.split("\\\\").map(plain).collect::<Vec<_>>().join("\\")
}
