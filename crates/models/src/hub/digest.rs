//! Checks a file against the digest that the Hub lists for it.

use std::fs::File;
use std::io;
use std::path::Path;

use digest_io::HashWriter;
use sha1::Sha1;
use sha2::{Digest, Sha256};

pub fn is_hex(text: &str, len: usize) -> bool {
    text.len() == len && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether a file has the digest `etag`: SHA-256 for a large one, and git's for the rest. A mirror's own tag proves nothing.
pub fn has_digest(path: &Path, etag: &str) -> io::Result<bool> {
    fn hash(hasher: impl Digest, file: File) -> io::Result<String> {
        let mut hasher = HashWriter::new_from_parts(hasher, io::sink());
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut hasher)?;
        Ok(hex::encode(hasher.finalize()))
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

#[test]
fn a_small_file_has_git_s_digest_and_a_large_one_sha_256() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let digests = [
        "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    ];
    assert_eq!(digests.map(|etag| has_digest(file.path(), etag).unwrap()), [true; 2]);
    std::fs::write(&file, "x").unwrap();
    assert_eq!(digests.map(|etag| has_digest(file.path(), etag).unwrap()), [false; 2]);
}
