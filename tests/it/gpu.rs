//! A GPU against the CPU. `just test-gpu` runs these under wgpu, and `just test-cuda` under CUDA.

use unloop::models::{Device, Options};
use unloop::testkit::check_model;
use unloop::{AnyModel, Batching, Job, Precision, Token, read_logits};

use crate::device::CHAINS;
use crate::generate::expected;
use crate::support::{Desk, EXPERIMENT, ROOT, assert_has, ended, generate_all, job};

const GPU: Device = if cfg!(feature = "wgpu") { Device::Wgpu } else { Device::Cuda };
const GPU_NAME: &str = if cfg!(feature = "wgpu") { "wgpu" } else { "cuda" };

fn load(name: &str, device: Device, precision: Precision) -> AnyModel {
    unloop::models::load(&format!("{ROOT}/tests/models/{name}"), Options { device, precision }).unwrap()
}

#[test]
#[ignore = "needs a GPU, or Mesa's software Vulkan"]
fn every_architecture_matches_transformers_and_survives_detours() {
    for name in ["gpt2", "llama", "llama3", "mistral", "qwen2", "qwen3", "gemma3", "gemma3-vision", "yarn"] {
        let expected = expected(name);
        let tokens: Vec<Token> = serde_json::from_value(expected["tokens"].clone()).unwrap();
        let logits: Vec<(usize, Vec<f32>)> = serde_json::from_value(expected["logits"].clone()).unwrap();
        for (precision, tolerance) in [(Precision::F32, 2e-4), (Precision::Checkpoint, 0.1)] {
            let (mut model, mut rows) = (load(name, GPU, precision), Vec::new());
            read_logits(&mut model, &tokens, 1, |_, row| rows.push(row)).unwrap();
            for (ours, theirs) in logits.iter().flat_map(|(len, theirs)| rows[len - 1].iter().zip(theirs)) {
                assert!((ours - theirs).abs() < tolerance, "{name}, {precision:?}: {ours} against {theirs}");
            }
        }
    }
    for precision in [Precision::F32, Precision::Checkpoint] {
        check_model(&mut load("gemma3", GPU, precision), 0.0);
    }
}

#[test]
#[ignore = "needs a GPU, or Mesa's software Vulkan"]
fn texts_with_rewinds_equal_the_cpu_s() {
    let [mut cpu, mut gpu] = [Device::Cpu, GPU].map(|device| load("gemma3", device, Precision::F32));
    let jobs: Vec<Job> = ["The ferry", "Once"]
        .iter()
        .flat_map(|prompt| CHAINS.map(|chain| job(&cpu, prompt, chain, 40)))
        .collect();
    let (expected, ..) = generate_all(&mut cpu, &jobs, Batching::default());
    assert!(expected.iter().map(|text| text.rewinds.len()).sum::<usize>() > 20);
    assert_eq!(generate_all(&mut gpu, &jobs, Batching::default()).0, expected);
    assert_eq!(generate_all(&mut gpu, &jobs[3..4], Batching::default()).0, expected[3..4]);
}

#[test]
#[ignore = "needs a GPU, or Mesa's software Vulkan"]
fn a_run_on_another_device_is_made_anew() {
    let desk = Desk::new();
    desk.write("a.toml", &format!("judge = '$ROOT/tests/models/gpt2'{EXPERIMENT}"))
        .run("run a.toml --out run --limit 1");
    assert_has(&desk.run(&format!("run a.toml --out run --limit 1 --device {GPU_NAME}")).1, "0 reused");
    assert_has(&desk.read("run/manifest.json"), &format!("\"kernels\": \"{GPU_NAME} "));
}

#[cfg(target_os = "linux")]
#[test]
fn a_missing_driver_has_its_remedy() {
    let hidden = [("wgpu", "VK_ICD_FILENAMES", "absent.json"), ("cuda", "CUDA_VISIBLE_DEVICES", "")];
    for (device, variable, value) in
        hidden.into_iter().filter(|case| case.0 == GPU_NAME || cfg!(all(feature = "cuda", feature = "wgpu")))
    {
        let desk = Desk::new();
        let mut command =
            desk.command(&format!("generate -m $ROOT/tests/models/gpt2 --prompt a --device {device}"));
        let log = ended(1, command.env(variable, value).output().unwrap()).1;
        assert!(log.contains("driver, or use --device cpu") && !log.contains("panicked"), "{log}");
    }
}
