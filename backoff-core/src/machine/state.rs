//! The retry decision.

use core::time::Duration;

use super::{Decision, Failure, Randomness, Reason};
#[cfg(feature = "std")]
use crate::policy::from_nanos;
use crate::policy::{Budget, Jitter, Policy, Strategy, Window};

/// The longest that an empty budget adds to a message's wait.
const LONGEST_BUDGET_DELAY: Duration = Duration::from_secs(60);

/// How far one call or message has got. It is small plain data, and holds no policy, so the
/// policy may differ from one decision to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    pub(crate) retries: u32,
    /// The last wait of a `decorrelated` strategy; otherwise zero.
    pub(crate) previous: Duration,
    /// `None` while the policy has no deadline.
    pub(crate) deadline: Option<Countdown>,
}

/// How much of the deadline has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Countdown {
    Running {
        since: Duration,
    },
    /// A message is on hold. The countdown resumes when its next attempt begins, however late.
    Paused {
        used: Duration,
    },
}

impl State {
    /// The state before the first attempt.
    pub fn new() -> Self {
        Self::default()
    }

    /// The state after this many attempts have failed elsewhere.
    ///
    /// ```
    /// assert_eq!(backoff_core::machine::State::after_attempts(2).attempt(), 3);
    /// ```
    pub fn after_attempts(failed: u32) -> Self {
        Self { retries: failed, ..Self::default() }
    }

    /// The number of the attempt that is running or comes next, from 1.
    pub fn attempt(&self) -> u32 {
        self.retries.saturating_add(1)
    }

    /// Records a failed attempt and says what to do next.
    pub fn decide(
        &mut self,
        policy: &Policy,
        failure: Failure<'_>,
        randomness: &mut Randomness,
    ) -> Decision {
        self.decide_on(policy, &failure, randomness)
    }

    /// The same, with no copy of the failure.
    pub(crate) fn decide_on(
        &mut self,
        policy: &Policy,
        failure: &Failure<'_>,
        randomness: &mut Randomness,
    ) -> Decision {
        match self.next_wait(policy, failure, randomness) {
            Ok(wait) => Decision::Wait(wait),
            Err(reason) => Decision::Stop(reason),
        }
    }

    fn next_wait(
        &mut self,
        policy: &Policy,
        failure: &Failure<'_>,
        randomness: &mut Randomness,
    ) -> Result<Duration, Reason> {
        if !failure.retryable {
            return Err(Reason::NotRetryable);
        }
        if failure.starts_afresh(policy) {
            *self =
                Self { deadline: Some(Countdown::Running { since: failure.now }), ..Self::new() };
        }
        let time_left = self.time_left(policy, failure);
        if let Some(veto) = failure.veto.filter(|_| policy.max.is_none_or(|max| self.retries < max))
        {
            return Err(veto);
        }
        if let Some(hold) = policy.hold {
            if !failure.of_message && policy.max.is_some() {
                return Err(Reason::OnHold);
            }
            return self.hold(hold, policy, failure, time_left, randomness);
        }
        if policy.max.is_some_and(|max| self.retries >= max) {
            return Err(Reason::RetriesExhausted);
        }

        let scheduled = randomness.within(self.window(policy));
        let mut wait = lengthen_to_hint(scheduled, policy, failure, time_left, randomness)?;
        let time_left = time_left.filter(|&left| wait <= left).ok_or(Reason::DeadlineExceeded)?;
        // The token is taken last, so that a call which stops anyway costs the others nothing.
        if let Some(budget) = failure.budget(policy).filter(|&budget| !failure.pay(budget)) {
            if !failure.of_message {
                return Err(Reason::BudgetEmpty);
            }
            wait = wait.saturating_add(randomness.within(refill_window(budget))).min(time_left);
        }

        self.retries = self.retries.saturating_add(1);
        self.previous = match policy.strategy {
            Strategy::Decorrelated { .. } => scheduled,
            _ => Duration::ZERO,
        };
        Ok(wait)
    }

    /// The longest wait that the deadline and the `Caller` allow, or `None` once either has passed.
    fn time_left(&mut self, policy: &Policy, failure: &Failure<'_>) -> Option<Duration> {
        let own = self.time_to_own_deadline(policy, failure)?;
        failure
            .callers_time
            .map_or(Some(own), |callers| (!callers.is_zero()).then(|| callers.min(own)))
    }

    fn time_to_own_deadline(&mut self, policy: &Policy, failure: &Failure<'_>) -> Option<Duration> {
        let Some(deadline) = policy.deadline else {
            self.deadline = None;
            return Some(Duration::MAX);
        };
        let since = match self.deadline {
            Some(Countdown::Running { since }) => since,
            Some(Countdown::Paused { used }) => failure.began().saturating_sub(used),
            // A loop's first attempt may be a stream that was quiet, and healthy time does not count.
            None if self.retries == 0 && !failure.of_loop => failure.began(),
            // A deadline that a swap adds later starts where it is first seen.
            None => failure.now,
        };
        self.deadline = Some(Countdown::Running { since });
        deadline.checked_sub(failure.now.saturating_sub(since))
    }

    #[inline(always)]
    fn window(&self, policy: &Policy) -> Window {
        let cap = policy.cap.unwrap_or(Duration::MAX);
        let nominal = policy.strategy.nominal(self.attempt());
        match policy.strategy {
            Strategy::Decorrelated { base } => {
                Window::new(base.min(cap), self.previous.max(base).saturating_mul(3).min(cap))
            }
            _ => policy.jitter.window(nominal, cap),
        }
    }

    /// The decision while the incident switch is on. It spends no attempt and no token.
    #[cold]
    fn hold(
        &mut self,
        hold: Duration,
        policy: &Policy,
        failure: &Failure<'_>,
        time_left: Option<Duration>,
        randomness: &mut Randomness,
    ) -> Result<Duration, Reason> {
        // The operator chose this wait, not the policy, so the cap does not shorten it.
        let jitter = match policy.strategy {
            Strategy::Decorrelated { .. } => Jitter::STANDARD,
            _ => policy.jitter,
        };
        // A hold never shortens a wait, so each end of the window is the later of the two.
        let (asked, own) = (jitter.window(hold.as_nanos(), Duration::MAX), self.window(policy));
        let held = randomness
            .within(Window { low: asked.low.max(own.low), high: asked.high.max(own.high) });
        let time_left = if failure.of_message { Some(Duration::MAX) } else { time_left };
        let wait = lengthen_to_hint(held, policy, failure, time_left, randomness)?;
        if let (true, Some(Countdown::Running { since })) = (failure.of_message, self.deadline) {
            // The deadline stands still, or lifting the hold would turn the backlog into dead letters.
            self.deadline = Some(Countdown::Paused { used: failure.began().saturating_sub(since) });
        }
        time_left.filter(|&left| wait <= left).map(|_| wait).ok_or(Reason::DeadlineExceeded)
    }
}

/// Why a failure spends no attempt and no token.
#[cfg(feature = "std")]
#[derive(Clone, Copy, Debug)]
pub(crate) enum Excuse {
    /// The breaker puts it down to an outage. It waits as its policy says.
    Outage,
    /// A message has asked to wait this long, and does so until its deadline.
    #[cfg_attr(not(feature = "tokio"), allow(dead_code))]
    Snooze(Duration),
}

#[cfg(feature = "std")]
impl State {
    /// Like [`decide`](Self::decide), but `max` is not looked at.
    pub(crate) fn excuse(
        &mut self,
        excuse: Excuse,
        policy: &Policy,
        failure: &Failure<'_>,
        randomness: &mut Randomness,
    ) -> Result<Duration, Reason> {
        let time_left = self.time_left(policy, failure);
        let wait = match (excuse, policy.hold) {
            (Excuse::Outage, _) if !failure.retryable => return Err(Reason::NotRetryable),
            (Excuse::Outage, Some(hold)) => {
                return self.hold(hold, policy, failure, time_left, randomness);
            }
            (Excuse::Snooze(wait), Some(hold)) => {
                return Ok(self.hold(hold, policy, failure, time_left, randomness)?.max(wait));
            }
            (Excuse::Outage, None) => {
                let scheduled = randomness.within(self.window(policy));
                lengthen_to_hint(scheduled, policy, failure, time_left, randomness)?
            }
            (Excuse::Snooze(wait), None) => wait.min(time_left.unwrap_or_default()),
        };
        time_left.filter(|&left| wait <= left).map(|_| wait).ok_or(Reason::DeadlineExceeded)
    }

    /// The attempts that have been made, if the one that is running may be followed by no retry.
    pub(crate) fn attempts_if_last(self, policy: &Policy) -> Option<u32> {
        policy.max.is_some_and(|max| max > 0 && self.retries >= max).then(|| self.attempt())
    }

    /// The most that the policy's own waits could add up to from here on, whatever its deadline.
    pub(crate) fn longest_waits_left(mut self, policy: &Policy) -> Duration {
        let Some(max) = policy.max else { return Duration::MAX };
        let exact = match &policy.strategy {
            Strategy::Schedule { delays } => delays.len(),
            _ => 64,
        };
        let mut total = Duration::ZERO;
        for _ in (self.retries..max).take(exact) {
            self.previous = from_nanos(self.window(policy).high);
            (total, self.retries) = (total.saturating_add(self.previous), self.retries + 1);
        }
        // No later wait is longer than the last.
        let last = Self { retries: max.saturating_sub(1), ..self }.window(policy).high;
        total.saturating_add(from_nanos(last).saturating_mul(max.saturating_sub(self.retries)))
    }

    /// The time until the deadline, which starts now if it has not yet.
    pub(crate) fn time_to_deadline(&mut self, policy: &Policy, now: Duration) -> Duration {
        self.time_left(policy, &Failure::at(now)).unwrap_or_default()
    }
}

#[inline(always)]
fn lengthen_to_hint(
    wait: Duration,
    policy: &Policy,
    failure: &Failure<'_>,
    time_left: Option<Duration>,
    randomness: &mut Randomness,
) -> Result<Duration, Reason> {
    let Some(asked) = failure.retry_after else { return Ok(wait) };
    let time_left = time_left.unwrap_or_default();
    let hint = match policy.max_retry_after {
        // No hint makes a dead letter of a message: it gets a last attempt at its deadline.
        longest if failure.of_message => asked.min(longest.unwrap_or(asked)).min(time_left),
        longest if failure.hint_is_estimate && asked > longest.unwrap_or(asked).min(time_left) => {
            return Ok(wait);
        }
        Some(longest) if asked > longest => return Err(Reason::RetryAfterTooLong),
        _ => asked,
    };
    let spread = if policy.is_jittered() { hint / 10 } else { Duration::ZERO };
    // Our own jitter must not push a hint that fits past the deadline.
    let latest = hint.saturating_add(spread).min(time_left.max(hint));
    Ok(wait.max(randomness.within(Window::new(hint, latest))))
}

/// From the time that an empty bucket takes to earn one token, to the time it takes to fill.
fn refill_window(budget: Budget) -> Window {
    let time_to_earn = |tokens: u32| {
        Duration::try_from_secs_f64(f64::from(tokens) / budget.per_second())
            .map_or(LONGEST_BUDGET_DELAY, |time| time.min(LONGEST_BUDGET_DELAY))
    };
    Window::new(time_to_earn(1), time_to_earn(budget.burst()))
}
