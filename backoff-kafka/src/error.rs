//! The crate's error.

use std::fmt;

/// Why a consumer, a listing or a redrive stopped. No offset was committed past a record that was not finished.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or option is malformed, or would lose records.
    InvalidInput,
    /// The brokers could not be reached for a listing or a redrive, or for the last commit at
    /// shutdown, so that some records will be handled again.
    Unavailable,
    /// The broker refused the credentials, or access to the group or a topic.
    Denied,
    /// A record was given up, and there is nowhere to put its dead letter.
    NoDeadLetter,
    /// A later release wrote the group's commit metadata. It was left untouched.
    NewerFormat,
    /// Any other failure, such as records that this build cannot decompress.
    Other,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
