//! The window from which a wait is drawn.

use alloc::format;
use core::time::Duration;

use super::{Invalid, Nanos};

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

/// The ends of the range that a wait is drawn from.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) low: Nanos,
    pub(crate) high: Nanos,
}

impl Window {
    pub(crate) fn new(low: Duration, high: Duration) -> Self {
        Self { low: low.as_nanos(), high: high.as_nanos() }
    }
}

impl Jitter {
    /// Uniform in `[0.5d, 1.5d]`: what a bare `jitter` means.
    pub const STANDARD: Self = Self::Spread(Amount::Percent(50.0));

    /// The shortest and the longest wait for a nominal one.
    #[inline]
    pub(crate) fn window(self, nominal: Nanos, cap: Duration) -> Window {
        let (d, cap) = (nominal.min(cap.as_nanos()), cap.as_nanos());
        let (low, high) = match self {
            Self::None => (d, d),
            Self::Full => (0, d),
            Self::Equal => (d / 2, d),
            Self::Spread(amount) => {
                let spread = amount.of(d);
                (d.saturating_sub(spread), d + spread)
            }
            Self::Add(amount) => (d, d + amount.of(d)),
        };
        if high <= cap {
            return Window { low, high };
        }
        let low = match low.checked_mul(cap) {
            Some(product) => product / high,
            None => (cap as f64 * (low as f64 / high as f64)) as u128,
        };
        Window { low: low.min(cap), high: cap }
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
    fn of(self, nanos: Nanos) -> Nanos {
        match self {
            // Whole parts per million keep 10% of 100 ms at exactly 10 ms.
            Self::Percent(percent) => {
                let millionths = nanos * u128::from((percent * 1e4 + 0.5) as u32);
                // Dividing 128 bits is a call into the runtime, and dividing 64 a multiplication.
                u64::try_from(millionths)
                    .map_or_else(|_| millionths / 1_000_000, |small| (small / 1_000_000).into())
            }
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
