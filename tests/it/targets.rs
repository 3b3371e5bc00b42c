//! Each search, and the exact grammar, against its exact distribution over texts of unequal length.

use std::collections::BTreeMap;

use serde_json::json;
use unloop::{AnyModel, Batching, Chain, Job, SecondModel, TableModel};

use crate::support::{generate_all, job};

const SAMPLES: usize = 2000;
const MAX_TOKENS: usize = 3;

/// The probabilities of ` a`, ` b` and the end: at first, after ` a`, and after ` b`. The likeliest
/// token is ` a`, but the likeliest text is ` b`.
type Table = [[f64; 3]; 3];
const MODEL: Table = [[0.5, 0.4, 0.1], [0.4, 0.35, 0.25], [0.1, 0.1, 0.8]];
const SECOND: Table = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.5, 0.2, 0.3]];

fn model(table: Table) -> TableModel {
    let [first, a, b] = table.map(|row| [Some(row[0].ln()), Some(row[1].ln()), Some(row[2].ln()), None]);
    let table =
        json!({"pieces": [" a", " b", "<eos>", ">"], "eos": [2], "logits": {"": first, "0": a, "1": b}});
    TableModel::from_json(&table.to_string()).unwrap()
}

type Distribution = BTreeMap<String, f64>;

fn probabilities(table: Table) -> Distribution {
    let mut texts = Distribution::new();
    let mut open = vec![(String::new(), 0, 1.0)];
    while let Some((text, row, probability)) = open.pop() {
        if text.len() == 2 * MAX_TOKENS {
            texts.insert(text, probability);
            continue;
        }
        open.push((format!("{text} a"), 1, probability * table[row][0]));
        open.push((format!("{text} b"), 2, probability * table[row][1]));
        texts.insert(text, probability * table[row][2]);
    }
    texts
}

/// In proportion to `weight` of each text and its probability.
fn target(weight: impl Fn(&str, f64) -> f64) -> Distribution {
    let mut texts = probabilities(MODEL);
    for (text, probability) in &mut texts {
        *probability = weight(text, *probability);
    }
    let total: f64 = texts.values().sum();
    texts.into_iter().map(|(text, weight)| (text, weight / total)).collect()
}

fn job_for(chain: &str) -> Job {
    let mut job = job(&model(MODEL), ">", chain, MAX_TOKENS);
    let second = |_: &str| Ok(SecondModel::new(AnyModel::new(model(SECOND))));
    job.chain = Chain::clone(&job.chain).with_second_models(second).unwrap().into();
    job.limits.max_draws = 1000;
    job
}

/// The greatest gap between a text's frequency and its target, in standard errors.
fn worst_gap(chain: &str, target: &Distribution) -> f64 {
    let job = job_for(chain);
    let jobs: Vec<Job> = (0..SAMPLES as u64).map(|seed| Job { seed, ..job.clone() }).collect();
    let (texts, ..) = generate_all(&mut model(MODEL), &jobs, Batching::default());
    let gap = |(text, share): (&String, &f64)| {
        let count = texts.iter().filter(|generation| generation.text == *text).count() as f64;
        let expected = share * SAMPLES as f64;
        match (count, expected) {
            (1.0.., 0.0) => f64::INFINITY,
            _ => (count - expected).abs() / (expected * (1.0 - share) + 1.0).sqrt(),
        }
    };
    target.iter().map(gap).fold(0.0, f64::max)
}

/// `chain` reaches the target, `bias` knows that to be its target, and none of `rivals` reaches it.
#[track_caller]
fn check(chain: &str, rivals: &[&str], target: Distribution) {
    let gap = worst_gap(chain, &target);
    assert!(gap < 3.7, "{chain} is {gap} standard errors off");
    for outcome in unloop::bias::bias(&mut model(MODEL), &job_for(chain), 1, false).unwrap().outcomes {
        assert!((outcome.ideal - target[&outcome.text]).abs() < 1e-5, "{chain}: {outcome:?}");
    }
    for rival in rivals {
        let gap = worst_gap(rival, &target);
        assert!(gap > 6.0, "{rival} is only {gap} standard errors off");
    }
}

const LOW_TEMPERATURES: [&str; 3] = ["temperature:0.1", "temperature:0.333", "temperature:0.5"];

/// 0 for a text that opens with ` b` or holds `a a`, and otherwise 1.
fn ban_weight(text: &str) -> f64 {
    f64::from(!text.starts_with(" b") && !text.contains("a a"))
}

#[test]
fn smc_reaches_the_power_of_the_model() {
    let cubed = || target(|_, p| p.powi(3));
    check("smc:64:alpha=3", &LOW_TEMPERATURES, cubed());
    check("temperature:0.8 + smc:64:alpha=3:ramp=2:threshold=1", &[], cubed());
    check("smc:64:alpha=2:must_end", &[], target(|text, p| p * p * f64::from(text.len() < 2 * MAX_TOKENS)));
}

#[test]
fn mcmc_reaches_the_power_of_the_model() {
    check("mcmc:3:moves=60", &LOW_TEMPERATURES, target(|_, p| p.powi(3)));
    check("temperature:2 + mcmc:1:moves=40:block=1", &["temperature:2"], target(|_, p| p));
}

#[test]
fn best_of_reaches_the_distribution_of_the_likeliest_of_four() {
    let all = probabilities(MODEL);
    let mass = |counts: &dyn Fn(f64) -> bool| all.values().filter(|&&p| counts(p)).sum::<f64>();
    let chance = |_: &str, p: f64| {
        let (below, equal) = (mass(&|other| other < p - 1e-9), mass(&|other| (other - p).abs() < 1e-9));
        p * ((below + equal).powi(4) - below.powi(4)) / equal
    };
    check("best_of:4", &LOW_TEMPERATURES, target(chance));
}

#[test]
fn a_detector_is_a_hard_constraint_in_every_search() {
    let ban = "phrases:ban=a a:regex=> b";
    let rival = format!("{ban} + temperature:0.5");
    for search in ["smc:128:alpha=2", "mcmc:2:moves=80"] {
        check(&format!("{ban} + {search}"), &[&rival], target(|text, p| p * p * ban_weight(text)));
    }
    check(&format!("{ban} + best_of:64:score=none"), &[ban], target(|text, p| p * ban_weight(text)));
}

#[test]
fn a_second_model_s_score_multiplies_the_target() {
    let second = probabilities(SECOND);
    for search in ["smc:96", "mcmc:1:moves=80"] {
        let chain = format!("{search}:score=model:model=second:weight=2");
        check(&chain, &["temperature:0.5"], target(|text, p| p * second[text].powi(2)));
    }
}

#[test]
fn the_exact_grammar_is_the_model_given_a_valid_text_and_the_mask_is_not() {
    let grammar = "grammar:regex= a( b a)?| b a| b b b b";
    let valid = || target(|text, p| p * f64::from([" a", " a b a", " b a"].contains(&text)));
    check(&format!("{grammar}:repair=exact"), &[grammar, &format!("{grammar} + temperature:0.5")], valid());
    check(&format!("{grammar} + smc:96"), &[], valid());

    let enumerated =
        unloop::bias::bias(&mut model(MODEL), &job_for(&format!("{grammar}:repair=exact")), 1, true).unwrap();
    assert!(
        enumerated.samples.is_none() && enumerated.kl < 1e-9 && enumerated.outside_ideal == 0.0,
        "{enumerated:?}"
    );
}
