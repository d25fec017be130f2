//! `deadline`, `reset_after`, server hints and `hold`, as they apply to a call.

use std::time::Duration;

use backoff_core::machine::{Decision, Failure, Randomness, State};
use backoff_core::{Reason, retry, retry_async};
use tokio::time::{Instant, sleep};

use crate::harness::{Fault, Scenario, ms, outage, policy, run, secs};

/// Fails after each of `lengths` seconds in turn. Gives the waits in seconds, and the reason.
async fn slow_failures(text: &str, lengths: &[u64]) -> (Vec<u64>, Option<Reason>) {
    let (mut lengths, mut waits, mut reason) = (lengths.iter(), Vec::new(), None);
    let attempt = || {
        let length = *lengths.next().expect("one attempt too many");
        async move {
            sleep(secs(length)).await;
            Err::<(), _>(())
        }
    };
    let _ = retry_async(policy(text), attempt)
        .on_timeout(|| ())
        .on_retry(|(), event| waits.push(event.wait().as_secs()))
        .on_give_up(|(), event| reason = Some(event.reason()))
        .run()
        .await;
    (waits, reason)
}

/// A blocking attempt has no virtual clock, so this takes over a microsecond of the real one.
fn slow_blocking_failure() -> Result<(), ()> {
    let began = std::time::Instant::now();
    while began.elapsed() <= Duration::from_micros(1) {}
    Err(())
}

fn hinting(hint: Duration) -> impl Fn(u32) -> Result<u32, Fault> {
    move |_| Err(Fault::ComeBackIn(hint))
}

#[test]
fn the_deadline_stops_a_wait_that_would_end_past_it() {
    let told = run("linear(base = 1m), max = unlimited, deadline = 8m", outage).told;
    assert_eq!(told.waits, [60, 120, 180].map(secs));
    assert_eq!(told.reason, Some(Reason::DeadlineExceeded));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_counts_time_in_attempts_from_the_first() {
    let text = "fixed(delay = 1s), max = 9, deadline = 10s";
    let stopped = Some(Reason::DeadlineExceeded);
    assert_eq!(slow_failures(text, &[4, 4, 4]).await, (vec![1, 1], stopped));
    assert_eq!(slow_failures(text, &[9, 0]).await, (vec![1], stopped));
    assert_eq!(slow_failures(text, &[10]).await, (vec![], stopped));
}

#[test]
fn the_deadline_counts_time_in_a_blocking_attempt() {
    let mut stopped = None;
    let _ = retry(policy("fixed(delay = 0s), deadline = 1us"), slow_blocking_failure)
        .on_give_up(|(), event| stopped = Some((event.attempt(), event.reason())))
        .run();
    assert_eq!(stopped, Some((1, Reason::DeadlineExceeded)));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_does_not_cut_an_attempt_short() {
    let slow = || async {
        sleep(secs(60)).await;
        Ok::<_, ()>(Instant::now())
    };
    let began = Instant::now();
    let ended = retry_async(policy("deadline = 1s"), slow).on_timeout(|| ()).run().await;
    assert_eq!(ended, Ok(began + secs(60)));
}

#[tokio::test(start_paused = true)]
async fn a_long_attempt_resets_the_count_and_the_schedule() {
    let text = "linear(base = 1s), max = 2, reset_after = 1m";
    let stopped = Some(Reason::RetriesExhausted);
    assert_eq!(slow_failures(text, &[0, 0, 60, 0, 0]).await, (vec![1, 2, 1, 2], stopped));
    assert_eq!(slow_failures(text, &[0, 0, 59]).await, (vec![1, 2], stopped));
}

#[tokio::test(start_paused = true)]
async fn a_long_attempt_resets_the_deadline() {
    let text = "fixed(delay = 4s), max = unlimited, deadline = 10s, reset_after = 1m";
    let stopped = Some(Reason::DeadlineExceeded);
    assert_eq!(slow_failures(text, &[0, 3600, 0, 0]).await, (vec![4, 4, 4], stopped));
}

#[tokio::test(start_paused = true)]
async fn neither_a_timeout_nor_a_long_wait_resets() {
    let stopped = Some(Reason::RetriesExhausted);
    let text = "linear(base = 1s), max = 2, reset_after = 1m, timeout = 2m";
    assert_eq!(slow_failures(text, &[999, 999, 999]).await, (vec![1, 2], stopped));
    assert_eq!(slow_failures(text, &[999, 60, 0, 0]).await, (vec![1, 1, 2], stopped));

    let text = "fixed(delay = 1h), max = 1, reset_after = 1m";
    assert_eq!(slow_failures(text, &[0, 0]).await, (vec![3600], stopped));
}

#[test]
fn a_long_blocking_attempt_resets() {
    let mut calls = 0;
    let attempt = || {
        calls += 1;
        if calls < 10 { slow_blocking_failure() } else { Ok(()) }
    };
    let policy = policy("fixed(delay = 0s), max = 1, reset_after = 1us");
    assert_eq!(retry(policy, attempt).run(), Ok(()));
}

#[test]
fn the_wait_is_the_longer_of_the_hint_and_the_schedule() {
    let told = run("linear(base = 2s), max = 4", hinting(secs(5))).told;
    assert_eq!(told.waits, [5, 5, 6, 8].map(secs));
    assert_eq!(told.reason, Some(Reason::RetriesExhausted), "a hinted wait counts as a retry");
}

#[test]
fn a_hint_may_pass_the_cap() {
    assert_eq!(run("fixed(delay = 1s), max = 1, cap = 1s", hinting(secs(9))).told.waits, [secs(9)]);
}

#[test]
fn a_jittered_policy_adds_up_to_a_tenth_to_a_hint() {
    for strategy in ["fixed(delay = 1ms), jitter = full", "decorrelated(base = 1ms), cap = 1s"] {
        let waits = run(&format!("{strategy}, max = 200"), hinting(secs(10))).told.waits;
        let (least, most) = (waits.iter().min().unwrap(), waits.iter().max().unwrap());
        assert!((ms(10_000)..ms(10_100)).contains(least), "{strategy}: {least:?}");
        assert!((ms(10_900)..=ms(11_000)).contains(most), "{strategy}: {most:?}");
    }
}

#[test]
fn jitter_does_not_push_a_hint_past_the_deadline() {
    let failure = Failure::at(secs(0)).retry_after(Some(secs(100)));
    let decision =
        State::new().decide(&policy("deadline = 101s"), failure, &mut Randomness::longest());
    assert_eq!(decision, Decision::Wait(secs(101)));
}

#[test]
fn a_hint_past_a_limit_stops_the_call_at_once() {
    for (text, hint, reason) in [
        ("", secs(301), Reason::RetryAfterTooLong),
        ("", Duration::MAX, Reason::RetryAfterTooLong),
        ("max_retry_after = 1s", ms(1001), Reason::RetryAfterTooLong),
        ("deadline = 1m", secs(61), Reason::DeadlineExceeded),
    ] {
        let outcome = run(text, hinting(hint));
        assert_eq!((outcome.calls, outcome.told.reason), (1, Some(reason)), "{text}");
    }
}

#[test]
fn a_hint_within_max_retry_after_is_honoured() {
    assert_eq!(run("fixed(delay = 1s), max = 1", hinting(secs(300))).told.waits, [secs(300)]);
    let unbounded = "fixed(delay = 1s), max = 1, max_retry_after = false";
    assert_eq!(run(unbounded, hinting(secs(86_400))).told.waits, [secs(86_400)]);
}

#[test]
fn on_hold_a_limited_call_runs_once() {
    let outcome = run("max = 5, hold = 1m", outage);
    assert_eq!((outcome.result, outcome.told.reason), (Err(Fault::Busy(1)), Some(Reason::OnHold)));
    assert_eq!(run("hold = 1m", Ok).result, Ok(1));
}

#[test]
fn on_hold_an_unlimited_loop_waits_past_the_cap_and_spends_nothing() {
    let text = "linear(base = 1s), max = unlimited, cap = 5s, hold = 1m, \
                budget(burst = 1, per_second = 0)";
    let told = run(text, |n| if n < 4 { outage(n) } else { Ok(n) }).told;
    assert_eq!((told.waits, told.reason), (vec![secs(60); 3], None));
    assert!(told.failures.iter().all(|&(_, attempt, _)| attempt == 1));
}

#[test]
fn on_hold_an_unlimited_loop_still_honours_its_deadline_and_hints() {
    let text = "fixed(delay = 1s), max = unlimited, hold = 1m, deadline = 150s";
    let told = Scenario { is_for_calls_only: true, ..Scenario::default() }.run(text, outage).told;
    assert_eq!((told.waits, told.reason), (vec![secs(60); 2], Some(Reason::DeadlineExceeded)));
    assert_eq!(run(text, hinting(secs(100))).told.waits, [secs(100)]);
}

#[test]
fn a_hold_is_jittered_as_the_policy_says() {
    let policy = policy("max = unlimited, hold = 1m, jitter(spread = 10%)");
    let first = |randomness| policy.delays_with(randomness).next().unwrap();
    assert_eq!([first(Randomness::shortest()), first(Randomness::longest())], [54, 66].map(secs));
}

#[test]
fn a_hold_never_speeds_a_loop_up() {
    let recovers = |call| if call < 4 { outage(call) } else { Ok(call) };
    let told = run("fixed(delay = 1h), max = unlimited, hold = 1m", recovers).told;
    assert_eq!(told.waits, [secs(3600); 3]);
}

#[test]
fn each_end_of_a_held_window_is_the_later_of_the_holds_and_the_policys_own() {
    for (text, failed, expected) in [
        ("linear(base = 25s), cap = 1h", 1, [60, 60]),
        ("linear(base = 25s), cap = 1h", 3, [100, 100]),
        ("linear(base = 25s), cap = 80s", 3, [80, 80]),
        ("fixed(delay = 1h), jitter", 0, [1800, 5400]),
        ("fixed(delay = 1h), jitter = full", 0, [0, 3600]),
        ("fixed(delay = 50s), jitter(add = 20s)", 0, [60, 80]),
        ("decorrelated(base = 10m), cap = 1h", 0, [600, 1800]),
        ("decorrelated(base = 40s), cap = 50s", 0, [40, 90]),
    ] {
        let held = policy(&format!("{text}, max = unlimited, hold = 1m"));
        for failure in [Failure::at(secs(0)), Failure::at(secs(0)).of_message()] {
            let decide = |mut randomness| {
                State::after_attempts(failed).decide(&held, failure, &mut randomness)
            };
            let ends = [Randomness::shortest(), Randomness::longest()].map(decide);
            assert_eq!(ends, expected.map(secs).map(Decision::Wait), "{text}");
        }
    }
}

#[test]
fn with_the_same_seed_no_held_wait_is_shorter() {
    for text in [
        "fixed(delay = 50s), jitter",
        "fixed(delay = 70s), jitter = full",
        "decorrelated(base = 25s), cap = 1h",
    ] {
        let [own, held] =
            ["false", "1m"].map(|hold| policy(&format!("{text}, max = unlimited, hold = {hold}")));
        for seed in 0..200 {
            let [own, held] =
                [&own, &held].map(|policy| policy.delays_with(Randomness::seeded(seed)).next());
            assert!(own.is_some() && held >= own, "{text}, seed {seed}: {held:?} < {own:?}");
        }
    }
}
