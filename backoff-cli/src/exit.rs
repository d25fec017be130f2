//! How a command ends: 0 on success, 1 on a failure or finding, 2 on bad usage.

pub(crate) type Outcome<T = ()> = Result<T, Stop>;

/// Why a command stops short.
#[derive(Debug)]
pub(crate) enum Stop {
    Failure(String),
    Usage(String),
    /// Whoever read the output has had enough, which is no fault.
    ClosedPipe,
    /// With a status that is not ours to choose. Whatever there was to say has been said.
    Status(u8),
}

impl Stop {
    /// Adds a line to the message.
    pub(crate) fn note(self, note: &str) -> Self {
        match self {
            Self::Failure(message) => Self::Failure(format!("{message}\n{note}")),
            Self::Usage(message) => Self::Usage(format!("{message}\n{note}")),
            Self::ClosedPipe | Self::Status(_) => self,
        }
    }
}

impl From<backoff_queue::Error> for Stop {
    fn from(error: backoff_queue::Error) -> Self {
        match error.kind() {
            backoff_queue::ErrorKind::InvalidInput => Self::Usage(error.to_string()),
            _ => Self::Failure(error.to_string()),
        }
    }
}

impl From<backoff_config::Error> for Stop {
    fn from(error: backoff_config::Error) -> Self {
        Self::Failure(error.to_string())
    }
}
