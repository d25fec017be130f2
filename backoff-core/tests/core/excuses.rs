//! The failures of a message that spend no attempt: a snooze, and a probe.

use std::future::ready;
use std::time::Duration;

use backoff_core::__private::consumers::{BreakerChange, Destination, Handled, Handler, Release};
use backoff_core::Reason::{self, DeadlineExceeded, NotRetryable, RetriesExhausted};
use backoff_core::machine::State;

use crate::harness::{policy, secs};

type Failing = Handler<&'static str, &'static str>;

/// Its message is its error. It refuses `fatal`, and `later` snoozes for a minute.
fn handler(text: &str) -> Failing {
    let mut handler = Handler::new(policy(text), |error| ready(Err(error)));
    handler.when.push(Box::new(|&error| error != "fatal" && error != "later"));
    handler.snooze.push(Box::new(|&error| (error == "later").then_some(secs(60))));
    handler
}

/// Fails at the second `now`. Gives the wait, and moves `state` on.
async fn fail(
    handler: &Failing,
    (error, is_probe): (&'static str, bool),
    state: &mut State,
    now: u64,
) -> Result<Duration, Reason> {
    let destination = Destination::from_stored(if is_probe { b"open;0" } else { b"" });
    let release = Release { is_probe, destination, ..Release::default() };
    match handler.attempt_released(release, "id", error, *state, || secs(now)).await.handled {
        Handled::Retry { wait, state: next } => {
            *state = next;
            Ok(wait)
        }
        Handled::GiveUp(give_up) => Err(give_up.reason),
        Handled::Done => unreachable!(),
    }
}

const SNOOZE: (&str, bool) = ("later", false);
const PROBE: (&str, bool) = ("down", true);

#[tokio::test(start_paused = true)]
async fn a_snooze_waits_as_asked_whatever_max_cap_and_when_say() {
    let (handler, mut state) = (handler("fixed(delay = 1s), cap = 1s, max = 0"), State::new());
    for now in [0, 60, 120] {
        assert_eq!(fail(&handler, SNOOZE, &mut state, now).await, Ok(secs(60)));
        assert_eq!(state.attempt(), 1);
    }
    assert_eq!(fail(&handler, ("down", false), &mut state, 180).await, Err(RetriesExhausted));
}

#[tokio::test(start_paused = true)]
async fn a_snooze_is_cut_to_leave_a_last_attempt_at_the_deadline() {
    let (handler, mut state) = (handler("deadline = 100s"), State::new());
    assert_eq!(fail(&handler, SNOOZE, &mut state, 0).await, Ok(secs(60)));
    assert_eq!(fail(&handler, SNOOZE, &mut state, 60).await, Ok(secs(40)));
    assert_eq!(fail(&handler, SNOOZE, &mut state, 101).await, Err(DeadlineExceeded));
}

#[tokio::test(start_paused = true)]
async fn on_hold_a_snooze_takes_the_longer_wait_and_meets_no_deadline() {
    for (hold, wait) in [("10s", 60), ("5m", 300)] {
        let (handler, mut state) =
            (handler(&format!("fixed(delay = 1s), deadline = 1s, hold = {hold}")), State::new());
        for now in [0, 1000] {
            assert_eq!(fail(&handler, SNOOZE, &mut state, now).await, Ok(secs(wait)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_probe_waits_by_its_policy_and_only_a_deadline_or_when_ends_it() {
    let handler = handler("linear(base = 10s), max = 1, deadline = 100s, breaker");
    let mut state = State::after_attempts(1);
    for now in [0, 40, 80] {
        assert_eq!(fail(&handler, PROBE, &mut state, now).await, Ok(secs(20)));
        assert_eq!(state.attempt(), 2);
    }
    assert_eq!(fail(&handler, ("fatal", true), &mut { state }, 80).await, Err(NotRetryable));
    assert_eq!(fail(&handler, PROBE, &mut state, 81).await, Err(DeadlineExceeded));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_answered_or_has_no_breaker_is_an_ordinary_attempt() {
    let mut answered = handler("max = 0, breaker");
    answered.down_when.push(Box::new(|_| false));
    for handler in [answered, handler("max = 0")] {
        assert_eq!(fail(&handler, PROBE, &mut State::new(), 0).await, Err(RetriesExhausted));
    }
}

#[tokio::test(start_paused = true)]
async fn down_when_or_else_when_says_which_errors_open_a_breaker() {
    let opens = async |handler: &Failing, error| {
        let outcome =
            handler.attempt_released(Release::default(), "id", error, State::new(), || secs(0));
        let change = Destination::default()
            .witness(&outcome.await.evidence.unwrap(), secs(0))
            .changes
            .breaker;
        change == Some(BreakerChange::Opened { failures: 1 })
    };
    let mut handler = handler("breaker(after = 1)");
    assert_eq!((opens(&handler, "down").await, opens(&handler, "fatal").await), (true, false));
    handler.down_when.push(Box::new(|&error| error == "fatal"));
    assert_eq!((opens(&handler, "down").await, opens(&handler, "fatal").await), (false, true));
}
