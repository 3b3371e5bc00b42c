//! Grammars among other strategies. `targets.rs` has their distributions.

use unloop::strategies::testing::{check, written};
use unloop::testkit::ToyModel;
use unloop::{Finish, Job, Limits, TableModel};

use crate::support::{Desk, generate, job};

const SENTENCES: &str = r"grammar:regex=(The (cat|dog|猫)s? (sat|ran)( on (a|the) mat)?\.\n){2\,4}";

fn is_valid(text: &str) -> bool {
    let is_sentence = |line: &str| {
        let words: Vec<_> = line.trim_end_matches('.').split(' ').collect();
        let has_place = matches!(words[3.min(words.len())..], [] | ["on", "a" | "the", "mat"]);
        matches!(words[..], ["The", "cat" | "cats" | "dog" | "dogs", "sat" | "ran", ..]) && has_place
    };
    (2..=4).contains(&text.lines().count()) && text.ends_with(".\n") && text.lines().all(is_sentence)
}

#[test]
fn texts_stay_valid_whatever_else_is_in_the_chain() {
    let chains = [
        "G",
        "top_k:1 + G",
        "greedy + G",
        "G + placebo:0.2 + dry",
        "phrases:ban=cat sat,on a + G + greedy",
        "G + placebo:0.1:repair=insert:text= on",
        "G + beam:3",
        "G + contrastive:3",
        "G + smc:4:alpha=2",
        "G + mcmc:2:block=5",
        "G + best_of",
        "G:repair=exact",
        "G:repair=aprad + temperature:0.8",
    ];
    for chain in chains {
        for seed in 0..12 {
            let mut model = ToyModel::new(seed);
            let mut job = Job { seed, ..job(&model, "The cat", &chain.replace('G', SENTENCES), 80) };
            job.limits.max_draws = 100_000;
            let text = generate(&mut model, job);
            assert!(text.finish == Finish::Eos && is_valid(&text.text), "{chain}: {text:?}");
            assert!(!chain.starts_with("phrases") || !text.text.contains("cat sat"), "{text:?}");
        }
    }
}

#[test]
fn the_parser_follows_rewinds_even_where_llguidance_cannot_roll_back() {
    check(&[&format!("{SENTENCES}:repair=exact")]);
    check(&[r#"{use="grammar", lark='''start: clause+
        clause[stop="."]: /[a-z ,]+/'''}"#]);
}

#[test]
fn a_dead_end_backs_out_with_no_detector() {
    let table =
        r#"{"pieces": [">", "a", "b", "c", "<eos>"], "eos": [4], "logits": {"": [null, 2, 1, 0, 0]}}"#;
    let text = |specs: &[&str], max_tokens| {
        let text = written(&mut TableModel::from_json(table).unwrap(), ">", specs, Limits::new(max_tokens));
        (text.text, text.finish, text.let_through)
    };
    // No token spells `z`, and `bad_words` takes away the only way on from `aa`.
    assert_eq!(text(&["grammar:regex=aaz|bc", "greedy"], 9), ("bc".into(), Finish::Eos, 0));
    assert_eq!(text(&["grammar:regex=aac|b", "bad_words:ids=3", "greedy"], 9), ("b".into(), Finish::Eos, 0));
    assert_eq!(text(&["grammar:regex=abz", "greedy"], 9), (String::new(), Finish::DeadEnd, 0));
    assert_eq!(text(&["grammar:regex=a+b", "greedy"], 3), ("aaa".into(), Finish::Length, 1));
    assert_eq!(text(&["grammar:regex=a+b:repair=exact", "greedy"], 3).0.pop(), Some('b'));
}

#[test]
fn a_schema_gives_the_same_json_from_a_file_and_written_out() {
    let desk = Desk::new();
    let schema = r#"{"type": "object", "properties": {"a:b": {"type": "array", "items": {"enum": ["é\n", 7]},
        "minItems": 2, "maxItems": 3}}, "required": ["a:b"], "additionalProperties": false,
        "x-guidance": {"whitespace_flexible": false}}"#;
    desk.write("schema.json", &format!("\u{feff}{}", schema.replace('\n', "\r\n")));
    let text =
        |spec: &str| desk.run(&format!("generate -m $ROOT/tests/models/llama --prompt a -s '{spec}'")).0;
    let from_file = text("grammar:schema.json");
    let items = from_file.parse::<serde_json::Value>().unwrap()["a:b"].as_array().unwrap().clone();
    assert!(items.len() >= 2 && items.iter().all(|item| item == "é\n" || item == 7), "{from_file}");
    assert_eq!(text(&format!("grammar:json={schema}:repair=mask")), from_file);
}

#[test]
fn a_complete_text_that_cannot_go_on_ends_even_if_end_of_sequence_is_banned() {
    let limits = Limits { ban_eos: true, ..Limits::new(20) };
    let text = written(&mut ToyModel::new(0), "The", &[r"grammar:regex=( cat){1\,3}"], limits);
    assert_eq!((&*text.text, text.finish), (" cat cat cat", Finish::Eos));
}
