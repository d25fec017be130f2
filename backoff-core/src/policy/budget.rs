//! The settings of a retry budget. The tokens themselves are in `machine::Bucket`.

use alloc::format;

use super::Invalid;
use super::jitter::validate_percent;

/// A limit on retries across calls, so that an outage does not multiply the load.
///
/// Three layers that each retry three times turn one request into 64 against a service that is
/// down. A budget is a token bucket that starts full: each call adds `ratio` of a token, each
/// second adds `per_second`, and a retry takes one. First attempts always run.
///
/// ```
/// use backoff_core::{Budget, Policy};
///
/// let budget = Budget::default().with_ratio_percent(10.0).with_burst(20);
/// let policy = Policy::builder().budget(budget).build()?;
/// assert_eq!(policy, r#"budget(ratio = "10%", burst = 20)"#.parse()?);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    ratio_percent: f64,
    per_second: f64,
    burst: u32,
}

/// `budget(ratio = "20%", per_second = 1, burst = 100)`.
impl Default for Budget {
    fn default() -> Self {
        Self { ratio_percent: 20.0, per_second: 1.0, burst: 100 }
    }
}

impl Budget {
    /// Sets the share of a token that each call adds: `20.0` pays for one retry in five calls.
    #[must_use]
    pub fn with_ratio_percent(self, ratio_percent: f64) -> Self {
        Self { ratio_percent, ..self }
    }

    /// Sets the tokens that each second adds, so that a quiet client can still retry.
    #[must_use]
    pub fn with_per_second(self, per_second: f64) -> Self {
        Self { per_second, ..self }
    }

    /// Sets the most tokens that the bucket holds.
    #[must_use]
    pub fn with_burst(self, burst: u32) -> Self {
        Self { burst, ..self }
    }

    /// The percentage of a token that each call adds.
    pub fn ratio_percent(self) -> f64 {
        self.ratio_percent
    }

    /// The tokens that each second adds.
    pub fn per_second(self) -> f64 {
        self.per_second
    }

    /// The most tokens that the bucket holds.
    pub fn burst(self) -> u32 {
        self.burst
    }

    pub(crate) fn validate(self) -> Result<(), Invalid> {
        validate_percent("ratio", self.ratio_percent)?;
        if !(0.0..=1e9).contains(&self.per_second) {
            let rate = self.per_second;
            let message = format!("`per_second` is {rate}; write a number from 0 to 1000000000");
            return Err(Invalid::new("per_second", message));
        }
        if self.burst == 0 {
            let message = "`burst` is 0, which allows no retry; write at least 1, or `max = 0`";
            return Err(Invalid::new("burst", message));
        }
        Ok(())
    }
}
