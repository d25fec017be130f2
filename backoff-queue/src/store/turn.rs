//! What a worker asks of its store, and what it is told.

use std::sync::Arc;
use std::time::Duration;

use crate::Reason;

/// A probe is a job that has not failed yet, if there is one among this many of its key's due jobs:
/// the newest, or those from some place among the oldest [`PROBE_REACH`]. The store's clock decides the
/// place and which come first, so no run of bad jobs hides the good ones. Otherwise it is the oldest.
pub(super) const PROBE_CHOICE: u32 = 100;
pub(super) const PROBE_REACH: u32 = 10_000;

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

/// Writes to breakers, settles jobs, and claims others.
///
/// The keys that have due jobs are served in turn, with an equal share each, and the jobs with no
/// key count as one more. Nothing is claimed from a key that is paused, and only a probe from one
/// whose breaker is open. Once a key has no jobs, nothing is kept for it but a pause.
#[derive(Debug)]
pub(crate) struct Turn {
    pub(crate) breakers: Vec<BreakerWrite>,
    pub(crate) settlements: Vec<Settlement>,
    pub(crate) quota: Quota,
    /// It claims no job of a key that has this many under leases, with any worker.
    pub(crate) per_key: u32,
    /// Whether to fail on format 1, before doing anything.
    pub(crate) needs_format_2: bool,
    /// The token and the length of the leases that it takes.
    pub(crate) token: i64,
    pub(crate) span: Duration,
    /// Whether to count a loss against a job that it claims because its lease has ended.
    pub(crate) counts_losses: bool,
}

impl Turn {
    /// How many keys the first round of the claim visits. Usually that is one for each job. But
    /// a turn that both settles and claims many is waiting mostly for the store, and up to four jobs
    /// of one key cost that little more than one.
    pub(crate) fn first_round(&self) -> usize {
        self.quota.jobs / (self.quota.jobs.min(self.settlements.len()) / 32).clamp(1, 4)
    }
}

/// Replaces a breaker's state, if it is still the one `expected`. A store does not read a state,
/// except that an empty one is not kept. Format 1 keeps none at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BreakerWrite {
    pub(crate) key: Option<Arc<str>>,
    pub(crate) expected: Vec<u8>,
    pub(crate) state: String,
    /// If the new state is open.
    pub(crate) probing: Option<Probing>,
}

/// When the next probe of an open breaker may go, counted from the last one or from the opening.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Probing {
    /// If the last probe has ended.
    pub(crate) gap: Duration,
    /// If it is still running, and so is taken to hang.
    pub(crate) patience: Duration,
}

impl BreakerWrite {
    /// About what it takes to send.
    pub(crate) fn bytes(&self) -> usize {
        self.key.as_deref().map_or(0, str::len) + self.expected.len() + self.state.len() + 48
    }
}

/// A write that found another state than it expected, and did nothing.
#[derive(Debug)]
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

#[derive(Debug, Default)]
pub(crate) struct Worked {
    /// The indexes, in order, of the settlements whose leases were stale.
    pub(crate) stale: Vec<usize>,
    /// In order.
    pub(crate) conflicts: Vec<Conflict>,
    pub(crate) claimed: Vec<Claimed>,
    /// How many of those had been claimed before, under a lease that ran out.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code))]
    pub(crate) lost_leases: u64,
    /// For how long each had been due. A store need say so only with the `metrics` feature.
    #[cfg_attr(not(feature = "metrics"), allow(dead_code))]
    pub(crate) lateness: Vec<Duration>,
    /// Whether jobs are due that this worker may not take until one of its own has ended.
    pub(crate) blocked: bool,
    /// The store's clock.
    pub(crate) now: Duration,
    /// The time until a job may next be claimed; `None` if none is waiting or running.
    pub(crate) next_in: Option<Duration>,
    pub(crate) is_format_1: bool,
}

#[derive(Debug)]
pub(crate) struct Claimed {
    pub(crate) id: Arc<str>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) payload: Vec<u8>,
    pub(crate) state: Option<Vec<u8>>,
    pub(crate) standing: Standing,
    /// The state of its key's breaker, if that is open and this is its probe.
    pub(crate) probes: Option<Vec<u8>>,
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
