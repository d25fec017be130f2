//! What is valid in a policy, but likely to hurt.

use std::time::Duration;

use backoff_config::__private::WarningName;
use backoff_core::__private::cli::{Key, irregular_retries, without};
use backoff_core::Policy;

use super::risk::Risk;
use super::subject::Subject;
use super::{breaker, unreached};
use crate::outlook::{self, AtBreaker, Outlook};
use crate::output::retries;
use crate::output::time::Time;

/// A hold is meant to be lifted, so a policy is judged as it will be then.
pub(super) fn of(subject: Subject<'_>) -> Vec<Risk> {
    let policy = &without(&subject.explained.policy, &[Key::Hold]);
    let outlook = Outlook::of(policy);
    let risks = [
        no_jitter(policy),
        endless(policy),
        unreachable_retries(policy, &outlook),
        low_cap(policy),
        long_worst_case(policy, &outlook),
        long_timeout(policy),
        zero_waits(policy),
        turn_past_deadline(policy),
    ];
    risks
        .into_iter()
        .flatten()
        .chain(unreached::of(subject, policy, &outlook))
        .chain(breaker::risks(policy, &outlook))
        .collect()
}

fn no_jitter(policy: &Policy) -> Option<Risk> {
    (!policy.is_jittered() && policy.max() != Some(0)).then(|| Risk {
        name: WarningName::NoJitter,
        claim: "has no jitter".into(),
        reason: "clients that fail together retry together, and collide again",
        advice: "write `jitter = true`".into(),
        causes: &[Key::Jitter, Key::Strategy],
    })
}

fn endless(policy: &Policy) -> Option<Risk> {
    let bounded =
        policy.max().is_some() || policy.deadline().is_some() || policy.budget().is_some();
    // A loop that reconnects is meant to have no end, and an outage adds no more of them.
    let reconnects = policy.reset_after().is_some();
    (!bounded && !reconnects).then(|| Risk {
        name: WarningName::UnlimitedRetries,
        claim: "has unlimited retries, with no deadline or budget".into(),
        reason: "in an outage no call ever ends, so the load grows for as long as it lasts",
        advice: "add a `deadline` or a `budget`, or give `max` a number".into(),
        causes: &[Key::Max, Key::Deadline, Key::Budget],
    })
}

fn unreachable_retries(policy: &Policy, outlook: &Outlook) -> Option<Risk> {
    let (most, deadline) = (outlook.retries_max?, Time::from(policy.deadline()?));
    // Unlimited retries are meant to end at the deadline, but not before the first.
    let (wanted, allowed) = match policy.max() {
        Some(max) => (max.into(), retries(max.into())),
        None => (1, "unlimited retries".into()),
    };
    (most < wanted).then(|| Risk {
        name: WarningName::UnreachableRetries,
        claim: format!("allows {allowed}, but its deadline of {deadline} leaves room for {most}"),
        reason: "the rest are unreachable, even with the shortest waits and attempts that take no time",
        advice: "lengthen the `deadline`, shorten the waits, or lower `max`".into(),
        causes: &[Key::Deadline, Key::Max, Key::Strategy, Key::Cap, Key::Jitter],
    })
}

fn low_cap(policy: &Policy) -> Option<Risk> {
    let (cap, base) = (Time::from(policy.cap()?), outlook::base(policy));
    (cap < base && policy.max() != Some(0)).then(|| Risk {
        name: WarningName::LowCap,
        claim: format!("has a cap of {cap}, below its first wait of {base}"),
        reason: "the cap cuts even the first wait short, so the strategy does not apply as written",
        advice: format!("raise `cap` above {base}, or start from a shorter wait"),
        causes: &[Key::Cap, Key::Strategy],
    })
}

fn long_worst_case(policy: &Policy, outlook: &Outlook) -> Option<Risk> {
    // Together these say how long an outage the work is meant to outlast.
    if policy.breaker().is_some() && policy.deadline().is_some() {
        return None;
    }
    // With no limit on retries, the attempts take whatever time the waits leave.
    let deadline = policy.deadline().filter(|_| policy.max().is_none()).map(Time::from);
    let worst = outlook.elapsed_max.or(outlook.total_max.max(deadline))?;
    let in_line =
        AtBreaker::of(policy, outlook).and_then(|at| Some(at.total_max?.0 - outlook.total_max?.0));
    let worst = Time(worst.0.saturating_add(in_line.filter(|_| deadline.is_none()).unwrap_or(0)));
    (worst > Time::HOUR).then(|| Risk {
        name: WarningName::LongWorstCase,
        claim: format!(
            "has a worst case of {worst}{}, which is more than an hour",
            if outlook.elapsed_max.is_some() { " with its timeouts" } else { "" },
        ),
        reason: "a caller is kept waiting, and the failure stays hidden, for all that time",
        advice: "lower `max` or `cap`, or set a shorter `deadline`".into(),
        causes: match policy.deadline().is_some_and(|it| worst >= it.into()) {
            true => &[Key::Deadline, Key::Timeout],
            false => &[
                Key::Max,
                Key::Strategy,
                Key::Cap,
                Key::Timeout,
                Key::Deadline,
                Key::Jitter,
                Key::Breaker,
            ],
        },
    })
}

fn long_timeout(policy: &Policy) -> Option<Risk> {
    let (timeout, deadline) = (Time::from(policy.timeout()?), Time::from(policy.deadline()?));
    (timeout > deadline && policy.max() != Some(0)).then(|| Risk {
        name: WarningName::LongTimeout,
        claim: format!("has a timeout of {timeout}, longer than its deadline of {deadline}"),
        reason: "a deadline ends no attempt, so one that hangs runs past it, and is never retried",
        advice: "shorten the `timeout`, or lengthen the `deadline`".into(),
        causes: &[Key::Timeout, Key::Deadline],
    })
}

fn turn_past_deadline(policy: &Policy) -> Option<Risk> {
    let throttle = policy.throttle().filter(|it| it.burst() == 1 && policy.max() != Some(0))?;
    let (count, period) = throttle.rate()?;
    let (gap, deadline) = (Time::from(period / count), Time::from(policy.deadline()?));
    (gap > deadline).then(|| Risk {
        name: WarningName::UnreachableRetries,
        claim: format!("has a turn at its throttle every {gap}, but a deadline of {deadline}"),
        reason: "a retry takes a turn too, so none can come in time",
        advice: "lengthen the `deadline`, or give the throttle a `burst`".into(),
        causes: &[Key::Throttle, Key::Deadline],
    })
}

fn zero_waits(policy: &Policy) -> Option<Risk> {
    /// Fewer are a quick spin on a lock, and so is a shorter time.
    const MANY: usize = 50;
    const LONG: Duration = Duration::from_secs(1);

    let is_held_down =
        policy.budget().is_some() || policy.throttle().is_some_and(|it| it.rate().is_some());
    if is_held_down || policy.deadline().is_some_and(|deadline| deadline < LONG) {
        return None;
    }
    // After its irregular part no strategy's waits get shorter, so a wait there ends the search.
    let irregular = irregular_retries(policy) as usize;
    let mut zeros = 0;
    for (index, wait) in outlook::waits(policy).take(irregular + MANY).enumerate() {
        match wait.max.0 {
            0 => zeros += 1,
            _ if index < irregular => zeros = 0,
            _ => return None,
        }
    }
    (zeros >= MANY).then(|| Risk {
        name: WarningName::ZeroWaits,
        claim: match (policy.max(), policy.deadline()) {
            (Some(max), _) => format!("makes {} with no wait", retries(max.into())),
            (None, Some(deadline)) => format!("retries with no wait for {}", Time::from(deadline)),
            (None, None) => "retries with no wait, and no end".into(),
        },
        reason: "the loop takes a whole processor, and sends as fast as the server can fail",
        advice: "start from a wait above zero, since neither growth nor jitter changes a zero"
            .into(),
        causes: match policy.cap() {
            Some(Duration::ZERO) => &[Key::Cap],
            _ => &[Key::Strategy, Key::Max],
        },
    })
}
