//! What a loaded model was made from: its files as they then were, and our code.

use std::path::PathBuf;
use std::time::SystemTime;

use rayon::prelude::*;
use unloop_core::{Provenance, Result, failure, source_digest};
use xxhash_rust::xxh3::xxh3_128;

use crate::weights::map_file;

static SOURCE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");

/// The files that decide a model's logits. Hashing them takes time, so that waits until someone asks.
pub struct Origin {
    files: Vec<PathBuf>,
    stamps: Vec<Option<(u64, SystemTime)>>,
}

impl Origin {
    /// Call this before reading them.
    pub fn new(files: Vec<PathBuf>) -> Self {
        Self { stamps: stamps(&files), files }
    }

    pub fn provenance(&self, kernels: String) -> Result<Provenance> {
        let mut digests = Vec::new();
        for path in &self.files {
            let file = map_file(path)?;
            for stretch in file.bytes().chunks(64 << 20) {
                digests.par_extend(
                    stretch.par_chunks(4 << 20).flat_map_iter(|chunk| xxh3_128(chunk).to_le_bytes()),
                );
                file.release();
            }
        }
        if stamps(&self.files) != self.stamps {
            return Err(failure!("its files changed as it was loaded; run again once they are written"));
        }
        let facts = [
            ("digest", format!("{:032x}", xxh3_128(&digests))),
            ("kernels", kernels),
            ("code", source_digest(&[&SOURCE, &unloop_kernels::SOURCE])),
        ];
        Ok(facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

fn stamps(files: &[PathBuf]) -> Vec<Option<(u64, SystemTime)>> {
    let stamp =
        |file: &PathBuf| file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok();
    files.iter().map(stamp).collect()
}

#[test]
fn files_that_changed_after_loading_are_not_taken_for_the_model() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "old").unwrap();
    let origin = Origin::new(vec![file.path().to_owned()]);
    assert!(origin.provenance(String::new()).is_ok());
    std::fs::write(&file, "newer").unwrap();
    assert!(origin.provenance(String::new()).unwrap_err().to_string().contains("changed"));
}
