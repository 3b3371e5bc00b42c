//! What can go wrong, and how it is told.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// What went wrong. It prints as one line, causes included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// A mistake in what the user gave us.
    Input(String),
    /// Anything else: the network, the disk, a model.
    Failure(String),
    /// A chat was given to a model that has no format for one.
    NoChatTemplate,
    /// One job alone could outgrow the memory that is set aside for caches.
    OverBudget {
        /// The most tokens that one of its texts can reach.
        tokens: usize,
        /// How many texts it grows at once.
        width: usize,
        /// What they could come to need.
        bytes: usize,
    },
    /// A server cannot do this exactly, for this reason.
    Unservable(String),
    /// A strategy, cut, repair or search panicked, with this message.
    Panic(String),
    /// The user asked for the work to stop.
    Interrupted,
    /// Another error, and where it arose.
    Within(String, Box<Error>),
    /// Another error, and the library's or the system's that led to it.
    Because(Box<Error>, Arc<dyn std::error::Error + Send + Sync>),
}

/// A result whose error is unloop's by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Says where the error arose.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self::Within(place.to_string(), Box::new(self))
    }

    /// Keeps the error that led to this one, as its [`source`](std::error::Error::source).
    pub fn because(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Because(Box::new(self), source.into().into())
    }

    /// The error itself, without its places and sources: the one to match on.
    pub fn kind(&self) -> &Self {
        match self {
            Self::Within(_, error) | Self::Because(error, _) => error.kind(),
            error => error,
        }
    }

    /// Fails the text that is being written, from inside a part's hook, which cannot return an error.
    pub fn fail_text(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }

    /// Runs `work`, and returns as an error any panic in it, or any call of [`Self::fail_text`].
    pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            let own = panic.downcast_ref::<Self>().cloned();
            own.unwrap_or_else(|| Self::Panic(message.unwrap_or("no message").to_owned()))
        })
    }

    /// Whether the user can put it right by changing what they gave us.
    pub fn is_mistake(&self) -> bool {
        matches!(
            self.kind(),
            Self::Input(_) | Self::NoChatTemplate | Self::OverBudget { .. } | Self::Unservable(_)
        )
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Input(message) | Self::Failure(message) => write!(out, "{message}"),
            Self::NoChatTemplate => {
                write!(out, "this model has no chat template; use an instruct model, or a plain prompt")
            }
            Self::OverBudget { tokens, width, bytes } => {
                let megabytes = bytes.div_ceil(1_000_000);
                if *width == 1 {
                    write!(out, "one text of {tokens} tokens needs {megabytes} MB of KV cache; ")?;
                    write!(out, "raise --kv-memory or lower max_tokens")
                } else {
                    write!(
                        out,
                        "a search of {width} texts of {tokens} tokens needs {megabytes} MB of KV cache; "
                    )?;
                    write!(out, "raise --kv-memory, lower max_tokens, or search fewer texts at once")
                }
            }
            Self::Unservable(reason) => write!(out, "a server cannot do this exactly: {reason}"),
            Self::Panic(message) => write!(out, "a strategy panicked: {message}"),
            Self::Interrupted => write!(out, "interrupted"),
            Self::Within(place, error) => write!(out, "{place}: {error}"),
            Self::Because(error, source) => write!(out, "{error}: {source}"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Within(_, error) => error.source(),
            Self::Because(_, source) => Some(&**source),
            _ => None,
        }
    }
}

/// Two errors are equal if they say the same, and blame the same party.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.is_mistake() == other.is_mistake() && self.to_string() == other.to_string()
    }
}

/// Formats an [`Error::Input`].
#[macro_export]
macro_rules! mistake {
    ($($message:tt)*) => { $crate::Error::Input(format!($($message)*)) };
}

/// Formats an [`Error::Failure`].
#[macro_export]
macro_rules! failure {
    ($($message:tt)*) => { $crate::Error::Failure(format!($($message)*)) };
}

/// Returns an [`Error::Input`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::mistake!($($message)*).into());
        }
    }};
}

/// The remedy for an unknown name: the closest known one, or else all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |name: &str| strsim::damerau_levenshtein(&unknown.to_lowercase(), &name.to_lowercase());
    match known.iter().min_by_key(|name| distance(name)) {
        Some(name) if distance(name) <= name.len().div_ceil(4) => format!("did you mean `{name}`?"),
        Some(_) => format!("choose from {}", known.join(", ")),
        None => "there are none".to_owned(),
    }
}

#[test]
fn an_error_keeps_its_kind_and_its_source_wherever_it_is_passed() {
    use std::error::Error as _;
    let missing = std::io::Error::new(std::io::ErrorKind::NotFound, "no such file");
    let error = mistake!("cannot read a.txt").because(missing).within("arm `x`");
    assert_eq!(error.to_string(), "arm `x`: cannot read a.txt: no such file");
    assert!(error.is_mistake() && error.source().unwrap().is::<std::io::Error>());
    assert!(matches!(Error::NoChatTemplate.within("the judge").kind(), Error::NoChatTemplate));
}
