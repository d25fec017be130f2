//! A breaker that cannot work as meant.

use backoff_config::__private::WarningName;
use backoff_core::__private::cli::Key;
use backoff_core::{Breaker, Policy};

use super::risk::Risk;
use crate::outlook::{AtBreaker, Outlook};
use crate::output::count;
use crate::output::time::Time;

/// With one attempt in ten failing, fewer than this fail in a row every ten thousand calls or sooner.
const ENOUGH_FAILURES: u32 = 5;

pub(super) fn risks(policy: &Policy, outlook: &Outlook) -> Vec<Risk> {
    let Some(breaker) = policy.breaker() else { return Vec::new() };
    [touchy(breaker), short_wait(policy, outlook, breaker), wait_past_deadline(policy, breaker)]
        .into_iter()
        .flatten()
        .collect()
}

fn touchy(breaker: Breaker) -> Option<Risk> {
    (breaker.after() < ENOUGH_FAILURES).then(|| Risk {
        name: WarningName::TouchyBreaker,
        claim: format!(
            "has a breaker that opens after {}",
            count(breaker.after().into(), "failure")
        ),
        reason: "so few happen by chance, and then every call waits for a destination that is up",
        advice: format!("raise `after`, whose default is {}", Breaker::default().after()),
        causes: &[Key::Breaker],
    })
}

fn short_wait(policy: &Policy, outlook: &Outlook, breaker: Breaker) -> Option<Risk> {
    let (wait, probe) = (AtBreaker::of(policy, outlook)?.wait_max?, Time::from(breaker.probe()));
    let fails_fast = breaker.wait().is_some_and(|wait| wait.is_zero());
    (!fails_fast && wait < probe).then(|| Risk {
        name: WarningName::ShortBreakerWait,
        claim: format!("waits at its breaker for {wait} at most, but probes every {probe}"),
        reason: "most calls stop waiting before the next probe, so the breaker only delays them",
        advice: r#"lengthen `wait` and any `deadline`, shorten `probe`, or write `wait = "0s"` to fail fast"#.into(),
        causes: &[Key::Breaker, Key::Deadline, Key::Max, Key::Strategy],
    })
}

fn wait_past_deadline(policy: &Policy, breaker: Breaker) -> Option<Risk> {
    let (wait, deadline) = (Time::from(breaker.wait()?), Time::from(policy.deadline()?));
    (wait > deadline).then(|| Risk {
        name: WarningName::UnreachableSetting,
        claim: format!("has a breaker with a wait of {wait}, but a deadline of {deadline}"),
        reason: "no call waits in line past its deadline",
        advice: "lengthen the `deadline`, or shorten `wait`".into(),
        causes: &[Key::Breaker, Key::Deadline],
    })
}
