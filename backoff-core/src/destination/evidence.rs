//! What a destination is told of an attempt, and what it makes of that.

use std::time::Duration;

use crate::policy::{Breaker, Policy, Throttle};

/// The settings of a policy that a destination follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rules {
    pub breaker: Option<Breaker>,
    pub throttle: Option<Throttle>,
}

/// What one attempt has shown.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// An attempt that began before the breaker last opened or closed speaks of an earlier time.
    pub(crate) began: Duration,
    /// As they were when the attempt ended.
    pub(crate) rules: Rules,
    /// `None` if it shows neither.
    pub(crate) sign: Option<Sign>,
    pub(crate) load: Load,
}

/// Whether the destination is up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sign {
    /// It has answered.
    Up,
    Down(Failed),
}

/// The call or message whose attempt has found the destination down.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Failed {
    /// Tells it from the others.
    pub(crate) id: u32,
    /// Whether this attempt was a probe.
    pub(crate) is_probe: bool,
    /// The attempts that it has made, if it has no retry left and could wait for the breaker.
    pub(crate) last_of: Option<u32>,
    /// Whether others cannot be tried until it has ended, as in a Kafka partition.
    pub(crate) blocks_others: bool,
}

/// What an attempt has shown of the load that the destination takes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    /// Whether it was answered with "slow down".
    pub(crate) is_busy: bool,
    /// How long the destination has asked all attempts to stay away.
    pub(crate) pause: Duration,
    /// If it kept to a learned limit: how many were running as it began, with itself, or zero if
    /// they are not counted.
    pub(crate) crowd: Option<u32>,
    /// How many attempts of its call had failed before it.
    pub(crate) retries: u32,
}

/// What a destination makes of one attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Witnessed {
    /// What there is to report.
    pub changes: Changes,
    /// Whether the failure is put down to an outage, and so spends no attempt.
    pub is_spared: bool,
}

/// How a destination has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Changes {
    pub breaker: Option<BreakerChange>,
    pub throttle: Option<ThrottleChange>,
}

/// A breaker has opened or closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BreakerChange {
    Opened { failures: u32 },
    Closed { open_for: Duration },
}

/// A throttle has begun to learn a limit, or has forgotten it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ThrottleChange {
    Slowed,
    Freed { slowed_for: Duration },
}

impl Rules {
    pub(crate) fn of(policy: &Policy) -> Self {
        Self { breaker: policy.breaker, throttle: policy.throttle }
    }
}

impl Evidence {
    /// The settings that it was taken under.
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// Whether the destination has answered.
    pub fn is_up(&self) -> bool {
        matches!(self.sign, Some(Sign::Up))
    }
}

impl Load {
    /// That of a failure. Only a busy answer's `hint` pauses the destination.
    pub(crate) fn of_failure(is_busy: bool, hint: Option<Duration>, policy: &Policy) -> Self {
        Self { is_busy, ..Self::pausing(hint.filter(|_| is_busy).unwrap_or_default(), policy) }
    }

    /// The same, for the attempt with this number.
    pub(crate) fn of_attempt(self, attempt: u32) -> Self {
        Self { retries: attempt.saturating_sub(1), ..self }
    }

    /// That of a reply which says that nothing is left for so long.
    pub(crate) fn pausing(pause: Duration, policy: &Policy) -> Self {
        Self { pause: pause.min(policy.max_retry_after.unwrap_or(pause)), ..Self::default() }
    }
}
