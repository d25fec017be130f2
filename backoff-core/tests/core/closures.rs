//! The options of the closure API.

use std::cell::RefCell;
use std::future::ready;
use std::sync::Arc;

use backoff_core::{Reason, retry, retry_async};

use crate::harness::{Fault, Told, outage, policy, run, run_with, secs};

#[test]
fn a_first_success_calls_no_hook() {
    let outcome = run("", Ok);
    assert_eq!((outcome.result, outcome.calls, outcome.told), (Ok(1), 1, Told::default()));
}

#[test]
fn retrying_ends_at_the_first_success() {
    let outcome = run("linear(base = 1s), max = 9", |n| if n < 3 { outage(n) } else { Ok(n) });
    assert_eq!((outcome.result, outcome.told.reason), (Ok(3), None));
    assert_eq!(outcome.told.waits, [1, 2].map(secs));
}

#[test]
fn max_counts_retries_and_the_caller_gets_the_last_error() {
    for (text, calls) in [("max = 5", 6), ("max = 0", 1), ("attempts = 5", 5), ("", 4)] {
        let outcome = run(text, outage);
        assert_eq!((outcome.calls, outcome.result), (calls, Err(Fault::Busy(calls))), "{text}");
        assert_eq!(outcome.told.reason, Some(Reason::RetriesExhausted));
    }
}

#[test]
fn unlimited_retries_go_on() {
    let outcome = run("max = unlimited", |n| if n < 2000 { outage(n) } else { Ok(n) });
    assert_eq!(outcome.result, Ok(2000));
}

#[test]
fn when_stops_at_the_first_error_that_it_refuses() {
    let outcome = run("max = 9", |n| if n < 3 { outage(n) } else { Err(Fault::Fatal) });
    assert_eq!((outcome.calls, outcome.result), (3, Err(Fault::Fatal)));
    assert_eq!(outcome.told.reason, Some(Reason::NotRetryable));
}

#[test]
fn a_refused_error_is_the_reason_whatever_else_applies() {
    for text in ["max = 0", "hold = 1m", "deadline = 0s"] {
        assert_eq!(run(text, |_| Err(Fault::Fatal)).told.reason, Some(Reason::NotRetryable));
    }
}

#[test]
fn hooks_are_told_each_error_and_its_attempt() {
    let expected = [1, 2, 3].map(|n| (Fault::Busy(n), n, None));
    assert_eq!(run("max = 2", outage).told.failures, expected);
}

#[test]
fn a_name_that_is_not_installed_runs_on_the_default_policy() {
    let named = run_with(|| "Not-Installed", outage).told;
    assert_eq!(named.waits, run("", outage).told.waits);
    assert!(named.failures.iter().all(|(.., name)| name.as_deref() == Some("Not-Installed")));
}

#[test]
fn a_policy_or_a_name_can_be_behind_a_pointer() {
    assert_eq!(run_with(|| Arc::new(policy("max = 1")), outage).calls, 2);
    assert_eq!(run_with(|| String::from("not installed"), outage).calls, 4);
}

#[test]
fn reasons_keep_their_names() {
    for (reason, name) in [
        (Reason::NotRetryable, "not_retryable"),
        (Reason::RetriesExhausted, "retries_exhausted"),
        (Reason::DeadlineExceeded, "deadline_exceeded"),
        (Reason::BudgetEmpty, "budget_empty"),
        (Reason::RetryAfterTooLong, "retry_after_too_long"),
        (Reason::OnHold, "on_hold"),
    ] {
        assert_eq!((reason.as_str(), reason.to_string().as_str()), (name, name));
    }
}

#[tokio::test]
async fn options_run_in_order_and_the_fallback_comes_last() {
    let policy = policy("fixed(delay = 1s), max = 1");
    let log = RefCell::new(Vec::new());
    let note = |step| log.borrow_mut().push(step);
    let attempt = || {
        note("attempt");
        Err("down")
    };
    let fallback = |error: &str| {
        note("fallback");
        Ok(error.len())
    };
    let expected = ["attempt", "on_retry", "sleep", "attempt", "on_give_up", "fallback"];

    let result = retry(&policy, attempt)
        .on_retry(|_, _| note("on_retry"))
        .on_give_up(|_, _| note("on_give_up"))
        .sleep(|_| note("sleep"))
        .fallback(fallback)
        .run();
    assert_eq!((result, log.take()), (Ok(4), expected.into()));

    let result = retry_async(&policy, || ready(attempt()))
        .on_retry(|_, _| note("on_retry"))
        .on_give_up(|_, _| note("on_give_up"))
        .sleep(|_| async { note("sleep") })
        .fallback(|error| ready(fallback(error)))
        .run();
    assert_eq!((result.await, log.take()), (Ok(4), expected.into()));
}

#[tokio::test]
async fn the_fallback_takes_a_refused_error_may_fail_and_leaves_a_success_alone() {
    for (reply, expected) in [(Ok(1), Ok(1)), (Err(1), Err(101))] {
        let blocking = retry(policy(""), || reply).when(|_| false).fallback(|it| Err(it + 100));
        assert_eq!(blocking.run(), expected);

        let call = retry_async(policy(""), || ready(reply)).when(|_| false);
        assert_eq!(call.fallback(|it| ready(Err(it + 100))).run().await, expected);
    }
}

#[test]
fn an_option_given_twice_applies_twice() {
    let (mut errors, mut first, mut second, mut waits) = (1.., 0, 0, Vec::new());
    let result = retry(policy("fixed(delay = 0s), max = 9"), || Err::<(), _>(errors.next()))
        .when(|error| *error != Some(5))
        .when(|error| *error != Some(3))
        .retry_after(|_| Some(secs(2)))
        .retry_after(|_| Some(secs(1)))
        .on_retry(|_, _| first += 1)
        .on_retry(|_, _| second += 1)
        .sleep(|wait| waits.push(wait))
        .run();
    assert_eq!((result, first, second, waits), (Err(Some(3)), 2, 2, vec![secs(2); 2]));
}

#[test]
fn a_panic_is_not_retried() {
    let mut calls = 0;
    let call = retry(policy("fixed(delay = 0s)"), || -> Result<(), ()> {
        calls += 1;
        panic!("a bug")
    });
    let caught = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call.run()));
    assert_eq!((caught.is_err(), calls), (true, 1));
}

/// The one test that sleeps, because the real timer is its subject.
#[test]
fn the_default_blocking_sleep_waits() {
    let began = std::time::Instant::now();
    assert_eq!(retry(policy("fixed(delay = 2ms), max = 1"), || Err::<(), _>(())).run(), Err(()));
    assert!(began.elapsed().as_millis() >= 2);
}
