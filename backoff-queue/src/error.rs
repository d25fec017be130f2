//! The crate's error.

use std::fmt;

/// Why a call to a queue failed. Its text never holds a password.
///
/// ```
/// use backoff_queue::{ErrorKind, Queue};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let error = Queue::<u32>::open("jobs.db", "mail").await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidInput);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    accepted: usize,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, name, id, key, payload or option is malformed or past a limit. Nothing was stored.
    InvalidInput,
    /// The store cannot be reached, or stayed locked. The call may or may not have taken effect.
    Unavailable,
    /// The store refused the credentials, or the permission.
    Denied,
    /// The disk is full, Redis cannot save, or Redis is at its `maxmemory`. In the last case,
    /// workers can still drain the queue.
    Full,
    /// The file is not one of our databases, or the server is too old.
    Unsupported,
    /// A later release wrote the queue. It was left untouched.
    NewerFormat,
    /// Any other failure of the store.
    Other,
    /// The queue is in a format that lacks what was asked for, and must first be
    /// [upgraded](crate::Queue::upgrade). Nothing was changed.
    OlderFormat,
    /// The SQLite file of a store that was [opened as existing](crate::Store::open_existing) is missing.
    NotFound,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How many jobs, from the first, [`push_many`](crate::Queue::push_many) had stored or found
    /// to be duplicates before it failed.
    pub fn accepted(&self) -> usize {
        self.accepted
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), accepted: 0 }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn newer_format(found: impl fmt::Display) -> Self {
        let message = format!(
            "the queue is in format {found}, and this release reads up to format {}; upgrade this \
             program",
            crate::store::FORMAT,
        );
        Self::new(ErrorKind::NewerFormat, message)
    }

    pub(crate) fn older_format() -> Self {
        let message = "the queue is in format 1, which has no keys, breakers, pauses, history or kept \
            jobs; once all its workers and producers run this release, run `backoff queue upgrade`";
        Self::new(ErrorKind::OlderFormat, message)
    }

    /// For a thread that could not be started, or has panicked.
    pub(crate) fn no_thread(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, format!("the queue's thread is not running: {cause}"))
    }

    /// Says where the error arose.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn after_accepting(self, accepted: usize) -> Self {
        Self { accepted, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match self.accepted {
            0 => Ok(()),
            accepted => write!(f, " (the first {accepted} jobs were accepted)"),
        }
    }
}

impl std::error::Error for Error {}
