//! `unloop generate` and the other small commands, and how they load a model.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Desk, ROOT, assert_has, ended};

const GENERATE: &str = "generate -m $ROOT/tests/models/gpt2";

pub fn expected(model: &str) -> Value {
    std::fs::read_to_string(format!("{ROOT}/tests/models/{model}/expected.json")).unwrap().parse().unwrap()
}

#[test]
fn a_pipe_gets_the_final_text_alone() {
    let desk = Desk::new();
    let command = format!("{GENERATE} --prompt Once -s seqrep:2:flag_rewind_mode -s greedy");
    let record = desk.json(&command);
    assert_ne!(record["rewinds"], json!([]));
    assert_eq!(desk.run(&command).0, record["text"]);
}

#[test]
fn beams_match_transformers() {
    for model in ["gpt2", "llama3", "gemma3"] {
        let expected = expected(model);
        for (index, size) in [0, 2].into_iter().enumerate() {
            let record = Desk::new().json(&format!(
                "generate -m $ROOT/tests/models/{model} --precision f32 --prompt {} --max-tokens 24 \
                 -s no_repeat_ngram:{size} -s beam:3",
                expected["texts"][0][0]
            ));
            let theirs =
                expected["beams"][index].as_array().unwrap().iter().take_while(|id| id.as_u64() > Some(2));
            assert_eq!(record["tokens"], Value::from_iter(theirs.cloned()), "{model}, {size}");
        }
    }
}

#[test]
fn an_empty_prompt_is_the_start_token_and_a_full_context_ends_the_text() {
    let record = Desk::new().json(&format!("{GENERATE} --prompt '' --max-tokens 600 --eos ban"));
    assert_eq!((&record["prompt_tokens"], &record["finish"]), (&json!([0]), &json!("context")));
    assert_eq!(record["tokens"].as_array().unwrap().len(), 511);
}

#[test]
fn mistakes_name_their_cause() {
    let desk = Desk::new();
    desk.write("long.txt", &"~".repeat(513)).write("table.json", r#"{"pieces": ["a"], "logits": {"": [0]}}"#);
    let cases = [
        (format!("{GENERATE} --prompt-file long.txt"), "has 513 tokens, but the model's context holds 512"),
        (format!("{GENERATE} --prompt-file absent.txt"), "cannot read absent.txt"),
        (format!("{GENERATE} --prompt-ids 1,400"), "no token 400"),
        (format!("{GENERATE} --prompt a --stop ''"), "empty `stop`"),
        (format!("{GENERATE} --prompt a --kv-memory 1KB"), "raise --kv-memory"),
        ("generate -m absent/model/folder --prompt a -s dry:bse=2".into(), "did you mean `base`?"),
        ("generate -m ./absent --prompt a".into(), "no such file or folder"),
        ("generate -m table.json --prompt ''".into(), "no start token"),
        ("generate -m table.json --prompt a --chat".into(), "no chat template"),
        ("strategies dyr".into(), "did you mean `dry`?"),
    ];
    for (command, message) in cases {
        desk.refuses(&command, message);
    }
}

#[test]
fn a_closed_pipe_ends_the_work_quietly() {
    let desk = Desk::new();
    desk.write("table.json", r#"{"pieces": ["a"], "logits": {"": [0]}}"#);
    for command in
        ["generate -m table.json --prompt a --max-tokens 9000000", "strategies", "completions bash"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(ended(0, desk.command(command).stdout(Stdio::from(writer)).output().unwrap()).1, "");
    }
}

#[test]
fn explain_shows_each_strategy_s_change() {
    let desk = Desk::new();
    desk.write("table.json", r#"{"pieces": [" a", " b", " c"], "logits": {"": [2, 1, 0]}}"#);
    let command = "explain -m table.json --prompt ' a' -s penalties:presence=0.5 -s top_k:2";
    assert_eq!(desk.json(command)["after"], json!([1.5, 1.0, null]));
    let (table, _) = desk.run(command);
    assert_has(&table, "-0.50");
    assert_has(&table, "removed");
}

#[test]
fn the_starter_experiment_runs_and_is_never_overwritten() {
    let desk = Desk::new();
    desk.run("init");
    assert_has(
        &desk.run("run experiments/starter.toml --model $ROOT/tests/models/gpt2").0,
        "reports/starter",
    );
    desk.refuses("init", "exists already");
}

#[test]
fn a_feature_that_is_not_built_in_is_named() {
    let desk = Desk::new();
    let cases = [
        (cfg!(feature = "cuda"), "gpt2 --device cuda", "--features cuda"),
        (cfg!(feature = "wgpu"), "gpt2 --device wgpu", "--features wgpu"),
        (cfg!(feature = "gguf"), "gguf/llama.gguf", "--features gguf"),
    ];
    for (_, model, remedy) in cases.into_iter().filter(|(is_built, ..)| !is_built) {
        desk.refuses(&format!("generate --prompt a -m $ROOT/tests/models/{model}"), remedy);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_model_too_large_for_memory_is_refused_before_it_is_read() {
    let desk = Desk::new();
    let weights = desk.copy("tests/models/gpt2", "model").path("model/model.safetensors");
    std::fs::File::create(weights).unwrap().set_len(15 << 40).unwrap();
    assert_has(&desk.fails("generate -m model --prompt a").1, "use a smaller model");
}

#[test]
fn a_model_s_suppressed_tokens_are_never_drawn_and_its_adapter_is_never_ignored() {
    let desk = Desk::new();
    desk.copy("tests/models/llama", "model");
    let first = || desk.json("generate -m model --prompt Once --max-tokens 1 -s greedy")["tokens"].clone();
    let usual = first();
    desk.write("model/generation_config.json", &json!({"suppress_tokens": usual}).to_string());
    assert_ne!(first(), usual);
    desk.write("model/adapter_config.json", "{}")
        .refuses("generate -m model --prompt Once", "merge_and_unload");
}

#[test]
fn a_stored_head_is_used_though_the_config_says_tied() {
    let desk = Desk::new();
    let logits = || desk.json("explain -m model --prompt Once")["before"].clone();
    desk.copy("tests/models/mistral", "model");
    let untied = logits();
    desk.edit("model/config.json", "\"tie_word_embeddings\": false", "\"tie_word_embeddings\": true");
    assert_eq!(logits(), untied);
}
