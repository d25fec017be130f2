//! The times in the life of a lease.
//!
//! ```text
//! claimed         renewed from here                           cancelled    ends
//!    ├───────────────────┼────────┬────────────────────────────────┼────────┤
//!                       1/3      1/2: too late to start            two ticks before
//! ```

use std::time::Duration;

/// The most that a slow store adds to a lease.
const MOST_ADDED: Duration = Duration::from_secs(30);
const LONGEST_TICK: Duration = Duration::from_millis(500);
const LONGEST_GATHERING: Duration = Duration::from_millis(1);

pub(super) struct Timing {
    lease: Duration,
    /// How long the store has lately taken to answer.
    lag: Duration,
}

impl Timing {
    pub(super) fn new(lease: Duration) -> Self {
        Self { lease, lag: Duration::ZERO }
    }

    pub(super) fn note_answer(&mut self, took: Duration) {
        self.lag = took.max(self.lag / 2);
    }

    /// The length of lease to ask for. Over a slow link it leaves time for the answer to come,
    /// for a renewal's, and for either to be late.
    pub(super) fn span(&self) -> Duration {
        self.lease + (3 * self.lag).min(MOST_ADDED)
    }

    /// How often leases are looked over.
    pub(super) fn tick(&self) -> Duration {
        (self.lease / 10).min(LONGEST_TICK)
    }

    /// The longest that a turn waits for the jobs that have just started.
    pub(super) fn gathering(&self) -> Duration {
        (self.lag / 2).min(LONGEST_GATHERING)
    }

    /// The longest wait after a failed call, while a lease can still be saved.
    pub(super) fn longest_wait(&self) -> Duration {
        self.lease / 6
    }

    /// Whether a renewal has gone unanswered for so long that another route is worth trying.
    pub(super) fn is_overdue(&self, waited: Duration) -> bool {
        waited >= self.lag + self.longest_wait()
    }

    pub(super) fn may_start(&self, left: Duration) -> bool {
        left >= self.span() / 2
    }

    pub(super) fn should_renew(&self, left: Duration) -> bool {
        left <= self.span() * 2 / 3
    }

    /// A look that comes a whole tick late is still in time.
    pub(super) fn must_cancel(&self, left: Duration) -> bool {
        left <= 2 * self.tick()
    }
}
