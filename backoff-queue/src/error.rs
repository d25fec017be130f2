//! The crate's error.

use std::fmt;

use crate::Pushed;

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
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    pushed: Vec<Pushed>,
    is_in_doubt: bool,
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
    /// The file is not one of our databases, or the server is too old or would lose jobs.
    Unsupported,
    /// A later release wrote the queue. It was left untouched.
    NewerFormat,
    /// Any other failure of the store.
    Other,
    /// An earlier release wrote the queue, and a store that was [opened as existing](crate::Store::open_existing)
    /// does not [upgrade](crate::Queue::upgrade) it to look at it. Nothing was changed.
    OlderFormat,
    /// The database is missing, as the SQLite file or the schema may be of a store that was [opened as existing](crate::Store::open_existing). Or
    /// a SQLite file has been deleted or replaced since it was opened.
    NotFound,
    /// A job's id is that of a job with another key. Neither it nor any job after it was stored.
    IdTaken,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How many jobs, from the first, [`push_many`](crate::Queue::push_many) had stored or found
    /// to be duplicates before it failed.
    pub fn accepted(&self) -> usize {
        self.pushed.len()
    }

    /// What became of each of those.
    pub fn pushed(&self) -> &[Pushed] {
        &self.pushed
    }

    /// Whether the call may have taken effect all the same, as when a reply was lost. Of a call that works in
    /// batches, this is about the one that failed.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt || matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Other)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), pushed: Vec::new(), is_in_doubt: false }
    }

    pub(crate) fn in_doubt(self) -> Self {
        Self { is_in_doubt: true, ..self }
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

    /// For a format that is not the present one.
    #[cfg(any(feature = "redis", feature = "sqlite"))]
    pub(crate) fn other_format(found: i64) -> Self {
        let message = format!(
            "the queue is in format {found}; run `backoff queue upgrade`, which stops older programs"
        );
        match found < crate::store::FORMAT {
            true => Self::new(ErrorKind::OlderFormat, message),
            false => Self::newer_format(found),
        }
    }

    pub(crate) fn unless_older_format(self) -> Result<(), Self> {
        if self.kind == ErrorKind::OlderFormat { Ok(()) } else { Err(self) }
    }

    pub(crate) fn id_taken(id: &str) -> Self {
        let message = format!(
            "the id {id:?} is that of a job with another key; make the key part of each id"
        );
        Self::new(ErrorKind::IdTaken, message)
    }

    /// For a thread that could not be started, or has panicked.
    pub(crate) fn no_thread(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, format!("the queue's thread is not running: {cause}"))
    }

    /// Says where the error arose.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn after_accepting(self, earlier: Vec<Pushed>) -> Self {
        Self { pushed: [earlier, self.pushed].concat(), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if self.is_in_doubt {
            f.write_str("; the call may have taken effect all the same")?;
        }
        match self.accepted() {
            0 => Ok(()),
            accepted => write!(f, " (the first {accepted} jobs were accepted)"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind)
            .field("message", &self.to_string())
            .finish()
    }
}

impl std::error::Error for Error {}
