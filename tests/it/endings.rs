//! However a text ends or is cut, no banned phrase survives, no character is split, and `explain` agrees with `generate`.

use rand::RngExt;
use serde_json::json;
use unloop::testkit::{ToyModel, seeded};
use unloop::{Batching, Chain, Error, Finish, Job, Link, Path, Scheduler, Strategy, TableModel};

use crate::support::{generate, job};

#[test]
fn no_depth_stop_string_dead_end_or_budget_leaves_a_banned_phrase() {
    let pieces = [">", " cat", " ca", "t", "s", " dog", "E", "ND", "END", ".", "<eos>"];
    let mut finishes = std::collections::HashSet::new();
    for seed in 0..1500 {
        let mut rng = seeded(seed);
        // Few tokens are possible after each, so dead ends are common.
        let mut row = || {
            Vec::from_iter(
                (0..pieces.len()).map(|id| (id > 0 && rng.random_bool(0.3)).then(|| rng.random_range(0..3))),
            )
        };
        let logits: serde_json::Map<_, _> =
            (0..pieces.len()).map(|id| (id.to_string(), json!(row()))).collect();
        let mut model =
            TableModel::from_json(&json!({"pieces": pieces, "eos": [10], "logits": logits}).to_string())
                .unwrap();
        let ban = ["ban=cat", "regex=c.t", "ban=cat:allow=cat flap"][rng.random_range(0..3)];
        let chain = format!("phrases:{ban}:depth={}", rng.random_range(1..4));
        let mut job = Job { seed, ..job(&model, ">", &chain, rng.random_range(1..9)) };
        job.limits.max_draws = rng.random_range(1..30);
        job.limits.stop = vec!["END".into()];

        let mut streamed = Vec::new();
        let watch = |progress: unloop::Progress| {
            streamed = progress.text[..progress.settled].to_vec();
            Ok::<_, Error>(())
        };
        let made = unloop::generate(&mut model, job, Batching::default(), watch).unwrap();
        assert!(!made.text.split([' ', '.']).any(|word| word == "cat"), "seed {seed}, {chain}: {made:?}");
        assert!(made.text.as_bytes().starts_with(&streamed), "seed {seed}");
        finishes.insert(made.finish);
    }
    assert_eq!(finishes.len(), 5, "{finishes:?}");
}

#[test]
fn no_rewind_splits_a_character() {
    let mut cuts = 0;
    for repair in ["ban", "soft", "resample", "aprad", "exact"] {
        for seed in 0..30 {
            let mut model = ToyModel::new(seed);
            let chain = format!("logit_bias:3:ids=16 + placebo:0.2:depth=5:repair={repair}");
            let job = Job { seed, ..job(&model, "The", &chain, 40) };
            let made = generate(&mut model, job);
            assert!(
                made.rewinds.iter().all(|rewind| !rewind.discarded.contains('\u{fffd}')),
                "{repair}, seed {seed}"
            );
            cuts += made.rewinds.iter().filter(|rewind| rewind.discarded.contains('猫')).count();
        }
    }
    assert!(cuts > 50);
}

#[test]
fn explain_leaves_just_the_token_that_greedy_takes() {
    for chain in
        ["greedy + rewind:eager:margin=0:min_length=99", "mirostat + greedy", "dry + greedy + paragraph"]
    {
        let mut model = ToyModel::new(3);
        let mut job = job(&model, "The cat", chain, 12);
        job.limits.ban_eos = true;
        let made = generate(&mut model, job.clone());
        assert_eq!(made.rewinds, []);
        for (len, &token) in made.tokens.iter().enumerate() {
            let explanation = unloop::explain(&mut model, &job, &made.tokens[..len]).unwrap();
            let left: Vec<_> = (0..)
                .zip(explanation.after())
                .filter(|(_, logit)| logit.is_finite())
                .map(|(id, _)| id)
                .collect();
            assert_eq!(left, [token], "{chain}");
        }
    }
}

#[test]
fn a_beam_records_the_words_that_it_breaks() {
    let table = json!({"pieces": [">", " coy", "ote", "ute"], "logits": {"": [null, 1, null, null], "1": [null, null, 3, 0]}});
    let mut model = TableModel::from_json(&table.to_string()).unwrap();
    let job = job(&model, ">", "bad_words:ids=2 + beam:2", 2);
    assert_eq!(generate(&mut model, job).mid_word_edits, [4]);
}

#[test]
fn a_panic_as_a_strategy_starts_fails_its_own_text_alone() {
    struct Touchy;

    impl Strategy for Touchy {
        type State = ();

        fn start(&self, path: &Path) {
            assert!(path.len() > 1, "too short");
        }
    }

    let mut model = ToyModel::new(0);
    let chain = std::sync::Arc::new(Chain::new(vec![Link::new("touchy", Touchy)]).unwrap());
    let jobs = ["The", "The cat"].map(|prompt| Job { chain: chain.clone(), ..job(&model, prompt, "", 1) });
    let mut scheduler = Scheduler::new(&mut model, Batching::default());
    for job in jobs {
        scheduler.submit((), job, Default::default());
    }
    let ended: Vec<_> = scheduler.step().into_iter().map(|finished| finished.generation).collect();
    assert_eq!(ended[0].error.as_deref(), Some("a strategy panicked: too short"));
    assert_ne!(ended[1].finish, Finish::Error);
}
