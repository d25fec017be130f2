//! A success under a throttle that does not have to wait, beside limiters that are added to a plain call.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::LazyLock;

use backoff_core::Policy;
use backoff_macros::retry;
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use tokio::sync::Semaphore;

use crate::subjects::{Busy, Reply, operation};

const HOST: &str = "api.merchant.example";
/// No loop reaches it. governor's burst is a second's worth.
const QUOTA: Quota = Quota::per_second(NonZeroU32::new(1_000_000_000).unwrap());

static LIMITER: LazyLock<DefaultDirectRateLimiter> = LazyLock::new(|| RateLimiter::direct(QUOTA));
static SLOTS: Semaphore = Semaphore::const_new(8);

pub mod throttled {
    use super::*;
    pub use crate::subjects::blocking::{bare, inline as plain};

    #[inline(never)]
    #[retry(exponential(base = "100s"), max = 5, jitter, throttle)]
    pub fn throttle(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    #[retry(exponential(base = "100s"), max = 5, jitter, throttle(rate = "1000000000/s"))]
    pub fn rate(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    #[retry(policy = "inventory.reserve-limited")]
    pub fn rate_named(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    pub fn rate_closure(input: u64, _: &Policy) -> Reply {
        backoff_core::retry("inventory.reserve-limited", || operation(input)).run()
    }

    #[inline(never)]
    pub fn governor(input: u64, policy: &Policy) -> Reply {
        LIMITER.check().map_err(|_| Busy(0))?;
        plain(input, policy)
    }

    #[inline(never)]
    #[retry(policy = "inventory.reserve-limited", key = black_box(HOST))]
    pub fn rate_keyed(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    pub fn governor_keyed(input: u64, policy: &Policy) -> Reply {
        static LIMITER: LazyLock<DefaultKeyedRateLimiter<&str>> =
            LazyLock::new(|| RateLimiter::keyed(QUOTA));
        LIMITER.check_key(&black_box(HOST)).map_err(|_| Busy(0))?;
        plain(input, policy)
    }

    #[inline(never)]
    #[retry(exponential(base = "100s"), max = 5, jitter, throttle(concurrency = 8))]
    pub fn concurrency(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    pub fn semaphore(input: u64, policy: &Policy) -> Reply {
        let _slot = SLOTS.try_acquire().map_err(|_| Busy(0))?;
        plain(input, policy)
    }
}

pub mod throttled_async {
    use super::*;
    pub use crate::subjects::asynchronous::{bare, inline as plain};

    #[retry(exponential(base = "100s"), max = 5, jitter, throttle)]
    pub async fn throttle(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[retry(exponential(base = "100s"), max = 5, jitter, throttle(rate = "1000000000/s"))]
    pub async fn rate(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    pub async fn governor(input: u64, policy: &Policy) -> Reply {
        LIMITER.check().map_err(|_| Busy(0))?;
        plain(input, policy).await
    }

    #[retry(exponential(base = "100s"), max = 5, jitter, throttle(concurrency = 8))]
    pub async fn concurrency(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    pub async fn semaphore(input: u64, policy: &Policy) -> Reply {
        let _slot = SLOTS.acquire().await.map_err(|_| Busy(0))?;
        plain(input, policy).await
    }
}
