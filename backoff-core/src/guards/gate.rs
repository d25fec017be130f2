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
use super::held_up::HeldUp;
use super::line::{Line, Question, Start};
use super::permit::{Began, Permit, Place, Slot};
use super::turnstile::{Counts, Turnstile};
use crate::destination::{Changes, Evidence, Load, Rules, Sign, Witnessed};
use crate::machine::Bucket;
use crate::policy::Flags;
use crate::telemetry;

/// Closed, with no failure or limit to remember and nobody in line.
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
    turnstile: Turnstile,
    locked: Mutex<Locked>,
    totals: Arc<Totals>,
}

#[derive(Debug, Default)]
struct Locked {
    line: Line,
    /// The passes that the turnstile was last opened with.
    passes: u32,
    /// The slots that were held as the lock was taken.
    running: u32,
}

/// Sums over all the gates of one policy.
#[derive(Debug)]
pub(super) struct Totals {
    /// Stands for the policy in metrics.
    label: String,
    pub(super) open: AtomicUsize,
    pub(super) in_line: AtomicUsize,
}

impl Gate {
    pub(super) fn new(totals: &Arc<Totals>) -> Arc<Self> {
        Arc::new(Self {
            bucket: Bucket::new(),
            status: AtomicU8::new(CALM),
            turnstile: Turnstile::new(),
            locked: Mutex::new(Locked::default()),
            totals: Arc::clone(totals),
        })
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.status.load(Relaxed) == OPEN
    }

    /// Whether an attempt need not ask, but for a written limit, and its success would change nothing.
    #[inline]
    pub(crate) fn is_calm(&self) -> bool {
        self.status.load(Relaxed) == CALM
    }

    /// Takes a turn at a written rate, if the gate is calm and that needs no lock.
    #[inline]
    pub(crate) fn take_pass(&self) -> bool {
        self.turnstile.enter(true, None)
    }

    /// The same for one of `most` slots, along with a turn if there is a written rate too.
    #[inline]
    pub(crate) fn take_slot(self: &Arc<Self>, most: u32, has_rate: bool) -> Option<Slot> {
        self.turnstile.enter(has_rate, Some(most)).then(|| Slot(Arc::clone(self)))
    }

    /// `place` is the asker's place in line, which it has for as long as it is told to wait.
    pub(crate) fn ask(
        self: &Arc<Self>,
        place: &mut Option<Place>,
        asker: Asker<'_>,
        rules: Rules,
        now: Duration,
    ) -> (Admission<Permit>, Changes) {
        place.take_if(|place| !Arc::ptr_eq(&place.gate, self));
        let (number, now, changes, answer) = self.lock(|Locked { line, passes, running }| {
            let number = place.as_ref().map_or_else(|| line.new_number(), |place| place.number);
            let now = line.time(now);
            let changes = line.catch_up(rules, now);
            let answer = line.ask(Question { number, asker, rules, running: *running, now });
            if let Admission::Go(start) = answer {
                *passes = line.spare_turns(rules, now);
                start.takes_slot.then(|| self.turnstile.take_slot());
            }
            (number, now, changes, answer)
        });
        let new_place = || Place { gate: Arc::clone(self), number, since: now };
        if answer.wait().is_some() {
            place.get_or_insert_with(new_place);
            return (answer.map(|_| Permit::default()), changes);
        }
        let held = place.take();
        held.iter()
            .for_each(|held| telemetry::waited_in_line(&self.totals.label, now - held.since));
        let permit = |Start { at, is_probe, takes_slot, crowd }| Permit {
            began: Began::At(at),
            crowd,
            has_turn: rules.throttle.is_some() && (is_probe || !asker.only_looks),
            probe: is_probe.then(|| held.unwrap_or_else(new_place)),
            slot: takes_slot.then(|| Slot(Arc::clone(self))),
        };
        (answer.map(permit), changes)
    }

    /// Tells the destination what the attempt with this permit has shown.
    pub(crate) fn witness(
        &self,
        permit: &Permit,
        (sign, load): (Option<Sign>, Load),
        rules: Rules,
        now: Duration,
    ) -> Witnessed {
        self.with_line(|line| {
            let now = line.time(now);
            let began = match permit.began {
                Began::WhileCalm => Duration::ZERO,
                Began::At(time) => time,
                Began::Ago(time) => now.saturating_sub(time),
            };
            let load = Load { crowd: permit.crowd, ..load };
            line.witness(&Evidence { began, rules, sign, load }, now)
        })
    }

    /// A permit for an attempt that has found the breaker closed, and has no throttle to ask.
    #[cfg(feature = "tokio")]
    pub(crate) fn pass(&self, now: Duration) -> Permit {
        Permit { began: Began::At(self.with_line(|line| line.time(now))), ..Permit::default() }
    }

    /// Whether the destination has asked all attempts to stay away at `now`.
    #[cfg(feature = "tokio")]
    pub(crate) fn is_paused(&self, now: Duration) -> bool {
        !self.is_calm()
            && self.with_line(|line| {
                let now = line.time(now);
                line.is_paused(now)
            })
    }

    /// An id for a call that has failed here.
    pub(crate) fn new_id(&self) -> u32 {
        self.with_line(Line::new_number) as u32
    }

    /// The time on a clock that runs only while the breaker is open.
    pub(crate) fn time_open(&self, now: Duration) -> Duration {
        self.with_line(|line| {
            let now = line.time(now);
            line.time_open(now)
        })
    }

    /// Has every call in line look at its policy again. `lost` is what a swap has taken out of that.
    pub(crate) fn follow_swap(&self, lost: Flags) {
        self.with_line(|line| line.forget(lost));
    }

    pub(super) fn held_up(&self, now: Duration) -> Option<HeldUp> {
        (!self.is_calm()).then(|| self.with_line(|line| line.held_up(now)))?
    }

    #[inline]
    pub(super) fn free_slot(&self) {
        if self.turnstile.leave() {
            self.with_line(Line::note_free_slot);
        }
    }

    pub(super) fn with_line<R>(&self, f: impl FnOnce(&mut Line) -> R) -> R {
        self.lock(|locked| f(&mut locked.line))
    }

    /// Runs `f` under the lock with the turnstile shut, and then does what it left to be done.
    fn lock<R>(&self, f: impl FnOnce(&mut Locked) -> R) -> R {
        let mut locked = self.locked.lock().unwrap_or_else(PoisonError::into_inner);
        let Counts { running, unused_passes } = self.turnstile.shut();
        let used_passes = std::mem::take(&mut locked.passes) - unused_passes;
        locked.line.note_unasked(used_passes);
        locked.running = running;
        let (was_open, had_waiting) = (locked.line.is_open(), locked.line.len());

        let result = f(&mut locked);

        let Locked { line, passes, .. } = &mut *locked;
        let status = match line.is_open() {
            true => OPEN,
            false if line.is_calm() => CALM,
            false => CLOSED,
        };
        self.status.store(status, Relaxed);
        if status == CALM {
            self.turnstile.open(*passes);
        }
        let opened = isize::from(line.is_open()) - isize::from(was_open);
        let joined = line.len() as isize - had_waiting as isize;
        self.totals.add(opened, joined);
        let to_wake = std::mem::take(&mut line.to_wake);
        drop(locked);

        telemetry::breakers_changed(&self.totals.label, opened, joined);
        to_wake.into_iter().for_each(Waker::wake);
        result
    }
}

/// An open breaker that goes with its policy, its key or its consumer must leave the totals.
impl Drop for Gate {
    fn drop(&mut self) {
        if self.is_open() {
            self.follow_swap(Flags::BREAKER);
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

#[cfg(all(test, loom))]
mod races;
