//! The typed way to write a policy.

use core::time::Duration;

use super::{PolicyError, Settings};
use crate::policy::{Breaker, Budget, Jitter, Policy, Strategy, Throttle};

/// Builds a [`Policy`]. A setting made twice keeps its last value, and so does the strategy.
///
/// Optional limits take a `Duration`, or `None` where the text form says `false`.
///
/// ```
/// use backoff_core::{Jitter, Policy};
/// use std::time::Duration;
///
/// let reconnect = Policy::builder()
///     .exponential(Duration::from_millis(100))
///     .jitter(Jitter::Full)
///     .unlimited()
///     .cap(Duration::from_secs(30))
///     .build()?;
/// assert_eq!(reconnect.max(), None);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "call `build` to get the policy"]
pub struct PolicyBuilder(Settings);

impl Policy {
    /// Starts a policy with every setting at its default.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }

    /// Starts a policy with this one's settings, so that some can be changed.
    ///
    /// Every setting keeps its value, defaults too: a new strategy keeps the old `max`, `cap` and
    /// jitter, so `decorrelated` needs `jitter(Jitter::None)`. The policy that is built has a budget,
    /// a breaker and a throttle of its own, which have learnt nothing.
    ///
    /// ```
    /// use backoff_core::Policy;
    ///
    /// let patient: Policy = r#"linear(base = "50ms"), max = 9, jitter"#.parse()?;
    /// let hasty = patient.to_builder().max(1).build()?;
    /// assert_eq!(hasty.to_string(), r#"linear(base = "50ms"), max = 1, jitter"#);
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn to_builder(&self) -> PolicyBuilder {
        PolicyBuilder(Settings::of(self))
    }
}

impl PolicyBuilder {
    /// Waits `delay` before every retry.
    pub fn fixed(self, delay: Duration) -> Self {
        self.strategy(Strategy::Fixed { delay })
    }

    /// Waits 1, 2, 3, … times `base`.
    pub fn linear(self, base: Duration) -> Self {
        self.linear_by(base, base)
    }

    /// Waits `base`, then `step` longer each time.
    pub fn linear_by(self, base: Duration, step: Duration) -> Self {
        self.strategy(Strategy::Linear { base, step })
    }

    /// Waits `base`, then twice as long each time.
    pub fn exponential(self, base: Duration) -> Self {
        self.exponential_by(base, Strategy::DEFAULT_FACTOR)
    }

    /// Waits `base`, then `factor` times as long each time. The factor is finite and at least 1.
    pub fn exponential_by(self, base: Duration, factor: f64) -> Self {
        self.strategy(Strategy::Exponential { base, factor })
    }

    /// Is linear through retry `after`; each later wait is the last times `factor`.
    pub fn hybrid(self, base: Duration, step: Duration, after: u32, factor: f64) -> Self {
        self.strategy(Strategy::Hybrid { base, step, after, factor })
    }

    /// Waits 1, 1, 2, 3, 5, … times `base`.
    pub fn fibonacci(self, base: Duration) -> Self {
        self.strategy(Strategy::Fibonacci { base })
    }

    /// Waits between `base` and three times the previous wait. Takes no jitter.
    pub fn decorrelated(self, base: Duration) -> Self {
        self.strategy(Strategy::Decorrelated { base })
    }

    /// Waits as listed, the last entry repeating. `max` defaults to the list's length.
    pub fn schedule(self, delays: impl IntoIterator<Item = Duration>) -> Self {
        // One too many is enough for `build` to refuse, and the iterator may be endless.
        let delays = delays.into_iter().take(Strategy::MAX_SCHEDULE + 1).collect();
        self.strategy(Strategy::Schedule { delays })
    }

    /// Spreads the waits out.
    pub fn jitter(self, jitter: Jitter) -> Self {
        Self(Settings { jitter: Some(jitter), ..self.0 })
    }

    /// Allows this many retries after the first attempt: 5 means 6 attempts. The default is 3.
    pub fn max(self, retries: u32) -> Self {
        Self(Settings { max: Some(Some(retries)), ..self.0 })
    }

    /// The same setting as [`max`](Self::max), counting the first attempt.
    pub fn attempts(self, attempts: core::num::NonZeroU32) -> Self {
        self.max(attempts.get() - 1)
    }

    /// Retries without end. A growing wait then needs a `cap` (if only `None`) or a `deadline`.
    pub fn unlimited(self) -> Self {
        Self(Settings { max: Some(None), ..self.0 })
    }

    /// Sets the longest wait that the policy itself chooses.
    pub fn cap(self, cap: impl Into<Option<Duration>>) -> Self {
        Self(Settings { cap: Some(cap.into()), ..self.0 })
    }

    /// Stops rather than begin a wait that would end this long after the first attempt began.
    pub fn deadline(self, deadline: impl Into<Option<Duration>>) -> Self {
        Self(Settings { deadline: Some(deadline.into()), ..self.0 })
    }

    /// Limits the time of each async attempt.
    pub fn timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self(Settings { timeout: Some(timeout.into()), ..self.0 })
    }

    /// Starts the count, the schedule and the deadline afresh after an attempt that ran this long.
    pub fn reset_after(self, ran_for: impl Into<Option<Duration>>) -> Self {
        Self(Settings { reset_after: Some(ran_for.into()), ..self.0 })
    }

    /// Sets the longest server hint that is honoured. The default is five minutes.
    pub fn max_retry_after(self, longest: impl Into<Option<Duration>>) -> Self {
        Self(Settings { max_retry_after: Some(longest.into()), ..self.0 })
    }

    /// Limits retries across calls.
    pub fn budget(self, budget: impl Into<Option<Budget>>) -> Self {
        Self(Settings { budget: Some(budget.into()), ..self.0 })
    }

    /// Makes calls wait, without sending, while their destination is down.
    pub fn breaker(self, breaker: impl Into<Option<Breaker>>) -> Self {
        Self(Settings { breaker: Some(breaker.into()), ..self.0 })
    }

    /// Keeps attempts within what their destination will take.
    pub fn throttle(self, throttle: impl Into<Option<Throttle>>) -> Self {
        Self(Settings { throttle: Some(throttle.into()), ..self.0 })
    }

    /// With `false`, the calls inside this one make one attempt each while it is on a retry.
    pub fn inner_retries(self, allowed: bool) -> Self {
        Self(Settings { inner_retries: Some(allowed), ..self.0 })
    }

    /// Turns the incident switch on: messages and unlimited loops wait this long and spend no
    /// attempt, and other calls return their error without retrying.
    pub fn hold(self, wait: impl Into<Option<Duration>>) -> Self {
        Self(Settings { hold: Some(wait.into()), ..self.0 })
    }

    /// Checks the settings and fills in the defaults.
    ///
    /// # Errors
    ///
    /// If a value is out of range, or two settings contradict each other.
    pub fn build(self) -> Result<Policy, PolicyError> {
        let problems = self.0.validate();
        if !problems.is_empty() {
            return Err(PolicyError::listing(problems.into_iter().map(|(_, why)| why.message)));
        }
        self.0.resolve().map_err(PolicyError::new)
    }

    fn strategy(self, strategy: Strategy) -> Self {
        Self(Settings { strategy: Some(strategy), ..self.0 })
    }
}
