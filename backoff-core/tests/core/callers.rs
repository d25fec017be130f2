//! The deadline of a `Caller`.

use std::cell::Cell;
use std::future::{pending, ready};
use std::panic::catch_unwind;

use backoff_core::__private::consumers::{Handled, Handler, Permit, Position};
use backoff_core::machine::State;
use backoff_core::testing::Scope;
use backoff_core::{Caller, Reason, TimedOut, retry, retry_async};
use backoff_macros::retry;
use tokio::time::{Instant, sleep};

use crate::harness::{Fault, Scenario, not_ready, outage, policy, secs};

fn within(seconds: u64) -> Scenario {
    Scenario { callers_deadline: Some(secs(seconds)), ..Scenario::default() }
}

fn caller(seconds: u64) -> Caller {
    Caller::new().deadline(secs(seconds))
}

#[test]
fn no_wait_begins_that_would_end_too_late() {
    let outcome = within(150).run("fixed(delay = 1m), max = 9", outage);
    assert_eq!((outcome.calls, outcome.told.reason), (3, Some(Reason::DeadlineExceeded)));
    assert_eq!(within(150).run("fixed(delay = 1m), max = 9", not_ready).calls, 3);
}

#[test]
fn nor_does_a_hints_or_a_holds() {
    let hinted = within(30).run("fixed(delay = 1s)", |_| Err(Fault::ComeBackIn(secs(60))));
    let held = within(30).run("fixed(delay = 1s), max = unlimited, hold = 1m", outage);
    for outcome in [hinted, held] {
        assert_eq!((outcome.calls, outcome.told.reason), (1, Some(Reason::DeadlineExceeded)));
    }
}

#[test]
fn the_sooner_of_its_deadline_and_the_policys_applies() {
    for (callers, own) in [(90, 3600), (3600, 90)] {
        let text = format!("fixed(delay = 1m), max = 99, deadline = {own}s");
        assert_eq!(within(callers).run(&text, outage).calls, 2);
    }
}

#[test]
fn a_first_attempt_is_always_made() {
    assert_eq!(within(0).run("", Ok).result, Ok(1));
    assert_eq!(within(0).run("fixed(delay = 0s)", outage).calls, 1);
}

#[test]
fn calls_one_after_another_share_it_in_a_test_scope_too() {
    let scope = Scope::new();
    let call = || retry(policy("fixed(delay = 1m), max = 2"), || Err::<(), _>(())).run();
    let _ = scope.run(|| caller(210).run(|| [call(), call(), call()]));
    assert_eq!(scope.waits().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_test_scope_agrees_with_the_clock_on_calls_side_by_side_and_in_layers() {
    #[retry(fixed(delay = "2s"), max = 9)]
    async fn fails(times: u32, calls: &Cell<u32>) -> Result<(), ()> {
        calls.set(calls.get() + 1);
        if calls.get() > times { Ok(()) } else { Err(()) }
    }

    #[retry(fixed(delay = "3s"), max = 9)]
    async fn outer(calls: &Cell<u32>) -> Result<(), ()> {
        caller(3).run_async(fails(99, calls)).await
    }

    let handlers = || async {
        let calls = <[Cell<u32>; 3]>::default();
        let side_by_side =
            caller(5).run_async(async { tokio::join!(fails(2, &calls[0]), fails(2, &calls[1])) });
        assert_eq!(side_by_side.await, (Ok(()), Ok(())));
        assert_eq!(caller(11).run_async(outer(&calls[2])).await, Err(()));
        calls.map(Cell::into_inner)
    };
    assert_eq!([handlers().await, Scope::new().run_async(handlers()).await], [[3, 3, 5]; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_cut_to_it() {
    #[retry(fixed(delay = "1s"), timeout = "1m", on_timeout = || TimedOut)]
    async fn hangs() -> Result<(), TimedOut> {
        pending().await
    }
    let closure =
        retry_async(policy("fixed(delay = 1s), timeout = 1m"), pending).on_timeout(|| TimedOut);

    let began = Instant::now();
    assert_eq!((caller(90).run_async(hangs()).await, began.elapsed()), (Err(TimedOut), secs(90)));
    assert_eq!(
        (caller(10).run_async(closure).await, began.elapsed()),
        (Err::<(), _>(TimedOut), secs(100))
    );
}

#[tokio::test(start_paused = true)]
async fn it_adds_no_timeout() {
    let slow = || async {
        sleep(secs(60)).await;
        Ok("late")
    };
    let call = retry_async(policy(""), slow).on_timeout(|| TimedOut);
    assert_eq!(caller(1).run_async(call).await, Ok("late"));
}

#[tokio::test(start_paused = true)]
async fn an_inner_one_can_only_shorten_it() {
    let left = || Caller::current().time_left();
    let seen = caller(10)
        .run(|| [caller(5).run(left), caller(60).run(left), Caller::new().run(left), left()]);
    assert_eq!(seen, [5, 10, 10, 10].map(|seconds| Some(secs(seconds))));
    assert_eq!(caller(10).deadline(secs(60)).time_left(), Some(secs(10)));
}

#[tokio::test(start_paused = true)]
async fn only_what_it_runs_is_inside() {
    let left = || async {
        sleep(secs(1)).await;
        Caller::current().time_left()
    };
    let handler = caller(10).run_async(async {
        let (plain, wrapped) =
            (tokio::spawn(left()), tokio::spawn(Caller::current().run_async(left())));
        (plain.await.unwrap(), wrapped.await.unwrap())
    });
    assert_eq!(tokio::join!(handler, left()), ((None, Some(secs(9))), None));
}

#[test]
fn a_panic_leaves_it() {
    assert!(catch_unwind(|| caller(10).run(|| panic!("in a handler"))).is_err());
    assert_eq!(Caller::current().time_left(), None);
}

#[tokio::test(start_paused = true)]
async fn neither_a_message_nor_its_handler_inherits_it() {
    let handle = |()| ready(Err(format!("{:?}", Caller::current().time_left())));
    let handler = Handler::new(policy("fixed(delay = 1h), max = 1"), handle);
    let attempt = async |state| {
        let admitted = (Permit::default(), Position::Free);
        caller(1).run_async(handler.attempt(admitted, "id", (), state, || secs(0))).await.handled
    };

    let Handled::Retry { wait, state } = attempt(State::new()).await else { panic!("not retried") };
    let Handled::GiveUp(give_up) = attempt(state).await else { panic!("retried twice") };
    assert_eq!((wait, give_up.text.as_str()), (secs(3600), "None"));
}
