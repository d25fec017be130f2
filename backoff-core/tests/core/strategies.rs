//! The exact waits of each strategy.

use std::time::Duration;

use backoff_core::machine::{Decision, Failure, Randomness, State};

use crate::harness::{ms, policy, secs};

#[track_caller]
fn assert_millis(text: &str, expected: &[u64]) {
    let waits: Vec<_> = policy(text).delays().collect();
    assert_eq!(waits, expected.iter().copied().map(ms).collect::<Vec<_>>(), "{text}");
}

fn before_retry(text: &str, n: u32) -> Decision {
    let failure = Failure::at(Duration::ZERO);
    State::after_attempts(n - 1).decide(&policy(text), failure, &mut Randomness::longest())
}

#[test]
fn fixed() {
    assert_millis("fixed(delay = 2s)", &[2000, 2000, 2000]);
}

#[test]
fn linear() {
    assert_millis("linear(base = 50ms), max = 4", &[50, 100, 150, 200]);
    assert_millis("linear(base = 50ms, step = 5ms)", &[50, 55, 60]);
    assert_millis("linear(base = 0s, step = 1s)", &[0, 1000, 2000]);
}

#[test]
fn exponential() {
    assert_millis("exponential(base = 1s), max = 4", &[1000, 2000, 4000, 8000]);
    assert_millis("exponential(base = 10ms, factor = 3)", &[10, 30, 90]);
    assert_millis("exponential(base = 10ms, factor = 1)", &[10, 10, 10]);
}

#[test]
fn a_fractional_factor_gives_whole_results() {
    assert_millis("exponential(base = 1s, factor = 1.1), max = 4", &[1000, 1100, 1210, 1331]);
    assert_millis("exponential(base = 400ms, factor = 1.5), max = 4", &[400, 600, 900, 1350]);
}

#[test]
fn hybrid() {
    assert_millis("hybrid(base = 50ms), max = 5", &[50, 100, 150, 300, 600]);
    assert_millis("hybrid(base = 50ms, step = 0s, after = 2), max = 4", &[50, 50, 100, 200]);
    assert_millis("hybrid(base = 10ms, after = 1, factor = 3)", &[10, 30, 90]);
}

#[test]
fn fibonacci() {
    assert_millis("fibonacci(base = 10ms), max = 7", &[10, 10, 20, 30, 50, 80, 130]);
}

#[test]
fn decorrelated_runs_from_base_to_three_times_the_previous_wait() {
    let policy = policy("decorrelated(base = 5ms), max = 5, cap = 200ms");
    let waits = |randomness| policy.delays_with(randomness).collect::<Vec<_>>();
    assert_eq!(waits(Randomness::shortest()), [ms(5); 5]);
    assert_eq!(waits(Randomness::longest()), [15, 45, 135, 200, 200].map(ms));

    for seed in 0..200 {
        let mut previous = ms(5);
        for wait in waits(Randomness::seeded(seed)) {
            assert!((ms(5)..=ms(200).min(previous * 3)).contains(&wait), "seed {seed}");
            previous = wait;
        }
    }
}

#[test]
fn schedule_sets_max_and_repeats_its_last_entry() {
    assert_millis("schedule(delays = [5ms, 1ms, 9ms, 2ms])", &[5, 1, 9, 2]);
    assert_millis("schedule(delays = [5ms, 1ms]), max = 4", &[5, 1, 1, 1]);
    assert_millis("schedule(delays = [5ms, 1ms]), max = 1", &[5]);
}

#[test]
fn a_capped_wait_stays_at_the_cap_where_integers_and_floats_overflow() {
    let strategies = [
        "exponential(base = 1s)",
        "exponential(base = 1s, factor = 1.5)",
        "exponential(base = 1s, factor = 1e300)",
        "hybrid(base = 1s)",
        "linear(base = 1s)",
        "fibonacci(base = 1s)",
    ];
    for strategy in strategies {
        let text = format!("{strategy}, max = unlimited, cap = 30s");
        for n in [31, 32, 33, 63, 64, 65, 128, 129, 150, 187, 1024, 1025, u32::MAX] {
            assert_eq!(before_retry(&text, n), Decision::Wait(secs(30)), "{strategy}, retry {n}");
        }
    }
}

#[test]
fn an_uncapped_wait_saturates() {
    for strategy in ["exponential(base = 1ns)", "fibonacci(base = 1ns)", "hybrid(base = 1ns)"] {
        let text = format!("{strategy}, max = unlimited, cap = false");
        assert_eq!(before_retry(&text, 1025), Decision::Wait(Duration::MAX), "{strategy}");
    }
}

#[test]
fn a_zero_base_stays_zero_however_large_the_multiplier() {
    for factor in ["2", "1.5"] {
        let text = format!("exponential(base = 0s, factor = {factor}), max = unlimited");
        assert_eq!(before_retry(&text, u32::MAX), Decision::Wait(Duration::ZERO));
    }
}

#[test]
fn the_cap_holds_a_base_above_it() {
    for strategy in ["linear", "exponential", "hybrid", "fibonacci", "decorrelated"] {
        assert_millis(&format!("{strategy}(base = 1h), cap = 5ms"), &[5, 5, 5]);
    }
    assert_millis("fixed(delay = 1h), cap = 5ms", &[5, 5, 5]);
    assert_millis("schedule(delays = [1h, 1ms]), cap = 5ms", &[5, 1]);
}

#[test]
fn delays_end_at_the_deadline_and_stay_ended() {
    assert_millis("linear(base = 10ms), max = unlimited, deadline = 60ms", &[10, 20, 30]);
    assert_millis("linear(base = 10ms), max = unlimited, deadline = 59ms", &[10, 20]);

    let mut delays = policy("schedule(delays = [1h, 1ms]), deadline = 1s").delays();
    assert_eq!([delays.next(), delays.next()], [None, None]);
}

#[test]
fn delays_leave_the_budget_alone() {
    assert_millis("fixed(delay = 1ms), budget(burst = 1, per_second = 0)", &[1, 1, 1]);
}
