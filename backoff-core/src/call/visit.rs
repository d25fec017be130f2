//! One call's time at its destination's line, and how much longer it will wait for the breaker.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::guards::{Gate, Place, Waits};
use crate::machine::State;
use crate::policy::{Breaker, Policy};

/// A call whose `Caller` is nearly out of time asks again no more often than this.
const SOONEST: Duration = Duration::from_millis(10);

/// What a call keeps once it has failed under a breaker or a throttle, or has had to ask one.
#[derive(Debug)]
pub(super) struct Visit {
    /// While this is held, the destination's key is not forgotten.
    pub(super) gate: Arc<Gate>,
    /// What the destination knows the call by, once it has found it down.
    pub(super) id: Option<u32>,
    pub(super) place: Option<Place>,
    /// What it has used of `wait`.
    pub(super) waited: Duration,
    /// When it last asked, if it was told to wait, and whether that is on the clock of [`Gate::time_open`].
    asked_at: Option<(Duration, bool)>,
    /// The longest that `wait` has been by default. A swap never shortens it, or a whole line would go at once.
    default_wait: Duration,
    /// Whether its attempt has waited for the breaker, which has then chosen its time, as for a probe.
    pub(super) was_held: bool,
    /// Whether it could wait no longer, and was let through only for want of an error.
    pub(super) is_on_last_attempt: bool,
}

/// What is true of a call as it asks to make an attempt.
#[derive(Clone, Copy, Debug)]
pub struct Asking<'a> {
    /// On the clock of the guards.
    pub now: Duration,
    /// The most that anything but its policy lets it wait.
    pub time_left: Duration,
    /// Whether it can make an error without an attempt. If not, it makes one last attempt at a breaker
    /// instead, and goes on waiting at a throttle.
    pub can_be_refused: bool,
    /// Whether it could be sent again after a failure, if its policy allowed.
    pub is_repeatable: bool,
    /// Whether its attempt has a timeout.
    pub is_timed: bool,
    /// Whether it is inside the destination's probe, and so passes the breaker.
    pub is_inside_probe: bool,
    /// Whether it is inside an attempt that has given up its slot there. It then goes first, as a retry does.
    pub is_inside_attempt: bool,
    /// Woken when it should ask again.
    pub waker: &'a Waker,
}

/// What a call will wait for at a breaker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patience {
    pub(super) waits: Waits,
    /// When that will change, if it waits at all.
    pub(super) looks_after: Option<Duration>,
}

/// The default of a breaker's `wait`: as long as the policy's own waits could take.
pub(crate) fn default_wait(policy: &Policy) -> Duration {
    State::new().longest_waits_left(policy)
}

impl Visit {
    /// The call's visit, which is now to this gate. A redirect can take a call to another.
    pub(super) fn at<'v>(visit: &'v mut Option<Box<Self>>, gate: &Arc<Gate>) -> &'v mut Self {
        let visit = visit.get_or_insert_with(|| {
            Box::new(Self {
                gate: Arc::clone(gate),
                id: None,
                place: None,
                waited: Duration::ZERO,
                asked_at: None,
                default_wait: Duration::ZERO,
                was_held: false,
                is_on_last_attempt: false,
            })
        });
        if !Arc::ptr_eq(&visit.gate, gate) {
            (visit.gate, visit.id) = (Arc::clone(gate), None);
        }
        visit
    }

    /// Counts the time since it last asked, and says what it will wait for now.
    pub(super) fn patience(
        &mut self,
        policy: &Policy,
        asking: &Asking<'_>,
        to_deadline: Duration,
    ) -> Patience {
        let Some(breaker) = policy.breaker.filter(|_| !asking.is_inside_probe) else {
            return Patience { waits: Waits::Insists, looks_after: None };
        };
        // Waiting for a throttle uses none of the breaker's `wait`.
        let is_throttled = policy.throttle.is_some();
        let now = if is_throttled { self.gate.time_open(asking.now) } else { asking.now };
        let last = self.asked_at.replace((now, is_throttled)).filter(|last| last.1 == is_throttled);
        self.waited += last.map_or(Duration::ZERO, |(then, _)| now.saturating_sub(then));

        let time_left = to_deadline.min(asking.time_left);
        let left = self.wait_left(policy, breaker).min(time_left);
        // A quarter of the time to its deadline is kept for retries.
        let for_retries = to_deadline.saturating_add(self.waited) / 4;
        let spare = self.callers_time_to_spare(policy, asking.time_left);
        let spare = spare.min(to_deadline.saturating_sub(for_retries));
        // Only a written `wait`, a deadline or a `Caller` ends a call. After the default `wait` it goes
        // on as if there were no breaker.
        let must_end = time_left.is_zero() || breaker.wait().is_some();
        let (waits, looks_after) = match (left.is_zero(), spare.is_zero()) {
            (false, false) => (Waits::Always, Some(spare)),
            // A closing wakes only the first in line, so one with no time to spare looks for it.
            (false, true) => (Waits::WhileOpen, Some((time_left / 2).max(SOONEST))),
            (true, _) if must_end && asking.can_be_refused => (Waits::Never, None),
            (true, _) => (Waits::Insists, None),
        };
        self.is_on_last_attempt = waits == Waits::Insists && must_end;
        Patience { waits, looks_after: looks_after.map(|time| time.min(left)) }
    }

    pub(super) fn end_wait(&mut self) {
        (self.place, self.asked_at) = (None, None);
    }

    pub(super) fn wait_left(&mut self, policy: &Policy, breaker: Breaker) -> Duration {
        let wait = breaker.wait().unwrap_or_else(|| {
            self.default_wait = self.default_wait.max(default_wait(policy));
            self.default_wait
        });
        wait.saturating_sub(self.waited)
    }

    /// How much of its `Caller`'s time a wait may still take. The attempt needs its `timeout`, or half of
    /// what the call had if that is less.
    pub(super) fn callers_time_to_spare(&self, policy: &Policy, callers: Duration) -> Duration {
        let half = callers.saturating_add(self.waited) / 2;
        callers.saturating_sub(policy.timeout().map_or(half, |timeout| timeout.min(half)))
    }
}
