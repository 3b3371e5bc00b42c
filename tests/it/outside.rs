//! Tests that need more than Rust. `just test-outside` runs them.

use std::process::Command;

use serde_json::Value;

use crate::report::hostile_run;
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

#[test]
#[ignore = "needs pdflatex with booktabs"]
fn the_latex_table_compiles() {
    let document =
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{run/table}\end{document}";
    let whole = Desk::new();
    whole
        .write("a.toml", &format!("judge = '$ROOT/tests/models/gpt2'{EXPERIMENT}"))
        .run("run a.toml --out run");
    for desk in [whole, hostile_run()] {
        desk.write("paper.tex", document);
        let mut latex = Command::new("pdflatex");
        latex.args(["-interaction=nonstopmode", "paper.tex"]).current_dir(desk.path(""));
        ended(0, latex.output().unwrap());
    }
}
