//! Detectors, cuts and repairs together, and the faults that other tools' users have met.

use rand::RngExt;
use rand::seq::IndexedRandom;
use unloop::strategies::Spec;
use unloop::strategies::testing::{check, recited, reciter};
use unloop::testkit::{Bench, ToyModel, seeded};
use unloop::{Batching, Error, Finish, Job, Limits, Message, Model, Prompt, Recipe, TableModel};

use crate::support::{generate, generate_all, job, tiny_model};

const CUTS: [&str; 6] = ["start", "word", "sentence", "paragraph", "cheapest", "all"];
const REPAIRS: [&str; 8] = ["ban", "soft", "resample", "aprad", "exact", "hotter", "stop", "insert:text= a"];
const DETECTORS: [&str; 5] = [
    "rewind",
    "seqrep:3:flag_rewind_mode",
    "paragraph:min_words=3",
    "phrases:ban=the cat,dog ran,猫",
    "placebo:0.1",
];

/// What a detector keeps of a text whose pieces are separated by `|`.
fn recite(text: &str, detector: &str) -> String {
    recited(text, &[detector]).text
}

#[test]
fn every_detector_works_with_every_cut_and_repair() {
    for detector in DETECTORS {
        for (cut, repair) in CUTS.iter().flat_map(|cut| REPAIRS.map(|repair| (cut, repair))) {
            check(&[&format!("{detector}:cut={cut}:repair={repair}:probability=0.8"), "mirostat"]);
        }
    }
}

#[test]
fn each_cut_lands_on_its_boundary() {
    let text = "One|.\n\n|Two|.| Three| fo|ur| fi|ve";
    for (cut, kept) in
        [("start", "One.\n\nTwo. Three four"), ("sentence", "One.\n\nTwo."), ("paragraph", "One.\n\n")]
    {
        assert_eq!(recite(text, &format!("phrases:ban=five:cut={cut}")), format!("{kept}X"));
    }
    let repeat = |cut| recite(" a|x| b| c| d| e|x| b| c", &format!("seqrep:3:flag_rewind_mode:cut={cut}"));
    assert_eq!(["start", "word"].map(repeat), [" ax b c d eX", " ax b c dX"]);
}

#[test]
fn the_cheapest_cut_is_where_another_token_came_closest() {
    let table = r#"{"pieces": [">", " a", " b", " c", " z"], "logits": {"": [null, null, null, null, 0],
        "0": [null, 3, null, null, 0], "1": [null, null, 1, null, 0], "2": [null, null, null, 2, 0]}}"#;
    let mut model = TableModel::from_json(table).unwrap();
    let job = job(&model, ">", "phrases:ban=a b c:cut=cheapest + greedy", 4);
    assert_eq!(generate(&mut model, job).text, " a z z z");
}

#[test]
fn a_paragraph_is_cut_as_soon_as_it_is_surely_a_repeat() {
    let first = "The| old| mill| stood| by| a| slow| brown| river| all| year|.\n\n";
    let text = format!("{first}|THE| old| mill|,| stood| by| the| slow| brown| river| all| day| and| more");
    assert_eq!(recite(&text, "paragraph"), first.replace('|', "") + "X");
    assert_eq!(recite(&text, "paragraph:threshold=1"), text.replace('|', ""));
}

#[test]
fn labels_and_a_template_set_off_no_paragraph_rewind() {
    let text = "User|:|\n\n|Hello|.\n\n|User|:|\n\n|Again|.\n\n|User|:|\n\n|Bye";
    assert_eq!(recite(text, "paragraph"), text.replace('|', ""));

    let model = tiny_model("llama");
    let vocabulary = model.vocabulary();
    let chat = [("user", "One two."), ("assistant", "Three four."), ("user", "Five six.")];
    let prompt = Prompt::from_chat(
        vocabulary,
        &chat.map(|(role, text)| Message::new(role, text)),
        &Default::default(),
    );
    let matches = |reply: &str| {
        let chain = job(&model, "", "paragraph:min_words=1", 0).chain;
        let mut bench = Bench::new(vocabulary, chain, prompt.clone().unwrap());
        let tokens = vocabulary.tokenizer().encode(reply).unwrap();
        tokens.into_iter().flat_map(|token| bench.push(&mut bench.next(vec![0.0; 400].into()), token)).count()
    };
    assert_eq!(matches("assistant user "), 0);
    assert_eq!(matches("Three four "), 1);
}

#[test]
fn a_field_that_begins_mid_paragraph_is_a_paragraph_to_its_scope() {
    let pieces: Vec<_> = "Before|:| one| two| three|.\n\n| one| two| three|!".split('|').collect();
    let (mut model, prompt) = (reciter(&pieces), format!(">{}", pieces[..6].concat()));
    let vocabulary = model.vocabulary();
    let specs = ["paragraph:min_words=3:scope=last", "greedy"].map(|spec| Spec::parse(spec).unwrap());
    let chain = Recipe::new(specs.into(), "".as_ref(), &["last"]).unwrap().build(vocabulary).unwrap();
    let prompt = Prompt::from_text(vocabulary, &prompt)
        .unwrap()
        .with_fields(vocabulary, &[("last", "one two three.")]);
    assert_eq!(generate(&mut model, Job::new(prompt, chain, Limits::new(9))).text, "X");
}

#[test]
fn a_ban_holds_for_any_tokens_case_or_script_but_only_whole_words() {
    let cases = [
        (" Lon|don| is", "london", "X"),
        (" a| LON|DON", "London", " aX"),
        (" STRAS|SE", "straße", "X"),
        (" cat|alog", "cat", " catalog"),
        (" cat|'s", "cat", " cat's"),
        ("他|不|禁|笑", "不禁", "他X"),
        (" I| a|\n| b| c", "a b,a b c", " IX"),
    ];
    for (text, ban, kept) in cases {
        assert_eq!(recite(text, &format!("phrases:ban={ban}")), kept, "{ban}");
    }
    assert_eq!(recite(" not| just| a| cat|,| but", r"phrases:regex=not just .{1\,20}\, but"), "X");
    assert_eq!(recite(" New| York| and| York", "phrases:ban=York:allow=New York"), " New York andX");
}

#[test]
fn a_banned_phrase_never_appears_and_streamed_pieces_join_to_the_text() {
    let mut rewinds = 0;
    for seed in 0..300 {
        let mut model = ToyModel::new(seed);
        let rng = &mut seeded(seed);
        let cut = CUTS.choose(rng).unwrap();
        let repair = *["ban", "resample", "aprad", "exact"].choose(rng).unwrap();
        let chain = format!("phrases:ban=猫:regex=(cat|dog)s? (sat|ran):depth=12:cut={cut}:repair={repair}");
        let mut job = job(&model, "The mat", &chain, 60);
        job.seed = seed;
        job.limits.max_draws = rng.random_range(0..200);
        let mut streamed = Vec::new();
        let generation = unloop::generate(&mut model, job, Batching::default(), |progress| {
            streamed.extend(&progress.text[streamed.len()..progress.settled]);
            Ok::<_, Error>(())
        });
        let generation = generation.unwrap();
        let text = format!("{} ", generation.text);
        assert!(text.as_bytes().starts_with(&streamed), "{chain}: {text}");
        assert!(
            !["猫", "\u{fffd}", " cat sat ", " dogs ran "].iter().any(|bad| text.contains(bad)),
            "{chain}: {text}"
        );
        rewinds += generation.rewinds.len();
    }
    assert!(rewinds > 1000, "{rewinds}");
}

#[test]
fn a_ban_stays_with_its_prefix_and_discarded_tokens_are_refunded() {
    let mut model = TableModel::from_json(r#"{"pieces": [" a", " b"], "logits": {"": [1, 0]}}"#).unwrap();
    let job = job(&model, " b", "phrases:ban=a a + greedy", 6);
    let generation = generate(&mut model, job);
    assert_eq!((&*generation.text, generation.finish), (" b b b b b a", Finish::Length));
    assert!(generation.drawn > 6);
}

#[test]
fn with_everything_banned_the_text_ends_by_name() {
    let mut model =
        TableModel::from_json(r#"{"pieces": [">", " a", " b"], "logits": {"": [null, 1, 0]}}"#).unwrap();
    for chain in ["phrases:ban=a,b", "bad_words:ids=1,2 + top_p:0.5", "bad_words:ids=1,2 + beam:2"] {
        let job = job(&model, ">", chain, 6);
        let generation = generate(&mut model, job);
        assert_eq!((generation.tokens, generation.finish), (vec![], Finish::DeadEnd), "{chain}");
    }
}

#[test]
fn no_part_of_a_stop_string_is_kept_or_streamed() {
    let mut model = reciter(&[" a", " U", "se", "r: b"]);
    let mut job = job(&model, ">", "greedy", 9);
    job.limits.stop = vec!["User:".into()];
    let generation = unloop::generate(&mut model, job, Batching::default(), |progress| {
        assert!(progress.settled <= " a ".len());
        Ok::<_, Error>(())
    });
    assert_eq!(
        generation.map(|generation| (generation.text, generation.finish)),
        Ok((" a ".into(), Finish::Stop))
    );
}

#[test]
fn a_hundred_thousand_equal_tokens_overflow_nothing() {
    let model = TableModel::from_json(r#"{"pieces": ["a", "b"], "logits": {"": [1, 0]}}"#).unwrap();
    let prompt = Prompt::from_tokens(model.vocabulary(), vec![0; 100_000]).unwrap();
    let fuzzy = "seqrep:3:last_n=-1:length_penalty=1:tolerance=1:tolerance_match_credit=.25";
    for chain in ["dry", "penalties:2:frequency=1:last_n=-1", fuzzy] {
        let bench = Bench::new(model.vocabulary(), job(&model, "a", chain, 0).chain, prompt.clone());
        let left: Vec<_> = bench.next(vec![1.0, 0.0].into()).candidates().distribution().iter().collect();
        assert!(matches!(left[..], [(0, ..0.0), (1, 0.0)]), "{chain}: {left:?}");
    }
}

#[test]
fn batching_sharing_and_drafting_change_no_text() {
    let chains =
        ["greedy", "dry + greedy", "seqrep:3:flag_rewind_mode + greedy", "placebo:0.2 + xtc", "beam:3", ""];
    let run = |batching: Batching| {
        let mut model = ToyModel::new(3);
        let prompts = ["The cat", "The cat sat on", &" a dog ran".repeat(200)];
        let jobs: Vec<_> =
            prompts.iter().flat_map(|prompt| chains.map(|chain| job(&model, prompt, chain, 70))).collect();
        generate_all(&mut model, &jobs, batching)
    };
    let plain = Batching { batch: 1, sharing: false, drafting: false, ..Batching::default() };
    let (expected, passes, rows) = run(plain);
    let (drafted, drafted_passes, _) = run(Batching { drafting: true, ..plain });
    let (shared, _, shared_rows) = run(Batching::default());
    let (in_little_memory, ..) = run(Batching { batch: 7, kv_memory: Some(9000), ..Batching::default() });
    assert!(drafted_passes < passes && shared_rows < rows, "both must save work");
    for texts in [drafted, shared, in_little_memory] {
        assert_eq!(texts, expected);
    }
}

#[test]
fn arms_write_the_same_text_until_an_intervention_matters() {
    for seed in 0..20 {
        let mut model = ToyModel::new(seed);
        let [plain, idle] = ["", "placebo:0 + xtc:0.5:threshold=1 + top_k:20"].map(|chain| {
            let job = Job { seed, ..job(&model, "The", chain, 50) };
            generate(&mut model, job).text
        });
        assert_eq!(plain, idle);
    }
}
