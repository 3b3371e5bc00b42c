//! Requests to the Hub for one file, with time-outs and retries.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::blocking::Response;
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode, Url};
use unloop_core::{Error, failure, mistake};

use super::digest::has_digest;
use super::{home, is_safe_path};
use crate::environment::{seconds, variable};
use crate::network::root_cause;

/// How long the Hub may send nothing, unless `UNLOOP_HUB_TIMEOUT` says otherwise.
const READ_TIMEOUT: Duration = Duration::from_secs(45);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pauses before each new attempt, unless the Hub names its own.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MOST_REDIRECTS: usize = 10;

pub enum Fault {
    /// No connection could be made.
    Unreachable(String),
    /// Another attempt may succeed.
    Transient {
        cause: String,
        retry_after: Option<Duration>,
        is_timeout: bool,
    },
    Permanent(Error),
}

impl Fault {
    fn transient(cause: String) -> Self {
        Self::Transient { cause, retry_after: None, is_timeout: false }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let cause = root_cause(&error);
        if error.is_connect() {
            Self::Unreachable(format!("the Hub cannot be reached ({cause}); check the network"))
        } else {
            let cause = format!("the Hub stopped answering ({cause}); check the network");
            Self::Transient { cause, retry_after: None, is_timeout: error.is_timeout() }
        }
    }
}

/// What the Hub says of a file before it is fetched.
pub struct Listing {
    pub commit: String,
    pub etag: String,
    size: Option<u64>,
}

pub struct Client {
    url: Url,
    token: Option<String>,
    read_timeout: Duration,
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn with_retries<T>(mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    for (retries, usual_pause) in PAUSES.into_iter().enumerate() {
        let outcome = attempt();
        let Err(Fault::Transient { retry_after, is_timeout, .. }) = &outcome else { return outcome };
        let pause = retry_after.unwrap_or(usual_pause);
        // A time-out is slow to come, so it gets only a second chance.
        if pause > LONGEST_PAUSE || (*is_timeout && retries > 0) {
            return outcome;
        }
        std::thread::sleep(pause);
    }
    attempt()
}

impl Client {
    pub fn new<'a>(address: impl Iterator<Item = &'a str>) -> Result<Self, Fault> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".to_owned());
        let invalid =
            || Fault::Permanent(mistake!("HF_ENDPOINT is not an address like https://huggingface.co"));
        let mut url = Url::parse(&endpoint).map_err(|_| invalid())?;
        url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(address);

        let saved = || {
            let path = variable("HF_TOKEN_PATH").map_or_else(|| home().join("token"), PathBuf::from);
            std::fs::read_to_string(path).ok()
        };
        let token = variable("HF_TOKEN").or_else(saved).map(|token| token.trim().to_owned());
        let read_timeout = seconds("UNLOOP_HUB_TIMEOUT").map_err(Fault::Permanent)?.unwrap_or(READ_TIMEOUT);
        Ok(Self { url, token, read_timeout })
    }

    /// The time-out holds for each read. On a redirect to another host, the token is left out.
    fn send(&self, method: Method, redirects: Policy) -> Result<Response, Fault> {
        let client = reqwest::blocking::Client::builder()
            .user_agent(concat!("unloop/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT.min(self.read_timeout))
            .timeout(self.read_timeout)
            .redirect(redirects)
            .build()?;
        let mut request = client.request(method, self.url.clone()).header("accept-encoding", "identity");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        Ok(request.send()?)
    }

    /// `None` if the repository has no such file.
    pub fn list(&self) -> Result<Option<Listing>, Fault> {
        with_retries(|| {
            // A redirect to another host leads to the file's storage. The listing is in that redirect itself.
            let origin = self.url.origin();
            let redirects = Policy::custom(move |step| {
                let is_hub = step.url().origin() == origin && step.previous().len() < MOST_REDIRECTS;
                if is_hub { step.follow() } else { step.stop() }
            });
            let response = self.send(Method::HEAD, redirects)?;
            match (response.status(), header(&response, "x-error-code")) {
                (StatusCode::NOT_FOUND, None | Some("EntryNotFound")) => Ok(None),
                (status, _) if status.is_success() || status.is_redirection() => listing(&response).map(Some),
                _ => Err(refusal(&response)),
            }
        })
    }

    /// Fills `temporary` with the file, and checks its length and its digest.
    pub fn download(&self, name: &str, listing: &Listing, temporary: &Path) -> Result<(), Fault> {
        let unwritable = |error: std::io::Error| {
            Fault::Permanent(failure!("cannot write {}", temporary.display()).because(error))
        };
        with_retries(|| {
            let response = self.send(Method::GET, Policy::limited(MOST_REDIRECTS))?;
            if response.status() != StatusCode::OK {
                return Err(refusal(&response));
            }
            let bar = progress_bar(name, listing.size);
            let mut body =
                bar.wrap_read(response).take(listing.size.map_or(u64::MAX, |size| size.saturating_add(1)));
            let mut file = File::create(temporary).map_err(unwritable)?;
            let mut buffer = vec![0; 1 << 20];
            while let len @ 1.. = body.read(&mut buffer).map_err(broken_off)? {
                file.write_all(&buffer[..len]).map_err(unwritable)?;
            }
            let size = file.sync_all().and_then(|()| file.metadata()).map_err(unwritable)?.len();
            if listing.size.is_some_and(|listed| listed != size)
                || !has_digest(temporary, &listing.etag).map_err(unwritable)?
            {
                return Err(Fault::transient(
                    "what the Hub sent is not the file that it lists; try again later".to_owned(),
                ));
            }
            Ok(())
        })
    }
}

fn listing(response: &Response) -> Result<Listing, Fault> {
    let etag = header(response, "x-linked-etag").or(header(response, "etag"));
    let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
    let own_size = header(response, "content-length").filter(|_| response.status().is_success());
    let size = header(response, "x-linked-size").or(own_size).and_then(|size| size.parse().ok());
    // Both become the names of files.
    let name =
        |text: Option<&str>| text.filter(|text| is_safe_path(text) && !text.contains('/')).map(str::to_owned);
    match (name(header(response, "x-repo-commit")), name(etag)) {
        (Some(commit), Some(etag)) => Ok(Listing { commit, etag, size }),
        _ => Err(Fault::Permanent(failure!(
            "the answer did not come from the Hub; check HF_ENDPOINT and any proxy"
        ))),
    }
}

fn refusal(response: &Response) -> Fault {
    let status = response.status();
    match (status.as_u16(), header(response, "x-error-code")) {
        (_, Some("RevisionNotFound")) => Fault::Permanent(mistake!("the Hub has no such revision of it")),
        (401 | 403, _) | (_, Some("RepoNotFound" | "GatedRepo")) => Fault::Permanent(mistake!(
            "the Hub has nothing by this name that you may read; check the spelling, and if it is gated or private, set HF_TOKEN"
        )),
        (408 | 429 | 500.., _) => Fault::Transient {
            cause: format!("the Hub answered {status}; try again later"),
            retry_after: header(response, "retry-after").and_then(pause),
            is_timeout: false,
        },
        _ => Fault::Permanent(failure!("the Hub answered {status}")),
    }
}

/// `Retry-After` gives seconds or a date.
fn pause(retry_after: &str) -> Option<Duration> {
    if let Ok(seconds) = retry_after.trim().parse::<u64>() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(retry_after).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}

fn broken_off(error: std::io::Error) -> Fault {
    match error.downcast::<reqwest::Error>() {
        Ok(error) => error.into(),
        Err(error) => Fault::transient(format!("the download broke off ({error}); check the network")),
    }
}

fn progress_bar(name: &str, size: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
        .expect("a valid template");
    let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_message(name.to_owned()).with_finish(ProgressFinish::AndClear)
}
