//! The recommended strategy: it keeps what would end well, and leaves what is stuck.

use std::sync::Arc;

use unloop::strategies::testing::recited;
use unloop::testkit::ToyModel;
use unloop::{Batching, Capacity, Error, Extend, Extended, Finish, Generation, Job, Message, Model, Prompt};
use unloop::{TableModel, Token, Vocabulary};

use crate::support::{ROOT, generate, job};

/// A model with a chat template, which recites a script after any prompt. It likes ending next best,
/// and ends once it is off its script.
struct ScriptedModel {
    vocabulary: Arc<Vocabulary>,
    script: Vec<Token>,
    prompt_len: usize,
}

impl Model for ScriptedModel {
    type Snapshot = Vec<Token>;

    fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    fn capacity(&self) -> Capacity {
        Capacity::default()
    }

    fn empty(&self) -> Vec<Token> {
        Vec::new()
    }

    fn prefix(&self, of: &Vec<Token>, len: usize) -> Vec<Token> {
        of[..len].to_vec()
    }

    fn extend(&mut self, batch: &[Extend<Vec<Token>>]) -> unloop::Result<Vec<Extended<Vec<Token>>>> {
        let logits = |history: &[Token]| {
            let mut logits = vec![f32::NEG_INFINITY; self.vocabulary.size()];
            logits[self.vocabulary.end_tokens()[0] as usize] = 0.0;
            if let Some([next, ..]) = self.script.strip_prefix(&history[self.prompt_len..]) {
                logits[*next as usize] = 6.0;
            }
            Ok(logits.into_iter().collect())
        };
        batch.iter().map(|request| request.by_rereading(logits)).collect()
    }
}

enum Input<'a> {
    Text(&'a str),
    /// The user's messages and the assistant's, in turn.
    Chat(&'a [&'a str]),
    /// A chain's prompt, which holds this last output.
    Chain(&'a str),
}

fn set_up(input: Input, script: &str, strategy: &str, max_tokens: usize) -> (ScriptedModel, Job) {
    let (vocabulary, _) = unloop::models::outline(&format!("{ROOT}/tests/models/llama")).unwrap();
    let prompt = match input {
        Input::Text(text) => Prompt::from_text(&vocabulary, text),
        Input::Chat(turns) => {
            let message = |(role, text): (&&str, &&str)| Message::new(role, text);
            let chat: Vec<_> = ["user", "assistant"].iter().cycle().zip(turns).map(message).collect();
            Prompt::from_chat(&vocabulary, &chat, &Default::default())
        }
        Input::Chain(previous) => Prompt::from_text(&vocabulary, &format!("So far:\n{previous}\nNext:\n"))
            .map(|prompt| prompt.with_fields(&vocabulary, &[("previous", previous)])),
    };
    let (prompt, script) = (prompt.unwrap(), vocabulary.tokenizer().encode(script).unwrap());
    let model = ScriptedModel { vocabulary, script, prompt_len: prompt.tokens.len() };
    let job = Job { prompt: prompt.into(), ..job(&model, "", &format!("{strategy} + greedy"), max_tokens) };
    (model, job)
}

fn run(input: Input, script: &str, strategy: &str, max_tokens: usize) -> Generation {
    let (mut model, job) = set_up(input, script, strategy, max_tokens);
    generate(&mut model, job)
}

fn numbered(line: &str, numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number}. {line}\n")).collect()
}

const OPENING: &str = "One morning the ferry did not come, and nobody on that quay knew why. ";
const LAP: &str = "We waited for it. ";

#[test]
fn a_text_that_ends_by_itself_stays_however_much_it_repeats() {
    let scripts =
        [LAP.repeat(40), "1,000,000,000,000".into(), numbered("Cotton", 1..60), "[0, 0, 0, 0],\n".repeat(30)];
    for script in scripts {
        let made = run(Input::Text("Go:"), &script, "rewind", 2000);
        assert_eq!((made.text, made.finish, made.drawn), (script, Finish::Eos, made.tokens.len() + 1));
    }
}

#[test]
fn any_text_that_is_not_rewound_is_the_plain_one_and_any_that_ends_is_not_rewound() {
    let mut ended = 0;
    let mut left_at_limit = 0;
    let mut rewound = 0;
    for seed in 0..60 {
        let mut model = ToyModel::new(seed);
        let draw = ["greedy", "temperature:0.7", "temperature:2"][seed as usize % 3];
        let [plain, watched] = [draw.to_owned(), format!("rewind + {draw}")].map(|chain| {
            let job = Job { seed, trace: true, ..job(&model, "The cat", &chain, 150) };
            generate(&mut model, job)
        });
        let is_same = (&plain.tokens, plain.finish) == (&watched.tokens, watched.finish);
        assert!(is_same || (!watched.rewinds.is_empty() && plain.finish == Finish::Length), "seed {seed}");
        let kept = watched.trace.iter().filter(|draw| draw.kept).count();
        assert_eq!(kept, watched.tokens.len() + usize::from(watched.finish == Finish::Eos), "seed {seed}");
        if !is_same {
            rewound += 1;
        } else if plain.finish == Finish::Length {
            left_at_limit += 1;
        } else {
            ended += 1;
        }
    }
    assert!(ended > 2 && left_at_limit > 2 && rewound > 2, "{ended}, {left_at_limit} and {rewound}");
}

#[test]
fn a_stuck_text_goes_back_to_its_onset_before_the_limit_or_past_it() {
    for lap in [LAP.repeat(400), numbered("Cotton", 1..600), "猫が好き。".repeat(200)] {
        for max_tokens in [200, 5000] {
            let made = run(Input::Text("Go:"), &format!("{OPENING}{lap}"), "rewind", max_tokens);
            let rest = made.text.strip_prefix(OPENING).unwrap();
            assert!(made.finish == Finish::Eos && (10..70).contains(&rest.len()), "{rest}");
            assert!(made.drawn < 3500, "it waited for {} draws", made.drawn);
        }
    }
}

#[test]
fn a_repeat_at_the_limit_stays_if_it_ends_soon_after_and_what_was_looked_at_never_shows() {
    let (mut model, job) = set_up(Input::Text("Go:"), &LAP.repeat(9), "rewind", 60);
    let plain = model.vocabulary.decode(&model.script[..60]);
    let watch = |progress: unloop::Progress| {
        assert!(plain.starts_with(progress.text));
        Ok::<_, Error>(())
    };
    let made = unloop::generate(&mut model, job, Batching::default(), watch).unwrap();
    assert_eq!((made.text.as_bytes(), made.finish), (&plain[..], Finish::Length));
    assert_eq!((made.drawn, made.rewinds), (model.script.len() + 1, Vec::new()));
}

#[test]
fn other_detectors_ignore_what_is_only_looked_at() {
    let made = run(Input::Text("Go:"), &(LAP.repeat(8) + "Zebra."), "rewind + phrases:ban=Zebra", 60);
    assert!(made.rewinds.is_empty() && made.drawn > 60 && made.tokens.len() == 60);
}

#[test]
fn a_pattern_that_the_prompt_sets_goes_on_for_a_while_and_a_loop_that_it_began_does_not() {
    let line = "The crew came back.";
    let pattern = run(Input::Text(&numbered(line, 1..4)), &numbered(line, 4..300), "rewind", 400);
    assert!(
        pattern.text.starts_with(&numbered(line, 4..6)) && !pattern.text.contains("9."),
        "{}",
        pattern.text
    );
    assert!(run(Input::Text(&LAP.repeat(3)), &LAP.repeat(300), "rewind", 400).text.len() < 2 * LAP.len());
}

#[test]
fn a_pattern_of_words_is_finished_though_the_model_then_stalls_on_its_last_row() {
    let row = |day: &str| format!("On {day} the crew came back to the ship.\n");
    let (prompt, rest) = (["Monday", "Tuesday", "Friday"].map(row).concat(), row("Saturday"));
    let made = run(Input::Text(&prompt), &(rest.clone() + &row("Sunday").repeat(100)), "rewind", 600);
    assert!(made.text.starts_with(&rest) && made.text.matches("Sunday").count() < 4, "{}", made.text);
}

#[test]
fn a_reply_that_fails_to_stop_keeps_what_was_asked_for() {
    let copies = |request: &str| {
        run(Input::Chat(&[request]), &LAP.repeat(300), "rewind", 600).text.matches(LAP).count()
    };
    assert!((15..30).contains(&copies("Write \"We waited for it.\" 12 times.")));
    assert!(copies("Tell me a story.") < 4);

    let record = |name: &str| format!("{{\"name\": \"{name}\", \"city\": \"Lima\", \"member\": true}},\n");
    let answer = ["Mia", "Tom", "Lea", "Raj", "Ola", "Kim"].map(record).concat();
    let request = "As JSON: Mia, Tom, Lea, Raj, Ola and Kim are in Lima.";
    let made = run(Input::Chat(&[request]), &(answer.clone() + &record("Zed").repeat(100)), "rewind", 600);
    assert!(made.text.starts_with(&answer) && made.text.matches("Zed").count() < 3, "{}", made.text);
}

#[test]
fn a_reply_may_be_given_twice_or_edited_but_a_third_copy_is_a_loop() {
    let reply = format!("{OPENING}{LAP}Then it came.");
    let edited = reply.replace("came", "sank");
    for strategy in ["rewind", "loops"] {
        let is_kept =
            |turns: &[&str], script: &str| run(Input::Chat(turns), script, strategy, 300).text == script;
        let twice = ["Go.", &reply, "Again.", &reply, "And then?"];
        assert!(
            is_kept(&twice[..3], &reply) && is_kept(&twice, &edited) && !is_kept(&twice, &reply),
            "{strategy}"
        );
        assert!(is_kept(&["A?", "Yes.", "B?", "Yes.", "C?"], "Yes."));
    }
}

#[test]
fn a_chain_may_not_copy_its_last_paragraph_but_may_edit_its_last_file() {
    let is_kept = |previous: &str, script: &str, strategy| {
        run(Input::Chain(previous), script, strategy, 300).text == script
    };
    let summary = format!("{OPENING}{LAP}Then it came.");
    assert!(!is_kept(&summary, &format!("{summary} It was late."), "rewind"));
    assert!(is_kept(&summary, &summary, "rewind:scope=output"));
    let file = summary.replace(". ", ".\n");
    assert!(is_kept(&file, &file.replace("came", "sank"), "rewind") && !is_kept(&file, &file, "rewind"));
}

#[test]
fn under_treatment_a_repeat_is_cut_where_the_model_was_least_sure_and_a_short_sure_one_stays() {
    let text = |lead: f32| {
        let table = serde_json::json!({"pieces": [">", " a", " b", " c", " d", " e", " z", "<eos>"], "eos": [7], "logits": {
            "0": [null, 9, null, null, null, null, 0, null], "1": [null, null, 9, null, null, null, 0, null],
            "2": [null, null, null, lead, null, null, 0, null], "3": [null, null, null, null, 9, null, 0, null],
            "4": [null, null, null, null, null, 9, 0, null], "5": [null, 9, null, null, null, null, 0, null],
            "6": [null, null, null, null, null, null, null, 0],
        }});
        let mut model = TableModel::from_json(&table.to_string()).unwrap();
        let job = job(&model, ">", "rewind:eager:nudge=0 + greedy", 40);
        generate(&mut model, job).text
    };
    assert_eq!(text(2.0), " a b c d e a b z");
    // The margin grows with the repeat, and passes 3.5 nats at its twelfth token.
    assert_eq!(text(3.5), " a b c d e a b c d e a b z");
}

#[test]
fn a_loop_through_case_and_spacing_is_stopped() {
    let laps = [" we must never surrender.", " WE  MUST Never SURRENDER.", " We Must   never Surrender."];
    let made = run(Input::Text("Go:"), &laps.concat().repeat(60), "rewind", 400);
    assert!(made.text.len() < 3 * laps[0].len(), "{}", made.text);
}

#[test]
fn labels_set_off_no_rewind() {
    let text = ["Hi", "Then", "Bye"].map(|word| format!(".|\n|\n|User|:| {word}")).join("|");
    assert_eq!(recited(&text, &["rewind"]).rewinds, []);
}

#[test]
fn a_long_chat_still_ends_its_turn_and_its_template_sets_off_no_rewind() {
    let made = run(Input::Chat(&["Yes it is."; 21]), "Yes it is.", "rewind", 50);
    assert_eq!((made.text.as_str(), made.finish, made.rewinds.len()), ("Yes it is.", Finish::Eos, 0));
}

#[test]
fn each_published_rule_takes_a_loop_back_to_its_second_copy() {
    for rule in ["unloop", "antidoom", "vllm", "exllama", "gemini", "ngram"] {
        let made =
            run(Input::Text("Go:"), &(OPENING.to_owned() + &LAP.repeat(300)), &format!("loops:{rule}"), 3000);
        let laps = (made.text.len() - OPENING.len()) as f64 / LAP.len() as f64;
        assert!(made.rewinds.len() == 1 && (0.7..1.3).contains(&laps), "{rule}: {}", made.text);
    }
}
