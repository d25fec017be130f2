//! `#[retry]` on ordinary code. The lints below hold the code that it writes to silence, too.

#![deny(warnings, clippy::pedantic, unused_qualifications, unused_results)]
#![forbid(unsafe_code)]

mod arguments;
mod conditions;
mod endings;
mod fields;
mod futures;
mod inferred_errors;
mod options;
mod shapes;
mod stacked;
mod unchanged;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Fails a number of times, and then gives the number of the call.
#[derive(Debug)]
struct Flaky {
    failures: u32,
    calls: AtomicU32,
}

#[derive(Debug, PartialEq, Clone, Copy)]
struct Busy(u32);

impl Flaky {
    fn new(failures: u32) -> Self {
        Self { failures, calls: AtomicU32::new(0) }
    }

    fn call(&self) -> Result<u32, Busy> {
        let call = self.calls.fetch_add(1, Relaxed) + 1;
        if call <= self.failures { Err(Busy(call)) } else { Ok(call) }
    }

    async fn call_async(&self) -> Result<u32, Busy> {
        tokio::task::yield_now().await;
        self.call()
    }

    fn calls(&self) -> u32 {
        self.calls.load(Relaxed)
    }
}

impl std::fmt::Display for Busy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "busy on call {}", self.0)
    }
}

impl std::error::Error for Busy {}

/// Runs a future on a paused clock, in a task, so that it must be `Send`.
fn spawned<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    on_paused_clock(async { tokio::spawn(future).await.unwrap() })
}

fn on_paused_clock<T>(future: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(future)
}

/// Runs a closure with its waits skipped.
fn unwaited<T>(f: impl FnOnce() -> T) -> T {
    backoff_core::testing::Scope::new().run(f)
}

/// Writes a function twice, blocking and async, and runs the same checks on each.
///
/// In the checks, `run!(args)` calls the function, and `waits!()` lists the waits so far in ms.
macro_rules! both_ways {
    ($name:ident, $(#[$attribute:meta])* fn($($parameters:tt)*) -> $output:ty $body:block, $checks:block) => {
        both_ways!(@with_dollar ($) $name, $(#[$attribute])* fn($($parameters)*) -> $output $body, $checks);
    };
    (@with_dollar ($d:tt) $name:ident, $(#[$attribute:meta])* fn($($parameters:tt)*) -> $output:ty $body:block, $checks:block) => {
        mod $name {
            use super::*;

            #[test]
            fn blocking() {
                $(#[$attribute])*
                fn subject($($parameters)*) -> $output $body
                let scope = backoff_core::testing::Scope::new();
                macro_rules! run { ($d($d argument:expr),*) => { scope.run(|| subject($d($d argument),*)) } }
                #[allow(unused_macros)]
                macro_rules! waits { () => { crate::millis(&scope) } }
                $checks
            }

            #[tokio::test]
            async fn asynchronous() {
                $(#[$attribute])*
                async fn subject($($parameters)*) -> $output $body
                let scope = backoff_core::testing::Scope::new();
                macro_rules! run { ($d($d argument:expr),*) => { scope.run_async(subject($d($d argument),*)).await } }
                #[allow(unused_macros)]
                macro_rules! waits { () => { crate::millis(&scope) } }
                $checks
            }
        }
    };
}
use both_ways;

fn millis(scope: &backoff_core::testing::Scope) -> Vec<u128> {
    scope.waits().iter().map(std::time::Duration::as_millis).collect()
}
