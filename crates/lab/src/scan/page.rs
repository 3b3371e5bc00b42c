//! The page that `scan --out` writes: each loop, marked in its text.

use std::path::Path;

use serde::Serialize;
use unloop_core::{Result, require};

use super::Finding;
use crate::judge::Passage;
use crate::names::plain;
use crate::report::documents;
use crate::report::viewer::{self, Blocks, Index, Mark, Measure, Shown, Unit};
use crate::store::io_failure;

const PAGE: &str = "scan.html";
/// Marks a page as ours to replace.
const SIGNATURE: &str = r#"<meta name="generator" content="unloop scan">"#;
/// Names and titles, in the order of [`measures`].
const MEASURES: [(&str, &str); 3] =
    [("onset", "Onset"), ("detected", "Detected at"), ("characters", "Characters")];

#[derive(Serialize)]
struct Page<'a> {
    name: &'a str,
    rule: &'a str,
    texts: usize,
    loops: usize,
    blocks: Blocks,
}

fn measures(finding: &Finding) -> [usize; 3] {
    [finding.onset.unwrap_or(0), finding.detected.unwrap_or(0), finding.len]
}

fn unit<'a>(passage: &Passage<'a>, finding: &Finding) -> Unit<'a> {
    let text = passage.text;
    let offset = |characters| text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset);
    let [onset, detected, end] = measures(finding).map(offset);
    let shown = Shown {
        text,
        badges: vec![(plain(&serde_json::json!(finding.kind)), "bad")],
        scores: measures(finding).map(|value| value.to_string()).into(),
        marks: vec![(onset, detected, Mark::Repeat), (detected, end, Mark::Unread)],
        onset: Some(onset),
        ..Shown::default()
    };
    Unit { prompt: passage.prompt, texts: vec![Some(shown)] }
}

pub fn write(
    folder: &Path,
    file: &Path,
    rule: &str,
    passages: &[Passage],
    findings: &[Finding],
) -> Result<()> {
    let name = &file.file_name().unwrap_or_default().to_string_lossy();
    let loops: Vec<_> = passages.iter().zip(findings).filter(|(_, finding)| finding.kind.is_some()).collect();
    let measure = |(name, title): (&str, &str)| Measure {
        name: name.into(),
        title: title.into(),
        lowest_is_worst: false,
    };
    let index = Index {
        arms: vec![name.to_string()],
        labels: viewer::unique(loops.iter().map(|(_, finding)| plain(&finding.id))),
        measures: MEASURES.map(measure).into(),
        scores: MEASURES.map(|(_, title)| title.to_lowercase()).into(),
    };
    let blocks = viewer::blocks(
        &index,
        |number| unit(loops[number].0, loops[number].1),
        |measure, _, number| Some(measures(loops[number].1)[measure] as f64),
    );
    let context = documents::context(&Page { name, rule, texts: findings.len(), loops: loops.len(), blocks });

    let path = folder.join(PAGE);
    let is_ours = !path.exists() || std::fs::read_to_string(&path).is_ok_and(|page| page.contains(SIGNATURE));
    require!(is_ours, "{} is not ours to replace; choose another --out", path.display());
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::File::create(&path));
    written.and_then(|mut out| documents::render(&mut out, PAGE, &context)).map_err(io_failure(&path))
}
