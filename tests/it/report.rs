//! A run's report: its verdicts, its tables, and the scores of a judge or from elsewhere.

use serde_json::json;

use crate::support::{Desk, EXPERIMENT, assert_has};

const HOSTILE: &str = "=1+1 </script><script>document.title='run'</script> | 5% & _x_";

/// A run where that text is a prompt, its id, an arm's name, a swept value, and what the model writes.
pub fn hostile_run() -> Desk {
    let desk = Desk::new();
    let table = json!({"pieces": [HOSTILE, " a", " b"], "logits": {"": [1, 0, 0]}});
    let prompts = json!([{"id": HOSTILE, "prompt": HOSTILE}, {"id": "second", "prompt": " b"}]);
    desk.write("table.json", &table.to_string()).write("prompts.json", &prompts.to_string());
    let arms = format!(
        "[[arm]]\nname = {HOSTILE:?}\n[[arm]]\nname = 'swept'\nsweep.x = [{HOSTILE:?}, 'z']\n\
         strategies = [{{use = 'seqrep', min_length = 2, flag_rewind_mode = true, allow = ['${{x}}']}}]"
    );
    let head = "model = 'table.json'\nmax_tokens = 12\ncommon = ['greedy']\nprompts.file = 'prompts.json'";
    desk.write("a.toml", &format!("{head}\n{arms}")).run("run a.toml --out run");
    desk
}

#[test]
fn users_text_stays_text_in_every_file() {
    let desk = hostile_run();
    assert!(!desk.read("run/report.html").contains("<script>document"));
    assert_has(
        &desk.read("run/report.md"),
        r"| =1+1 &lt;/script\>&lt;script\>document.title='run'&lt;/script\> \| 5% &amp; \_x\_ |",
    );
    assert_has(&desk.read("run/table.tex"), r"\textbar{} 5\% \& \_x\_ &");
    assert_eq!(desk.csv("run/summary.csv")[0]["arm"], format!("'{HOSTILE}"));
    assert_eq!(desk.csv("run/comparisons.csv")[0]["baseline"], format!("'{HOSTILE}"));
    for plot in ["repetition", "along", "cost", "sweep-x"] {
        let svg = desk.read(&format!("run/plots/{plot}.svg"));
        assert!(svg.contains("&lt;script&gt;") && !svg.contains("<script"), "{plot}");
        let rows = desk.csv(&format!("run/plots/{plot}.csv"));
        assert!(rows.iter().flat_map(|row| row.values()).all(|cell| !cell.starts_with('=')), "{plot}");
    }
}

#[test]
fn empty_texts_and_a_single_prompt_give_blanks() {
    let desk = Desk::new();
    desk.write("table.json", r#"{"pieces": ["a", "."], "eos": [1], "logits": {"": [0, 9]}}"#)
        .write("one.txt", "a");
    let arms = "arm = [{name = 'empty'}, {name = 'long', strategies = ['min_tokens:9']}]";
    desk.write(
        "a.toml",
        &format!(
            "model = 'table.json'\njudge = 'table.json'\nmax_tokens = 9\nprompts.file = 'one.txt'\n{arms}"
        ),
    );
    assert_has(&desk.run("run a.toml --out run").0, "empty");
    let summary = desk.csv("run/summary.csv");
    assert_eq!(
        [&summary[0]["seq_rep_4"], &summary[1]["seq_rep_4_low"], &summary[1]["length"]],
        ["", "", "9.0"]
    );
    for file in
        ["summary.csv", "comparisons.csv", "report.md", "table.tex", "plots/along.svg", "plots/cost.csv"]
    {
        let text = desk.read(&format!("run/{file}"));
        assert!(!text.contains("NaN") && !text.contains("inf"), "{file}: {text}");
    }
}

#[test]
fn a_twin_is_no_different_and_stopping_early_is_not_better() {
    let desk = Desk::new();
    let table = r#"{"pieces": [" a", " b", " c", "."], "eos": [3], "logits": {"": [1, 0, 0, -9]}}"#;
    desk.write("table.json", table).write("prompts.txt", &" a\n".repeat(60)).write(
        "a.toml",
        "model = 'table.json'\nmax_tokens = 100\nprompts.file = 'prompts.txt'\narm = [{name = 'plain'}, {name = 'twin'},\n\
         {name = 'early', strategies = ['logit_bias:7.5:ids=3']}, {name = 'real', strategies = ['dry:1:base=1.1']}]",
    );
    desk.run("run a.toml --out run");
    let summary = desk.csv("run/summary.csv");
    let repetition = |row: usize| summary[row]["seq_rep_4"].parse::<f64>().unwrap();
    assert!(repetition(2) < repetition(0), "short texts do repeat less");
    let verdicts = |arm: &str| {
        let rows = desk.csv("run/comparisons.csv").into_iter().filter(|row| row["arm"] == arm);
        rows.map(|row| row["verdict"].clone()).collect::<Vec<_>>()
    };
    assert!(verdicts("twin").iter().all(|verdict| verdict == "no difference"), "{:?}", verdicts("twin"));
    assert!(!verdicts("early").contains(&"better".into()) && verdicts("real").contains(&"better".into()));
    let report = desk.read("run/report.md");
    assert_has(&report, "**twin** is no different");
    assert_has(&report, "shorter one's length");
}

/// Sampling, its twin, and two strengths of a penalty.
fn penalties(keys: &str) -> Desk {
    let desk = Desk::new();
    let table = r#"{"pieces": [" a", " b", " c", " d", " e"], "logits": {"": [3, 0, 0, 0, 0]}}"#;
    let arms = "arm = [{name = 'plain'}, {name = 'twin'}, {name = 'weak', strategies = ['logit_bias:-1:ids=0']},\n\
                {name = 'strong', strategies = ['logit_bias:-3:ids=0']}]";
    let head = "model = 'table.json'\nmax_tokens = 60\nprompts.file = 'prompts.txt'";
    desk.write("table.json", table).write("prompts.txt", &" a\n".repeat(40));
    desk.write("a.toml", &format!("{head}\n{keys}\n{arms}"));
    desk
}

#[test]
fn the_answer_names_the_best_arm_and_says_that_nothing_measured_damage() {
    let desk = penalties("");
    let (out, _) = desk.run("run a.toml --out run");
    assert_has(&out, "\nstrong repeats least (repeated 4-grams 0.0");
    assert_has(&out, "Nothing measured damage");
    let report = desk.read("run/report.md");
    let comparisons = desk.csv("run/comparisons.csv");
    assert!(comparisons.iter().any(|row| row["verdict"] == "better"));
    for row in desk.csv("run/pairwise.csv").iter().chain(&comparisons) {
        let leaves_out_zero =
            row["low"].parse().is_ok_and(|low: f64| low > 0.0) || row["high"].starts_with('-');
        assert_eq!(leaves_out_zero, !["no difference", ""].contains(&row["verdict"].as_str()), "{row:?}");
    }

    // The same texts, seen from the other side, where each gain is a loss.
    desk.run("report run --baseline strong");
    let reversed = desk.read("run/report.md");
    let headline = reversed.lines().find(|line| line.starts_with("- **plain**")).unwrap();
    let losses = desk
        .csv("run/comparisons.csv")
        .into_iter()
        .filter(|row| row["arm"] == "plain" && row["verdict"] == "worse");
    let losses: Vec<_> = losses.map(|row| row["metric"].clone()).collect();
    assert!(
        losses.contains(&"seq_rep_2".to_owned()) && losses.iter().all(|metric| headline.contains(metric)),
        "{headline}"
    );
    assert_ne!(report, reversed);
    desk.refuses("report run --baseline strnog", "did you mean `strong`");
}

#[test]
fn metrics_chooses_the_columns() {
    let desk = penalties("metrics = ['rep_w', 'length', 'judge_nll']");
    let (out, _) = desk.run("run a.toml --out run");
    assert_has(&out, "weak repeats least (repeated words");
    assert_has(&out, "No text has a value for judge_nll");
    assert_has(&desk.read("run/report.md"), "| arm | n | rep_w | length |\n");
    assert_has(
        &desk.read("run/table.tex"),
        r"Arm & \shortstack[r]{Repeated\\words $\downarrow$} & \shortstack[r]{Length} \\",
    );

    desk.run("report run --metrics zipf,seq_rep_2");
    assert_has(&desk.read("run/report.md"), "| arm | n | zipf | seq_rep_2 |\n");
    assert_has(&desk.run("report run --metrics run_on").0, "The chosen metrics leave out repetition");
    desk.run("report run --metrics zipf,seq_rep_2");
    desk.refuses("report run --metrics seq_rep4", "did you mean `seq_rep_4`");
    desk.edit("a.toml", "rep_w", "rep_q").refuses("run a.toml --out run", "there is no metric `rep_q`");
    assert_has(&desk.read("run/report.md"), "| zipf |");
}

#[test]
fn an_external_score_can_say_which_way_is_better() {
    let desk = penalties("");
    desk.run("run a.toml --out run");
    let rows: String = (1..=40).map(|id| format!("plain,{id},3\nstrong,{id},{}\n", id % 3)).collect();
    desk.write("extra.csv", &format!("arm,prompt_id,rating\n{rows}"));
    for (option, verdict) in
        [("", "lower"), ("--higher-is-better rating", "worse"), ("--lower-is-better rating", "better")]
    {
        let (out, _) = desk.run(&format!("report run --extra extra.csv {option}"));
        assert_eq!(desk.csv("run/comparisons.csv").last().unwrap()["verdict"], verdict);
        assert_eq!(out.contains("strong is worse on rating"), verdict == "worse", "{out}");
    }
    desk.refuses("report run --extra extra.csv --higher-is-better ratin", "did you mean `rating`");
}

#[test]
fn runs_are_paired_by_content_or_refused() {
    let desk = Desk::new();
    desk.write("a.toml", EXPERIMENT)
        .write("one.txt", "Once\nTwice\nThrice")
        .write("two.txt", "Thrice\nNever\nOnce");
    desk.run("run a.toml --prompts one.txt --out one");
    desk.run("run a.toml --prompts two.txt --out two");
    desk.run("report one two --out both");
    let summary = desk.csv("both/summary.csv");
    assert_eq!(
        [&summary[3]["arm"], &summary[3]["n"], &summary[3]["seq_rep_1"]],
        ["two/plain", "4", &summary[0]["seq_rep_1"]]
    );

    for (from, to, what) in [
        ("= 48", "= 40", "max_tokens"),
        ("llama", "mistral", "tokenizer"),
        ("seeds", "judge = '$ROOT/tests/models/gpt2'\nseeds", "judge"),
    ] {
        desk.write("a.toml", &EXPERIMENT.replace(from, to)).run("run a.toml --prompts one.txt --out other");
        desk.refuses("report one other", &format!("their {what}"));
    }
}

#[test]
fn scores_from_elsewhere_join_the_report() {
    let desk = Desk::new();
    desk.write("a.toml", EXPERIMENT)
        .write("two.txt", "Once\nTwice")
        .run("run a.toml --prompts two.txt --out run");
    desk.write(
        "extra.csv",
        "arm,prompt_id,rating,remark\nplain,1,2,dull\nplain,2,4\nrewind,1,5\nrewind,2,\nrewnid,2,1\n",
    );
    assert_has(&desk.run("report run --extra extra.csv").0, "line 6");
    assert_eq!(
        desk.csv("run/summary.csv").iter().map(|row| &row["rating"]).collect::<Vec<_>>(),
        ["3.0", "5.0", ""]
    );
    desk.write("extra.csv", "arm;prompt_id;rating\nplain;1;1,234\n")
        .refuses("report run --extra extra.csv", "line 2");
}

#[test]
fn the_judge_s_likelihood_equals_that_of_transformers() {
    for model in ["mistral", "gemma3"] {
        let (desk, expected) = (Desk::new(), crate::generate::expected(model));
        desk.write("text.txt", expected["texts"][0][0].as_str().unwrap());
        let scores = desk.json(&format!("score text.txt --judge $ROOT/tests/models/{model} --precision f32"));
        assert!(
            (scores["judge_nll"].as_f64().unwrap() - expected["nll"].as_f64().unwrap()).abs() < 1e-5,
            "{model}: {scores}"
        );
    }
}

#[test]
fn the_judge_s_scores_are_kept() {
    let desk = Desk::new();
    desk.copy("tests/models/gpt2", "judge")
        .write("a.toml", &format!("judge = 'judge'{EXPERIMENT}"))
        .run("run a.toml --out run");
    let summary = desk.read("run/summary.csv");
    std::fs::remove_dir_all(desk.path("judge")).unwrap();
    desk.run("report run");
    assert_eq!(desk.read("run/summary.csv"), summary);
    assert_has(&desk.read("run/plots/tradeoff-judge_shock.csv"), "rewind");
}
