//! Reasoning models: strategies held to the thinking or the answer, and cuts that stay within either.

use unloop::strategies::testing::{check, recited, written};
use unloop::{Finish, Limits, Recipe, TableModel};

use crate::support::{Desk, assert_has};

const REPLY: &str = "<think>| red| blue|</|think>| red| blue|.";

#[test]
fn a_held_strategy_acts_in_its_own_phase_alone() {
    assert_eq!(recited(REPLY, &["phrases:ban=blue:during=thinking"]).text, "<think> redX");
    assert_eq!(recited(REPLY, &["phrases:ban=blue:during=answer"]).text, "<think> red blue</think> redX");
    assert_eq!(recited(REPLY, &["bad_words:ids=5:during=answer"]).text, "<think> red blue</think> redX");
    // A model without thinking only answers.
    assert_eq!(recited(" red| blue|.", &["phrases:ban=blue:during=thinking"]).text, " red blue.");
    assert_eq!(recited(" red|.|<think>", &["phrases:ban=red:during=answer"]).text, "X");
}

#[test]
fn to_a_strategy_held_to_the_answer_the_thinking_is_no_output() {
    let reply = format!("<think>|{}</think>| It| is| 4.", " hmm, let me see.|".repeat(60));
    assert_eq!(recited(&reply, &["loops:repair=stop:during=thinking"]).finish, Finish::Cut);
    assert_eq!(recited(&reply, &["loops:repair=stop:during=answer"]).text, reply.replace('|', ""));
    assert_eq!(
        recited("<think>| a| b|</think>| c", &["min_tokens:2:during=answer"]).text,
        "<think> a b</think> cX"
    );
}

#[test]
fn a_held_detector_s_repair_ends_with_its_phase() {
    let table = r#"{"pieces": ["Q<think>", " a", "</think>", " b", " c"],
        "logits": {"": [null, null, null, 1, 0.9], "0": [null, 9, 8, null, null], "1": [null, null, 9, null, null]}}"#;
    let chain = ["phrases:ban=a:repair=hotter:t=99:tokens=999:during=thinking", "greedy"];
    let text = written(&mut TableModel::from_json(table).unwrap(), "Q<think>", &chain, Limits::new(21));
    assert_eq!((text.rewinds.is_empty(), text.text), (false, format!("</think>{}", " b".repeat(20))));
}

#[test]
fn a_grammar_for_the_answer_lets_the_model_think_first() {
    let text = recited(REPLY, &["grammar:regex= redX:during=answer"]).text;
    assert_eq!(text, "<think> red blue</think> redX");
}

#[test]
fn no_cut_reopens_finished_thinking_or_takes_back_its_opening() {
    for cut in ["all", "paragraph", "sentence"] {
        let text = |reply, word| recited(reply, &[&format!("phrases:ban={word}:cut={cut}")]).text;
        assert_eq!(text("<think>| a|</think>| b| c|.", "c"), "<think> a</think>X", "{cut}");
        assert_eq!(text("[THINK]| a| b|[/THINK]| c", "b"), "[THINK]X", "{cut}");
    }
    let exact = recited("<think>| a|</think>| c|.", &["phrases:ban=c:repair=exact"]);
    assert!(exact.rewinds.iter().all(|rewind| rewind.to >= 4) && !exact.rewinds.is_empty(), "{exact:?}");
}

#[test]
fn a_record_says_how_long_the_thinking_was_and_whether_an_answer_came() {
    let thinking = |reply, specs: &[&str]| {
        let generation = recited(reply, specs);
        (generation.thinking_tokens, generation.answered)
    };
    assert_eq!(thinking(REPLY, &[]), (Some(5), Some(true)));
    assert_eq!(thinking("\n|<think>| a|</think>|\n\n", &[]), (Some(4), Some(false)));
    assert_eq!(thinking("<think>| a| b", &[]), (Some(3), Some(false)));
    assert_eq!(thinking("It| is|<think>| a", &[]), (None, None));
    let stopped = recited(REPLY, &["phrases:ban=blue:repair=stop"]);
    assert_eq!(
        (stopped.finish, stopped.thinking_tokens, stopped.answered),
        (Finish::Cut, Some(2), Some(false))
    );
}

#[test]
fn closing_the_thinking_gets_an_answer_from_a_loop_and_the_report_says_so() {
    let table = r#"{"pieces": ["Q<think>", " hmm, let me see.", "</think>", " 4", "<eos>"], "eos": [4],
        "logits": {"": [0, 9, 0, 0, 0], "2": [0, 0, 0, 9, 0], "3": [0, 0, 0, 0, 9]}}"#;
    let experiment = "model = 'table.json'\nmax_tokens = 200\ncheck = 'number'\ncommon = ['greedy']\n\
        [prompts]\nfile = 'prompts.jsonl'\n[[arm]]\nname = 'nothing'\n\
        [[arm]]\nname = 'close'\nstrategies = ['loops:repair=insert:text=</think>:during=thinking']";
    let desk = Desk::new();
    desk.write("table.json", table).write("a.toml", experiment);
    desk.write("prompts.jsonl", r#"{"prompt": "Q<think>", "answer": 4}"#);
    assert_has(&desk.run("run a.toml --out run").0, "thinking_tokens");
    let summary = desk.csv("run/summary.csv");
    let column = |name: &str| summary.iter().map(|row| row[name].parse().unwrap()).collect::<Vec<f64>>();
    assert_eq!([column("answered"), column("correct")], [[0.0, 1.0]; 2]);
    assert!(column("thinking_tokens")[0] == 200.0 && column("thinking_tokens")[1] < 10.0);
    assert!(column("tokens_spent")[1] > column("length")[1]);
}

#[test]
fn held_strategies_survive_detours_and_a_search_cannot_be_held() {
    check(&["seqrep:3:flag_rewind_mode:during=answer", "greedy:during=answer"]);
    for (spec, message) in
        [("beam:during=answer", "search"), ("dry:during=think", "always, thinking, answer")]
    {
        assert_has(&Recipe::parse(&[spec]).err().unwrap().to_string(), message);
    }
}
