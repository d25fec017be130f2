//! How fast a line is let through once its breaker has closed.
//!
//! As TCP's does, the rate doubles until the first failure. It then rises by a step with each success,
//! and falls by a factor with failures.
//! Some destinations fail a share of attempts at any load, which would pin the rate to its floor. So
//! it falls only for failures beyond that usual share.

use std::time::Duration;

/// The starting rate, as a share of the rate at which the line grew.
const START: f64 = 0.2;
/// So many calls are no flood, and go as fast as they came.
const FEW: f64 = 25.0;
/// In calls a second, as all rates here are.
const LEAST: f64 = 1.0;
const MOST: f64 = 1e9;
const RISE: f64 = 0.1;
const DOUBLING: Duration = Duration::from_secs(1);
const FALL: f64 = 0.7;
/// Failures come in bursts, which say one thing between them.
const BETWEEN_FALLS: Duration = Duration::from_millis(200);
/// The usual share of failures is learnt in this time from the start, while the line adds least load.
const LEARNING: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(super) struct Pace {
    rate: f64,
    /// The starting rate. It never falls below that, so the line moves however many attempts fail.
    floor: f64,
    /// The highest rate so far.
    peak: f64,
    began: Duration,
    /// Until the first failure.
    last_success: Option<Duration>,
    /// The successes before the first failure, and after it.
    successes: (u32, u32),
    last_fall: Option<Duration>,
    failures: Failures,
}

/// Tells the failures that our load causes from those that would happen anyway.
#[derive(Clone, Debug, Default)]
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
    /// For a line that so many calls have joined in so long. If another outage has cut an `earlier` pace
    /// short, this one is faster, since a destination that flaps is up only for moments.
    pub(super) fn new(
        joined: u64,
        grew_for: Duration,
        earlier: Option<&Self>,
        now: Duration,
    ) -> Self {
        let calls = (joined as f64 * START).max(FEW.min(joined as f64));
        let floor = (calls / grew_for.as_secs_f64().max(1e-3)).max(LEAST);
        let rate = earlier.map_or(0.0, Self::rate_to_resume_at).min(MOST).max(floor);
        let failures = Failures::default();
        Self {
            rate,
            floor,
            peak: rate,
            began: now,
            last_success: Some(now),
            successes: (0, 0),
            last_fall: None,
            failures,
        }
    }

    pub(super) fn succeeded(&mut self, now: Duration) {
        self.failures.record(false, self.is_learning(now));
        let since =
            self.last_success.as_mut().map(|last| now.saturating_sub(std::mem::replace(last, now)));
        let doublings = since.unwrap_or_default().div_duration_f64(DOUBLING).min(1.0);
        self.rate = (self.rate + RISE).max(self.rate * doublings.exp2()).min(MOST);
        self.peak = self.peak.max(self.rate);
        let count = if since.is_some() { &mut self.successes.0 } else { &mut self.successes.1 };
        *count = count.saturating_add(1);
    }

    pub(super) fn failed(&mut self, now: Duration) {
        self.failures.record(true, self.is_learning(now));
        self.last_success = None;
        let may_fall = self.last_fall.is_none_or(|last| now.abs_diff(last) >= BETWEEN_FALLS);
        if self.failures.take_alarm() && may_fall {
            (self.rate, self.last_fall) = ((self.rate * FALL).max(self.floor), Some(now));
        }
    }

    pub(super) fn spacing(&self) -> Duration {
        Duration::from_secs_f64(1.0 / self.rate)
    }

    /// An outage ends all successes at once, but for the probe's. Under too much load, they go on among
    /// the failures.
    fn rate_to_resume_at(&self) -> f64 {
        match self.successes {
            (before, after) if before / 4 > after => 2.0 * self.peak,
            (_, 0..=1) => self.peak,
            _ => 0.0,
        }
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
