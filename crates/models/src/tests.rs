//! Every architecture against transformers, on the tiny models that `scripts/reference_models.py` writes.

use std::path::PathBuf;

use burn_flex::Flex;
use serde::Deserialize;
use serde_json::{Value, json};
use unloop_core::testkit::check_model;
use unloop_core::{Message, Prompt, Token, read_logits};
use unloop_kernels::Plain;

use super::*;

const NAMES: [&str; 9] =
    ["gpt2", "llama", "llama3", "mistral", "qwen2", "qwen3", "gemma3", "gemma3-vision", "yarn"];

#[derive(Deserialize)]
struct Expected {
    tokens: Vec<Token>,
    /// After so many of the tokens.
    logits: Vec<(usize, Vec<f32>)>,
    texts: Vec<(String, Vec<Token>)>,
    chat: (Vec<Message>, Vec<Token>),
}

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/models").join(name)
}

fn expected(name: &str) -> Expected {
    checkpoint::read_json(&folder(name).join("expected.json")).unwrap()
}

fn open(folder: &Path, kernels: impl logits_transfer::LogitsTransfer) -> Result<AnyModel> {
    transformer::load(&Arc::new(Checkpoint::Folder(folder.to_owned())), kernels)
}

#[track_caller]
fn assert_logits(mut model: AnyModel, name: &str, tolerance: f32) {
    let expected = expected(name);
    let mut rows = Vec::new();
    read_logits(&mut model, &expected.tokens, 1, |_, row| rows.push(row)).unwrap();
    for (len, theirs) in expected.logits {
        let worst = rows[len - 1]
            .iter()
            .zip(theirs)
            .map(|(ours, theirs)| (ours - theirs).abs())
            .max_by(f32::total_cmp);
        assert!(worst.unwrap() < tolerance, "{name} is {worst:?} out after {len} tokens");
    }
}

/// A copy of a model, with some fields of its config changed. The text `absent` removes one.
fn edited(name: &str, changes: &Value) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in folder(name).read_dir().unwrap().flatten() {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let path = copy.path().join("config.json");
    let mut config: serde_json::Map<String, Value> = checkpoint::read_json(&path).unwrap();
    config.extend(changes.as_object().unwrap().clone());
    config.retain(|_, value| value != "absent");
    std::fs::write(path, json!(config).to_string()).unwrap();
    copy
}

#[test]
fn logits_match_transformers() {
    for name in NAMES {
        assert_logits(open(&folder(name), Plain::<Flex>::default()).unwrap(), name, 1e-4);
        for cpu in Cpu::all(Arithmetic::F32) {
            assert_logits(open(&folder(name), cpu).unwrap(), name, 1e-4);
        }
        assert_logits(open(&folder(name), Cpu::new(Arithmetic::Int8)).unwrap(), name, 0.3);
    }
}

#[test]
fn detours_change_no_bit_and_memory_comes_back() {
    for name in NAMES {
        for cpu in [Arithmetic::F32, Arithmetic::Bf16, Arithmetic::Int8].into_iter().flat_map(Cpu::all) {
            check_model(&mut open(&folder(name), cpu).unwrap(), 0.0);
        }
    }
    check_model(&mut open(&folder("gemma3"), Plain::<Flex>::default()).unwrap(), 1e-4);
}

#[test]
fn text_and_chats_are_tokenised_as_in_transformers() {
    for name in ["gpt2", "mistral", "gemma3"] {
        let (vocabulary, _) = outline(folder(name).to_str().unwrap()).unwrap();
        let expected = expected(name);
        for (text, tokens) in expected.texts {
            assert_eq!(Prompt::from_text(&vocabulary, &text).unwrap().tokens, tokens, "{name}: {text}");
            assert!(vocabulary.decode(&tokens).ends_with(text.as_bytes()), "{name}: {text}");
        }
        let chat = Prompt::from_chat(&vocabulary, &expected.chat.0, &Default::default()).unwrap();
        assert_eq!(chat.tokens, expected.chat.1, "{name}");
        assert_eq!(vocabulary.end_tokens(), [1, 2]);
    }
}

#[test]
fn configs_from_transformers_4_mean_the_same() {
    let llama3 = json!({
        "rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
        "original_max_position_embeddings": 64,
    });
    let gemma3 = json!({
        "rope_parameters": "absent", "layer_types": "absent", "sliding_window_pattern": 2,
        "rope_theta": 1000, "rope_local_base_freq": 100, "rope_scaling": {"type": "linear", "factor": 4},
    });
    let cases = [
        ("llama3", json!({"rope_parameters": "absent", "rope_theta": 500, "rope_scaling": llama3})),
        ("llama", json!({"rope_parameters": "absent", "rope_scaling": null, "head_dim": "absent"})),
        ("qwen2", json!({"layer_types": "absent"})),
        ("qwen3", json!({"layer_types": "absent", "sliding_window": 4, "max_window_layers": 0})),
        ("gemma3", gemma3),
    ];
    for (name, changes) in cases {
        assert_logits(open(edited(name, &changes).path(), Cpu::new(Arithmetic::F32)).unwrap(), name, 1e-4);
    }
}

#[test]
fn a_config_that_we_would_compute_wrongly_is_refused() {
    let cases = [
        (
            "llama",
            json!({"model_type": "mamba"}),
            "the architecture `mamba` is not supported; use the Python package",
        ),
        ("llama", json!({"hidden_act": "relu"}), "`hidden_act` is \"relu\""),
        ("llama", json!({"rope_scaling": {"type": "longrope", "factor": 4}}), "`rope_type` is \"longrope\""),
        ("qwen3", json!({"rope_parameters": {"rope_type": "dynamic"}}), "`rope_type` is \"dynamic\""),
        ("qwen2", json!({"partial_rotary_factor": 0.5}), "`partial_rotary_factor`"),
        ("qwen2", json!({"layer_types": ["full_attention"]}), "1 entries for 2 layers"),
        ("gemma3", json!({"final_logit_softcapping": 30}), "`final_logit_softcapping`"),
        ("gpt2", json!({"scale_attn_by_inverse_layer_idx": true}), "`scale_attn_by_inverse_layer_idx`"),
        ("mistral", json!({"quantization_config": {}}), "use the unquantised model"),
        ("llama", json!({"num_key_value_heads": 3}), "cannot share"),
        ("llama", json!({"num_hidden_layers": 3}), "no tensor `layers.2"),
        ("llama", json!({"intermediate_size": 41}), "config.json implies"),
    ];
    for (name, changes, message) in cases {
        let error = open(edited(name, &changes).path(), Cpu::new(Arithmetic::F32)).err().unwrap().to_string();
        assert!(error.contains(message), "{changes}: {error}");
    }
}

#[test]
fn missing_or_truncated_weights_are_named() {
    let copy = edited("llama", &json!({}));
    let weights = copy.path().join("model.safetensors");
    let error = || open(copy.path(), Cpu::new(Arithmetic::F32)).err().unwrap();
    let bytes = std::fs::read(&weights).unwrap();
    for len in [bytes.len() - 1, 100, 0] {
        std::fs::write(&weights, &bytes[..len]).unwrap();
        assert!(error().to_string().contains("model.safetensors is truncated"), "{}", error());
    }
    std::fs::remove_file(weights).unwrap();
    assert!(error().to_string().contains("model.safetensors is missing"), "{}", error());
}
