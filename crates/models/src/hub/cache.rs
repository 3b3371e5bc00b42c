//! One repository's folder in the Hub's cache. Nothing enters it unchecked, and what others put there is checked once.
//!
//! `blobs/` holds each file under its digest, `snapshots/COMMIT/` links to those, and `refs/` names commits.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use unloop_core::failure;

use super::client::{Fault, Listing};
use super::digest::{has_digest, is_hex};
use super::home;
use crate::environment::variable;

pub enum CacheEntry {
    Sound(PathBuf),
    Damaged,
    /// The Hub has said that there is no such file.
    Absent,
    Unknown,
}

pub struct HubCache {
    folder: PathBuf,
    locks: PathBuf,
}

/// Puts what `make` makes at `path`, in one step for any reader.
fn put_atomically(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let temporary = temporary_path(path);
    make(&temporary)
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// A name that no other process, on any machine, is using.
fn temporary_path(path: &Path) -> PathBuf {
    path.with_added_extension(format!("{:016x}.incomplete", rand::random::<u64>()))
}

impl HubCache {
    pub fn new(repository: &str) -> Self {
        let given = variable("HF_HUB_CACHE").or_else(|| variable("HUGGINGFACE_HUB_CACHE"));
        let root = given.map_or_else(|| home().join("hub"), PathBuf::from);
        Self { folder: root.join(repository), locks: root.join(".locks").join(repository) }
    }

    /// The commit that a revision stood for when it was last fetched.
    fn commit(&self, revision: &str) -> Option<String> {
        let named =
            fs::read_to_string(self.folder.join("refs").join(revision)).unwrap_or(revision.to_owned());
        Some(named.trim().to_owned()).filter(|commit| is_hex(commit, 40))
    }

    pub fn look_up(&self, revision: &str, file: &str) -> CacheEntry {
        let Some(commit) = self.commit(revision) else { return CacheEntry::Unknown };
        let path = self.folder.join("snapshots").join(&commit).join(file);
        if path.exists() {
            // A copy in place of a link has lost its digest.
            let is_sound =
                fs::canonicalize(&path).is_ok_and(|blob| !path.is_symlink() || self.is_sound(&blob));
            if is_sound { CacheEntry::Sound(path) } else { CacheEntry::Damaged }
        } else if self.folder.join(".no_exist").join(commit).join(file).exists() {
            CacheEntry::Absent
        } else {
            CacheEntry::Unknown
        }
    }

    /// Only a commit lacks a file for good. The note saves a request, so a cache that cannot take it will do.
    pub fn note_absent(&self, revision: &str, file: &str) {
        if is_hex(revision, 40) {
            let _ = put_atomically(&self.folder.join(".no_exist").join(revision).join(file), |temporary| {
                fs::write(temporary, "")
            });
        }
    }

    /// The file that says that a blob has been checked, and what it holds while the blob stays as it was.
    fn seal(&self, blob: &Path) -> io::Result<(PathBuf, String)> {
        let metadata = blob.metadata()?;
        let path = self.folder.join(".unloop-checked").join(blob.file_name().unwrap_or_default());
        Ok((path, format!("{} {:?}", metadata.len(), metadata.modified()?)))
    }

    fn is_sound(&self, blob: &Path) -> bool {
        let Ok((seal, state)) = self.seal(blob) else { return false };
        if fs::read_to_string(&seal).is_ok_and(|sealed| sealed == state) {
            return true;
        }
        let is_sound =
            has_digest(blob, &blob.file_name().unwrap_or_default().to_string_lossy()).unwrap_or(false);
        if is_sound {
            let _ = put_atomically(&seal, |temporary| fs::write(temporary, state));
        }
        is_sound
    }

    /// Adds a file. `download` must fill the path that it is given with just what `listing` describes, or fail.
    pub fn add(
        &self,
        revision: &str,
        file: &str,
        listing: &Listing,
        download: impl FnOnce(&Path) -> Result<(), Fault>,
    ) -> Result<PathBuf, Fault> {
        let blob = self.folder.join("blobs").join(&listing.etag);
        let unwritable = |error: io::Error| {
            Fault::Permanent(failure!("cannot write to {}", self.folder.display()).because(error))
        };
        fs::create_dir_all(self.folder.join("blobs")).map_err(unwritable)?;

        // Other shards wait here for as long as the download takes. Where nothing can be locked, each fetches its own copy.
        let lock = fs::create_dir_all(&self.locks)
            .and_then(|()| File::create(self.locks.join(format!("{}.lock", listing.etag))));
        let is_locked = lock.as_ref().is_ok_and(|lock| lock.lock().is_ok());
        if !self.is_sound(&blob) {
            // The next download under the lock overwrites what a killed one left.
            let temporary = if is_locked {
                blob.with_added_extension("unloop.incomplete")
            } else {
                temporary_path(&blob)
            };
            download(&temporary).inspect_err(|_| drop(fs::remove_file(&temporary)))?;
            let (seal, state) =
                fs::rename(&temporary, &blob).and_then(|()| self.seal(&blob)).map_err(unwritable)?;
            put_atomically(&seal, |temporary| fs::write(temporary, state)).map_err(unwritable)?;
        }

        let path = self.folder.join("snapshots").join(&listing.commit).join(file);
        let target = format!("{}blobs/{}", "../".repeat(2 + file.matches('/').count()), listing.etag);
        put_atomically(&path, |temporary| {
            link(&target, temporary).or_else(|_| fs::copy(&blob, temporary).map(drop))
        })
        .map_err(unwritable)?;
        if revision != listing.commit {
            put_atomically(&self.folder.join("refs").join(revision), |temporary| {
                fs::write(temporary, &listing.commit)
            })
            .map_err(unwritable)?;
        }
        Ok(path)
    }
}

#[cfg(unix)]
fn link(target: &str, path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, path)
}

#[cfg(windows)]
fn link(target: &str, path: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target.replace('/', "\\"), path)
}
