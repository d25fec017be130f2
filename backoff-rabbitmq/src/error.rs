//! The crate's error.

use std::{fmt, io};

use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};

/// Why a consumer, a listing or a redrive stopped. Every message that was not finished is still in the broker.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The URL or an option is malformed, the queue is a stream or did not exist at the start, or
    /// a queue with other settings has a delay queue's name.
    InvalidInput,
    /// The broker could not be reached for a listing or a redrive, or at shutdown, so that some
    /// messages will be handled again.
    Unavailable,
    /// The broker refused the credentials, or access to the virtual host or a queue.
    Denied,
    /// A message was given up, and there is nowhere to put its dead letter.
    NoDeadLetter,
    /// A later release wrote a message's retry state. The message stays in its queue, with that state.
    NewerFormat,
    /// Any other failure, such as a message whose headers leave no room for ours.
    Other,
    /// The queue holds a message that lapin cannot read. It must be removed with another client.
    Unreadable,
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

    pub(crate) fn unreadable() -> Self {
        let failure = "lapin cannot read a message near the front: its routing key, a \
                       header's name or a text property is not UTF-8, or its headers pass \
                       `frame_max`; remove it with another client, such as the management page's \
                       \"Get messages\", before trying again, since each try spends a delivery of \
                       it and of the messages near it";
        Self::new(ErrorKind::Unreadable, failure)
    }

    pub(crate) fn of_client(error: lapin::Error) -> Self {
        use {AMQPErrorKind::*, lapin::ErrorKind::*};
        let kind = match error.kind() {
            _ if limit(&error).is_some() => ErrorKind::Unavailable,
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

/// A way of losing a connection that would repeat, if the next did nothing about it.
#[derive(Clone, Copy)]
pub(crate) enum Setback {
    Unreadable,
    ChannelLimit,
}

impl Setback {
    pub(crate) fn of(error: &lapin::Error) -> Option<Self> {
        let too_large = AMQPErrorKind::Hard(AMQPHardError::FRAMEERROR);
        match error.kind() {
            lapin::ErrorKind::ParsingError(_) => Some(Self::Unreadable),
            lapin::ErrorKind::ProtocolError(error) if *error.kind() == too_large => {
                Some(Self::Unreadable)
            }
            _ => limit(error).filter(|why| why.contains("channel")).map(|_| Self::ChannelLimit),
        }
    }
}

/// The broker's explanation, if it is at a limit of connections, channels or queues. Its codes are
/// those of a refusal for good, so only the words tell them apart.
pub(crate) fn limit(error: &lapin::Error) -> Option<&str> {
    use AMQPErrorKind::{Hard, Soft};
    let lapin::ErrorKind::ProtocolError(error) = error.kind() else { return None };
    let why = error.get_message().as_str();
    let has_the_code = matches!(
        error.kind(),
        Hard(AMQPHardError::NOTALLOWED) | Soft(AMQPSoftError::PRECONDITIONFAILED)
    );
    (has_the_code && [") is reached", " has reached the "].iter().any(|words| why.contains(words)))
        .then_some(why)
}

/// The broker's explanation, if it closed a channel with this `code`.
pub(crate) fn refusal(error: &lapin::Error, code: AMQPSoftError) -> Option<&str> {
    let lapin::ErrorKind::ProtocolError(error) = error.kind() else { return None };
    (*error.kind() == AMQPErrorKind::Soft(code)).then(|| error.get_message().as_str())
}

/// The broker's words, if it has no such queue. The same code also says that a queue's node is down.
pub(crate) fn missing_queue(error: &lapin::Error) -> Option<&str> {
    refusal(error, AMQPSoftError::NOTFOUND).filter(|why| why.contains("no queue"))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
