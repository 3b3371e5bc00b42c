//! What the text viewer reads, on a report's page or a scan's. `page/data.js` has the same types.
//!
//! It is compressed in blocks that the browser opens only when asked, so that a page with every text of a
//! large run still opens at once.

use std::io::Write;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use foldhash::HashMap;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

const TEXTS_IN_A_BLOCK: usize = 200;

/// By name.
pub type Blocks = IndexMap<String, String>;

#[derive(Serialize)]
pub struct Index {
    pub arms: Vec<String>,
    /// By unit.
    pub labels: Vec<String>,
    /// What texts can be sorted and filtered by.
    pub measures: Vec<Measure>,
    /// The titles of each text's `scores`.
    pub scores: Vec<String>,
}

#[derive(Serialize)]
pub struct Measure {
    pub name: String,
    pub title: String,
    pub lowest_is_worst: bool,
}

/// A prompt, and each arm's text for it.
#[derive(Serialize)]
pub struct Unit<'a> {
    pub prompt: &'a str,
    pub texts: Vec<Option<Shown<'a>>>,
}

#[derive(Default, Serialize)]
pub struct Shown<'a> {
    pub text: &'a str,
    /// Only where it differs from the unit's, as in a chain.
    pub prompt: Option<&'a str>,
    /// Each with its kind: `good`, `bad` or none.
    pub badges: Vec<(String, &'static str)>,
    pub scores: Vec<String>,
    pub marks: Vec<(usize, usize, Mark)>,
    /// Each with its place, and the strategy that discarded it.
    pub discards: Vec<(usize, &'a str, &'a str)>,
    pub onset: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Repeat,
    Inserted,
    Shock,
    /// What a rule did not need to read.
    Unread,
}

impl Shown<'_> {
    /// Marks a span, and joins it to the last one if they meet.
    pub fn mark(&mut self, Range { start, end }: Range<usize>, mark: Mark) {
        match self.marks.last_mut() {
            Some(last) if last.2 == mark && last.1 >= start => last.1 = end,
            _ => self.marks.push((start, end, mark)),
        }
    }

    /// Places are given in bytes, but JavaScript counts in UTF-16.
    fn count_in_utf16(&mut self) {
        if self.text.is_ascii() {
            return;
        }
        let mut by_byte = Vec::with_capacity(self.text.len() + 1);
        let mut utf16_len = 0;
        for character in self.text.chars() {
            by_byte.extend(std::iter::repeat_n(utf16_len, character.len_utf8()));
            utf16_len += character.len_utf16();
        }
        let ends = self.marks.iter_mut().flat_map(|(start, end, _)| [start, end]);
        for place in ends.chain(self.discards.iter_mut().map(|discard| &mut discard.0)).chain(&mut self.onset)
        {
            *place = by_byte.get(*place).copied().unwrap_or(utf16_len);
        }
    }
}

/// Numbers the labels that come more than once, since the address names a unit by its label.
pub fn unique(labels: impl Iterator<Item = String>) -> Vec<String> {
    // By every label given out: the last number that was tried after it.
    let mut counts = HashMap::<String, usize>::default();
    let numbered = |label: String| {
        let mut unused = label.clone();
        while counts.contains_key(&unused) {
            let count = counts.entry(label.clone()).or_default();
            *count += 1;
            unused = format!("{label} ({count})");
        }
        counts.insert(unused.clone(), 1);
        unused
    };
    labels.map(numbered).collect()
}

/// As JSON, deflated, in base 64. `unpack` in `page/data.js` undoes it.
pub fn pack(value: &impl Serialize) -> String {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
    let packed = encoder
        .write_all(&serde_json::to_vec(value).expect("it is plain data"))
        .and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(packed.expect("writing to memory cannot fail"))
}

/// `value` takes a measure, an arm and a unit.
pub fn blocks<'a>(
    index: &Index,
    unit: impl Fn(usize) -> Unit<'a> + Sync,
    value: impl Fn(usize, usize, usize) -> Option<f64> + Sync,
) -> Blocks {
    #[derive(Serialize)]
    struct Header<'a> {
        #[serde(flatten)]
        index: &'a Index,
        units_per_block: usize,
    }

    let units = Vec::from_iter(0..index.labels.len());
    let units_per_block = TEXTS_IN_A_BLOCK.div_ceil(index.arms.len());
    let texts = units.par_chunks(units_per_block).enumerate().map(|(number, units)| {
        let mut units: Vec<Unit> = units.iter().map(|&index| unit(index)).collect();
        for shown in units.iter_mut().flat_map(|unit| unit.texts.iter_mut().flatten()) {
            shown.count_in_utf16();
        }
        (format!("texts-{number}"), pack(&units))
    });
    let values = (0..index.measures.len()).into_par_iter().map(|measure| {
        let of_arm = |arm| Vec::from_iter(units.iter().map(|&unit| value(measure, arm, unit).map(shortened)));
        (format!("values-{measure}"), pack(&Vec::from_iter((0..index.arms.len()).map(of_arm))))
    });
    let mut blocks = Blocks::from([("index".to_owned(), pack(&Header { index, units_per_block }))]);
    blocks.extend(texts.chain(values).collect::<Vec<_>>());
    blocks
}

/// To four digits, or to a whole number if that has more.
fn shortened(value: f64) -> f64 {
    let scale = 10f64.powf((3.0 - value.abs().log10().floor()).clamp(0.0, 15.0));
    (value * scale).round() / scale
}

#[test]
fn marks_are_joined_and_counted_as_javascript_counts() {
    let mut shown = Shown { text: "é🌊 ab", onset: Some(9), ..Shown::default() };
    for (span, mark) in
        [(0..2, Mark::Repeat), (2..6, Mark::Repeat), (7..8, Mark::Repeat), (7..9, Mark::Shock)]
    {
        shown.mark(span, mark);
    }
    shown.count_in_utf16();
    assert_eq!(shown.marks, [(0, 3, Mark::Repeat), (4, 5, Mark::Repeat), (4, 6, Mark::Shock)]);
    assert_eq!(shown.onset, Some(6));
}

#[test]
fn a_label_that_looks_numbered_stays_apart() {
    let labels = ["a", "a", "a (2)", "a (3)", "a"].map(String::from);
    assert_eq!(unique(labels.into_iter()), ["a", "a (2)", "a (2) (2)", "a (3)", "a (4)"]);
}
