//! What time in a throttle's line counts for, and what ends it.

use std::cell::Cell;
use std::future::ready;

use backoff_core::{Backoff, BreakerOpen, Caller, Policy, Reason, retry_async};
use backoff_macros::retry;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::server::{Fault, Reply, Server, fail_once};
use crate::{ms, policy, secs};

const THROTTLED: Reply = Err(Fault::Refused(Reason::Throttled));

/// A throttle whose next turn is an hour away.
async fn spent(settings: &str) -> Policy {
    let policy = policy(&format!(r#"throttle(rate = "1/h"), {settings}"#));
    retry_async(&policy, || ready(Reply::Ok(()))).await.unwrap();
    policy
}

#[tokio::test(start_paused = true)]
async fn time_in_line_is_no_timeout_and_no_concern_of_the_breakers() {
    let text =
        r#"max = 0, timeout = "50ms", breaker(after = 1, wait = "1s"), throttle(rate = "1/s")"#;
    let server = Server::new();
    assert_eq!(server.spawn(policy(text), 100, 1).await.faults().await, []);
    assert_eq!(server.times()[99], 99_000);
}

#[tokio::test(start_paused = true)]
async fn a_breakers_wait_runs_only_while_it_is_open() {
    let policy = policy(
        r#"max = 0, breaker(after = 1, probe = "9d", wait = "30s"), throttle(rate = "1/m")"#,
    );
    let (server, began) = (Server::new(), Instant::now());
    let line = server.spawn(policy, 5, 1).await;
    sleep(secs(100)).await;
    server.state().at_once = 0;
    let open = Fault::Refused(Reason::BreakerOpen);
    assert_eq!(line.faults().await, [Fault::Busy(None), open, open]);
    assert_eq!(began.elapsed().as_secs(), 150);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_or_a_caller_ends_the_wait_and_the_error_says_why() {
    let (policy, server, began) =
        (spent(r#"deadline = "7s""#).await, Server::new(), Instant::now());
    let reason = Cell::new(None);
    let call = retry_async(&policy, || ready(Ok(()))).on_open(|open| open);
    let open: BreakerOpen = call
        .on_give_up(|_, event| reason.set(Some((event.reason(), event.attempt()))))
        .await
        .unwrap_err();
    assert_eq!((reason.get(), began.elapsed()), (Some((Reason::Throttled, 0)), secs(7)));
    assert_eq!(open.next_probe().as_secs_f64().round(), 3593.0);
    assert!(open.to_string().contains("throttled"), "{open}");

    assert_eq!(Caller::new().deadline(secs(3)).run_async(server.call(&policy)).await, THROTTLED);
    assert_eq!(Backoff::new(&policy).ready().await, Err(Reason::Throttled));
    assert_eq!((began.elapsed(), server.times()), (secs(17), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_outlasts_the_deadline_refuses_a_call_at_once() {
    let (policy, server, began) =
        (policy(r#"throttle, deadline = "10s""#), Server::new(), Instant::now());
    fail_once(&policy, None, Fault::Busy(Some(secs(60)))).await;
    assert_eq!((server.call(&policy).await, began.elapsed()), (THROTTLED, secs(0)));
    sleep(secs(55)).await;
    assert_eq!((server.call(&policy).await, server.times()), (Ok(()), vec![60_000]));
}

#[tokio::test(start_paused = true)]
async fn cancel_ends_the_wait() {
    #[retry(using = policy, cancel = sleep(secs(5)), on_give_up = |_, event| reason.set(Some(event.reason())))]
    async fn fetch(policy: &Policy, reason: &Cell<Option<Reason>>) -> Reply {
        Ok(())
    }
    let (policy, reason, began) = (spent("").await, Cell::new(None), Instant::now());
    assert_eq!(fetch(&policy, &reason).await, THROTTLED);
    assert_eq!((reason.get(), began.elapsed()), (Some(Reason::Cancelled), secs(5)));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_can_make_no_error_goes_on_waiting() {
    #[retry(using = policy, cancel = sleep(cancelled_after))]
    async fn fetch(policy: &Policy, cancelled_after: std::time::Duration) -> Result<(), ()> {
        Ok(())
    }
    for settings in [r#"deadline = "1s""#, r#"breaker(wait = "0s")"#] {
        let (policy, began) = (spent(settings).await, Instant::now());
        assert_eq!(fetch(&policy, secs(0)).await, Ok(()));
        assert_eq!(
            Caller::new().deadline(secs(1)).run_async(fetch(&policy, secs(5))).await,
            Ok(())
        );
        assert_eq!(began.elapsed().as_secs(), 7200, "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_goes_before_the_first_attempts_that_wait() {
    let (policy, server) =
        (policy(r#"fixed(delay = "10ms"), throttle(rate = "1/s")"#), Server::new());
    let (began, mut replies) = (Instant::now(), [Err(Fault::Conflict), Ok(())].into_iter());
    let retried = async {
        let call = retry_async(&policy, || ready(replies.next().unwrap()));
        (call.busy_when(Fault::is_busy).await, began.elapsed().as_secs())
    };
    let (retried, _others) = tokio::join!(biased; retried, server.spawn(policy.clone(), 10, 1));
    assert_eq!(retried, (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn a_line_that_is_too_long_for_its_callers_still_serves_at_its_rate() {
    let policy = policy(r#"max = 0, timeout = "5s", throttle(rate = "10/s")"#);
    let (server, mut calls) = (Server::new().with(|state| state.latency = ms(200)), JoinSet::new());
    for _ in 0..1000 {
        let (server, policy) = (server.clone(), policy.clone());
        calls.spawn(Caller::new().deadline(secs(2)).run_async(async move {
            let call = retry_async(policy, || server.request()).on_open(Fault::from);
            call.on_timeout(|| Fault::Conflict).busy_when(Fault::is_busy).await
        }));
        sleep(ms(30)).await;
    }
    let served = calls.join_all().await.into_iter().flatten().count();
    assert!(served >= 295, "{served} in 30 s");
}
