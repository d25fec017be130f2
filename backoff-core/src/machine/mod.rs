//! The state machine that makes every retry decision.
//!
//! It does no I/O. It is told the policy, the time and the randomness, and answers "wait this
//! long" or "stop, for this reason". The attribute, the closure API, the queue and the simulator
//! only drive it; so can a loop of your own, on any clock and without `std`.
//!
//! ```
//! use backoff_core::machine::{Decision, Failure, Randomness, State};
//! use backoff_core::{Policy, Reason};
//! use core::time::Duration;
//!
//! let second = Duration::from_secs(1);
//! let policy = Policy::builder().fixed(second).max(1).build()?;
//! let (mut state, mut randomness) = (State::new(), Randomness::seeded(1));
//!
//! let first = state.decide(&policy, Failure::at(Duration::ZERO), &mut randomness);
//! assert_eq!(first, Decision::Wait(second));
//! let last = state.decide(&policy, Failure::at(second), &mut randomness);
//! assert_eq!(last, Decision::Stop(Reason::RetriesExhausted));
//! # Ok::<(), backoff_core::PolicyError>(())
//! ```

mod failure;
mod randomness;
mod state;

use core::{fmt, time::Duration};

pub use failure::Failure;
pub use randomness::Randomness;
#[cfg(feature = "tokio")]
pub(crate) use state::Countdown;
pub use state::State;

#[cfg(feature = "std")]
mod bucket;
#[cfg(feature = "std")]
pub use bucket::Bucket;
#[cfg(feature = "std")]
pub(crate) use bucket::SharedBucket;

/// What to do after a failure. These are the only two answers, so the enum will not grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Decision {
    /// Try again after this long.
    Wait(Duration),
    /// Give up now.
    Stop(Reason),
}

/// Why retrying stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// `when` refused the error.
    NotRetryable,
    /// All `max` retries were used.
    RetriesExhausted,
    /// The next wait would have ended past the `deadline`.
    DeadlineExceeded,
    /// The `budget` had no token.
    BudgetEmpty,
    /// The server asked for a wait longer than `max_retry_after`.
    RetryAfterTooLong,
    /// The policy is on `hold`.
    OnHold,
    /// A message's payload is not of the handler's type, or its dead letter is damaged.
    Undecodable,
    /// A message was handed out several times, and each time its worker was lost.
    WorkerLost,
}

impl Reason {
    /// The reason's name in `snake_case`, as it appears in events and metrics. It never changes.
    ///
    /// ```
    /// assert_eq!(backoff_core::Reason::BudgetEmpty.as_str(), "budget_empty");
    /// ```
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotRetryable => "not_retryable",
            Self::RetriesExhausted => "retries_exhausted",
            Self::DeadlineExceeded => "deadline_exceeded",
            Self::BudgetEmpty => "budget_empty",
            Self::RetryAfterTooLong => "retry_after_too_long",
            Self::OnHold => "on_hold",
            Self::Undecodable => "undecodable",
            Self::WorkerLost => "worker_lost",
        }
    }

    /// The reason that a dead letter was stored with.
    #[doc(hidden)]
    pub fn of_dead_letter(name: &str) -> Option<Self> {
        use Reason::*;
        [NotRetryable, RetriesExhausted, DeadlineExceeded, Undecodable, WorkerLost]
            .into_iter()
            .find(|reason| reason.as_str() == name)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
