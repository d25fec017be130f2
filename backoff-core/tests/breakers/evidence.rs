//! What opens and closes a breaker, and what does neither.

use std::future::{pending, ready};

use backoff_core::{Backoff, Caller, Policy, Reason, retry_async};
use tokio::time::sleep;

use crate::server::{Fault, Reply, holds_calls, once, open};
use crate::ways::{Seen, every_way};
use crate::{ms, policy, secs};

const DOWN: &[Reply] = &[Err(Fault::Down)];
const UP: &[Reply] = &[Ok(())];
const REFUSED: Seen = (Err(Fault::Refused), 0, Some(Reason::BreakerOpen));
const FAILS_FAST: &str = r#"max = 0, breaker(after = 3, probe = "1h", wait = "0s")"#;

/// Whether a call is refused after these.
fn opens(text: &str, calls: &[&[Reply]]) -> bool {
    let calls: Vec<_> = calls.iter().chain([&UP]).map(|&replies| ("host", replies)).collect();
    every_way(text, &calls).last() == Some(&REFUSED)
}

#[test]
fn only_an_unbroken_run_of_failures_opens_it() {
    assert!(opens(FAILS_FAST, &[DOWN; 3]));
    assert!(!opens(FAILS_FAST, &[DOWN; 2]));
    assert!(!opens(FAILS_FAST, &[[DOWN, DOWN, UP]; 50].concat()));
}

#[test]
fn one_calls_retries_do_not_open_it() {
    let text = r#"max = 50, breaker(after = 3, probe = "1h", wait = "0s")"#;
    assert!(!opens(text, &[DOWN; 2]));
    assert!(opens(text, &[DOWN; 3]));
}

#[test]
fn a_retry_that_succeeds_ends_the_run() {
    let text = r#"max = 1, breaker(after = 3, probe = "1h", wait = "0s")"#;
    assert!(!opens(text, &[DOWN, &[Err(Fault::Down), Ok(())], DOWN, DOWN]));
}

#[test]
fn an_error_that_is_an_answer_ends_the_run() {
    assert!(!opens(FAILS_FAST, &[DOWN, DOWN, &[Err(Fault::NotFound)], DOWN, DOWN]));
}

#[test]
fn down_when_counts_an_error_that_is_not_retried() {
    assert!(opens(FAILS_FAST, &[&[Err(Fault::Unsafe)][..]; 3]));
}

#[tokio::test(start_paused = true)]
async fn without_down_when_the_errors_of_when_count() {
    for (fault, counts) in [(Fault::Down, true), (Fault::Unsafe, false)] {
        let policy = policy("max = 0, breaker(after = 1, wait = 0s)");
        let _ = retry_async(&policy, || ready(Reply::Err(fault))).when(Fault::is_transient).await;
        assert_eq!(holds_calls(&policy).await, counts, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_until_refuses_is_an_answer() {
    let policy = policy("max = 0, breaker(after = 2, wait = 0s)");
    for _ in 0..3 {
        assert_eq!(once(&policy, Err(Fault::Down)).await, Err(Fault::Down));
        assert_eq!(retry_async(&policy, || ready(Reply::Ok(()))).until(|()| false).await, Ok(()));
    }
    assert!(!holds_calls(&policy).await);
}

async fn hang(policy: &Policy) -> Reply {
    let call = retry_async(policy, pending).on_timeout(|| Fault::TooSlow);
    call.when(|_| false).down_when(|_| false).await
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_a_failure_whatever_the_options_say() {
    let policy = policy(r#"timeout = "1s", breaker(after = 1)"#);
    assert_eq!(hang(&policy).await, Err(Fault::TooSlow));
    assert!(holds_calls(&policy).await);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_its_caller_cut_short_is_no_evidence() {
    let policy = policy(r#"timeout = "1s", breaker(after = 2)"#);
    assert_eq!(hang(&policy).await, Err(Fault::TooSlow));
    for _ in 0..5 {
        let hurried = Caller::new().deadline(ms(1)).run_async(hang(&policy));
        assert_eq!(hurried.await, Err(Fault::TooSlow));
    }
    assert!(!holds_calls(&policy).await);

    // Nor did they end the run. This caller is patient, so its timeout is the policy's own.
    let patient = Caller::new().deadline(secs(60)).run_async(hang(&policy));
    assert_eq!(patient.await, Err(Fault::TooSlow));
    assert!(holds_calls(&policy).await);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_attempt_is_no_evidence() {
    let policy = policy("max = 0, breaker(after = 2, wait = 0s)");
    open(&policy).await;
    for _ in 0..5 {
        assert!(!holds_calls(&policy).await);
    }
    open(&policy).await;
    assert!(holds_calls(&policy).await);
}

async fn reply_after(policy: &Policy, seconds: u64, reply: Reply) {
    let attempt = || async move {
        sleep(secs(seconds)).await;
        reply
    };
    assert_eq!(retry_async(policy, attempt).await, reply);
}

#[tokio::test(start_paused = true)]
async fn a_slow_success_from_before_the_opening_does_not_close_it() {
    let policy = policy(r#"max = 0, breaker(after = 1, probe = "1h", wait = "0s")"#);
    tokio::join!(biased; reply_after(&policy, 5, Ok(())), open(&policy));
    assert!(holds_calls(&policy).await);
}

#[tokio::test(start_paused = true)]
async fn a_slow_failure_from_before_the_closing_does_not_open_it() {
    let policy = policy(r#"max = 0, breaker(after = 1, wait = "1m")"#);
    let open_and_close = async {
        open(&policy).await;
        assert_eq!(once(&policy, Ok(())).await, Ok(()));
    };
    tokio::join!(biased; reply_after(&policy, 5, Err(Fault::Down)), open_and_close);
    assert!(!holds_calls(&policy).await);
}

#[tokio::test(start_paused = true)]
async fn each_connection_that_outlives_reset_after_is_a_first_attempt() {
    let policy = policy(r#"max = "unlimited", reset_after = "1m", breaker(after = 3)"#);
    let mut backoff = Backoff::new(&policy);
    for holds in [false, false, true] {
        backoff.ready().await.unwrap();
        sleep(secs(60)).await;
        backoff.next_wait().unwrap();
        assert_eq!(holds_calls(&policy).await, holds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_shares_its_breaker_with_its_clones_alone() {
    let policy = policy("breaker(after = 1)");
    open(&policy.clone()).await;
    assert!(holds_calls(&policy).await);
    assert!(!holds_calls(&policy.to_builder().build().unwrap()).await);
}
