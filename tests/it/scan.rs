//! `unloop scan`, on a file of texts from elsewhere.

use serde_json::{Value, json};

use crate::support::{Desk, assert_has, json_lines};

const OPENING: &str = "Naïve café owners <b>agree</b>: ";

fn desk() -> Desk {
    let counting: String = (1..90).map(|number| format!("{number}. Хлопок\n")).collect();
    let texts = [
        format!("{OPENING}{}", "Сова не спит. ".repeat(200)),
        "All is well.".into(),
        counting,
        String::new(),
    ];
    let rows: String =
        (7..).zip(texts).map(|(id, text)| format!("{}\n", json!({"id": id, "reply": text}))).collect();
    let desk = Desk::new();
    desk.write("t.jsonl", &rows);
    desk
}

fn findings(desk: &Desk, options: &str) -> Vec<Value> {
    let (lines, _) = desk.run(&format!("scan t.jsonl --column reply --json {options}"));
    json_lines(&lines)
}

#[test]
fn each_text_gets_a_line_with_offsets_in_characters() {
    let found = findings(&desk(), "");
    let kinds: Vec<_> = found.iter().map(|finding| finding["kind"].as_str()).collect();
    assert_eq!(kinds, [Some("exact"), None, Some("counting"), None]);
    assert_eq!(found[1], json!({"id": 8, "kind": null, "onset": null, "detected": null}));
    // The space before the first lap is the last character of each.
    assert_eq!(found[0]["onset"], OPENING.chars().count() + 14 - 1);
}

#[test]
fn no_rule_reads_past_where_it_fires() {
    let desk = desk();
    let text: Vec<char> = OPENING.chars().chain("Сова не спит. ".repeat(200).chars()).collect();
    for rule in ["unloop", "antidoom", "gemini", "vllm:min_count=3", "ngram", "exllama"] {
        let mut detected = |len: usize| {
            desk.write("t.jsonl", &json!({"reply": String::from_iter(&text[..len])}).to_string());
            findings(&desk, &format!("--rule {rule} --tokenizer $ROOT/tests/models/llama"))[0]["detected"]
                .as_u64()
        };
        let at = detected(text.len()).unwrap();
        assert_eq!([at - 1, at].map(|len| len as usize).map(&mut detected), [None, Some(at)], "{rule}");
    }
}

#[test]
fn the_page_replaces_only_an_earlier_one() {
    let desk = desk();
    assert_has(&desk.run("scan t.jsonl --column reply --out pages").0, "Texts with a loop: 2 of 4.");
    assert_has(&desk.read("pages/scan.html"), "fired on 2 of 4 texts");
    desk.run("scan t.jsonl --column reply --out pages");
    desk.write("pages/scan.html", "mine")
        .refuses("scan t.jsonl --column reply --out pages", "not ours to replace");
}

#[test]
fn a_rule_that_cannot_run_as_asked_is_refused() {
    let desk = desk();
    for (rule, message) in [
        ("vllm", "give --tokenizer"),
        ("antidom", "one of unloop, antidoom"),
        ("gemini:min_count=3", "only serves `rule=vllm`"),
        ("gemini:cut=word", "a scan rewinds nothing"),
    ] {
        desk.refuses(&format!("scan t.jsonl --column reply --rule {rule}"), message);
    }
}
