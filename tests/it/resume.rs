//! Whatever happens on the way, the run folder ends up the same.

use std::process::Stdio;
use std::time::Duration;

use rand::RngExt;
use unloop::testkit::seeded;

use crate::support::{Desk, EXPERIMENT, assert_has, ended};

/// A desk with `a.toml`, and its generations from one unbroken run.
fn unbroken(experiment: &str) -> (Desk, String) {
    let desk = Desk::new();
    desk.write("a.toml", experiment).run("run a.toml --out whole");
    let generations = desk.read("whole/generations.jsonl");
    (desk, generations)
}

#[track_caller]
fn assert_makes(desk: &Desk, options: &str, count: usize) {
    assert_has(&desk.run(&format!("run a.toml --out whole {options}")).1, &format!(", {count} to make"));
}

#[test]
fn a_run_killed_at_random_moments_ends_the_same() {
    let (desk, expected) = unbroken(&EXPERIMENT.replace("limit = 8", "limit = 40"));
    let (mut rng, file) = (seeded(0), desk.path("killed/generations.jsonl"));
    let size = || file.metadata().map_or(0, |metadata| metadata.len());
    for round in 0..12 {
        let mut command = desk.command("run a.toml --out killed --batch 4");
        let (before, mut child) =
            (size(), command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        // Every other kill waits for the generating to start, so that both phases get their share.
        while round % 2 == 0 && size() <= before && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(rng.random_range(0..25)));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(size() >= before, "finished generations were lost");
    }
    desk.run("run a.toml --out killed");
    assert!(desk.read("killed/generations.jsonl") == expected);
}

#[test]
fn a_torn_last_line_costs_that_generation_alone() {
    let (desk, expected) = unbroken(EXPERIMENT);
    std::fs::write(desk.path("whole/generations.jsonl"), &expected.as_bytes()[..expected.len() - 40])
        .unwrap();
    assert_makes(&desk, "", 1);
    assert!(desk.read("whole/generations.jsonl") == expected);
}

#[cfg(unix)]
#[test]
fn a_full_disk_keeps_what_was_written() {
    let (desk, expected) = unbroken(EXPERIMENT);
    let limited =
        format!("trap '' XFSZ; ulimit -f 40; exec '{}' run a.toml --out full", env!("CARGO_BIN_EXE_unloop"));
    let output = std::process::Command::new("sh").args(["-c", &limited]).current_dir(desk.path("")).output();
    assert_has(&ended(1, output.unwrap()).1, "generations.jsonl");
    let kept = std::fs::read(desk.path("full/generations.jsonl"))
        .unwrap()
        .iter()
        .filter(|&&byte| byte == b'\n')
        .count();
    assert!(kept > 0);
    assert_has(&desk.run("run a.toml --out full").1, &format!("{kept} reused"));
    assert!(desk.read("full/generations.jsonl") == expected);
}

#[test]
fn shards_merge_into_the_same_run_and_a_missing_one_is_named() {
    let (desk, expected) = unbroken(EXPERIMENT);
    desk.run("run a.toml --out parts --shard 3/3");
    desk.run("run a.toml --out parts --shard 1/3");
    assert_has(&desk.run("report parts").0, "Shard 2/3 is missing");
    desk.run("run a.toml --out parts --shard 2/3");
    desk.run("report parts");
    assert!(desk.read("parts/generations.jsonl") == expected);
    assert_eq!(desk.read("parts/summary.csv"), desk.read("whole/summary.csv"));
    assert_has(&desk.run("run a.toml --out parts").1, ", 0 to make");
    desk.refuses("run a.toml --shard 4/3", "I/N");
}

#[test]
fn no_setting_for_speed_changes_a_record() {
    let (desk, expected) = unbroken(EXPERIMENT);
    assert!(expected.contains("\"by\":\"seqrep\""));
    // All at once, these texts would take 8 MB.
    let settings = [
        "--batch 1",
        "--batch 7",
        "--threads 1",
        "--no-sharing",
        "--no-drafting --batch 1",
        "--kv-memory 400KB",
    ];
    for (index, options) in settings.iter().enumerate() {
        desk.run(&format!("run a.toml --out run{index} {options}"));
        assert!(desk.read(&format!("run{index}/generations.jsonl")) == expected, "{options}");
    }
}

#[test]
fn generate_gives_a_record_again() {
    let (desk, _) = unbroken(EXPERIMENT);
    for record in desk.records("whole").iter().filter(|record| record["arm"] == "rewind").take(4) {
        desk.write("prompt.txt", record["prompt"].as_str().unwrap());
        let again = desk.json(&format!(
            "generate -m $ROOT/tests/models/llama --prompt-file prompt.txt --seed {} --max-tokens 48 \
             -s seqrep:min_length=2:flag_rewind_mode -s temperature:0.3",
            record["seed"]
        ));
        assert_eq!([&again["text"], &again["rewinds"]], [&record["text"], &record["rewinds"]]);
    }
}

#[test]
fn only_what_changed_is_made_again_and_nothing_is_destroyed() {
    let desk = Desk::new();
    let experiment = EXPERIMENT
        .replace("$ROOT/tests/models/llama", "model")
        .replace("no_repeat_ngram:3", "bad_words:ids=5");
    desk.copy("tests/models/llama", "model").write("list.txt", "cat\n");
    desk.write(
        "a.toml",
        &format!("{experiment}[[arm]]\nname = 'list'\nstrategies = ['phrases:file=list.txt']"),
    );
    assert_makes(&desk, "", 64);
    let first = desk.read("whole/generations.jsonl");
    assert_makes(&desk, "", 0);

    assert_makes(desk.write("list.txt", "dog\n"), "", 16);
    assert_eq!(desk.read("whole/archive/superseded-1.jsonl").lines().count(), 16);
    assert_eq!(desk.records("whole").len(), 64);
    assert_makes(desk.write("list.txt", "cat\n"), "", 0);
    assert!(desk.read("whole/generations.jsonl") == first);

    assert_makes(desk.edit("a.toml", "name = \"rewind\"", "name = \"renamed\""), "", 0);
    assert_makes(&desk, "--redo renamed", 16);
    assert_makes(desk.edit("a.toml", "min_length=2", "min_length=3"), "", 16);
    assert_makes(desk.edit("a.toml", "[0, 1]", "[0, 1, 2]"), "", 32);
    assert_makes(&desk, "--limit 9", 12);
    assert_makes(desk.edit("model/config.json", "1e-06", "1e-02"), "", 96);
    assert_makes(desk.edit("a.toml", "max_tokens", "precision = 'f32'\nmax_tokens"), "", 96);
}

#[test]
fn a_generation_that_was_redone_never_comes_back_from_the_archive() {
    let (desk, _) = unbroken(EXPERIMENT);
    assert_makes(desk.edit("a.toml", "min_length=2", "min_length=3"), "", 16);
    assert_makes(desk.edit("a.toml", "min_length=3", "min_length=2"), "--redo plain", 16);
    assert_makes(&desk, "--redo rewind", 16);
    // As if that run had been killed before it wrote anything.
    assert_makes(desk.write("whole/generations.jsonl", ""), "", 48);
}

#[test]
fn two_runs_cannot_write_one_folder() {
    let (desk, _) = unbroken(EXPERIMENT);
    let lock = std::fs::File::open(desk.path("whole/.lock")).unwrap();
    lock.lock().unwrap();
    assert_has(&ended(1, desk.command("run a.toml --out whole").output().unwrap()).1, "another run");
}

#[test]
fn a_failed_generation_is_left_out_of_every_arm_and_tried_again() {
    let desk = Desk::new();
    // No key fits after "c", which only the arm that bans "a" draws, and only after "b".
    desk.write("table.json", r#"{"pieces": ["a", "b", "c", "d"], "logits": {"0": [1, 0, null, null], "1": [1, null, 0, null], "3": [1, null, null, 0]}}"#);
    desk.write("prompts.txt", "b\nd\n").write(
        "a.toml",
        "model = 'table.json'\nmax_tokens = 3\ncommon = ['greedy']\nprompts.file = 'prompts.txt'\n\
         arm = [{name = 'plain'}, {name = 'banned', strategies = ['bad_words:ids=0']}]",
    );
    assert_has(&desk.run("run a.toml --out whole").0, "left out of every arm");
    assert_eq!(desk.records("whole").iter().filter(|record| record["finish"] == "error").count(), 1);
    assert!(desk.csv("whole/summary.csv").iter().all(|row| row["n"] == "1"));
    assert_makes(&desk, "", 1);
}

#[test]
fn a_folder_of_format_1_opens_whole() {
    let desk = Desk::new();
    desk.copy("tests/runs/format-1", "run");
    let (generations, stored) = (desk.read("run/generations.jsonl"), desk.csv("run/summary.csv"));
    desk.run("report run");
    assert!(desk.read("run/generations.jsonl") == generations && desk.path("run/trace.parquet").exists());
    let fresh = desk.csv("run/summary.csv");
    assert_eq!(fresh.len(), stored.len());
    for (fresh, stored) in fresh.iter().zip(&stored) {
        for column in ["arm", "n", "seq_rep_4", "judge_shock", "draws_per_token", "length"] {
            assert_eq!(fresh[column], stored[column], "{column}");
        }
    }
    desk.edit("run/manifest.json", "\"format\": 1", "\"format\": 99").refuses("report run", "upgrade");
}
