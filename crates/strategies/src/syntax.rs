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
