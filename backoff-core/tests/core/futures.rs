//! What only an async call does: time out, yield, be dropped and be sent.

use std::cell::Cell;
use std::future::{pending, ready};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use backoff_core::{Policy, retry_async};
use tokio::time::{Instant, advance, sleep, timeout};

use crate::harness::{ms, policy, secs};

async fn answer_after(length: Duration) -> Result<(), &'static str> {
    sleep(length).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_attempt_gets_the_whole_timeout() {
    let (policy, began) = (policy("fixed(delay = 1s), max = 2, timeout = 10s"), Instant::now());
    let result = retry_async(&policy, pending::<Result<(), _>>).on_timeout(|| "slow").run().await;
    assert_eq!((result, began.elapsed()), (Err("slow"), secs(32)));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_ends_as_its_timeout_does_wins() {
    let call = retry_async(policy("max = 0, timeout = 1s"), || answer_after(secs(1)));
    assert_eq!(call.on_timeout(|| "slow").run().await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_applies_only_with_on_timeout() {
    let call = retry_async(policy("max = 0, timeout = 1s"), || answer_after(secs(60)));
    assert_eq!(call.run().await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn when_is_asked_about_a_timeout() {
    let began = Instant::now();
    let call = retry_async(policy("timeout = 1s"), || answer_after(secs(60)));
    let result = call.on_timeout(|| "slow").when(|error| *error != "slow").run().await;
    assert_eq!((result, began.elapsed()), (Err("slow"), secs(1)));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_uses_up_the_cooperative_budget_times_out() {
    let busy = || async {
        for _ in 0..1_000_000 {
            tokio::task::consume_budget().await;
        }
        Ok(())
    };
    let call = retry_async(policy("max = 0, timeout = 1s"), busy).on_timeout(|| "slow").run();
    let task = tokio::spawn(call);
    // A paused clock does not move by itself while a task is busy.
    tokio::task::yield_now().await;
    advance(secs(2)).await;
    assert_eq!(task.await.unwrap(), Err("slow"));
}

#[test]
fn another_timer_serves_waits_and_timeouts_with_no_runtime() {
    let mut asked = Vec::new();
    let policy = policy("fixed(delay = 1s), max = 1, timeout = 5s");
    let timer = |length| {
        asked.push(length);
        ready(())
    };
    let call = retry_async(policy, pending::<Result<(), _>>).on_timeout(|| "slow").sleep(timer);
    let poll = pin!(call.run()).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!((poll, asked), (Poll::Ready(Err("slow")), [5, 1, 5].map(secs).into()));
}

#[tokio::test(start_paused = true)]
async fn the_longest_wait_and_timeout_do_not_overflow_the_timer() {
    let policy = Policy::builder().fixed(Duration::MAX).timeout(Duration::MAX).build().unwrap();
    let call = retry_async(policy, || ready(Err::<(), _>(()))).on_timeout(|| ()).run();
    assert!(timeout(secs(86_400), call).await.is_err());
}

#[test]
fn a_zero_wait_yields_once_and_needs_no_timer() {
    struct Wakes(AtomicU32);
    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    let (wakes, calls) = (Arc::new(Wakes(AtomicU32::new(0))), Cell::new(0));
    let waker = Waker::from(Arc::clone(&wakes));
    let attempt = || ready(Err::<(), _>(calls.replace(calls.get() + 1)));
    let mut call = pin!(retry_async(policy("fixed(delay = 0s), max = 2"), attempt).run());
    let mut poll = || {
        let poll = call.as_mut().poll(&mut Context::from_waker(&waker));
        (poll, calls.get(), wakes.0.load(Relaxed))
    };

    assert_eq!(poll(), (Poll::Pending, 1, 1));
    assert_eq!(poll(), (Poll::Pending, 2, 2));
    assert_eq!(poll(), (Poll::Ready(Err(2)), 3, 2));
}

#[tokio::test(start_paused = true)]
async fn dropping_the_future_at_any_point_cancels_it() {
    // Attempts run over seconds 0-1, 2-4 (timing out) and 5-6, and the fallback over 6-7.
    let policy = policy("fixed(delay = 1s), max = 2, timeout = 2s");
    for (second, attempts) in [1, 1, 2, 2, 2, 3, 3].into_iter().enumerate() {
        let (token, started, gave_up) = (Rc::new(()), Cell::new(0), Cell::new(false));
        let work = |length| {
            let held = Rc::clone(&token);
            async move {
                sleep(length).await;
                Err::<(), _>(held)
            }
        };
        let attempt = || {
            started.set(started.get() + 1);
            work(secs(if started.get() == 2 { 60 } else { 1 }))
        };
        let call = retry_async(&policy, attempt)
            .on_timeout(|| Rc::clone(&token))
            .on_give_up(|_, _| gave_up.set(true))
            .fallback(|_| work(secs(1)));

        assert!(timeout(secs(second as u64) + ms(500), call.run()).await.is_err());
        assert_eq!(Rc::strong_count(&token), 1, "something outlived the drop at {second}.5s");
        sleep(secs(3600)).await;
        assert_eq!((started.get(), gave_up.get()), (attempts, second == 6), "at {second}.5s");
    }
}

#[test]
fn nothing_runs_before_the_first_poll() {
    let mut calls = 0;
    let attempt = || {
        calls += 1;
        ready(Ok::<_, ()>(()))
    };
    drop(retry_async(Policy::default(), attempt).run());
    assert_eq!(calls, 0);
}

#[tokio::test(start_paused = true)]
async fn an_error_that_is_not_send_still_gives_a_send_future() {
    let task = tokio::spawn(async {
        let policy = policy("timeout = 1s");
        let plain =
            retry_async(&policy, || async { Err::<u8, _>(Rc::new(1)) }).run().await.is_err();
        let with_options = retry_async(&policy, || async { Err::<u8, _>(Rc::new(1)) })
            .when(|error| **error == 1)
            .retry_after(|_| None)
            .on_retry(|_, _| {})
            .on_give_up(|_, _| {})
            .on_timeout(|| Rc::new(2))
            .trace_errors()
            .fallback(|_| async { Ok(7) })
            .run();
        (plain, with_options.await.ok())
    });
    assert_eq!(task.await.unwrap(), (true, Some(7)));
}
