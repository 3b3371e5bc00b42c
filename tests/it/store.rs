//! Random histories of a run folder, against a simple model of what it should hold.
//!
//! The arm `tuned` reads its setting from the experiment, and its texts show which setting made them.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::Duration;

use rand::RngExt;
use unloop::testkit::seeded;

use crate::support::{Desk, assert_has};

const PROMPTS: usize = 6;
const LETTERS: [&str; 3] = ["a", "b", "c"];

/// A chain, by the letter that it writes, and its round of `--redo`.
type Arm = (&'static str, u32);

#[derive(Default)]
struct Expected {
    /// Every generation that has been finished, with its prompt and the key that the store gave it.
    made: BTreeMap<(Arm, usize), String>,
    rounds: BTreeMap<&'static str, u32>,
    setting: usize,
    /// What the latest run called for.
    planned: Vec<(Arm, usize)>,
}

impl Expected {
    fn arms(&self) -> [Arm; 2] {
        ["z", LETTERS[self.setting]].map(|letter| (letter, self.rounds.get(letter).copied().unwrap_or(0)))
    }

    fn redo(&mut self) {
        *self.rounds.entry(LETTERS[self.setting]).or_default() += 1;
    }

    fn plan(&mut self, limit: usize) {
        self.planned = (0..limit).flat_map(|prompt| self.arms().map(|arm| (arm, prompt))).collect();
    }

    /// Takes in the store's new lines. Each must be planned, and none made before.
    fn absorb(&mut self, desk: &Desk) {
        let stored = desk.stored("run");
        assert!(stored.len() >= self.made.len(), "finished work was lost");
        for line in &stored[self.made.len()..] {
            let is_it = |&&((letter, _), prompt): &&(Arm, usize)| {
                line["text"] == letter.repeat(300) && line["prompt_index"] == prompt
            };
            let place = *self.planned.iter().find(is_it).expect("it was not called for");
            assert_eq!(
                self.made.insert(place, line["key"].as_str().unwrap().to_owned()),
                None,
                "it was made twice"
            );
        }
        assert_eq!(self.made.values().collect::<BTreeSet<_>>().len(), self.made.len(), "two share a key");
    }

    fn run(&mut self, desk: &Desk, options: &str, limit: usize, (index, count): (usize, usize)) {
        self.plan(limit);
        let own: Vec<_> =
            self.planned.iter().copied().filter(|(_, prompt)| prompt % count + 1 == index).collect();
        let missing = own.iter().filter(|place| !self.made.contains_key(place)).count();
        let shard = if count > 1 { format!("--shard {index}/{count}") } else { String::new() };
        let (_, said) = desk.run(&format!("run a.toml --out run --limit {limit} {shard} {options}"));
        assert_has(&said, &format!("{} reused, {missing} to make", own.len() - missing));
        self.absorb(desk);
        assert!(own.iter().all(|place| self.made.contains_key(place)));
    }

    fn assert_shown(&self, desk: &Desk) {
        let shown: Vec<_> =
            desk.records("run").iter().map(|record| record["key"].as_str().unwrap().to_owned()).collect();
        assert_eq!(
            shown,
            self.planned.iter().filter_map(|place| self.made.get(place).cloned()).collect::<Vec<_>>()
        );
    }
}

fn write_experiment(desk: &Desk, setting: usize) {
    desk.write(
        "a.toml",
        &format!(
            "model = 'm.json'\nmax_tokens = 300\ncommon = ['greedy']\nprompts.file = 'p.txt'\n\
             arm = [{{name = 'plain'}}, {{name = 'tuned', strategies = ['logit_bias:9:ids={setting}']}}]"
        ),
    );
}

/// Kills a run at some moment after it has made its plan.
fn run_and_kill(desk: &Desk, micros: u64) {
    let mut command = desk.command("run a.toml --out run --batch 1");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0]).unwrap();
    std::thread::sleep(Duration::from_micros(micros));
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn nothing_finished_is_lost_or_made_twice_and_nothing_stale_is_shown() {
    for seed in 0..8 {
        let desk = Desk::new();
        let mut rng = seeded(seed);
        let mut expected = Expected::default();
        desk.write("m.json", r#"{"pieces": ["a", "b", "c", "z"], "logits": {"": [0, 0, 0, 1]}}"#);
        desk.write("p.txt", &(1..=PROMPTS).map(|len| "z".repeat(len) + "\n").collect::<String>());
        write_experiment(&desk, 0);
        for _ in 0..16 {
            let limit = if rng.random_bool(0.6) { PROMPTS } else { rng.random_range(1..PROMPTS) };
            let count = rng.random_range(2..5);
            match rng.random_range(0..8) {
                0 => {
                    expected.run(&desk, "", limit, (1, 1));
                    expected.assert_shown(&desk);
                }
                1 => expected.run(&desk, "", limit, (rng.random_range(1..=count), count)),
                2 => {
                    expected.redo();
                    expected.run(&desk, "--redo tuned", limit, (1, 1));
                    expected.assert_shown(&desk);
                }
                3 => {
                    expected.redo();
                    for index in (1..=count).rev() {
                        expected.run(&desk, "--redo tuned", limit, (index, count));
                    }
                }
                4 => {
                    expected.setting = rng.random_range(0..LETTERS.len());
                    write_experiment(&desk, expected.setting);
                }
                5 => {
                    run_and_kill(&desk, rng.random_range(0..6000));
                    expected.plan(PROMPTS);
                    expected.absorb(&desk);
                }
                _ if expected.planned.is_empty() => {}
                _ => {
                    desk.run("report run");
                    expected.absorb(&desk);
                    expected.assert_shown(&desk);
                }
            }
        }
    }
}
