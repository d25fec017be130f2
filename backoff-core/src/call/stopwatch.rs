//! One call's time.

use std::time::{Duration, Instant};

use super::{Attempt, caller};
use crate::clock::Clock;
use crate::testing;

/// A clock, plus the waits that a test scope has skipped, so that a deadline still arrives.
#[derive(Debug)]
pub(super) struct Stopwatch {
    clock: Clock,
    /// Boxed, since only a call in a test scope has it.
    skipped: Option<Box<Skipped>>,
    /// When the last wait ended, if that was noted.
    resumed: Option<Instant>,
}

#[derive(Debug, Default)]
struct Skipped {
    total: Duration,
    /// The part of that which other calls had skipped before this one began, once it has kept up with them.
    head_start: Option<Duration>,
    /// The last wait, until it is counted in the total.
    last: Option<Skip>,
}

#[derive(Clone, Copy, Debug)]
struct Skip {
    ends: Duration,
    /// How much had been skipped inside the `Caller` when it began.
    callers_skipped: Duration,
}

impl Stopwatch {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, skipped: None, resumed: None }
    }

    /// The wait to be made, or `None` if a test scope has recorded it instead.
    #[inline]
    pub(super) fn begin_wait(&mut self, wait: Duration) -> Option<Duration> {
        let Some(scope) = testing::current() else { return Some(wait) };
        scope.record(wait);
        let skip =
            Skip { ends: self.now().saturating_add(wait), callers_skipped: caller::skipped() };
        self.skipped.get_or_insert_default().last = Some(skip);
        None
    }

    /// Counts a skipped wait, but only the part that has not really passed: the owner of a
    /// `Backoff` may have waited all the same.
    #[inline]
    pub(super) fn end_wait(&mut self, notes_time: bool) {
        self.resumed = notes_time.then(|| self.instant());
        if let Some(skipped) = &mut self.skipped
            && let Some(skip) = skipped.last.take()
        {
            let rest = skip.ends.saturating_sub(self.clock.now().saturating_add(skipped.total));
            skipped.total = skipped.total.saturating_add(rest);
            caller::skip_to(skip.callers_skipped.saturating_add(rest));
        }
    }

    /// Calls at one throttle must agree on the time. So in a test scope, this one takes on the waits
    /// that the others have skipped, and they its.
    pub(super) fn keep_up_with_scope(&mut self) {
        let Some(scope) = testing::current() else { return };
        let skipped = self.skipped.get_or_insert_default();
        let lead = scope.share_lead(skipped.total);
        skipped.head_start.get_or_insert(lead - skipped.total);
        skipped.total = lead;
    }

    /// [`now`](Self::now), less what other calls had skipped before this one began.
    pub(super) fn own_now(&self) -> Duration {
        let head_start = self.skipped.as_ref().and_then(|skipped| skipped.head_start);
        self.now().saturating_sub(head_start.unwrap_or_default())
    }

    pub(super) fn instant(&self) -> Instant {
        self.clock.instant()
    }

    /// The instant of an earlier reading of [`own_now`](Self::own_now).
    pub(super) fn instant_of(&self, time: Duration) -> Option<Instant> {
        self.instant().checked_sub(self.own_now().saturating_sub(time))
    }

    /// How long the attempt has run, or zero if nobody noted its beginning.
    pub(super) fn time_of(&self, attempt: &Attempt) -> Duration {
        let began = attempt.tracked().and_then(|tracked| tracked.began).or(self.resumed);
        began.map_or(Duration::ZERO, |began| self.instant().saturating_duration_since(began))
    }

    pub(super) fn now(&self) -> Duration {
        let Some(skipped) = &self.skipped else { return self.clock.now() };
        let now = self.clock.now().saturating_add(skipped.total);
        skipped.last.map_or(now, |skip| now.max(skip.ends))
    }
}
