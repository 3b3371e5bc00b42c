//! A model's texts for the viewer, each with its scores and its marks.

use unloop_metrics::{Goal, is_shock, repeated};

use super::format::{Format, capitalised, count};
use super::results::Results;
use super::viewer::{self, Blocks, Index, Mark, Measure, Shown, Unit};
use crate::analysis::{Cell, Sample};

/// The length of the token n-grams whose repeats are marked.
const RUN: usize = 4;

fn marked(sample: &Sample) -> Shown<'_> {
    let (record, whole) = (&sample.record, sample.text(usize::MAX));
    let generation = &record.generation;
    let mut shown = Shown { text: whole.text, onset: whole.loop_onset(), ..Shown::default() };

    let offsets = record.offsets();
    for (start, _) in repeated(whole.tokens, RUN).enumerate().filter(|(_, is_repeat)| *is_repeat) {
        shown.mark(offsets[start]..offsets[start + RUN], Mark::Repeat);
    }
    for &token in generation.inserted.iter().filter(|&&token| token < sample.len) {
        shown.mark(offsets[token]..offsets[token + 1], Mark::Inserted);
    }
    let mut start = 0;
    for (&end, &nll) in sample.judged.ends.iter().zip(whole.judged) {
        if is_shock(nll) {
            shown.mark(start..end as usize, Mark::Shock);
        }
        start = end as usize;
    }
    let cuts = record.cuts().into_iter();
    shown.discards = cuts.map(|(at, rewind)| (at, rewind.discarded.as_str(), rewind.by.as_str())).collect();

    match sample.is_correct {
        Some(true) => shown.badges.push(("right".to_owned(), "good")),
        Some(false) => shown.badges.push(("wrong".to_owned(), "bad")),
        None => {}
    }
    shown.badges.extend(shown.onset.map(|_| ("stuck".to_owned(), "bad")));
    shown.badges.push((count(sample.len, "token"), ""));
    if sample.is_generated() {
        shown.badges.push((format!("ended by {}", generation.finish.name()), ""));
    }
    shown
}

pub fn texts(results: &Results) -> Blocks {
    let findings = results.findings;
    let sortable: Vec<usize> =
        results.choice.all().filter(|&metric| results.metric(metric).is_per_text()).collect();
    // For one text, a rate is only a yes or a no.
    let scored = results
        .choice
        .main
        .iter()
        .filter(|&&metric| sortable.contains(&metric) && !results.metric(metric).is_rate);
    let scored: Vec<(usize, Format)> = scored.map(|&metric| (metric, results.format(metric))).collect();
    let measure = |&metric: &usize| {
        let metric = results.metric(metric);
        Measure {
            name: metric.name.clone(),
            title: capitalised(&metric.title),
            lowest_is_worst: metric.goal == Goal::Higher,
        }
    };
    let index = Index {
        arms: findings.cells().map(|cell| cell.column.facts.name.clone()).collect(),
        labels: findings.panel.labels(),
        measures: sortable.iter().map(measure).collect(),
        scores: scored.iter().map(|&(metric, _)| results.metric(metric).title.clone()).collect(),
    };

    let unit = |unit: usize| {
        let prompt = findings.panel.arms[0].samples[unit].record.prompt.as_str();
        let mut texts = Vec::new();
        for cell in findings.cells() {
            let score = |&(metric, format): &(usize, Format)| {
                findings.value(cell, unit, metric).map(|value| format.number(value)).unwrap_or_default()
            };
            texts.push(sample_of(cell, unit).map(|sample| Shown {
                prompt: Some(sample.record.prompt.as_str()).filter(|own| *own != prompt),
                scores: scored.iter().map(score).collect(),
                ..marked(sample)
            }));
        }
        Unit { prompt, texts }
    };
    viewer::blocks(&index, unit, |measure, arm, unit| {
        findings.value(findings.cell(arm), unit, sortable[measure])
    })
}

fn sample_of<'a>(cell: &Cell<'a>, unit: usize) -> Option<&'a Sample> {
    let samples = &cell.column.samples;
    samples.binary_search_by_key(&unit, |sample| sample.unit).ok().map(|index| &samples[index])
}

#[cfg(test)]
mod tests {
    use unloop_core::testkit::ToyModel;
    use unloop_core::{Finish, Generation, Model, Rewind};

    use super::*;
    use crate::judge::Judged;
    use crate::store::Record;

    #[test]
    fn each_mark_and_each_discarded_text_stands_where_it_was_written() {
        let model = ToyModel::new(0);
        let text = " the cat sat on the cat sat on a";
        let mut generation =
            Generation::of(text.into(), model.vocabulary().tokenizer().encode(text).unwrap(), Finish::Length);
        let rewind = |(discarded, offset): (&str, usize)| Rewind {
            by: "x".into(),
            from: 0,
            to: 0,
            discarded: discarded.into(),
            tokens: Vec::new(),
            offset,
        };
        generation.rewinds = [("late", 8), ("early", 4), ("inside", 19), ("last", 32)].map(rewind).into();
        generation.inserted = vec![5, 6, 8];
        let mut sample = Sample::new(Record::new(model.vocabulary(), String::new(), Vec::new(), generation));
        sample.judged = Judged { ends: vec![4, 8, 32], nll: vec![1.0, 9.0, 1.0] }.into();

        let shown = marked(&sample);
        let marks: Vec<_> = shown.marks.iter().map(|&(start, end, mark)| (&text[start..end], mark)).collect();
        let expected = [
            (" the cat sat on", Mark::Repeat),
            (" cat sat", Mark::Inserted),
            (" a", Mark::Inserted),
            (" cat", Mark::Shock),
        ];
        assert_eq!(marks, expected);
        assert_eq!(
            shown.discards,
            [(4, "late", "x"), (4, "early", "x"), (19, "inside", "x"), (32, "last", "x")]
        );
    }
}
