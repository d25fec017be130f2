//! How fast a line is let through once its breaker has closed.
//!
//! The rate rises by a step with each success, and falls by a factor with failures, as TCP's does.
//! Some destinations fail a share of attempts at any load, which would pin the rate to its floor. So
//! it falls only for failures beyond that usual share.

use std::time::Duration;

/// The starting rate, as a share of the rate at which the line grew.
const START: f64 = 0.2;
/// In calls a second, as all rates here are.
const LEAST: f64 = 1.0;
const RISE: f64 = 0.1;
const FALL: f64 = 0.7;
/// Failures come in bursts, which say one thing between them.
const BETWEEN_FALLS: Duration = Duration::from_millis(200);
/// The usual share of failures is learnt in this time from the start, while the line adds least load.
const LEARNING: Duration = Duration::from_secs(2);
/// A timer is too coarse for a high rate, so turns that came due this long ago may still be taken.
const CATCH_UP: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(super) struct Pace {
    rate: f64,
    /// The starting rate. It never falls below that, so the line moves however many attempts fail.
    floor: f64,
    began: Duration,
    last_turn: Duration,
    last_fall: Option<Duration>,
    failures: Failures,
}

/// Tells the failures that our load causes from those that would happen anyway.
#[derive(Debug, Default)]
struct Failures {
    outcomes: u32,
    /// The share of the latest outcomes that were failures.
    recent: f64,
    /// That share as it was at the start, or any lower one since.
    usual: f64,
    /// The failures beyond what is tolerated, which later successes work off.
    excess: f64,
}

impl Pace {
    /// For a line that so many calls have joined in so long.
    pub(super) fn new(joined: u64, grew_for: Duration, now: Duration) -> Self {
        let growth = joined as f64 / grew_for.as_secs_f64().max(1e-3);
        let floor = (growth * START).max(LEAST);
        // The first in line goes at once.
        let last_turn = now.saturating_sub(Duration::from_secs_f64(1.0 / floor));
        Self {
            rate: floor,
            floor,
            began: now,
            last_turn,
            last_fall: None,
            failures: Failures::default(),
        }
    }

    pub(super) fn succeeded(&mut self, now: Duration) {
        self.failures.record(false, self.is_learning(now));
        self.rate += RISE;
    }

    pub(super) fn failed(&mut self, now: Duration) {
        self.failures.record(true, self.is_learning(now));
        let may_fall = self.last_fall.is_none_or(|last| now.abs_diff(last) >= BETWEEN_FALLS);
        if self.failures.take_alarm() && may_fall {
            (self.rate, self.last_fall) = ((self.rate * FALL).max(self.floor), Some(now));
        }
    }

    /// When the next call may go.
    pub(super) fn next_turn(&self, now: Duration) -> Duration {
        self.last_turn.min(now).saturating_add(Duration::from_secs_f64(1.0 / self.rate))
    }

    pub(super) fn take_turn(&mut self, now: Duration) {
        self.last_turn = self.next_turn(now).max(now.saturating_sub(CATCH_UP));
    }

    fn is_learning(&self, now: Duration) -> bool {
        now.abs_diff(self.began) < LEARNING
    }
}

impl Failures {
    /// `recent` is a mean of about this many outcomes.
    const MEMORY: u32 = 1000;
    /// The multiple of the usual share that is tolerated.
    const TOLERATED: f64 = 1.7;
    /// The excess that chance does not explain, for each unit of the usual share.
    const BEYOND_CHANCE: f64 = 30.0;
    /// More than this is never usual.
    const MOST_USUAL: f64 = 0.5;

    fn record(&mut self, has_failed: bool, is_learning: bool) {
        let outcome = f64::from(u8::from(has_failed));
        self.excess = (self.excess + outcome - self.usual * Self::TOLERATED).max(0.0);
        self.outcomes = (self.outcomes + 1).min(Self::MEMORY);
        self.recent += (outcome - self.recent) / f64::from(self.outcomes);
        self.usual = match is_learning {
            // Few outcomes say little, so this is the least that the true share is likely to be.
            true => {
                (self.recent - 1.0 / f64::from(self.outcomes).sqrt()).clamp(0.0, Self::MOST_USUAL)
            }
            false => self.usual.min(self.recent),
        };
    }

    /// Whether the excess is more than chance. If so, the count starts again.
    fn take_alarm(&mut self) -> bool {
        let is_alarming = self.excess > self.usual * Self::BEYOND_CHANCE;
        if is_alarming {
            self.excess = 0.0;
        }
        is_alarming
    }
}
