//! Ending a wait early, and what a call holds while it waits.

use std::cell::Cell;
use std::future::{pending, poll_fn, ready};
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard};
use std::task::Poll;
use std::thread;

use backoff_core::{Reason, retry, retry_async};
use backoff_macros::retry;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::harness::{Fault, Scenario, not_ready, outage, policy, secs};

fn cancelled_in(call: u32) -> Scenario {
    Scenario { cancelled_in: Some(call), ..Scenario::default() }
}

#[test]
fn the_call_gives_up_with_its_last_error() {
    for text in ["fixed(delay = 1h), max = 9", "fixed(delay = 0s), max = 9"] {
        let outcome = cancelled_in(2).run(text, outage);
        assert_eq!((outcome.result, outcome.told.reason), (outage(2), Some(Reason::Cancelled)));
        assert_eq!(outcome.told.failures, [1, 2, 2].map(|n| (Fault::Busy(n), n, None)));
    }
}

#[test]
fn a_value_that_until_refused_is_returned() {
    assert_eq!(cancelled_in(2).run("max = 9", not_ready).result, not_ready(2));
}

#[test]
fn a_first_attempt_is_made_and_its_success_counts() {
    assert_eq!(cancelled_in(0).run("", Ok).result, Ok(1));
    assert_eq!(cancelled_in(0).run("", outage).calls, 1);
}

#[test]
fn a_call_that_stops_anyway_keeps_its_reason() {
    assert_eq!(cancelled_in(2).run("max = 1", outage).told.reason, Some(Reason::RetriesExhausted));
}

#[tokio::test(start_paused = true)]
async fn a_task_stops_in_the_middle_of_a_wait_but_not_of_an_attempt() {
    // Each attempt takes 10 s, and the first wait lasts from 10 s to 70 s.
    for (signal, end) in [(5, 10), (30, 30), (75, 80)] {
        let began = Instant::now();
        let attempt = || async {
            sleep(secs(10)).await;
            Err::<(), _>("down")
        };
        let call = retry_async(policy("fixed(delay = 1m)"), attempt).cancel(sleep(secs(signal)));
        assert_eq!((call.await, began.elapsed()), (Err("down"), secs(end)));
    }
}

#[test]
fn a_sleeping_thread_is_woken_by_another() {
    let (token, (asleep, is_asleep)) = (CancellationToken::new(), oneshot::channel());
    let signal = async {
        asleep.send(()).unwrap();
        token.cancelled().await;
    };
    thread::scope(|threads| {
        threads.spawn(|| is_asleep.blocking_recv().map(|()| token.cancel()));
        let call = retry(policy("fixed(delay = 1h)"), || Err::<(), _>("down")).cancel(signal);
        assert_eq!(call.run(), Err("down"));
    });
}

#[test]
fn a_thread_that_is_woken_for_nothing_waits_in_full() {
    let restless = poll_fn(|cx| {
        cx.waker().wake_by_ref();
        Poll::<()>::Pending
    });
    let began = std::time::Instant::now();
    let call = retry(policy("fixed(delay = 5ms), max = 2"), || Err::<(), _>("down"));
    assert_eq!(call.cancel(restless).run(), Err("down"));
    assert!(began.elapsed().as_millis() >= 10);
}

#[tokio::test(start_paused = true)]
async fn a_closure_makes_a_signal_for_each_wait_and_none_for_a_success() {
    for (result, expected) in [(Ok(()), 0), (Err(()), 3)] {
        let made = Cell::new(0);
        let signal = || {
            made.set(made.get() + 1);
            pending::<()>()
        };
        assert_eq!(retry_async(policy("max = 3"), || ready(result)).cancel(signal).await, result);
        assert_eq!(made.get(), expected);
    }
}

#[test]
fn a_blocking_call_lets_go_of_what_it_failed_with_before_it_waits() {
    type Row<'a> = MutexGuard<'a, ()>;

    #[retry(sleep = |_| free.push(row.try_lock().is_ok()))]
    fn error<'a>(row: &'a Mutex<()>, free: &mut Vec<bool>) -> Result<(), Row<'a>> {
        Err(row.lock().unwrap())
    }

    #[retry(until = |_| false, sleep = |_| free.push(row.try_lock().is_ok()))]
    fn value<'a>(row: &'a Mutex<()>, free: &mut Vec<bool>) -> Result<Row<'a>, ()> {
        Ok(row.lock().unwrap())
    }

    let (row, mut free) = (Mutex::new(()), Vec::new());
    drop(error(&row, &mut free));
    drop(value(&row, &mut free));
    let mut look = |_| free.push(row.try_lock().is_ok());
    drop(retry(policy(""), || Err::<(), _>(row.lock().unwrap())).sleep(&mut look).run());
    drop(
        retry(policy(""), || Ok::<_, ()>(row.lock().unwrap()))
            .until(|_| false)
            .sleep(&mut look)
            .run(),
    );
    assert_eq!(free, [true; 12]);
}

#[tokio::test(start_paused = true)]
async fn a_kept_error_is_gone_before_the_next_attempt() {
    #[retry(fixed(delay = "0s"), cancel = pending::<()>())]
    fn blocking(owner: &Rc<()>) -> Result<(), Rc<()>> {
        assert_eq!(Rc::strong_count(owner), 1);
        Err(Rc::clone(owner))
    }

    #[retry(cancel = pending::<()>())]
    async fn asynchronous(owner: &Rc<()>) -> Result<(), Rc<()>> {
        blocking(owner)
    }

    let (owner, policy) = (Rc::new(()), policy("fixed(delay = 0s)"));
    assert!(asynchronous(&owner).await.is_err());
    assert!(retry(&policy, || blocking(&owner)).cancel(pending::<()>()).run().is_err());
    assert!(retry_async(&policy, || asynchronous(&owner)).cancel(pending::<()>()).await.is_err());
}
