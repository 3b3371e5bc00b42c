//! The embedder's hidden states for a study's texts, kept so that none is embedded twice.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use half::f16;
use serde::{Deserialize, Serialize};
use unloop_core::{Precision, Result, require};

use super::align::{Panel, Study};
use crate::embedder::{self, Embedded, Embedding, Known, Wanted, note_on_size};
use crate::hash::{digest, hex};
use crate::host::Host;
use crate::identity;
use crate::model_name::from_run_folder;
use crate::store::{Folder, Log, ModelFacts, View};

/// Each vector is little-endian 16-bit floats, in base64.
#[derive(Serialize, Deserialize)]
struct StoredEmbedding {
    /// Names the embedder and the text.
    key: String,
    last: String,
    mean: String,
}

fn encode(vector: &[f32]) -> String {
    BASE64_STANDARD
        .encode(Vec::from_iter(vector.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes())))
}

fn decode(text: &str) -> Option<Vec<f32>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    Some(bytes.as_chunks().0.iter().map(|&pair| f16::from_le_bytes(pair).to_f32()).collect())
}

/// Gives the key that this embedder's states for a text are kept under.
fn key_maker(embedder: &ModelFacts, precision: Precision) -> impl Fn(&str) -> String + use<> {
    let identity = digest(&(embedder.identity(), precision));
    move |text| hex(digest(&(identity, text)))
}

impl Study {
    /// Gives every text the hidden states of the first run's embedder, if that has one. New ones go to `cache`.
    pub fn embed(&mut self, host: &dyn Host, views: &[View], cache: Option<&Folder>) -> Result<()> {
        let Some(planned) = &views[0].manifest.embedder else { return Ok(()) };
        let wanted: Vec<Wanted> = self.panels.iter().flat_map(wanted).collect();
        let mut known = embedder::to_be_found(&wanted);
        find(host, views, planned, cache, &mut known)?;
        let embedded: Vec<Embedded> = wanted.iter().map(|wanted| wanted.look_up(&known)).collect();

        let columns = self.panels.iter_mut().flat_map(|panel| panel.arms.iter_mut().chain(&mut panel.human));
        for (sample, embedded) in columns.flat_map(|column| &mut column.samples).zip(embedded) {
            sample.embedded = embedded;
        }
        self.notes.extend(self.panels.iter().map(fewest_pairs).min().and_then(note_on_size));
        Ok(())
    }
}

/// For each sample, column by column.
fn wanted(panel: &Panel) -> Vec<Wanted<'_>> {
    let references = panel.human.iter().flat_map(|human| &human.samples);
    let by_unit: HashMap<_, _> = references.map(|sample| (sample.unit, sample)).collect();
    let mut wanted = Vec::new();
    for sample in panel.columns().flat_map(|column| &column.samples) {
        let with_reference = match by_unit.get(&sample.unit) {
            Some(reference) if !sample.is_human() => {
                [sample.start(reference.len), reference.start(sample.len)]
            }
            _ => [""; 2],
        };
        wanted.push(Wanted { prompt: &sample.record.prompt, text: sample.start(usize::MAX), with_reference });
    }
    wanted
}

/// MAUVE is measured for each arm and seed, so this is the smallest such set.
fn fewest_pairs(panel: &Panel) -> usize {
    let mut pairs: HashMap<_, usize> = HashMap::default();
    for (index, arm) in panel.arms.iter().enumerate() {
        for sample in &arm.samples {
            let is_pair = !sample.embedded.vectors().with_reference[0].is_empty();
            *pairs.entry((index, sample.seed)).or_default() += usize::from(is_pair);
        }
    }
    pairs.into_values().min().unwrap_or(0)
}

/// The embedder is loaded only if the runs have not kept all that is wanted.
fn find(
    host: &dyn Host,
    views: &[View],
    planned: &ModelFacts,
    cache: Option<&Folder>,
    known: &mut Known,
) -> Result<()> {
    let precision = views[0].manifest.settings.precision;
    take_kept(views, key_maker(planned, precision), known)?;
    if known.values().all(Option::is_some) {
        return Ok(());
    }
    let location = from_run_folder(views[0].embedder_location.as_ref().unwrap_or(&planned.name))?;
    let mut model = embedder::load(host, location, precision)?;
    let actual = identity::of_model(&planned.name, &model, None)?;
    require!(
        actual.is_same_model(planned),
        "the embedder {} has changed since the run; run the experiment again",
        planned.name
    );
    // On other kernels or in a later release it has other keys.
    let key_of = key_maker(&actual, precision);
    take_kept(views, &key_of, known)?;
    let mut out = cache.map(|folder| folder.appender(Log::Embeddings));
    embedder::fill(host, &mut model, known, |text, Embedding { last, mean }| match &mut out {
        Some(out) => {
            out.append(&StoredEmbedding { key: key_of(text), last: encode(last), mean: encode(mean) })
        }
        None => Ok(()),
    })
}

fn take_kept(views: &[View], key_of: impl Fn(&str) -> String, known: &mut Known) -> Result<()> {
    let missing = known.iter_mut().filter(|(_, found)| found.is_none());
    let mut by_key: HashMap<_, _> = missing.map(|(text, place)| (key_of(text), place)).collect();
    for view in views {
        Log::Embeddings.read(&view.path, |line: StoredEmbedding| {
            if let Some(place) = by_key.get_mut(&line.key)
                && let Some((last, mean)) = decode(&line.last).zip(decode(&line.mean))
            {
                **place = Some(Arc::new(Embedding { last, mean }));
            }
        })?;
    }
    Ok(())
}
