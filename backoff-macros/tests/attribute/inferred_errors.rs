//! A policy from elsewhere may have a timeout or a breaker that the attribute says nothing of.

use std::fmt::Debug;
use std::future::{pending, ready};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{BreakerOpen, Policy, TimedOut, retry_async};
use backoff_macros::retry;
use tokio::time::{Instant, sleep};

use crate::{Busy, Flaky, both_ways, on_paused_clock, spawned, unwaited};

const TIMED: &str = r#"fixed(delay = "1s"), max = 2, timeout = "10s""#;

fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

/// Takes an hour over each call that `flaky` fails, and then succeeds all the same.
async fn slow(flaky: &Flaky) -> Result<u32, Busy> {
    match flaky.call() {
        Ok(call) => Ok(call),
        Err(Busy(call)) => {
            sleep(Duration::from_secs(3600)).await;
            Ok(call)
        }
    }
}

/// The result, and the seconds that it took.
async fn timed<R>(call: impl IntoFuture<Output = R>) -> (R, u64) {
    let began = Instant::now();
    (call.await, began.elapsed().as_secs())
}

#[test]
fn a_named_timeout_gives_the_error_that_from_makes() {
    #[retry(policy = "db")]
    async fn connect() -> io::Result<()> {
        pending().await
    }
    let scope = Scope::new().policy("db", policy(TIMED));
    let (result, seconds) = spawned(timed(scope.run_async(connect())));
    assert_eq!((result.unwrap_err().kind(), seconds), (io::ErrorKind::TimedOut, 30));
}

#[test]
fn that_error_goes_through_when_and_the_hooks() {
    #[retry(using = policy(TIMED), when = |_| false, on_give_up = |error, _| *told = error.to_string())]
    async fn connect(told: &mut String) -> Result<(), Box<dyn std::error::Error>> {
        pending().await
    }
    let mut told = String::new();
    let (result, seconds) = on_paused_clock(timed(connect(&mut told)));
    assert!(result.unwrap_err().is::<TimedOut>());
    assert_eq!((told, seconds), (TimedOut.to_string(), 10));
}

#[test]
fn a_generic_error_has_from_only_by_its_bounds() {
    #[retry(using = policy(TIMED))]
    async fn bounded<E: From<TimedOut>>() -> Result<(), E> {
        pending().await
    }
    #[retry(using = policy(TIMED))]
    async fn unbounded<E>(flaky: &Flaky) -> Result<u32, E> {
        Ok(slow(flaky).await.unwrap())
    }
    assert_eq!(spawned(bounded()), Err(TimedOut));
    assert_eq!(on_paused_clock(unbounded::<TimedOut>(&Flaky::new(9))), Ok(3));
}

#[test]
fn an_opaque_error_compiles_whether_or_not_it_has_from() {
    #[retry(using = policy(TIMED))]
    async fn without(flaky: &Flaky) -> Result<u32, impl Debug + use<>> {
        slow(flaky).await
    }
    #[retry(using = policy(TIMED))]
    async fn with() -> Result<impl Debug, impl Debug> {
        pending::<io::Result<u8>>().await
    }
    #[retry(using = policy("max = 1"))]
    fn blocking(flaky: &Flaky) -> Result<u32, impl Debug + use<>> {
        flaky.call()
    }
    assert_eq!(on_paused_clock(without(&Flaky::new(1))).unwrap(), 2);
    assert!(on_paused_clock(with()).is_err());
    assert_eq!(unwaited(|| blocking(&Flaky::new(1))).unwrap(), 2);
}

#[test]
fn with_no_error_for_it_each_attempt_times_out_that_a_retry_may_follow() {
    #[retry(using = policy(text))]
    async fn attribute(text: &str, flaky: &Flaky) -> Result<u32, Busy> {
        slow(flaky).await
    }
    for (text, slow_calls, expected) in [
        (TIMED, 2, (Ok(3), 22)),
        (TIMED, 3, (Ok(3), 22 + 3600)),
        (
            r#"fixed(delay = "1s"), max = 9, timeout = "10s", deadline = "15s""#,
            9,
            (Ok(2), 11 + 3600),
        ),
        (
            r#"fixed(delay = "1s"), max = 9, timeout = "10s", budget(burst = 1, per_second = 0)"#,
            9,
            (Ok(2), 11 + 3600),
        ),
    ] {
        let by_attribute = async move { timed(attribute(text, &Flaky::new(slow_calls))).await };
        let flaky = Flaky::new(slow_calls);
        let by_closure = on_paused_clock(timed(retry_async(policy(text), || slow(&flaky))));
        assert_eq!((spawned(by_attribute), by_closure), (expected, expected), "{text}");
    }
}

#[test]
fn an_attempt_that_when_cannot_judge_is_never_repeated() {
    #[retry(using = policy(TIMED), when = |_| false)]
    async fn charge(flaky: &Flaky) -> Result<u32, Busy> {
        slow(flaky).await
    }
    assert_eq!(on_paused_clock(timed(charge(&Flaky::new(1)))), (Ok(1), 3600));
    let flaky = Flaky::new(1);
    let closure = retry_async(policy(TIMED), || slow(&flaky)).when(|_| false);
    assert_eq!(on_paused_clock(timed(closure)), (Ok(1), 3600));
}

#[test]
fn a_wait_that_is_cancelled_with_no_error_to_return_leaves_one_last_attempt() {
    #[retry(using = policy(TIMED), cancel = ready(()), until = |call| *call > 0)]
    async fn attribute(flaky: &Flaky) -> Result<u32, Busy> {
        slow(flaky).await
    }
    assert_eq!(on_paused_clock(timed(attribute(&Flaky::new(9)))), (Ok(2), 10 + 3600));
    let flaky = Flaky::new(9);
    let closure = retry_async(policy(TIMED), || slow(&flaky)).cancel(ready(()));
    assert_eq!(on_paused_clock(timed(closure)), (Ok(2), 10 + 3600));
}

#[test]
fn an_attempt_that_goes_on_past_its_timeout_still_closes_the_breaker() {
    let policy =
        policy(r#"max = 0, timeout = "10s", breaker(after = 1, probe = "9d", wait = "1d")"#);
    let flaky = Flaky::new(1);
    let call = || timed(retry_async(&policy, || slow(&flaky)));
    assert_eq!(
        on_paused_clock(async { [call().await, call().await] }),
        [(Ok(1), 3600), (Ok(2), 0)]
    );
}

#[test]
fn an_error_that_is_not_send_is_still_never_held_through_a_wait() {
    #[retry(using = policy(TIMED))]
    async fn call(flaky: &Flaky) -> Result<u32, Rc<Busy>> {
        slow(flaky).await.map_err(Rc::new)
    }
    assert_eq!(spawned(async { call(&Flaky::new(1)).await.ok() }), Some(2));
}

#[test]
fn the_users_sleep_may_borrow_what_the_attempt_changes() {
    async fn nap(flaky: &Flaky, wait: Duration) {
        sleep(wait * flaky.calls()).await;
    }
    #[retry(using = policy(TIMED), sleep = |wait| nap(flaky, wait))]
    async fn call(flaky: &mut Flaky) -> Result<u32, Busy> {
        let exclusive = &mut *flaky;
        slow(exclusive).await
    }
    assert_eq!(on_paused_clock(timed(call(&mut Flaky::new(2)))), (Ok(3), 10 + 1 + 10 + 2));
}

both_ways!(
    a_refusal_gives_the_error_that_from_makes,
    #[retry(using = policy)]
    fn(policy: &Policy, flaky: &Flaky) -> io::Result<u32> { flaky.call().map_err(io::Error::other) },
    {
        let policy = policy(r#"max = 0, breaker(after = 1, probe = "1h", wait = "0s")"#);
        let flaky = Flaky::new(9);
        let errors = [run!(&policy, &flaky), run!(&policy, &flaky)].map(Result::unwrap_err);
        assert_eq!(errors.map(|error| error.get_ref().unwrap().is::<BreakerOpen>()), [false, true]);
        assert_eq!(flaky.calls(), 1);
    }
);
