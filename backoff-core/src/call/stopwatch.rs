//! One call's time.

use std::time::{Duration, Instant};

use super::caller;
use crate::clock::Clock;
use crate::testing;

/// A clock, plus the waits that a test scope has skipped, so that a deadline still arrives.
#[derive(Debug)]
pub(super) struct Stopwatch {
    clock: Clock,
    /// When the attempt began, if that was noted.
    began: Option<Instant>,
    /// Boxed, since only a call in a test scope has it.
    skipped: Option<Box<Skipped>>,
}

#[derive(Debug, Default)]
struct Skipped {
    total: Duration,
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
        Self { clock, began: None, skipped: None }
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
    pub(super) fn end_wait(&mut self) {
        if let Some(skipped) = &mut self.skipped
            && let Some(skip) = skipped.last.take()
        {
            let rest = skip.ends.saturating_sub(self.clock.now().saturating_add(skipped.total));
            skipped.total = skipped.total.saturating_add(rest);
            caller::skip_to(skip.callers_skipped.saturating_add(rest));
        }
    }

    /// Notes that an attempt begins, or forgets when the last one did.
    pub(super) fn begin_attempt(&mut self, is_timed: bool) {
        self.began = is_timed.then(|| self.clock.instant());
    }

    /// Says that the attempt began at another time than was noted.
    pub(super) fn move_attempt(&mut self, began: Duration) {
        if self.began.is_some() {
            let ago = self.now().saturating_sub(began);
            self.began = self.clock.instant().checked_sub(ago);
        }
    }

    /// How long the attempt has run, or zero if nobody noted its beginning.
    pub(super) fn attempt_time(&self) -> Duration {
        self.began
            .map_or(Duration::ZERO, |began| self.clock.instant().saturating_duration_since(began))
    }

    pub(super) fn now(&self) -> Duration {
        let Some(skipped) = &self.skipped else { return self.clock.now() };
        let now = self.clock.now().saturating_add(skipped.total);
        skipped.last.map_or(now, |skip| now.max(skip.ends))
    }
}
