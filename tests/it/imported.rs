//! An arm with a `column` is measured on texts that were written elsewhere.

use serde_json::json;

use crate::support::{Desk, assert_has};

const EXPERIMENT: &str = r#"
model = "$ROOT/tests/models/llama"
max_tokens = 12
common = ["greedy"]
prompts.file = "rows.jsonl"
arm = [{ name = "ours" }, { name = "theirs", column = "Other tool" }]
"#;

fn desk() -> Desk {
    let rows = [("Two and two:", "four four four four four four"), ("Three and one:", ""), ("One:", "one")]
        .map(|(prompt, text)| json!({"prompt": prompt, "answer": "four", "other tool": text}).to_string());
    let desk = Desk::new();
    desk.write("a.toml", EXPERIMENT).write("rows.jsonl", &rows.join("\n"));
    desk
}

fn their_texts(desk: &Desk) -> Vec<serde_json::Value> {
    let theirs = desk.records("run").into_iter().filter(|record| record["is_imported"] == true);
    theirs.map(|record| record["text"].clone()).collect()
}

#[test]
fn they_are_scored_like_any_other_but_have_no_cost() {
    let desk = desk();
    desk.run("run a.toml --out run");
    assert_eq!(their_texts(&desk), ["four four four four four four", "", "one"]);
    let rows = desk.csv("run/summary.csv");
    assert!((rows[1]["correct"].parse::<f64>().unwrap() - 1.0 / 3.0).abs() < 1e-6);
    assert_eq!(rows[0]["rows_per_token"].parse(), Ok(1.0));
    for unknown in ["rows_per_token", "draws_per_token", "finish_length"] {
        assert_eq!(rows[1][unknown], "", "{unknown}");
    }
    assert_has(&desk.read("run/report.html"), "column <code>Other tool</code>");
    assert!(!desk.read("run/report.md").contains("They cost"));
}

#[test]
fn an_edit_to_the_column_is_seen_and_redoes_no_other_text() {
    let desk = desk();
    desk.run("run a.toml --out run");
    assert_has(&desk.run("run a.toml --out run").1, "6 reused");
    desk.edit("rows.jsonl", "\"one\"", "\"two\"");
    assert_has(&desk.run("run a.toml --out run").1, "5 reused");
    assert_eq!(their_texts(&desk)[2], "two");

    // The texts stay in their order, and now belong to other prompts.
    desk.edit("rows.jsonl", "One:", "?").edit("rows.jsonl", "Two and two:", "One:");
    desk.edit("rows.jsonl", "?", "Two and two:").run("run a.toml --out run");
    assert_eq!(their_texts(&desk), ["four four four four four four", "", "two"]);
}

#[test]
fn a_missing_text_strategies_and_conversations_are_refused() {
    let desk = desk();
    desk.edit("rows.jsonl", "\"one\"", "null");
    desk.refuses("run a.toml", "line 3: there is no `Other tool`");
    desk.write("rows.jsonl", r#"{"turns": ["Hello", "Again"], "other tool": "Hello"}"#);
    desk.refuses("run a.toml", "cannot answer several `turns`");
    desk.write("b.toml", &format!("{EXPERIMENT}prompts.prefix_tokens = 2\nprompts.documents = '^='"));
    desk.refuses("run b.toml", "`documents` makes other passages");
    desk.edit("a.toml", "column =", "strategies = [\"dry\"], column =");
    desk.refuses("run a.toml", "has its texts already");
}
