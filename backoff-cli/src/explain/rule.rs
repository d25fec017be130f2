//! The rule of thumb for lock and row conflicts: start at 10 to 20% of the p99 latency, and retry
//! five times at most.

use std::time::Duration;

use backoff_core::__private::cli::{Key, without};
use backoff_core::Policy;
use serde::Serialize;

use crate::outlook::{self, Outlook};
use crate::output::time::Time;

const MOST_RETRIES: u64 = 5;

#[derive(Serialize)]
pub(super) struct RuleOfThumb {
    p99_ms: Time,
    base_ms: Time,
    base_min_ms: Time,
    base_max_ms: Time,
    base_fits: bool,
    retries_fit: bool,
}

impl RuleOfThumb {
    pub(super) fn apply(policy: &Policy, p99: Duration) -> Self {
        let (base, low, high) = (outlook::base(policy), (p99 / 10).into(), (p99 / 5).into());
        let retries = Outlook::of(&without(policy, &[Key::Hold])).retries_max;
        Self {
            p99_ms: p99.into(),
            base_ms: base,
            base_min_ms: low,
            base_max_ms: high,
            base_fits: (low..=high).contains(&base),
            retries_fit: retries.is_some_and(|retries| retries <= MOST_RETRIES),
        }
    }

    pub(super) fn text(&self) -> String {
        let Self { p99_ms: p99, base_ms: base, base_min_ms: low, base_max_ms: high, .. } = self;
        let place = match self.base_fits {
            true => "within",
            false if base < low => "below",
            false => "above",
        };
        format!(
            "for lock and row conflicts, with a p99 of {p99}:\n\
             the base of {base} is {place} the advised {low} to {high} (10 to 20% of the p99)\n\
             the retries are {} the advised {MOST_RETRIES} at most",
            if self.retries_fit { "within" } else { "above" },
        )
    }
}
