//! vLLM's own HTTP front end, over a stand-in for its engine. `just test-servers` runs these.

use std::process::Command;

use super::process::{Process, assert_same_texts, experiment};
use crate::support::{ROOT, assert_has, ended};

const PROMPTS: [&str; 3] = ["The old mill", "She opened the door and", "東京は 🍎"];

/// Its defaults would spoil any text, and it refuses a field that vLLM does not know.
fn start(flags: &[&str]) -> Process {
    let mut command = Command::new(std::env::var_os("VLLM_PYTHON").expect("VLLM_PYTHON is not set"));
    command
        .arg(format!("{ROOT}/tests/servers/vllm_mock.py"))
        .arg(format!("{ROOT}/tests/models/llama"))
        .args(flags);
    Process::start(command)
}

#[test]
#[ignore = "needs vLLM's Python package"]
fn texts_equal_our_own_with_a_key_and_twenty_top_tokens() {
    let arms: [&[&str]; 6] = [
        &["greedy"],
        &["seqrep:2:flag_rewind_mode", "greedy"],
        &["phrases:regex=[a-m]+", "greedy"],
        &["rewind:eager", "greedy"],
        &["penalties:presence=3", "top_k:20", "dry", "greedy"],
        // These leave one token, by way of each filter.
        &["lz:buffer=2", "temperature:0.5", "min_p:1", "top_k:20", "top_p:0.9"],
    ];
    let desk = experiment("max_tokens = 48", &PROMPTS, &arms);
    let server = start(&["--api-key", "secret"]);
    let line = format!("run a.toml --model vllm:{} --out theirs", server.url());
    desk.refuses(&line, "set VLLM_API_KEY");
    ended(0, desk.command(&line).env("VLLM_API_KEY", "secret").output().unwrap());
    desk.run("run a.toml --model $ROOT/tests/models/llama --out ours");
    assert_same_texts(&desk, "ours", "theirs");
    assert_has(&desk.read("theirs/manifest.json"), "vllm 0.36");
}

#[test]
#[ignore = "needs vLLM's Python package"]
fn the_remedies_run_up_to_the_end_of_the_context_and_no_default_narrows_a_draw() {
    let server = start(&["--max-model-len", "130"]);
    let desk = experiment("max_tokens = 30", &["The"], &[&["temperature:1"]]);
    let model = format!("--model vllm:{}", server.url());
    desk.run(&format!("run $ROOT/experiments/remedies.toml {model} --limit 1 --out remedies"));
    assert!(desk.records("remedies").iter().any(|record| record["finish"] == "context"));

    // The server's own top-k is 2.
    desk.edit("a.toml", "max_tokens = 30", &format!("max_tokens = 1\nseeds = {:?}", Vec::from_iter(0..30)));
    desk.run(&format!("run a.toml {model} --out run"));
    let firsts: std::collections::HashSet<_> =
        desk.records("run").iter().map(|record| record["tokens"].to_string()).collect();
    assert!(firsts.len() > 5, "{firsts:?}");
}

#[test]
#[ignore = "needs vLLM's Python package"]
fn log_probabilities_that_are_not_the_model_s_own_are_refused() {
    let server = start(&["--logprobs-mode", "processed_logprobs"]);
    let desk = experiment("max_tokens = 4", &PROMPTS, &[&["greedy"]]);
    desk.refuses(&format!("run a.toml --model vllm:{}", server.url()), "--logprobs-mode");
}
