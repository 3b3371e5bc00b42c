//! The GGUF back end, on the tiny models that `scripts/reference_gguf.py` writes.

use rand::RngExt;
use serde_json::Value;
use unloop::models::Options;
use unloop::testkit::{check_model, seeded};
use unloop::{AnyModel, Batching, Extend, Model, Precision, Token, read_logits};

use crate::support::{Desk, EXPERIMENT, ROOT, assert_has, generate_all, job};

/// Plain attention in 8 bits, sliding windows, and a recurrent state.
const NAMES: [&str; 3] = ["llama", "gemma3", "mamba"];
/// With 8-bit weights llama.cpp rounds activations to 8 bits too, which magnifies any difference.
const TOLERANCES: [f32; 3] = [0.25, 0.02, 0.02];

fn load(name: &str, precision: Precision) -> AnyModel {
    unloop::models::load(
        &format!("{ROOT}/tests/models/gguf/{name}.gguf"),
        Options { precision, ..Options::default() },
    )
    .unwrap()
}

#[test]
fn greedy_text_is_llama_cpp_s_own() {
    let expected: Value = include_str!("../models/gguf/expected.json").parse().unwrap();
    for name in NAMES {
        let command = format!(
            "generate -m $ROOT/tests/models/gguf/{name}.gguf --prompt 'The ferry' --max-tokens 24 --eos ban -s greedy"
        );
        assert_eq!(Desk::new().json(&command)["tokens"], expected[name], "{name}");
    }
}

#[test]
fn detours_stay_within_the_tolerance() {
    for (name, tolerance) in NAMES.into_iter().zip(TOLERANCES) {
        check_model(&mut load(name, Precision::Checkpoint), tolerance);
    }
}

/// Long enough that llama.cpp overwrites the start of a sliding window, and that the cache must grow.
#[test]
fn a_long_text_rewinds_by_checkpoint_and_replay() {
    for (name, tolerance) in NAMES.into_iter().zip(TOLERANCES) {
        let mut model = load(name, Precision::F32);
        let mut oracle = load(name, Precision::F32);
        let mut rng = seeded(0);
        let (mut text, mut snapshot) = (Vec::<Token>::new(), model.empty());
        for (round, back) in
            [0, 0, 0, 1, 0, 0, 0, 0, 30, 0, 0, 100, 0, 0, 900, 5].into_iter().cycle().take(32).enumerate()
        {
            let kept = text.len() - back;
            text.truncate(kept);
            text.extend((0..if back > 0 { 1 } else { 240 }).map(|_| rng.random_range(3..259)));
            let request =
                Extend { snapshot: model.prefix(&snapshot, kept), tokens: &text[kept..], logits: 1 };
            let extended = model.extend(&[request]).unwrap().remove(0);
            snapshot = extended.snapshot;
            if back > 0 {
                // Another text first, so that the oracle reads this one from its start.
                read_logits(&mut oracle, &[0], 1, |_, _| {}).unwrap();
                read_logits(&mut oracle, &text, text.len(), |_, row| {
                    let worst =
                        row.iter().zip(&*extended.logits[0]).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
                    assert!(worst < tolerance, "{name} is {worst} out in round {round}");
                })
                .unwrap();
            }
        }
    }
}

#[test]
fn experiments_and_chats_run() {
    let desk = Desk::new();
    desk.write("a.toml", &EXPERIMENT.replace("limit = 8", "limit = 3\nchat = true"));
    for name in NAMES {
        desk.run(&format!("run a.toml --out run --model $ROOT/tests/models/gguf/{name}.gguf"));
        let records = desk.records("run");
        assert!(records.len() == 18 && records.iter().all(|record| record["finish"] != "error"), "{name}");
        assert!(
            records[0]["prompt_tokens"][0] == 1 && records[0]["prompt_tokens"][1] != 1,
            "one start token"
        );
        assert_has(&desk.read("run/generations.jsonl"), "\"by\":\"seqrep\"");
    }
}

#[test]
fn a_truncated_file_is_refused() {
    let (desk, bytes) = (Desk::new(), include_bytes!("../models/gguf/llama.gguf"));
    for len in [0, 100, bytes.len() - 100] {
        std::fs::write(desk.path("cut.gguf"), &bytes[..len]).unwrap();
        desk.refuses("generate -m cut.gguf --prompt a", "truncated");
    }
}

#[test]
fn the_header_s_suppressed_tokens_are_never_drawn() {
    let (desk, original) = (Desk::new(), include_bytes!("../models/gguf/llama.gguf"));
    let first = |bytes: &[u8]| {
        std::fs::write(desk.path("m.gguf"), bytes).unwrap();
        desk.json("generate -m m.gguf --prompt 'The ferry' --max-tokens 1 --eos ban -s greedy")["tokens"][0]
            .as_u64()
            .unwrap()
    };
    let usual = first(original);

    // Two more entries: an array of one int32, and a byte whose key keeps the tensors aligned.
    let key = |name: &str| [&(name.len() as u64).to_le_bytes(), name.as_bytes()].concat();
    let array = [&[9, 0, 0, 0, 5, 0, 0, 0][..], &1u64.to_le_bytes(), &(usual as u32).to_le_bytes()].concat();
    let entries = [key("tokenizer.ggml.suppress_tokens"), array, key(&"x".repeat(25)), vec![0; 5]].concat();
    let mut edited = [&original[..24], &entries, &original[24..]].concat();
    edited[16] += 2;
    assert_ne!(first(&edited), usual);
}

#[test]
fn a_recurrent_state_counts_towards_the_memory_and_a_tight_limit_changes_no_text() {
    let [attention, recurrent] = ["llama", "mamba"].map(|name| load(name, Precision::F32).capacity());
    assert!(attention.page_bytes > 0 && attention.state_bytes == 0);
    assert!(recurrent.page_bytes == 0 && recurrent.state_bytes > 0);

    let mut model = load("mamba", Precision::F32);
    let jobs = ["The", "A ferry", "Once", "It was", "No"].map(|prompt| job(&model, prompt, "greedy", 20));
    let (expected, passes, _) = generate_all(&mut model, &jobs, Batching::default());
    let two_texts = Batching { kv_memory: Some(2 * recurrent.state_bytes), ..Batching::default() };
    let (texts, more_passes, _) = generate_all(&mut load("mamba", Precision::F32), &jobs, two_texts);
    assert_eq!(texts, expected);
    assert!(more_passes > 2 * passes);
}

#[test]
fn what_llama_cpp_cannot_do_is_refused_with_a_remedy() {
    let command = "generate -m $ROOT/tests/models/gguf/llama.gguf --prompt a";
    Desk::new().refuses(&format!("{command} --precision int8"), "not for a GGUF file");
    Desk::new().refuses(&format!("{command} --device cuda"), "--features gguf,llama-cpp-2/cuda");
}
