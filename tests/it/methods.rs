//! Published methods against their reference code, or against their rule written out the slow way.

use serde_json::{Value, json};
use unloop::strategies::testing::written;
use unloop::testkit::ToyModel;
use unloop::{Distribution, Job, Limits, Model, Prompt, TableModel, Token};

use crate::support::{Desk, EXPERIMENT, ROOT, assert_has, generate, job};

#[test]
fn dynamic_temperature_and_adaptive_p_equal_llama_cpp_s() {
    let cases = std::fs::read_to_string(format!("{ROOT}/tests/data/samplers.jsonl")).unwrap();
    for case in cases.lines().map(|line| line.parse::<Value>().unwrap()) {
        let field = |name: &str| case[name].clone();
        let expected: Vec<Option<f32>> = serde_json::from_value(field("after")).unwrap();
        let table = json!({"pieces": vec!["a"; expected.len()], "logits": {"": field("logits")}});
        let mut model = TableModel::from_json(&table.to_string()).unwrap();
        let chain = serde_json::from_value::<Vec<String>>(field("strategies")).unwrap().join(" + ");
        let job = job(&model, "a", &chain, 99);
        let output: Vec<Token> = serde_json::from_value(field("output")).unwrap();
        for (ours, theirs) in unloop::explain(&mut model, &job, &output).unwrap().after().iter().zip(expected)
        {
            assert!(
                theirs.map_or(ours.is_infinite(), |theirs| (ours - theirs).abs() < 1e-3),
                "{case}: {ours}"
            );
        }
    }
}

fn probabilities(model: &ToyModel, tokens: &[Token]) -> Vec<f64> {
    let logits = model.logits(tokens);
    (0..logits.len() as Token).map(|token| Distribution::new(&logits).log_probability(token).exp()).collect()
}

fn likeliest(probabilities: &[f64], count: usize) -> Vec<Token> {
    let mut tokens: Vec<Token> = (0..probabilities.len() as Token).collect();
    tokens.retain(|&token| probabilities[token as usize] > 0.0);
    tokens.sort_by(|&a, &b| probabilities[b as usize].total_cmp(&probabilities[a as usize]));
    tokens.into_iter().take(count).collect()
}

/// Runs a chain, and gives `check` each token of the text with those before it. Returns how many were not the likeliest.
fn check_each_token(specs: &[&str], check: impl Fn(&ToyModel, &[Token], Token)) -> usize {
    let mut departures = 0;
    for seed in 0..8 {
        let mut model = ToyModel::new(seed);
        let mut tokens = Prompt::from_text(model.vocabulary(), "The cat sat on").unwrap().tokens;
        for token in written(&mut model, "The cat sat on", specs, Limits::new(40)).tokens {
            check(&model, &tokens, token);
            departures += usize::from(likeliest(&probabilities(&model, &tokens), 1) != [token]);
            tokens.push(token);
        }
    }
    departures
}

#[test]
fn contrastive_search_takes_the_token_with_the_best_balance() {
    let departures = check_each_token(&["contrastive:k=4:alpha=0.6"], |model, before, taken| {
        let next = probabilities(model, before);
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        let score = |token: Token| {
            let state = model.hidden_state(&[before, &[token]].concat());
            let earlier = (1..=before.len()).map(|len| model.hidden_state(&before[..len]));
            let cosines =
                earlier.map(|other| dot(&state, &other) / (dot(&state, &state) * dot(&other, &other)).sqrt());
            0.4 * next[token as usize] - 0.6 * cosines.fold(-1.0, f64::max)
        };
        assert_eq!(
            likeliest(&next, 4).into_iter().max_by(|&a, &b| score(a).total_cmp(&score(b))),
            Some(taken)
        );
    });
    assert!(departures > 20, "{departures}");
}

#[test]
fn contrastive_decoding_takes_the_plausible_token_that_the_amateur_expects_least() {
    let departures = check_each_token(&["amateur:toy:weight=0.5:t=0.5", "greedy"], |model, before, taken| {
        let (expert, amateur) = (probabilities(model, before), probabilities(&ToyModel::new(99), before));
        let ranked = likeliest(&expert, usize::MAX);
        let is_plausible = |&(rank, token): &(usize, &Token)| {
            rank < 2 || expert[*token as usize] >= 0.1 * expert[ranked[0] as usize]
        };
        let score = |token: Token| expert[token as usize] / amateur[token as usize];
        let plausible = ranked.iter().enumerate().filter(is_plausible).map(|(_, &token)| token);
        assert_eq!(plausible.max_by(|&a, &b| score(a).total_cmp(&score(b))), Some(taken));
    });
    assert!(departures > 20, "{departures}");
}

#[test]
fn look_back_is_greedy_unless_a_prediction_in_its_window_is_close() {
    for specs in [
        &["look_back:3:alpha=0.5:window=6"][..],
        &["placebo:0.2:repair=resample", "look_back:3:alpha=0.5:window=6"],
    ] {
        let departures = check_each_token(specs, |model, before, taken| {
            let now = probabilities(model, before);
            let divergence = |len: usize| {
                let pairs =
                    now.iter().zip(probabilities(model, &before[..len])).filter(|(now, _)| **now > 0.0);
                pairs.map(|(now, then)| now * (now / then).ln()).sum::<f64>()
            };
            let is_close =
                (before.len().saturating_sub(6).max(1)..before.len()).any(|len| divergence(len) <= 0.5);
            assert!(likeliest(&now, if is_close { 3 } else { 1 }).contains(&taken));
        });
        assert!(departures > 20, "{departures}");
    }
}

#[test]
fn a_text_s_rows_are_what_it_would_cost_alone() {
    let rows = |chain| {
        let mut model = ToyModel::new(0);
        let mut job: Job = job(&model, "The cat", chain, 10);
        job.limits.ban_eos = true;
        generate(&mut model, job).rows
    };
    // All of `best_of`'s texts are the same here, so the model computes each row once.
    assert_eq!(["top_k:1", "top_k:1 + best_of:4", "top_k:1 + smc:4"].map(rows), [10, 40, 40]);
}

#[test]
fn a_second_model_is_found_beside_the_experiment_and_its_weights_are_in_the_key() {
    let desk = Desk::new();
    desk.copy("tests/models/llama", "sub/small");
    let arm = "[[arm]]\nname = \"amateur\"\nstrategies = [\"amateur:small\"]";
    desk.write("sub/a.toml", &format!("{EXPERIMENT}{arm}"));
    desk.run("run sub/a.toml --limit 2 --out run");
    assert_has(&desk.run("run sub/a.toml --limit 2 --out run").1, "16 reused, 0 to make");
    desk.copy("tests/models/qwen2", "sub/small");
    assert_has(&desk.run("run sub/a.toml --limit 2 --out run").1, "12 reused, 4 to make");
}

#[test]
fn what_cannot_run_is_refused_before_generating() {
    let desk = Desk::new();
    desk.write("table.json", r#"{"pieces": ["a"], "logits": {"": [0]}}"#);
    let cases = [
        ("amateur:table.json", "another vocabulary"),
        ("smc:score=model:model=table.json", "another vocabulary"),
        ("amateur", "set `model`"),
        ("smc:60000", "a search of 60000 texts"),
        ("look_back:window=65000", "raise --kv-memory"),
        ("grammar:regex=(a", "unclosed group"),
        ("grammar:lark=start\\\\: absent", "absent"),
        (r#"grammar:{\"type\": \"nothing\"}"#, "nothing"),
        ("grammar:absent.json", "cannot read absent.json"),
        ("grammar", "set one of"),
    ];
    for (spec, cause) in cases {
        desk.write("a.toml", &format!("{EXPERIMENT}[[arm]]\nname = \"bad\"\nstrategies = [\"{spec}\"]"));
        desk.refuses("run a.toml --kv-memory 100MB", cause);
        assert!(!desk.path("reports").exists());
    }
}

#[test]
fn mauve_and_coherence_come_from_the_embedder_and_are_kept() {
    let desk = Desk::new();
    desk.copy("tests/models/gpt2", "embedder");
    let experiment = r#"
        model = "$ROOT/tests/models/llama"
        embedder = "embedder"
        max_tokens = 12
        eos = "ban"
        prompts = { file = "$ROOT/datasets/stories.jsonl", prefix_tokens = 8 }
        arm = [{ name = "sampled" }, { name = "stuck", strategies = ["logit_bias:99:ids=70"] }]
    "#;
    desk.write("a.toml", experiment);
    assert_has(&desk.run("run a.toml --limit 20 --out run").0, "too few texts for MAUVE: 20 have");
    assert_has(&desk.run("run a.toml --out run").0, "MAUVE rests on only 130 texts");
    let rows = desk.csv("run/summary.csv");
    let value = |row: usize, metric: &str| rows[row][metric].parse::<f64>().unwrap();
    assert!(value(1, "mauve") < 0.02 && value(0, "mauve") > 0.1, "{rows:?}");
    assert!(value(2, "coherence") > value(1, "coherence"));

    std::fs::remove_dir_all(desk.path("embedder")).unwrap();
    desk.run("report run");
    assert_eq!(desk.csv("run/summary.csv"), rows);

    let texts =
        "$ROOT/datasets/stories.jsonl --column prompt --embedder $ROOT/tests/models/gpt2 --references";
    assert!(
        desk.json(&format!("score {texts} $ROOT/datasets/stories.jsonl"))["mauve"].as_f64() > Some(0.999)
    );
    desk.refuses(&format!("score {texts} $ROOT/datasets/chat.jsonl"), "120 references for 130 texts");
}
