//! Downloads, from a mock Hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::support::{Desk, EXPERIMENT, ROOT, assert_has, ended, files_under};

const COMMIT: &str = "0123456789012345678901234567890123456789";

/// What the next download of a file does instead of succeeding at once.
#[derive(Clone, Copy)]
enum Fault {
    Status(&'static str),
    Corrupt,
    Short,
    Stall,
    Slow,
}

#[derive(Default)]
struct Server {
    /// Each strikes once.
    faults: Vec<(&'static str, Fault)>,
    downloads: Vec<String>,
}

/// `lab/NAME` is a model of `tests/models`, `lab/gated` needs a token, and `lab/prompts` is `datasets`.
fn answer(mut stream: TcpStream, server: &Mutex<Server>) -> std::io::Result<()> {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let (method, url) = head[0].split_once(' ').unwrap();
    let has_token = head.iter().any(|line| line.ends_with("Bearer secret"));
    let file = match url.split([' ', '/']).skip(1).collect::<Vec<_>>()[..] {
        ["lab", "gated", ..] if !has_token => Err("401 Unauthorized\r\nx-error-code: GatedRepo"),
        ["lab", "gated", "resolve", _, file, ..] => Ok(format!("tests/models/gpt2/{file}")),
        ["lab", "renamed", ..] => {
            let moved = url.split(' ').next().unwrap().replace("renamed", "gpt2");
            return write!(stream, "HTTP/1.1 307 Moved\r\nlocation: {moved}\r\nconnection: close\r\n\r\n");
        }
        ["lab", model @ ("gpt2" | "llama3"), "resolve", "main" | COMMIT, file, ..] => {
            Ok(format!("tests/models/{model}/{file}"))
        }
        ["lab", "gpt2", ..] => Err("404 Not Found\r\nx-error-code: RevisionNotFound"),
        ["datasets", "lab", "prompts", "resolve", "main" | "refs%2Fconvert%2Fparquet", file, ..] => {
            Ok(format!("datasets/{file}"))
        }
        _ => Err("404 Not Found\r\nx-error-code: RepoNotFound"),
    };
    let (mut status, mut body) = match file.map(|file| std::fs::read(format!("{ROOT}/{file}"))) {
        Ok(Ok(body)) => ("200 OK", body),
        Ok(Err(_)) => ("404 Not Found\r\nx-error-code: EntryNotFound", Vec::new()),
        Err(status) => (status, Vec::new()),
    };
    let (len, tag) = (body.len(), hex::encode(Sha256::digest(&body)));
    let mut fault = None;
    if method == "GET" {
        let mut server = server.lock().unwrap();
        server.downloads.push(url.to_owned());
        fault =
            server.faults.iter().position(|fault| url.contains(fault.0)).map(|at| server.faults.remove(at).1);
    }
    match fault {
        Some(Fault::Status(refusal)) => status = refusal,
        Some(Fault::Corrupt) => body[len / 2..].fill(b' '),
        Some(Fault::Short) => body.truncate(len / 2),
        _ => {}
    }
    let headers =
        format!("x-repo-commit: {COMMIT}\r\netag: \"{tag}\"\r\ncontent-length: {len}\r\nconnection: close");
    write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n")?;
    match fault {
        Some(Fault::Stall) => std::thread::sleep(Duration::from_secs(60)),
        Some(Fault::Slow) => std::thread::sleep(Duration::from_secs(1)),
        _ => {}
    }
    stream.write_all(if method == "HEAD" { &[] } else { &body })
}

struct Hub {
    desk: Desk,
    address: String,
    server: Arc<Mutex<Server>>,
}

impl Hub {
    fn start(faults: &[(&'static str, Fault)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let server = Arc::new(Mutex::new(Server { faults: faults.to_vec(), ..Server::default() }));
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || answer(stream, &server));
            }
        });
        Self { desk: Desk::new(), address, server }
    }

    /// From now on, every connection is dropped at once.
    fn go_down(&mut self) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        self.address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().for_each(drop));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.desk.command(line);
        command.env_clear().env("HF_ENDPOINT", &self.address).env("HF_HOME", self.desk.path("cache"));
        command
    }

    #[track_caller]
    fn run(&self, status: i32, line: &str, variables: &[(&str, &str)]) -> (String, String) {
        ended(status, self.command(line).envs(variables.iter().copied()).output().unwrap())
    }

    #[track_caller]
    fn assert_gives_the_right_text(&self) {
        assert_eq!(
            self.run(0, &generate("lab/gpt2"), &[]).0,
            self.desk.run(&generate("$ROOT/tests/models/gpt2")).0
        );
    }
}

fn generate(model: &str) -> String {
    format!("generate -m {model} --prompt Once --chat --max-tokens 9")
}

#[test]
fn a_model_is_downloaded_once_and_then_works_offline() {
    let mut hub = Hub::start(&[]);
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
    let hub = Hub::start(&[]);
    assert_has(&hub.run(2, &generate("lab/gtp2"), &[]).1, "check the spelling");
    assert_has(&hub.run(2, &generate("lab/gpt2@v9"), &[]).1, "no such revision");
    hub.run(0, &generate("lab/renamed"), &[]);
    assert_has(&hub.run(2, &generate("lab/gated"), &[]).1, "HF_TOKEN");
    hub.run(0, &generate("lab/gated"), &[("HF_TOKEN", "secret")]);
}

#[test]
fn a_dataset_from_the_hub_gives_the_same_run_as_its_local_copy() {
    let hub = Hub::start(&[]);
    hub.desk.write("a.toml", EXPERIMENT).run("run a.toml --out local");
    hub.run(0, "run a.toml --out remote --prompts hf://datasets/lab/prompts/stories.jsonl", &[]);
    assert_eq!(hub.desk.records("remote"), hub.desk.records("local"));
    hub.run(0, "run a.toml --dry-run --prompts hf://datasets/lab/prompts@~parquet/stories.jsonl", &[]);
    assert_has(&hub.run(2, "run a.toml --prompts hf://datasets/lab/prompts/absent.jsonl", &[]).1, "no such");
    assert_has(&hub.run(2, "run a.toml --prompts hf://lab/prompts", &[]).1, "hf://datasets/OWNER/NAME/PATH");
}

#[test]
fn a_bad_download_is_never_cached_and_is_tried_again_when_the_hub_says() {
    let busy = Fault::Status("429 Too Many Requests\r\nretry-after: 0");
    let hub = Hub::start(&[("jinja", busy); 4]);
    assert_has(&hub.run(1, &generate("lab/gpt2"), &[]).1, "429");
    hub.assert_gives_the_right_text();

    let later = Fault::Status("503 Unavailable\r\nretry-after: 2");
    for (fault, least_wait) in [(Fault::Corrupt, 0), (Fault::Short, 0), (later, 2)] {
        let (hub, started) = (Hub::start(&[("jinja", fault)]), Instant::now());
        hub.assert_gives_the_right_text();
        assert!(started.elapsed().as_secs() >= least_wait);
    }
}

#[test]
fn a_stalled_download_ends() {
    let hub = Hub::start(&[("safetensors", Fault::Stall); 2]);
    assert_has(&hub.run(1, &generate("lab/gpt2"), &[("UNLOOP_HUB_TIMEOUT", "1")]).1, "stopped answering");
    assert!(
        files_under(&hub.desk.path("cache"))
            .keys()
            .all(|path| !path.to_string_lossy().ends_with("incomplete"))
    );
}

#[test]
fn a_poisoned_cache_is_mended_or_else_named() {
    let hub = Hub::start(&[]);
    hub.assert_gives_the_right_text();
    hub.desk.write(
        &format!("cache/hub/models--lab--gpt2/snapshots/{COMMIT}/chat_template.jinja"),
        "Try again later.",
    );
    assert_has(&hub.run(1, &generate("lab/gpt2"), &[("HF_HUB_OFFLINE", "1")]).1, "damaged in the cache");
    hub.assert_gives_the_right_text();
}

#[test]
fn processes_that_want_one_file_wait_for_one_download() {
    let hub = Hub::start(&[("safetensors", Fault::Slow)]);
    let children =
        [(); 3].map(|()| hub.command(&generate("lab/gpt2")).stdout(Stdio::null()).spawn().unwrap());
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    assert_eq!(
        hub.server.lock().unwrap().downloads.iter().filter(|url| url.contains("safetensors")).count(),
        1
    );
}

#[test]
fn a_dry_run_fetches_all_that_an_offline_shard_needs() {
    let hub = Hub::start(&[]);
    hub.desk.write(
        "a.toml",
        "model = 'lab/gpt2'\njudge = 'lab/llama3'\nmax_tokens = 4\narm = [{name = 'a'}]\n\
         prompts = {file = 'hf://datasets/lab/prompts/chat.jsonl', chat = true, limit = 2}",
    );
    hub.run(0, "run a.toml --dry-run", &[]);
    hub.run(0, "run a.toml --shard 1/2", &[("HF_HUB_OFFLINE", "1")]);
}
