//! What the tests share: a scratch folder to run the program in, and short ways to call the library.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use unloop::{AnyModel, Batching, Error, Generation, Job, Limits, Model, Prompt, Recipe};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A scratch folder to run the program in. `$ROOT` in a file or a command is the checkout.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        std::fs::write(self.path(name), text.replace("$ROOT", ROOT)).unwrap();
        self
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) -> &Self {
        assert!(self.read(name).contains(from), "{name} has no {from}");
        self.write(name, &self.read(name).replace(from, to))
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Copies in a folder of the checkout.
    pub fn copy(&self, from: &str, to: &str) -> &Self {
        for (name, bytes) in files_under(&Path::new(ROOT).join(from)) {
            let path = self.path(to).join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        self
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_unloop"));
        let words = shlex::split(line).unwrap();
        command.args(words.iter().map(|word| word.replace("$ROOT", ROOT))).current_dir(self.0.path());
        command
    }

    /// The standard output and standard error of a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> (String, String) {
        ended(0, self.command(line).output().unwrap())
    }

    /// The same, of a command that must fail after it was accepted.
    #[track_caller]
    pub fn fails(&self, line: &str) -> (String, String) {
        ended(1, self.command(line).output().unwrap())
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).0.parse().unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, message: &str) {
        assert_has(&ended(2, self.command(line).output().unwrap()).1, message);
    }

    pub fn records(&self, run: &str) -> Vec<Value> {
        json_lines(&self.read(&format!("{run}/generations.jsonl")))
    }

    /// The whole lines that a run's store holds of generations, oldest first.
    pub fn stored(&self, run: &str) -> Vec<Value> {
        let mut files = files_under(&self.path(run).join("store"));
        files.retain(|name, _| name.to_string_lossy().ends_with(".generations.jsonl"));
        let lines = files.values().flat_map(|bytes| bytes.split(|&byte| byte == b'\n'));
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    pub fn csv(&self, name: &str) -> Vec<HashMap<String, String>> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}

/// Every file below a folder, by its path from there. A missing folder has none.
pub fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(
                files_under(&entry.path()).into_iter().map(|(inner, bytes)| (name.join(inner), bytes)),
            );
        } else if let Ok(bytes) = std::fs::read(entry.path()) {
            files.insert(name, bytes);
        }
    }
    files
}

#[track_caller]
pub fn ended(status: i32, output: Output) -> (String, String) {
    let [out, log] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}{log}");
    (out, log)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text:.2000}");
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// One of the models in `tests/models`.
pub fn tiny_model(name: &str) -> AnyModel {
    unloop::models::load(&format!("{ROOT}/tests/models/{name}"), Default::default()).unwrap()
}

/// A job for a chain whose strategies are separated by ` + `.
pub fn job(model: &impl Model, prompt: &str, chain: &str, max_tokens: usize) -> Job {
    let recipe = Recipe::parse(&chain.split(" + ").filter(|spec| !spec.is_empty()).collect::<Vec<_>>());
    let chain = recipe.and_then(|recipe| recipe.build(model.vocabulary())).unwrap();
    Job::new(Prompt::from_text(model.vocabulary(), prompt).unwrap(), chain, Limits::new(max_tokens))
}

pub fn generate(model: &mut impl Model, job: Job) -> Generation {
    unloop::generate(model, job, Batching::default(), |_| Ok::<_, Error>(())).unwrap()
}

/// The texts in the order of the jobs, the passes that they took, and the tokens that those read.
pub fn generate_all(model: &mut impl Model, jobs: &[Job], batching: Batching) -> (Vec<Generation>, u64, u64) {
    let mut scheduler = unloop::Scheduler::new(model, batching);
    for (tag, job) in jobs.iter().enumerate() {
        scheduler.submit(tag, job.clone(), Default::default());
    }
    let mut texts = Vec::new();
    while !scheduler.is_idle() {
        texts.extend(scheduler.step().into_iter().map(|finished| (finished.tag, finished.generation)));
    }
    texts.sort_by_key(|text| text.0);
    assert_eq!(texts.iter().find_map(|text| text.1.error.as_ref()), None);
    (texts.into_iter().map(|text| text.1).collect(), scheduler.passes(), scheduler.rows())
}

/// Three arms that sample, rewind and search, on a tiny model with a real KV cache.
pub const EXPERIMENT: &str = r#"
model = "$ROOT/tests/models/llama"
max_tokens = 48
seeds = [0, 1]

[prompts]
file = "$ROOT/datasets/stories.jsonl"
limit = 8

[[arm]]
name = "plain"
strategies = ["temperature:0.3"]

[[arm]]
name = "rewind"
strategies = ["seqrep:min_length=2:flag_rewind_mode", "temperature:0.3"]

[[arm]]
name = "beam"
strategies = ["no_repeat_ngram:3", "beam:2"]
"#;
