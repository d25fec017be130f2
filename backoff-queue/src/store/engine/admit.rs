//! What a key's pause, limits, throttle and breaker let through.

use super::{CATCH_UP, Memory, Pace};
use crate::store::{Micros, Turn};

/// What a claim may do with a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Leave {
    Take(usize),
    /// One job. If that has failed before, it must wait for this time.
    Probe {
        if_tried: Micros,
    },
    Paused,
    Held(Hold),
}

/// The fields are those of a [`KeyRow`](super::KeyRow).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Hold {
    pub(super) until: Option<Micros>,
    pub(super) filled: Option<u32>,
    pub(super) spaced_by: Option<Micros>,
}

/// A turn that a written rate puts off by less than this is not worth looking for after a swap.
const SOON: Micros = 1_000_000;

/// One key, as a claim finds it.
pub(super) struct Admission<'a> {
    pub(super) turn: &'a Turn,
    pub(super) key: &'a str,
    pub(super) memory: &'a Memory,
    /// The engine's horizon.
    pub(super) now: Micros,
}

impl Admission<'_> {
    /// Whether [`leave`](Self::leave) has a use for the count of its running jobs.
    pub(super) fn counts_running(&self) -> bool {
        self.turn.limit_of(self.key) < u32::MAX || self.memory.allowance.spacing > 0
    }

    /// `probe_until` is when the lease of its last probe ends, if that is running.
    pub(super) fn leave(&self, running: u32, probe_until: Option<Micros>, share: usize) -> Leave {
        let Self { turn, memory: memory @ Memory { allowance, .. }, now, .. } = *self;
        let own_limit = turn.limit_of(self.key);
        let room = own_limit.min(allowance.at_once.unwrap_or(u32::MAX)).saturating_sub(running);
        if memory.pause.since.is_some() {
            return Leave::Paused;
        } else if room == 0 {
            let filled = Some(if running >= own_limit { running } else { u32::MAX });
            return Leave::Held(Hold { filled, ..Hold::default() });
        }

        let (spacing, burst) = (self.spacing(), i64::from(turn.throttle.burst));
        let paced_until = if spacing > 0 { self.paid_until() - (burst - 1) * spacing } else { 0 };
        let until =
            paced_until.max(allowance.not_before).max(memory.next_probe(probe_until).unwrap_or(0));
        if until > now {
            let is_written = spacing == turn.throttle.spacing && paced_until > now + SOON;
            let (filled, spaced_by) =
                (probe_until.map(|_| u32::MAX), is_written.then_some(spacing));
            return Leave::Held(Hold { until: Some(until), filled, spaced_by });
        }
        match allowance.probing {
            Some(probing) => Leave::Probe { if_tried: memory.probed_at + probing.slowed_gap },
            None => {
                let turns = (now - paced_until)
                    .checked_div(spacing)
                    .map_or(usize::MAX, |more| more as usize + 1);
                Leave::Take(share.min(room as usize).min(turns))
            }
        }
    }

    /// Its pace once so many jobs have been claimed, and when that is paid for.
    pub(super) fn pace_after(&self, jobs: usize) -> Option<(Pace, Micros)> {
        let (spacing, now) = (Some(self.spacing()).filter(|&spacing| spacing > 0)?, self.now);
        let debt = self.paid_until() - now + jobs as i64 * spacing;
        Some((Pace { at: now, owed: debt as f64 / spacing as f64 }, now + debt))
    }

    /// A probe need not keep to what was learnt.
    fn spacing(&self) -> Micros {
        let allowance = self.memory.allowance;
        self.turn.throttle.spacing.max(if allowance.probing.is_some() {
            0
        } else {
            allowance.spacing
        })
    }

    /// When the claims so far would be over, if each took its spacing. No turns are saved up beyond a burst.
    fn paid_until(&self) -> Micros {
        let (spacing, burst) = (self.spacing(), f64::from(self.turn.throttle.burst));
        let owed = self
            .memory
            .pace
            .map_or(0, |it| it.at + (it.owed.min(burst) * spacing as f64 + 0.5).floor() as i64);
        let forgiven = if spacing < CATCH_UP.1 { CATCH_UP.0 } else { 0 };
        owed.max(self.now - forgiven).max(self.memory.allowance.not_before)
    }
}
