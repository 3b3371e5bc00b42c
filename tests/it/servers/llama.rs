//! A real llama-server, with SmolLM2-135M in f32. `just test-servers` runs these.

use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use super::process::{Process, assert_same_texts, experiment};
use crate::support::{ROOT, assert_has, ended, json_lines};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M";
const PROMPTS: [&str; 4] =
    ["The old mill", "She opened the door and", "東京は日本の首都です。東京は", "Fruit: 🍎🍌🍇🍓🍒🍎🍌"];

fn start() -> (Process, String) {
    static FILE: LazyLock<String> = LazyLock::new(|| {
        let file = format!("{}/smollm2.gguf", env!("CARGO_TARGET_TMPDIR"));
        let script = format!("{ROOT}/tests/servers/to_gguf.py");
        ended(0, Command::new("python3").args([&script, MODEL, &file]).output().unwrap());
        file
    });
    let mut command = Command::new("llama-server");
    command.args(["--model", &FILE, "--host", "127.0.0.1", "--parallel", "4", "--ctx-size", "2048"]);
    command.args(["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off", "--threads", "1"]);
    // None of these may reach a text.
    command.args(["--repeat-penalty", "1.8", "--mirostat", "2", "--logit-bias", "260-100", "--ignore-eos"]);
    let process = Process::start(command);
    let name = format!("llama-server:{}#{MODEL}", process.url());
    (process, name)
}

#[test]
#[ignore = "needs llama-server and the Hub"]
fn greedy_texts_equal_our_own() {
    let arms: [&[&str]; 4] =
        [&[], &["seqrep:3:flag_rewind_mode"], &["phrases:ban=the,was,日本,🍇"], &["rewind"]];
    let desk = experiment("max_tokens = 64\neos = 'ban'\ncommon = ['greedy']", &PROMPTS, &arms);
    let (_server, name) = start();
    desk.run(&format!("run a.toml --model {MODEL} --out ours"));
    desk.run(&format!("run a.toml --model '{name}' --out theirs"));
    assert_same_texts(&desk, "ours", "theirs");

    for arm in ["seqrep", "phrases", "rewind"] {
        let is_tried = |record: &serde_json::Value| {
            let tokens = record["tokens"].as_array().unwrap().len();
            let has_split_characters = tokens > record["text"].as_str().unwrap().chars().count();
            record["rewinds"][0]["by"] == arm && has_split_characters
        };
        assert!(desk.records("theirs").iter().any(is_tried), "{arm} never went back in split characters");
    }

    desk.refuses("pairs theirs", "--model");
    let chosen = |line: String| -> Vec<serde_json::Value> {
        json_lines(&desk.run(&line).0).iter().map(|row| row["multi_chosen_decoded"].clone()).collect()
    };
    assert_eq!(
        chosen(format!("pairs theirs --arm rewind --model '{name}'")),
        chosen("pairs ours --arm rewind".into())
    );
}

#[test]
#[ignore = "needs llama-server and the Hub"]
fn rewind_ends_sampled_loops_and_leaves_other_texts_alone() {
    let looping = ["I am a cat. ".repeat(12), "1. Go home.\n".repeat(10), "好的。".repeat(20)];
    let prompts = [&*looping[0], &looping[1], &looping[2], "In 1905, Einstein"];
    let settings = "max_tokens = 96\neos = 'ban'\ncommon = ['temperature:0.6', 'top_k:20', 'top_p:0.95']";
    let arms: [&[&str]; 2] = [&[], &["rewind"]];
    let desk = experiment(settings, &prompts, &arms);
    let (_server, name) = start();
    desk.run(&format!("run a.toml --model '{name}' --out run"));
    desk.refuses(&format!("generate --model '{name}' --prompt A -s top_p:0.9 -s rewind"), "`rewind`");
    let stuck: Vec<f64> =
        desk.csv("run/summary.csv").iter().map(|row| row["stuck_rate"].parse().unwrap()).collect();
    assert!(stuck[0] >= 0.5 && stuck[1] == 0.0, "{stuck:?}");
    let records = desk.records("run");
    let untouched =
        Vec::from_iter(records.chunks(2).filter(|pair| pair[1]["rewinds"] == serde_json::json!([])));
    assert!(!untouched.is_empty());
    for pair in untouched {
        assert_eq!(pair[0]["tokens"], pair[1]["tokens"]);
    }
}

#[test]
#[ignore = "needs llama-server and the Hub"]
fn a_restart_in_the_middle_of_a_run_loses_nothing() {
    let prompts: Vec<String> = (0..12).map(|number| format!("Chapter {number}. The")).collect();
    let prompts: Vec<&str> = prompts.iter().map(String::as_str).collect();
    let desk = experiment("max_tokens = 40\neos = 'ban'", &prompts, &[&["dry", "greedy"]]);
    let (mut server, name) = start();
    let mut command = desk.command(&format!("run a.toml --model '{name}' --out theirs"));
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while desk.stored("theirs").is_empty() {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    server.kill();
    std::thread::sleep(Duration::from_secs(1));
    assert!(desk.stored("theirs").len() < prompts.len(), "the run had ended");
    server.restart();
    ended(0, run.wait_with_output().unwrap());

    assert_eq!(desk.stored("theirs").len(), prompts.len());
    desk.run(&format!("run a.toml --model {MODEL} --out ours"));
    assert_same_texts(&desk, "ours", "theirs");
    assert_has(&desk.run(&format!("run a.toml --model '{name}' --out theirs")).1, "12 reused");
    desk.refuses(
        &format!("run a.toml --model '{}'", name.replace(MODEL, "$ROOT/tests/models/llama")),
        "another tokenizer",
    );
}
