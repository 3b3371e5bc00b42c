//! How values and paths are written for people to read.

use std::path::PathBuf;

/// A value as people write it: text without its quotation marks.
pub fn plain(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The end of each path, with just enough of its folders to tell it from the others: what a report may show of it.
pub fn short_names(paths: &[PathBuf]) -> Vec<String> {
    let name = |path: &PathBuf| {
        let parts: Vec<_> = path.components().collect();
        let ends = (0..parts.len()).rev().map(|start| parts[start..].iter().collect::<PathBuf>());
        let mut unique = ends.filter(|end| paths.iter().all(|other| other == path || !other.ends_with(end)));
        unique.next().unwrap_or(path.clone()).display().to_string()
    };
    paths.iter().map(name).collect()
}
