//! `unloop bias`, on a case whose distributions are known.

use crate::support::{Desk, assert_has};

/// Two equally likely tokens, two of them to write, and AA forbidden: how likely is AB?
const CASES: [(&str, f64); 4] = [
    ("phrases:ban=A A:repair=exact", 1.0 / 3.0),
    ("bad_words:ids=1 1", 1.0 / 2.0),
    ("phrases:ban=A A:repair=aprad", 5.0 / 12.0),
    ("phrases:ban=A A:repair=ban", 1.0 / 4.0),
];

#[test]
fn each_repair_gives_its_known_distribution_exactly_and_when_sampled() {
    let desk = Desk::new();
    desk.write("coin.json", r#"{"pieces": [">", " A", " B"], "logits": {"": [null, 0, 0]}}"#);
    for (strategy, expected) in CASES {
        let command = format!("bias -m coin.json --prompt '>' --max-tokens 2 -s '{strategy}'");
        for (options, tolerance) in [("", 1e-6), ("--samples 20000", 0.012)] {
            let bias = desk.json(&format!("{command} {options}"));
            let outcomes = bias["outcomes"].as_array().unwrap();
            let ab = outcomes.iter().find(|outcome| outcome["text"] == " A B").unwrap();
            let near = |value: &serde_json::Value, to: f64| (value.as_f64().unwrap() - to).abs() < tolerance;
            assert!(
                near(&ab["probability"], expected) && near(&ab["ideal"], 1.0 / 3.0),
                "{strategy}: {bias}"
            );
            assert_eq!(ab["interval"].is_null(), options.is_empty());
            assert_eq!(
                bias["kl"].as_f64().unwrap() < 1e-3,
                strategy.ends_with("exact"),
                "{strategy}: {bias}"
            );
        }
        assert_has(&desk.run(&command).0, &format!("{expected:.4}"));
    }
}
