//! Names the code that a crate was built from, so that a run notices an edit to it.

use include_dir::{Dir, DirEntry};
use xxhash_rust::xxh3::Xxh3;

/// This crate's source files.
pub static SOURCE: Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");

/// A hash of every Rust file in the folders.
pub fn source_digest(folders: &[&Dir]) -> String {
    fn add(hasher: &mut Xxh3, folder: &Dir) {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => add(hasher, inner),
                // An editor's own files come and go.
                DirEntry::File(file) if file.path().extension().is_some_and(|end| end == "rs") => {
                    hasher.update(file.contents())
                }
                DirEntry::File(_) => {}
            }
        }
    }

    let mut hasher = Xxh3::new();
    for folder in folders {
        add(&mut hasher, folder);
    }
    format!("{:032x}", hasher.digest128())
}

#[test]
fn an_edit_in_any_folder_changes_the_digest() {
    use include_dir::File;
    let digest = |name, code: &'static [u8]| {
        let files = [DirEntry::File(File::new(name, code))];
        source_digest(&[&Dir::new("", &[DirEntry::Dir(Dir::new("inner", &files))])])
    };
    assert_ne!(digest("inner/a.rs", b"1"), digest("inner/a.rs", b"2"));
    assert_eq!(digest("inner/a.rs~", b"1"), digest("inner/a.rs~", b"2"));
    assert!(SOURCE.contains("search/controller.rs") && SOURCE.contains("scheduler/pass.rs"));
}
