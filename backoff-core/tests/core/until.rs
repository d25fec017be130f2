//! Retrying on a value.

use backoff_core::testing::Scope;
use backoff_core::{Reason, retry};

use crate::harness::{Fault, Told, not_ready, outage, policy, run, secs};

#[test]
fn a_refused_value_is_a_failed_attempt_that_no_hook_hears_of() {
    let outcome = run("linear(base = 1s), max = 9", |n| if n < 3 { not_ready(n) } else { Ok(n) });
    assert_eq!((outcome.result, outcome.told), (Ok(3), Told::default()));
    assert_eq!(outcome.waits, [1, 2].map(secs));
}

#[test]
fn when_the_policy_stops_the_last_value_is_returned() {
    for (text, calls) in [
        ("max = 2", 3),
        ("max = 9, budget(burst = 1, per_second = 0)", 2),
        ("fixed(delay = 1m), max = 9, deadline = 150s", 3),
        ("max = 9, hold = 1m", 1),
    ] {
        let outcome = run(text, not_ready);
        assert_eq!((outcome.result, outcome.told), (not_ready(calls), Told::default()), "{text}");
    }
}

#[test]
fn values_and_errors_share_one_count() {
    let outcome =
        run("linear(base = 1s), max = 3", |n| if n % 2 == 1 { not_ready(n) } else { outage(n) });
    assert_eq!(outcome.waits, [1, 2, 3].map(secs));
    assert_eq!(outcome.told.failures, [2, 4].map(|n| (Fault::Busy(n), n, None)));
    assert_eq!((outcome.result, outcome.told.reason), (outage(4), Some(Reason::RetriesExhausted)));
}

#[test]
fn given_twice_both_must_hold() {
    let mut numbers = 1..;
    let call = retry(policy("max = 9"), || numbers.next().ok_or(()));
    assert_eq!(Scope::new().run(|| call.until(|n| n % 2 == 0).until(|n| n % 3 == 0).run()), Ok(6));
}
