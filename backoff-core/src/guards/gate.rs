//! Shares a line between threads. An attempt at a healthy destination reads one byte of it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
#[cfg(not(all(test, loom)))]
use std::sync::{Mutex, atomic::AtomicU8};
use std::task::Waker;
use std::time::Duration;

#[cfg(all(test, loom))]
use loom::sync::{Mutex, atomic::AtomicU8};

use super::Ticket;
use super::circuit::{Circuit, ProbeId};
use super::line::{Answer, Asker, Line, Place};
use crate::machine::Randomness;
use crate::policy::Breaker;
use crate::telemetry;

/// Closed, with no failure to forget and nobody in line.
const CALM: u8 = 0;
const CLOSED: u8 = 1;
const OPEN: u8 = 2;

#[derive(Debug)]
pub(super) struct Gate {
    /// Written only under the lock.
    status: AtomicU8,
    line: Mutex<Line>,
    totals: Arc<Totals>,
}

/// Sums over all the breakers of one policy.
#[derive(Debug)]
pub(super) struct Totals {
    /// Stands for the policy in metrics.
    pub(super) label: String,
    pub(super) open: AtomicUsize,
    pub(super) in_line: AtomicUsize,
}

/// Tells a breaker from any other that exists at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GateId(usize);

/// A place in line, or the right to be the probe. Dropping it gives that up.
#[derive(Debug)]
pub(crate) struct Claim {
    gate: Arc<Gate>,
    what: Claimed,
}

#[derive(Clone, Copy, Debug)]
enum Claimed {
    Place(Place),
    Probe(ProbeId),
}

/// What a call is to do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Go,
    /// Ask again when woken, or after this long if a time is given.
    Wait(Option<Duration>),
    Refused {
        next_probe: Duration,
    },
}

impl Gate {
    pub(super) fn new(circuit: Circuit, totals: &Arc<Totals>) -> Arc<Self> {
        let (status, line) = (AtomicU8::new(CALM), Mutex::new(Line::new(circuit)));
        Arc::new(Self { status, line, totals: Arc::clone(totals) })
    }

    pub(super) fn id(&self) -> GateId {
        GateId(std::ptr::from_ref(self).addr())
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.status.load(Relaxed) == OPEN
    }

    /// Whether a success would change nothing.
    #[inline]
    pub(super) fn is_calm(&self) -> bool {
        self.status.load(Relaxed) == CALM
    }

    /// `claim` is what the call holds, which this replaces. With no `waker` the call cannot wait.
    pub(super) fn ask(
        self: &Arc<Self>,
        breaker: Breaker,
        claim: &mut Option<Claim>,
        waker: Option<Waker>,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Turn {
        let place = claim.as_ref().and_then(|claim| claim.place_at(self));
        if place.is_none() {
            *claim = None;
        }
        let (turn, what) =
            match self.change(|line| line.ask(breaker, Asker { place, waker }, now, randomness)) {
                Answer::Wait { timer, .. } if place.is_some() => return Turn::Wait(timer),
                Answer::Wait { place, timer } => (Turn::Wait(timer), Some(Claimed::Place(place))),
                Answer::Probe(id) => (Turn::Go, Some(Claimed::Probe(id))),
                Answer::Go => (Turn::Go, None),
                Answer::Refused { next_probe } => (Turn::Refused { next_probe }, None),
            };
        *claim = what.map(|what| Claim { gate: Arc::clone(self), what });
        turn
    }

    /// Runs `f` under the lock, and then does what it left to be done.
    pub(super) fn change<R>(&self, f: impl FnOnce(&mut Line) -> R) -> R {
        let mut line = self.line.lock().unwrap_or_else(PoisonError::into_inner);
        let measure = |line: &Line| (isize::from(line.circuit.is_open()), line.len() as isize);
        let before = measure(&line);
        let result = f(&mut line);
        let after = measure(&line);
        let status = match after {
            (1, _) => OPEN,
            (_, 0) if !line.circuit.is_failing() => CALM,
            _ => CLOSED,
        };
        // In this order: whoever takes a ticket after the change must see the status.
        if self.status.swap(status, Relaxed) == CALM && status != CALM {
            Ticket::advance();
        }
        let (opened, joined) = (after.0 - before.0, after.1 - before.1);
        self.totals.add(opened, joined);
        let to_wake = std::mem::take(&mut line.to_wake);
        drop(line);

        telemetry::breakers_changed(&self.totals.label, opened, joined);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }
}

/// An open breaker that goes with its policy or its key must leave the totals.
impl Drop for Gate {
    fn drop(&mut self) {
        if self.is_open() {
            self.change(Line::free);
        }
    }
}

impl Totals {
    pub(super) fn new(label: &str) -> Arc<Self> {
        Arc::new(Self { label: label.into(), open: 0.into(), in_line: 0.into() })
    }

    /// Adding wraps round, which is how a negative number subtracts.
    fn add(&self, opened: isize, joined: isize) {
        if (opened, joined) != (0, 0) {
            self.open.fetch_add(opened as usize, Relaxed);
            self.in_line.fetch_add(joined as usize, Relaxed);
        }
    }
}

/// Counts a breaker that has no gate, a consumer's, as open until this is dropped.
#[cfg(feature = "tokio")]
#[derive(Debug)]
pub(crate) struct CountedOpen(Arc<Totals>);

#[cfg(feature = "tokio")]
impl CountedOpen {
    pub(super) fn new(totals: &Arc<Totals>) -> Self {
        let counted = Self(Arc::clone(totals));
        counted.add(1);
        counted
    }

    fn add(&self, opened: isize) {
        self.0.add(opened, 0);
        telemetry::breakers_changed(&self.0.label, opened, 0);
    }
}

#[cfg(feature = "tokio")]
impl Drop for CountedOpen {
    fn drop(&mut self) {
        self.add(-1);
    }
}

impl Claim {
    /// Gives it up. A call that asks again with a place that it has given up gets that place back.
    pub(crate) fn release(&self) {
        self.gate.change(|line| match self.what {
            Claimed::Place(place) => line.leave(place),
            Claimed::Probe(id) => line.end_probe(id),
        });
    }

    pub(crate) fn probe_of(&self) -> Option<GateId> {
        matches!(self.what, Claimed::Probe(_)).then(|| self.gate.id())
    }

    fn place_at(&self, gate: &Arc<Gate>) -> Option<Place> {
        match self.what {
            Claimed::Place(place) if Arc::ptr_eq(gate, &self.gate) => Some(place),
            _ => None,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(all(test, loom))]
mod races;
