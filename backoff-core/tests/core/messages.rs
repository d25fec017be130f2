//! The machine's rules for a stored message, which no caller is waiting for.

use backoff_core::Reason;
use backoff_core::machine::Decision::{self, Stop, Wait};
use backoff_core::machine::{Bucket, Failure, Randomness, State};

use crate::harness::{policy, secs};

fn at(second: u64) -> Failure<'static> {
    Failure::at(secs(second)).of_message()
}

fn decide(state: &mut State, text: &str, failure: Failure<'_>) -> Decision {
    state.decide(&policy(text), failure, &mut Randomness::shortest())
}

#[test]
fn a_message_dies_of_its_retries_its_deadline_or_when() {
    let first = |text, failure| decide(&mut State::new(), text, failure);
    assert_eq!(first("max = 0", at(0)), Stop(Reason::RetriesExhausted));
    assert_eq!(first("deadline = 5s", at(9).ran_for(secs(6))), Stop(Reason::DeadlineExceeded));
    assert_eq!(first("hold = 1m", at(0).retryable(false)), Stop(Reason::NotRetryable));
}

#[test]
fn a_long_hint_spends_an_attempt_and_waits_max_retry_after() {
    let (mut state, failure) = (State::new(), at(0).retry_after(Some(secs(86_400))));
    assert_eq!(decide(&mut state, "max = 1", failure), Wait(secs(300)));
    assert_eq!(decide(&mut state, "max = 1", failure), Stop(Reason::RetriesExhausted));
}

#[test]
fn any_hint_past_the_deadline_leaves_a_last_attempt() {
    for hint in [61, 300, 301] {
        let (mut state, hint) = (State::new(), Some(secs(hint)));
        assert_eq!(decide(&mut state, "deadline = 1m", at(0).retry_after(hint)), Wait(secs(60)));
        let last = decide(&mut state, "deadline = 1m", at(60).retry_after(hint));
        assert_eq!(last, Stop(Reason::DeadlineExceeded));
    }
}

#[test]
fn an_empty_budget_spends_an_attempt_and_lengthens_the_wait() {
    for (limits, shortest, longest) in [
        ("budget(burst = 4, per_second = 0.5)", 3, 9),
        ("budget(burst = 100, per_second = 1)", 2, 61),
        ("budget(burst = 4, per_second = 0)", 61, 61),
        ("budget(burst = 4, per_second = 0), deadline = 30s", 30, 30),
    ] {
        let (policy, bucket) = (policy(&format!("fixed(delay = 1s), {limits}")), Bucket::new());
        let fail = |mut randomness| {
            let (mut state, failure) = (State::new(), at(0).paying_from(&bucket, secs(0)));
            (state.decide(&policy, failure, &mut randomness), state.attempt())
        };
        for _ in 0..policy.budget().unwrap().burst() {
            assert_eq!(fail(Randomness::longest()), (Wait(secs(1)), 2), "{limits}");
        }
        assert_eq!(fail(Randomness::shortest()), (Wait(secs(shortest)), 2), "{limits}");
        assert_eq!(fail(Randomness::longest()), (Wait(secs(longest)), 2), "{limits}");
    }
}

#[test]
fn a_hold_spends_no_attempt_even_the_last() {
    let mut state = State::after_attempts(2);
    for _ in 0..10 {
        let decision = decide(&mut state, "fixed(delay = 1s), max = 2, cap = 1s, hold = 1m", at(0));
        assert_eq!((decision, state.attempt()), (Wait(secs(60)), 3));
    }
    assert_eq!(decide(&mut state, "linear(base = 1s), max = 3", at(0)), Wait(secs(3)));
}

#[test]
fn a_hold_does_not_bring_a_message_back_sooner_than_its_schedule() {
    let held = "schedule(delays = [1s, 10m, 6h]), hold = 1m";
    for (failed, wait) in [(0, 60), (1, 600), (2, 21_600), (3, 21_600)] {
        let mut state = State::after_attempts(failed);
        assert_eq!(decide(&mut state, held, at(0)), Wait(secs(wait)));
        assert_eq!(state.attempt(), failed + 1);
    }
}

#[test]
fn a_hint_lengthens_a_hold_up_to_max_retry_after() {
    let failure = at(0).retry_after(Some(secs(86_400)));
    assert_eq!(decide(&mut State::new(), "hold = 1m, deadline = 1s", failure), Wait(secs(300)));
}

/// Checks that a failure has exactly `left` seconds of a 100-second deadline before it.
#[track_caller]
fn assert_time_left(state: State, failure: Failure<'_>, left: u64) {
    let waiting =
        |wait| decide(&mut { state }, &format!("fixed(delay = {wait}s), deadline = 100s"), failure);
    assert_eq!(waiting(left), Wait(secs(left)));
    assert_eq!(waiting(left + 1), Stop(Reason::DeadlineExceeded));
}

#[test]
fn on_hold_the_deadline_stands_still_however_late_the_message_comes_back() {
    let normal = "fixed(delay = 30s), deadline = 100s";
    let held = format!("{normal}, hold = 1m");
    for late in [0, 3600] {
        let mut state = State::new();
        assert_eq!(decide(&mut state, normal, at(0)), Wait(secs(30)));
        let mut now = 30;
        for _ in 0..5 {
            assert_eq!(decide(&mut state, &held, at(now + 7).ran_for(secs(7))), Wait(secs(60)));
            now += 7 + 60 + late;
        }
        assert_time_left(state, at(now + 5).ran_for(secs(5)), 100 - 30 - 5);
    }
}

#[test]
fn a_deadline_that_starts_on_hold_is_no_longer_than_written() {
    let mut state = State::after_attempts(1);
    let held = "fixed(delay = 1s), deadline = 100s, hold = 1m";
    assert_eq!(decide(&mut state, held, at(50).ran_for(secs(50))), Wait(secs(60)));
    assert_time_left(state, at(120).ran_for(secs(10)), 90);
}

#[test]
fn a_deadline_that_is_removed_and_added_again_starts_afresh() {
    let mut state = State::new();
    assert_eq!(decide(&mut state, "fixed(delay = 1s), deadline = 100s", at(0)), Wait(secs(1)));
    assert_eq!(decide(&mut state, "fixed(delay = 1s)", at(500)), Wait(secs(1)));
    assert_time_left(state, at(1000).ran_for(secs(10)), 100);
}

#[test]
fn a_decorrelated_policy_spreads_its_hold() {
    let policy = policy("decorrelated(base = 1s), hold = 1m");
    let held = |mut randomness| State::new().decide(&policy, at(0), &mut randomness);
    assert_eq!(held(Randomness::shortest()), Wait(secs(30)));
    assert_eq!(held(Randomness::longest()), Wait(secs(90)));
}
