//! What `stats` says of one destination.

use std::time::Duration;

use crate::reason::Reason;

/// A destination whose calls a breaker or a throttle is holding up, from
/// [`PolicyStats::held_up`](crate::PolicyStats::held_up).
///
/// ```
/// use backoff_core::{Policies, Reason, retry, stats};
///
/// Policies::from_iter([("api", "max = 0, throttle".parse()?)]).install()?;
/// assert!(retry("api", || Err::<(), _>("slow down")).key("api.example").run().is_err());
///
/// let stats = stats();
/// let [held] = stats.get("api").unwrap().held_up() else { panic!() };
/// assert_eq!((held.key(), held.reason()), (Some("api.example"), Reason::Throttled));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct HeldUp {
    pub(super) key: Option<String>,
    pub(super) reason: Reason,
    pub(super) held_for: Duration,
    pub(super) paused_for: Duration,
    pub(super) rate: Option<f64>,
    pub(super) concurrency: Option<u32>,
    pub(super) calls_in_line: usize,
}

impl HeldUp {
    /// Its key, as events give it. The calls that have no key, and a broker's consumer, have `None`.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// [`Reason::BreakerOpen`], or [`Reason::Throttled`] while attempts take turns: under a written or a
    /// learned limit, or as a line drains after an outage.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The time since the breaker opened, the destination first said "slow down", or else its line formed.
    pub fn held_for(&self) -> Duration {
        self.held_for
    }

    /// What is left of a pause that the destination has asked for.
    pub fn paused_for(&self) -> Duration {
        self.paused_for
    }

    /// The learned rate, in attempts a second.
    pub fn rate(&self) -> Option<f64> {
        self.rate
    }

    /// The learned number of attempts at once.
    pub fn concurrency(&self) -> Option<u32> {
        self.concurrency
    }

    /// The calls that are waiting.
    pub fn calls_in_line(&self) -> usize {
        self.calls_in_line
    }
}
