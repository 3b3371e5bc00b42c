//! The texts for the page. They are compressed in blocks that the browser opens only when asked,
//! so that a page with every text of a large run still opens at once.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use rayon::prelude::*;
use serde::Serialize;
use unloop_core::Rewind;
use unloop_metrics::repeated;

use crate::analysis::{Panel, Sample};

const TEXTS_IN_A_BLOCK: usize = 200;
/// The n-grams that are highlighted are those of `seq_rep_4`.
const RUN: usize = 4;

#[derive(Serialize)]
pub struct Texts {
    pub units_per_block: usize,
    /// The first is the list of the units' labels.
    pub blocks: Vec<String>,
}

fn pack(value: &impl Serialize) -> String {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
    let packed = encoder
        .write_all(&serde_json::to_vec(value).expect("it is plain data"))
        .and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(packed.expect("writing to memory cannot fail"))
}

/// A stretch of text: plain, `[repeated]`, `{"inserted": text}` or `[discarded, by whom]`.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Segment<'a> {
    Plain(&'a str),
    Repeat([&'a str; 1]),
    Inserted { inserted: &'a str },
    Discarded([&'a str; 2]),
}

impl<'a> Segment<'a> {
    /// `None` if there is no text to show.
    fn kept(text: &'a str, highlight: Highlight) -> Option<Self> {
        if text.is_empty() {
            return None;
        }
        Some(match highlight {
            Highlight::Plain => Self::Plain(text),
            Highlight::Repeat => Self::Repeat([text]),
            Highlight::Inserted => Self::Inserted { inserted: text },
        })
    }

    fn discarded(rewind: &'a Rewind) -> Self {
        Self::Discarded([&rewind.discarded, &rewind.by])
    }
}

/// How a kept token is shown.
#[derive(Clone, Copy, PartialEq)]
enum Highlight {
    Plain,
    Repeat,
    Inserted,
}

/// One for each token that counts. A token that a repair wrote shows as that, even within a repeat.
fn highlights(sample: &Sample) -> Vec<Highlight> {
    let generation = &sample.record.generation;
    let mut highlights = vec![Highlight::Plain; sample.len];
    for (start, is_repeat) in repeated(&generation.tokens[..sample.len], RUN).enumerate() {
        if is_repeat {
            highlights[start..start + RUN].fill(Highlight::Repeat);
        }
    }
    for &token in &generation.inserted {
        if let Some(highlight) = highlights.get_mut(token) {
            *highlight = Highlight::Inserted;
        }
    }
    highlights
}

/// The kept text in runs of one highlight, with each discarded text where it was written.
fn segments(sample: &Sample) -> Vec<Segment<'_>> {
    let text = &sample.record.generation.text;
    let offsets = sample.record.offsets();
    let mut cuts = sample.record.cuts().into_iter().peekable();
    let mut segments = Vec::new();
    let mut token = 0;
    for run in highlights(sample).chunk_by(|a, b| a == b) {
        let mut start = offsets[token];
        token += run.len();
        let end = offsets[token];
        while let Some((at, rewind)) = cuts.next_if(|&(at, _)| at < end) {
            let at = at.max(start);
            segments.extend(Segment::kept(&text[start..at], run[0]));
            segments.push(Segment::discarded(rewind));
            start = at;
        }
        segments.extend(Segment::kept(&text[start..end], run[0]));
    }
    for (_, rewind) in cuts {
        segments.push(Segment::discarded(rewind));
    }
    segments
}

#[derive(Serialize)]
struct Shown<'a> {
    arm: &'a str,
    finish: &'a str,
    tokens: usize,
    /// Only where it differs from the baseline's, as in a chain.
    prompt: Option<&'a str>,
    segments: Vec<Segment<'a>>,
}

pub fn texts(panel: &Panel) -> Texts {
    let baseline = &panel.arms[0].samples;
    let several_seeds = baseline.iter().any(|sample| sample.seed != baseline[0].seed);
    let label = |sample: &Sample| {
        let turn = (sample.record.turn > 0).then(|| format!(", turn {}", sample.record.turn));
        let seed = several_seeds.then(|| format!(", seed {}", sample.seed));
        [Some(sample.record.prompt_id.clone()), turn, seed].into_iter().flatten().collect::<String>()
    };
    let unit = |unit: usize| -> (&str, Vec<Shown>) {
        let first = &baseline[unit];
        let shown = panel.columns().filter_map(|column| {
            let sample = &column.samples
                [column.samples.binary_search_by_key(&first.unit, |sample| sample.unit).ok()?];
            let record = &sample.record;
            let finish = if sample.is_human() { "" } else { record.generation.finish.name() };
            let prompt = (record.prompt != first.record.prompt).then_some(record.prompt.as_str());
            Some(Shown {
                arm: &column.facts.name,
                finish,
                tokens: sample.len,
                prompt,
                segments: segments(sample),
            })
        });
        (first.record.prompt.as_str(), shown.collect())
    };
    let units_per_block = TEXTS_IN_A_BLOCK.div_ceil(panel.arms.len());
    let mut blocks = vec![pack(&baseline.iter().map(label).collect::<Vec<_>>())];
    blocks.par_extend(
        baseline
            .par_chunks(units_per_block)
            .map(|block| pack(&block.iter().map(|first| unit(first.unit)).collect::<Vec<_>>())),
    );
    Texts { units_per_block, blocks }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use unloop_core::testkit::ToyModel;
    use unloop_core::{Finish, Generation, Model};

    use super::*;
    use crate::store::Record;

    #[test]
    fn discarded_text_stands_where_it_was_written() {
        let model = ToyModel::new(0);
        let text = " the cat sat on the cat sat on a";
        let mut generation =
            Generation::of(text.into(), model.vocabulary().tokenizer().encode(text).unwrap(), Finish::Length);
        let rewind = |(discarded, offset): (&str, usize)| Rewind {
            by: "x".into(),
            from: 0,
            to: 0,
            discarded: discarded.into(),
            offset,
        };
        generation.rewinds = [("late", 8), ("early", 4), ("inside", 19), ("last", 32)].map(rewind).into();
        let sample = Sample::new(Record::new(model.vocabulary(), String::new(), Vec::new(), generation));
        let expected = json!([
            " the",
            ["late", "x"],
            ["early", "x"],
            " cat sat on",
            [" the"],
            ["inside", "x"],
            [" cat sat on"],
            " a",
            ["last", "x"]
        ]);
        assert_eq!(json!(segments(&sample)), expected);
    }

    #[test]
    fn inserted_text_shows_as_that_even_within_a_repeat() {
        let model = ToyModel::new(0);
        let text = " the cat sat on the cat sat on a";
        let mut generation =
            Generation::of(text.into(), model.vocabulary().tokenizer().encode(text).unwrap(), Finish::Length);
        generation.inserted = vec![5, 6, 8];
        let sample = Sample::new(Record::new(model.vocabulary(), String::new(), Vec::new(), generation));
        let expected =
            json!([" the cat sat on", [" the"], {"inserted": " cat sat"}, [" on"], {"inserted": " a"}]);
        assert_eq!(json!(segments(&sample)), expected);
    }
}
