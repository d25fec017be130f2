//! What the calls or messages to one destination have learnt of it. It does no I/O.
//!
//! A [`Destination`] is told the time and the [`Evidence`] of each attempt, and answers with an
//! [`Allowance`]. Whoever holds the attempts back enforces that, and knows no rule behind it: a `Line`
//! in a process, and a store across the queue's workers.
//!
//! The breaker has one law. It loses nothing that would have succeeded without it, and holds up a
//! healthy destination by a few probes at most. `tests/breakers/law.rs` holds the rules to that.

mod circuit;
mod pace;
mod stored;

use std::time::Duration;

use self::circuit::Circuit;
use self::pace::Pace;
use crate::policy::Breaker;

/// The default is a destination that has never failed.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    circuit: Circuit,
    /// From the first closing until the calls that waited have all been let through.
    pace: Option<Box<Pace>>,
}

/// What may be sent to a destination. The default sets no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// No attempt begins before this time.
    pub not_before: Duration,
    /// The least time from the start of one attempt that has waited to the start of the next.
    pub spacing: Duration,
    /// The most attempts that may be running.
    pub at_once: Option<u32>,
    /// If only probes may go.
    pub probing: Option<Probing>,
}

/// How probes differ from other attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probing {
    /// The spacing for a stored message that has been tried before. It can wait for days, so its
    /// probes slow down as an outage goes on.
    pub slowed_spacing: Duration,
    /// A probe that has run for this long is taken to hang, and no longer counts as running.
    pub lease: Duration,
}

/// What one attempt has shown.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// An attempt that began before the breaker last opened or closed speaks of an earlier time.
    pub(crate) began: Duration,
    /// The policy's settings as the attempt ended.
    pub(crate) breaker: Option<Breaker>,
    pub(crate) sign: Sign,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Sign {
    /// The destination has answered.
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

/// What a destination makes of one attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Witnessed {
    /// If the attempt has opened or closed the breaker.
    pub change: Option<Change>,
    /// Whether the failure is put down to an outage, and so spends no attempt.
    pub is_spared: bool,
}

/// A breaker has opened or closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Change {
    Opened { failures: u32 },
    Closed { open_for: Duration },
}

impl Destination {
    /// Takes in the outcome of one attempt.
    pub fn witness(&mut self, evidence: &Evidence, now: Duration) -> Witnessed {
        let Evidence { began, breaker, sign } = *evidence;
        let change = match (sign, breaker) {
            _ if began < self.circuit.changed_at() => None,
            (Sign::Down(failed), Some(breaker)) => {
                self.pace.iter_mut().for_each(|pace| pace.failed(now));
                self.circuit.down(failed, breaker, now)
            }
            // Under a policy that has lost its breaker, any outcome closes it.
            _ => {
                self.pace.iter_mut().for_each(|pace| pace.succeeded(now));
                self.circuit.up(now)
            }
        };
        let is_spared = matches!(sign, Sign::Down(failed) if self.circuit.spares(failed, now));
        Witnessed { change, is_spared }
    }

    /// `last_start` is when the latest probe began or, before the first, when the breaker opened.
    pub fn allowance(&self, breaker: Breaker, last_start: Duration) -> Allowance {
        self.circuit.allowance(breaker, last_start).unwrap_or_else(|| Allowance {
            spacing: self.pace.as_deref().map_or(Duration::ZERO, Pace::spacing),
            ..Allowance::default()
        })
    }

    /// Whether only probes may go.
    pub fn is_open(&self) -> bool {
        self.circuit.is_open()
    }

    /// When its breaker last opened or closed.
    pub fn changed_at(&self) -> Duration {
        self.circuit.changed_at()
    }

    /// Begins to pace a backlog, which so many calls have joined in so long.
    pub(crate) fn begin_draining(&mut self, joined: u64, grew_for: Duration, now: Duration) {
        self.pace = Some(Box::new(Pace::new(joined, grew_for, self.pace.as_deref(), now)));
    }

    pub(crate) fn end_draining(&mut self) {
        self.pace = None;
    }

    /// Whether it is as good as one that has never failed.
    pub(crate) fn has_nothing_to_remember(&self, now: Duration) -> bool {
        self.pace.is_none() && self.circuit.has_nothing_to_remember(now)
    }
}

impl Evidence {
    /// The settings that it was taken under.
    pub fn breaker(&self) -> Option<Breaker> {
        self.breaker
    }

    /// Whether the destination has answered.
    pub fn is_up(&self) -> bool {
        matches!(self.sign, Sign::Up)
    }
}

#[cfg(test)]
mod tests;
