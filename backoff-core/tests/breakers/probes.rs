//! The attempts that pass an open breaker.

use std::future::pending;

use backoff_core::{Policy, retry_async};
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
    let policy = policy(PATIENT);
    open(&policy).await;
    sleep(secs(2)).await;
    let probe = tokio::spawn(retry_async(policy.clone(), attempt).run());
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
async fn probes_go_about_every_probe_and_are_jittered() {
    let (policy, server) = (policy(PATIENT), Server::default());
    open(&policy).await;
    server.spawn(policy, 100).await;
    sleep(secs(200)).await;
    let mut gaps: Vec<_> = server.requests().windows(2).map(|pair| pair[1] - pair[0]).collect();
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
    assert_eq!(probe.await.unwrap(), Ok(()));
    assert!(server.requests().len() > 100, "other probes failed meanwhile");
    for _ in 0..3 {
        assert!(!holds_calls(&policy).await);
    }
    others.iter().for_each(JoinHandle::abort);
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
