//! `inner_retries = false`.

use std::cell::Cell;
use std::future::ready;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use backoff_core::{Backoff, Caller, Policy, Reason, retry, retry_async};
use backoff_macros::retry;
use tokio::time::{sleep, timeout};

use crate::harness::{block_on_paused, policy, secs};

const OUTER: &str = r#"fixed(delay = "0s"), max = 1, inner_retries = false"#;

fn fail(requests: &Cell<u32>) -> Result<(), ()> {
    requests.set(requests.get() + 1);
    Err(())
}

/// Whether a call that is made here may retry.
fn may_retry() -> bool {
    let (requests, reason) = (Cell::new(0), Cell::new(None));
    let call = retry(policy(r#"fixed(delay = "0s"), max = 1"#), || fail(&requests));
    assert_eq!(call.on_give_up(|(), event| reason.set(Some(event.reason()))).run(), Err(()));
    match (requests.get(), reason.get()) {
        (1, Some(Reason::CallerRetries)) => false,
        (2, Some(Reason::RetriesExhausted)) => true,
        other => panic!("{other:?}"),
    }
}

/// Runs `f` in the second attempt of a call that forbids inner retries.
async fn on_a_retry(text: &str, f: impl AsyncFn()) {
    let is_first = Cell::new(true);
    let attempt = || async {
        if is_first.replace(false) {
            return Err(());
        }
        f().await;
        Ok(())
    };
    assert_eq!(retry_async(policy(text), attempt).await, Ok(()));
}

#[test]
fn three_layers_send_ten_requests_and_not_sixty_four() {
    #[retry(using = policy)]
    fn blocking(policy: &Policy, inner: &dyn Fn() -> Result<(), ()>) -> Result<(), ()> {
        inner()
    }
    #[retry(using = policy, on_timeout = || ())]
    async fn timed(policy: &Policy, inner: impl AsyncFn() -> Result<(), ()>) -> Result<(), ()> {
        inner().await
    }
    #[retry(using = policy)]
    async fn asynchronous(
        policy: &Policy,
        inner: impl AsyncFn() -> Result<(), ()>,
    ) -> Result<(), ()> {
        tokio::task::yield_now().await;
        inner().await
    }

    for (allowed, expected) in [(true, 64), (false, 10)] {
        let policy =
            &policy(&format!(r#"fixed(delay = "0s"), max = 3, inner_retries = {allowed}"#));
        let requests = Cell::new(0);
        let send = || fail(&requests);
        let stacks: [&dyn Fn() -> Result<(), ()>; 5] = [
            &|| blocking(policy, &|| blocking(policy, &|| blocking(policy, &send))),
            &|| retry(policy, || retry(policy, || retry(policy, send).run()).run()).run(),
            &|| {
                let inner = || retry_async(policy, || ready(send())).run();
                block_on_paused(timed(policy, async || retry_async(policy, inner).await))
            },
            &|| {
                let inner = async || asynchronous(policy, async || blocking(policy, &send)).await;
                block_on_paused(asynchronous(policy, inner))
            },
            &|| {
                let inner = async || retry(policy, send).run();
                blocking(policy, &|| block_on_paused(asynchronous(policy, inner)))
            },
        ];
        for (index, stack) in stacks.iter().enumerate() {
            assert_eq!((stack(), requests.take()), (Err(()), expected), "stack {index}");
        }
    }
}

#[test]
fn an_inline_attribute_forbids_them_on_its_retries_alone() {
    #[retry(fixed(delay = "0s"), max = 2, inner_retries = false, on_retry = |(), _| assert!(may_retry()))]
    fn outer(seen: &mut Vec<bool>) -> Result<(), ()> {
        seen.push(may_retry());
        Err(())
    }
    let mut seen = Vec::new();
    assert_eq!((outer(&mut seen), seen, may_retry()), (Err(()), vec![true, false, false], true));
}

#[test]
fn nothing_leaks_after_a_panic() {
    let requests = Cell::new(0);
    let attempt = || if requests.get() == 0 { fail(&requests) } else { panic!("in the retry") };
    assert!(catch_unwind(AssertUnwindSafe(|| retry(policy(OUTER), attempt).run())).is_err());
    assert!(may_retry());

    let call = on_a_retry(OUTER, async || panic!("in the retry"));
    assert!(catch_unwind(AssertUnwindSafe(|| block_on_paused(call))).is_err());
    assert!(may_retry());
}

#[test]
fn nothing_leaks_to_a_neighbour_in_the_task_or_after_a_drop() {
    block_on_paused(async {
        let retrying = on_a_retry(OUTER, async || {
            for _ in 0..9 {
                assert!(!may_retry());
                sleep(secs(1)).await;
            }
        });
        let neighbour = async {
            sleep(secs(2)).await;
            may_retry()
        };
        let (dropped, may) = tokio::join!(timeout(secs(5), retrying), neighbour);
        assert!(dropped.is_err() && may && may_retry());
    });
}

#[test]
fn what_is_spawned_is_outside_until_it_is_wrapped() {
    block_on_paused(on_a_retry(OUTER, async || {
        let caller = Caller::current();
        assert!(tokio::spawn(async { may_retry() }).await.unwrap());
        assert!(!tokio::spawn(caller.run_async(async { may_retry() })).await.unwrap());
        assert!(thread::spawn(may_retry).join().unwrap());
        assert!(!thread::spawn(move || caller.run(may_retry)).join().unwrap());
    }));
}

#[test]
fn a_caller_that_outlives_the_attempt_forbids_nothing() {
    let kept = std::sync::OnceLock::new();
    block_on_paused(on_a_retry(OUTER, async || kept.set(Caller::current()).unwrap()));
    assert!(kept.get().unwrap().run(may_retry));
}

#[test]
fn a_task_on_a_runtime_that_a_blocking_retry_drives_is_outside() {
    let mut seen = Vec::new();
    let attempt = || {
        let task = block_on_paused(async { tokio::spawn(async { may_retry() }).await });
        seen.push(task.unwrap());
        Err::<(), ()>(())
    };
    assert_eq!((retry(policy(OUTER), attempt).run(), seen), (Err(()), vec![true, true]));
}

#[test]
fn it_is_lifted_once_the_attempt_outlives_reset_after() {
    block_on_paused(on_a_retry(&format!(r#"{OUTER}, reset_after = "1m""#), async || {
        sleep(secs(59)).await;
        assert!(!may_retry());
        sleep(secs(1)).await;
        assert!(may_retry());
    }));
}

#[test]
fn a_backoff_obeys_it_and_imposes_none() {
    block_on_paused(async {
        let next_wait = || Backoff::new(policy("")).next_wait();
        on_a_retry(OUTER, async || assert_eq!(next_wait(), Err(Reason::CallerRetries))).await;
        let mut backoff = Backoff::new(policy(OUTER));
        assert_eq!((backoff.wait().await, may_retry()), (Ok(()), true));
    });
}
