//! The ways in which a message can fail.

use std::fmt::{self, Display};

/// Why an attempt at a message failed, as a consumer's `on_retry` and `on_give_up` are told it.
///
/// ```
/// use backoff_core::HandlerError;
///
/// assert_eq!(HandlerError::Returned("busy").to_string(), "busy");
/// assert_eq!(HandlerError::<&str>::TimedOut.to_string(), "the attempt timed out");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HandlerError<E> {
    /// The handler returned this error.
    Returned(E),
    /// The handler panicked, with this message.
    Panicked(String),
    /// The handler ran past the policy's `timeout`, and was cancelled.
    TimedOut,
    /// The payload is not of the handler's type, as this text explains. The handler did not run.
    Undecodable(String),
    /// Several workers in turn were lost while they held the message.
    WorkerLost,
}

impl<E: Display> Display for HandlerError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned(error) => error.fmt(f),
            Self::Panicked(message) => write!(f, "the handler panicked: {message}"),
            Self::TimedOut => crate::call::TimedOut.fmt(f),
            Self::Undecodable(why) => write!(f, "the payload cannot be decoded: {why}"),
            Self::WorkerLost => f.write_str("each worker that took the message was lost"),
        }
    }
}

impl<E: Display + fmt::Debug> std::error::Error for HandlerError<E> {}
