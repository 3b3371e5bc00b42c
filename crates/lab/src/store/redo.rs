//! `--redo` begins a new round for an arm. The round is part of the arm's key, so nothing older can return.
//!
//! Each request leaves an empty file in `store/redo/`, named `FINGERPRINT.ROUND.SHARD.SHARDS`. The shards of
//! one redo, whenever each starts, must all land in the same round.

use std::path::Path;

use unloop_core::Result;

use super::lines::files_in;
use super::{Folder, Shard};

const REDO: &str = "store/redo";

struct RedoRequest {
    fingerprint: String,
    round: u64,
    shard: Shard,
}

impl RedoRequest {
    fn parse(path: &Path) -> Option<Self> {
        let [fingerprint, round, index, count] =
            path.file_name()?.to_str()?.split('.').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let shard = Shard { index: index.parse().ok()?, count: count.parse().ok()? };
        Some(Self { fingerprint: fingerprint.to_owned(), round: round.parse().ok()?, shard })
    }
}

pub struct Rounds {
    requests: Vec<RedoRequest>,
    /// How many of them the folder has already.
    stored: usize,
}

impl Rounds {
    pub fn read(run: &Path) -> Result<Self> {
        let requests: Vec<_> =
            files_in(&run.join(REDO))?.iter().filter_map(|path| RedoRequest::parse(path)).collect();
        Ok(Self { stored: requests.len(), requests })
    }

    fn of<'a>(&'a self, fingerprint: &'a str) -> impl Iterator<Item = &'a RedoRequest> {
        self.requests.iter().filter(move |request| request.fingerprint == fingerprint)
    }

    /// The arm's round, from 0.
    pub fn current(&self, fingerprint: &str) -> u64 {
        self.of(fingerprint).map(|request| request.round).max().unwrap_or(0)
    }

    /// A shard joins the round that its fellows have begun, unless it is in it already.
    pub fn redo(&mut self, fingerprint: &str, shard: Option<Shard>) {
        let current = self.current(fingerprint);
        let shard = shard.unwrap_or(Shard { index: 1, count: 1 });
        let is_fellow = |request: &RedoRequest| request.shard.count == shard.count && request.shard != shard;
        let joins =
            current > 0 && self.of(fingerprint).filter(|request| request.round == current).all(is_fellow);
        let round = if joins { current } else { current + 1 };
        self.requests.push(RedoRequest { fingerprint: fingerprint.to_owned(), round, shard });
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        for RedoRequest { fingerprint, round, shard } in &self.requests[self.stored..] {
            folder.write(&format!("{REDO}/{fingerprint}.{round}.{}.{}", shard.index, shard.count), "")?;
        }
        Ok(())
    }
}
