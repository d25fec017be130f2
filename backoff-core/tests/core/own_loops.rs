//! What only a `Backoff` does. The harness runs it through all that it shares with other calls.

use backoff_core::testing::Scope;
use backoff_core::{Backoff, Reason, retry};
use tokio::time::{Instant, sleep, timeout};

use crate::harness::{policy, secs};

fn linear(limits: &str) -> Backoff {
    Backoff::new(policy(&format!("linear(base = 10s), {limits}")))
}

#[tokio::test(start_paused = true)]
async fn a_success_or_a_refusal_starts_it_afresh() {
    for end in [Backoff::succeeded, Backoff::refused] {
        let mut backoff = linear("max = 9, deadline = 35s");
        for _ in 0..2 {
            assert_eq!((backoff.attempt(), backoff.elapsed()), (1, secs(0)));
            assert_eq!((backoff.wait().await, backoff.wait().await), (Ok(()), Ok(())));
            assert_eq!((backoff.attempt(), backoff.elapsed()), (3, secs(30)));
            end(&mut backoff);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_wait_is_one_failure_and_the_next_waits_for_the_rest() {
    let (mut backoff, began) = (linear("max = 1"), Instant::now());
    for _ in 0..3 {
        assert!(timeout(secs(3), backoff.wait()).await.is_err());
    }
    assert_eq!((backoff.wait().await, began.elapsed(), backoff.attempt()), (Ok(()), secs(10), 2));
    assert_eq!(backoff.wait().await, Err(Reason::RetriesExhausted));
}

#[tokio::test(start_paused = true)]
async fn ready_and_next_wait_take_over_a_dropped_wait() {
    let (mut backoff, began) = (linear("max = 9"), Instant::now());
    assert!(timeout(secs(3), backoff.wait()).await.is_err());
    assert_eq!((backoff.ready().await, began.elapsed()), (Ok(()), secs(10)));
    assert!(timeout(secs(3), backoff.wait()).await.is_err());
    assert_eq!((backoff.next_wait(), backoff.attempt()), (Ok(secs(17)), 3));
}

#[tokio::test(start_paused = true)]
async fn it_stays_stopped_until_it_starts_afresh() {
    let mut backoff = linear("max = 1");
    let exhausted = Err(Reason::RetriesExhausted);
    assert_eq!([(); 3].map(|()| backoff.next_wait()), [Ok(secs(10)), exhausted, exhausted]);
    assert_eq!(backoff.attempt(), 2);
    backoff.succeeded();
    assert_eq!(backoff.next_wait(), Ok(secs(10)));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_counts_from_the_first_failure_however_long_the_stream_was_quiet() {
    for (quiet, says_ready) in [(55, false), (55, true), (3600, false), (3600, true)] {
        let mut backoff = linear("max = 9, deadline = 1m");
        if says_ready {
            backoff.ready().await.unwrap();
        }
        sleep(secs(quiet)).await;
        let began = tokio::time::Instant::now();
        for _ in 0..3 {
            assert_eq!(backoff.wait().await, Ok(()));
        }
        assert_eq!(backoff.wait().await, Err(Reason::DeadlineExceeded));
        assert_eq!(began.elapsed(), secs(10 + 20 + 30));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_hangs_counts_toward_a_deadline_unless_it_was_healthy() {
    let exceeded = Err(Reason::DeadlineExceeded);
    for (settings, lasts, next) in
        [("", 45, exceeded), ("", 3600, exceeded), ("reset_after = 5m", 3600, Ok(secs(10)))]
    {
        let mut backoff = linear(&format!("max = 9, deadline = 1m, {settings}"));
        backoff.wait().await.unwrap();
        sleep(secs(lasts)).await;
        assert_eq!(backoff.next_wait(), next);
    }
}

#[test]
fn an_errors_text_is_formatted_once() {
    struct Once(std::cell::Cell<bool>);
    impl std::fmt::Display for Once {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            assert!(!self.0.replace(true), "it was formatted twice");
            f.write_str("closed")
        }
    }
    let error = Once(false.into());
    assert_eq!(linear("max = 1").error(&error).next_wait(), Ok(secs(10)));
    assert!(error.0.get());
}

#[tokio::test(start_paused = true)]
async fn idle_time_before_ready_is_never_part_of_an_attempt() {
    let mut backoff = linear("max = 2, reset_after = 30s");
    let mut ends = Vec::new();
    for _ in 0..3 {
        backoff.ready().await.unwrap();
        ends.push(backoff.wait().await);
        sleep(secs(60)).await;
    }
    assert_eq!(ends, [Ok(()), Ok(()), Err(Reason::RetriesExhausted)]);

    let mut backoff = linear("deadline = 30s");
    backoff.ready().await.unwrap();
    sleep(secs(60)).await;
    assert_eq!((backoff.ready().await, backoff.next_wait()), (Ok(()), Ok(secs(10))));
}

#[tokio::test(start_paused = true)]
async fn once_next_wait_has_taken_over_a_dropped_wait_the_next_failure_counts() {
    let mut backoff = linear("max = 9");
    assert!(timeout(secs(3), backoff.wait()).await.is_err());
    assert_eq!((backoff.next_wait(), backoff.ready().await), (Ok(secs(7)), Ok(())));
    assert_eq!((backoff.retry_after(secs(99)).next_wait(), backoff.attempt()), (Ok(secs(99)), 3));
}

#[tokio::test(start_paused = true)]
async fn reset_after_counts_the_attempt_and_not_the_wait_before_it() {
    let mut backoff = linear("max = 9, reset_after = 8s");
    let mut waits = Vec::new();
    for runs_for in [0, 7, 7, 8] {
        sleep(secs(runs_for)).await;
        waits.push(backoff.next_wait().unwrap());
        sleep(waits[waits.len() - 1]).await;
    }
    assert_eq!(waits, [10, 20, 30, 10].map(secs));
}

#[tokio::test(start_paused = true)]
async fn a_hint_is_for_one_failure() {
    let mut backoff = linear("max = 9");
    backoff.retry_after(secs(99)).succeeded();
    assert_eq!(backoff.next_wait(), Ok(secs(10)));
    assert_eq!(backoff.retry_after(secs(99)).next_wait(), Ok(secs(99)));
    assert_eq!(backoff.next_wait(), Ok(secs(30)));
}

#[test]
fn it_shares_its_policys_budget_and_each_fresh_start_earns_once() {
    let policy = policy("max = 99, budget(ratio = 50%, per_second = 0, burst = 9)");
    let _ = retry(&policy, || Err::<(), _>(())).sleep(|_| ()).run();

    let mut backoff = Backoff::new(&policy);
    for _ in 0..5 {
        assert_eq!((backoff.ready_blocking(), backoff.ready_blocking()), (Ok(()), Ok(())));
        backoff.succeeded();
    }
    backoff.succeeded();
    backoff.refused();
    // Eight calls, with this one.
    assert_eq!((0..99).take_while(|_| backoff.next_wait().is_ok()).count(), 4);
}

#[test]
fn in_a_test_scope_its_time_includes_the_skipped_waits() {
    let mut backoff = linear("max = 9");
    assert_eq!(
        Scope::new().run(|| [backoff.wait_blocking(), backoff.wait_blocking()]),
        [Ok(()); 2]
    );
    assert!((secs(30)..secs(60)).contains(&backoff.elapsed()));
}
