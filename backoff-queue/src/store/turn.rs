//! What a worker asks of its store, and what it is told.

use std::sync::Arc;
use std::time::Duration;

use super::Micros;
use crate::Reason;

/// One claim on one job. Once the job is claimed again, its token is stale.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lease {
    pub(crate) id: Arc<str>,
    pub(crate) token: i64,
}

impl Lease {
    /// About what it takes to send.
    pub(crate) fn bytes(&self) -> usize {
        self.id.len() + 32
    }
}

/// Writes to destinations, settles jobs, and claims others.
///
/// The keys that have due jobs are served in turn, with an equal share each, and the jobs with no
/// key count as one more. A key gives only what its pause, this worker's limits and its [`Allowance`] let through.
#[derive(Clone, Debug)]
pub(crate) struct Turn {
    /// Its number among its worker's turns, and that of the last whose answer came.
    pub(crate) number: u64,
    pub(crate) answered: u64,
    /// No key comes twice.
    pub(crate) destinations: Vec<DestinationWrite>,
    pub(crate) settlements: Vec<Settlement>,
    pub(crate) quota: Quota,
    /// It claims no job of a key that has this many under leases, with any worker.
    pub(crate) per_key: u32,
    pub(crate) throttle: Written,
    pub(crate) passes_dead_letters: bool,
    /// Whether it must be told that the queue is empty, by a [`Worked::next_in`] of `None`.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub(crate) until_empty: bool,
    /// The token and the length of the leases that it takes.
    pub(crate) token: i64,
    pub(crate) span: Duration,
    /// Whether to count a loss against a job whose lease it finds to have ended.
    pub(crate) counts_losses: bool,
}

/// The limits that are written in a worker's policy. They hold for each key, across all workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Written {
    pub(crate) spacing: Micros,
    pub(crate) burst: u32,
    pub(crate) at_once: u32,
}

impl Written {
    pub(crate) const NONE: Self = Self { spacing: 0, burst: 1, at_once: u32::MAX };
}

impl Turn {
    /// How many keys the first round of the claim visits. Usually that is one for each job. But
    /// a turn that both settles and claims many is waiting mostly for the store, and up to four jobs
    /// of one key cost that little more than one.
    pub(crate) fn first_round(&self) -> usize {
        self.quota.jobs / (self.quota.jobs.min(self.settlements.len()) / 32).clamp(1, 4)
    }
}

#[cfg(any(feature = "postgres", feature = "sqlite", test))]
impl Turn {
    /// Takes a turn that has `waited` for its lock. After half a lease that is an outage, in which nobody could renew.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(super) fn after_waiting<E>(
        &self,
        waited: Duration,
        work: impl FnOnce(&Self) -> Result<Worked, E>,
    ) -> Result<Worked, E> {
        match waited >= Duration::from_millis(500).max(self.span / 2) {
            true => Ok(Worked {
                was_stalled: true,
                ..work(&Self { counts_losses: false, ..self.clone() })?
            }),
            false => work(self),
        }
    }

    /// The most jobs of this key that it lets run at once.
    pub(super) fn limit_of(&self, key: &str) -> u32 {
        if key.is_empty() { self.throttle.at_once } else { self.limit_of_keys() }
    }

    pub(super) fn limit_of_keys(&self) -> u32 {
        self.throttle.at_once.min(self.per_key)
    }
}

/// Replaces a key's state, if it is still the one `expected`. A store does not read a state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DestinationWrite {
    pub(crate) key: Arc<str>,
    pub(crate) expected: Vec<u8>,
    pub(crate) state: String,
    pub(crate) allowance: Allowance,
}

/// What workers have learnt that a key may be sent. The default is anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Allowance {
    pub(crate) not_before: Micros,
    /// From one claim to the next. It is 0 unless the key is slowed.
    pub(crate) spacing: Micros,
    pub(crate) at_once: Option<u32>,
    /// If its breaker is open.
    pub(crate) probing: Option<Probing>,
}

/// When the next probe of an open breaker may go, counted from the last one or from the opening.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Probing {
    /// If the last probe has ended.
    pub(crate) gap: Micros,
    /// The same, for a job that has failed before.
    pub(crate) slowed_gap: Micros,
    /// If it is still running, and so is taken to hang.
    pub(crate) patience: Micros,
}

impl DestinationWrite {
    /// About what it takes to send.
    pub(crate) fn bytes(&self) -> usize {
        self.key.len() + self.expected.len() + self.state.len() + 96
    }
}

/// A write that found another state than it expected, and did nothing.
#[derive(Debug, PartialEq)]
pub(crate) struct Conflict {
    pub(crate) index: usize,
    pub(crate) state: Vec<u8>,
}

/// Ends a lease. If that is stale, its loss may have been counted against the job, but its worker
/// has just shown itself to be alive. So the store takes one off the count, and does nothing else.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Settlement {
    pub(crate) lease: Lease,
    pub(crate) action: Action,
}

impl Settlement {
    /// About what it takes to send.
    pub(crate) fn bytes(&self) -> usize {
        match &self.action {
            Action::Done | Action::Keep { .. } | Action::HandBack => self.lease.bytes(),
            Action::Retry { state: text, failure, .. }
            | Action::Bury { error: text, failure, .. } => {
                self.lease.bytes() + text.len() + failure.len()
            }
        }
    }
}

/// A `failure` is a line for the job's history, to which the store adds the time. It keeps five.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Done,
    /// Done, and to stay visible for this long.
    Keep {
        attempts: u32,
        keep: Duration,
    },
    Retry {
        wait: Duration,
        state: String,
        failure: String,
    },
    /// Makes the job due at once, as it was before the claim.
    HandBack,
    Bury {
        attempts: u32,
        reason: Reason,
        error: String,
        failure: String,
    },
}

/// What a turn may claim. It also ends at `CLAIM_BYTES`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quota {
    pub(crate) jobs: usize,
    /// How many of those may be [`Standing::Suspect`]. It looks past any others.
    pub(crate) suspects: usize,
    /// Whether the worker runs nothing, and so may take a job that is [`Standing::Isolated`].
    pub(crate) idle: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Worked {
    /// The indexes, in order, of the settlements whose leases were stale.
    pub(crate) stale: Vec<usize>,
    /// In order.
    pub(crate) conflicts: Vec<Conflict>,
    pub(crate) claimed: Vec<Claimed>,
    /// How many leases it found to have run out.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code))]
    pub(crate) lost_leases: u64,
    /// For how long each claimed job had been due. A store need say so only with the `metrics` feature.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code))]
    pub(crate) lateness: Vec<Duration>,
    /// Whether jobs are due that this worker may not take until one of its own has ended.
    pub(crate) blocked: bool,
    /// The store's clock.
    pub(crate) now: Duration,
    /// The time until a job may next be claimed; `None` if none is in line or running.
    pub(crate) next_in: Option<Duration>,
    /// Whether the store was locked for so long that leases may have ended through no fault of their jobs.
    pub(crate) was_stalled: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Claimed {
    pub(crate) id: Arc<str>,
    /// Empty for none.
    pub(crate) key: Arc<str>,
    pub(crate) payload: Vec<u8>,
    pub(crate) state: Option<Vec<u8>>,
    pub(crate) standing: Standing,
    /// Its key's state, unless that is empty.
    pub(crate) destination: Option<Arc<[u8]>>,
    pub(crate) is_probe: bool,
    /// If it kept to a learned limit: how many of its key's jobs were then running, with itself.
    pub(crate) crowd: Option<u32>,
    /// For how long its queue or its key has been paused, in all. Its deadline is on a clock that is behind by that.
    pub(crate) paused_for: Duration,
}

/// Makes leases last at least `span` from now. One that has run out is renewed too, unless its job
/// has been claimed again.
#[derive(Debug)]
pub(crate) struct Renewal {
    pub(crate) leases: Vec<Lease>,
    pub(crate) span: Duration,
}

/// How likely a job is to be what kills its workers, by the leases that it has lost since its last
/// finished attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Trusted,
    /// It runs beside only a few other suspects, so that a further loss falls on few.
    Suspect,
    /// It runs alone, so that a further loss is its own. Nothing behind it is claimed before it is.
    Isolated,
    /// It is to be a dead letter.
    Condemned,
}

impl Standing {
    /// The losses at which a job becomes suspect, isolated and condemned.
    pub(crate) const LOSSES: [u32; 3] = [2, 3, 4];

    pub(crate) fn after(losses: u32) -> Self {
        match Self::LOSSES.map(|threshold| losses >= threshold) {
            [_, _, true] => Self::Condemned,
            [_, true, _] => Self::Isolated,
            [true, _, _] => Self::Suspect,
            _ => Self::Trusted,
        }
    }
}
