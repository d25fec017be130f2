//! The tokens of a retry budget.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::policy::Budget;

/// The level is counted in billionths of a token, so that ratios add up exactly.
const TOKEN: u64 = 1_000_000_000;
/// The level of a full bucket, whatever its size. Healthy calls need only read this.
const FULL: u64 = u64::MAX;

/// The tokens that a [`Budget`] has left. It starts full, and can be shared between threads.
///
/// Calls find their own buckets; this is for code that drives a [`State`](super::State).
/// The budget is passed in each time, so it can change while the tokens stay.
///
/// ```
/// use backoff_core::machine::{Bucket, Decision, Failure, Randomness, State};
/// use backoff_core::{Policy, Reason};
/// use std::time::Duration;
///
/// let policy: Policy = "budget(burst = 1)".parse()?;
/// let (bucket, now) = (Bucket::new(), Duration::ZERO);
/// let call = || {
///     bucket.deposit(policy.budget().unwrap());
///     let failure = Failure::at(now).paying_from(&bucket, now);
///     State::new().decide(&policy, failure, &mut Randomness::new())
/// };
/// assert!(matches!(call(), Decision::Wait(_)));
/// assert_eq!(call(), Decision::Stop(Reason::BudgetEmpty));
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
#[derive(Debug)]
pub struct Bucket {
    level: AtomicU64,
    /// Time is credited only when a token is wanted, so that a deposit reads no clock.
    credited_until: Mutex<Duration>,
}

impl Bucket {
    /// A full bucket.
    pub fn new() -> Self {
        Self { level: AtomicU64::new(FULL), credited_until: Mutex::new(Duration::ZERO) }
    }

    /// Adds what one call earns.
    #[inline]
    pub fn deposit(&self, budget: Budget) {
        if self.is_full() {
            return;
        }
        let earned = billionths(budget.ratio_percent() / 100.0);
        let _ = self.level.fetch_update(Relaxed, Relaxed, |level| {
            let level = level.saturating_add(earned);
            Some(if level >= capacity(budget) { FULL } else { level })
        });
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.level.load(Relaxed) == FULL
    }

    /// The tokens that it holds. Asking changes nothing.
    pub(crate) fn tokens(&self, budget: Budget, now: Duration) -> f64 {
        let until = self.credited_until.lock().unwrap_or_else(PoisonError::into_inner);
        let level =
            self.level.load(Relaxed).saturating_add(earned_in(now.saturating_sub(*until), budget));
        level.min(capacity(budget)) as f64 / TOKEN as f64
    }

    /// Takes one token, if there is one.
    pub(super) fn withdraw(&self, budget: Budget, now: Duration) -> bool {
        let mut until = self.credited_until.lock().unwrap_or_else(PoisonError::into_inner);
        let earned = earned_in(now.saturating_sub(*until), budget);
        *until = now.max(*until);

        let mut paid = false;
        let _ = self.level.fetch_update(Relaxed, Relaxed, |level| {
            let level = level.saturating_add(earned).min(capacity(budget));
            paid = level >= TOKEN;
            Some(if paid { level - TOKEN } else { level })
        });
        paid
    }
}

impl Default for Bucket {
    fn default() -> Self {
        Self::new()
    }
}

fn earned_in(time: Duration, budget: Budget) -> u64 {
    let earned =
        time.as_nanos().saturating_mul(billionths(budget.per_second()).into()) / 1_000_000_000;
    u64::try_from(earned).unwrap_or(u64::MAX)
}

fn capacity(budget: Budget) -> u64 {
    u64::from(budget.burst()) * TOKEN
}

fn billionths(tokens: f64) -> u64 {
    (tokens * TOKEN as f64 + 0.5) as u64
}
