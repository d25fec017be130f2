//! Swaps that add, change or remove a throttle while calls wait, and what `stats` says of them.

use backoff_core::{HeldUp, Policies, Reason, stats};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::sleep;

use crate::server::{Fault, Server, fail_once};
use crate::{ms, policy, secs};

/// Each install replaces the whole set, so the tests take turns.
pub(crate) async fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}

pub(crate) fn install(name: &str, text: &str) {
    Policies::from_iter([(name, policy(text))]).install_allowing_missing_names();
}

pub(crate) fn held_up(name: &str) -> Vec<HeldUp> {
    stats().get(name).unwrap().held_up().to_vec()
}

#[tokio::test(start_paused = true)]
async fn calls_in_line_follow_each_new_limit_at_once() {
    let (_turn, server) = (take_turn().await, Server::new());
    install("changed", r#"throttle(rate = "1/h")"#);
    let line = server.spawn("changed", 9, 1).await;
    for text in [r#"throttle(rate = "1/2s")"#, "throttle(concurrency = 2), breaker"] {
        sleep(secs(5)).await;
        install("changed", text);
    }
    sleep(ms(5)).await;
    install("changed", "breaker");
    assert_eq!(line.faults().await, []);
    assert_eq!(server.times(), [0, 5000, 7000, 9000, 10_000, 10_000, 10_005, 10_005, 10_005]);
}

#[tokio::test(start_paused = true)]
async fn a_lower_rate_holds_from_the_next_attempt() {
    let (_turn, server) = (take_turn().await, Server::new());
    install("lowered", r#"throttle(rate = "1000/s", burst = 1000)"#);
    server.call("lowered").await.unwrap();
    sleep(ms(990)).await;
    install("lowered", r#"throttle(rate = "1/s")"#);
    assert_eq!(server.spawn("lowered", 3, 1).await.faults().await, []);
    assert_eq!(server.times(), [0, 1000, 2000, 3000]);
}

#[tokio::test(start_paused = true)]
async fn a_throttle_that_is_added_holds_the_loops_that_are_running() {
    let (_turn, server) = (take_turn().await, Server::new().with(|state| state.at_once = 0));
    let looping = r#"fixed(delay = "100ms"), max = "unlimited""#;
    install("added", looping);
    let _loops = server.spawn("added", 10, 1).await;
    sleep(ms(950)).await;
    install("added", &format!(r#"{looping}, throttle(rate = "1/s")"#));
    let before = server.times().len();
    sleep(secs(5)).await;
    assert!((1..=5).contains(&(server.times().len() - before)), "{:?}", server.times());
}

#[tokio::test(start_paused = true)]
async fn what_was_learnt_outlives_a_swap_but_not_the_throttle() {
    let (_turn, server) = (take_turn().await, Server::new());
    install("learnt", "throttle, breaker");
    fail_once("learnt", None, Fault::Busy(Some(secs(60)))).await;
    let line = server.spawn("learnt", 3, 1).await;
    install("learnt", "throttle, max = 9");
    sleep(secs(1)).await;
    install("learnt", "max = 9");
    assert_eq!((line.faults().await, server.times()), (vec![], vec![1000; 3]));
    assert_eq!(held_up("learnt"), []);
}

#[tokio::test(start_paused = true)]
async fn stats_lists_the_destinations_that_are_held_up() {
    let (_turn, server) = (take_turn().await, Server::new());
    install("listed", r#"throttle(rate = "5/s"), breaker(after = 1, probe = "9d")"#);
    fail_once("listed", Some("https://me:secret@busy.example/"), Fault::Busy(Some(secs(30)))).await;
    fail_once("listed", Some("healthy"), Fault::Conflict).await;
    let down = backoff_core::retry_async("listed", || async { Err::<(), _>(()) }).when(|_| false);
    assert!(down.down_when(|_| true).key("down").await.is_err());
    let line = server.spawn("listed", 20, 1).await;
    sleep(ms(2100)).await;

    let rounded = |time: std::time::Duration| time.as_secs_f64().round() as u64;
    let all = held_up("listed");
    let told = all.iter().map(|it| {
        (
            it.key(),
            it.reason(),
            rounded(it.held_for()),
            rounded(it.paused_for()),
            it.rate(),
            it.calls_in_line(),
        )
    });
    assert_eq!(
        told.collect::<Vec<_>>(),
        [
            (None, Reason::Throttled, 2, 0, None, 9),
            (Some("down"), Reason::BreakerOpen, 2, 0, None, 0),
            (Some("https://busy.example/"), Reason::Throttled, 2, 28, Some(5.0), 0),
        ],
    );
    line.faults().await;
    sleep(secs(100)).await;
    assert_eq!(held_up("listed").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_written_rate_that_is_raised_is_no_longer_held_to_what_was_learnt_under_it() {
    let (_turn, server) = (take_turn().await, Server::new());
    install("raised", r#"max = 0, throttle(rate = "1/m")"#);
    fail_once("raised", None, Fault::Busy(None)).await;
    server.call("raised").await.unwrap();
    install("raised", r#"max = 0, throttle(rate = "100/s")"#);
    assert_eq!(server.spawn("raised", 100, 1).await.faults().await, []);
    assert!(server.times()[100] - server.times()[0] < 3000, "{:?}", server.times());
}
