//! The commands that hand their work to the lab.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indicatif::HumanDuration;
use unloop_core::require;
use unloop_lab::{
    Experiment, Host, Overrides, ReportOptions, RunOptions, ScoreOptions, Summary, TuneOptions,
};

use crate::Outcome;
use crate::arguments::{Report, Run, Score, Tune};
use crate::host::Terminal;
use crate::output::{printable, table, table_with_header, tell};

fn report_folder(given: Option<PathBuf>, name: &str) -> PathBuf {
    given.unwrap_or_else(|| Path::new("reports").join(name))
}

fn print_summary(out: &mut impl Write, summary: &Summary, folder: &Path) -> io::Result<()> {
    for section in &summary.sections {
        writeln!(out, "{}", printable(&section.model))?;
        let metrics = section.table.columns.iter().map(|column| column.name.as_str());
        let header = ["arm", "n"].into_iter().chain(metrics);
        let rows = section.table.rows.iter().map(|row| {
            let figures = row.figures.iter().map(|figure| figure.value.clone());
            [row.arm.clone(), row.texts.to_string()].into_iter().chain(figures).collect()
        });
        table_with_header(out, 1, header, rows)?;
        writeln!(out)?;
        for sentence in &section.answer {
            writeln!(out, "{}", printable(&sentence.to_string()))?;
        }
        writeln!(out)?;
    }
    for note in &summary.notes {
        writeln!(out, "{}", printable(note))?;
    }
    writeln!(out, "The intervals, plots and texts are in {}", folder.join("report.html").display())
}

pub fn run(out: &mut impl Write, host: &Terminal, arguments: Run) -> Outcome {
    let experiment = Experiment::read(&arguments.experiment, &arguments.overrides())?;
    host.take_device_from(&experiment)?;
    let Run { shard, redo, engine, .. } = arguments;
    let options = RunOptions {
        out: report_folder(arguments.out, &experiment.name),
        batching: engine.batching(),
        shard,
        redo,
    };
    if arguments.dry_run {
        let forecast = unloop_lab::forecast(host, &experiment, &options)?;
        for arm in &forecast.arms {
            writeln!(out, "{}", printable(arm))?;
        }
        let (arms, prompts) = (forecast.arms.len(), forecast.prompts);
        writeln!(
            out,
            "\n{arms} arms on {prompts} prompts: {} generations, {} still to make.",
            forecast.generations, forecast.missing
        )?;
        let time = HumanDuration(forecast.time);
        return Ok(writeln!(
            out,
            "About {time}: less if arms share text or end early, more with rewinds or a judge."
        )?);
    }
    let ran = unloop_lab::run(host, &experiment, &options)?;
    match ran.summary {
        Some(summary) => print_summary(out, &summary, &options.out)?,
        None => tell(&format!(
            "This shard is done. `unloop report {}` reports on all the shards.",
            options.out.display()
        )),
    }
    match ran.failure {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

pub fn report(out: &mut impl Write, host: &dyn Host, arguments: Report) -> Outcome {
    let Report { runs, out: folder, extra, higher_is_better, lower_is_better, baseline, metrics } = arguments;
    let mut names = Vec::new();
    for run in &runs {
        // `.` and `..` have no name as they stand.
        let path = run.canonicalize().unwrap_or(run.clone());
        names.push(run.file_name().or(path.file_name()).unwrap_or_default().display().to_string());
    }
    let own = (runs.len() == 1).then(|| runs[0].clone());
    let options = ReportOptions {
        out: report_folder(folder.or(own), &names.join("-vs-")),
        extra,
        higher_is_better,
        lower_is_better,
        baseline,
        metrics,
    };
    Ok(print_summary(out, &unloop_lab::report(host, &runs, &options)?, &options.out)?)
}

pub fn score(out: &mut impl Write, host: &dyn Host, arguments: Score) -> Outcome {
    let Score { file, column, tokenizer, judge, embedder, references, precision, phrases, json } = arguments;
    let scores = unloop_lab::score(
        host,
        &file,
        &ScoreOptions {
            column,
            tokenizer,
            judge,
            embedder,
            references,
            precision: precision.into(),
            phrases,
        },
    )?;
    if json {
        writeln!(out, "{}", scores.into_iter().collect::<serde_json::Value>())?;
    } else {
        table(out, 1, scores.into_iter().map(|(name, value)| vec![name, format!("{value:.4}")]))?;
    }
    Ok(())
}

pub fn tune(out: &mut impl Write, host: &Terminal, arguments: Tune) -> Outcome {
    require!(
        arguments.target.is_none_or(|target| (0.0..=1.0).contains(&target)),
        "--target takes a number from 0 to 1"
    );
    let experiment = Experiment::read(
        &arguments.experiment,
        &Overrides { prompts: arguments.prompts, ..Overrides::default() },
    )?;
    host.take_device_from(&experiment)?;
    let folder = report_folder(arguments.out, &format!("{}-trials", experiment.name));
    let options = TuneOptions {
        run: RunOptions { out: folder, batching: arguments.engine.batching(), shard: None, redo: Vec::new() },
        budget: arguments.budget.get().into(),
        prompts: arguments.limit.get(),
        target: arguments.target,
        write: arguments.experiment.with_file_name(format!("{}-tuned.toml", experiment.name)),
    };
    let best = unloop_lab::tune(host, &experiment, &options)?;
    let rows = best.iter().map(|tuned| {
        let reached = if tuned.repetition <= tuned.target { "reached" } else { "missed" };
        let figures = [
            format!("{:.3}", tuned.repetition),
            format!("{:.3} {reached}", tuned.target),
            format!("{:.4}", tuned.damage),
        ];
        [tuned.name.clone(), tuned.trials.to_string()].into_iter().chain(figures).collect()
    });
    table_with_header(out, 1, ["arm", "trials", "seq_rep_4", "target", "judge_shock"], rows)?;
    Ok(writeln!(
        out,
        "\nThese settings are in {}, and every trial is in {}",
        options.write.display(),
        options.run.out.display()
    )?)
}
