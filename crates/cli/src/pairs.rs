//! `unloop pairs`: a line of JSON for each preference row.

use std::io::{BufWriter, Write};

use unloop_lab::{Host, PairOptions};

use crate::arguments::Pairs;
use crate::output::tell;
use crate::{Halt, Outcome};

pub fn pairs(out: &mut impl Write, host: &dyn Host, Pairs { run, arms, model }: Pairs) -> Outcome {
    let out = &mut BufWriter::new(out);
    let mut rows = 0;
    unloop_lab::pairs(host, &run, &PairOptions { arms, model }, |pair| {
        rows += 1;
        Ok::<_, Halt>(writeln!(out, "{}", serde_json::json!(pair))?)
    })?;
    out.flush()?;
    tell(&format!("Preference rows: {rows}."));
    Ok(())
}
