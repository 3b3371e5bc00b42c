//! `unloop scan`: a table of the loops in a file, or a line of JSON for each text.

use std::io::{BufWriter, Write};

use unloop_lab::{Finding, Host, ScanOptions};

use crate::Outcome;
use crate::arguments::Scan;
use crate::output::{table_with_header, tell};

pub fn scan(out: &mut impl Write, host: &dyn Host, arguments: Scan) -> Outcome {
    let Scan { file, column, rule, tokenizer, json, out: folder } = arguments;
    let findings =
        unloop_lab::scan(host, &file, &ScanOptions { column, rule, tokenizer, out: folder.clone() })?;
    if let Some(folder) = folder {
        tell(&format!("The loops are marked in {}", folder.join("scan.html").display()));
    }
    let out = &mut BufWriter::new(out);
    if json {
        for finding in &findings {
            writeln!(out, "{}", serde_json::json!(finding))?;
        }
        return Ok(out.flush()?);
    }

    let rows: Vec<Vec<String>> = findings.iter().filter_map(row).collect();
    let loops = rows.len();
    if loops > 0 {
        table_with_header(out, 2, ["id", "kind", "onset", "detected", "characters"], rows)?;
        writeln!(out)?;
    }
    writeln!(out, "Texts with a loop: {loops} of {}.", findings.len())?;
    Ok(out.flush()?)
}

fn row(finding: &Finding) -> Option<Vec<String>> {
    let id = finding.id.as_str().map_or_else(|| finding.id.to_string(), str::to_owned);
    let figures = [finding.onset?, finding.detected?, finding.len].map(|figure| figure.to_string());
    Some([id, finding.kind?.name().to_owned()].into_iter().chain(figures).collect())
}
