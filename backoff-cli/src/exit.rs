//! How a command ends: 0 on success, 1 on a failure or finding, 2 on bad usage.

use std::process::ExitCode;

use crate::output::{self, Level};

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

    /// Prints the message now, and stops with `status` in place of its own.
    pub(crate) fn with_status(self, status: u8) -> Self {
        report(Err(self));
        Self::Status(status)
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

pub(crate) fn report(outcome: Outcome) -> ExitCode {
    let (message, code) = match outcome {
        Ok(()) | Err(Stop::ClosedPipe) => return ExitCode::SUCCESS,
        Err(Stop::Status(status)) => return ExitCode::from(status),
        Err(Stop::Failure(message)) => (message, 1),
        Err(Stop::Usage(message)) => (message, 2),
    };
    output::tell(Level::Error, &message);
    ExitCode::from(code)
}
