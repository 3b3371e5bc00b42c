//! `unloop pairs`.

use serde_json::{Value, json};

use crate::support::{Desk, EXPERIMENT, files_under, json_lines};

fn rows(desk: &Desk, line: &str) -> Vec<Value> {
    json_lines(&desk.run(line).0)
}

#[test]
fn a_row_has_the_context_the_rejected_token_and_the_likely_others() {
    let table = json!({
        "pieces": ["A", " big", " cat", " Cat", " dog", " hen", " owl", " ", " yak", "."],
        "logits": {"": [0, 0, 0, 0, 0, 0, 0, 0, 0, 9], "0": [0, 9, 0, 0, 0, 0, 0, 0, 0, 0],
            "1": [-9, -9, 9, 4, 8, 7, 6, 5, 1, -9]},
    });
    let experiment = "model = 'table.json'\nmax_tokens = 3\nseeds = [0, 1]\ncommon = ['greedy']\n\
        [prompts]\nfile = 'prompts.txt'\n[[arm]]\nname = 'plain'\n[[arm]]\nname = 'pets'\nstrategies = ['phrases:ban=cat,dog']";
    let desk = Desk::new();
    desk.write("table.json", &table.to_string()).write("a.toml", experiment).write("prompts.txt", "A\n");
    desk.run("run a.toml --out run");
    let before = files_under(&desk.path("run"));

    let fields = |row: &Value| {
        json!([row["context_with_chat_template"], row["rejected_decoded"], row["multi_chosen_decoded"]])
    };
    let expected = [" cat", " dog"].map(|rejected| json!(["A big", rejected, [" owl", " hen"]]));
    assert_eq!(rows(&desk, "pairs run").iter().map(fields).collect::<Vec<_>>(), expected);
    assert_eq!(rows(&desk, "pairs run --arm plain").len(), 0);
    assert_eq!(files_under(&desk.path("run")), before);

    desk.refuses("pairs run --arm pest", "did you mean `pets`?");
    desk.refuses("pairs run --model $ROOT/tests/models/llama", "another tokenizer");
    std::fs::rename(desk.path("table.json"), desk.path("moved.json")).unwrap();
    desk.refuses("pairs run", "--model");
    assert_eq!(rows(&desk, "pairs run --model moved.json").len(), 2);
}

#[test]
fn every_context_is_a_start_of_a_kept_text_that_does_not_go_on_with_the_rejected_token() {
    let desk = Desk::new();
    let table = json!({"pieces": [" a", " b", " c", " d", "."], "logits": {"": [3, 2, 1, 0, 0], "0": [0, 3, 1, 1, 0]}});
    let experiment = EXPERIMENT.replace("$ROOT/tests/models/llama", "table.json");
    desk.write("a.toml", &experiment)
        .write("table.json", &table.to_string())
        .write("prompts.json", r#"[" a", " c d"]"#);
    desk.run("run a.toml --out run --prompts prompts.json");
    let records = desk.records("run");
    let rows = rows(&desk, "pairs run");
    assert!(!rows.is_empty());
    for row in rows {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let (context, rejected) = (text(&row["context_with_chat_template"]), text(&row["rejected_decoded"]));
        let kept = records.iter().map(|record| text(&record["prompt"]) + &text(&record["text"]));
        let mut rests = kept.filter_map(|kept| Some(kept.strip_prefix(&context)?.to_owned()));
        assert!(rests.any(|rest| !rest.starts_with(&rejected)), "{row}");
        assert!(text(&row["discarded"]).contains(&rejected), "{row}");
        assert!(!row["multi_chosen_decoded"].as_array().unwrap().contains(&rejected.into()), "{row}");
    }
}

#[test]
fn white_space_is_never_the_rejected_token() {
    let table = json!({"pieces": ["A", " ", "7", " b"], "logits": {"": [0, 9, 0, 8], "1": [0, 0, 9, 0]}});
    let experiment = "model = 'table.json'\nmax_tokens = 3\n[prompts]\nfile = 'prompts.txt'\n\
        [[arm]]\nname = 'a'\nstrategies = ['phrases:ban=A 7', 'greedy']";
    let desk = Desk::new();
    desk.write("table.json", &table.to_string()).write("a.toml", experiment).write("prompts.txt", "A\n");
    desk.run("run a.toml --out run");
    assert_eq!(desk.records("run")[0]["rewinds"][0]["tokens"][0], 1);
    assert_eq!(rows(&desk, "pairs run").len(), 0);
}
