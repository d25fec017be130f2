//! Backing off from a store or broker that cannot be reached.

use std::fmt::Display;
use std::time::Duration;

use crate::machine::delays::Delays;
use crate::policy::{Jitter, Policy};
use crate::telemetry;

/// The waits of one outage. Its policy is its own, so that `hold` cannot keep a consumer away.
#[derive(Debug, Default)]
pub struct Reconnect {
    delays: Option<Delays>,
    failures: u32,
}

impl Reconnect {
    const BASE: Duration = Duration::from_millis(50);
    const CAP: Duration = Duration::from_secs(2);

    /// The wait before the next try. An outage is logged as it begins, and then about once a minute.
    pub fn failed(&mut self, error: &dyn Display) -> Duration {
        if self.failures == 0 {
            telemetry::warn(&format_args!("{error}; trying again"));
        }
        self.failures = (self.failures + 1) % 40;
        let delays = self.delays.get_or_insert_with(|| {
            let policy = Policy::builder().exponential(Self::BASE).jitter(Jitter::STANDARD);
            policy.cap(Self::CAP).unlimited().build().unwrap_or_default().delays()
        });
        delays.next().unwrap_or(Self::CAP)
    }

    /// Ends the outage, if there was one.
    pub fn succeeded(&mut self) {
        if std::mem::take(self).delays.is_some() {
            telemetry::reconnected();
        }
    }
}
