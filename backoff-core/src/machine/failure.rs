//! What the state machine is told about a failed attempt.

use core::{marker::PhantomData, time::Duration};

use super::Reason;
use crate::policy::{Budget, Policy};

/// The facts of one failed attempt.
///
/// Times are offsets on any clock that the caller keeps to for the life of a [`State`](super::State).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Failure<'a> {
    pub(crate) now: Duration,
    pub(super) ran_for: Duration,
    pub(crate) retry_after: Option<Duration>,
    /// Whether the hint is only worked out from what the server said. If so, it never ends a call.
    pub(crate) hint_is_estimate: bool,
    /// Whether the attempt was a stretch of its owner's loop, which may have been healthy until now.
    pub(crate) of_loop: bool,
    pub(crate) retryable: bool,
    pub(crate) timed_out: bool,
    pub(crate) busy: bool,
    pub(super) of_message: bool,
    pub(crate) callers_time: Option<Duration>,
    /// Why there may be no retry, whatever the policy allows.
    pub(crate) veto: Option<Reason>,
    #[cfg(feature = "std")]
    bucket: Option<(&'a super::Bucket, Duration)>,
    borrow: PhantomData<&'a ()>,
}

impl<'a> Failure<'a> {
    /// A retryable failure, at time `now`, of an attempt that took no time.
    pub fn at(now: Duration) -> Self {
        Self {
            now,
            ran_for: Duration::ZERO,
            retry_after: None,
            hint_is_estimate: false,
            of_loop: false,
            retryable: true,
            timed_out: false,
            busy: false,
            of_message: false,
            callers_time: None,
            veto: None,
            #[cfg(feature = "std")]
            bucket: None,
            borrow: PhantomData,
        }
    }

    /// Says how long the attempt ran, which `deadline` and `reset_after` count.
    pub fn ran_for(self, ran_for: Duration) -> Self {
        Self { ran_for, ..self }
    }

    /// Gives the server's hint of how long to stay away.
    pub fn retry_after(self, hint: Option<Duration>) -> Self {
        Self { retry_after: hint, ..self }
    }

    /// Says whether another attempt could help.
    pub fn retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    /// Says whether the attempt was cut off by `timeout`, which never counts for `reset_after`.
    pub fn timed_out(self, timed_out: bool) -> Self {
        Self { timed_out, ..self }
    }

    /// Says whether the destination has asked us to slow down. Under a `throttle`, which holds the
    /// load down, the retry then takes nothing from the budget.
    pub fn busy(self, busy: bool) -> Self {
        Self { busy, ..self }
    }

    /// Marks the failure as a stored message's. No caller waits for it, so an empty budget, a
    /// long hint and `hold` put it off, where they would stop a call.
    pub fn of_message(self) -> Self {
        Self { of_message: true, ..self }
    }

    /// Makes a retry pay from `bucket`, on whose clock it is `now`. Without this the policy's
    /// budget is not applied.
    #[cfg(feature = "std")]
    pub fn paying_from(self, bucket: &'a super::Bucket, now: Duration) -> Self {
        Self { bucket: Some((bucket, now)), ..self }
    }

    /// Says how much longer the call's `Caller` will wait, if that is known.
    #[cfg(feature = "std")]
    pub(crate) fn callers_time(self, left: Option<Duration>) -> Self {
        Self { callers_time: left, ..self }
    }

    /// Whether the attempt ran for long enough to start the policy afresh.
    #[inline]
    pub(crate) fn starts_afresh(&self, policy: &Policy) -> bool {
        !self.timed_out && policy.reset_after.is_some_and(|long| self.ran_for >= long)
    }

    /// The budget that a retry is paid for from.
    #[inline]
    pub(crate) fn budget(&self, policy: &Policy) -> Option<Budget> {
        policy.budget.filter(|_| !(self.busy && policy.throttle.is_some()))
    }

    /// When the attempt began.
    pub(super) fn began(&self) -> Duration {
        self.now.saturating_sub(self.ran_for)
    }

    #[cfg(feature = "std")]
    pub(super) fn pay(&self, budget: Budget) -> bool {
        self.bucket.is_none_or(|(bucket, now)| bucket.withdraw(budget, now))
    }

    #[cfg(not(feature = "std"))]
    pub(super) fn pay(&self, _: Budget) -> bool {
        true
    }
}
