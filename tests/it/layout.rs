//! The source stays easy to find one's way in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::{ROOT, files_under};

fn sources(folder: &str) -> impl Iterator<Item = (String, String)> {
    let files = files_under(&Path::new(ROOT).join(folder)).into_iter();
    let texts = files.map(|(path, bytes)| (path.display().to_string(), String::from_utf8(bytes)));
    texts.filter(|(path, _)| path.ends_with(".rs")).map(|(path, text)| (path, text.unwrap()))
}

fn source_folders() -> Vec<String> {
    let crates = Path::new(ROOT).join("crates").read_dir().unwrap().flatten();
    crates.map(|entry| format!("crates/{}/src", entry.file_name().display())).collect()
}

#[test]
fn every_file_opens_by_saying_what_it_is_for() {
    let mut bare = Vec::new();
    for folder in source_folders() {
        let files = sources(&folder).filter(|(_, text)| !text.starts_with("//! "));
        bare.extend(files.map(|(path, _)| format!("{folder}/{path}")));
    }
    assert_eq!(bare, [""; 0]);
}

/// For each module at the top of a crate, the others that it names outside its tests.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (path, text) in sources(folder).filter(|(path, _)| !path.ends_with("tests.rs")) {
        let module = path.split(['/', '.']).next().unwrap().to_owned();
        let lines = text.lines().take_while(|line| !["#[cfg(test)]", "#[test]"].contains(line));
        let code = lines.filter(|line| !line.trim_start().starts_with("//") && !line.contains("$crate"));
        let paths = code.flat_map(|line| line.split("crate::").skip(1));
        let named = paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next());
        imports
            .entry(module.clone())
            .or_default()
            .extend(named.filter(|name| *name != module).map(String::from));
    }
    imports
}

#[test]
fn no_modules_import_each_other() {
    for folder in source_folders() {
        // What is left, once every module that needs none of the rest is taken away, has a cycle.
        let mut left = imports(&folder);
        let is_leaf = |left: &BTreeMap<String, BTreeSet<String>>, name: &String| {
            left[name].iter().all(|other| !left.contains_key(other))
        };
        while let Some(leaf) = left.keys().find(|name| is_leaf(&left, name)).cloned() {
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "{folder}: {left:#?}");
    }
}
