//! Swaps that add, change or remove a breaker while calls wait, and what `stats` says of them.

use std::future::ready;

use backoff_core::__private::consumers::{Handler, Position};
use backoff_core::machine::State;
use backoff_core::{Policies, PolicyStats, Reason, Warning, retry_async, stats};
use backoff_macros::retry;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::server::{Fault, Reply, Server, join, once, open};
use crate::{ms, policy, secs};

const SHUT: &str = r#"breaker(after = 1, probe = "9d", wait = "1h")"#;

/// Each install replaces the whole set, so the tests take turns.
pub(crate) async fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    Policies::from_iter([("every-way", policy(""))]).install_allowing_missing_names();
    turn
}

pub(crate) fn install(name: &str, text: &str) -> Vec<Warning> {
    Policies::from_iter([("every-way", policy("")), (name, policy(text))]).install().unwrap()
}

fn of(name: &str) -> PolicyStats {
    stats().get(name).unwrap().clone()
}

fn open_and_in_line(name: &str) -> (usize, usize) {
    (of(name).open_breakers(), of(name).calls_in_line())
}

#[tokio::test(start_paused = true)]
async fn taking_the_breaker_out_frees_the_line_and_forgets_its_state() {
    let _turn = take_turn().await;
    for name in ["removed", "other"] {
        let server = Server::default();
        install("removed", SHUT);
        open("removed").await;
        let line = server.spawn("removed", 50).await;
        sleep(secs(60)).await;
        assert_eq!(open_and_in_line("removed"), (1, 50));

        server.come_back();
        Policies::from_iter([(name, policy("max = 1"))]).install_allowing_missing_names();
        assert_eq!(join(line).await, [(Ok(()), secs(60) + ms(10)); 50]);
        assert_eq!(open_and_in_line("removed"), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn it_stays_open_through_a_swap_and_a_new_wait_applies_at_once() {
    let (_turn, server) = (take_turn().await, Server::default());
    install("changed", SHUT);
    open("changed").await;
    let line = server.spawn("changed", 5).await;
    sleep(secs(2)).await;
    install("changed", r#"breaker(after = 9, probe = "9d", wait = "3s")"#);
    assert_eq!(join(line).await, [(Err(Fault::Refused), secs(3)); 5]);
    assert_eq!((open_and_in_line("changed"), server.requests()), ((1, 0), vec![]));
    assert_eq!(of("changed").give_ups(Reason::BreakerOpen), 5);
}

#[tokio::test(start_paused = true)]
async fn a_shorter_probe_applies_at_once() {
    let (_turn, server) = (take_turn().await, Server::default());
    install("hastened", SHUT);
    open("hastened").await;
    server.come_back();
    let line = server.spawn("hastened", 1).await;
    sleep(secs(60)).await;
    install("hastened", r#"breaker(probe = "1s", wait = "1h")"#);
    assert_eq!(join(line).await, [(Ok(()), secs(60) + ms(10))]);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_is_added_holds_the_loops_that_are_running() {
    let (_turn, server) = (take_turn().await, Server::default());
    let looping = r#"fixed(delay = "1s"), max = "unlimited""#;
    install("added", looping);
    let loops = server.spawn("added", 10).await;
    sleep(ms(5500)).await;
    install("added", &format!(r#"{looping}, breaker(after = 1, probe = "1h")"#));
    open("added").await;
    let before = server.requests().len();
    sleep(secs(60)).await;
    assert_eq!((server.requests().len(), open_and_in_line("added")), (before, (1, 10)));

    server.come_back();
    assert!(join(loops).await.iter().all(|(reply, _)| reply.is_ok()));
    assert_eq!((of("added").recovered(), of("added").retries()), (10, 60));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_leaves_the_line_and_reading_stats_spends_no_probe() {
    let (_turn, server) = (take_turn().await, Server::default());
    install("dropped", r#"breaker(after = 1, wait = "1h")"#);
    open("dropped").await;
    let line = server.spawn("dropped", 3).await;
    for (left, task) in (0..3).rev().zip(line) {
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
        assert_eq!(open_and_in_line("dropped"), (1, left));
    }
    sleep(secs(2)).await;
    server.come_back();
    assert_eq!(open_and_in_line("dropped"), (1, 0));
    assert_eq!(server.call("dropped").await, (Ok(()), ms(10)));
    assert_eq!(open_and_in_line("dropped"), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_file_can_put_a_breaker_on_a_function_that_knows_of_none() {
    #[retry(policy = "released", max = 1)]
    async fn fetch(server: &Server) -> Result<(), String> {
        server.request().await.map_err(|_| "down".to_owned())
    }
    let (_turn, server) = (take_turn().await, Server::default());
    let warnings = install("released", r#"max = 9, breaker(after = 1, probe = "9d", wait = "5s")"#);
    assert_eq!(warnings, []);

    assert_eq!(fetch(&server).await, Err("down".into()));
    assert_eq!((server.requests().len(), open_and_in_line("released")), (2, (1, 0)));
    server.come_back();
    assert_eq!((fetch(&server).await, open_and_in_line("released")), (Ok(()), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn stats_has_each_names_counts_through_swaps() {
    let _turn = take_turn().await;
    install("Counted-Calls", r#"max = 2, budget(ratio = "0%", per_second = 0, burst = 10)"#);
    let mut replies = [Err(Fault::Down), Ok(())].into_iter();
    let flaky = retry_async("counted-calls", || std::future::ready(replies.next().unwrap()));
    assert_eq!(flaky.await, Ok(()));
    assert_eq!(Server::default().call("counted-calls").await.0, Err(Fault::Down));
    assert_eq!(once("counted-calls", Ok(())).await, Ok(()));
    assert_eq!(of("COUNTED_CALLS").tokens(), Some(7.0));

    install("counted-calls", "max = 0, breaker(after = 1)");
    for key in ["a", "b"] {
        let call = retry_async("counted-calls", || async { Reply::Err(Fault::NotFound) });
        assert!(call.key(key).when(|_| false).down_when(|_| true).await.is_err());
    }
    let counted = of("counted-calls");
    assert_eq!((counted.retries(), counted.recovered(), counted.tokens()), (3, 1, None));
    assert_eq!(counted.open_breakers(), 2);
    assert_eq!(
        counted.give_ups_by_reason().collect::<Vec<_>>(),
        [(Reason::NotRetryable, 2), (Reason::RetriesExhausted, 1)],
    );
    assert!(stats().iter().any(|(name, _)| name == "counted_calls"));
    assert!(stats().get("never-heard-of").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_swap_lengthens_the_default_wait_and_never_shortens_it() {
    let (_turn, server) = (take_turn().await, Server::default());
    let with_max = |max| format!("fixed(delay = 10s), max = {max}, breaker(after = 1, probe = 9d)");
    install("patient", &with_max(1));
    open("patient").await;
    let line = server.spawn("patient", 5).await;
    sleep(secs(2)).await;
    install("patient", &with_max(6));
    sleep(secs(2)).await;
    install("patient", &with_max(0));
    assert_eq!(join(line).await, [(Err(Fault::Down), secs(60) + ms(10)); 5]);
}

#[tokio::test(start_paused = true)]
async fn a_consumers_breaker_is_counted_until_it_closes_or_the_consumer_ends() {
    let _turn = take_turn().await;
    install("consumer", "breaker(after = 1)");
    let handler = Handler::new("consumer", |reply: Result<(), &'static str>| ready(reply));
    for (reply, open) in [(Err("down"), 1), (Err("down"), 1), (Ok(()), 0), (Err("down"), 1)] {
        let permit = handler.permit(false).await;
        handler.attempt((permit, Position::Free), "id", reply, State::new(), || secs(0)).await;
        assert_eq!(of("consumer").open_breakers(), open);
    }
    drop(handler);
    assert_eq!(of("consumer").open_breakers(), 0);
}
