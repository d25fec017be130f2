//! The nominal wait before each retry.

use alloc::format;
use core::time::Duration;

use super::{Invalid, from_nanos};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Strategy {
    Fixed { delay: Duration },
    Linear { base: Duration, step: Duration },
    Exponential { base: Duration, factor: f64 },
    Hybrid { base: Duration, step: Duration, after: u32, factor: f64 },
    Fibonacci { base: Duration },
    Decorrelated { base: Duration },
    Schedule { delays: List },
}

impl Strategy {
    pub(crate) const DEFAULT_FACTOR: f64 = 2.0;
    /// The most entries that a `schedule` may list.
    pub(crate) const MAX_SCHEDULE: usize = 1000;

    /// The wait before retry `n`, from 1, before the cap and jitter. Takes constant time.
    ///
    /// For `decorrelated` this is the low end of every window.
    pub(crate) fn nominal(&self, n: u32) -> Duration {
        let steps = n.saturating_sub(1);
        match *self {
            Self::Fixed { delay: base } | Self::Decorrelated { base } => base,
            Self::Linear { base, step } => base.saturating_add(step.saturating_mul(steps)),
            Self::Exponential { base, factor } => grow(base, factor, steps),
            Self::Hybrid { base, step, after, factor } => {
                let last_linear = Self::Linear { base, step }.nominal(n.min(after));
                grow(last_linear, factor, n.saturating_sub(after))
            }
            Self::Fibonacci { base } => from_nanos(base.as_nanos().saturating_mul(fibonacci(n))),
            Self::Schedule { ref delays } => {
                let listed = usize::try_from(steps).ok().and_then(|index| delays.get(index));
                listed.or(delays.last()).copied().unwrap_or_default()
            }
        }
    }

    /// Whether the wait has no upper bound of its own.
    pub(crate) fn grows(&self) -> bool {
        match *self {
            Self::Fixed { .. } | Self::Schedule { .. } => false,
            Self::Linear { step, .. } => !step.is_zero(),
            Self::Exponential { base, factor } => factor > 1.0 && !base.is_zero(),
            Self::Hybrid { after, factor, .. } => factor > 1.0 && !self.nominal(after).is_zero(),
            Self::Fibonacci { base } | Self::Decorrelated { base } => !base.is_zero(),
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        match *self {
            Self::Exponential { factor, .. } | Self::Hybrid { factor, .. }
                if !(factor.is_finite() && factor >= 1.0) =>
            {
                let message = format!("`factor` is {factor}; write a finite number of at least 1");
                Err(Invalid::new("factor", message))
            }
            Self::Hybrid { after: 0, .. } => Err(Invalid::new(
                "after",
                "`after` is 0; write at least 1, or use `exponential` for no linear part",
            )),
            Self::Schedule { ref delays } if delays.is_empty() => Err(Invalid::new(
                "delays",
                r#"`delays` is empty; list at least one wait, such as ["1s", "1m"]"#,
            )),
            Self::Schedule { ref delays } if delays.len() > Self::MAX_SCHEDULE => {
                Err(Invalid::new(
                    "delays",
                    format!("`delays` is too long; list at most {} waits", Self::MAX_SCHEDULE),
                ))
            }
            _ => Ok(()),
        }
    }
}

/// `base · factor^exponent`: exact for a whole factor, else to the nearest nanosecond.
fn grow(base: Duration, factor: f64, exponent: u32) -> Duration {
    if exponent == 0 {
        return base;
    }
    let whole = factor as u64;
    if whole as f64 == factor {
        let times = u128::from(whole).saturating_pow(exponent);
        return from_nanos(base.as_nanos().saturating_mul(times));
    }
    // `f64::powi` and `f64::round` need `std`. The cast saturates, and reads 0 × ∞ as 0.
    let (mut times, mut square) = (1.0, factor);
    for bit in 0..u32::BITS - exponent.leading_zeros() {
        if exponent >> bit & 1 == 1 {
            times *= square;
        }
        square *= square;
    }
    from_nanos((base.as_nanos() as f64 * times + 0.5) as u128).max(base)
}

fn fibonacci(n: u32) -> u128 {
    // The 150th number of nanoseconds is already past `Duration::MAX`.
    (1..n.min(150)).fold((1, 1), |(this, next), _| (next, this + next)).0
}

/// Shared where it can be, because a policy is copied to each of its heirs in each environment.
#[cfg(target_has_atomic = "ptr")]
type List = alloc::sync::Arc<[Duration]>;
#[cfg(not(target_has_atomic = "ptr"))]
type List = alloc::boxed::Box<[Duration]>;
