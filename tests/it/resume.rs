//! Whatever happens on the way, the run folder ends up the same.

use std::process::Stdio;
use std::time::Duration;

use rand::RngExt;
use unloop::testkit::seeded;

use crate::support::{Desk, EXPERIMENT, assert_has, ended, files_under};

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
    let mut rng = seeded(0);
    let size = || desk.stored("killed").len();
    for round in 0..12 {
        let mut command = desk.command("run a.toml --out killed --batch 4");
        let before = size();
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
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
    let store = files_under(&desk.path("whole/store"));
    let (name, bytes) =
        store.iter().find(|(name, _)| name.to_string_lossy().contains("generations")).unwrap();
    std::fs::write(desk.path("whole/store").join(name), &bytes[..bytes.len() - 40]).unwrap();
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
    let kept = desk.stored("full").len();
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
    assert_eq!(desk.stored("whole").len(), 64 + 16);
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
fn a_changed_chat_template_redoes_the_chats_and_rescores_them() {
    let desk = Desk::new();
    desk.copy("tests/models/llama", "model").copy("tests/models/llama", "judge");
    desk.write("p.jsonl", r#"{"turns": ["Hello", "More"]}"#).write(
        "a.toml",
        "model = 'model'\njudge = 'judge'\nmax_tokens = 8\nprompts.file = 'p.jsonl'\narm = [{name = 'a'}]",
    );
    let nll = |run: &str| desk.csv(&format!("{run}/summary.csv"))[0]["judge_nll"].clone();
    let template = "{% for m in messages %}{{ m.content }}{% endfor %}{{ end }}";
    desk.write("judge/chat_template.jinja", template).run("run a.toml --out first");
    assert_makes(&desk, "", 2);
    assert_makes(desk.write("judge/chat_template.jinja", &format!("{template} Arr")), "", 0);
    assert_ne!(nll("whole"), nll("first"));
    desk.refuses("report first whole --out both", "differ in their files or template");

    let before = nll("whole");
    assert_makes(desk.edit("a.toml", "prompts.file", "prompts.template_args.end = '!'\nprompts.file"), "", 2);
    assert_ne!(nll("whole"), before, "the judge gets the variables too");
    assert_makes(desk.write("model/chat_template.jinja", template), "", 2);

    desk.write("judge/chat_template.jinja", "{{ broken").refuses("run a.toml --out whole", "chat template");
    std::fs::remove_file(desk.path("judge/chat_template.jinja")).unwrap();
    assert_has(&desk.run("run a.toml --out whole").0, "has no chat template");
}

#[test]
fn a_model_whose_files_change_during_a_run_is_not_taken_for_the_planned_one() {
    /// Edits the second model once the run has been planned.
    struct Meddler<'a>(&'a Desk);

    impl unloop::lab::Host for Meddler<'_> {
        fn load(&self, model: &str, _: unloop::Precision) -> unloop::Result<unloop::AnyModel> {
            unloop::models::load(model, Default::default())
        }

        fn outline(&self, model: &str) -> unloop::Result<(std::sync::Arc<unloop::Vocabulary>, usize)> {
            unloop::models::outline(model)
        }

        fn fetch(&self, url: &str) -> unloop::Result<std::path::PathBuf> {
            unloop::models::fetch_dataset(url)
        }

        fn note(&self, _: &str) {
            self.0.edit("b/config.json", "1e-06", "1e-02");
        }
    }

    let desk = Desk::new();
    desk.copy("tests/models/llama", "b").write(
        "a.toml",
        &EXPERIMENT.replace("\"$ROOT/tests/models/llama\"", "['$ROOT/tests/models/gpt2', 'b']"),
    );
    let experiment = unloop::lab::Experiment::read(&desk.path("a.toml"), &Default::default()).unwrap();
    let options = unloop::lab::RunOptions {
        out: desk.path("whole"),
        batching: Default::default(),
        shard: None,
        redo: Vec::new(),
    };
    let error = unloop::lab::run(&Meddler(&desk), &experiment, &options).err().unwrap();
    assert_has(&error.to_string(), "the files of b changed during the run");
    assert_makes(&desk, "", 48);
}

#[test]
fn shards_merge_however_the_file_was_named_and_whatever_their_kernels() {
    let desk = Desk::new();
    desk.copy("tests/models/llama", "model")
        .write("a.toml", &EXPERIMENT.replace("$ROOT/tests/models/llama", "model"));
    desk.edit("a.toml", "\"temperature:0.3\"]", "\"phrases:file=$ROOT/rustfmt.toml\"]");
    desk.run(&format!("run {} --out parts --shard 1/2", desk.path("a.toml").display()));
    for (name, bytes) in
        files_under(&desk.path("parts/store")).into_iter().filter(|file| !file.0.ends_with("plan.json"))
    {
        let text = String::from_utf8(bytes).unwrap().replace("\"kernels\":\"", "\"kernels\":\"other ");
        std::fs::write(desk.path("parts/store").join(name), text).unwrap();
    }
    desk.run("run a.toml --out parts --shard 2/2");
    assert_has(&desk.run("report parts").0, "24 texts were made on other kernels");
    assert_eq!(desk.records("parts").len(), 48);
    for (name, bytes) in
        files_under(&desk.path("parts")).into_iter().filter(|file| !file.0.starts_with("store"))
    {
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !text.contains(desk.path("").to_str().unwrap()) && !text.contains(crate::support::ROOT),
            "{name:?}"
        );
    }
    assert_has(&desk.run("run a.toml --out parts").1, ", 24 to make");
}

#[test]
fn a_user_s_own_files_stay_and_a_run_that_is_only_read_does_not_change() {
    let (desk, _) = unbroken(EXPERIMENT);
    std::fs::create_dir_all(desk.path("whole/shards/notes")).unwrap();
    let own = ["whole/plots/sweep-final.svg", "whole/shards/notes/manifest.json", "whole/store/notes.jsonl"];
    for name in own {
        desk.write(name, "mine");
    }
    for command in ["run a.toml --out whole --limit 2", "run a.toml --out whole --shard 1/4", "report whole"]
    {
        desk.run(command);
    }
    assert!(own.iter().all(|name| desk.read(name) == "mine"));

    let before = files_under(&desk.path("whole"));
    desk.run("report whole --out elsewhere");
    assert!(files_under(&desk.path("whole")) == before);
    assert_eq!(desk.read("elsewhere/summary.csv"), desk.read("whole/summary.csv"));
}

#[test]
fn a_copy_without_its_store_still_reports_and_resumes() {
    let (desk, expected) = unbroken(EXPERIMENT);
    std::fs::remove_dir_all(desk.path("whole/store")).unwrap();
    desk.run("report whole");
    assert_makes(&desk, "", 0);
    assert!(desk.read("whole/generations.jsonl") == expected);
}

#[test]
fn texts_that_the_context_had_no_room_for_are_named() {
    let desk = Desk::new();
    desk.copy("tests/models/llama", "model").write("p.jsonl", r#"{"turns": ["a", "b", "c", "d"]}"#);
    let mut config: serde_json::Value = desk.read("model/config.json").parse().unwrap();
    config["max_position_embeddings"] = 150.into();
    desk.write("model/config.json", &config.to_string());
    desk.write(
        "a.toml",
        "model = 'model'\nmax_tokens = 70\neos = 'ban'\nprompts.file = 'p.jsonl'\narm = [{name = 'a'}]",
    );
    assert_has(&desk.run("run a.toml").0, "the arm a filled the model's context in");
}

#[test]
fn a_conversation_s_files_grow_no_faster_than_it_does() {
    let desk = Desk::new();
    desk.copy("tests/models/llama", "model").edit("model/config.json", "512", "16384");
    desk.write(
        "a.toml",
        "model = 'model'\nmax_tokens = 5\neos = 'ban'\nprompts.file = 'p.jsonl'\narm = [{name = 'a'}]",
    );
    let [short, long] = [20, 40].map(|turns: usize| {
        let asked: Vec<String> = (0..turns).map(|turn| format!("{turn:>250}").replace(' ', "q")).collect();
        desk.write("p.jsonl", &serde_json::json!({"turns": asked}).to_string());
        desk.run(&format!("run a.toml --out {turns}"));
        desk.read(&format!("{turns}/generations.jsonl")).len()
    });
    assert!(long < 2 * short, "{short} bytes, and then {long}");
    std::fs::create_dir(desk.path("copy")).unwrap();
    desk.write("copy/manifest.json", &desk.read("40/manifest.json"));
    desk.write("copy/generations.jsonl", &desk.read("40/generations.jsonl"));
    for folder in ["40", "copy"] {
        let (report, _) = desk.run(&format!("report {folder}"));
        assert!(!report.contains("failed"), "{report}");
    }
}

#[test]
fn two_runs_cannot_write_one_folder() {
    let (desk, _) = unbroken(EXPERIMENT);
    let lock = std::fs::File::open(desk.path("whole/.lock")).unwrap();
    lock.lock().unwrap();
    assert_has(&desk.fails("run a.toml --out whole").1, "another run");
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
    let run = || desk.fails("run a.toml --out whole");
    assert_has(&run().0, "the arm banned failed on 1 of 2 texts");
    assert_has(&desk.read("whole/report.md"), "**banned** gets no verdict");
    assert!(desk.csv("whole/comparisons.csv").iter().all(|row| row["verdict"].is_empty()));
    assert_eq!(desk.records("whole").iter().filter(|record| record["finish"] == "error").count(), 1);
    assert!(desk.csv("whole/summary.csv").iter().all(|row| row["n"] == "1"));
    assert_has(&run().1, ", 1 to make");
}
