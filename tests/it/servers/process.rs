//! A server that a test starts on loopback, and an experiment that runs on it and on our own back end.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::Desk;

pub struct Process {
    command: Command,
    child: Child,
    port: u16,
}

impl Process {
    /// The command is given `--port`.
    pub fn start(mut command: Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        command.args(["--port", &port.to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command.spawn().expect("the server is not installed; see `just test-servers`");
        let mut process = Self { command, child, port };
        let started = Instant::now();
        while !process.is_healthy().unwrap_or(false) {
            assert!(process.child.try_wait().unwrap().is_none(), "{:?} ended", process.command);
            assert!(started.elapsed() < Duration::from_secs(300), "{:?} did not start", process.command);
            std::thread::sleep(Duration::from_millis(100));
        }
        process
    }

    fn is_healthy(&self) -> std::io::Result<bool> {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.port))?, String::new());
        stream.write_all(b"GET /health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
        stream.read_to_string(&mut reply)?;
        Ok(reply.starts_with("HTTP/1.1 200"))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn restart(&mut self) {
        self.child = self.command.spawn().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// An experiment with no model, whose arms are named for their strategies, or else `plain`.
pub fn experiment(settings: &str, prompts: &[&str], arms: &[&[&str]]) -> Desk {
    let arm = |chain: &&[&str]| {
        let name = if chain.is_empty() { "plain".to_owned() } else { chain.join(" ") };
        format!("[[arm]]\nname = {name:?}\nstrategies = {chain:?}\n")
    };
    let arms: String = arms.iter().map(arm).collect();
    let desk = Desk::new();
    desk.write("prompts.json", &Value::from(prompts).to_string());
    desk.write("a.toml", &format!("precision = 'f32'\n{settings}\n[prompts]\nfile = 'prompts.json'\n{arms}"));
    desk
}

/// The records of two run folders have the same tokens, rewinds and costs.
#[track_caller]
pub fn assert_same_texts(desk: &Desk, ours: &str, theirs: &str) {
    let [ours, theirs] = [ours, theirs].map(|run| desk.records(run));
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        for field in ["text", "tokens", "rewinds", "finish", "drawn", "mid_word_edits"] {
            assert_eq!(ours[field], theirs[field], "{field} of {} for {}", ours["arm"], ours["prompt"]);
        }
    }
}
