//! No setting is accepted and then ignored.

use serde_json::Value;
use unloop::Job;
use unloop::strategies::Entry;
use unloop::strategies::testing::recited;
use unloop::testkit::ToyModel;

use crate::support::{Desk, generate, job};

/// For a strategy: settings to start from, and items that must each change what it writes.
const CASES: &[(&str, &str)] = &[
    ("min_p:0.05 + adaptive_p", "target=0.1 decay=0"),
    ("contrastive", "k=2 alpha=0.1"),
    ("epsilon", "epsilon=0.1"),
    ("eta", "epsilon=0.1"),
    ("fsd", "k=9 alpha=0.1 n=1 beta=0.1 stop_words=s vector"),
    ("look_back", "k=2 alpha=0 window=1"),
    ("lz", "strength=2 window=36 buffer=2"),
    ("p_less", "norm"),
    ("top_a", "a=2"),
    ("top_h", "h=0.9"),
    ("logit_bias:5:ids=19 + best_of:2", "n=3 score=none mean"),
    ("smc:3:alpha=2", "particles=2 alpha=1 score=likelihood threshold=0 every=9 ramp=50 must_end"),
    ("mcmc:moves=1", "alpha=1 moves=2 block=20 score=likelihood"),
    ("temperature:range=0.5", "exponent=3"),
    ("bad_words:ids=0:words=a", "words=cat ids=1"),
    ("logit_bias:5:ids=19 + beam", "width=1 length_penalty=-3"),
    ("dry", "multiplier=3 base=3 allowed_length=1 last_n=4 breakers=a mid_word_scale=0"),
    ("logit_bias:2:ids=0", "bias=-2 words=cat ids=1"),
    ("min_p", "p=0.9"),
    ("logit_bias:5:ids=19 + min_tokens", "count=80"),
    ("mirostat:1", "tau=3 eta=2"),
    ("no_repeat_ngram", "size=2"),
    ("paragraph:min_words=3", r"separator=\, threshold=0.3 min_words=20 last_n=0 scope=output"),
    ("penalties:1.2", "repeat=2 frequency=1 presence=1 last_n=2 scope=output mid_word_scale=0"),
    ("phrases:ban=cat", "ban=dog file=$LIST regex=s.t"),
    ("placebo", "rate=0.3 length=1"),
    (
        "seqrep:3:length_penalty=0.2",
        "min_length=6 last_n=5 scope=output tolerance=1 tolerance_match_credit=0.5 presence_penalty=2 \
         length_penalty=1 mid_word_scale=3 flag_penalize_length_max_seen flag_divide_by_penalty flag_rewind_mode \
         repetition_mode=2 presence_mode=2 frequency_mode=2",
    ),
    (
        "seqrep:3:length_penalty=0.2:tolerance=2:tolerance_match_credit=0.5",
        "tolerance_half_step_cost=9 flag_immediate_wildcard flag_tolerance_no_consecutive flag_tolerance_no_first \
         flag_tolerance_cap_initial",
    ),
    ("seqrep:3:flag_rewind_mode", "flag_rewind_skip_ws_punct"),
    ("greedy + rewind", "min_length=2 margin=0 nudge=0 eager patience=0.02 lookahead=0"),
    ("greedy + loops", "rule=vllm threshold=5"),
    ("greedy + loops:vllm", "min_pattern_size=20 max_pattern_size=4 min_count=2"),
    ("greedy + placebo:repair=hotter", "t=50 tokens=1"),
    ("placebo:repair=insert:text=s", "text=ter"),
    ("tail_free", "z=0.3"),
    ("temperature", "t=0.2 mid_word=0 range=1"),
    ("top_k", "k=1"),
    ("top_n_sigma", "n=0.1"),
    ("top_p", "p=0.3"),
    ("typical", "p=0.2"),
    ("xtc", "probability=1 threshold=0.4"),
];

const DETECTORS: [&str; 6] = [
    "rewind:eager:nudge=0",
    "loops:vllm:min_count=2:min_pattern_size=3",
    "paragraph:min_words=3:threshold=0.5",
    "phrases:ban=cat,s,mat:cut=sentence",
    "placebo",
    "seqrep:3:flag_rewind_mode",
];
const REWINDING: &str =
    r"cut=cheapest repair=resample probability=0.3 depth=1 max_visits=1 allow=cat,mat,the,on,dog";

fn texts(chain: &str) -> Vec<String> {
    let text = |seed| {
        let mut model = ToyModel::new(seed);
        let job = job(
            &model,
            "The cat sat on the mat.\n\n the the the the.\n\n a dog ran on a cat.\n\n",
            chain,
            80,
        );
        generate(&mut model, Job { seed, ..job }).text
    };
    (0..60).map(text).collect()
}

#[test]
fn every_key_changes_some_text() {
    let desk = Desk::new();
    desk.write("list", "mat\n");
    let mut cases: Vec<(String, &str)> =
        CASES.iter().map(|&(base, items)| (base.to_owned(), items)).collect();
    cases.extend(DETECTORS.map(|base| (base.to_owned(), REWINDING)));
    cases.extend(DETECTORS.map(|base| (format!("{base}:repair=soft"), "strength=0.01")));

    // The toy model's texts cannot show what these keys do.
    let mut tried = vec![("phrases", "stock"), ("rewind", "scope"), ("loops", "piece")];
    let mut idle = Vec::new();
    for (base, items) in &cases {
        let strategy = base.rsplit(" + ").next().unwrap().split(':').next().unwrap();
        let before = texts(base);
        for item in items.split_whitespace() {
            let spec = format!("{base}:{}", item.replace("$LIST", desk.path("list").to_str().unwrap()));
            if texts(&spec) == before {
                idle.push(spec);
            }
            let key = item.split('=').next().unwrap();
            tried.push((strategy, key));
        }
    }
    assert_eq!(idle, [""; 0], "these change nothing");
    // A strategy that you add is not held to this.
    for entry in Entry::all().into_iter().filter(|entry| tried.iter().any(|&(name, _)| name == entry.name)) {
        for key in entry.keys() {
            assert!(tried.contains(&(&entry.name, &key.name)), "{}'s `{}` is untried", entry.name, key.name);
        }
    }
}

#[test]
fn the_stock_list_is_banned_on_request() {
    let text = " Let's| del|ve| in";
    assert_eq!(recited(text, &["phrases:ban=z"]).text, " Let's delve in");
    assert_eq!(recited(text, &["phrases:ban=z:stock"]).text, " Let'sX");
}

#[test]
fn the_original_settings_run_as_an_experiment() {
    let desk = Desk::new();
    desk.run(
        "run $ROOT/experiments/seqrep-original.toml --model $ROOT/tests/models/gpt2 --limit 4 --out run",
    );
    let manifest: Value = desk.read("run/manifest.json").parse().unwrap();
    assert_eq!(manifest["settings"]["arms"][1]["strategies"][0]["tolerance_half_step_cost"], 0.6);
    assert!(desk.records("run").iter().all(|record| record["finish"] == "length"));
}
