//! `testing::Scope`.

use std::future::ready;
use std::sync::Barrier;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{PolicyOrName, retry, retry_async};

use crate::harness::{policy, secs};

/// Makes one call that always fails. Gives the waits that no scope took.
fn fail(policy: impl PolicyOrName) -> Vec<Duration> {
    let mut slept = Vec::new();
    let _ = retry(policy, || Err::<(), _>(())).sleep(|wait| slept.push(wait)).run();
    slept
}

fn db(text: &str) -> Scope {
    Scope::new().policy("orders-db", policy(text))
}

#[test]
fn waits_are_recorded_instead_of_slept() {
    let scope = db("linear(base = 1s), max = 2");
    assert_eq!(scope.run(|| fail("ORDERS_DB")), []);
    assert_eq!(scope.run(|| fail(policy("fixed(delay = 9s), max = 1"))), []);
    assert_eq!(scope.waits(), [1, 2, 9].map(secs));
}

#[test]
fn code_outside_the_scope_is_untouched() {
    let scope = db("fixed(delay = 1s), max = 1");
    assert_eq!(fail("orders-db").len(), 3);
    assert_eq!(scope.run(|| std::thread::spawn(|| fail("orders-db")).join().unwrap()).len(), 3);
    assert_eq!(scope.waits(), []);
}

#[test]
fn the_inner_scope_alone_applies_and_the_outer_comes_back_after_a_panic() {
    let (outer, inner) = (db("fixed(delay = 1s), max = 1"), Scope::new());
    outer.run(|| {
        let caught = std::panic::catch_unwind(|| {
            inner.run(|| {
                fail("orders-db");
                panic!("a failed assertion")
            })
        });
        assert!(caught.is_err());
        fail("orders-db");
    });
    assert_eq!((outer.waits(), inner.waits().len()), (vec![secs(1)], 3));
}

#[test]
fn parallel_scopes_keep_their_own_policies_waits_and_budgets() {
    let shared =
        policy("fixed(delay = 1h), max = 9, budget(ratio = 0%, per_second = 0, burst = 2)");
    let step = Barrier::new(8);
    let test = |n| {
        let scope = db(&format!("fixed(delay = {n}s), max = 1"));
        scope.run(|| {
            step.wait();
            fail("orders-db");
            step.wait();
            fail(&shared);
            fail(&shared);
            step.wait();
        });
        assert_eq!(scope.waits(), [n, 3600, 3600].map(secs));
    };
    std::thread::scope(|threads| {
        for n in 1..=8 {
            threads.spawn(move || test(n));
        }
    });
    assert_eq!(fail(&shared).len(), 2, "the scopes spent the process's own budget");
}

#[test]
fn calls_earn_tokens_for_the_scopes_budget() {
    let policy = policy("max = 9, budget(ratio = 100%, per_second = 0, burst = 3)");
    let scope = Scope::new();
    scope.run(|| [fail(&policy), fail(&policy)]);
    assert_eq!(scope.waits().len(), 3 + 1);
}

#[test]
fn a_seed_repeats_a_test_and_its_calls_still_differ() {
    let waits = |seed| {
        let scope = db("jitter").seed(seed);
        scope.run(|| [fail("orders-db"), fail("orders-db")]);
        scope.waits()
    };
    assert_eq!(waits(1), waits(1));
    assert_ne!(waits(1), waits(9));
    assert_ne!(waits(1)[..3], waits(1)[3..]);
}

#[tokio::test(start_paused = true)]
async fn skipped_waits_count_toward_a_deadline_and_take_no_time() {
    let scope = db("fixed(delay = 1h), max = unlimited, deadline = 3h");
    let began = tokio::time::Instant::now();
    let call = retry_async("orders-db", || ready(Err::<(), _>(())));
    assert_eq!(scope.run_async(call.run()).await, Err(()));
    assert_eq!((scope.waits(), began.elapsed()), (vec![secs(3600); 3], Duration::ZERO));
}

async fn tasks_keep_their_own_scopes() {
    let spawn = |n| {
        let scope = db(&format!("fixed(delay = {n}s), max = 50"));
        let call = retry_async("orders-db", || ready(Err::<(), _>(())));
        (n, tokio::spawn(scope.run_async(call.run())), scope)
    };
    for (n, task, scope) in (1..=8).map(spawn).collect::<Vec<_>>() {
        assert_eq!((task.await.unwrap(), scope.waits()), (Err(()), vec![secs(n); 50]));
    }
}

#[tokio::test]
async fn tasks_on_one_thread_keep_their_own_scopes() {
    tasks_keep_their_own_scopes().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_on_many_threads_keep_their_own_scopes() {
    tasks_keep_their_own_scopes().await;
}
