//! Task scoring, and what a report says of harm.

use serde_json::{Value, json};

use crate::support::{Desk, assert_has};

/// An experiment on a model that thinks of 7 and then answers 42, or under the arm `wrong`, 41.
fn desk(check: &str, rows: impl IntoIterator<Item = Value>) -> Desk {
    let next = |best: usize| {
        let mut logits: Vec<Option<i32>> = vec![None; 6];
        // The wrong answer is always the runner-up.
        logits[4] = Some(0);
        logits[best] = Some(1);
        logits
    };
    let table = json!({
        "pieces": [">", "<think>It is 7.", "</think>", " 42", " 41", "<eos>"],
        "eos": [5],
        "logits": {"0": next(1), "1": next(2), "2": next(3), "": next(5)},
    });
    let experiment = format!(
        "model = 'm.json'\nmax_tokens = 9\ncommon = ['greedy']\nprompts.file = 'p.jsonl'\n{check}\n\
         [[arm]]\nname = 'plain'\n[[arm]]\nname = 'same'\nstrategies = ['rewind']\n\
         [[arm]]\nname = 'wrong'\nstrategies = ['bad_words:ids=3']\n"
    );
    let rows: String = rows.into_iter().map(|row| format!("{row}\n")).collect();
    let desk = Desk::new();
    desk.write("m.json", &table.to_string()).write("p.jsonl", &rows).write("e.toml", &experiment);
    desk
}

fn column(desk: &Desk, metric: &str) -> Vec<String> {
    desk.csv("out/summary.csv").iter().map(|row| row[metric].clone()).collect()
}

#[test]
fn every_kind_of_check_reads_the_reply_after_the_thinking() {
    let cases = [
        ("", json!("42")),
        ("", json!("6 * 7 = <<6*7=42>>42\n#### 42")),
        ("check = 'prefix'", json!(["forty-two", 42.0])),
        ("check = 'number'", json!("$42.00")),
        ("check = 'contains'", json!(["7", "42"])),
        ("check = 'json'", json!(42)),
        (r"check = { regex = '(\d+)' }", json!(42)),
        ("check = { regex = '7|42' }", Value::Null),
        ("check = { column = 'how' }", json!("42.0")),
        (
            r#"check = { command = ['sh', '-c', 'grep -q "\"answer\":$(tr -d " ")" "$UNLOOP_ROW"'] }"#,
            json!(42),
        ),
    ];
    for (check, answer) in cases {
        let desk = desk(check, [json!({"question": ">", "answer": answer, "how": "number"})]);
        desk.run("run e.toml --out out");
        assert_eq!(column(&desk, "correct"), ["1.0", "1.0", "0.0"], "{check}");
        desk.run("report out");
        assert_eq!(column(&desk, "answers_lost"), ["0.0", "0.0", "1.0"], "{check}");
    }
}

#[test]
fn a_loss_of_right_answers_leads_the_verdict_even_where_the_human_is_wrong() {
    let rows = (1..=12).map(|len| json!({"prompt": ">".repeat(len), "answer": 42, "reference": " 41"}));
    let desk = desk("", rows);
    desk.run("run e.toml --out out");
    assert_eq!(column(&desk, "sound_altered"), ["0.0", "0.0", "1.0", ""]);
    assert_has(
        &desk.read("out/report.md"),
        ".json\n\n**wrong** loses right answers (accuracy 0.00, against the baseline's 1.00).",
    );
    assert_has(&desk.read("out/report.md"), "**same** is no different");
    let comparisons = desk.csv("out/comparisons.csv");
    for metric in ["correct", "answers_lost", "sound_altered"] {
        let row = comparisons.iter().find(|row| row["arm"] == "wrong" && row["metric"] == metric).unwrap();
        assert_eq!(row["verdict"], "worse", "{metric}");
    }
}

#[test]
fn answers_that_are_lost_and_made_up_for_are_told_as_both() {
    let answer = |len: usize| if len.is_multiple_of(2) { 42 } else { 41 };
    let desk = desk("", (1..=60).map(|len| json!({"prompt": ">".repeat(len), "answer": answer(len)})));
    let (out, _) = desk.run("run e.toml --out out");
    assert_has(&out, "wrong loses right answers (answers lost 1.00");
    assert_has(&out, "With the gains on other prompts, wrong is not measurably behind (accuracy 0.500");
}

#[test]
fn a_run_with_no_right_text_says_so() {
    let desk = desk("", [json!({"prompt": ">", "answer": "4"})]);
    assert_has(&desk.run("run e.toml --out out").0, "no text of any arm is right");
    assert_has(&desk.read("out/report.md"), "no text of any arm is right");
}

#[test]
fn a_command_runs_again_at_each_run_but_never_in_a_report() {
    let desk = desk("check = { command = ['sh', 'mark.sh'], timeout = 1 }", [json!({"prompt": ">"})]);
    desk.write("mark.sh", "grep -q 41 || exec sleep 30").run("run e.toml --out out");
    desk.write("mark.sh", "echo Traceback >&2; exit 1").run("report out");
    assert_eq!(column(&desk, "correct"), ["0.0", "0.0", "1.0"]);
    assert_has(&desk.run("run e.toml --out out").1, "passed no text. Of the last, it said: Traceback");
    desk.write("mark.sh", "echo Oops >&2; exit 3");
    assert_has(&desk.fails("run e.toml --out out").1, "Oops");
}

#[test]
fn a_check_that_could_pass_nothing_is_refused_before_the_run() {
    for (check, answer, message) in [
        ("check = 'numbr'", json!(1), "e.toml:5: there is no check `numbr`; did you mean `number`?"),
        ("check = 'number'", json!("3,5"), "line 1: the answer \"3,5\" is not one number"),
        ("check = 'choice'", json!("Paris"), "not a letter from A to J"),
        ("check = 'contains'", Value::Null, "no row has an `answer`"),
        ("check = { regex = '(' }", json!(1), "unclosed group"),
        ("check = { command = 'ls' }", json!(1), "write { command = ["),
    ] {
        desk(check, [json!({"prompt": ">", "answer": answer})]).refuses("run e.toml --out out", message);
    }
}
