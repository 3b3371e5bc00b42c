//! What goes wrong over HTTP, on a mock of vLLM whose model counts upwards.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use unloop::Vocabulary;

use crate::support::{Desk, ROOT, assert_has, ended, files_under};

const KEY: &str = "sk-a-very-secret-key";

/// What the next request for a text does instead of succeeding.
#[derive(Clone)]
enum Fault {
    Status(&'static str),
    Redirect(String),
    /// After three tokens.
    Drop,
    Stall,
    ErrorEvent,
    /// It drops the stream, and serves another model from then on.
    Swap,
}

#[derive(Default)]
struct State {
    /// Last first.
    faults: Vec<Fault>,
    is_swapped: bool,
    /// The head of each request.
    heads: Vec<String>,
    texts: usize,
}

struct Mock {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    fn new(tokenizer: &str, faults: &[Fault]) -> Self {
        let vocabulary = unloop::models::outline(&format!("{ROOT}/tests/models/{tokenizer}")).unwrap().0;
        let faults = faults.iter().rev().cloned().collect();
        let state = Arc::new(Mutex::new(State { faults, ..State::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, vocabulary) = (state.clone(), vocabulary.clone());
                std::thread::spawn(move || answer(stream, &state, &vocabulary));
            }
        });
        mock
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>, vocabulary: &Vocabulary) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body: Value = serde_json::from_reader(reader.take(len.unwrap_or(0))).unwrap_or_default();
    let mut reply = |status: &str, body: Value| {
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}\n\n")
    };

    let mut state = state.lock().unwrap();
    state.heads.push(head.join("\n"));
    match head[0].split(' ').nth(1).unwrap() {
        "/v1/models" => {
            let root =
                if state.is_swapped { "other".to_owned() } else { format!("{ROOT}/tests/models/llama") };
            return reply("200 OK", json!({"data": [{"id": "counter", "root": root, "max_model_len": 300}]}));
        }
        "/tokenize" => {
            let tokens = vocabulary.tokenizer().encode(body["prompt"].as_str().unwrap()).unwrap();
            return reply("200 OK", json!({"tokens": tokens}));
        }
        "/v1/completions" => {}
        _ => return reply("404 Not Found", json!({})),
    }

    let forced = body["logit_bias"].as_object().and_then(|biases| biases.keys().next()?.parse::<u64>().ok());
    let fault = if forced.is_none() { state.faults.pop() } else { None };
    state.texts += usize::from(forced.is_none());
    state.is_swapped |= matches!(fault, Some(Fault::Swap));
    drop(state);
    match &fault {
        Some(Fault::Status(status)) => return reply(status, json!({"error": {"message": head.join(" ")}})),
        Some(Fault::Redirect(url)) => {
            return reply(&format!("307 Moved\r\nlocation: {url}/v1/completions"), json!({}));
        }
        _ => reply("200 OK", Value::Null)?,
    }
    let last = body["prompt"].as_array().unwrap().last().unwrap().as_u64().unwrap();
    for index in 0..body["max_tokens"].as_u64().unwrap() {
        match fault.as_ref().filter(|_| index == 3) {
            Some(Fault::Stall) => std::thread::sleep(Duration::from_secs(30)),
            Some(Fault::ErrorEvent) => return writeln!(stream, "data: {}", json!({"error": {"code": 500}})),
            Some(_) => return write!(stream, "data: {{\"choi"),
            None => {}
        }
        let logprobs =
            json!({"token_logprobs": [-9.0], "top_logprobs": [{"token_id:5": -0.5, "token_id:6": -2.0}]});
        let token = forced.unwrap_or(2 + (last + index) % 200);
        write!(
            stream,
            ": ping\n\ndata: {}\n\n",
            json!({"choices": [{"token_ids": [token], "logprobs": logprobs}]})
        )?;
    }
    write!(stream, "data: [DONE]\n\n")
}

fn desk(model: &str) -> Desk {
    let desk = Desk::new();
    let prompts = "[prompts]\nfile = '$ROOT/datasets/stories.jsonl'\nlimit = 4";
    desk.write("a.toml", &format!("model = '{model}'\nmax_tokens = 10\n{prompts}\n[[arm]]\nname = 'plain'"));
    desk
}

#[track_caller]
fn run(desk: &Desk, status: i32) -> String {
    let mut command = desk.command("run a.toml --out run");
    command.env("VLLM_API_KEY", KEY).env("UNLOOP_SERVER_TIMEOUT", "1");
    let (out, log) = ended(status, command.output().unwrap());
    out + &log
}

/// The first token of each request follows from the prompt, and each of the others from the one before.
fn assert_whole(desk: &Desk) {
    let records = desk.records("run");
    assert_eq!(records.len(), 4);
    for record in records {
        let tokens: Vec<u64> = serde_json::from_value(record["tokens"].clone()).unwrap();
        let counts = |pair: &[u64]| [2 + (pair[0] - 1) % 200, 2 + pair[0] % 200].contains(&pair[1]);
        assert!(tokens.len() == 10 && tokens.windows(2).all(counts), "{tokens:?}");
    }
}

#[test]
fn overload_silence_and_dropped_streams_cost_no_token() {
    use Fault::{Drop, ErrorEvent, Stall, Status};
    let faults = [Status("503 Busy"), Drop, Status("429 Slow"), ErrorEvent, Status("500 Oops"), Stall, Drop];
    let mock = Mock::new("llama", &faults);
    let desk = desk(&format!("vllm:{}", mock.url));
    run(&desk, 0);
    assert_whole(&desk);
    assert_eq!(mock.state.lock().unwrap().texts, 4 + faults.len());
}

#[test]
fn a_server_that_stays_down_fails_the_run_and_the_next_run_may_use_another_address() {
    let mock = Mock::new("llama", &vec![Fault::Status("503 Busy"); 1000]);
    mock.state.lock().unwrap().faults.push(Fault::Status("200 OK\r\n\r\ndata: [DONE]"));
    let desk = desk(&format!("vllm:{}", mock.url));
    assert_has(&run(&desk, 1), "every generation failed");
    desk.edit("a.toml", &mock.url, &Mock::new("llama", &[]).url);
    run(&desk, 0);
    assert_whole(&desk);
    let url = desk.read("a.toml").split('\'').nth(1).unwrap().to_owned();
    desk.edit("a.toml", &url, &format!("vllm:{}", mock.url));
    assert_has(&run(&desk, 0), "4 reused, 0 to make");
}

#[test]
fn several_servers_share_a_run_and_one_takes_over_from_another() {
    let mocks = [Mock::new("llama", &vec![Fault::Status("503 Busy"); 1000]), Mock::new("llama", &[])];
    let desk = desk(&format!("vllm:{},{}", mocks[0].url, mocks[1].url));
    run(&desk, 0);
    assert_whole(&desk);
    assert!(mocks[0].state.lock().unwrap().texts > 0);

    desk.edit("a.toml", "model = 'vllm", "model = ['vllm").edit("a.toml", ",http", "', 'vllm:http");
    desk.edit("a.toml", "'\nmax_tokens", "']\nmax_tokens");
    assert_has(&run(&desk, 2), "call their models the same");
}

#[test]
fn another_tokenizer_or_another_model_after_a_restart_is_refused() {
    let mock = Mock::new("gemma3", &[]);
    assert_has(&run(&desk(&format!("vllm:{}", mock.url)), 2), "has another tokenizer");
    assert_eq!(mock.state.lock().unwrap().texts, 0);

    let mock = Mock::new("llama", &[Fault::Swap]);
    let desk = desk(&format!("vllm:{}", mock.url));
    desk.edit("a.toml", "limit = 4", "limit = 1");
    assert_has(&run(&desk, 1), "came back with another model");
}

#[test]
fn the_key_goes_to_the_url_given_and_nowhere_else() {
    let elsewhere = Mock::new("llama", &[]);
    let mock = Mock::new("llama", &[Fault::Status("400 Echo"), Fault::Redirect(elsewhere.url.clone())]);
    let desk = desk(&format!("vllm:{}", mock.url));
    let mut command = desk.command("run a.toml --out run");
    command
        .env("VLLM_API_KEY", KEY)
        .env("http_proxy", &elsewhere.url)
        .env("no_proxy", "")
        .env("NO_PROXY", "");
    let (out, log) = ended(1, command.output().unwrap());
    assert_has(&log, "2 generations failed");
    assert_has(&desk.read("run/generations.jsonl"), "Bearer [key]");

    let files = files_under(&desk.path("run"))
        .into_values()
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(files.chain([out, log]).all(|text| !text.contains(KEY)));
    assert!(mock.state.lock().unwrap().heads.iter().all(|head| head.contains(KEY)));
    assert_eq!(elsewhere.state.lock().unwrap().heads, [""; 0]);

    for url in [mock.url.replace("//", &format!("//me:{KEY}@")), format!("{}?key={KEY}", mock.url)] {
        let log = run(&self::desk(&format!("vllm:{url}")), 2);
        assert!(log.contains("VLLM_API_KEY") && !log.contains(KEY), "{log}");
    }
}

#[test]
fn a_folder_with_a_tokenizer_alone_will_do_and_a_server_is_no_judge() {
    let mock = Mock::new("llama", &[]);
    let desk = desk(&format!("vllm:{}/v1#tokenizer", mock.url));
    desk.copy("tests/models/llama", "tokenizer");
    for file in ["config.json", "generation_config.json", "model.safetensors"] {
        std::fs::remove_file(desk.path("tokenizer").join(file)).unwrap();
    }
    run(&desk, 0);
    desk.edit("a.toml", "max_tokens", &format!("judge = 'vllm:{}'\nmax_tokens", mock.url));
    assert_has(&run(&desk, 2), "cannot be the judge");
}
