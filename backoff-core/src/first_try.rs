//! Holds a call that succeeds at once to no allocation and no clock read, from the very first.

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Waker};

use backoff_macros::retry;

use crate::{Policies, Policy};

thread_local! {
    pub(crate) static CLOCK_READS: Cell<u64> = const { Cell::new(0) };
}

/// The allocations and clock reads that `f` makes.
fn cost(f: impl FnOnce()) -> (u64, u64) {
    CLOCK_READS.set(0);
    (allocation_counter::measure(f).count_total, CLOCK_READS.get())
}

fn finish(future: impl Future<Output = Result<(), ()>>) {
    assert_eq!(pin!(future).poll(&mut Context::from_waker(Waker::noop())), Ok(()).into());
}

#[retry(crate = crate, linear(base = "50ms"), max = 5, jitter)]
fn inline() -> Result<(), ()> {
    Ok(())
}

#[retry(crate = crate, linear(base = "50ms"), max = 5, jitter)]
async fn inline_async() -> Result<(), ()> {
    Ok(())
}

#[retry(crate = crate, policy = "First-Try")]
fn named() -> Result<(), ()> {
    Ok(())
}

#[retry(crate = crate, policy = "First-Try", max = 1)]
async fn named_async() -> Result<(), ()> {
    Ok(())
}

#[retry(crate = crate, policy = "First-Try", key = host)]
fn keyed(host: &str) -> Result<(), ()> {
    Ok(())
}

// One test, because it installs.
#[test]
fn a_first_try_success_neither_allocates_nor_reads_the_clock() {
    let policy = Policy::default();
    let every_way = || {
        assert_eq!((inline(), named()), (Ok(()), Ok(())));
        finish(inline_async());
        finish(named_async());
        assert_eq!(crate::retry(&policy, || Ok::<_, ()>(())).run(), Ok(()));
        assert_eq!(crate::retry("unlisted", || Ok::<_, ()>(())).run(), Ok(()));
        finish(crate::retry_async(&policy, || async { Ok(()) }).run());
    };
    let install = |text: &str| {
        Policies::from_iter([("first_try", text.parse().unwrap())]).install().unwrap();
    };

    assert_eq!(cost(every_way), (0, 0));
    install("max = 9");
    assert_eq!(cost(every_way), (0, 0));
    install("budget");
    assert_eq!(cost(every_way), (0, 0));
    install("throttle");
    assert_eq!(cost(every_way), (0, 0));
    install("budget, breaker, throttle");
    assert_eq!(cost(every_way), (0, 0));
    assert_eq!(cost(|| assert_eq!(keyed("up.example"), Ok(()))), (0, 0));
    let _ = crate::retry("first_try", || Err::<(), _>(())).key("down.example").sleep(drop).run();
    assert_eq!(cost(|| assert_eq!(keyed("up.example"), Ok(()))), (0, 0));

    // The counters do count: a deadline has to note when each named call began.
    install(r#"deadline = "1s""#);
    let (allocations, clock_reads) = cost(every_way);
    assert!(allocations >= 2);
    assert_eq!(clock_reads, 2);

    install("max = 9");
    assert_eq!(cost(every_way), (0, 0));
}
