//! One call's time.

use std::time::Duration;

use super::caller;
use crate::clock::Clock;
use crate::testing;

/// A clock, plus the waits that a test scope has skipped, so that a deadline still arrives.
#[derive(Debug)]
pub(super) struct Stopwatch {
    clock: Clock,
    skipped: Duration,
    /// When the last skipped wait ended. The next reading is no earlier.
    skip_to: Duration,
}

impl Stopwatch {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, skipped: Duration::ZERO, skip_to: Duration::ZERO }
    }

    /// The wait to be made, or `None` if a test scope has recorded it instead.
    pub(super) fn begin_wait(&mut self, wait: Duration) -> Option<Duration> {
        let Some(scope) = testing::current() else { return Some(wait) };
        scope.record(wait);
        self.skip_to = self.read().saturating_add(wait);
        None
    }

    /// The time. Only here is a wait counted as skipped, and only the part that has not really
    /// passed: the owner of a `Backoff` may have waited all the same.
    pub(super) fn read(&mut self) -> Duration {
        let now = self.clock.now().saturating_add(self.skipped);
        if now >= self.skip_to {
            return now;
        }
        self.skipped = self.skipped.saturating_add(self.skip_to - now);
        caller::skip(self.skip_to - now);
        self.skip_to
    }

    /// What [`read`](Self::read) would give.
    pub(super) fn peek(&self) -> Duration {
        self.clock.now().saturating_add(self.skipped).max(self.skip_to)
    }
}
