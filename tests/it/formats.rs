//! Folders that 0.1.0 wrote, in format 1, open whole. Each one's `summary.csv` is what 0.1.0 made of all its texts.

use crate::support::{Desk, EXPERIMENT, assert_has, files_under};

/// A traced run; one with every kind of archive; unmerged shards, of which one is missing; and a
/// finished run that a single shard was then run in.
const FOLDERS: [&str; 4] = ["format-1", "format-1-archives", "format-1-shards", "format-1-late-shard"];

#[track_caller]
fn assert_same_figures(desk: &Desk, run: &str, expected: &[std::collections::HashMap<String, String>]) {
    let fresh = desk.csv(&format!("{run}/summary.csv"));
    assert_eq!(fresh.len(), expected.len());
    for (fresh, expected) in fresh.iter().zip(expected) {
        for column in
            ["arm", "n", "seq_rep_4", "judge_shock", "judge_nll", "draws_per_token", "length", "correct"]
        {
            assert_eq!(&fresh[column], expected.get(column).unwrap_or(&String::new()), "{run}: {column}");
        }
    }
}

#[test]
fn each_reports_elsewhere_untouched_and_then_in_place_without_its_models() {
    for name in FOLDERS {
        let desk = Desk::new();
        desk.copy(&format!("tests/runs/{name}"), name);
        let (before, expected) = (files_under(&desk.path(name)), desk.csv(&format!("{name}/summary.csv")));
        let (said, _) = desk.run(&format!("report {name} --out elsewhere"));
        assert_eq!(said.contains("Shard 2/3 is missing"), name == "format-1-shards", "{said}");
        assert_same_figures(&desk, "elsewhere", &expected);
        assert!(files_under(&desk.path(name)) == before, "{name}");

        for _ in 0..2 {
            desk.run(&format!("report {name}"));
            assert_same_figures(&desk, name, &expected);
        }
        let texts: usize = expected
            .iter()
            .filter(|row| row["arm"] != "human")
            .map(|row| row["n"].parse::<usize>().unwrap())
            .sum();
        assert_eq!(desk.records(name).len(), texts, "{name}");
        assert_eq!(desk.path(name).join("trace.parquet").exists(), name == "format-1");
    }
}

#[test]
fn a_new_run_in_one_keeps_all_of_it_as_a_run_that_still_opens() {
    for name in FOLDERS {
        let desk = Desk::new();
        desk.copy(&format!("tests/runs/{name}"), "run").write("a.toml", EXPERIMENT);
        let (before, expected) = (files_under(&desk.path("run")), desk.csv("run/summary.csv"));
        for options in ["--shard 1/2", "", ""] {
            desk.run(&format!("run a.toml --limit 2 --out run {options}"));
        }
        assert_eq!(desk.records("run").len(), 12);
        assert!(!desk.path("run/archive/format-1-run-2").exists());
        desk.run("report run/archive/format-1-run-1 --out old");
        assert_same_figures(&desk, "old", &expected);
        let after = files_under(&desk.path("run"));
        let mut untouched =
            before.iter().filter(|(path, _)| path.starts_with("archive") || path.starts_with("shards"));
        assert!(untouched.all(|(path, bytes)| after[path] == *bytes), "{name}");
    }
}

#[test]
fn an_old_run_can_be_compared_with_a_new_one_on_the_same_prompts() {
    let desk = Desk::new();
    desk.copy("tests/runs/format-1-archives", "old").copy("tests/models", "models");
    desk.run("run old/experiment.toml --out new");
    desk.run("report old new --out both");
    assert!(desk.csv("both/summary.csv").iter().all(|row| row["n"] == "6"));
}

#[test]
fn a_newer_format_is_refused() {
    let desk = Desk::new();
    desk.copy("tests/runs/format-1", "run").edit("run/manifest.json", "\"format\": 1", "\"format\": 99");
    desk.write("a.toml", EXPERIMENT).refuses("report run", "upgrade");
    desk.refuses("run a.toml --out run", "upgrade");
    assert_has(&desk.read("run/manifest.json"), "99");
}
