//! HTTP to one server. The key goes to its URL alone: through no proxy, after no redirect, and into no message.

use std::io::{BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use unloop_core::{Error, Result, failure, mistake};

use crate::environment::{seconds, variable};
use crate::network::root_cause;

/// How long a server may send nothing, or stay down, unless `UNLOOP_SERVER_TIMEOUT` says otherwise.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_WHILE_BUSY: Duration = Duration::from_millis(500);
/// In bytes, of what a server says went wrong.
const LONGEST_MESSAGE: usize = 400;

pub enum Fault {
    /// No connection could be made.
    Unreachable(Error),
    /// The server is loading, or has too much to do.
    Busy(Error),
    /// The request broke off. Another attempt may succeed, unless the request is the cause.
    Broken(Error),
    Permanent(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (Fault::Unreachable(error) | Fault::Busy(error) | Fault::Broken(error) | Fault::Permanent(error)) =
            fault;
        error
    }
}

pub struct Endpoint {
    url: Url,
    client: Client,
    key: Option<String>,
    key_variable: &'static str,
    pub timeout: Duration,
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}", self.url.as_str().trim_end_matches('/'))
    }
}

impl Endpoint {
    pub fn new(url: Url, key_variable: &'static str) -> Result<Self> {
        let key = variable(key_variable).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let mut headers = HeaderMap::new();
        if let Some(key) = &key {
            let mut value = HeaderValue::from_str(&format!("Bearer {key}"))
                .map_err(|_| mistake!("{key_variable} has a character that no key can have"))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let timeout = seconds("UNLOOP_SERVER_TIMEOUT")?.unwrap_or(TIMEOUT);
        // The time-out holds for each read.
        let client = Client::builder()
            .default_headers(headers)
            .no_proxy()
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(timeout)
            .build()
            .map_err(|error| failure!("cannot set up HTTP").because(error))?;
        Ok(Self { url, client, key, key_variable, timeout })
    }

    /// Makes an attempt again for as long as the server is loading or busy.
    pub fn once_ready<T>(&self, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T> {
        let started = Instant::now();
        loop {
            match attempt() {
                Err(Fault::Busy(_)) if started.elapsed() < self.timeout => {
                    std::thread::sleep(PAUSE_WHILE_BUSY)
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Fault> {
        self.parse(&self.body(self.send(path, self.client.get(format!("{}{path}", self.url)))?)?)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, Fault> {
        self.parse(&self.body(self.send_json(path, body)?)?)
    }

    /// Posts, and gives `on_event` each server-sent event until it returns false or the server says it is done.
    pub fn stream<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
        mut on_event: impl FnMut(T) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        for line in BufReader::new(self.send_json(path, body)?).split(b'\n') {
            let line = line.map_err(|error| self.broken(&root_cause(&error)))?;
            let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { continue };
            if data == b"[DONE]" {
                return Ok(());
            }
            if data.starts_with(b"{\"error\"") {
                let code = self.parse::<Value>(data)?["error"]["code"].as_u64();
                let status = code.and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
                return Err(self.refusal(path, status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), data));
            }
            if !on_event(self.parse(data)?)? {
                return Ok(());
            }
        }
        Err(self.broken("the stream ended early"))
    }

    fn send_json(&self, path: &str, body: &Value) -> Result<Response, Fault> {
        let request = self.client.post(format!("{}{path}", self.url));
        self.send(path, request.header(CONTENT_TYPE, "application/json").body(body.to_string()))
    }

    fn send(&self, path: &str, request: RequestBuilder) -> Result<Response, Fault> {
        let response = request.send().map_err(|error| {
            if error.is_connect() {
                Fault::Unreachable(failure!(
                    "{self} cannot be reached ({}); is it running?",
                    root_cause(&error)
                ))
            } else {
                self.broken(&root_cause(&error))
            }
        })?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(self.refusal(path, status, &self.body(response).unwrap_or_default())),
        }
    }

    fn body(&self, mut response: Response) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        response.read_to_end(&mut body).map_err(|error| self.broken(&root_cause(&error)))?;
        Ok(body)
    }

    fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T, Fault> {
        serde_json::from_slice(json).map_err(|error| {
            if error.is_eof() {
                self.broken("its answer was cut short")
            } else {
                self.unexpected(&error.to_string())
            }
        })
    }

    /// For an answer that is not as its API says.
    pub fn unexpected(&self, detail: &str) -> Fault {
        let detail = self.quoted(detail);
        Fault::Permanent(mistake!(
            "{self} does not answer as this kind of server does ({detail}); check the URL"
        ))
    }

    fn broken(&self, cause: &str) -> Fault {
        Fault::Broken(failure!("{self} stopped answering ({cause})"))
    }

    fn refusal(&self, path: &str, status: StatusCode, body: &[u8]) -> Fault {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let message =
            self.quoted(json["error"]["message"].as_str().unwrap_or(&String::from_utf8_lossy(body)));
        match status.as_u16() {
            401 | 403 if self.key.is_none() => {
                Fault::Permanent(mistake!("{self} wants a key; set {}", self.key_variable))
            }
            401 | 403 => Fault::Permanent(mistake!("{self} refuses the key in {}", self.key_variable)),
            300..=399 => {
                Fault::Permanent(mistake!("{self} redirects elsewhere; give the URL of the server itself"))
            }
            404 | 405 => self.unexpected(&format!("/{path}: {status}")),
            429 | 502..=504 => Fault::Busy(failure!("{self} is not ready ({status}): {message}")),
            408 | 500.. => Fault::Broken(failure!("{self} failed ({status}): {message}")),
            _ => Fault::Permanent(mistake!("{self} refuses the request ({status}): {message}")),
        }
    }

    /// A server's own words, which may repeat the key.
    fn quoted(&self, text: &str) -> String {
        let text = self.key.as_ref().map_or(text.to_owned(), |key| text.replace(key, "[key]"));
        text[..text.floor_char_boundary(LONGEST_MESSAGE)].trim().to_owned()
    }
}
