//! The window from which a wait is drawn.

use alloc::format;
use core::time::Duration;

use super::{Invalid, from_nanos};

/// How a wait is spread around its nominal value `d`, so that clients do not retry in step.
///
/// If the top of the window passes the policy's cap, the window is scaled down until its top is
/// the cap. No wait exceeds the cap, and clients stay spread out there.
///
/// ```
/// use backoff_core::{Amount, Jitter, Policy};
/// use std::time::Duration;
///
/// let policy = Policy::builder()
///     .fixed(Duration::from_secs(1))
///     .jitter(Jitter::Add(Amount::Percent(20.0)))
///     .build()?;
/// assert!(policy.delays().all(|wait| (1000..=1200).contains(&wait.as_millis())));
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Jitter {
    /// Exactly `d`.
    None,
    /// Uniform in `[0, d]`.
    Full,
    /// Uniform in `[d/2, d]`.
    Equal,
    /// Uniform in `d` ± the amount, the low end no less than zero.
    Spread(Amount),
    /// Uniform from `d` to `d` plus the amount.
    Add(Amount),
}

/// The size of a [`Jitter`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Amount {
    /// A share of the wait, from 0 to 10,000: `20.0` is 20%.
    Percent(f64),
    /// The same time, whatever the wait.
    Time(Duration),
}

impl Jitter {
    /// Uniform in `[0.5d, 1.5d]`: what a bare `jitter` means.
    pub const STANDARD: Self = Self::Spread(Amount::Percent(50.0));

    /// The shortest and the longest wait for a nominal one.
    pub(crate) fn window(self, nominal: Duration, cap: Duration) -> (Duration, Duration) {
        let (d, cap) = (nominal.min(cap).as_nanos(), cap.as_nanos());
        let (low, high) = match self {
            Self::None => (d, d),
            Self::Full => (0, d),
            Self::Equal => (d / 2, d),
            Self::Spread(amount) => (d.saturating_sub(amount.of(d)), d + amount.of(d)),
            Self::Add(amount) => (d, d + amount.of(d)),
        };
        if high <= cap {
            return (from_nanos(low), from_nanos(high));
        }
        let low = match low.checked_mul(cap) {
            Some(product) => product / high,
            None => (cap as f64 * (low as f64 / high as f64)) as u128,
        };
        (from_nanos(low.min(cap)), from_nanos(cap))
    }

    pub(crate) fn has_effect(self) -> bool {
        match self {
            Self::None => false,
            Self::Full | Self::Equal => true,
            Self::Spread(amount) | Self::Add(amount) => {
                amount != Amount::Percent(0.0) && amount != Amount::Time(Duration::ZERO)
            }
        }
    }

    pub(crate) fn validate(self) -> Result<(), Invalid> {
        match self {
            Self::Spread(Amount::Percent(percent)) => validate_percent("spread", percent),
            Self::Add(Amount::Percent(percent)) => validate_percent("add", percent),
            _ => Ok(()),
        }
    }
}

impl Amount {
    fn of(self, nanos: u128) -> u128 {
        match self {
            // Whole parts per million keep 10% of 100 ms at exactly 10 ms.
            Self::Percent(percent) => nanos * (percent * 1e4 + 0.5) as u128 / 1_000_000,
            Self::Time(time) => time.as_nanos(),
        }
    }
}

pub(super) fn validate_percent(key: &'static str, percent: f64) -> Result<(), Invalid> {
    if (0.0..=10_000.0).contains(&percent) {
        return Ok(());
    }
    Err(Invalid::new(key, format!("`{key}` is {percent}%; write a percentage from 0% to 10000%")))
}
