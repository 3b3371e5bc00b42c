//! Tests that need more than Rust. `just test-outside` runs them.

use std::process::Command;

use serde_json::Value;

use crate::report::{HOSTILE, hostile_run};
use crate::support::{Desk, EXPERIMENT, ROOT, assert_has, ended};

#[test]
#[ignore = "downloads a model"]
fn on_a_real_model_no_setting_for_speed_changes_a_record() {
    let desk = Desk::new();
    let experiment = r#"
        model = "HuggingFaceTB/SmolLM2-135M"
        max_tokens = 32
        common = ["temperature:0.4"]
        prompts = { file = "$ROOT/datasets/stories.jsonl", limit = 5 }
        arm = [{ name = "plain" }, { name = "rewind", strategies = ["seqrep:min_length=3:flag_rewind_mode"] }]
    "#;
    desk.write("a.toml", experiment).run("run a.toml --out whole --batch 64 --threads 2");
    let expected = desk.read("whole/generations.jsonl");
    assert_has(&expected, "\"by\":\"seqrep\"");
    let settings = ["--batch 1", "--batch 1 --no-drafting", "--batch 7", "--threads 1", "--no-sharing"];
    for (index, options) in settings.iter().enumerate() {
        desk.run(&format!("run a.toml --out run{index} {options}"));
        assert!(desk.read(&format!("run{index}/generations.jsonl")) == expected, "{options}");
    }
}

#[test]
#[ignore = "downloads a model"]
fn gpt2_s_beams_and_likelihoods_equal_those_of_transformers() {
    let (desk, expected) = (Desk::new(), include_str!("../data/gpt2.json").parse::<Value>().unwrap());
    for case in expected["beams"].as_array().unwrap() {
        let record = desk.json(&format!(
            "generate -m openai-community/gpt2 --prompt {} --max-tokens 40 -s no_repeat_ngram:{} -s beam:{}:length_penalty={}",
            case["prompt"], case["size"], case["width"], case["length_penalty"]
        ));
        assert_eq!(record["tokens"], case["tokens"], "{case}");
    }
    desk.write("text.json", &expected["judged"].to_string());
    let ours = desk.json("score text.json --judge openai-community/gpt2")["judge_nll"].as_f64().unwrap();
    assert!((ours - expected["judged"]["nll"].as_f64().unwrap()).abs() < 1e-4, "{ours}");
}

#[test]
#[ignore = "needs python3 with pandas and pyarrow"]
fn pandas_reads_the_tables_as_they_are() {
    let desk = Desk::new();
    let sweep = "[[arm]]\nname = 'swept'\nstrategies = ['top_k:${k}', 'top_p:${p}']\nsweep = { k = [1, 2], p = [0.5] }";
    desk.write("a.toml", &format!("trace = true{EXPERIMENT}{sweep}")).run("run a.toml --out run");
    ended(
        0,
        Command::new("python3")
            .arg(format!("{ROOT}/tests/read_tables.py"))
            .arg(desk.path("run"))
            .output()
            .unwrap(),
    );
}

/// The page's DOM once its scripts, and then `script`, have run.
fn browse(desk: &Desk, script: &str) -> String {
    let page =
        format!("{}<script>setTimeout(() => {{ {script} }}, 2000)</script>", desk.read("run/report.html"));
    desk.write("page.html", &page);
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    chromium.args([
        "--disable-component-update",
        "--disable-sync",
        "--virtual-time-budget=60000",
        "--dump-dom",
    ]);
    // Chromium does not start as root with its sandbox on.
    #[cfg(unix)]
    chromium.args(
        (std::os::unix::fs::MetadataExt::uid(&desk.path("page.html").metadata().unwrap()) == 0)
            .then_some("--no-sandbox"),
    );
    chromium.arg(format!("--user-data-dir={}", desk.path("profile").display())).arg(desk.path("page.html"));
    ended(0, chromium.output().unwrap()).0
}

#[test]
#[ignore = "needs chromium"]
fn the_page_shows_each_prompt_s_texts_and_runs_none_of_them() {
    let desk = hostile_run();
    let escaped = HOSTILE.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let first = browse(&desk, "");
    assert_eq!(first.matches("<article>").count(), 3);
    for part in [
        "<title>a · unloop",
        &format!("<blockquote>{escaped}"),
        &format!("<mark>{escaped}"),
        &format!("<del data-by=\"seqrep\">{escaped}"),
    ] {
        assert_has(&first, part);
    }
    assert_has(
        &browse(&desk, "document.querySelector('[name=forward]').click()"),
        "<blockquote> b</blockquote>",
    );
}
