//! Splitting a run between machines.

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unloop_core::{Error, Result, mistake};

/// One of `count` parts of a run, numbered from 1. A prompt's arms and seeds stay together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// Which part this is, from 1.
    pub index: usize,
    /// How many parts there are.
    pub count: usize,
}

impl Shard {
    const MOST: usize = 100_000;

    pub(crate) fn has(self, conversation: usize) -> bool {
        conversation % self.count + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        let shard =
            shard.filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= Self::MOST);
        shard.ok_or_else(|| mistake!("write a shard as I/N, from 1/N to N/N, with N up to {}", Self::MOST))
    }
}

impl Display for Shard {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}
