//! A complete, valid retry policy.

mod breaker;
mod budget;
#[cfg(feature = "std")]
mod flags;
mod invalid;
mod jitter;
mod strategy;
mod throttle;

use core::time::Duration;

pub use breaker::Breaker;
pub use budget::Budget;
#[cfg(feature = "std")]
pub(crate) use flags::Flags;
pub(crate) use invalid::Invalid;
pub(crate) use jitter::Window;
pub use jitter::{Amount, Jitter};
pub(crate) use strategy::Strategy;
pub use throttle::Throttle;

// The one import from a later layer: a policy carries the guards that its clones share.
#[cfg(feature = "std")]
pub(crate) use crate::guards::SharedGuards;

/// How long to wait after each failure, and when to stop.
///
/// Make one from the text form, which is also the syntax of `#[retry]`, or with the
/// [builder](Self::builder). `Display` writes the text form back.
///
/// ```
/// use backoff_core::Policy;
/// use std::time::Duration;
///
/// let parsed: Policy = r#"linear(base = "50ms"), max = 3"#.parse()?;
/// let built = Policy::builder().linear(Duration::from_millis(50)).max(3).build()?;
///
/// assert_eq!(parsed, built);
/// assert_eq!(built.to_string(), r#"linear(base = "50ms"), max = 3"#);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
///
/// A policy with a [`Budget`], a [`Breaker`] or a [`Throttle`] owns their state, which its clones share.
/// Keep such a policy for as long as the calls it governs: one made afresh for each call has learnt nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub(crate) strategy: Strategy,
    pub(crate) jitter: Jitter,
    pub(crate) max: Option<u32>,
    pub(crate) cap: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    /// `None` leaves a call site its own timeout; `Some(None)` switches that off.
    pub(crate) timeout: Option<Option<Duration>>,
    pub(crate) reset_after: Option<Duration>,
    pub(crate) max_retry_after: Option<Duration>,
    pub(crate) budget: Option<Budget>,
    pub(crate) breaker: Option<Breaker>,
    pub(crate) throttle: Option<Throttle>,
    pub(crate) inner_retries: bool,
    pub(crate) hold: Option<Duration>,
    #[cfg(feature = "std")]
    pub(crate) flags: Flags,
    #[cfg(feature = "std")]
    pub(crate) guards: SharedGuards,
}

impl Policy {
    /// The number of retries after the first attempt, or `None` if it is unlimited.
    pub fn max(&self) -> Option<u32> {
        self.max
    }

    /// How waits are spread out.
    pub fn jitter(&self) -> Jitter {
        self.jitter
    }

    /// The longest wait that the policy itself chooses.
    pub fn cap(&self) -> Option<Duration> {
        self.cap
    }

    /// The time, from the start of the first attempt, past which no wait may end.
    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    /// The time allowed to each attempt.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.flatten()
    }

    /// How long an attempt must run before its failure starts the policy afresh.
    pub fn reset_after(&self) -> Option<Duration> {
        self.reset_after
    }

    /// The longest server hint that is honoured.
    pub fn max_retry_after(&self) -> Option<Duration> {
        self.max_retry_after
    }

    /// The limit on retries across calls.
    pub fn budget(&self) -> Option<Budget> {
        self.budget
    }

    /// What makes calls wait while their destination is down.
    pub fn breaker(&self) -> Option<Breaker> {
        self.breaker
    }

    /// What keeps attempts within what their destination will take.
    pub fn throttle(&self) -> Option<Throttle> {
        self.throttle
    }

    /// Whether the calls inside this one may retry while it is on a retry itself.
    pub fn inner_retries(&self) -> bool {
        self.inner_retries
    }

    /// The wait while the incident switch is on, unless the policy's own is longer.
    pub fn hold(&self) -> Option<Duration> {
        self.hold
    }

    /// Whether waits are random, through `jitter` or the `decorrelated` strategy.
    pub fn is_jittered(&self) -> bool {
        self.jitter.has_effect() || matches!(self.strategy, Strategy::Decorrelated { .. })
    }
}

/// A time in nanoseconds, in which waits are worked out. It may be past the longest `Duration`.
pub(crate) type Nanos = u128;

/// The duration of so many nanoseconds, or the longest one.
#[inline]
pub(crate) fn from_nanos(nanos: Nanos) -> Duration {
    const PER_SECOND: u128 = 1_000_000_000;
    if let Ok(nanos) = u64::try_from(nanos) {
        return Duration::from_nanos(nanos);
    }
    match u64::try_from(nanos / PER_SECOND) {
        Ok(seconds) => Duration::new(seconds, (nanos % PER_SECOND) as u32),
        Err(_) => Duration::MAX,
    }
}
