//! The page that `scan --out` writes: each loop, marked in its text.

use std::path::Path;

use serde::Serialize;
use unloop_core::{Result, require};

use super::Finding;
use crate::judge::Passage;
use crate::report::documents;
use crate::store::io_failure;

const PAGE: (&str, &str) = ("scan.html", include_str!("scan.html"));
/// Marks a page as ours to replace.
const SIGNATURE: &str = r#"<meta name="generator" content="unloop scan">"#;

#[derive(Serialize)]
struct Page<'a> {
    name: &'a str,
    rule: &'a str,
    texts: usize,
    loops: Vec<MarkedText<'a>>,
}

#[derive(Serialize)]
struct MarkedText<'a> {
    finding: &'a Finding,
    prompt: &'a str,
    before: &'a str,
    evidence: &'a str,
    after: &'a str,
}

pub fn write(
    folder: &Path,
    file: &Path,
    rule: &str,
    passages: &[Passage],
    findings: &[Finding],
) -> Result<()> {
    let mut loops = Vec::new();
    for (Passage { prompt, text, .. }, finding) in passages.iter().zip(findings) {
        let offset =
            |characters| text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset);
        if let (Some(onset), Some(detected)) = (finding.onset.map(offset), finding.detected.map(offset)) {
            let (before, evidence, after) = (&text[..onset], &text[onset..detected], &text[detected..]);
            loops.push(MarkedText { finding, prompt, before, evidence, after });
        }
    }
    let name = &file.file_name().unwrap_or_default().to_string_lossy();
    let context = documents::context(&Page { name, rule, texts: findings.len(), loops });

    let path = folder.join(PAGE.0);
    let is_ours = !path.exists() || std::fs::read_to_string(&path).is_ok_and(|page| page.contains(SIGNATURE));
    require!(is_ours, "{} is not ours to replace; choose another --out", path.display());
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::File::create(&path));
    written.and_then(|mut out| documents::render(&mut out, PAGE, &context)).map_err(io_failure(&path))
}
