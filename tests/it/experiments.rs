//! Experiment files: sweeps, `extends`, conversations and chains, and the mistakes that they can hold.

use serde_json::{Value, json};

use crate::support::{Desk, EXPERIMENT, assert_has};

#[test]
fn sweeps_cross_and_link_and_a_dry_run_writes_nothing() {
    let desk = Desk::new();
    let arms = r#"
        [[arm]]
        name = "crossed"
        strategies = ["top_k:${k}", { use = "top_p", p = "${p}" }]
        sweep = { k = [1, 2], p = [0.5, 0.9] }
        [[arm]]
        name = "linked"
        strategies = ["dry:${m}:base=${b}"]
        sweep = [{ m = 1, b = 2 }, { m = 3, b = 4 }]
    "#;
    desk.write("a.toml", &format!("{EXPERIMENT}{arms}"));
    let plan =
        desk.run("run a.toml --dry-run --model $ROOT/tests/models/gpt2 --model $ROOT/tests/models/qwen3").0;
    assert_has(
        &plan,
        "crossed k=1 p=0.9\ncrossed k=2 p=0.5\ncrossed k=2 p=0.9\nlinked m=1 b=2\nlinked m=3 b=4\n",
    );
    assert_has(&plan, "9 arms on 8 prompts: 288 generations");
    assert!(!desk.path("reports").exists());
}

#[test]
fn every_mistake_is_found_before_generating_and_has_its_line() {
    let desk = Desk::new();
    desk.write("twice.jsonl", "{\"id\": 1, \"prompt\": \"a\"}\n{\"id\": \"1\", \"prompt\": \"b\"}");
    desk.write("long.txt", &format!("fine\n{}", "~".repeat(600))).write("huge.txt", &"a".repeat(5 << 20));
    std::fs::File::create(desk.path("sparse.jsonl")).unwrap().set_len(2 << 30).unwrap();
    let hundred = format!("{:?}", Vec::from_iter(0..101));
    let vast = format!("[\"top_k:${{a}}\", \"top_k:${{b}}\"]\nsweep = {{ a = {hundred}, b = {hundred} }}");
    let cases = [
        ("max_tokens", "max_token", "a.toml:3: unknown field `max_token`"),
        ("= 48", "= 0", "a.toml:3: `max_tokens`"),
        ("[0, 1]", "[1, 1]", "a.toml:4: `seeds` has 1 twice"),
        ("limit = 8", "limit = 8\nsample = 2", "keep one"),
        ("\"rewind\"", "\"plain\"", "a.toml:15: two arms are called `plain`"),
        ("min_length=2", "min_lenght=2", "a.toml:16: seqrep: there is no key `min_lenght`"),
        ("beam:2", "beam:${n}", "a.toml:20: the arm's sweep has no `n`"),
        ("no_repeat_ngram:3", "greedy", "a.toml:19: `greedy` and `beam` both choose"),
        ("no_repeat_ngram:3", "bad_words:ids=999", "a.toml:19: bad_words: there is no token 999"),
        ("[\"temperature:0.3\"]", &vast, "10201 arms, over the limit"),
        ("$ROOT/datasets/stories.jsonl", "twice.jsonl", "line 2: the id `1` is on line 1 too"),
        ("$ROOT/datasets/stories.jsonl", "long.txt", "line 2"),
        ("$ROOT/datasets/stories.jsonl", "huge.txt", "over the limit of 4 MB"),
        ("$ROOT/datasets/stories.jsonl", "sparse.jsonl", "over the limit of 1024 MB"),
    ];
    for (good, bad, message) in cases {
        desk.write("a.toml", &EXPERIMENT.replace(good, bad)).refuses("run a.toml", message);
        assert!(!desk.path("reports").exists());
    }
}

#[test]
fn someone_else_s_files_are_never_replaced() {
    let desk = Desk::new();
    desk.write("a.toml", EXPERIMENT)
        .write("report.md", "mine")
        .refuses("run a.toml --out .", "choose another --out");
    assert_eq!(desk.read("report.md"), "mine");
}

fn run(prompts: &str, rows: &[Value]) -> Vec<Value> {
    let desk = Desk::new();
    let arms = "arm = [{name = 'cold', strategies = ['greedy']}, {name = 'warm'}]";
    let experiment = format!(
        "model = '$ROOT/tests/models/llama'\nmax_tokens = 9\neos = 'ban'\n{arms}\n[prompts]\nfile = 'rows.json'"
    );
    desk.write("rows.json", &json!(rows).to_string()).write("a.toml", &format!("{experiment}\n{prompts}"));
    desk.run("run a.toml --out run");
    let records = desk.records("run");

    // A run that resumes after the first text, even within a conversation, must go on in the same way.
    std::fs::remove_dir_all(desk.path("run/store")).unwrap();
    desk.write("run/generations.jsonl", &format!("{}\n", records[0]));
    assert_has(&desk.run("run a.toml --out run").1, ": 1 reused");
    assert_eq!(desk.records("run"), records);
    records
}

#[test]
fn in_a_conversation_each_arm_sees_its_own_replies() {
    let records = run("system = 'Be brief.'", &[json!({"turns": ["Hello", "Go on"]})]);
    assert_ne!(records[0]["text"], records[2]["text"]);
    for [first, second] in records.as_chunks().0 {
        let message = |role, content: Value| json!({"role": role, "content": content});
        let earlier = [
            message("system", "Be brief.".into()),
            message("user", "Hello".into()),
            message("assistant", first["text"].clone()),
        ];
        assert_eq!((&second["messages"], &second["turn"]), (&json!(earlier), &json!(2)));
    }
}

#[test]
fn a_chain_passes_each_arm_s_output_on_within_its_group() {
    let rows = [("a", "one"), ("b", "two"), ("a", "three")]
        .map(|(group, text)| json!({"group": group, "text": text}));
    let records = run("template = '{previous}|{text}'", &rows);
    for [first, second] in records[..4].as_chunks().0 {
        assert_eq!(second["prompt"], format!("{}|three", first["text"].as_str().unwrap()));
    }
    assert_eq!(records[4]["prompt"], "|two");
}

#[test]
fn a_prompt_that_occurs_twice_is_sampled_twice() {
    let records = run("", &[json!("Once"), json!("Once"), json!("")]);
    assert_eq!(records[0]["text"], records[2]["text"]);
    assert_ne!(records[1]["text"], records[3]["text"]);
    assert_eq!(records[4]["prompt_tokens"], json!([0]));
}

#[test]
fn a_file_takes_the_keys_that_it_lacks_from_the_one_it_extends() {
    let desk = Desk::new();
    desk.write("a.toml", &format!("judge = 'absent'{EXPERIMENT}"))
        .write("b.toml", "extends = 'a.toml'\njudge = false\nseeds = [7]")
        .write("c.toml", "extends = 'b.toml'\n[prompts]\nfile = 'one.txt'")
        .write("one.txt", "Once")
        .run("run c.toml --out run");
    let records = desk.records("run");
    assert!(records.len() == 3 && records.iter().all(|record| record["seed"] == 7));

    let cases = [
        ("a.toml", "min_length=2", "min_lenght=2", "a.toml:16: seqrep"),
        ("a.toml", "= 48", "= 4 8", "a.toml:3: "),
        ("b.toml", "seeds", "sedes", "b.toml:3: unknown field"),
        ("b.toml", "a.toml", "c.toml", "b.toml:1: c.toml would extend itself"),
        ("b.toml", "a.toml", "../a.toml", "b.toml:1: `extends` takes the name of a file in the same folder"),
        ("b.toml", "a.toml", "z.toml", "b.toml:1: cannot read z.toml"),
    ];
    for (file, good, bad, message) in cases {
        desk.edit(file, good, bad).refuses("run c.toml", message);
        desk.edit(file, bad, good);
    }
}

#[test]
fn a_device_in_the_file_yields_to_the_command_line_and_a_literal_line_end_is_refused() {
    let desk = Desk::new();
    let with = |keys: &str| desk.write("a.toml", &format!("{keys}{EXPERIMENT}"));
    with("device = 'gpu'").refuses("run a.toml", "a.toml:1: `device` takes auto, cpu, cuda or wgpu");
    with("device = 'cuda'").run("run a.toml --limit 1 --device cpu");
    if !cfg!(feature = "cuda") {
        desk.refuses("run a.toml", "built without `cuda`");
    }
    with(r"stop = ['\n']").refuses("run a.toml", "in single quotes");
    with(r#"stop = ["\n", "\\n"]"#).run("run a.toml --limit 1");
}
