//! The judge's scores for a run's texts, kept so that none is judged twice.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use unloop_core::{Model, Result, require};

use super::sample::Sample;
use crate::hash::{digest, hex};
use crate::host::Host;
use crate::identity;
use crate::judge::{Judged, judge};
use crate::model_name::from_run_folder;
use crate::store::{Folder, Log, ModelFacts, View, read_lines};

#[derive(Serialize, Deserialize)]
struct StoredScores {
    /// Names the judge and the passage.
    key: String,
    ends: Vec<u32>,
    nll: Vec<f32>,
}

/// The samples that lack scores, by the key that those are kept under. Arms that wrote the same text share one.
type Unscored<'a> = IndexMap<String, Vec<&'a mut Sample>>;

/// Gives each sample its judge's scores. The judge is loaded only if the run has not kept them all, and new ones go to `cache`.
pub fn attach_scores(
    host: &dyn Host,
    view: &View,
    cache: Option<&Folder>,
    samples: &mut [Sample],
) -> Result<()> {
    let Some(planned) = &view.manifest.judge else { return Ok(()) };
    let settings = &view.manifest.settings;
    let unscored = take_kept(view, planned, samples.iter_mut())?;
    if unscored.is_empty() {
        return Ok(());
    }

    let location = from_run_folder(view.judge_location.as_ref().unwrap_or(&planned.name))?;
    let mut model = host.load(location, settings.precision)?;
    // A judge of format 1 was given no template variables.
    let is_templated = planned.provenance.contains_key("template");
    let arguments =
        settings.prompts["template_args"].as_object().filter(|_| is_templated).cloned().unwrap_or_default();
    let actual =
        identity::of_model(&planned.name, &model, is_templated.then_some((model.vocabulary(), &arguments)))?;
    require!(
        actual.is_same_model(planned),
        "the judge {} has changed since the run; run the experiment again",
        planned.name
    );
    // On other kernels or in a later release it has other keys.
    let mut unscored = take_kept(view, &actual, unscored.into_values().flatten())?;

    let firsts: Vec<Sample> = unscored.values().map(|samples| samples[0].clone()).collect();
    let passages: Vec<_> = firsts.iter().map(Sample::passage).collect();
    let mut out = cache.map(|folder| folder.appender(Log::Judge));
    judge(&mut model, &passages, &arguments, |index, Judged { ends, nll }| {
        let (key, samples) = unscored.get_index_mut(index).expect("each passage has its entry");
        let line = StoredScores { key: key.clone(), ends, nll };
        if let Some(out) = &mut out {
            out.append(&line)?;
        }
        give(samples, line);
        host.progress("judge", index as u64 + 1, passages.len() as u64);
        host.carry_on()
    })
}

fn give(samples: &mut [&mut Sample], StoredScores { ends, nll, .. }: StoredScores) {
    let judged = Arc::new(Judged { ends, nll });
    for sample in samples {
        sample.judged = judged.clone();
    }
}

/// Hands out the scores that the run has kept from this judge. Returns the samples left without.
fn take_kept<'a>(
    view: &View,
    judge: &ModelFacts,
    samples: impl Iterator<Item = &'a mut Sample>,
) -> Result<Unscored<'a>> {
    let identity = digest(&(judge.identity(), view.manifest.settings.precision));
    let mut unscored = Unscored::new();
    for sample in samples {
        unscored.entry(hex(digest(&(identity, sample.passage())))).or_default().push(sample);
    }
    for path in view.judge_files()? {
        read_lines(&path, |_, _, line: Option<StoredScores>| {
            if let Some(line) = line.filter(|line| line.ends.len() == line.nll.len())
                && let Some(mut samples) = unscored.swap_remove(&line.key)
            {
                give(&mut samples, line);
            }
            Ok(())
        })?;
    }
    Ok(unscored)
}
