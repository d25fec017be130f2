//! What the engine keeps in a store's tables. Times are microseconds from 1970, by the store's clock.

use std::sync::Arc;

use crate::KeyStats;
use crate::store::{Allowance, Micros};

/// A job, without its payload, its retry state or its history.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JobRow {
    /// The store's own name for the row. It is 0 until that is inserted.
    pub(crate) handle: i64,
    /// Empty if what is stored is not text.
    pub(crate) id: Arc<str>,
    /// Empty for no key.
    pub(crate) key: Arc<str>,
    pub(crate) stage: Stage,
    /// That of its last claim, until that is settled. So a job whose lease has run out still has it.
    pub(crate) token: Option<i64>,
    /// The leases that it has lost since its last finished attempt.
    pub(crate) losses: u32,
    /// Whether it has a retry state.
    pub(crate) has_failed: bool,
    /// It is not known for the oldest stored jobs.
    pub(crate) pushed_at: Option<Micros>,
    pub(crate) order: Option<Order>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Waiting { due: Micros },
    Running { until: Micros },
    Dead { at: Micros },
    Done { until: Micros },
}

/// A job's place in the *sequence* of those that are ordered by one value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Order {
    pub(crate) value: Arc<str>,
    /// The lowest is the head. A head that has been claimed negates it to stay so, if an earlier job comes back.
    pub(crate) place: i64,
    pub(crate) rank: Rank,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rank {
    Head,
    /// It is held up, and in no line.
    Behind,
    /// It has left the sequence: it is done, or is a dead letter that others were let past.
    Passed,
}

impl Rank {
    /// By the number in a table's column `rank`.
    const STORED: [Self; 3] = [Self::Head, Self::Behind, Self::Passed];

    pub(crate) fn from_stored(number: i64) -> Self {
        *Self::STORED.get(number as usize).unwrap_or(&Self::Head)
    }
}

impl JobRow {
    /// It is 0 for a job with no order.
    pub(crate) fn stored_rank(&self) -> i64 {
        Rank::STORED.iter().position(|&rank| Some(rank) == self.rank()).unwrap_or(0) as i64
    }

    pub(crate) fn is_dead(&self) -> bool {
        matches!(self.stage, Stage::Dead { .. })
    }

    pub(crate) fn rank(&self) -> Option<Rank> {
        self.order.as_ref().map(|order| order.rank)
    }

    /// When it is due, if it is in its key's *line*: the jobs that a claim may take.
    pub(crate) fn due_in_line(&self) -> Option<Micros> {
        match self.stage {
            Stage::Waiting { due } if self.rank() != Some(Rank::Behind) => Some(due),
            _ => None,
        }
    }
}

/// What is kept for a key. One that [is blank](Self::is_blank) is not stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KeyRow {
    pub(crate) key: Arc<str>,
    /// No later than it can be served. It has none while its line is empty, or it is paused or full.
    pub(crate) turn_at: Option<Micros>,
    /// If it waits for one of its jobs to end. A worker whose limit is above this need not.
    pub(crate) filled: Option<u32>,
    /// The written spacing that has put its turn far off. A worker with a shorter one need not wait.
    pub(crate) spaced_by: Option<Micros>,
    pub(crate) memory: Memory,
    /// When the memory is forgotten, if the key then has no jobs and is not paused.
    pub(crate) review_at: Option<Micros>,
}

/// What may outlive a key's last job.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Memory {
    pub(crate) pause: Pause,
    /// Its destination's text, which only workers read, and what that allows.
    pub(crate) state: Vec<u8>,
    pub(crate) allowance: Allowance,
    /// While its breaker is open: when that opened or was last probed, and with which job.
    pub(crate) probed_at: Micros,
    pub(crate) probe: Option<Arc<str>>,
    pub(crate) pace: Option<Pace>,
}

/// So many turns had been taken ahead of their time, at the last claim. Each is paid for by one spacing,
/// whatever that is by then.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pace {
    pub(crate) at: Micros,
    pub(crate) owed: f64,
}

/// The pauses of a queue, or of a key. A key's are timed on a clock that stops in its queue's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Pause {
    pub(crate) since: Option<Micros>,
    /// The length of those that are over.
    pub(crate) total: Micros,
}

impl KeyRow {
    pub(crate) fn blank(key: Arc<str>) -> Self {
        Self { key, ..Self::default() }
    }

    pub(crate) fn is_blank(&self) -> bool {
        (self.turn_at, self.filled, self.spaced_by) == (None, None, None)
            && self.memory == Memory::default()
    }

    /// With its counts of waiting, due, running and held-up jobs, and the end of its probe's lease if that is running.
    pub(crate) fn stats(&self, counts: [u64; 4], probe_until: Option<Micros>) -> KeyStats {
        let Self { key, memory, .. } = self;
        let breaker = memory.next_probe(probe_until).map(|next_probe| (&*memory.state, next_probe));
        let probe = memory.probe.as_deref().map(String::from);
        KeyStats::new(key, counts, memory.pause.since.is_some(), breaker, probe, memory.allowance)
    }

    /// Gives it a turn at `at`, unless it has an earlier one.
    pub(super) fn offer(&mut self, at: Micros) {
        self.turn_at = Some(self.turn_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// Keeps its memory, which has changed, until `end` at least.
    pub(super) fn remember_until(&mut self, end: Micros) {
        self.review_at = self.review_at.max(Some(end));
        if self.memory == Memory::default() {
            (self.review_at, self.spaced_by) = (None, None);
        }
    }
}

impl Memory {
    /// When the next probe may go, if the breaker is open. `lease_end` is that of the last, if it is running.
    pub(crate) fn next_probe(&self, lease_end: Option<Micros>) -> Option<Micros> {
        let probing = self.allowance.probing?;
        let awaited_until = lease_end.unwrap_or(0).min(self.probed_at + probing.patience);
        Some(awaited_until.max(self.probed_at + probing.gap))
    }
}

impl Pause {
    /// The time on a clock that stops in these pauses.
    pub(super) fn stopped(self, now: Micros) -> Micros {
        self.since.unwrap_or(now) - self.total
    }

    pub(super) fn switch(&mut self, is_paused: bool, now: Micros) {
        let since = self.since.take();
        match is_paused {
            true => self.since = since.or(Some(now)),
            false => self.total += since.map_or(0, |since| (now - since).max(0)),
        }
    }
}
