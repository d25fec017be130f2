//! The breaker's rule: when it opens, how often it is probed, and whose attempts it spares.

use std::time::Duration;

use super::{BreakerChange, Failed, Probing};
use crate::policy::Breaker;

/// The most calls that are told apart, and so the most that `after` can ask for.
pub(super) const MOST_FAILED: usize = 1000;
/// A run of failures that is this many times the usual one comes by chance about once in a million.
const BEYOND_CHANCE: f32 = 20.0;
/// The usual run is a mean over about this many successes.
const MEMORY: f32 = 16.0;
/// A shorter usual run is forgotten, so that a lone failure leaves no trace after one success. The longer
/// is that of a destination which fails 95% of its attempts.
pub(super) const USUAL_RUNS: (f32, f32) = (0.1, 20.0);
/// An opening that has lasted this long was no chance, so its run says nothing of what is usual.
const REAL_OUTAGE: Duration = Duration::from_secs(10);
/// The first probe comes this many times sooner than `probe`.
const FIRST_PROBE_SOONER: u32 = 16;
/// Slowed probes are a tenth of the outage apart, and at most this far.
const SLOWEST_PROBES: Duration = Duration::from_secs(60);
/// A probe's lease, as a multiple of the usual time between probes.
const LEASE: u32 = 10;
/// For this long after a closing, attempts from the outage may still be ending.
const AFTERMATH: Duration = Duration::from_secs(60);
/// How long one call that blocks others is taken at its word that the destination is down.
const LONE_WORD: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub(super) struct Circuit {
    pub(super) is_open: bool,
    /// When it last opened or closed.
    pub(super) changed: Duration,
    /// The calls that have failed since the last success.
    pub(super) failed: Vec<u32>,
    /// Their failed attempts while it was closed.
    pub(super) run: u32,
    /// The mean length of the runs that came before recent successes.
    pub(super) usual_run: f32,
}

impl Circuit {
    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn changed_at(&self) -> Duration {
        self.changed
    }

    pub(super) fn up(&mut self, now: Duration) -> Option<BreakerChange> {
        let open_for = now.saturating_sub(self.changed);
        let run = if self.is_open && open_for >= REAL_OUTAGE { 0 } else { self.run };
        let usual = self.usual_run + (run as f32 - self.usual_run) / MEMORY;
        self.usual_run = if usual < USUAL_RUNS.0 { 0.0 } else { usual.min(USUAL_RUNS.1) };
        (self.failed, self.run) = (Vec::new(), 0);
        self.is_open.then(|| self.change(BreakerChange::Closed { open_for }, now))
    }

    pub(super) fn down(
        &mut self,
        call: Failed,
        breaker: Breaker,
        now: Duration,
    ) -> Option<BreakerChange> {
        if self.failed.len() < MOST_FAILED && !self.failed.contains(&call.id) {
            self.failed.push(call.id);
        }
        if self.is_open {
            return None;
        }
        self.run = self.run.saturating_add(1);
        let failures = self.failed.len() as u32;
        let are_enough = failures >= breaker.after().min(MOST_FAILED as u32);
        // A quiet destination has too few calls for `after`. There it is enough that one is about to be
        // lost, having seen no success, and that another has failed too.
        let is_last_chance = failures > 1 && call.last_of.is_some_and(|own| self.run > own);
        let is_beyond_chance = self.run as f32 >= self.usual_run * BEYOND_CHANCE;
        ((are_enough || is_last_chance) && is_beyond_chance)
            .then(|| self.change(BreakerChange::Opened { failures }, now))
    }

    fn change(&mut self, change: BreakerChange, now: Duration) -> BreakerChange {
        (self.is_open, self.changed) = (matches!(change, BreakerChange::Opened { .. }), now);
        change
    }

    /// A probe was the breaker's idea, and a last attempt is all that a call has. Neither is spent on an outage.
    ///
    /// But a bad call that blocks all others looks just like an outage, and only its end can show which
    /// it is. So it is spared for a time, which is four times as long for each other call that has failed.
    pub(super) fn spares(&self, call: Failed, now: Duration) -> bool {
        let others = (self.failed.len() as u32).saturating_sub(1);
        let is_doubted = call.blocks_others
            && now.saturating_sub(self.changed)
                > LONE_WORD.saturating_mul(4_u32.saturating_pow(others));
        self.is_open && (call.is_probe || call.last_of.is_some()) && !is_doubted
    }

    /// `None` while it is closed. The gap between probes is the outage so far, so a blip costs a blip.
    pub(super) fn probing(&self, breaker: Breaker, last_probe: Duration) -> Option<Probing> {
        let (probe, open_for) = (breaker.probe(), last_probe.saturating_sub(self.changed));
        let first = probe / FIRST_PROBE_SOONER;
        let (usual, slowed) = (open_for.clamp(first, probe), (open_for / 10).min(SLOWEST_PROBES));
        self.is_open.then(|| Probing {
            not_before: self.changed.saturating_add(jittered(first, self.changed)),
            spacing: jittered(usual, last_probe),
            slowed_spacing: jittered(usual.max(slowed), last_probe),
            lease: probe.max(slowed).saturating_mul(LEASE),
        })
    }

    pub(super) fn has_nothing_to_remember(&self, now: Duration) -> bool {
        let is_over = self.changed.is_zero() || now.saturating_sub(self.changed) > AFTERMATH;
        !self.is_open && self.failed.is_empty() && self.usual_run == 0.0 && is_over
    }
}

/// From a half to one and a half of `gap`, so that processes do not probe in step. It follows from a
/// time, so asking again gives the same answer.
fn jittered(gap: Duration, time: Duration) -> Duration {
    let draw = crate::table::hash(&time.as_nanos().to_le_bytes(), |word| word ^ word >> 7);
    let share = 0.5 + draw as f64 / u64::MAX as f64;
    Duration::try_from_secs_f64(gap.as_secs_f64() * share).unwrap_or(Duration::MAX)
}
