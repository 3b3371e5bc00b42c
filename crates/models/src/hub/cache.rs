//! One repository's folder in the Hub's cache. Nothing enters it unchecked, and what others put there is checked once.
//!
//! `blobs/` holds each file under its digest, `snapshots/COMMIT/` links to those, and `refs/` names commits.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use sha1::Sha1;
use sha2::{Digest, Sha256};
use unloop_core::failure;

use super::client::{Fault, Listing};
use super::variable;

pub enum Entry {
    Sound(PathBuf),
    Damaged,
    /// The Hub has said that there is no such file.
    Absent,
    Unknown,
}

pub struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

/// The folder of the Hub's settings.
pub fn home() -> PathBuf {
    let caches = || {
        variable("XDG_CACHE_HOME")
            .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from)
    };
    variable("HF_HOME").map_or_else(|| caches().join("huggingface"), PathBuf::from)
}

fn is_hex(text: &str, len: usize) -> bool {
    text.len() == len && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a file has the digest `etag`: SHA-256 for a large one, and git's for the rest. A mirror's own tag proves nothing.
pub fn has_digest(path: &Path, etag: &str) -> io::Result<bool> {
    fn hash(mut hasher: impl Digest + io::Write, mut file: File) -> io::Result<String> {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut file), &mut hasher)?;
        Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    let file = File::open(path)?;
    if is_hex(etag, 64) {
        Ok(hash(Sha256::new(), file)?.eq_ignore_ascii_case(etag))
    } else if is_hex(etag, 40) {
        let header = format!("blob {}\0", file.metadata()?.len());
        Ok(hash(Sha1::new_with_prefix(header), file)?.eq_ignore_ascii_case(etag))
    } else {
        Ok(true)
    }
}

/// Puts what `make` makes at `path`, in one step for any reader.
fn put(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let draft = draft_of(path);
    make(&draft).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A name that no other process, on any machine, is using.
fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension(format!("{:016x}.incomplete", rand::random::<u64>()))
}

impl Cache {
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

    pub fn look_up(&self, revision: &str, file: &str) -> Entry {
        let Some(commit) = self.commit(revision) else { return Entry::Unknown };
        let path = self.folder.join("snapshots").join(&commit).join(file);
        if path.exists() {
            // A copy in place of a link has lost its digest.
            let is_sound =
                fs::canonicalize(&path).is_ok_and(|blob| !path.is_symlink() || self.is_sound(&blob));
            if is_sound { Entry::Sound(path) } else { Entry::Damaged }
        } else if self.folder.join(".no_exist").join(commit).join(file).exists() {
            Entry::Absent
        } else {
            Entry::Unknown
        }
    }

    /// Only a commit lacks a file for good. The note saves a request, so a cache that cannot take it will do.
    pub fn note_absent(&self, revision: &str, file: &str) {
        if is_hex(revision, 40) {
            let _ =
                put(&self.folder.join(".no_exist").join(revision).join(file), |draft| fs::write(draft, ""));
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
            let _ = put(&seal, |draft| fs::write(draft, state));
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
        let unwritable =
            |error| Fault::Lasting(failure!("cannot write to {}: {error}", self.folder.display()));
        fs::create_dir_all(self.folder.join("blobs")).map_err(unwritable)?;

        // Other shards wait here for as long as the download takes. Where nothing can be locked, each fetches its own copy.
        let lock = fs::create_dir_all(&self.locks)
            .and_then(|()| File::create(self.locks.join(format!("{}.lock", listing.etag))));
        let is_locked = lock.as_ref().is_ok_and(|lock| lock.lock().is_ok());
        if !self.is_sound(&blob) {
            // The next download under the lock overwrites what a killed one left.
            let draft =
                if is_locked { blob.with_added_extension("unloop.incomplete") } else { draft_of(&blob) };
            download(&draft).inspect_err(|_| drop(fs::remove_file(&draft)))?;
            let (seal, state) =
                fs::rename(&draft, &blob).and_then(|()| self.seal(&blob)).map_err(unwritable)?;
            put(&seal, |draft| fs::write(draft, state)).map_err(unwritable)?;
        }

        let path = self.folder.join("snapshots").join(&listing.commit).join(file);
        let target = format!("{}blobs/{}", "../".repeat(2 + file.matches('/').count()), listing.etag);
        put(&path, |draft| link(&target, draft).or_else(|_| fs::copy(&blob, draft).map(drop)))
            .map_err(unwritable)?;
        if revision != listing.commit {
            put(&self.folder.join("refs").join(revision), |draft| fs::write(draft, &listing.commit))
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

#[test]
fn a_small_file_has_git_s_digest_and_a_large_one_sha_256() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let digests = [
        "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    ];
    assert_eq!(digests.map(|etag| has_digest(file.path(), etag).unwrap()), [true; 2]);
    fs::write(&file, "x").unwrap();
    assert_eq!(digests.map(|etag| has_digest(file.path(), etag).unwrap()), [false; 2]);
}
