//! The text form of a policy, and the `Retry-After` header.

#![no_main]

use std::time::{Duration, UNIX_EPOCH};

use backoff_core::machine::{Randomness, State};
use backoff_core::{Policy, parse_retry_after};
use backoff_fuzz::{check_decisions, check_round_trip, split};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, choices) = split(input);
    check_header(text);
    match String::from_utf8_lossy(text).parse::<Policy>() {
        Ok(policy) => {
            check_round_trip(&policy);
            check_delays(&policy);
            check_decisions(&policy, State::new(), choices).unwrap();
        }
        Err(error) => {
            let message = error.to_string();
            assert!(!message.is_empty());
            assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
        }
    }
});

fn check_delays(policy: &Policy) {
    let delays = |randomness| policy.delays_with(randomness).take(20);
    let cap = policy.cap().filter(|_| policy.hold().is_none()).unwrap_or(Duration::MAX);
    let bounds = delays(Randomness::shortest()).zip(delays(Randomness::longest()));
    for (wait, (shortest, longest)) in delays(Randomness::seeded(1)).zip(bounds) {
        assert!(shortest <= wait && wait <= longest && longest <= cap, "{policy}");
    }
}

/// A later clock never makes a hint longer, nor takes one away. No hint is over a year.
fn check_header(value: &[u8]) {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    // The first is in 1994, the year of the seeds' dates.
    let [early, late] = [24, 70].map(|years| parse_retry_after(value, UNIX_EPOCH + YEAR * years));
    assert!(early.is_none_or(|early| late.is_some_and(|late| late <= early)));
    assert!(early.max(late).is_none_or(|hint| hint <= YEAR));
}
