//! The recommended strategy, and the faults that it must not have.

use unloop::testkit::Bench;
use unloop::{Generation, Message, Model, Prompt, TableModel};

use crate::support::{ROOT, generate, job, reciter};

/// What `rewind` makes of a text whose pieces are separated by `|`, after the first `given` of them.
fn recite(text: &str, given: usize, scope: &str) -> Generation {
    let pieces: Vec<_> = text.split('|').collect();
    let mut model = reciter(&pieces);
    let job = job(
        &model,
        &format!(">{}", pieces[..given].concat()),
        &format!("rewind:nudge=0:scope={scope} + greedy"),
        200,
    );
    generate(&mut model, job)
}

#[test]
fn a_repeat_is_cut_where_the_model_was_least_sure_and_stays_if_it_was_sure_throughout() {
    let text = |lead: f32| {
        let table = serde_json::json!({"pieces": [">", " a", " b", " c", " d", " e", " z", "<eos>"], "eos": [7], "logits": {
            "0": [null, 9, null, null, null, null, 0, null], "1": [null, null, 9, null, null, null, 0, null],
            "2": [null, null, null, lead, null, null, 0, null], "3": [null, null, null, null, 9, null, 0, null],
            "4": [null, null, null, null, null, 9, 0, null], "5": [null, 9, null, null, null, null, 0, null],
            "6": [null, null, null, null, null, null, null, 0],
        }});
        let mut model = TableModel::from_json(&table.to_string()).unwrap();
        let job = job(&model, ">", "rewind:nudge=0 + greedy", 40);
        generate(&mut model, job).text
    };
    assert_eq!(text(2.0), " a b c d e a b z");
    // Now only the loop is stopped.
    assert_eq!(text(9.0), " a b c d e a b c d e a b z");
}

#[test]
fn a_short_repeat_that_the_model_is_sure_of_outlasts_the_nudges_and_a_long_one_does_not() {
    // Twenty words in a ring, each 3.5 nats above the way out.
    let pieces: Vec<_> = (0..20).map(|word| format!(" {word}")).chain([" z".into()]).collect();
    let row = |last: usize| {
        (0..21).map(move |id| (id == (last + 1) % 20).then_some(3.5).or((id == 20).then_some(0.0)))
    };
    let logits: serde_json::Map<_, _> = (0..20).map(|last| (last.to_string(), row(last).collect())).collect();
    let table = serde_json::json!({"pieces": pieces, "eos": [20], "logits": logits});
    let mut model = TableModel::from_json(&table.to_string()).unwrap();
    let rewinds = [31, 32].map(|len| {
        let job = job(&model, " 0", "rewind:scope=output + greedy", len);
        generate(&mut model, job).rewinds.len()
    });
    assert_eq!(rewinds, [0, 1]);
}

#[test]
fn what_the_prompt_says_twice_can_go_on_repeating() {
    let rows = |count: usize| {
        (0..count).map(|row| format!(" r{row}| went| to| the| old| mill|.")).collect::<Vec<_>>().join("|")
    };
    let rewinds = |given: usize, scope| recite(&rows(given + 2), 7 * given, scope).rewinds.len();
    assert_eq!([rewinds(2, "all"), rewinds(1, "all"), rewinds(2, "output")], [0, 1, 1]);
}

#[test]
fn a_loop_through_case_and_spacing_is_stopped() {
    let text = " we| must| never| surrender| today|.| WE|  MUST| Never|,| SUR|RENDER|  Today| and| on";
    assert_eq!(recite(text, 0, "all").text, " we must never surrender today. WE  MUST Never, SURRENDERX");
}

#[test]
fn labels_set_off_no_rewind() {
    let text = ["Hi", "Then", "Bye"].map(|word| format!(".|\n|\n|User|:| {word}")).join("|");
    assert_eq!(recite(&text, 0, "all").rewinds, []);
}

#[test]
fn a_long_run_of_punctuation_is_a_repeat() {
    let rewinds = |run: &str| recite(&format!(" a|{run}| b|{run}| c"), 0, "all").rewinds.len();
    assert_eq!([" =|.|,|;|!|?| -", " =|.|,|;|!|?| -| +"].map(rewinds), [0, 1]);
}

#[test]
fn the_prompt_can_be_quoted_and_a_copy_that_it_began_can_be_finished() {
    let words = |count: usize| (0..count).map(|word| format!(" w{word}")).collect::<Vec<_>>().join("|");
    let rewinds = |count, begun, scope| {
        recite(&format!("{0}|.| So|:|{0}", words(count)), count + 3 + begun, scope).rewinds.len()
    };
    assert_eq!(
        [rewinds(20, 0, "all"), rewinds(30, 2, "all"), rewinds(30, 0, "output"), rewinds(30, 0, "all")],
        [0, 0, 0, 1]
    );
    assert_eq!(
        recite(&format!(" A|:|{0}|.| So|:|{0}", words(30)), 35, "all").rewinds.len(),
        1,
        "a colon begins no copy"
    );
}

#[test]
fn a_long_chat_still_ends_its_turn_and_its_template_sets_off_no_rewind() {
    let model = unloop::models::load(&format!("{ROOT}/tests/models/llama"), Default::default()).unwrap();
    let vocabulary = model.vocabulary();
    let chat: Vec<_> =
        (0..21).map(|turn| Message::new(["user", "assistant"][turn % 2], "Yes it is.")).collect();
    let prompt = Prompt::from_chat(vocabulary, &chat, &Default::default()).unwrap();
    let (mut bench, logits) =
        (Bench::new(vocabulary, job(&model, "", "rewind", 0).chain, prompt), [0.0; 400]);
    for token in vocabulary.tokenizer().encode("Yes it is.<turn>").unwrap() {
        let mut next = bench.adjust(&logits);
        assert!(vocabulary.end_tokens().iter().all(|&end| next.distribution().logit(end) == 0.0));
        assert_eq!(bench.accept(token, &logits, &mut next), []);
    }
}

#[test]
fn the_assistant_may_quote_the_user_but_not_itself() {
    let model = unloop::models::load(&format!("{ROOT}/tests/models/llama"), Default::default()).unwrap();
    let (vocabulary, logits) = (model.vocabulary(), [0.0; 400]);
    let matches = |speaker: &str, reply: &str| {
        let said = "Well, the ferry had not run.";
        let chat = [Message::new(speaker, said), Message::new("user", "Go on.")];
        let prompt = Prompt::from_chat(vocabulary, &chat, &Default::default()).unwrap();
        let mut bench = Bench::new(vocabulary, job(&model, "", "rewind", 0).chain, prompt);
        let tokens = vocabulary.tokenizer().encode(reply).unwrap();
        tokens.into_iter().flat_map(|token| bench.accept(token, &logits, &mut bench.adjust(&logits))).count()
    };
    // The second goes on from the same template text as the message that it copies.
    for reply in ["Yes, the ferry had not run.", "Well, the ferry had not run."] {
        assert!(matches("user", reply) == 0 && matches("assistant", reply) > 0, "{reply}");
    }
}
