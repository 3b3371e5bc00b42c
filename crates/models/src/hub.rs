//! Files from the Hugging Face Hub, through the cache that its Python library also uses.

use std::path::PathBuf;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoType, RepoTypeDataset, split_id};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use unloop_core::{Error, Result, failure, mistake};

pub struct Repository<T: RepoType> {
    repository: HFRepositorySync<T>,
    pub revision: String,
}

impl<T: RepoType> Repository<T> {
    /// From `OWNER/NAME`, or `OWNER/NAME@REVISION`.
    pub fn new(kind: T, name: &str) -> Result<Self> {
        let (name, revision) = name.split_once('@').unwrap_or((name, "main"));
        let (owner, name) = split_id(name);
        let client = HFClient::builder().retry_max_attempts(2).build_sync().map_err(describe)?;
        Ok(Self { repository: client.repository(kind, owner, name), revision: revision.to_owned() })
    }

    fn request(&self, file: &str, local_files_only: bool) -> Result<PathBuf, HFError> {
        let request = self.repository.download_file().filename(file).revision(&self.revision);
        request
            .local_files_only(local_files_only)
            .maybe_progress((!local_files_only).then(|| Download::new(file)))
            .send()
    }

    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        self.request(file, true).ok()
    }

    /// `None` if the repository has no such file. What is cached is used as it is, so that a cached
    /// model works offline and does not change under a study.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()));
        let found = match self.request(file, true) {
            Err(HFError::LocalEntryNotFound { .. }) if !offline => self.request(file, false),
            cached => cached,
        };
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(describe(error)),
        }
    }
}

fn describe(error: HFError) -> Error {
    match error {
        HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
            mistake!(
                "the Hub has nothing by this name that you may read; check the spelling, and if it is gated or private, set HF_TOKEN"
            )
        }
        HFError::RevisionNotFound { revision, .. } => mistake!("the Hub has no revision `{revision}` of it"),
        HFError::LocalEntryNotFound { path } => {
            failure!("{path} is not cached, and HF_HUB_OFFLINE forbids a download")
        }
        HFError::Request { source, .. } => {
            let cause =
                std::iter::successors(Some(&source as &dyn std::error::Error), |error| error.source()).last();
            failure!(
                "it is not cached, and the Hub cannot be reached ({}); check the network",
                cause.unwrap_or(&source)
            )
        }
        other => failure!("the download failed: {other}"),
    }
}

/// The local copy of `hf://datasets/OWNER/NAME/PATH`. The name may end in `@REVISION`.
pub fn fetch_dataset(url: &str) -> Result<PathBuf> {
    let parts = url.strip_prefix("hf://datasets/").map(|rest| rest.splitn(3, '/').collect::<Vec<_>>());
    let fetched = match parts.as_deref() {
        Some([owner, name, path]) if !path.split('/').any(|part| part.is_empty() || part == "..") => {
            let file =
                Repository::new(RepoTypeDataset, &format!("{owner}/{name}")).and_then(|hub| hub.fetch(path));
            file.and_then(|file| {
                file.ok_or_else(|| mistake!("the Hub has no such dataset or file; check the spelling"))
            })
        }
        _ => Err(mistake!("write it as hf://datasets/OWNER/NAME/PATH")),
    };
    fetched.map_err(|error| error.within(url))
}

struct Download(ProgressBar);

impl Download {
    fn new(file: &str) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
            .expect("a valid template");
        Self(
            ProgressBar::no_length()
                .with_style(style)
                .with_message(file.to_owned())
                .with_finish(ProgressFinish::AndClear),
        )
    }
}

impl ProgressHandler for Download {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => (*bytes_completed, *total_bytes),
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            _ => return,
        };
        self.0.set_length(total);
        self.0.set_position(done);
    }
}
