//! The kinds of call, and what each can do.

use crate::clock::Clock;

/// What a call's attempts are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Calls of a blocking function.
    Blocking,
    /// Futures.
    Async,
    /// Whatever the owner of a `Backoff` does between its waits.
    Loop,
    /// Runs of a handler on a stored message. No caller waits for them.
    Message,
}

impl Kind {
    #[inline]
    pub(crate) fn can_time_out(self) -> bool {
        matches!(self, Self::Async | Self::Message)
    }

    pub(crate) fn clock(self) -> Clock {
        if self == Self::Blocking { Clock::Blocking } else { Clock::Async }
    }
}
