//! The breaker that a broker's consumer keeps in memory: who goes as a probe, and what is spared.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::{Handled, Handler, Permit, Position};
use backoff_core::machine::State;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::{ms, policy, secs};

/// Its message says whether the destination is up.
type Calling = Handler<bool, &'static str>;

fn handler(text: &str) -> Arc<Calling> {
    Arc::new(Handler::new(policy(text), |is_up: bool| ready(is_up.then_some(()).ok_or("down"))))
}

async fn attempt(
    handler: &Calling,
    permit: Permit,
    id: &str,
    is_up: bool,
) -> Handled<&'static str> {
    handler
        .attempt((permit, Position::Free), id, is_up, State::new(), || Duration::ZERO)
        .await
        .handled
}

async fn go(handler: &Calling, id: &str, is_up: bool) -> Handled<&'static str> {
    attempt(handler, handler.permit(false).await, id, is_up).await
}

async fn opened() -> Arc<Calling> {
    let handler = handler("breaker(after = 2, probe = 10s), max = 1");
    for id in ["a", "b"] {
        go(&handler, id, false).await;
    }
    assert!(handler.is_open());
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
    assert!(!with.is_open() && !without.is_open());
}

#[tokio::test(start_paused = true)]
async fn probes_begin_quickly_grow_apart_and_spend_no_attempt() {
    let (handler, mut gaps) = (opened().await, Vec::new());
    for _ in 0..20 {
        assert!(handler.permit_now().is_none());
        let began = Instant::now();
        let Handled::Retry { state, .. } = go(&handler, "c", false).await else {
            panic!("given up")
        };
        assert_eq!(state.attempt(), 1);
        gaps.push(began.elapsed());
    }
    assert!(
        gaps[0] < secs(1) && gaps[12..].iter().all(|gap| (secs(5)..secs(16)).contains(gap)),
        "{gaps:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_untried_probe_first_and_a_success_frees_the_line() {
    let (handler, (tell, mut told)) = (opened().await, mpsc::unbounded_channel());
    let line = [("old", true), ("older", true), ("new", false), ("newer", false), ("last", true)];
    for (id, has_been_tried) in line {
        let (handler, tell) = (handler.clone(), tell.clone());
        tokio::spawn(async move {
            let permit = handler.permit(has_been_tried).await;
            tell.send((has_been_tried, Instant::now())).unwrap();
            attempt(&handler, permit, id, has_been_tried).await;
        });
        sleep(ms(1)).await;
    }
    let mut went = Vec::new();
    while went.len() < line.len() {
        went.push(told.recv().await.unwrap());
    }
    assert!(went.iter().map(|went| went.0).eq([false, false, true, true, true]));
    assert!(went[1].1 > went[0].1 && went[2].1 > went[1].1 && went[4].1 == went[2].1);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_hangs_or_is_dropped_holds_up_the_next_only_for_a_time() {
    let handler = opened().await;
    let (hung, began) = (handler.permit(false).await, Instant::now());
    drop(handler.permit(false).await);
    assert!((secs(100)..secs(102)).contains(&began.elapsed()));
    let _running = handler.permit(false).await;
    assert!((secs(105)..=secs(118)).contains(&began.elapsed()));
    attempt(&handler, hung, "late", true).await;
    assert!(!handler.is_open());
}

#[tokio::test(start_paused = true)]
async fn an_attempt_from_before_a_change_is_no_evidence_even_in_the_same_instant() {
    let handler = handler("breaker(after = 1)");
    let [first, second] = [(); 2].map(|()| handler.permit_now().unwrap());
    go(&handler, "a", false).await;
    attempt(&handler, first, "b", true).await;
    assert!(handler.is_open());
    go(&handler, "c", true).await;
    attempt(&handler, second, "d", false).await;
    assert!(!handler.is_open());
}

/// Each partition has an endless supply of records. Gives how many are buried before `back`.
async fn buried_by_an_outage(partitions: u32, back: Duration) -> u32 {
    let (handler, back) = (handler("fixed(delay = 1s), max = 2, breaker"), Instant::now() + back);
    let partition = move |handler: Arc<Calling>, number| async move {
        let (mut buried, mut state, mut has_been_tried) = (0, State::new(), false);
        loop {
            let admitted = (handler.permit(has_been_tried).await, Position::Blocking);
            let (id, is_up) = (format!("{number}/{buried}"), Instant::now() >= back);
            match handler.attempt(admitted, &id, is_up, state, || Duration::ZERO).await.handled {
                Handled::Done => return buried,
                Handled::GiveUp(_) => {
                    (buried, state, has_been_tried) = (buried + 1, State::new(), false)
                }
                Handled::Retry { wait, state: next } => {
                    (state, has_been_tried) = (next, true);
                    sleep(wait).await;
                }
            }
        }
    };
    let tasks: tokio::task::JoinSet<_> =
        (0..partitions).map(|number| partition(handler.clone(), number)).collect();
    tasks.join_all().await.into_iter().sum()
}

#[tokio::test(start_paused = true)]
async fn fewer_partitions_than_after_wait_out_an_outage() {
    for (partitions, outage, buried) in [(1, 60, 1), (2, 55, 0), (3, 200, 0), (8, 86_400, 0)] {
        assert_eq!(buried_by_an_outage(partitions, secs(outage)).await, buried, "{partitions}");
    }
    assert!(buried_by_an_outage(1, secs(86_400)).await <= 8);
}
