//! Sorts PostgreSQL's errors into our kinds.

use crate::{Error, ErrorKind};

/// Keeps the driver's types out of our public `From` impls.
pub(super) enum Failed {
    /// Another connection has held the queue's lock for too long.
    Locked,
    /// The server has not answered in time.
    Silent,
    /// The server's prepared statements are not the connection's.
    Pooled(Error),
    Other(Error),
}

impl Failed {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::Other(Error::new(kind, message))
    }

    pub(super) fn damaged() -> Self {
        Self::new(ErrorKind::Other, "the schema `backoff` is damaged")
    }

    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Locked => {
                Error::new(ErrorKind::Unavailable, "the queue is locked by another connection")
            }
            Self::Silent => Error::new(ErrorKind::Unavailable, "no reply in time"),
            Self::Pooled(error) | Self::Other(error) => error,
        }
    }
}

impl From<tokio_postgres::Error> for Failed {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            let message = format!("{error}{}", cause.unwrap_or_default());
            let kind = if message.contains("password missing") {
                ErrorKind::Denied
            } else {
                ErrorKind::Unavailable
            };
            return Self::new(kind, message);
        };
        let (code, message) =
            (refusal.code().code(), refusal.message().replace(char::is_control, " "));
        let (kind, advice) = match (code, &code[..2]) {
            ("55P03", _) => return Self::Locked,
            ("26000" | "42P05", _) => {
                return Self::Pooled(Error::new(ErrorKind::Unavailable, message));
            }
            // PgBouncer has this one code for everything.
            ("08P01", _) if message.contains("startup parameter") => (ErrorKind::Unsupported, ""),
            ("08P01", _) if message.contains("authentication failed") => (ErrorKind::Denied, ""),
            ("08P01", _) if message.contains("no such database") => (ErrorKind::NotFound, ""),
            (_, "28") => (ErrorKind::Denied, ""),
            ("42501", _) => (
                ErrorKind::Denied,
                "; the role needs `USAGE ON SCHEMA backoff`, and `SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA backoff`",
            ),
            ("3D000", _) => (ErrorKind::NotFound, ""),
            ("3F000" | "42P01", _) => {
                (ErrorKind::NotFound, "; the schema `backoff` has been dropped or changed")
            }
            ("53100", _) => (ErrorKind::Full, ""),
            // The server is starting, stopping, crowded or no longer the primary, or has ended our transaction.
            ("25006" | "25P03" | "25P04", _) | (_, "08" | "40" | "53" | "57") => {
                (ErrorKind::Unavailable, "")
            }
            _ => (ErrorKind::Other, ""),
        };
        Self::new(kind, message + advice)
    }
}
