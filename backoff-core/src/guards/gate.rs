//! Shares one destination between threads. An attempt at a healthy one reads a byte of it, and takes no lock.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
#[cfg(not(all(test, loom)))]
use std::sync::{Mutex, atomic::AtomicU8};
use std::task::Waker;
use std::time::Duration;

#[cfg(all(test, loom))]
use loom::sync::{Mutex, atomic::AtomicU8};

use super::admission::{Admission, Asker};
use super::line::{Line, Number, Start};
use crate::destination::{Change, Evidence, Sign, Witnessed};
use crate::machine::Bucket;
use crate::policy::Breaker;
use crate::telemetry;

/// Closed, with no failure to remember and nobody in line.
const CALM: u8 = 0;
const CLOSED: u8 = 1;
const OPEN: u8 = 2;

/// A destination's budget, and its line behind a lock.
#[derive(Debug)]
pub struct Gate {
    /// The budget's tokens. They need no lock, so they are not in the line's `Destination`.
    pub(crate) bucket: Bucket,
    /// Written only under the lock.
    status: AtomicU8,
    line: Mutex<Line>,
    totals: Arc<Totals>,
}

/// Sums over all the gates of one policy.
#[derive(Debug)]
pub(super) struct Totals {
    /// Stands for the policy in metrics.
    label: String,
    pub(super) open: AtomicUsize,
    pub(super) in_line: AtomicUsize,
}

/// A place in line, or among the running probes. Dropping it gives that back.
#[derive(Debug)]
pub(crate) struct Place {
    gate: Arc<Gate>,
    number: Number,
}

/// What an attempt holds from its admission to its outcome. The default is that of one which found its
/// destination calm.
#[derive(Debug, Default)]
pub struct Permit {
    began: Began,
    probe: Option<Place>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Began {
    /// Before any trouble that the destination still remembers.
    #[default]
    WhileCalm,
    /// On the line's clock.
    At(Duration),
    /// So long before its outcome, without asking.
    Ago(Duration),
}

impl Gate {
    pub(super) fn new(totals: &Arc<Totals>) -> Arc<Self> {
        let (status, line) = (AtomicU8::new(CALM), Mutex::new(Line::default()));
        Arc::new(Self { bucket: Bucket::new(), status, line, totals: Arc::clone(totals) })
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.status.load(Relaxed) == OPEN
    }

    /// Whether an attempt need not ask, and its success would change nothing.
    #[inline]
    pub(crate) fn is_calm(&self) -> bool {
        self.status.load(Relaxed) == CALM
    }

    /// `place` is the asker's place in line, which it has for as long as it is told to wait. Asking can
    /// close the breaker.
    pub(crate) fn ask(
        self: &Arc<Self>,
        place: &mut Option<Place>,
        asker: Asker<'_>,
        breaker: Breaker,
        now: Duration,
    ) -> (Admission<Permit>, Option<Change>) {
        place.take_if(|place| !Arc::ptr_eq(&place.gate, self));
        let (number, change, answer) = self.with_line(|line| {
            let number = place.as_ref().map_or_else(|| line.new_number(), |place| place.number);
            let now = line.time(now);
            (number, line.trust_lasting_probe(breaker, now), line.ask(number, asker, breaker, now))
        });
        let held = place.take();
        let held = || held.unwrap_or_else(|| Place { gate: Arc::clone(self), number });
        let answer = match answer {
            Admission::Wait(wait) => {
                *place = Some(held());
                Admission::Wait(wait)
            }
            other => other.map(|Start { at, is_probe }| Permit {
                began: Began::At(at),
                probe: is_probe.then(held),
            }),
        };
        (answer, change)
    }

    /// Tells the destination what the attempt with this permit has shown.
    pub(crate) fn witness(
        &self,
        permit: &Permit,
        sign: Sign,
        breaker: Option<Breaker>,
        now: Duration,
    ) -> Witnessed {
        self.with_line(|line| {
            let now = line.time(now);
            let began = match permit.began {
                Began::WhileCalm => Duration::ZERO,
                Began::At(time) => time,
                Began::Ago(time) => now.saturating_sub(time),
            };
            line.witness(&Evidence { began, breaker, sign }, now)
        })
    }

    /// A permit for an attempt that has found the breaker closed, and will not be paced.
    #[cfg(feature = "tokio")]
    pub(crate) fn pass(&self, now: Duration) -> Permit {
        Permit { began: Began::At(self.with_line(|line| line.time(now))), probe: None }
    }

    /// An id for a call that has failed here.
    pub(crate) fn new_id(&self) -> u32 {
        self.with_line(Line::new_number) as u32
    }

    /// Closes the breaker, and lets the whole line go.
    pub(crate) fn free(&self) {
        self.with_line(Line::free);
    }

    /// Runs `f` under the lock, and then does what it left to be done.
    pub(super) fn with_line<R>(&self, f: impl FnOnce(&mut Line) -> R) -> R {
        let mut line = self.line.lock().unwrap_or_else(PoisonError::into_inner);
        let (was_open, had_waiting) = (line.is_open(), line.len());
        let result = f(&mut line);
        let status = match line.is_open() {
            true => OPEN,
            false if line.is_calm() => CALM,
            false => CLOSED,
        };
        self.status.store(status, Relaxed);
        let opened = isize::from(line.is_open()) - isize::from(was_open);
        let joined = line.len() as isize - had_waiting as isize;
        self.totals.add(opened, joined);
        let to_wake = std::mem::take(&mut line.to_wake);
        drop(line);

        telemetry::breakers_changed(&self.totals.label, opened, joined);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }
}

/// An open breaker that goes with its policy, its key or its consumer must leave the totals.
impl Drop for Gate {
    fn drop(&mut self) {
        if self.is_open() {
            self.free();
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

impl Permit {
    pub(crate) const WHILE_CALM: Self = Self { began: Began::WhileCalm, probe: None };

    /// Whether it is any different from the default.
    pub(crate) fn says_anything(&self) -> bool {
        !matches!(self.began, Began::WhileCalm)
    }

    /// That of an attempt which did not ask, and has run for this long.
    pub(crate) fn unasked(ran_for: Duration) -> Self {
        Self { began: Began::Ago(ran_for), probe: None }
    }

    /// Whether the attempt is a probe.
    pub fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    /// Whether its call asks before each attempt, and so would wait at an open breaker.
    pub(crate) fn was_asked_for(&self) -> bool {
        !matches!(self.began, Began::Ago(_))
    }

    /// The gate whose probe it is.
    pub(crate) fn probed(&self) -> Option<&Arc<Gate>> {
        self.probe.as_ref().map(|place| &place.gate)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.gate.with_line(|line| line.release(self.number));
    }
}

#[cfg(all(test, loom))]
mod races;
