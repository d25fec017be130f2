//! The same operation under each library, with the same policy as nearly as each can say it:
//! exponential from a base, with jitter, and five retries.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Duration;

use backoff_core::{Policies, Policy};
use backoff_macros::retry;
use backon::{BlockingRetryable, ExponentialBuilder, Retryable};

#[derive(Debug)]
pub struct Busy(#[allow(dead_code)] pub u64);

pub type Reply = Result<u64, Busy>;

/// The input for which the operation fails.
pub const FAIL: u64 = u64::MAX;

#[inline(never)]
pub fn operation(input: u64) -> Reply {
    if black_box(input) == FAIL { Err(Busy(input)) } else { Ok(input) }
}

async fn operation_async(input: u64) -> Reply {
    operation(input)
}

const BASE: Duration = Duration::from_secs(100);
const TEXT: &str = r#"exponential(base = "100s"), max = 5, jitter"#;
pub static POLICY: LazyLock<Policy> = LazyLock::new(|| TEXT.parse().unwrap());

pub fn install() {
    let with = |more| format!("{TEXT}, {more}").parse().unwrap();
    let policies = [
        ("inventory.reserve-stock", POLICY.clone()),
        ("inventory.reserve-budget", with("budget")),
        ("inventory.reserve-timed", with(r#"timeout = "1s""#)),
        ("inventory.reserve-guarded", with("breaker")),
        ("inventory.reserve-limited", with(r#"throttle(rate = "1000000000/s")"#)),
        ("inventory.reserve-troubled", "max = 0, breaker".parse().unwrap()),
    ];
    Policies::from_iter(policies).install().unwrap();
}

fn backon_policy() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(BASE)
        .without_max_delay()
        .with_max_times(5)
        .with_jitter()
}

pub mod blocking {
    use super::*;

    #[inline(never)]
    pub fn bare(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    pub fn by_hand(input: u64, _: &Policy) -> Reply {
        let mut retries = 0;
        loop {
            match operation(input) {
                Err(_) if retries < 5 => std::thread::sleep(BASE * (1 << retries)),
                outcome => return outcome,
            }
            retries += 1;
        }
    }

    #[inline(never)]
    #[retry(exponential(base = "100s"), max = 5, jitter)]
    pub fn inline(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    #[retry(policy = "inventory.reserve-stock")]
    pub fn named(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    pub fn closure(input: u64, policy: &Policy) -> Reply {
        backoff_core::retry(policy, || operation(input)).run()
    }

    #[inline(never)]
    pub fn closure_named(input: u64, _: &Policy) -> Reply {
        backoff_core::retry("inventory.reserve-stock", || operation(input)).run()
    }

    /// Under a policy whose `timeout` it cannot honour.
    #[inline(never)]
    pub fn closure_untimed(input: u64, _: &Policy) -> Reply {
        backoff_core::retry("inventory.reserve-timed", || operation(input)).run()
    }

    #[inline(never)]
    pub fn backon(input: u64, _: &Policy) -> Reply {
        (|| operation(input)).retry(backon_policy()).call()
    }

    #[inline(never)]
    pub fn retry(input: u64, _: &Policy) -> Reply {
        use ::retry::delay::{Exponential, jitter};
        let delays = Exponential::from_millis_with_factor(100_000, 2.0).map(jitter).take(5);
        ::retry::retry(delays, || operation(input)).map_err(|error| error.error)
    }
}

pub mod asynchronous {
    use super::*;

    pub async fn bare(input: u64, _: &Policy) -> Reply {
        operation_async(input).await
    }

    pub async fn by_hand(input: u64, _: &Policy) -> Reply {
        let mut retries = 0;
        loop {
            match operation_async(input).await {
                Err(_) if retries < 5 => {}
                outcome => return outcome,
            }
            tokio::time::sleep(BASE * (1 << retries)).await;
            retries += 1;
        }
    }

    #[retry(exponential(base = "100s"), max = 5, jitter)]
    pub async fn inline(input: u64, _: &Policy) -> Reply {
        operation_async(input).await
    }

    #[retry(policy = "inventory.reserve-stock")]
    pub async fn named(input: u64, _: &Policy) -> Reply {
        operation_async(input).await
    }

    pub async fn closure(input: u64, policy: &Policy) -> Reply {
        backoff_core::retry_async(policy, || operation_async(input)).run().await
    }

    pub async fn closure_named(input: u64, _: &Policy) -> Reply {
        backoff_core::retry_async("inventory.reserve-stock", || operation_async(input)).run().await
    }

    /// Under a name that the compiler cannot see.
    pub async fn closure_any_name(input: u64, _: &Policy) -> Reply {
        backoff_core::retry_async(black_box("inventory.reserve-stock"), || operation_async(input))
            .await
    }

    pub async fn backon(input: u64, _: &Policy) -> Reply {
        (|| operation_async(input)).retry(backon_policy()).await
    }

    pub async fn tokio_retry(input: u64, _: &Policy) -> Reply {
        use ::tokio_retry::strategy::{ExponentialBackoff, jitter};
        let delays = ExponentialBackoff::from_millis(2).factor(50_000).map(jitter).take(5);
        ::tokio_retry::Retry::start(delays, || operation_async(input)).await
    }
}

/// Six failed attempts, with the waits skipped.
pub mod failing {
    use super::*;

    fn skip(wait: Duration) {
        black_box(wait);
    }

    #[inline(never)]
    #[retry(exponential(base = "100s"), max = 5, jitter, sleep = skip)]
    pub fn inline(_: u64, _: &Policy) -> Reply {
        operation(FAIL)
    }

    #[inline(never)]
    #[retry(policy = "inventory.reserve-stock", sleep = skip)]
    pub fn named(_: u64, _: &Policy) -> Reply {
        operation(FAIL)
    }

    #[inline(never)]
    pub fn closure_named(_: u64, _: &Policy) -> Reply {
        backoff_core::retry("inventory.reserve-stock", || operation(FAIL)).sleep(skip).run()
    }

    #[inline(never)]
    pub fn backon(_: u64, _: &Policy) -> Reply {
        (|| operation(FAIL)).retry(backon_policy()).sleep(skip).call()
    }
}

/// A success under a budget that is full.
pub mod budgeted {
    use tower::retry::budget::{Budget, TpsBudget};

    use super::*;

    #[inline(never)]
    #[retry(exponential(base = "100s"), max = 5, jitter, budget)]
    pub fn inline(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    #[retry(policy = "inventory.reserve-budget")]
    pub fn named(input: u64, _: &Policy) -> Reply {
        operation(input)
    }

    #[inline(never)]
    pub fn tower(input: u64, _: &Policy) -> Reply {
        static BUDGET: LazyLock<TpsBudget> = LazyLock::new(TpsBudget::default);
        BUDGET.deposit();
        operation(input)
    }
}
