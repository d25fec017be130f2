//! The breaker that a broker's consumer keeps in memory: who goes as a probe, and when.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::{Handled, Handler, History, Pass};
use backoff_core::machine::State;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::harness::{policy, secs};

/// Its message says whether the destination is up.
type Calling = Handler<bool, &'static str>;

fn handler(text: &str) -> Arc<Calling> {
    Arc::new(Handler::new(policy(text), |is_up: bool| ready(is_up.then_some(()).ok_or("down"))))
}

async fn attempt(handler: &Calling, pass: Pass, id: &str, is_up: bool) -> Handled<&'static str> {
    handler.attempt(pass, &mut History::default(), id, is_up, State::new(), || Duration::ZERO).await
}

async fn go(handler: &Calling, id: &str, is_up: bool) -> Handled<&'static str> {
    attempt(handler, handler.local.pass_in_turn(false).await, id, is_up).await
}

async fn opened() -> Arc<Calling> {
    let handler = handler("breaker(after = 2, probe = 10s), max = 1");
    for id in ["a", "b"] {
        go(&handler, id, false).await;
    }
    assert!(handler.local.is_open());
    handler
}

#[tokio::test(start_paused = true)]
async fn neither_one_bad_message_nor_a_policy_with_no_breaker_opens_it() {
    let (with, without) = (handler("breaker(after = 2)"), handler("max = 1"));
    for (id, is_up) in [("a", false), ("a", false), ("b", true), ("c", false)] {
        go(&with, id, is_up).await;
    }
    for id in 0..100 {
        go(&without, &id.to_string(), false).await;
    }
    assert!(!with.local.is_open() && !without.local.is_open());
}

async fn fail_both(handler: &Calling, histories: &mut [History; 2]) {
    for (id, history) in ["a", "b"].into_iter().zip(histories) {
        let pass = handler.local.pass_in_turn(true).await;
        handler.attempt(pass, history, id, false, State::new(), || Duration::ZERO).await;
    }
}

#[tokio::test(start_paused = true)]
async fn held_messages_count_again_only_if_no_later_attempt_was_answered_or_it_has_changed() {
    let (handler, mut histories) = (handler("breaker(after = 3)"), Default::default());
    fail_both(&handler, &mut histories).await;
    go(&handler, "good", true).await;
    go(&handler, "c", false).await;
    fail_both(&handler, &mut histories).await;
    assert!(!handler.local.is_open(), "they failed while others succeeded");

    for (id, is_up) in [("d", false), ("e", false), ("probe", true), ("f", false)] {
        go(&handler, id, is_up).await;
    }
    fail_both(&handler, &mut histories).await;
    assert!(handler.local.is_open(), "the destination came back for only a moment");

    go(&handler, "probe", true).await;
    let began_before = handler.local.pass_now().unwrap();
    fail_both(&handler, &mut histories).await;
    attempt(&handler, began_before, "slow", true).await;
    go(&handler, "g", false).await;
    fail_both(&handler, &mut histories).await;
    assert!(handler.local.is_open(), "that success is older than the outage");
}

#[tokio::test(start_paused = true)]
async fn probes_are_a_gap_apart_and_spend_no_attempt() {
    let handler = opened().await;
    for _ in 0..5 {
        assert!(handler.local.pass_now().is_none() && handler.local.pass_if_closed().is_none());
        let began = Instant::now();
        let Handled::Retry { state, .. } = go(&handler, "c", false).await else {
            panic!("given up")
        };
        assert!((secs(5)..=secs(16)).contains(&began.elapsed()), "{:?}", began.elapsed());
        assert_eq!(state.attempt(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_untried_probe_first_and_a_success_frees_the_line() {
    let (handler, (tell, mut told)) = (opened().await, mpsc::unbounded_channel());
    let line = [("old", true), ("older", true), ("new", false), ("newer", false), ("last", true)];
    for (id, has_failed) in line {
        let (handler, tell) = (handler.clone(), tell.clone());
        tokio::spawn(async move {
            let pass = handler.local.pass_in_turn(has_failed).await;
            tell.send((id, Instant::now())).unwrap();
            attempt(&handler, pass, id, id == "old").await;
        });
        sleep(Duration::from_millis(1)).await;
    }
    let mut went = Vec::new();
    while went.len() < line.len() {
        went.push(told.recv().await.unwrap());
    }
    assert!(went.iter().map(|(id, _)| *id).eq(["new", "newer", "old", "older", "last"]));
    assert!(went[1].1 > went[0].1 && went[2].1 > went[1].1 && went[4].1 == went[2].1);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_or_is_dropped_holds_up_the_next_only_for_a_time() {
    let handler = opened().await;
    let (hung, began) = (handler.local.pass_in_turn(false).await, Instant::now());
    drop(handler.local.pass_in_turn(false).await);
    assert!((secs(100)..secs(101)).contains(&began.elapsed()));
    let _running = handler.local.pass_in_turn(false).await;
    assert!((secs(105)..=secs(116)).contains(&began.elapsed()));
    attempt(&handler, hung, "late", true).await;
    assert!(!handler.local.is_open());
}

#[tokio::test(start_paused = true)]
async fn an_attempt_from_before_a_change_is_no_evidence_even_in_the_same_millisecond() {
    let handler = handler("breaker(after = 1)");
    let [first, second] = [(); 2].map(|()| handler.local.pass_if_closed().unwrap());
    go(&handler, "a", false).await;
    assert!(!handler.local.honours(&first));
    attempt(&handler, first, "b", true).await;
    assert!(handler.local.is_open());
    go(&handler, "c", true).await;
    attempt(&handler, second, "d", false).await;
    assert!(!handler.local.is_open());
}
