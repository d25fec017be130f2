//! What a bare throttle makes of "slow down".

use std::future::ready;
use std::sync::{Arc, Mutex};
use tokio::task::JoinSet;

use backoff_core::retry_async;
use tokio::time::{Instant, sleep};

use crate::server::{Fault, Reply, Server, fail_once};
use crate::{ms, policy, secs};

const BARE: &str = r#"exponential(base = "500ms"), max = 4, jitter, throttle"#;

#[tokio::test(start_paused = true)]
async fn it_learns_a_rate_and_a_number_at_once() {
    for (rate, at_once, least) in [(50.0, u32::MAX, 60_000), (f64::INFINITY, 8, 37_500)] {
        let server =
            Server::new().with(|it| (it.rate, it.at_once, it.latency) = (rate, at_once, ms(100)));
        let clients = server.spawn(policy(r#"fixed(delay = "500ms"), max = 4, throttle"#), 50, 60);
        assert_eq!(clients.await.faults().await, []);
        let times = server.times();
        let (requests, took) = (times.len(), times[times.len() - 1]);
        assert!(requests <= 3300 && took <= least * 115 / 100, "{requests} requests in {took} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn it_holds_nothing_up_until_an_error_means_slow_down() {
    let (policy, server) = (policy(BARE), Server::new());
    fail_once(&policy, None, Fault::Conflict).await;
    fail_once(&policy, Some("another"), Fault::Busy(Some(secs(60)))).await;
    assert_eq!(server.spawn(policy, 100, 2).await.faults().await, []);
    assert_eq!(server.times(), [[0; 100], [10; 100]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_hint_stops_every_call_and_they_do_not_then_go_at_once() {
    for (hint, pause) in [(7, 7000), (3600, 20_000)] {
        let (policy, server) = (policy(r#"throttle, max_retry_after = "20s""#), Server::new());
        fail_once(&policy, None, Fault::Busy(Some(secs(hint)))).await;
        assert_eq!(server.spawn(policy, 100, 1).await.faults().await, []);
        let times = server.times();
        assert!(
            times[0] == pause && times[1] >= pause + 50 && times[99] > pause + 500,
            "{times:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_answer_spends_an_attempt_and_no_token() {
    let text = r#"max = 5, budget(ratio = "0%", per_second = 0, burst = 1)"#;
    for (throttle, fault, attempts) in
        [(true, Fault::Busy(None), 6), (true, Fault::Conflict, 2), (false, Fault::Busy(None), 2)]
    {
        let (policy, mut made) = (policy(&format!("{text}, throttle = {throttle}")), 0);
        let attempt = || {
            made += 1;
            ready(Reply::Err(fault))
        };
        assert_eq!(retry_async(&policy, attempt).busy_when(Fault::is_busy).await, Err(fault));
        assert_eq!(made, attempts, "{throttle} {fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_client_saves_up_no_rate_and_in_the_end_forgets_its_limit() {
    let (policy, server) = (policy(BARE), Server::new().with(|state| state.rate = 20.0));
    assert_eq!(server.spawn(policy.clone(), 10, 50).await.faults().await, []);
    server.state().rate = f64::INFINITY;
    for (quiet_for, takes) in [(40, 300..2000), (70, 10..11)] {
        for _ in 0..quiet_for {
            server.call(&policy).await.unwrap();
            sleep(secs(1)).await;
        }
        let began = Instant::now();
        assert_eq!(server.spawn(policy.clone(), 20, 1).await.faults().await, []);
        assert!(takes.contains(&began.elapsed().as_millis()), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn the_end_of_an_outage_is_soon_noticed_and_the_rate_is_as_it_was() {
    let (policy, server) = (policy(BARE), Server::new().with(|state| state.rate = 50.0));
    let clients = server.spawn(policy, 100, 30).await;
    sleep(secs(20)).await;
    server.state().at_once = 0;
    sleep(secs(300)).await;
    let sent = server.times().iter().filter(|&&time| time > 20_000).count();
    server.state().at_once = u32::MAX;
    assert!(clients.faults().await.len() <= 10 && sent <= 45, "{sent} requests in the outage");
    assert!(
        server.times().last() < Some(&(320_000 + 10_000 + 50_000)),
        "{:?}",
        server.times().last()
    );
}

#[tokio::test(start_paused = true)]
async fn the_rate_is_soon_regained_after_a_storm_of_refusals_at_random() {
    let (policy, began) = (policy("fixed(delay = 1s), max = unlimited, throttle"), Instant::now());
    let chance = Arc::new(Mutex::new(fastrand::Rng::with_seed(1)));
    let mut calls = JoinSet::new();
    for _ in 0..1000 {
        let chance = Arc::clone(&chance);
        let attempt = move || {
            let is_refused = began.elapsed() < secs(600) && chance.lock().unwrap().f64() < 0.8;
            async move {
                sleep(ms(10)).await;
                if is_refused { Err(Fault::Busy(None)) } else { Ok(()) }
            }
        };
        calls.spawn(retry_async(policy.clone(), attempt).run());
    }
    assert!(calls.join_all().await.iter().all(Result::is_ok));
    assert!(began.elapsed() < secs(600 + 300), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn refusals_at_random_do_not_starve_calls_that_have_a_deadline() {
    for (seed, share) in (1..).zip([0.1, 0.2, 0.3]) {
        let policy = policy("fixed(delay = 200ms), max = 5, deadline = 10s, throttle");
        let mut seeds = fastrand::Rng::with_seed(seed);
        let mut calls = JoinSet::new();
        for _ in 0..5000 {
            let mut chance = seeds.fork();
            let attempt = move || {
                let is_refused = chance.f64() < share;
                async move {
                    sleep(ms(50)).await;
                    if is_refused { Err(Fault::Busy(None)) } else { Ok(()) }
                }
            };
            calls.spawn(retry_async(policy.clone(), attempt).on_open(Fault::from).run());
            sleep(ms(20)).await;
        }
        let lost = calls.join_all().await.into_iter().filter(Result::is_err).count();
        assert!(lost < 500, "{share}: {lost}");
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_that_hang_do_not_hold_a_learned_number_at_once_for_ever() {
    let (policy, server) =
        (policy(BARE), Server::new().with(|it| (it.at_once, it.latency) = (3, ms(100))));
    server.spawn(policy.clone(), 20, 50).await.faults().await;
    let server = server.with(|state| (state.at_once, state.latency) = (u32::MAX, secs(3600)));
    let before = server.times().len();
    let _hanging = server.spawn(policy, 10, 1).await;
    sleep(secs(20)).await;
    assert!(server.times().len() - before <= 4, "{:?}", &server.times()[before..]);
    sleep(secs(600)).await;
    assert_eq!(server.times().len() - before, 10);
}

#[tokio::test(start_paused = true)]
async fn calls_that_always_fail_do_not_slow_the_others() {
    for (text, bad_share) in [
        (r#"exponential(base = "200ms"), max = 3, deadline = "10s", budget"#, 0.05),
        (
            r#"exponential(base = "1s"), max = "unlimited", cap = "30s", deadline = "5m", breaker"#,
            0.1,
        ),
        (r#"exponential(base = "1s"), max = 4, breaker(wait = "2m")"#, 0.05),
        (r#"fixed(delay = "100ms"), max = "unlimited", deadline = "1h""#, 0.001),
    ] {
        for seed in 0..3 {
            let (policy, mut random) =
                (policy(&format!("{text}, throttle")), fastrand::Rng::with_seed(seed));
            let (mut good, mut bad) = (JoinSet::new(), JoinSet::new());
            for _ in 0..4000 {
                let is_bad = random.f64() < bad_share;
                let attempt = move || async move {
                    sleep(ms(50)).await;
                    if is_bad { Err(Fault::Busy(None)) } else { Ok(()) }
                };
                let call = retry_async(policy.clone(), attempt).on_open(Fault::from);
                if is_bad { &mut bad } else { &mut good }.spawn(call.run());
                sleep(ms(50)).await;
            }
            let end = Instant::now();
            let failed = good.join_all().await.into_iter().filter(Result::is_err).count();
            assert!(
                failed == 0 && end.elapsed() < secs(2),
                "{text}, {seed}: {failed}, {:?}",
                end.elapsed()
            );
        }
    }
}
