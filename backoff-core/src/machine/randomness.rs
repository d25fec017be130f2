//! Where jitter comes from.

use core::time::Duration;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::policy::from_nanos;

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

    pub(super) fn within(&mut self, (low, high): (Duration, Duration)) -> Duration {
        match &mut self.0 {
            _ if low >= high => high,
            #[cfg(feature = "std")]
            Source::Unseeded => {
                *self = Self::seeded(system_seed());
                self.within((low, high))
            }
            Source::Seeded(rng) => from_nanos(rng.random_range(low.as_nanos()..=high.as_nanos())),
            Source::Shortest => low,
            Source::Longest => high,
        }
    }
}

#[cfg(feature = "std")]
impl Default for Randomness {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(feature = "std")]
fn system_seed() -> u64 {
    use rand::TryRng;
    // A retry must not fail for want of entropy, and the clock still tells clients apart.
    rand::rngs::SysRng.try_next_u64().unwrap_or_else(|_| {
        std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
    })
}
