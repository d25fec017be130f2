//! How long a call waits in line, and how it ends if it can wait no longer.

use std::cell::Cell;
use std::future::ready;
use std::io;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{Backoff, BreakerOpen, Caller, Policy, Reason, retry, retry_async};
use backoff_macros::retry;
use tokio::time::{Instant, sleep, timeout};

use crate::server::{Fault, Reply, Server, holds_calls, join, open};
use crate::ways::every_way;
use crate::{ms, policy, secs};

const DOWN: &[Reply] = &[Err(Fault::Down)];
const OPENER: (&str, &[Reply]) = ("host", &[Err(Fault::Unsafe)]);

/// An open breaker that sends no probe for days.
async fn shut(settings: &str, wait: &str) -> Policy {
    let policy = policy(&format!(r#"breaker(after = 1, probe = "9d", {wait}), {settings}"#));
    open(&policy).await;
    policy
}

#[test]
fn waiting_spends_no_attempt_and_no_token() {
    let text = r#"max = 2, budget(ratio = "0%", per_second = 0, burst = 2), breaker(after = 1, wait = "1h")"#;
    let seen = every_way(text, &[OPENER, ("host", &[Err(Fault::Down), Err(Fault::Down), Ok(())])]);
    assert_eq!(seen[1], (Ok(()), 3, None));
}

#[test]
fn a_call_that_is_refused_as_it_fails_has_its_own_error() {
    let seen = every_way(r#"breaker(after = 1, wait = "0s")"#, &[("host", DOWN)]);
    assert_eq!(seen, [(Err(Fault::Down), 1, Some(Reason::BreakerOpen))]);
}

#[test]
fn a_call_that_is_refused_after_a_wait_has_the_error_of_on_open() {
    let seen = every_way(r#"breaker(after = 1, probe = "1h", wait = "5s")"#, &[("host", DOWN); 2]);
    let refused = |requests| (Err(Fault::Refused), requests, Some(Reason::BreakerOpen));
    assert_eq!(seen, [refused(1), refused(0)]);
}

#[tokio::test(start_paused = true)]
async fn a_written_wait_or_a_deadline_ends_it_with_a_refusal() {
    for (settings, wait, expected) in [
        ("max = 1", r#"wait = "90s""#, 90_000),
        ("max = 1", r#"wait = "0s""#, 0),
        (r#"deadline = "7s""#, r#"wait = "90s""#, 7000),
        (r#"max = "unlimited", deadline = "1h""#, "", 3_600_000),
    ] {
        let (policy, server) = (shut(settings, wait).await, Server::default());
        assert_eq!(server.call(policy).await, (Err(Fault::Refused), ms(expected)), "{settings}");
        assert_eq!(server.requests(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_it_waits_for_as_long_as_its_policy_could_and_then_makes_every_attempt() {
    for (settings, seconds, attempts) in [
        (r#"linear(base = "1s"), max = 3"#, 6, 4),
        (r#"linear(base = "1s"), max = 3, jitter"#, 9, 4),
        ("max = 0", 0, 1),
    ] {
        let (policy, server, began) = (shut(settings, "").await, Server::default(), Instant::now());
        assert_eq!(server.call(policy).await.0, Err(Fault::Down), "{settings}");
        let requests = server.requests();
        assert_eq!((requests[0] - began, requests.len()), (secs(seconds), attempts), "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn wait_is_for_all_of_a_calls_visits_to_the_line() {
    let policy = policy(r#"fixed(delay = "0s"), max = 999, breaker(after = 1, wait = "30s")"#);
    let server = Server::default();
    let (_, took) = server.call(policy).await;
    let attempts = server.requests().len() as u32;
    assert!(attempts > 10);
    assert_eq!(took - ms(10) * attempts, secs(30));
}

#[tokio::test(start_paused = true)]
async fn an_unlimited_loop_is_never_refused() {
    let policy = shut(r#"max = "unlimited""#, "").await;
    assert!(timeout(secs(86_400), Server::default().call(policy)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn it_never_waits_past_its_callers_deadline() {
    let (policy, server) = (shut("", r#"wait = "1h""#).await, Server::default());
    let call = Caller::new().deadline(secs(3)).run_async(server.call(policy));
    assert_eq!(call.await, (Err(Fault::Refused), secs(3)));
}

#[tokio::test(start_paused = true)]
async fn time_in_line_is_no_part_of_an_attempts_timeout() {
    let policy = policy(r#"timeout = "20ms", max = 0, breaker(after = 1, wait = "1m")"#);
    open(&policy).await;
    let server = Server::default();
    server.come_back();
    assert_eq!(
        retry_async(&policy, || server.request()).on_timeout(|| Fault::TooSlow).await,
        Ok(())
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_be_refused_makes_one_last_attempt_which_may_close_it() {
    let (policy, server) = (shut("max = 9", r#"wait = "5s""#).await, Server::default());
    let (began, reason) = (Instant::now(), Cell::new(None));
    let call = retry_async(&policy, || server.request());
    assert_eq!(
        call.on_give_up(|_, event| reason.set(Some(event.reason()))).await,
        Err(Fault::Down)
    );
    assert_eq!(
        (server.requests(), reason.get()),
        (vec![began + secs(5)], Some(Reason::BreakerOpen))
    );

    server.come_back();
    assert_eq!(retry_async(&policy, || server.request()).await, Ok(()));
    assert!(!holds_calls(&policy).await);
}

#[test]
fn an_inline_breaker_refuses_through_from_and_a_fallback_sees_that() {
    #[retry(max = 0, breaker(after = 1, probe = "1h", wait = "0s"))]
    fn read() -> io::Result<()> {
        Err(io::ErrorKind::ConnectionRefused.into())
    }
    #[retry(max = 0, breaker(after = 1, probe = "1h", wait = "0s"), fallback = |_, event| Ok(event.reason()))]
    fn price() -> anyhow::Result<Reason> {
        anyhow::bail!("down")
    }

    assert_eq!(read().unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    let open: BreakerOpen = read().unwrap_err().downcast().unwrap();
    assert!((secs(100)..=secs(340)).contains(&open.next_probe()), "{open:?}");
    assert_eq!(
        [price().unwrap(), price().unwrap()],
        [Reason::RetriesExhausted, Reason::BreakerOpen]
    );
}

#[tokio::test(start_paused = true)]
async fn cancel_ends_a_wait_in_line() {
    #[retry(
        using = policy,
        cancel = sleep(secs(5)),
        on_open = Fault::from,
        on_give_up = |_, event| reason.set(Some(event.reason())),
    )]
    async fn attribute(policy: &Policy, reason: &Cell<Option<Reason>>) -> Reply {
        Err(Fault::Down)
    }
    async fn closure(policy: &Policy, reason: &Cell<Option<Reason>>) -> Reply {
        let call = retry_async(policy, || ready(Err(Fault::Down))).on_open(Fault::from);
        call.on_give_up(|_, event| reason.set(Some(event.reason()))).cancel(|| sleep(secs(5))).await
    }

    for is_closure in [false, true] {
        let policy =
            policy(r#"fixed(delay = "1s"), breaker(after = 1, probe = "9d", wait = "1h")"#);
        // The first call has an error of its own to return. The second has made no attempt.
        for (fault, seconds) in [(Fault::Down, 6), (Fault::Refused, 5)] {
            let (began, reason) = (Instant::now(), Cell::new(None));
            let reply = match is_closure {
                true => closure(&policy, &reason).await,
                false => attribute(&policy, &reason).await,
            };
            let expected = (Err(fault), Some(Reason::Cancelled), secs(seconds));
            assert_eq!((reply, reason.get(), began.elapsed()), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backoffs_wait_includes_the_breaker_and_is_safe_in_select() {
    let policy = policy(r#"fixed(delay = "1s"), breaker(after = 1, probe = "9d", wait = "1m")"#);
    let (mut backoff, began) = (Backoff::new(&policy), Instant::now());
    for _ in 0..5 {
        assert!(timeout(secs(10), backoff.wait()).await.is_err());
    }
    assert_eq!(backoff.wait().await, Err(Reason::BreakerOpen));
    assert_eq!((began.elapsed(), backoff.attempt()), (secs(61), 2));
}

#[test]
fn a_scope_has_its_own_breakers_and_records_the_time_in_line() {
    let policy = policy(r#"max = 0, breaker(after = 1, probe = "9d", wait = "1h")"#);
    let call = |reply: Reply| retry(&policy, || reply).on_open(Fault::from).run();
    let scope = Scope::new();
    assert_eq!(
        scope.run(|| [call(Err(Fault::Down)), call(Ok(()))]),
        [Err(Fault::Down), Err(Fault::Refused)]
    );
    assert_eq!(scope.waits().iter().sum::<Duration>().as_secs_f64().round(), 3600.0);
    assert_eq!((call(Ok(())), Scope::new().run(|| call(Ok(())))), (Ok(()), Ok(())));
}

#[tokio::test(start_paused = true)]
async fn the_line_goes_in_order_at_a_pace_while_new_calls_go_at_once() {
    let (policy, server) =
        (policy(r#"breaker(after = 1, probe = "5m", wait = "1h")"#), Server::default());
    open(&policy).await;
    server.come_back();
    let line = server.spawn(policy.clone(), 100).await;
    while server.requests().len() < 3 {
        sleep(ms(10)).await;
    }
    assert_eq!(server.call(&policy).await, (Ok(()), ms(10)));

    let ends = join(line).await;
    assert!(ends.iter().all(|(reply, _)| reply.is_ok()));
    // The newest was the probe.
    assert!(ends[..99].windows(2).all(|pair| pair[0].1 <= pair[1].1), "{ends:?}");
    let gap = |call: usize| ends[call + 1].1 - ends[call].1;
    // The probe's time is random, and so is the rate at which the line grew. It starts at a quarter of that.
    let grew_every = ends[99].1 / 100;
    assert!(gap(0) > grew_every * 2 && gap(97) < gap(2) / 3, "{ends:?}");
}

#[tokio::test(start_paused = true)]
async fn pacing_never_fails_a_call() {
    let (policy, server) =
        (policy(r#"breaker(after = 1, probe = "16s", wait = "2s")"#), Server::default());
    open(&policy).await;
    server.come_back();
    let ends = join(server.spawn(policy, 1000).await).await;
    assert!(ends.iter().all(|&(reply, took)| reply.is_ok() && took <= secs(2) + ms(10)));
    assert_eq!(ends[998].1, secs(2) + ms(10));
}

#[tokio::test(start_paused = true)]
async fn pacing_leaves_a_call_enough_of_its_callers_time_for_an_attempt() {
    // In the last, the call has no time to spare by when the breaker closes.
    for (timeout, back) in [("1s", 0), ("1h", 0), ("false", 0), ("1h", 3000)] {
        let text = format!(
            "fixed(delay = 0s), max = 999, timeout = {timeout}, breaker(after = 1, probe = 100ms, wait = 1h)"
        );
        let (policy, server) = (policy(&text), Server::default());
        open(&policy).await;
        let _ahead = server.spawn(policy.clone(), 200).await;
        sleep(secs(1000)).await; // A line that has grown slowly goes slowly.

        let began = Instant::now();
        let call = retry_async(&policy, || server.request()).on_timeout(|| Fault::TooSlow);
        let call = Caller::new().deadline(secs(4)).run_async(call.on_open(Fault::from));
        let recovery = async {
            sleep(ms(back)).await;
            server.come_back();
        };
        // These have not been tried either, so the call is unlikely to be the probe.
        let behind = server.spawn(policy.clone(), 200);
        let (reply, _behind, ()) = tokio::join!(biased; call, behind, recovery);
        assert!(reply.is_ok() && began.elapsed() < secs(4), "{text}: {:?}", began.elapsed());
        assert!(began.elapsed() >= secs(2), "{text}: it was not paced");
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_wait_allows_for_the_destinations_hints() {
    let (policy, server) =
        (policy(r#"fixed(delay = "100ms"), max = 3, breaker(after = 1)"#), Server::default());
    let call = async |delay| {
        sleep(delay).await;
        let call = retry_async(&policy, || server.request()).retry_after(|_| Some(secs(5)));
        call.on_open(Fault::from).await
    };
    let recovery = async {
        sleep(secs(12)).await;
        server.come_back();
    };
    assert_eq!(tokio::join!(call(ms(0)), call(ms(50)), recovery), (Ok(()), Ok(()), ()));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_that_can_make_no_error_makes_one_attempt() {
    let policy = policy(r#"breaker(after = 1, probe = "9d", wait = "1h")"#);
    let (server, reason) = (Server::default(), Cell::new(None));
    open(&policy).await;
    let call = retry_async(&policy, || server.request()).cancel(sleep(secs(1)));
    let reply = call.on_give_up(|_, event| reason.set(Some(event.reason()))).await;
    assert_eq!(
        (reply, server.requests().len(), reason.get()),
        (Err(Fault::Down), 1, Some(Reason::Cancelled))
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_in_a_paced_line_sends_nothing() {
    let policy = policy(r#"breaker(after = 1, probe = "5m", wait = "1h")"#);
    let server = Server::default();
    open(&policy).await;
    server.come_back();
    let _ahead = server.spawn(policy.clone(), 100).await;
    let has_closed = async {
        while server.requests().len() < 3 {
            sleep(ms(10)).await;
        }
    };
    let call = retry_async(&policy, || ready(Ok(()))).on_open(Fault::from).cancel(has_closed);
    let (reply, _behind) = tokio::join!(biased; call.run(), server.spawn(policy.clone(), 1));
    assert_eq!(reply, Err(Fault::Refused));
}
