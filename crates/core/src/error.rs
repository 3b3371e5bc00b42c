/// What went wrong, sorted by who can put it right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A mistake in what the user gave us.
    #[error("{0}")]
    Input(String),
    /// Anything else: the network, the disk, a model.
    #[error("{0}")]
    Failure(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Says where the error arose, and keeps its kind.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Input(message) => Self::Input(format!("{place}: {message}")),
            Self::Failure(message) => Self::Failure(format!("{place}: {message}")),
        }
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
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::mistake!($($message)*).into()),
        }
    };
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
