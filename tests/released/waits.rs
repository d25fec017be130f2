//! Seeded waits, in nanoseconds, by every route that takes a seed.

use std::time::Duration;

use backoff_core::machine::{Bucket, Decision, Failure, Randomness, State};
use backoff_core::testing::Scope;
use backoff_core::{Policy, retry};
use backoff_macros::retry;

const STRATEGIES: [&str; 8] = [
    r#"fixed(delay = "2s")"#,
    r#"linear(base = "50ms", step = "7ms")"#,
    r#"exponential(base = "100ms")"#,
    r#"exponential(base = "333us", factor = 1.7)"#,
    r#"exponential(base = "1y", factor = 100)"#,
    r#"hybrid(base = "50ms"), cap = "400ms""#,
    r#"fibonacci(base = "1s")"#,
    r#"schedule(delays = ["1s", "1m", "1h"])"#,
];

const JITTERS: [&str; 7] = [
    "jitter = false",
    "jitter",
    r#"jitter = "full""#,
    r#"jitter = "equal""#,
    r#"jitter(spread = "12.5%")"#,
    r#"jitter(spread = "1s")"#,
    r#"jitter(add = "250%")"#,
];

const OTHERS: [&str; 5] = [
    "max = 12",
    r#"decorrelated(base = "10ms"), max = 12, cap = "1s""#,
    r#"fixed(delay = "1h"), max = 99, jitter, deadline = "5h""#,
    r#"fixed(delay = "1s"), max = 6, jitter, budget(ratio = "0%", per_second = 0, burst = 3)"#,
    r#"fixed(delay = "1s"), max = "unlimited", jitter, hold = "1h", deadline = "5h""#,
];

/// A line for each sequence.
pub(crate) fn lines() -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |route: &str, text: &str, waits: Vec<Duration>| {
        let nanos: Vec<_> = waits.iter().map(Duration::as_nanos).collect();
        lines.push(format!("{route} | {text} | {nanos:?}"));
    };
    for strategy in STRATEGIES {
        for (seed, jitter) in (u64::MAX - 6..=u64::MAX).zip(JITTERS) {
            let text = format!("{strategy}, {jitter}, max = 7");
            let policy: Policy = text.parse().unwrap();
            add("delays", &text, policy.delays_with(Randomness::seeded(seed)).collect());
        }
    }
    for text in OTHERS {
        let policy: Policy = text.parse().unwrap();
        add("closure", text, closure(&policy, None));
        add("closure with a hint", text, closure(&policy, Some(Duration::from_secs(3))));
        add("scope", text, scope(&policy));
        add("message", text, message(&policy));
    }
    lines
}

fn closure(policy: &Policy, hint: Option<Duration>) -> Vec<Duration> {
    let scope = Scope::new();
    let call = retry(policy, || Err::<(), _>(())).retry_after(|()| hint).seed(7);
    scope.run(|| call.run()).unwrap_err();
    scope.waits()
}

/// Calls that succeed and calls that fail, since a scope hands each of some calls its own seed.
fn scope(policy: &Policy) -> Vec<Duration> {
    #[retry(policy = "seeded", max = 0)]
    fn attribute(reply: Result<(), ()>) -> Result<(), ()> {
        reply
    }

    let scope = Scope::new().policy("seeded", policy.clone()).seed(7);
    for reply in [Ok(()), Err(()), Ok(()), Err(())] {
        assert_eq!(scope.run(|| attribute(reply)), reply);
        assert_eq!(scope.run(|| retry("seeded", || reply).run()), reply);
    }
    scope.waits()
}

fn message(policy: &Policy) -> Vec<Duration> {
    let (mut state, mut randomness, bucket) = (State::new(), Randomness::seeded(7), Bucket::new());
    let mut now = Duration::ZERO;
    let next = || {
        let failure = Failure::at(now).of_message().paying_from(&bucket, now);
        let Decision::Wait(wait) = state.decide(policy, failure, &mut randomness) else {
            return None;
        };
        now += wait;
        Some(wait)
    };
    std::iter::from_fn(next).take(12).collect()
}
