//! `unloop explain`: what each strategy does to the next token.

use std::io::Write;

use bstr::BStr;
use indexmap::IndexSet;
use serde_json::json;
use unloop_core::{Distribution, Model, Token};

use crate::Outcome;
use crate::arguments::Explain;
use crate::output::table_with_header;

/// How many of the likeliest tokens are shown, from before the chain and from after it.
const SHOWN: usize = 10;

fn likeliest(logits: &[f32]) -> Vec<Token> {
    let mut ranked: Vec<_> = Distribution::new(logits).iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.into_iter().take(SHOWN).map(|(token, _)| token).collect()
}

pub fn explain(
    out: &mut impl Write,
    host: &dyn unloop_lab::Host,
    Explain { request, output_ids }: Explain,
) -> Outcome {
    let checked = request.check()?;
    let mut model = host.load(&request.model, request.precision.into())?;
    let job = checked.job(host, model.vocabulary())?;
    let explanation = unloop_core::explain(&mut model, &job, &output_ids)?;
    let before = &explanation.before;
    let after = explanation.after();
    let stages = &explanation.stages;
    let matches = stages.iter().filter_map(|stage| Some((&stage.name, stage.matched.as_ref()?)));
    if request.json {
        // JSON writes minus infinity as null.
        let matches: Vec<_> = matches.map(|(by, text)| json!({"by": by, "text": text})).collect();
        return Ok(writeln!(out, "{}", json!({"before": before, "after": after, "matches": matches}))?);
    }

    let [distribution_before, distribution_after] = [before, after].map(Distribution::new);
    let row = |token: Token| {
        let logits = || {
            [before]
                .into_iter()
                .chain(stages.iter().map(|stage| &stage.logits))
                .map(|logits| logits[token as usize])
        };
        let change = |(previous, logit): (f32, f32)| match logit - previous {
            _ if logit == previous => "·".to_owned(),
            f32::NEG_INFINITY => "removed".to_owned(),
            change => format!("{change:+.2}"),
        };
        let chance = |distribution: &Distribution| {
            format!("{:.1}%", 100.0 * distribution.log_probability(token).exp())
        };
        let start = [
            format!("{:?}", BStr::new(model.vocabulary().bytes(token))),
            token.to_string(),
            chance(&distribution_before),
            format!("{:.2}", before[token as usize]),
        ];
        start
            .into_iter()
            .chain(logits().zip(logits().skip(1)).map(change))
            .chain([chance(&distribution_after)])
            .collect()
    };
    let header = ["token", "id", "before", "logit"]
        .into_iter()
        .chain(stages.iter().map(|stage| stage.name.as_str()))
        .chain(["after"]);
    let tokens: IndexSet<Token> = likeliest(before).into_iter().chain(likeliest(after)).collect();
    table_with_header(out, 1, header, tokens.into_iter().map(row))?;
    for (name, text) in matches {
        writeln!(out, "{name} finds a match at the last token: {text:?}")?;
    }
    Ok(())
}
