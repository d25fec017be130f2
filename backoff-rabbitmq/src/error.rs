//! The crate's error.

use std::{fmt, io};

use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};

/// Why a consumer stopped. Every message that was not finished is still in the broker.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The URL or an option is malformed, the queue did not exist at the start, or a queue with
    /// other settings has a delay queue's name.
    InvalidInput,
    /// The broker could not be reached at shutdown, so some messages will be handled again.
    Unavailable,
    /// The broker refused the credentials, or access to the virtual host or a queue.
    Denied,
    /// A message was given up, and there is nowhere to put its dead letter.
    NoDeadLetter,
    /// A later release wrote a message's retry state. The message was left untouched.
    NewerFormat,
    /// Any other failure, such as a message whose headers leave no room for ours.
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

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn of_client(error: lapin::Error) -> Self {
        use {AMQPErrorKind::*, lapin::ErrorKind::*};
        let kind = match error.kind() {
            ProtocolError(refusal) => match refusal.kind() {
                Soft(AMQPSoftError::ACCESSREFUSED) | Hard(AMQPHardError::NOTALLOWED) => {
                    ErrorKind::Denied
                }
                _ => ErrorKind::Unavailable,
            },
            // Such as `amqps://` in a build with no TLS.
            IOError(io) if io.kind() == io::ErrorKind::Unsupported => ErrorKind::InvalidInput,
            InvalidProtocolVersion(_) | SerialisationError(_) => ErrorKind::Other,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, error)
    }

    pub(crate) fn during(self, doing: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{doing}: {self}"))
    }

    /// Whether trying again might help.
    pub(crate) fn may_pass(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }
}

/// The broker's explanation, if it closed a channel with this `code`.
pub(crate) fn refusal(error: &lapin::Error, code: AMQPSoftError) -> Option<&str> {
    let lapin::ErrorKind::ProtocolError(error) = error.kind() else { return None };
    (*error.kind() == AMQPErrorKind::Soft(code)).then(|| error.get_message().as_str())
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
