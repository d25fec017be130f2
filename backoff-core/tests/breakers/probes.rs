//! The attempts that pass an open breaker.

use std::future::pending;

use backoff_core::{Backoff, Caller, Policy, retry_async};
use backoff_macros::retry;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep};

use crate::server::{Fault, Reply, Server, holds_calls, join, open};
use crate::{ms, policy, secs};

const PATIENT: &str = r#"max = 999, fixed(delay = "1s"), breaker(after = 1, wait = "1h")"#;

/// An open breaker, whose probe has just begun to run `attempt`.
async fn with_probe<A>(attempt: fn() -> A) -> (Policy, JoinHandle<Reply>)
where
    A: Future<Output = Reply> + Send + 'static,
{
    let policy = policy(&format!("{PATIENT}, timeout = 1h"));
    open(&policy).await;
    sleep(secs(2)).await;
    let probe =
        tokio::spawn(retry_async(policy.clone(), attempt).on_timeout(|| Fault::TooSlow).run());
    yield_now().await;
    (policy, probe)
}

#[tokio::test(start_paused = true)]
async fn one_of_a_thousand_calls_is_the_probe() {
    let (policy, server) = (policy(PATIENT), Server::default());
    open(&policy).await;
    sleep(secs(2)).await;
    server.spawn(policy, 1000).await;
    sleep(ms(400)).await;
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn probes_begin_quickly_and_then_go_about_every_probe_with_jitter() {
    let (policy, server) = (policy(PATIENT), Server::default());
    open(&policy).await;
    server.spawn(policy, 100).await;
    sleep(secs(200)).await;
    let mut gaps: Vec<_> = server.requests().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps[0] < ms(200), "{gaps:?}");
    gaps.drain(..10);
    gaps.sort();
    assert!((170..230).contains(&gaps.len()), "{}", gaps.len());
    assert!((ms(500)..ms(750)).contains(&gaps[0]), "{gaps:?}");
    assert!((ms(1250)..=ms(1501)).contains(&gaps[gaps.len() - 1]), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_dropped_or_panics_makes_way() {
    let (dropped, probe) = with_probe(pending).await;
    probe.abort();
    let (panicked, probe) = with_probe(|| async { panic!("in the probe") }).await;
    assert!(probe.await.unwrap_err().is_panic());

    let server = Server::default();
    server.come_back();
    for policy in [panicked, dropped] {
        let (reply, took) = server.call(policy).await;
        assert!(reply.is_ok() && took < secs(2), "{reply:?} after {took:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_holds_up_the_next_for_ten_times_probe() {
    let ((policy, _probe), server) = (with_probe(pending).await, Server::default());
    server.come_back();
    assert_eq!(server.call(&policy).await, (Ok(()), secs(10) + ms(10)));
    assert!(!holds_calls(&policy).await);
}

#[tokio::test(start_paused = true)]
async fn a_probes_success_closes_it_however_late_it_comes() {
    let slow = || async {
        sleep(secs(600)).await;
        Ok(())
    };
    let ((policy, probe), server) = (with_probe(slow).await, Server::default());
    let others = server.spawn(policy.clone(), 3).await;
    sleep(secs(599)).await;
    assert!(server.requests().len() > 100, "other probes failed meanwhile");
    others.iter().for_each(JoinHandle::abort);
    assert_eq!(probe.await.unwrap(), Ok(()));
    for _ in 0..3 {
        assert!(!holds_calls(&policy).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_with_no_timeout_that_lasts_is_taken_for_a_healthy_stream() {
    let (policy, began) = (policy(PATIENT), Instant::now());
    open(&policy).await;
    let stream = || tokio::spawn(retry_async(policy.clone(), pending::<Reply>).run());
    let _streams = [(); 5].map(|()| stream());
    sleep(secs(20)).await;
    assert!(!holds_calls(&policy).await, "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn where_every_call_fails_fast_one_is_still_the_probe() {
    let (policy, server) = (policy(r#"breaker(after = 1, wait = "0s")"#), Server::default());
    open(&policy).await;
    server.come_back();
    assert_eq!(server.call(&policy).await, (Err(Fault::Refused), secs(0)));
    sleep(secs(2)).await;
    assert_eq!(server.call(&policy).await, (Ok(()), ms(10)));
    assert!(!holds_calls(&policy).await);
}

#[tokio::test(start_paused = true)]
async fn a_first_in_line_that_nobody_polls_does_not_hold_the_line_for_good() {
    let (policy, server) = (policy(PATIENT), Server::default());
    open(&policy).await;
    let mut neglected = Box::pin(server.call(policy.clone()));
    tokio::select! { biased; _ = &mut neglected => panic!("it did not wait"), () = async {} => {} }

    server.come_back();
    let began = Instant::now();
    assert!(join(server.spawn(policy, 20).await).await.iter().all(|(reply, _)| reply.is_ok()));
    assert!(began.elapsed() < secs(30), "{:?}", began.elapsed());
}

const FAILS_FAST: &str = r#"max = 0, breaker(after = 1, wait = "0s")"#;

#[tokio::test(start_paused = true)]
async fn a_call_inside_the_probe_passes_the_same_breaker() {
    #[retry(using = policy, on_open = Fault::from)]
    async fn attribute(policy: &Policy, server: &Server) -> Reply {
        server.call(policy).await.0
    }
    #[retry(using = policy, on_open = Fault::from)]
    async fn spawning(policy: &Policy, server: &Server) -> Reply {
        let (policy, server) = (policy.clone(), server.clone());
        let inner = async move { server.call(policy).await.0 };
        tokio::spawn(Caller::current().run_async(inner)).await.unwrap()
    }
    #[retry(max = 0, breaker(after = 1, wait = "0s"))]
    async fn recursive(server: &Server, depth: u32) -> Reply {
        if depth == 0 { server.reply() } else { Box::pin(recursive(server, depth - 1)).await }
    }

    for way in 0..4 {
        let (policy, server) = (policy(FAILS_FAST), Server::default());
        let closure = || async { server.call(&policy).await.0 };
        let call = async || match way {
            0 => attribute(&policy, &server).await,
            1 => spawning(&policy, &server).await,
            2 => recursive(&server, 2).await,
            _ => retry_async(&policy, closure).on_open(Fault::from).await,
        };
        assert_eq!([call().await, call().await], [Err(Fault::Down), Err(Fault::Refused)]);
        server.come_back();
        sleep(secs(2)).await;
        assert_eq!([call().await, call().await], [Ok(()); 2], "way {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_the_probe_keeps_to_its_max() {
    let policy = policy("fixed(delay = 0s), max = 2, breaker(after = 1, wait = 2m)");
    let server = Server::default();
    open(&policy).await;
    let outer = retry_async(&policy, || async { server.call(&policy).await.0 }).when(|_| false);
    assert_eq!((outer.await, server.requests().len()), (Err(Fault::Down), 3));
}

#[tokio::test(start_paused = true)]
async fn a_call_inside_the_probe_passes_no_other_breaker() {
    let (outer, server) = (policy(FAILS_FAST), Server::default());
    let inner = policy(r#"max = 0, breaker(after = 1, probe = "9d", wait = "0s")"#);
    open(&outer).await;
    open(&inner).await;
    sleep(secs(2)).await;
    let reply = retry_async(&outer, || async { server.call(&inner).await.0 }).await;
    assert_eq!((reply, server.requests().len()), (Err(Fault::Refused), 0));
}

#[tokio::test(start_paused = true)]
async fn a_backoff_that_asks_twice_stays_the_probe() {
    let (policy, server) = (policy(PATIENT), Server::default());
    let spawn = |_| {
        let (mut backoff, server) = (Backoff::new(&policy), server.clone());
        tokio::spawn(async move {
            let began = Instant::now();
            while backoff.ready().await.is_ok() && server.request().await.is_err() {
                backoff.wait().await.unwrap();
            }
            backoff.succeeded();
            (Ok(()), began.elapsed())
        })
    };
    let tasks = (0..200).map(spawn).collect();
    sleep(secs(3)).await;
    server.come_back();
    let first = join(tasks).await.into_iter().map(|(_, took)| took).min().unwrap();
    assert!(first < secs(5), "{first:?}");
}
