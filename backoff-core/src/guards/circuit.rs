//! When a breaker opens, lets a probe go, and closes. It knows nothing of those who wait.

use std::time::Duration;

use super::Ticket;
use crate::machine::Randomness;
use crate::policy::{Breaker, Jitter};

/// A probe that has run for this many times `probe` is taken to hang, and holds up no other.
pub(crate) const LEASE: u32 = 10;

/// A breaker has opened or closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Change {
    Opened { failures: u32 },
    Closed { open_for: Duration },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ProbeId(u64);

#[derive(Debug, Default)]
pub(super) struct Circuit {
    /// The first attempts that have failed since the last success.
    failures: u32,
    /// An attempt with an earlier ticket began before the last opening or closing.
    changed: Ticket,
    /// The latest hint that a failure has carried since the last success.
    pub(super) hint: Duration,
    open: Option<Open>,
    probes_sent: u64,
}

#[derive(Debug)]
struct Open {
    since: Duration,
    /// When the last probe went or, before the first, when it opened.
    last_probe: Duration,
    /// The time from then to the next, as a share of `probe`. A swap of that applies at once.
    gap: f64,
    running: Option<ProbeId>,
}

impl Circuit {
    /// A closed one, which ignores attempts from before `changed`.
    pub(super) fn since(changed: Ticket) -> Self {
        Self { changed, ..Self::default() }
    }

    pub(super) fn changed(&self) -> Ticket {
        self.changed
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failures > 0
    }

    /// When a call last took a probe, if it is open.
    pub(super) fn last_probe(&self) -> Option<Duration> {
        Some(self.open.as_ref()?.last_probe)
    }

    pub(super) fn heeds(&self, ticket: Ticket) -> bool {
        ticket >= self.changed
    }

    pub(super) fn up(&mut self, now: Duration) -> Option<Change> {
        (self.failures, self.hint) = (0, Duration::ZERO);
        let open = self.open.take()?;
        self.changed = Ticket::advance();
        Some(Change::Closed { open_for: now.saturating_sub(open.since) })
    }

    /// A first attempt has failed.
    pub(super) fn down(
        &mut self,
        breaker: Breaker,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Option<Change> {
        if self.is_open() {
            return None;
        }
        self.failures = self.failures.saturating_add(1);
        (self.failures >= breaker.after()).then(|| {
            self.open =
                Some(Open { since: now, last_probe: now, gap: gap(randomness), running: None });
            self.changed = Ticket::advance();
            Change::Opened { failures: self.failures }
        })
    }

    /// The time until a probe may go, if it is open.
    pub(super) fn next_probe(&mut self, breaker: Breaker, now: Duration) -> Option<Duration> {
        let open = self.open.as_mut()?;
        // Calls on a paused clock and on the real one can share a breaker.
        open.last_probe = open.last_probe.min(now);
        let share = if open.running.is_some() { f64::from(LEASE) } else { open.gap };
        let gap = Duration::try_from_secs_f64(breaker.probe().as_secs_f64() * share);
        Some(gap.unwrap_or(Duration::MAX).saturating_sub(now - open.last_probe))
    }

    pub(super) fn send_probe(&mut self, now: Duration, randomness: &mut Randomness) -> ProbeId {
        self.probes_sent += 1;
        let id = ProbeId(self.probes_sent);
        if let Some(open) = &mut self.open {
            (open.last_probe, open.gap, open.running) = (now, gap(randomness), Some(id));
        }
        id
    }

    /// Says whether this was the probe that held up the next.
    pub(super) fn end_probe(&mut self, id: ProbeId) -> bool {
        self.open
            .as_mut()
            .is_some_and(|open| open.running.take_if(|running| *running == id).is_some())
    }

    /// Closes it, and ignores every attempt that has begun.
    pub(super) fn forget(&mut self) {
        (self.failures, self.open, self.changed) = (0, None, Ticket::advance());
    }
}

/// From a half to one and a half, so that processes do not probe in step.
pub(crate) fn gap(randomness: &mut Randomness) -> f64 {
    let second = Duration::from_secs(1);
    randomness.within(Jitter::STANDARD.window(second.as_nanos(), Duration::MAX)).as_secs_f64()
}
