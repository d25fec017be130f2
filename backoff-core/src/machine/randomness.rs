//! Where jitter comes from.

use core::time::Duration;

use rand::{Rng, RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::policy::{Window, from_nanos};

/// The source of one call's jitter.
///
/// ```
/// use backoff_core::{Policy, machine::Randomness};
///
/// let policy: Policy = r#"fixed(delay = "1s"), max = 1, jitter"#.parse()?;
/// let only_wait = |randomness| policy.delays_with(randomness).next().unwrap().as_millis();
/// assert_eq!(only_wait(Randomness::shortest()), 500);
/// assert_eq!(only_wait(Randomness::longest()), 1500);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Randomness(Source);

#[derive(Clone, Debug)]
enum Source {
    #[cfg(feature = "std")]
    Unseeded,
    Seeded(Xoshiro256PlusPlus),
    Shortest,
    Longest,
}

impl Randomness {
    /// Takes a seed from the operating system at its first draw.
    ///
    /// A generator kept per thread would be copied by `fork`, and the copies would retry in step.
    #[cfg(feature = "std")]
    pub fn new() -> Self {
        Self(Source::Unseeded)
    }

    /// Gives the same draws for the same seed, on every platform.
    pub fn seeded(seed: u64) -> Self {
        Self(Source::Seeded(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    /// Always picks the low end of a window.
    pub fn shortest() -> Self {
        Self(Source::Shortest)
    }

    /// Always picks the high end of a window.
    pub fn longest() -> Self {
        Self(Source::Longest)
    }

    #[inline(always)]
    pub(crate) fn within(&mut self, Window { low, high }: Window) -> Duration {
        #[cfg(feature = "std")]
        if low < high && matches!(self.0, Source::Unseeded) {
            *self = Self::seeded(system_seed());
        }
        from_nanos(match &mut self.0 {
            Source::Seeded(rng) if low < high => low + up_to(high - low, rng),
            Source::Shortest => low.min(high),
            _ => high,
        })
    }
}

/// What `rng.random_range(0..=most)` draws. Under 2^64, which is five centuries, half of its
/// arithmetic is enough.
#[inline]
fn up_to(most: u128, rng: &mut Xoshiro256PlusPlus) -> u128 {
    #[cold]
    fn in_full(most: u128, rng: &mut Xoshiro256PlusPlus) -> u128 {
        rng.random_range(0..=most)
    }
    let Ok(count) = u64::try_from(most + 1) else { return in_full(most, rng) };
    let mut scaled = || u128::from(rng.next_u64()) * u128::from(count);
    ((scaled() >> 64) + scaled()) >> 64
}

#[cfg(feature = "std")]
impl Default for Randomness {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "std")]
#[cold]
fn system_seed() -> u64 {
    use rand::TryRng;
    // A retry must not fail for want of entropy, and the clock still tells clients apart.
    rand::rngs::SysRng.try_next_u64().unwrap_or_else(|_| {
        std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shorter_arithmetic_draws_what_rand_does() {
        let mut ours = Xoshiro256PlusPlus::seed_from_u64(7);
        let mut rands = ours.clone();
        for most in (1..95).flat_map(|bits| [(1 << bits) - 2, (1 << bits) - 1, 3 << (bits - 1)]) {
            for _ in 0..100 {
                assert_eq!(up_to(most, &mut ours), rands.random_range(0..=most), "up to {most}");
            }
        }
    }
}
