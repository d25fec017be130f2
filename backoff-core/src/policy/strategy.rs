//! The nominal wait before each retry.

use alloc::format;
use core::time::Duration;

use super::{Invalid, Nanos};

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
    #[inline(always)]
    pub(crate) fn nominal(&self, n: u32) -> Nanos {
        let steps = n.saturating_sub(1);
        match *self {
            Self::Fixed { delay: base } | Self::Decorrelated { base } => base.as_nanos(),
            Self::Linear { base, step } => linear(base, step, n),
            Self::Exponential { base, factor } => grow(base.as_nanos(), factor, steps),
            Self::Hybrid { base, step, after, factor } => {
                grow(linear(base, step, n.min(after)), factor, n.saturating_sub(after))
            }
            Self::Fibonacci { base } => base.as_nanos().saturating_mul(fibonacci(n)),
            Self::Schedule { ref delays } => {
                let listed = usize::try_from(steps).ok().and_then(|index| delays.get(index));
                listed.or(delays.last()).map_or(0, Duration::as_nanos)
            }
        }
    }

    /// Whether the wait has no upper bound of its own.
    pub(crate) fn grows(&self) -> bool {
        match *self {
            Self::Fixed { .. } | Self::Schedule { .. } => false,
            Self::Linear { step, .. } => !step.is_zero(),
            Self::Exponential { base, factor } => factor > 1.0 && !base.is_zero(),
            Self::Hybrid { after, factor, .. } => factor > 1.0 && self.nominal(after) > 0,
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

fn linear(base: Duration, step: Duration, n: u32) -> Nanos {
    (base.as_nanos() + step.as_nanos() * Nanos::from(n.saturating_sub(1)))
        .min(Duration::MAX.as_nanos())
}

/// `base · factor^exponent`: exact for a whole factor, else to the nearest nanosecond.
#[inline]
fn grow(base: Nanos, factor: f64, exponent: u32) -> Nanos {
    // A `Duration` has 94 bits, so this shift cannot overflow.
    if factor == 2.0 && exponent < 32 {
        base << exponent
    } else {
        grow_by_any_factor(base, factor, exponent)
    }
}

#[inline(never)]
fn grow_by_any_factor(base: Nanos, factor: f64, exponent: u32) -> Nanos {
    if exponent == 0 {
        return base;
    }
    let whole = factor as u64;
    if whole as f64 == factor {
        return base.saturating_mul(u128::from(whole).saturating_pow(exponent));
    }
    // `f64::powi` and `f64::round` need `std`. The cast saturates, and reads 0 × ∞ as 0.
    let (mut times, mut square) = (1.0, factor);
    for bit in 0..u32::BITS - exponent.leading_zeros() {
        if exponent >> bit & 1 == 1 {
            times *= square;
        }
        square *= square;
    }
    ((base as f64 * times + 0.5) as Nanos).max(base)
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
