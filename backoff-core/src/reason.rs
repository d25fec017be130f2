//! Why retrying stopped.

use core::fmt;

/// Why retrying stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// `when` refused the error.
    NotRetryable,
    /// All `max` retries were used.
    RetriesExhausted,
    /// The next wait would have ended past the `deadline`, or that of the call's `Caller`.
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
    /// The call's `cancel` future ended its wait.
    Cancelled,
    /// The destination's breaker is open, and the call could wait no longer.
    BreakerOpen,
    /// A call that this one is inside is on a retry, and has `inner_retries = false`.
    CallerRetries,
    /// An HTTP request may have taken effect, and is not known to be safe to repeat.
    UnsafeToRepeat,
    /// An HTTP request's body was too large to keep for another attempt.
    BodyNotKept,
    /// The call ran out of time while it waited for its turn at the `throttle`.
    Throttled,
}

impl Reason {
    /// In the order of their declaration.
    #[cfg(feature = "std")]
    pub(crate) const ALL: [Self; 14] = {
        use Reason::*;
        [
            NotRetryable,
            RetriesExhausted,
            DeadlineExceeded,
            BudgetEmpty,
            RetryAfterTooLong,
            OnHold,
            Undecodable,
            WorkerLost,
            Cancelled,
            BreakerOpen,
            CallerRetries,
            UnsafeToRepeat,
            BodyNotKept,
            Throttled,
        ]
    };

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
            Self::Cancelled => "cancelled",
            Self::BreakerOpen => "breaker_open",
            Self::CallerRetries => "caller_retries",
            Self::UnsafeToRepeat => "unsafe_to_repeat",
            Self::BodyNotKept => "body_not_kept",
            Self::Throttled => "throttled",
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
