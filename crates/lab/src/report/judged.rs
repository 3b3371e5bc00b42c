//! The judge's scores for a run's texts, kept so that none is judged twice.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use unloop_core::{Model, Result, require};

use super::sample::Sample;
use crate::folder::{Folder, JUDGED, read_lines};
use crate::judge::{Judged, judge};
use crate::manifest::Manifest;
use crate::run::shards::judged_files;
use crate::{Host, digest, hex};

/// A line of `judge.jsonl`.
#[derive(Serialize, Deserialize)]
struct Line {
    /// Names the judge and the passage.
    key: String,
    ends: Vec<u32>,
    nll: Vec<f32>,
}

/// Gives each sample its judge's scores. The judge is loaded only if some have not been kept in the
/// run folder, and new ones are added to `cache`.
pub fn attach_scores(
    host: &dyn Host,
    run: &Path,
    cache: Option<&Folder>,
    manifest: &Manifest,
    samples: &mut [Sample],
) -> Result<()> {
    let Some(facts) = &manifest.judge else { return Ok(()) };
    let identity = digest(&(facts.identity(), manifest.settings.precision));
    let keys: Vec<String> = samples.iter().map(|sample| hex(digest(&(identity, sample.passage())))).collect();
    let mut known: HashMap<&str, Option<Arc<Judged>>> = keys.iter().map(|key| (key.as_str(), None)).collect();
    for path in judged_files(run) {
        read_lines(&path, |_, _, line: Option<Line>| {
            if let Some(Line { key, ends, nll }) = line.filter(|line| line.ends.len() == line.nll.len())
                && let Some(slot) = known.get_mut(key.as_str())
            {
                *slot = Some(Arc::new(Judged { ends, nll }));
            }
            Ok(())
        })?;
    }

    let mut seen = HashSet::default();
    let missing: Vec<usize> = (0..keys.len())
        .filter(|&index| known[keys[index].as_str()].is_none() && seen.insert(&keys[index]))
        .collect();
    if !missing.is_empty() {
        let mut model = host.load(&facts.name, manifest.settings.precision)?;
        let digests = [model.provenance()?.get("digest").cloned(), facts.provenance.get("digest").cloned()];
        require!(
            digests[0] == digests[1],
            "the judge {} has changed since the run; run the experiment again",
            facts.name
        );
        let mut out = cache.map(|folder| folder.appender(JUDGED)).transpose()?;
        let passages: Vec<_> = missing.iter().map(|&index| samples[index].passage()).collect();
        judge(&mut model, &passages, |done, Judged { ends, nll }| {
            let line = Line { key: keys[missing[done]].clone(), ends, nll };
            out.iter_mut().try_for_each(|out| out.append(&line))?;
            known.insert(&keys[missing[done]], Some(Arc::new(Judged { ends: line.ends, nll: line.nll })));
            host.progress("judge", done as u64 + 1, missing.len() as u64);
            Ok(())
        })?;
    }
    samples
        .iter_mut()
        .zip(&keys)
        .for_each(|(sample, key)| sample.judged = known[key.as_str()].clone().unwrap_or_default());
    Ok(())
}
