//! Files from the Hugging Face Hub, through the cache that its Python library also uses.

mod cache;
mod client;
mod digest;

use std::path::PathBuf;

use unloop_core::{Error, Result, failure, mistake, require};

use self::cache::{CacheEntry, HubCache};
use self::client::{Client, Fault};
use crate::environment::{caches, variable};

#[derive(Clone, Copy)]
pub enum RepositoryKind {
    Model,
    Dataset,
}

pub struct Repository {
    /// The start of a file's address, in parts.
    address: Vec<String>,
    cache: HubCache,
    pub revision: String,
}

/// The folder of the Hub's settings.
fn home() -> PathBuf {
    variable("HF_HOME").map_or_else(|| caches().join("huggingface"), PathBuf::from)
}

/// Whether a path from outside can be put under a folder of ours.
fn is_safe_path(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\\'))
}

impl Repository {
    /// `id` is `OWNER/NAME`.
    pub fn new(kind: RepositoryKind, id: &str, revision: &str) -> Result<Self> {
        require!(is_safe_path(id) && is_safe_path(revision), "`{id}@{revision}` cannot be a name on the Hub");
        let (folder, prefix) = match kind {
            RepositoryKind::Model => ("models", None),
            RepositoryKind::Dataset => ("datasets", Some("datasets")),
        };
        Ok(Self {
            address: prefix.into_iter().chain(id.split('/')).map(str::to_owned).collect(),
            cache: HubCache::new(&format!("{folder}--{}", id.replace('/', "--"))),
            revision: revision.to_owned(),
        })
    }

    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        if let CacheEntry::Sound(path) = self.cache.look_up(&self.revision, file) { Some(path) } else { None }
    }

    /// `None` if the repository has no such file. What is cached and sound is used without asking the Hub,
    /// so that a cached model works offline and does not change under a study.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        self.fetch_or(file, Err)
    }

    /// For a file that few repositories have, and that other programs may not have looked for when they
    /// filled the cache: with no Hub to ask, it is taken to be absent.
    pub fn fetch_if_reachable(&self, file: &str) -> Result<Option<PathBuf>> {
        self.fetch_or(file, |_| Ok(None))
    }

    fn fetch_or(
        &self,
        file: &str,
        if_unreachable: fn(Error) -> Result<Option<PathBuf>>,
    ) -> Result<Option<PathBuf>> {
        require!(is_safe_path(file), "`{file}` cannot be a file on the Hub");
        let is_damaged = match self.cache.look_up(&self.revision, file) {
            CacheEntry::Sound(path) => return Ok(Some(path)),
            CacheEntry::Absent => return Ok(None),
            CacheEntry::Damaged => true,
            CacheEntry::Unknown => false,
        };
        let state = if is_damaged { "is damaged in the cache" } else { "is not cached" };
        let is_offline = variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()));
        let fetched = if is_offline {
            Err(Fault::Unreachable("HF_HUB_OFFLINE forbids a download".to_owned()))
        } else {
            self.download(file)
        };
        match fetched {
            Ok(path) => Ok(path),
            Err(Fault::Unreachable(cause)) if !is_damaged => {
                if_unreachable(failure!("{file} {state}, and {cause}"))
            }
            Err(Fault::Unreachable(cause) | Fault::Transient { cause, .. }) => {
                Err(failure!("{file} {state}, and {cause}"))
            }
            // A gated model stays usable from the cache once its token has gone.
            Err(Fault::Permanent(error)) if error.is_mistake() && !is_damaged => if_unreachable(error),
            Err(Fault::Permanent(error)) => Err(error),
        }
    }

    fn download(&self, file: &str) -> Result<Option<PathBuf>, Fault> {
        let address =
            self.address.iter().map(String::as_str).chain(["resolve", &self.revision]).chain(file.split('/'));
        let client = Client::new(address)?;
        let Some(listing) = client.list()? else {
            self.cache.note_absent(&self.revision, file);
            return Ok(None);
        };
        let path = self
            .cache
            .add(&self.revision, file, &listing, |temporary| client.download(file, &listing, temporary))?;
        Ok(Some(path))
    }
}

/// The local copy of `hf://datasets/OWNER/NAME/PATH`. The name may end in `@REVISION`.
pub fn fetch_dataset(url: &str) -> Result<PathBuf> {
    let fetch = || {
        let (id, revision, path) =
            parse_dataset(url).ok_or_else(|| mistake!("write it as hf://datasets/OWNER/NAME/PATH"))?;
        let file = Repository::new(RepositoryKind::Dataset, &id, &revision)?.fetch(&path)?;
        file.ok_or_else(|| mistake!("the Hub has no such dataset or file; check the spelling"))
    };
    fetch().map_err(|error: Error| error.within(url))
}

/// The repository, the revision and the path. The Hub's own revisions have slashes in them.
fn parse_dataset(url: &str) -> Option<(String, String, String)> {
    let (owner, rest) = url.strip_prefix("hf://datasets/")?.split_once('/')?;
    let (name, mut path) = rest.split_once('/')?;
    let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
    let revision = match (revision, &path.splitn(3, '/').collect::<Vec<_>>()[..]) {
        ("~parquet", _) => "refs/convert/parquet".to_owned(),
        ("refs", &[kind @ ("convert" | "pr"), which, rest]) => {
            path = rest;
            format!("refs/{kind}/{which}")
        }
        _ => revision.replace("%2F", "/").replace("%2f", "/"),
    };
    Some((format!("{owner}/{name}"), revision, path.to_owned()))
}

#[test]
fn a_revision_may_have_slashes() {
    let parse =
        |revision: &str| parse_dataset(&format!("hf://datasets/o/n{revision}/main/0.parquet")).unwrap();
    for revision in ["@refs/convert/parquet", "@refs%2Fconvert%2Fparquet", "@~parquet"] {
        assert_eq!(parse(revision), ("o/n".into(), "refs/convert/parquet".into(), "main/0.parquet".into()));
    }
    assert_eq!([parse("").1, parse("@v1").1, parse("@refs/pr/7").1], ["main", "v1", "refs/pr/7"]);
}
