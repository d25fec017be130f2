//! What a policy does to a call that keeps failing. Every wait is the state machine's own answer.
//!
//! The call has a full budget, gets no hint from the server, and never meets `reset_after`.

mod walk;

use std::time::Duration;

use backoff_core::__private::cli::{Key, longest_in_line, without};
use backoff_core::Policy;
use backoff_core::machine::{Decision, Failure, Randomness, State};
use serde::Serialize;

use self::walk::walk;
use crate::output::time::Time;

/// The bounds of one call. `None` is no bound.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Outlook {
    /// The retries made if attempts take no time and each wait is its longest.
    pub(crate) retries_min: Option<u64>,
    /// The same if each wait is its shortest, when more fit before a deadline.
    pub(crate) retries_max: Option<u64>,
    /// The sum of the longest waits, held to the deadline.
    #[serde(rename = "total_max_ms")]
    pub(crate) total_max: Option<Time>,
    /// The waits and the attempts together, which only a `timeout` bounds.
    #[serde(rename = "elapsed_max_ms")]
    pub(crate) elapsed_max: Option<Time>,
}

/// The shortest and the longest that one wait can be.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) struct Wait {
    #[serde(rename = "min_ms")]
    pub(crate) min: Time,
    #[serde(rename = "max_ms")]
    pub(crate) max: Time,
}

/// What an open breaker adds to one call. `None` is no bound.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct AtBreaker {
    /// The longest in line, in all.
    #[serde(rename = "wait_max_ms")]
    pub(crate) wait_max: Option<Time>,
    /// That and the policy's own waits, held to the deadline.
    #[serde(rename = "total_max_ms")]
    pub(crate) total_max: Option<Time>,
}

impl AtBreaker {
    /// `outlook` is that of the same policy.
    pub(crate) fn of(policy: &Policy, outlook: &Outlook) -> Option<Self> {
        let in_line =
            Some(longest_in_line(policy)?).filter(|&wait| wait != Duration::MAX).map(Time::from);
        let total =
            in_line.zip(outlook.total_max).map(|(line, own)| Time(line.0.saturating_add(own.0)));
        let held =
            |time: Option<Time>| time.into_iter().chain(policy.deadline().map(Time::from)).min();
        Some(Self { wait_max: held(in_line), total_max: held(total) })
    }
}

impl Outlook {
    pub(crate) fn of(policy: &Policy) -> Self {
        let deadline = policy.deadline().map(|it| it.as_nanos());
        if deadline.is_none() && policy.max().is_none() {
            return Self {
                retries_min: None,
                retries_max: None,
                total_max: None,
                elapsed_max: None,
            };
        }
        let (free, limit) = (without(policy, &[Key::Deadline]), deadline.unwrap_or(u128::MAX));
        let longest = walk(&free, Randomness::longest(), limit);
        let most = match deadline {
            Some(_) => walk(&free, Randomness::shortest(), limit).retries,
            None => longest.retries,
        };
        // If shorter waits allow another retry, some waits in between end right at the deadline.
        let total = if most == longest.retries { longest.total } else { limit };
        let elapsed = policy.timeout().map(|it| it.as_nanos()).map(|timeout| {
            let attempts =
                most.map_or(u128::MAX, |it| it.saturating_add(1).saturating_mul(timeout));
            Time(total.saturating_add(attempts).min(limit.saturating_add(timeout)))
        });
        let count = |retries: Option<u128>| retries.map(|it| it.try_into().unwrap_or(u64::MAX));
        Self {
            retries_min: count(longest.retries),
            retries_max: count(most),
            total_max: Some(Time(total)),
            elapsed_max: elapsed,
        }
    }
}

/// The wait before each retry that can happen. It may be endless.
pub(crate) fn waits(policy: &Policy) -> impl Iterator<Item = Wait> {
    let longest = without(policy, &[Key::Deadline]).delays_with(Randomness::longest());
    let mut left = policy.deadline();
    policy.delays_with(Randomness::shortest()).zip(longest).map(move |(min, max)| {
        // A longer draw would stop the call, even after the shortest waits so far.
        let max = left.map_or(max, |left| max.min(left));
        left = left.map(|left| left.saturating_sub(min));
        Wait { min: min.into(), max: max.into() }
    })
}

/// The strategy's first wait, before any limit or jitter.
pub(crate) fn base(policy: &Policy) -> Time {
    let bare = without(policy, &[Key::Max, Key::Cap, Key::Jitter, Key::Deadline, Key::Hold]);
    bare.delays_with(Randomness::shortest()).next().unwrap_or_default().into()
}

/// What a failed message waits, if the policy is on hold.
pub(crate) fn held(policy: &Policy) -> Option<Wait> {
    policy.hold()?;
    let failure = Failure::at(Duration::ZERO).of_message();
    let wait = |mut randomness| match State::new().decide(policy, failure, &mut randomness) {
        Decision::Wait(wait) => Some(wait.into()),
        Decision::Stop(_) => None,
    };
    Some(Wait { min: wait(Randomness::shortest())?, max: wait(Randomness::longest())? })
}
