//! Downloads, from a mock Hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::{Desk, EXPERIMENT, ROOT, assert_has, ended};

const COMMIT: &str = "0123456789012345678901234567890123456789";

/// `lab/NAME` is a model of `tests/models`, `lab/gated` needs a token, and `lab/prompts` is `datasets`.
fn answer(mut stream: TcpStream) {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let (method, url) = head[0].split_once(' ').unwrap();
    let has_token = head.iter().any(|line| line.ends_with("Bearer secret"));
    let file = match url.split([' ', '/']).skip(1).collect::<Vec<_>>()[..] {
        ["lab", "gated", ..] if !has_token => Err("401 Unauthorized\r\nx-error-code: GatedRepo"),
        ["lab", "gated", "resolve", _, file, ..] => Ok(format!("tests/models/gpt2/{file}")),
        ["lab", model @ ("gpt2" | "llama3"), "resolve", "main" | COMMIT, file, ..] => {
            Ok(format!("tests/models/{model}/{file}"))
        }
        ["lab", "gpt2", ..] => Err("404 Not Found\r\nx-error-code: RevisionNotFound"),
        ["datasets", "lab", "prompts", "resolve", _, file, ..] => Ok(format!("datasets/{file}")),
        _ => Err("404 Not Found\r\nx-error-code: RepoNotFound"),
    };
    let (status, body) = match file.map(|file| std::fs::read(format!("{ROOT}/{file}"))) {
        Ok(Ok(body)) => ("200 OK", body),
        Ok(Err(_)) => ("404 Not Found\r\nx-error-code: EntryNotFound", Vec::new()),
        Err(status) => (status, Vec::new()),
    };
    let (len, tag) =
        (body.len(), body.iter().fold(0u64, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into())));
    let headers =
        format!("x-repo-commit: {COMMIT}\r\netag: \"{tag}\"\r\ncontent-length: {len}\r\nconnection: close");
    write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n").unwrap();
    stream.write_all(if method == "HEAD" { &[] } else { &body }).unwrap();
}

struct Hub {
    desk: Desk,
    address: String,
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
        Self { desk: Desk::new(), address }
    }

    /// From now on, every connection is dropped at once.
    fn go_down(&mut self) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        self.address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().for_each(drop));
    }

    #[track_caller]
    fn run(&self, status: i32, line: &str, variables: &[(&str, &str)]) -> (String, String) {
        let mut command = self.desk.command(line);
        command.env_clear().env("HF_ENDPOINT", &self.address).env("HF_HOME", self.desk.path("cache"));
        ended(status, command.envs(variables.iter().copied()).output().unwrap())
    }
}

fn generate(model: &str) -> String {
    format!("generate -m {model} --prompt Once --chat --max-tokens 9")
}

#[test]
fn a_model_is_downloaded_once_and_then_works_offline() {
    let mut hub = Hub::start();
    let models = ["lab/gpt2", "lab/llama3", &format!("lab/gpt2@{COMMIT}")].map(generate);
    let texts = models.clone().map(|command| hub.run(0, &command, &[]).0);
    assert_eq!(texts[1], hub.desk.run(&generate("$ROOT/tests/models/llama3")).0);

    hub.go_down();
    for variables in [&[][..], &[("HF_HUB_OFFLINE", "1")]] {
        assert_eq!(models.clone().map(|command| hub.run(0, &command, variables).0), texts);
    }
    assert_has(&hub.run(1, &generate("lab/other"), &[]).1, "check the network");
    assert_has(&hub.run(1, &generate("lab/other"), &[("HF_HUB_OFFLINE", "1")]).1, "HF_HUB_OFFLINE");
}

#[test]
fn a_wrong_name_or_a_gate_has_its_remedy() {
    let hub = Hub::start();
    assert_has(&hub.run(2, &generate("lab/gtp2"), &[]).1, "check the spelling");
    assert_has(&hub.run(2, &generate("lab/gpt2@v9"), &[]).1, "v9");
    assert_has(&hub.run(2, &generate("lab/gated"), &[]).1, "HF_TOKEN");
    hub.run(0, &generate("lab/gated"), &[("HF_TOKEN", "secret")]);
}

#[test]
fn a_dataset_from_the_hub_gives_the_same_run_as_its_local_copy() {
    let hub = Hub::start();
    hub.desk.write("a.toml", EXPERIMENT).run("run a.toml --out local");
    hub.run(0, "run a.toml --out remote --prompts hf://datasets/lab/prompts/stories.jsonl", &[]);
    assert_eq!(hub.desk.records("remote"), hub.desk.records("local"));
    assert_has(&hub.run(2, "run a.toml --prompts hf://datasets/lab/prompts/absent.jsonl", &[]).1, "no such");
    assert_has(&hub.run(2, "run a.toml --prompts hf://lab/prompts", &[]).1, "hf://datasets/OWNER/NAME/PATH");
}
