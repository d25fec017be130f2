//! The options that watch how a call is going, or change how it ends: `attempt_as`, `until`,
//! `cancel`, and a fallback that is told why.

use std::cell::Cell;
use std::future::{pending, ready};
use std::rc::Rc;
use std::time::Duration;

use backoff_core::{GiveUpEvent, Reason};
use backoff_macros::retry;
use tokio::sync::oneshot;

use crate::{Busy, Flaky, both_ways, spawned};

both_ways!(
    attempt_as_counts_from_one_in_each_call,
    #[retry(max = 2, attempt_as = attempt)]
    fn(seen: &mut Vec<u32>) -> Result<(), Busy> {
        seen.push(attempt);
        Err(Busy(attempt))
    },
    {
        let mut seen = Vec::new();
        assert_eq!([run!(&mut seen), run!(&mut seen)], [Err(Busy(3)); 2]);
        assert_eq!(seen, [1, 2, 3, 1, 2, 3]);
    }
);

both_ways!(
    attempt_as_agrees_with_the_events_and_stands_still_on_hold,
    #[retry(max = "unlimited", hold = "1m", attempt_as = n, on_retry = |error, event| assert_eq!(error.0, event.attempt()))]
    fn(flaky: &Flaky) -> Result<u32, Busy> { flaky.call().map(|_| n).map_err(|_| Busy(n)) },
    { assert_eq!(run!(&Flaky::new(3)), Ok(1)); }
);

both_ways!(
    until_sees_the_value_and_the_arguments,
    #[retry(linear(base = "1s"), max = 3, until = |call| *call >= wanted)]
    fn(flaky: &Flaky, wanted: u32) -> Result<u32, Busy> { flaky.call() },
    {
        assert_eq!(run!(&Flaky::new(1), 3), Ok(3));
        assert_eq!(waits!(), [1000, 2000]);
        assert_eq!(run!(&Flaky::new(1), 9), Ok(4));
    }
);

both_ways!(
    until_takes_a_path_and_a_value_that_borrows,
    #[retry(max = 9, until = str::is_empty, attempt_as = n)]
    fn(text: &str) -> Result<&str, Busy> { Ok(&text[n as usize..]) },
    {
        assert_eq!(run!("abc"), Ok(""));
        assert_eq!(waits!().len(), 2);
    }
);

both_ways!(
    a_fallback_is_told_why,
    #[retry(
        max = 2,
        when = |error| error.0 < limit,
        fallback = |error: Busy, event: &GiveUpEvent<'_>| match event.reason() {
            Reason::RetriesExhausted => Ok(event.attempt() * 100),
            _ => Err(error),
        },
    )]
    fn(flaky: &Flaky, limit: u32) -> Result<u32, Busy> { flaky.call() },
    { assert_eq!([run!(&Flaky::new(9), 9), run!(&Flaky::new(9), 2)], [Ok(300), Err(Busy(2))]); }
);

both_ways!(
    cancel_is_evaluated_for_each_wait_and_may_borrow_mutably,
    #[retry(max = 9, cancel = { *waits += 1; if *waits == 3 { drop(stop.take()); } &mut *stopped })]
    fn(flaky: &Flaky, waits: &mut u32, stop: &mut Option<oneshot::Sender<()>>, stopped: &mut oneshot::Receiver<()>) -> Result<u32, Busy> {
        flaky.call()
    },
    {
        let ((stop, mut stopped), mut waits) = (oneshot::channel(), 0);
        let mut stop = Some(stop);
        assert_eq!(run!(&Flaky::new(0), &mut waits, &mut stop, &mut stopped), Ok(1));
        assert_eq!(run!(&Flaky::new(9), &mut waits, &mut stop, &mut stopped), Err(Busy(3)));
    }
);

#[test]
fn only_cancel_needs_the_outcome_to_be_send_and_nothing_needs_it_sync() {
    #[retry(until = |value| **value > 1, attempt_as = n, fallback = |_, event| Ok(Rc::new(ready(event.attempt()).await)))]
    async fn dropped() -> Result<Rc<u32>, Rc<u32>> {
        if n == 1 { Ok(Rc::new(n)) } else { Err(Rc::new(n)) }
    }

    #[retry(until = |_| false, cancel = pending::<()>(), on_retry = |_, _| (), on_give_up = |_, _| ())]
    async fn kept() -> Result<Cell<u32>, Cell<u32>> {
        Err(Cell::new(7))
    }

    assert_eq!(spawned(async { dropped().await.map(|n| *n).ok() }), Some(4));
    assert_eq!(spawned(kept()), Err(Cell::new(7)));
}

#[test]
fn they_go_with_a_timeout_and_with_async_trait() {
    #[async_trait::async_trait]
    trait Poller {
        async fn poll(&mut self) -> Result<u32, Busy>;
    }

    struct Job {
        patience: Duration,
        wanted: u32,
    }

    #[async_trait::async_trait]
    impl Poller for Job {
        #[retry(
            linear(base = "10s"),
            max = 9,
            timeout = "1s",
            on_timeout = || Busy(0),
            attempt_as = n,
            until = |value| *value >= self.wanted,
            cancel = tokio::time::sleep(self.patience),
        )]
        async fn poll(&mut self) -> Result<u32, Busy> {
            if n == 1 { pending().await } else { Ok(n) }
        }
    }

    let poll = |seconds| {
        spawned(
            async move { Job { patience: Duration::from_secs(seconds), wanted: 4 }.poll().await },
        )
    };
    assert_eq!([5, 25, 99].map(poll), [Err(Busy(0)), Ok(3), Ok(4)]);
}
