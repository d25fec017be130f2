//! The window of each jitter, and the draws within it.

use std::collections::HashSet;
use std::time::Duration;

use backoff_core::machine::Randomness;
use backoff_core::{Policy, retry};

use crate::harness::{ms, policy};

/// Checks both ends of the window exactly, and that draws fill it evenly.
#[track_caller]
fn assert_window(text: &str, low: Duration, high: Duration) {
    let policy = policy(&format!("{text}, max = 2000"));
    let first = |randomness| policy.delays_with(randomness).next().unwrap();
    assert_eq!(
        (first(Randomness::shortest()), first(Randomness::longest())),
        (low, high),
        "{text}"
    );

    let mut tenths = [0; 10];
    for wait in policy.delays_with(Randomness::seeded(1)) {
        assert!((low..=high).contains(&wait), "{text}: {wait:?}");
        tenths[((wait - low).as_nanos() * 10 / ((high - low).as_nanos() + 1)) as usize] += 1;
    }
    let is_even = tenths.iter().all(|count| (140..=260).contains(count));
    assert!(low == high || is_even, "{text}: {tenths:?}");
}

#[test]
fn each_jitter_has_its_window() {
    for (jitter, low, high) in [
        ("jitter", 50, 150),
        ("jitter = true", 50, 150),
        ("jitter = false", 100, 100),
        ("jitter = full", 0, 100),
        ("jitter = equal", 50, 100),
        ("jitter(spread = 20%)", 80, 120),
        ("jitter(spread = 0%)", 100, 100),
        ("jitter(spread = 300%)", 0, 400),
        ("jitter(spread = 30ms)", 70, 130),
        ("jitter(spread = 1s)", 0, 1100),
        ("jitter(add = 29%)", 100, 129),
        ("jitter(add = 1s)", 100, 1100),
    ] {
        assert_window(&format!("fixed(delay = 100ms), {jitter}"), ms(low), ms(high));
    }
}

#[test]
fn at_the_cap_waits_are_under_it_and_still_spread() {
    for (jitter, low) in [
        ("jitter", 200),
        ("jitter = full", 0),
        ("jitter = equal", 300),
        ("jitter(spread = 20%)", 400),
        ("jitter(spread = 200ms)", 300),
        ("jitter(add = 50%)", 400),
        ("jitter(add = 600ms)", 300),
    ] {
        assert_window(&format!("fixed(delay = 1h), cap = 600ms, {jitter}"), ms(low), ms(600));
    }
}

#[test]
fn a_window_that_crosses_the_cap_is_scaled_down() {
    assert_window("fixed(delay = 100ms), jitter, cap = 120ms", ms(40), ms(120));
    assert_window("fixed(delay = 100ms), jitter, cap = 150ms", ms(50), ms(150));
}

#[test]
fn the_longest_duration_is_still_spread() {
    let policy = Policy::builder().fixed(Duration::MAX).jitter(backoff_core::Jitter::STANDARD);
    let low = policy.build().unwrap().delays_with(Randomness::shortest()).next().unwrap();
    assert!((low.div_duration_f64(Duration::MAX) - 1.0 / 3.0).abs() < 1e-9, "{low:?}");
}

#[test]
fn jitter_never_feeds_into_the_next_wait() {
    let policy = policy("exponential(base = 100ms), jitter");
    assert!(policy.delays_with(Randomness::longest()).eq([150, 300, 600].map(ms)));
    assert!(policy.delays_with(Randomness::shortest()).eq([50, 100, 200].map(ms)));
}

fn waits_of_a_call(policy: &Policy) -> Vec<Duration> {
    let mut waits = Vec::new();
    let _ = retry(policy, || Err::<(), _>(())).sleep(|wait| waits.push(wait)).run();
    waits
}

#[test]
fn each_call_draws_its_own_jitter() {
    let policy = Policy::default();
    let calls: HashSet<_> = (0..100).map(|_| waits_of_a_call(&policy)).collect();
    let iterators: HashSet<Vec<_>> = (0..100).map(|_| policy.delays().collect()).collect();
    assert_eq!((calls.len(), iterators.len()), (100, 100));
}

/// A fork copies memory as a clone does, and a test cannot fork without `unsafe`.
#[test]
fn copies_made_before_the_first_draw_differ() {
    let delays = Policy::default().delays();
    assert!(delays.clone().ne(delays));
}

#[test]
fn a_seed_repeats_its_schedule() {
    let policy = Policy::default();
    let seeded = |seed| {
        let mut waits = Vec::new();
        let _ = retry(&policy, || Err::<(), _>(())).seed(seed).sleep(|it| waits.push(it)).run();
        waits
    };
    assert_eq!(seeded(7), policy.delays_with(Randomness::seeded(7)).collect::<Vec<_>>());
    assert_ne!(seeded(7), seeded(8));
}

/// Users record seeded schedules in their own tests, so a change of generator must be noticed.
#[test]
fn a_seed_gives_the_same_schedule_in_every_build() {
    let waits = Policy::default().delays_with(Randomness::seeded(7));
    assert_eq!(
        waits.map(|wait| wait.as_nanos()).collect::<Vec<_>>(),
        [67_211_585, 185_441_964, 386_281_476]
    );
}
