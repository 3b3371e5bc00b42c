//! From a file of prompts, in every format and layout, to the prompts of a run.

use serde_json::{Value, json};

use crate::support::{Desk, assert_has, json_lines};

const PROMPTS: [&str; 3] = [" Well, \"007\"; ça ", "12", "two\nlines"];

fn desk(prompts: &str) -> Desk {
    let desk = Desk::new();
    desk.write(
        "a.toml",
        &format!(
            "model = '$ROOT/tests/models/gpt2'\nmax_tokens = 6\narm = [{{name = 'a'}}]\n[prompts]\n{prompts}"
        ),
    );
    desk
}

fn column(records: &[Value], name: &str) -> Vec<String> {
    records.iter().map(|record| record[name].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_prompts() {
    let desk = desk("");
    let csv = "id,prompt\n1,\" Well, \"\"007\"\"; ça \"\n2,12\n3,\"two\nlines\"\n";
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let with = |delimiter: &str| {
        ["id", "\n1", "\n2", "\n3"]
            .iter()
            .fold(csv.to_owned(), |csv, id| csv.replace(&format!("{id},"), &format!("{id}{delimiter}")))
    };
    let lines = PROMPTS.map(|prompt| json!({"Prompt": prompt}).to_string()).join("\r\n\r\n");
    let files: [(&str, Vec<u8>); 12] = [
        ("clean.csv", csv.into()),
        ("excel.CSV", format!("\u{feff}{}", with(";").replace('\n', "\r\n")).into()),
        ("titled.csv", format!("My prompts,\n,\n{},\n\n", csv.replace("id,prompt", "ID, Prompt ")).into()),
        ("tabs.tsv", with("\t").into()),
        ("unicode.tsv", utf16(&with("\t"))),
        ("rows.jsonl", format!("\u{feff}{lines}").into()),
        ("strings.json", json!(PROMPTS).to_string().into()),
        ("excel.xlsx", include_bytes!("../data/prompts.xlsx").into()),
        ("packed.csv.gz", include_bytes!("../data/prompts.csv.gz").into()),
        ("packed.jsonl.zst", include_bytes!("../data/prompts.jsonl.zst").into()),
        ("every-type.parquet", include_bytes!("../data/every-type.parquet").into()),
        ("pandas.parquet", include_bytes!("../data/prompts.parquet").into()),
    ];
    for (name, bytes) in files {
        std::fs::write(desk.path(name), bytes).unwrap();
        desk.run(&format!("run a.toml --prompts {name} --out run"));
        assert_eq!(column(&desk.records("run"), "prompt"), PROMPTS, "{name}");
    }
}

#[test]
fn an_ambiguous_file_is_refused_with_its_line() {
    let desk = desk("");
    let cases: [(&str, &[u8], &str); 12] = [
        ("a.csv", b"id, prompt\n1, Once\n", "line 2: a space follows ','"),
        ("a.csv", b"prompt\nWell, no\n", "line 2 has more cells"),
        ("a.csv", b"prompt\n\"Stop\" he said\n", "line 2: a cell's quotation marks"),
        ("a.csv", b"one\ntwo\n", "no header row"),
        ("a.txt", b"caf\xe9", "save it as UTF-8"),
        ("a.jsonl", b"{\"prompt\": \"a\"}\n{\"prompt\": 7}", "line 2: `prompt` is 7"),
        ("a.jsonl", b"{\"prompt\": \"a\"}\n{\"promt\": \"b\"}", "line 2: there is no `prompt`"),
        ("a.jsonl", b"{\"prompt\": \"a\", \"text\": \"b\"}", "both `prompt` and `text`"),
        ("a.tsv", b"id\tprompt\n1\t\"Come in\n2\tLate\"\n", "line 2: a quotation mark would join 2 rows"),
        ("a.jsonl", b"{\"question\": \"a\", \"choices\": [1]}", "`question` may need its `choices`"),
        ("a.jsonl.gz", b"{}", "cannot read it"),
        ("a.parquet", b"PAR1", "not valid Parquet"),
    ];
    for (name, bytes, message) in cases {
        std::fs::write(desk.path(name), bytes).unwrap();
        desk.refuses(&format!("run a.toml --prompts {name}"), message);
    }
}

#[test]
fn public_datasets_load_in_their_own_layouts() {
    let desk = desk("");
    let (user, reply) =
        (json!({"role": "user", "content": "Hi"}), json!({"role": "assistant", "content": "Ho"}));
    let cases = [
        (
            json!({"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Ho"}]}),
            "Hi",
            "Ho",
        ),
        (json!({"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}), "Hi", ""),
        (json!({"prompt": [user]}), "Hi", ""),
        (json!({"prompt": "Hi", "messages": [user, reply]}), "Hi", "Ho"),
        (
            json!({"question_id": 81, "turns": ["Hi", "And?"], "reference": ["Ho", "Hum"]}),
            "Hi|And?",
            "Ho|Hum",
        ),
        (json!({"instruction": "Add", "input": "1 2", "output": "3"}), "Add\n\n1 2", "3"),
        (json!({"question": "Why?", "answer": "#### 1"}), "Why?", ""),
    ];
    for (row, prompts, references) in cases {
        desk.write("p.jsonl", &row.to_string()).run("run a.toml --prompts p.jsonl --out run");
        let human = json_lines(&desk.read("run/references.jsonl"));
        assert_eq!(column(&desk.records("run"), "prompt").join("|"), prompts);
        assert_eq!(column(&human, "text").join("|"), references);
    }
}

#[test]
fn a_tsv_that_no_spreadsheet_quoted_keeps_its_quotation_marks() {
    let desk = desk("");
    desk.write("p.tsv", "id\tprompt\n1\t\"Come in,\" she said\n2\t\"It was late\n3\tThe end\n");
    desk.run("run a.toml --prompts p.tsv --out run");
    assert_eq!(column(&desk.records("run"), "prompt"), ["\"Come in,\" she said", "\"It was late", "The end"]);
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_by_what_it_holds_and_needs_no_prompts_table() {
    let desk = desk("");
    desk.edit("a.toml", "[prompts]", "");
    for piped in ["{\"prompt\": \"One\"}\n{\"prompt\": \"Two\"}\n", "id,prompt\n1,One\n2,Two\n", "One\nTwo\n"]
    {
        let mut command = desk.command("run a.toml --prompts /dev/stdin --out run");
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, piped.as_bytes()).unwrap();
        drop(writer);
        crate::support::ended(0, command.stdin(reader).output().unwrap());
        assert_eq!(column(&desk.records("run"), "prompt"), ["One", "Two"]);
    }
}

#[test]
fn a_corpus_is_cut_into_whole_characters_and_grouped_by_document() {
    let desk = desk("file = 'a.json'\nprefix_tokens = 4\ndocuments = '^= '");
    let rows =
        ["= One\n", "猫がいる。ёжик\n", "= B\n", "= Three\n", "The ferry had not run for a week, and so on"];
    desk.write("a.json", &json!(rows.map(|text| json!({"text": text}))).to_string());
    assert_has(&desk.run("run a.toml --out run").1, "1 documents were too short");
    let passages = json_lines(&desk.read("run/references.jsonl"));
    for (group, document) in [("1", rows[..2].concat()), ("3", rows[3..].concat())] {
        let own = passages.iter().filter(|passage| passage["group"] == group);
        let joined: String =
            own.flat_map(|passage| ["prompt", "text"].map(|key| passage[key].as_str().unwrap())).collect();
        assert!(joined.len() > 15 && document.starts_with(&joined), "{joined}");
    }
    assert_eq!(desk.csv("run/summary.csv")[1]["arm"], "human");
}

#[test]
fn a_larger_sample_holds_a_smaller_one() {
    let desk = desk("file = '$ROOT/datasets/stories.jsonl'\nsample = 5\nskip = 100");
    let [few, many] = [5, 9].map(|count| {
        desk.run(&format!("run a.toml --out run --limit {count}"));
        column(&desk.records("run"), "prompt_id")
    });
    assert_eq!((few.len(), many.len()), (5, 9));
    assert!(few.iter().all(|id| many.contains(id)) && few != many[..5]);
}
