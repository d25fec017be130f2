//! What the calls or messages to one destination have learnt of it. It does no I/O.
//!
//! A [`Destination`] is told the time and the [`Evidence`] of each attempt, and answers with an
//! [`Allowance`]. Whoever holds the attempts back enforces that, and knows no rule behind it: a `Line`
//! in a process, and a store across the queue's workers.
//!
//! The breaker has one law. It loses nothing that would have succeeded without it, and holds up a
//! healthy destination by a few probes at most. `tests/breakers/law.rs` holds the rules to that.

mod allowance;
mod circuit;
mod evidence;
mod limit;
mod stored;

use std::time::Duration;

pub use self::allowance::{Allowance, Probing};
use self::circuit::Circuit;
pub use self::evidence::{BreakerChange, Changes, Evidence, Rules, ThrottleChange, Witnessed};
pub(crate) use self::evidence::{Failed, Load, Sign};
use self::limit::{Limit, Turn};
use crate::policy::Throttle;

/// A line starts to drain at this share of the rate at which it grew.
const DRAINING_SHARE: f64 = 0.2;
/// So many calls are no flood, and start at the whole of that rate.
const FEW_CALLS: f64 = 25.0;

/// The default is a destination that has never failed.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    circuit: Circuit,
    /// While it is slowed, or while a line drains after an outage.
    limit: Option<Box<Limit>>,
    slowed: Option<Slowed>,
}

/// What is kept from when a destination first says "slow down" to a throttle.
#[derive(Clone, Copy, Debug, Default)]
struct Slowed {
    since: Duration,
    /// The end of the latest pause that it has asked for. A refusal with no hint is a pause of zero.
    paused_until: Duration,
}

impl Destination {
    /// Takes in the outcome of one attempt.
    pub fn witness(&mut self, evidence: &Evidence, now: Duration) -> Witnessed {
        let Evidence { began, rules, sign, .. } = *evidence;
        let throttle = self.learn_limit(evidence, now);
        let breaker = match (sign, rules.breaker) {
            _ if began < self.circuit.changed_at() => None,
            (None, _) => None,
            (Some(Sign::Down(failed)), Some(breaker)) => self.circuit.down(failed, breaker, now),
            // Under a policy that has lost its breaker, any outcome closes it.
            (Some(_), _) => self.circuit.up(now),
        };
        if let (Some(BreakerChange::Closed { .. }), Some(limit)) = (breaker, &mut self.limit) {
            limit.resume();
        }
        let is_spared =
            matches!(sign, Some(Sign::Down(failed)) if self.circuit.spares(failed, now));
        Witnessed { changes: Changes { breaker, throttle }, is_spared }
    }

    fn learn_limit(&mut self, evidence: &Evidence, now: Duration) -> Option<ThrottleChange> {
        let Evidence { began, rules, sign, load: Load { is_busy, pause, crowd, retries } } =
            *evidence;
        if is_busy && pause.is_zero() && self.limit.as_mut().is_some_and(|it| it.blames(retries)) {
            return None;
        }
        let is_slowing = rules.throttle.is_some() && (is_busy || !pause.is_zero());
        let change = (is_slowing && self.slowed.is_none()).then_some(ThrottleChange::Slowed);
        if is_slowing {
            let slowed = self.slowed.get_or_insert(Slowed { since: now, paused_until: now });
            slowed.paused_until = slowed.paused_until.max(now.saturating_add(pause));
            self.limit.get_or_insert_with(|| Box::new(Limit::new(now)));
        }

        let limit = self.limit.as_mut()?;
        // A destination that has just come back may be too weak to say "slow down".
        let is_refusal =
            is_slowing && is_busy || limit.is_draining() && matches!(sign, Some(Sign::Down(_)));
        let is_up = matches!(sign, Some(Sign::Up)) && !is_refusal;
        match (crowd, rules.throttle) {
            (Some(crowd), _) if is_refusal => limit.refused(Turn { began, crowd }, pause, now),
            (Some(crowd), _) if is_up => limit.served(Turn { began, crowd }, retries, now),
            (None, Some(_)) if is_up => limit.served_unpaced(),
            // With no throttle, new calls pass a draining line. They meet the same load.
            (None, None) if self.circuit.is_open() => {}
            (None, None) if is_refusal => limit.refused(Turn { began, crowd: 0 }, pause, now),
            (None, None) if is_up => limit.served_alongside(),
            _ => {}
        }
        self.follow(rules);
        change
    }

    /// Takes in that a call has run out of time while it waited for its turn.
    pub(crate) fn note_lost_call(&mut self) {
        self.limit.iter_mut().for_each(|limit| limit.note_lost_call());
    }

    /// Takes in the written rate, which a swap may have changed.
    pub(crate) fn follow(&mut self, rules: Rules) {
        let interval = rules.throttle.and_then(Throttle::interval);
        self.limit.iter_mut().for_each(|limit| limit.cap(interval.unwrap_or_default()));
    }

    /// `last_probe` is when the latest probe began or, before the first, when the breaker opened.
    pub fn allowance(&self, rules: Rules, last_probe: Duration, now: Duration) -> Allowance {
        let written = rules.throttle.unwrap_or_default();
        let (rate, at_once) = self.learned(now).unzip();
        Allowance {
            not_before: self.slowed.map_or(Duration::ZERO, |slowed| slowed.paused_until),
            spacing: rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate)),
            written_spacing: written.interval().unwrap_or_default(),
            burst: written.burst(),
            at_once: at_once.flatten().into_iter().chain(written.concurrency()).min(),
            probing: rules.breaker.and_then(|breaker| self.circuit.probing(breaker, last_probe)),
        }
    }

    /// The attempts a second, and at once, that it is now taken to allow.
    pub(crate) fn learned(&self, now: Duration) -> Option<(f64, Option<u32>)> {
        self.limit.as_ref().map(|limit| (limit.rate(), limit.at_once(now)))
    }

    /// Whether only probes may go.
    pub fn is_open(&self) -> bool {
        self.circuit.is_open()
    }

    /// When its breaker last opened or closed.
    pub fn changed_at(&self) -> Duration {
        self.circuit.changed_at()
    }

    /// When it first said "slow down", unless that is forgotten.
    pub(crate) fn slowed_at(&self) -> Option<Duration> {
        self.slowed.map(|slowed| slowed.since)
    }

    /// Begins to pace a backlog, which so many calls have joined in so long.
    pub(crate) fn begin_draining(&mut self, joined: u64, grew_for: Duration, now: Duration) {
        let calls = (joined as f64 * DRAINING_SHARE).max(FEW_CALLS.min(joined as f64));
        let floor = (calls / grew_for.as_secs_f64().max(1e-3)).max(1.0);
        match &mut self.limit {
            // One that has said "slow down" keeps the limit that was learnt, which has no floor.
            Some(_) if self.slowed.is_some() => {}
            Some(limit) => limit.raise_floor(floor),
            None => self.limit = Some(Box::new(Limit::starting_at(floor, now))),
        }
    }

    pub(crate) fn end_draining(&mut self) {
        self.limit.take_if(|_| self.slowed.is_none());
        self.limit.iter_mut().for_each(|limit| limit.end_draining());
    }

    /// Whether it has gone for so long with no refusal that its limit says nothing any more.
    pub(crate) fn has_outlived_limit(&self, now: Duration) -> bool {
        let (Some(slowed), Some(limit)) = (self.slowed, &self.limit) else { return false };
        now.saturating_sub(slowed.paused_until) >= limit.memory()
    }

    pub(crate) fn forget_limit(&mut self, now: Duration) -> Option<ThrottleChange> {
        self.limit = None;
        let slowed_for = now.saturating_sub(self.slowed.take()?.since);
        Some(ThrottleChange::Freed { slowed_for })
    }

    /// Closes the breaker, with no draining.
    pub(crate) fn forget_outage(&mut self) {
        self.circuit = Circuit::default();
        self.end_draining();
    }

    /// Whether it is as good as one that has never failed.
    pub(crate) fn has_nothing_to_remember(&self, now: Duration) -> bool {
        self.limit.is_none() && self.circuit.has_nothing_to_remember(now)
    }
}

#[cfg(test)]
mod tests;
