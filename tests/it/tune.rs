//! `unloop tune`.

use crate::support::{Desk, assert_has};

const EXPERIMENT: &str = r#"
model = "$ROOT/tests/models/gpt2"
judge = "$ROOT/tests/models/gpt2"
max_tokens = 40
eos = "ban"
common = ["greedy"]
prompts = { file = "$ROOT/datasets/stories.jsonl", limit = 5 }

[[arm]]
name = "greedy"

[[arm]]
name = "penalty"
strategies = ["penalties:presence=${p}"]
sweep.p = { from = 0.0, to = 4.0 }

[[arm]]
name = "blocking"
strategies = ["no_repeat_ngram:${n}"]
sweep.n = { from = 1, to = 30 }
"#;

#[test]
fn each_arm_gets_the_same_budget_on_other_prompts_and_the_result_runs() {
    let desk = Desk::new();
    desk.write("a.toml", EXPERIMENT).refuses("run a.toml", "only `unloop tune`");
    desk.refuses("tune a.toml", "give --target");
    let table = desk.run("tune a.toml --budget 6 --limit 8 --target 0.05").0;
    assert_eq!(table.matches("reached").count(), 2, "{table}");
    assert_has(table.lines().nth(1).unwrap(), "missed");

    let trials = desk.csv("reports/a-trials/summary.csv");
    for family in ["penalty", "blocking"] {
        assert_eq!(trials.iter().filter(|row| row["arm"].starts_with(family)).count(), 6);
    }
    desk.run("run a-tuned.toml --out tuned");
    let (tried, reported) = (desk.records("reports/a-trials"), desk.records("tuned"));
    assert!(reported.iter().all(|one| tried.iter().all(|other| other["prompt"] != one["prompt"])));
    assert!(reported.iter().all(|one| tried.iter().any(|other| other["arm"] == one["arm"])));
    desk.refuses("tune a.toml --target 0.05", "exists already");
}

#[test]
fn the_common_strategies_stay_common_unless_they_are_swept() {
    let chains = |experiment: &str| {
        let desk = Desk::new();
        desk.write("a.toml", experiment).run("tune a.toml --budget 2 --limit 2 --target 0.05");
        desk.write("b.toml", "extends = 'a-tuned.toml'\ncommon = ['top_k:3']").run("run b.toml --out run");
        let manifest: serde_json::Value = desk.read("run/manifest.json").parse().unwrap();
        let chain = manifest["settings"]["arms"][0]["strategies"].as_array().unwrap().clone();
        chain.iter().map(|strategy| strategy["use"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(chains(EXPERIMENT), ["top_k"]);
    let head = EXPERIMENT.split("[[arm]]").next().unwrap().replace("greedy", "min_p:${p}");
    assert_eq!(chains(&format!("{head}[[arm]]\nname = 'a'\nsweep.p = [0.1, 0.2]")), ["min_p", "top_k"]);
}
