//! Runs one scenario of the closure API blocking and then async, and insists that the two agree.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{GiveUpEvent, Policy, PolicyOrName, Reason, RetryEvent, retry, retry_async};
use tokio::time::Instant;

pub(crate) fn policy(text: &str) -> Policy {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What a scripted attempt fails with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// Retryable. The number tells one attempt's error from another's.
    Busy(u32),
    /// Retryable, with a server's hint.
    ComeBackIn(Duration),
    Fatal,
}

impl Fault {
    fn is_transient(&self) -> bool {
        *self != Self::Fatal
    }

    fn hint(&self) -> Option<Duration> {
        match *self {
            Self::ComeBackIn(hint) => Some(hint),
            _ => None,
        }
    }
}

/// The script of a service that never recovers.
pub(crate) fn outage(call: u32) -> Result<u32, Fault> {
    Err(Fault::Busy(call))
}

/// All that a caller can see of one call.
#[derive(Debug, PartialEq)]
pub(crate) struct Outcome {
    pub(crate) result: Result<u32, Fault>,
    pub(crate) calls: u32,
    pub(crate) told: Told,
}

/// What the hooks were told.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Told {
    pub(crate) waits: Vec<Duration>,
    pub(crate) reason: Option<Reason>,
    /// The error, the attempt and the policy's name, from both hooks in order.
    pub(crate) failures: Vec<(Fault, u32, Option<String>)>,
}

impl Told {
    fn retry(&mut self, fault: &Fault, event: &RetryEvent<'_>) {
        self.waits.push(event.wait());
        self.failures.push((*fault, event.attempt(), event.policy().map(Into::into)));
    }

    fn give_up(&mut self, fault: &Fault, event: &GiveUpEvent<'_>) {
        assert_eq!(self.reason.replace(event.reason()), None, "gave up twice");
        self.failures.push((*fault, event.attempt(), event.policy().map(Into::into)));
    }
}

/// Retries `script`, which is given the number of the call from 1, under the policy `text`.
pub(crate) fn run(text: &str, script: impl Fn(u32) -> Result<u32, Fault>) -> Outcome {
    run_with(|| policy(text), script)
}

/// Like [`run`]. `choose` is called afresh for each of the two runs.
///
/// The blocking run's clock is the real one plus the skipped waits, so a scenario must keep well
/// clear of a deadline's exact instant.
pub(crate) fn run_with<P: PolicyOrName>(
    choose: impl Fn() -> P,
    script: impl Fn(u32) -> Result<u32, Fault>,
) -> Outcome {
    let blocking = run_blocking(choose(), &script);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let not_blocking = runtime.unwrap().block_on(run_async(choose(), &script));
    assert_eq!(blocking, not_blocking, "blocking (left) and async (right) disagree");
    blocking
}

macro_rules! with_options {
    ($retry:expr, $told:ident) => {
        $retry
            .when(Fault::is_transient)
            .retry_after(Fault::hint)
            .on_retry(|fault, event| $told.borrow_mut().retry(fault, event))
            .on_give_up(|fault, event| $told.borrow_mut().give_up(fault, event))
            .seed(1)
    };
}

fn run_blocking(policy: impl PolicyOrName, script: impl Fn(u32) -> Result<u32, Fault>) -> Outcome {
    let (scope, calls, told) = (Scope::new(), Cell::new(0), RefCell::new(Told::default()));
    let attempt = || {
        calls.set(calls.get() + 1);
        script(calls.get())
    };
    let result = scope.run(|| with_options!(retry(policy, attempt), told).run());

    assert_eq!(scope.waits(), told.borrow().waits, "the waits are not those announced");
    Outcome { result, calls: calls.get(), told: told.take() }
}

async fn run_async(
    policy: impl PolicyOrName,
    script: impl Fn(u32) -> Result<u32, Fault>,
) -> Outcome {
    let (mut starts, told) = (Vec::new(), RefCell::new(Told::default()));
    let attempt = || {
        starts.push(Instant::now());
        std::future::ready(script(starts.len() as u32))
    };
    let result = with_options!(retry_async(policy, attempt), told).run().await;

    let told = told.take();
    assert_eq!(starts.last(), Some(&Instant::now()), "waited after the last attempt");
    assert_eq!(starts.len(), told.waits.len() + 1);
    for (pair, &wait) in starts.windows(2).zip(&told.waits) {
        // tokio's timer rounds up to a millisecond.
        let waited = pair[1] - pair[0];
        assert!((wait..wait + ms(1)).contains(&waited), "announced {wait:?}, waited {waited:?}");
    }
    Outcome { result, calls: starts.len() as u32, told }
}
