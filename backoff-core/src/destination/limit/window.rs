//! Learns how many attempts a destination takes at once.
//!
//! An attempt's *crowd* is how many were running as it began. A limit on the rate refuses attempts
//! whatever their crowd, and a limit on the number at once refuses only the most crowded.

use std::time::Duration;

use super::Number;

/// A pattern of refusals is believed once its chance is below e to the minus this.
const BEYOND_CHANCE: f64 = 10.0;
/// So many successes with the window full earn a try with more. A wider window needs its own width.
const BETWEEN_TRIES: u32 = 40;
/// Attempts may hang, or wait for each other. So each silence of this length makes room for one more.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    width: Option<u32>,
    /// The successes with it full since a try last failed, as a multiple of those that earn one.
    earned: f64,
    last_outcome: Duration,
    pattern: Pattern,
}

/// Refusals since which no attempt with as large a crowd has succeeded.
#[derive(Clone, Copy, Debug, Default)]
struct Pattern {
    /// `None` if there have been no such refusals.
    least_crowd: Option<u32>,
    /// Minus the logarithm of its chance.
    surprise: f64,
    /// Whether a less crowded attempt has succeeded since the last of them. If not, all are being refused.
    has_contrast: bool,
}

impl Window {
    pub(super) fn at_once(&self, now: Duration) -> Option<u32> {
        let tried = f64::from(self.width?) * (1.0 + 0.1 * (self.earned - 1.0).max(0.0).powi(3));
        let silences = now.saturating_sub(self.last_outcome).div_duration_f64(SILENCE);
        Some((tried.ceil() + silences.floor()) as u32)
    }

    pub(super) fn served(&mut self, crowd: u32, now: Duration) {
        self.last_outcome = now;
        self.pattern.least_crowd.take_if(|least| crowd >= *least);
        self.pattern.has_contrast = true;
        if self.width.is_some_and(|width| crowd >= width) {
            self.earned += 1.0 / f64::from(BETWEEN_TRIES.max(crowd));
        }
    }

    /// Whether a refused attempt was a try with more. That says nothing of the rate.
    pub(super) fn explains(&mut self, crowd: u32, now: Duration) -> bool {
        self.last_outcome = now;
        let was_try = self.width.is_some_and(|width| crowd > width);
        if was_try {
            (self.width, self.earned) = (Some(crowd - 1), 0.0);
        }
        was_try
    }

    /// Whether this refusal completes a pattern, and so sets the width. `share` of all attempts are refused.
    pub(super) fn narrows(&mut self, crowd: u32, share: f64) -> bool {
        let pattern = &mut self.pattern;
        if pattern.least_crowd.is_none() {
            (pattern.surprise, pattern.has_contrast) = (0.0, true);
        }
        let least = *pattern.least_crowd.insert(pattern.least_crowd.unwrap_or(crowd).min(crowd));
        if std::mem::take(&mut pattern.has_contrast) {
            pattern.surprise -= share.ln();
        }
        let is_complete = pattern.surprise >= BEYOND_CHANCE && least > 1;
        if is_complete {
            (self.width, self.earned, pattern.least_crowd) = (Some(least - 1), 0.0, None);
        }
        is_complete
    }

    pub(super) fn numbers(&mut self) -> [&mut dyn Number; 6] {
        let Self {
            width,
            earned,
            last_outcome,
            pattern: Pattern { least_crowd, surprise, has_contrast },
        } = self;
        [width, earned, last_outcome, least_crowd, surprise, has_contrast]
    }
}
