//! `unloop bias`: how far a chain bends a table model's distribution.

use std::io::Write;
use std::path::Path;

use unloop_core::{Model, require};

use crate::Outcome;
use crate::arguments::Bias;
use crate::output::{table, table_with_header};

const DEFAULT_SAMPLES: usize = 20_000;
const SHOWN: usize = 30;

pub fn bias(out: &mut impl Write, host: &dyn unloop_lab::Host, Bias { request, samples }: Bias) -> Outcome {
    let checked = request.check()?;
    let path = Path::new(&request.model);
    require!(path.is_file(), "{} is not a file; `bias` needs a table model", request.model);
    let mut model = unloop_models::load_table(path).map_err(|error| error.within(&request.model))?;
    let job = checked.job(host, model.vocabulary())?;
    let bias = unloop_core::bias::bias(
        &mut model,
        &job,
        samples.map_or(DEFAULT_SAMPLES, usize::from),
        samples.is_none(),
    )?;
    if request.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&bias).expect("it is plain data"))?);
    }

    let with_interval = |value: f64, interval: Option<[f64; 2]>| {
        format!(
            "{value:.4}{}",
            interval.map_or(String::new(), |[low, high]| format!(" ({low:.4} to {high:.4})"))
        )
    };
    let rows = bias.outcomes.iter().take(SHOWN).map(|outcome| {
        let text = format!("{:?}", outcome.text);
        let finish = outcome.finish.name().to_owned();
        vec![
            text,
            finish,
            with_interval(outcome.probability, outcome.interval),
            format!("{:.4}", outcome.ideal),
        ]
    });
    table_with_header(out, 2, ["text", "finish", "chain", "ideal"], rows)?;
    if bias.outcomes.len() > SHOWN {
        writeln!(out, "and {} more; --json has them all", bias.outcomes.len() - SHOWN)?;
    }
    let figures = [
        (
            "method",
            bias.samples.map_or("exact".to_owned(), |samples| format!("{samples} samples, 95% intervals")),
        ),
        ("KL from the ideal, in nats", with_interval(bias.kl, bias.kl_interval)),
        ("probability outside the ideal", format!("{:.4}", bias.outside_ideal)),
        ("draws for a text", format!("{:.3}", bias.draws)),
    ];
    writeln!(out)?;
    Ok(table(out, 2, figures.map(|(name, value)| vec![name.to_owned(), value]))?)
}
