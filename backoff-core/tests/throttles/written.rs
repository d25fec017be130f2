//! A written `rate` or `concurrency` is never passed, through any way of calling.

use std::future::{pending, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{Backoff, Policy, retry, retry_async};
use backoff_macros::retry;
use tokio::time::{Instant, sleep, timeout};

use crate::server::{Fault, Reply, Server};
use crate::{ms, policy, secs};

#[retry(using = policy)]
fn blocking(policy: &Policy, work: impl Fn() -> Reply) -> Reply {
    work()
}

#[retry(using = policy)]
async fn asynchronous(policy: &Policy, server: &Server) -> Reply {
    server.request().await
}

fn rounded(waits: Vec<Duration>) -> Vec<u64> {
    waits.iter().map(|wait| wait.as_secs_f64().round() as u64).collect()
}

#[tokio::test]
async fn every_way_of_calling_takes_turns_at_one_rate_and_a_scope_records_them() {
    let (policy, scope) = (policy(r#"throttle(rate = "1/m")"#), Scope::new());
    let server = Server::new();
    for _ in 0..2 {
        scope.run(|| {
            assert_eq!(blocking(&policy, || Ok(())), Ok(()));
            assert_eq!(retry(&policy, || Reply::Ok(())).run(), Ok(()));
            let mut backoff = Backoff::new(&policy);
            assert_eq!(backoff.ready_blocking(), Ok(()));
            assert_eq!(backoff.elapsed().as_secs_f64().round(), 60.0);
        });
        assert_eq!(scope.run_async(asynchronous(&policy, &server)).await, Ok(()));
        assert_eq!(scope.run_async(server.call(&policy)).await, Ok(()));
        assert_eq!(scope.run_async(Backoff::new(&policy).ready()).await, Ok(()));
    }
    assert_eq!(rounded(scope.waits()), [60; 11]);
}

#[tokio::test(start_paused = true)]
async fn calls_side_by_side_in_a_scope_record_one_wait_for_each_turn() {
    let (policy, scope) = (policy(r#"throttle(rate = "1/m", concurrency = 2)"#), Scope::new());
    let server = Server::new();
    let call = || scope.run_async(server.call(&policy));
    assert_eq!(tokio::join!(call(), call(), call(), call()), (Ok(()), Ok(()), Ok(()), Ok(())));
    assert_eq!(rounded(scope.waits()), [60; 3]);
    assert!(server.times()[3] < 100, "{:?}", server.times());
}

#[test]
fn an_inline_throttle_needs_no_error_of_its_own() {
    #[retry(throttle(rate = "2/h"), deadline = "1s", key = host, busy_when = |_| false)]
    fn fetch(host: &str) -> Result<(), ()> {
        Ok(())
    }
    let scope = Scope::new();
    assert_eq!(scope.run(|| ["a", "b", "a"].map(fetch)), [Ok(()); 3]);
    assert_eq!(rounded(scope.waits()), [1800]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_goes_together_and_is_saved_up_again() {
    let (policy, server) = (policy(r#"throttle(rate = "5/s", burst = 3)"#), Server::new());
    assert_eq!(server.spawn(policy.clone(), 5, 1).await.faults().await, []);
    sleep(ms(9590)).await;
    assert_eq!(server.spawn(policy, 4, 1).await.faults().await, []);
    assert_eq!(server.times(), [0, 0, 0, 200, 400, 10_000, 10_000, 10_000, 10_200]);
}

#[tokio::test(start_paused = true)]
async fn a_large_burst_is_exact_though_most_of_it_takes_no_lock() {
    let (policy, server) = (policy(r#"throttle(rate = "1/s", burst = 500)"#), Server::new());
    assert_eq!(server.spawn(policy, 502, 1).await.faults().await, []);
    assert_eq!(server.times()[498..], [0, 0, 1000, 2000]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_is_kept_up_however_coarse_the_timer_is() {
    for (rate, calls) in [(3, 30), (70, 700), (300, 3000), (10_000, 20_000)] {
        let (policy, server) = (policy(&format!(r#"throttle(rate = "{rate}/s")"#)), Server::new());
        assert_eq!(server.spawn(policy, calls + 1, 1).await.faults().await, []);
        let (least, last) = (calls as u128 * 1000 / rate, server.times()[calls]);
        assert!((least..=least * 101 / 100).contains(&last), "{rate}/s: {last} ms");
    }
}

#[test]
fn a_retry_takes_a_turn_and_a_loop_that_also_calls_ready_takes_only_one() {
    let (policy, scope) = (policy(r#"fixed(delay = "1s"), throttle(rate = "1/m")"#), Scope::new());
    scope.run(|| {
        let mut backoff = Backoff::new(&policy);
        for _ in 0..3 {
            backoff.ready_blocking().unwrap();
            backoff.busy(false).wait_blocking().unwrap();
        }
    });
    assert_eq!(rounded(scope.waits()), [1, 59, 1, 59, 1, 59]);
}

#[tokio::test(start_paused = true)]
async fn no_more_run_at_once_than_is_written_and_no_slot_is_left_idle() {
    let (policy, server) = (policy("throttle(concurrency = 8)"), Server::new());
    assert_eq!(server.spawn(policy, 50, 8).await.faults().await, []);
    assert_eq!((server.times()[399], { server.state().most_running }), (490, 8));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_is_dropped_or_panics_gives_its_slot_back() {
    let (policy, server) = (policy("max = 0, throttle(concurrency = 1)"), Server::new());
    let hanging = || retry_async(&policy, pending::<Reply>);
    let (running, waiting) = tokio::join!(timeout(secs(1), hanging()), timeout(ms(1), hanging()));
    assert!(running.is_err() && waiting.is_err());
    assert!(
        catch_unwind(AssertUnwindSafe(|| blocking(&policy, || panic!("in the attempt")))).is_err()
    );
    let own = policy.clone();
    async fn panics() -> Reply {
        panic!("in a task")
    }
    let task = tokio::spawn(retry_async(own, panics).run());
    assert!(task.await.unwrap_err().is_panic());
    let mut backoff = Backoff::new(&policy);
    backoff.ready().await.unwrap();
    drop(backoff);

    assert_eq!(server.call(&policy).await, Ok(()));
    assert_eq!(server.times(), [1000]);
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_another_under_the_same_throttle_takes_over_its_slot() {
    let (policy, server) = (policy("throttle(concurrency = 1)"), Server::new());
    let inner = || server.call(&policy);
    let both = || async { tokio::try_join!(inner(), inner()).map(drop) };
    let outer = || timeout(secs(1), retry_async(&policy, both));
    assert_eq!(tokio::join!(outer(), outer()), (Ok(Ok(())), Ok(Ok(()))));
    assert_eq!((server.times(), { server.state().most_running }), (vec![0, 10, 20, 30], 1));
    assert_eq!(blocking(&policy, || blocking(&policy, || Ok(()))), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_future_that_nobody_polls_does_not_stop_the_line() {
    let (policy, server) = (policy(r#"throttle(rate = "1/s")"#), Server::new());
    server.call(&policy).await.unwrap();
    let mut forgotten = pin!(server.call(&policy));
    assert!(timeout(ms(1), &mut forgotten).await.is_err());
    assert_eq!(server.spawn(policy.clone(), 3, 1).await.faults().await, []);
    assert_eq!(forgotten.await, Ok(()));
    assert_eq!(server.times(), [0, 1102, 2102, 3102, 4102]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_has_its_place_again_after_the_calls_inside_it() {
    let (policy, server) = (policy("throttle(concurrency = 2)"), Server::new());
    let call = |_| {
        let (policy, server) = (policy.clone(), server.clone());
        async move {
            let attempt = || async {
                server.call(&policy).await?;
                tokio::try_join!(server.call(&policy), server.call(&policy))?;
                server.request().await
            };
            retry_async(&policy, attempt).await
        }
    };
    let calls: tokio::task::JoinSet<_> = (0..50).map(call).collect();
    assert!(calls.join_all().await.iter().all(Result::is_ok));
    assert_eq!((server.times().last(), { server.state().most_running }), (Some(&1000), 2));
}

#[tokio::test(start_paused = true)]
async fn many_futures_that_are_not_polled_are_passed_over_together() {
    let (policy, server) = (policy(r#"throttle(rate = "100/s")"#), Server::new());
    let mut forgotten: Vec<_> = (0..100).map(|_| Box::pin(server.call(&policy))).collect();
    for call in &mut forgotten {
        assert!(timeout(ms(0), call).await.is_err());
    }
    let began = Instant::now();
    server.call(&policy).await.unwrap();
    assert!(began.elapsed() < ms(200), "{:?}", began.elapsed());
    for call in forgotten {
        assert_eq!(call.await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_breakers_probes_keep_to_the_written_rate() {
    let text = r#"fixed(delay = "0s"), max = 99, breaker(after = 1, probe = "10ms", wait = "1m"), throttle(rate = "1/5s")"#;
    let (policy, server) = (policy(text), Server::new().with(|state| state.at_once = 0));
    let faults = server.spawn(policy, 5, 1).await.faults().await;
    assert_eq!(faults.len(), 5);
    let times = server.times();
    assert!(
        times.len() > 10 && times.windows(2).all(|pair| pair[1] - pair[0] >= 5000),
        "{times:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_in_use_keeps_its_turns_while_many_others_pass() {
    let (policy, began) = (policy(r#"throttle(rate = "1/h", burst = 30)"#), Instant::now());
    let call = |key: u32| retry_async(&policy, || ready(Ok::<_, Fault>(()))).key(key);
    for other in 1..=30_000 {
        call(other).await.unwrap();
        if other % 1000 == 0 {
            call(0).await.unwrap();
        }
    }
    assert_eq!(began.elapsed(), secs(0));
    call(0).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 3600);
}

#[test]
fn threads_keep_to_both_limits_on_the_real_clock() {
    let policy = policy(r#"throttle(rate = "2000/s", burst = 64, concurrency = 3)"#);
    let (running, began) = (AtomicU32::new(0), std::time::Instant::now());
    let attempt = || {
        assert!(running.fetch_add(1, SeqCst) < 3);
        thread::yield_now();
        running.fetch_sub(1, SeqCst);
        Ok(())
    };
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..58).for_each(|_| blocking(&policy, attempt).unwrap()));
        }
    });
    assert!(began.elapsed() >= ms(200), "{:?}", began.elapsed());
}
