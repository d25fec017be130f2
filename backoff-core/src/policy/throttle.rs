//! The settings of a throttle. What it learns is in `destination`.

use core::time::Duration;

use super::{Invalid, from_nanos};

/// Keeps the attempts at a destination within what it will take. They wait in line for their turns.
///
/// It sets no limit until the destination says "slow down". It then learns the rate and the number at
/// once that the destination takes. A limit that is written here holds from the first attempt on.
///
/// ```
/// use backoff_core::{Policy, Throttle};
/// use std::time::Duration;
///
/// let throttle = Throttle::default().with_rate(600, Duration::from_secs(10)).with_concurrency(8);
/// let policy = Policy::builder().throttle(throttle).build()?;
/// assert_eq!(policy, r#"throttle(rate = "600/10s", concurrency = 8)"#.parse()?);
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle {
    rate: Option<(u32, Duration)>,
    burst: u32,
    concurrency: Option<u32>,
}

/// A bare `throttle`, which has only the limits that it learns.
impl Default for Throttle {
    fn default() -> Self {
        Self { rate: None, burst: 1, concurrency: None }
    }
}

impl Throttle {
    /// Lets `attempts` begin in each `period`, evenly spaced.
    #[must_use]
    pub fn with_rate(self, attempts: u32, period: Duration) -> Self {
        Self { rate: Some((attempts, period)), ..self }
    }

    /// Sets how many attempts may begin together, after a quiet time in which their turns went unused.
    #[must_use]
    pub fn with_burst(self, burst: u32) -> Self {
        Self { burst, ..self }
    }

    /// Sets the most attempts that may be running.
    #[must_use]
    pub fn with_concurrency(self, concurrency: impl Into<Option<u32>>) -> Self {
        Self { concurrency: concurrency.into(), ..self }
    }

    /// The written rate: so many attempts in so long.
    pub fn rate(self) -> Option<(u32, Duration)> {
        self.rate
    }

    /// How many attempts may begin together, after a quiet time.
    pub fn burst(self) -> u32 {
        self.burst
    }

    /// The written limit on the attempts that may be running.
    pub fn concurrency(self) -> Option<u32> {
        self.concurrency
    }

    /// The time for one attempt at the written rate. It is rounded up, so that the rate is never passed.
    #[cfg_attr(not(feature = "std"), allow(dead_code))]
    pub(crate) fn interval(self) -> Option<Duration> {
        let (attempts, period) = self.rate?;
        Some(from_nanos(period.as_nanos().div_ceil(attempts.max(1).into())))
    }

    pub(crate) fn validate(self) -> Result<(), Invalid> {
        let (name, message) = match self {
            Self { rate: Some((0, _)), .. } => {
                ("rate", r#"`rate` allows no attempt; write at least 1, as in "1/h""#)
            }
            Self { rate: Some((_, Duration::ZERO)), .. } => {
                ("rate", r#"`rate` has a time of zero; write a longer one, as in "50/s""#)
            }
            Self { burst: 0, .. } => ("burst", "`burst` is 0; write at least 1"),
            Self { concurrency: Some(0), .. } => {
                ("concurrency", "`concurrency` is 0; write at least 1")
            }
            _ => return Ok(()),
        };
        Err(Invalid::new(name, message))
    }
}
