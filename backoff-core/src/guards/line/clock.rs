//! A line's own clock.

use std::time::Duration;

/// Gives each event a later time than the last, so that an attempt is plainly before or after a change.
#[derive(Debug, Default)]
pub(super) struct SteadyClock {
    latest: Duration,
    /// What is added to a caller's time.
    lead: Duration,
}

impl SteadyClock {
    /// Threads read the time a moment before they get the lock. A time that is much earlier is from
    /// another clock, such as a paused one or a test scope's, and the line goes on from where it was.
    pub(super) fn read(&mut self, now: Duration) -> Duration {
        if now.saturating_add(self.lead).saturating_add(Duration::from_secs(1)) < self.latest {
            self.lead = self.latest - now;
        }
        self.latest = self.peek(now).max(self.latest.saturating_add(Duration::from_nanos(1)));
        self.latest
    }

    /// The time, for one who only looks.
    pub(super) fn peek(&self, now: Duration) -> Duration {
        now.saturating_add(self.lead).max(self.latest)
    }

    pub(super) fn latest(&self) -> Duration {
        self.latest
    }
}
