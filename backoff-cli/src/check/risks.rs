//! What is valid in a policy, but likely to hurt.

use backoff_core::__private::cli::{Key, without};
use backoff_core::Policy;

use crate::outlook::{self, Outlook};
use crate::output::retries;
use crate::output::time::Time;

pub(super) struct Risk {
    pub(super) kind: Kind,
    /// Follows "the policy `db`".
    pub(super) claim: String,
    pub(super) reason: &'static str,
    pub(super) advice: String,
    /// The settings that cause it, the likeliest first.
    pub(super) causes: &'static [Key],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    NoJitter,
    Endless,
    UnreachableRetries,
    LowCap,
    LongWorstCase,
}

/// A hold is meant to be lifted, so a policy is judged as it will be then.
pub(super) fn of(policy: &Policy) -> Vec<Risk> {
    let policy = &without(policy, &[Key::Hold]);
    let outlook = Outlook::of(policy);
    let risks = [
        no_jitter(policy),
        endless(policy),
        unreachable_retries(policy, &outlook),
        low_cap(policy),
        long_worst_case(policy, &outlook),
    ];
    risks.into_iter().flatten().collect()
}

fn no_jitter(policy: &Policy) -> Option<Risk> {
    (!policy.is_jittered() && policy.max() != Some(0)).then(|| Risk {
        kind: Kind::NoJitter,
        claim: "has no jitter".into(),
        reason: "clients that fail together retry together, and collide again",
        advice: "write `jitter = true`".into(),
        causes: &[Key::Jitter, Key::Strategy],
    })
}

fn endless(policy: &Policy) -> Option<Risk> {
    let bounded =
        policy.max().is_some() || policy.deadline().is_some() || policy.budget().is_some();
    (!bounded).then(|| Risk {
        kind: Kind::Endless,
        claim: "has unlimited retries, with no deadline or budget".into(),
        reason: "in an outage no call ever ends, so the load grows for as long as it lasts",
        advice: "add a `deadline` or a `budget`, or give `max` a number".into(),
        causes: &[Key::Max, Key::Deadline, Key::Budget],
    })
}

fn unreachable_retries(policy: &Policy, outlook: &Outlook) -> Option<Risk> {
    let (max, most) = (u64::from(policy.max()?), outlook.retries_max?);
    let deadline = Time::from(policy.deadline()?);
    (most < max).then(|| Risk {
        kind: Kind::UnreachableRetries,
        claim: format!(
            "allows {}, but its deadline of {deadline} leaves room for {most}",
            retries(max),
        ),
        reason: "the rest are unreachable, even with the shortest waits and attempts that take no time",
        advice: "lengthen the `deadline`, shorten the waits, or lower `max`".into(),
        causes: &[Key::Deadline, Key::Max, Key::Strategy, Key::Cap, Key::Jitter],
    })
}

fn low_cap(policy: &Policy) -> Option<Risk> {
    let (cap, base) = (Time::from(policy.cap()?), outlook::base(policy));
    (cap < base && policy.max() != Some(0)).then(|| Risk {
        kind: Kind::LowCap,
        claim: format!("has a cap of {cap}, below its first wait of {base}"),
        reason: "the cap cuts even the first wait short, so the strategy does not apply as written",
        advice: format!("raise `cap` above {base}, or start from a shorter wait"),
        causes: &[Key::Cap, Key::Strategy],
    })
}

fn long_worst_case(policy: &Policy, outlook: &Outlook) -> Option<Risk> {
    // With no limit on retries, the attempts take whatever time the waits leave.
    let deadline = policy.deadline().filter(|_| policy.max().is_none()).map(Time::from);
    let worst = outlook.elapsed_max.or(outlook.total_max.max(deadline))?;
    (worst > Time::HOUR).then(|| Risk {
        kind: Kind::LongWorstCase,
        claim: format!(
            "has a worst case of {worst}{}, which is more than an hour",
            if outlook.elapsed_max.is_some() { " with its timeouts" } else { "" },
        ),
        reason: "a caller is kept waiting, and the failure stays hidden, for all that time",
        advice: "lower `max` or `cap`, or set a shorter `deadline`".into(),
        causes: match policy.deadline().is_some_and(|it| worst >= it.into()) {
            true => &[Key::Deadline, Key::Timeout],
            false => &[Key::Max, Key::Strategy, Key::Cap, Key::Timeout, Key::Deadline, Key::Jitter],
        },
    })
}
