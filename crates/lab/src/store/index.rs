//! Where in the store each generation is. Only this is held in memory, not the texts.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Deserialize;
use unloop_core::{Finish, Result, failure};

use super::{Log, Record, StoredPlan, io_failure, read_lines};

/// How well a line serves its key. The first of the best is the one that counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Standing {
    Failed,
    /// Another machine's, which only a sharded run takes in.
    OtherKernels,
    Made,
}

#[derive(Clone, Copy)]
struct Location {
    file: u32,
    len: u32,
    offset: u64,
    standing: Standing,
}

pub struct Index {
    files: Vec<PathBuf>,
    locations: HashMap<u128, Location>,
}

impl Index {
    pub fn scan(run: &Path, plan: &StoredPlan) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            key: String,
            finish: Finish,
            #[serde(default)]
            kernels: String,
        }

        // A reference has no kernels.
        let own: HashSet<&str> =
            (0..plan.models.len()).map(|model| plan.kernels(model)).chain([""]).collect();
        let files = Log::Generations.files(run)?;
        let mut locations = HashMap::<u128, Location>::default();
        for (file, path) in (0..).zip(&files) {
            read_lines(path, |offset, line, head: Option<Head>| {
                let Some(Head { key, finish, kernels }) = head else { return Ok(()) };
                let Ok(key) = u128::from_str_radix(&key, 16) else { return Ok(()) };
                let is_own = own.contains(&*kernels);
                if !is_own && plan.shards.is_none() {
                    return Ok(());
                }
                let standing = if finish == Finish::Error {
                    Standing::Failed
                } else if is_own {
                    Standing::Made
                } else {
                    Standing::OtherKernels
                };
                // Of failures, the latest says what is wrong now.
                if locations
                    .get(&key)
                    .is_none_or(|known| known.standing < standing || known.standing == Standing::Failed)
                {
                    locations.insert(key, Location { file, len: line.len() as u32, offset, standing });
                }
                Ok(())
            })?;
        }
        Ok(Self { files, locations })
    }

    pub(super) fn standing(&self, key: u128) -> Option<Standing> {
        self.locations.get(&key).map(|location| location.standing)
    }

    /// Whether the generation need not be made. A run reuses only what its own kernels made.
    pub fn has(&self, key: u128) -> bool {
        self.standing(key) == Some(Standing::Made)
    }

    /// The records under these keys, which must all be in the store.
    pub fn read(&self, keys: &[u128]) -> Result<Vec<Record>> {
        let locations: Vec<Location> = keys.iter().map(|key| self.locations[key]).collect();
        let mut lines = Vec::new();
        // There may be more writers than files can be open.
        for neighbours in locations.chunk_by(|a, b| a.file == b.file) {
            let path = &self.files[neighbours[0].file as usize];
            let mut file = File::open(path).map_err(io_failure(path))?;
            for location in neighbours {
                let mut line = vec![0; location.len as usize];
                file.seek(SeekFrom::Start(location.offset))
                    .and_then(|_| file.read_exact(&mut line))
                    .map_err(io_failure(path))?;
                lines.push((path, line));
            }
        }
        let parse = |(path, line): (&PathBuf, Vec<u8>)| {
            serde_json::from_slice(&line).map_err(|error| {
                failure!("{}: a line is damaged ({error}); remove it to have it made again", path.display())
            })
        };
        lines.into_par_iter().map(parse).collect()
    }
}
