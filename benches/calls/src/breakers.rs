//! A success through a closed breaker, and what many keys and many waiting calls cost.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::Result;
use backoff_core::Policy;
use backoff_macros::retry;
use failsafe::backoff::Constant;
use failsafe::failure_policy::{ConsecutiveFailures, consecutive_failures};
use failsafe::{CircuitBreaker, StateMachine};
use recloser::Recloser;

pub use crate::subjects::blocking::bare;
use crate::subjects::{Busy, FAIL, Reply, operation};

const HOST: &str = "api.merchant.example";

#[inline(never)]
#[retry(exponential(base = "100s"), max = 5, jitter, breaker, on_open = |_| Busy(0))]
pub fn inline(input: u64, _: &Policy) -> Reply {
    operation(input)
}

#[inline(never)]
#[retry(policy = "inventory.reserve-guarded")]
pub fn named(input: u64, _: &Policy) -> Reply {
    operation(input)
}

#[inline(never)]
#[retry(policy = "inventory.reserve-guarded", key = black_box(HOST))]
pub fn keyed(input: u64, _: &Policy) -> Reply {
    operation(input)
}

/// While another key of the policy is failing, so that this one must be looked up.
#[inline(never)]
#[retry(policy = "inventory.reserve-troubled", key = black_box(HOST))]
pub fn keyed_beside_a_failing_key(input: u64, _: &Policy) -> Reply {
    operation(input)
}

#[inline(never)]
pub fn closure_named(input: u64, _: &Policy) -> Reply {
    backoff_core::retry("inventory.reserve-guarded", || operation(input)).run()
}

#[inline(never)]
pub fn failsafe(input: u64, _: &Policy) -> Reply {
    static BREAKER: LazyLock<StateMachine<ConsecutiveFailures<Constant>, ()>> =
        LazyLock::new(|| {
            let policy =
                consecutive_failures(20, failsafe::backoff::constant(Duration::from_secs(1)));
            failsafe::Config::new().failure_policy(policy).build()
        });
    BREAKER.call(|| operation(input)).map_err(|_| Busy(0))
}

#[inline(never)]
pub fn recloser(input: u64, _: &Policy) -> Reply {
    static BREAKER: LazyLock<Recloser> = LazyLock::new(Recloser::default);
    BREAKER.call(|| operation(input)).map_err(|_| Busy(0))
}

pub fn fail_another_key() {
    let _ = backoff_core::retry("inventory.reserve-troubled", || operation(FAIL)).key("down").run();
}

/// Prints the memory in use as ten million different keys fail.
pub fn report_keys() -> Result<()> {
    let policy: Policy = "max = 0, breaker, budget, throttle".parse()?;
    println!("\n| Keys that have failed | Growth of resident memory, KiB |\n|---|---|");
    let before = crate::resident()?;
    for key in 1..=10_000_000_u64 {
        let _ = backoff_core::retry(&policy, || operation(FAIL)).key(key).run();
        if [100_000, 1_000_000, 10_000_000].contains(&key) {
            println!("| {key} | {} |", crate::resident()?.saturating_sub(before) / 1024);
        }
    }
    Ok(())
}

/// Prints the real time that it takes so many calls to wait out an outage on a paused clock.
pub fn report_lines() -> Result<()> {
    println!("\n| Calls in line | µs for each |\n|---|---|");
    for calls in [1000, 10_000, 100_000] {
        let policy: Policy = r#"max = 9, breaker(after = 1, wait = "1h")"#.parse()?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        let began = Instant::now();
        runtime.block_on(async {
            let back = tokio::time::Instant::now() + Duration::from_secs(10);
            let attempt = move || async move {
                operation(if tokio::time::Instant::now() < back { FAIL } else { 0 })
            };
            let tasks: Vec<_> = (0..calls)
                .map(|_| tokio::spawn(backoff_core::retry_async(policy.clone(), attempt).run()))
                .collect();
            for task in tasks {
                anyhow::ensure!(task.await?.is_ok(), "a call was lost");
            }
            Ok(())
        })?;
        println!("| {calls} | {:.1} |", began.elapsed().as_secs_f64() * 1e6 / f64::from(calls));
    }
    Ok(())
}
