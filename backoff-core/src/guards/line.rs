//! Enforces a destination's allowance in one process, and holds those who wait. It takes no lock.
//!
//! No thread tends the line. One of those in it, the *keeper*, has the timer for the next probe or turn.
//! The others sleep until they are woken, so each is woken a few times however long the line is.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::Duration;

use super::admission::{Admission, Asker, BreakerOpen, Rank, Waits};
use crate::destination::{Allowance, Change, Destination, Evidence, Sign, Witnessed};
use crate::policy::Breaker;

/// The keeper may be a future that nobody polls. So the others ask again unwoken, after as long as they
/// have waited, within these bounds.
const UNWOKEN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// A keeper that is this late for its turn is such a future, and others may pass it.
const STALLED: Duration = Duration::from_secs(1);
/// A timer is too coarse for a high rate, so turns that came due this long ago may still be taken.
const CATCH_UP: Duration = Duration::from_millis(20);

/// Names a call while it waits, and then while it is a probe. The lowest came first.
pub(super) type Number = u64;

/// An attempt that the line lets go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Start {
    pub(super) at: Duration,
    /// If so, the attempt counts as running until its number is released.
    pub(super) is_probe: bool,
}

#[derive(Debug, Default)]
pub(super) struct Line {
    destination: Destination,
    clock: SteadyClock,
    numbers_given: Number,
    waiting: BTreeMap<Number, Waiter>,
    /// Those of them who may be chosen as the next probe.
    candidates: BTreeSet<(Rank, Number)>,
    /// The one that has been chosen, until it asks again.
    chosen: Option<Number>,
    choices_made: u64,
    /// The keeper, if its timer is up to date.
    has_timer: Option<Number>,
    probes: Vec<Probe>,
    /// Of the latest probe or turn.
    last_start: Duration,
    /// When the breaker opened on an empty line, and how many have joined since.
    growth: (Duration, u64),
    /// What the owner is to wake, once it has let go of its lock.
    pub(super) to_wake: Vec<Waker>,
}

#[derive(Debug)]
struct Waiter {
    rank: Rank,
    since: Duration,
    /// It is taken out to be woken, so nobody is woken twice for one wait.
    waker: Option<Waker>,
}

#[derive(Debug)]
struct Probe {
    number: Number,
    began: Duration,
    may_last: bool,
}

impl Line {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn is_open(&self) -> bool {
        self.destination.is_open()
    }

    /// Whether no attempt need ask it, or tell it of a success.
    pub(super) fn is_calm(&self) -> bool {
        self.waiting.is_empty() && self.destination.has_nothing_to_remember(self.clock.latest)
    }

    pub(super) fn new_number(&mut self) -> Number {
        self.numbers_given += 1;
        self.numbers_given
    }

    /// The time on the line's own clock, which its other methods take.
    pub(super) fn time(&mut self, now: Duration) -> Duration {
        self.clock.read(now)
    }

    pub(super) fn ask(
        &mut self,
        number: Number,
        asker: Asker<'_>,
        breaker: Breaker,
        now: Duration,
    ) -> Admission<Start> {
        let answer = match self.is_open() {
            true => self.ask_to_probe(number, asker, breaker, now),
            false => self.ask_for_turn(number, asker, breaker, now),
        };
        let Admission::Wait(timer) = answer else {
            self.leave(number);
            return answer;
        };
        if self.keeper() == Some(number) {
            self.has_timer = Some(number);
            return Admission::Wait(timer);
        }
        self.wake_keeper();
        Admission::Wait(now.saturating_sub(self.waiting[&number].since).clamp(UNWOKEN.0, UNWOKEN.1))
    }

    /// A call with no timeout may be a stream that is healthy for as long as it lasts. So if its probe
    /// outlasts the lease, that counts as an answer.
    pub(super) fn trust_lasting_probe(
        &mut self,
        breaker: Breaker,
        now: Duration,
    ) -> Option<Change> {
        let lease = self.destination.allowance(breaker, self.last_start).probing?.lease;
        let has_lasted = |probe: &&Probe| probe.may_last && now - probe.began >= lease;
        let began = self.probes.iter().find(has_lasted)?.began;
        self.witness(&Evidence { began, breaker: Some(breaker), sign: Sign::Up }, now).change
    }

    fn ask_to_probe(
        &mut self,
        number: Number,
        asker: Asker<'_>,
        breaker: Breaker,
        now: Duration,
    ) -> Admission<Start> {
        let can_wait = matches!(asker.waits, Waits::Always | Waits::WhileOpen);
        if self.chosen != Some(number) {
            self.join(number, asker, now);
            if self.next_probe(breaker) <= now {
                // One that cannot wait has only this chance, unless a better probe is waiting.
                let is_best = self.candidates.first().is_some_and(|best| best.0 == asker.rank);
                let chosen = if is_best && !can_wait { number } else { self.choose() };
                self.candidates.remove(&(self.waiting[&chosen].rank, chosen));
                (self.chosen, self.last_start, self.has_timer) = (Some(chosen), now, None);
                if chosen != number {
                    self.wake(chosen);
                }
            }
        }
        if self.chosen == Some(number) {
            self.probes.push(Probe { number, began: now, may_last: asker.may_last });
            self.has_timer = None;
            return Admission::Go(Start { at: now, is_probe: true });
        }
        let next_probe = self.next_probe(breaker).saturating_sub(now);
        match asker.waits {
            Waits::Always | Waits::WhileOpen => Admission::Wait(next_probe),
            Waits::Never => Admission::Refused(BreakerOpen { next_probe }),
            Waits::Insists => Admission::Go(Start { at: now, is_probe: false }),
        }
    }

    fn next_probe(&self, breaker: Breaker) -> Duration {
        let Allowance { not_before, spacing, at_once, probing } =
            self.destination.allowance(breaker, self.last_start);
        let Some(probing) = probing else { return Duration::ZERO };
        let spacing = match self.candidates.first() {
            Some((Rank::TriedMessage, _)) => probing.slowed_spacing,
            _ => spacing,
        };
        // There is room once all but so many of the running probes have outlasted their leases.
        let in_the_way = at_once.and_then(|most| self.probes.iter().nth_back(most as usize - 1));
        let has_room = in_the_way.map(|probe| probe.began.saturating_add(probing.lease));
        self.last_start.saturating_add(spacing).max(not_before).max(has_room.unwrap_or_default())
    }

    /// No run of bad calls may hide a destination that is up. So one probe in four is of the second best
    /// rank, and one in sixteen of the third. In a rank it takes the newest and one from anywhere by turns.
    fn choose(&mut self) -> Number {
        let next_rank = |&(rank, _): &(Rank, Number)| {
            self.candidates.range((rank, Number::MAX)..).next().copied()
        };
        let ranks = std::iter::successors(self.candidates.first().copied(), next_rank);
        let passed_over = (self.choices_made + 1).trailing_zeros() as usize / 2;
        let (rank, oldest) = ranks.take(passed_over + 1).last().expect("the asker is one");
        let from = |number| self.candidates.range((rank, number)..=(rank, Number::MAX));
        let newest = from(oldest).next_back().map_or(oldest, |newest| newest.1);
        // Multiples of the golden ratio spread evenly, however few there are.
        let share = u128::from((self.choices_made / 2).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let anywhere = oldest + ((u128::from(newest - oldest + 1) * share) >> 64) as u64;
        let chosen =
            from(if self.choices_made.is_multiple_of(2) { newest } else { anywhere }).next();
        let chosen = chosen.map_or(oldest, |chosen| chosen.1);
        self.choices_made += 1;
        chosen
    }

    /// Pacing is only for those that have waited, and never refuses.
    fn ask_for_turn(
        &mut self,
        number: Number,
        asker: Asker<'_>,
        breaker: Breaker,
        now: Duration,
    ) -> Admission<Start> {
        if self.waiting.contains_key(&number) {
            let spacing = self.destination.allowance(breaker, self.last_start).spacing;
            let turn = self.last_start.min(now).saturating_add(spacing);
            let is_early = turn > now || self.keeper() != Some(number) && now - turn < STALLED;
            if is_early && asker.waits == Waits::Always {
                self.join(number, asker, now);
                return Admission::Wait(turn.saturating_sub(now));
            }
            // One that goes out of turn goes in place of another.
            if self.keeper() == Some(number) || is_early {
                self.last_start = turn.max(now.saturating_sub(CATCH_UP));
            }
        }
        Admission::Go(Start { at: now, is_probe: false })
    }

    pub(super) fn witness(&mut self, evidence: &Evidence, now: Duration) -> Witnessed {
        let witnessed = self.destination.witness(evidence, now);
        match witnessed.change {
            None => {}
            Some(Change::Opened { .. }) if self.waiting.is_empty() => self.growth = (now, 0),
            Some(Change::Closed { .. }) if !self.waiting.is_empty() => {
                self.destination.begin_draining(self.growth.1, now - self.growth.0, now);
            }
            Some(_) => {}
        }
        if witnessed.change.is_some() {
            // The first in line goes as soon as the breaker closes.
            self.last_start = if self.is_open() { now } else { Duration::ZERO };
            (self.probes, self.has_timer) = (Vec::new(), None);
            self.unchoose();
            self.wake_keeper();
        }
        if self.is_calm() {
            self.destination = Destination::default();
        }
        witnessed
    }

    /// Takes a call out of the line, or ends its probe.
    pub(super) fn release(&mut self, number: Number) {
        if self.probes.extract_if(.., |probe| probe.number == number).count() > 0 {
            self.has_timer = None;
        }
        self.leave(number);
    }

    /// Has every call ask again, since its policy has changed.
    pub(super) fn wake_all(&mut self) {
        self.to_wake.extend(self.waiting.values_mut().filter_map(|waiter| waiter.waker.take()));
    }

    /// Closes the breaker, and lets every call go at once.
    pub(super) fn free(&mut self) {
        (self.destination, self.probes) = Default::default();
        self.unchoose();
        self.wake_all();
    }

    fn join(&mut self, number: Number, asker: Asker<'_>, now: Duration) {
        let waiter = self.waiting.entry(number).or_insert_with(|| {
            self.growth.1 += 1;
            Waiter { rank: asker.rank, since: now, waker: None }
        });
        waiter.waker = Some(asker.waker.clone());
        self.candidates.insert((waiter.rank, number));
    }

    fn leave(&mut self, number: Number) {
        if let Some(waiter) = self.waiting.remove(&number) {
            self.candidates.remove(&(waiter.rank, number));
        }
        self.chosen.take_if(|chosen| *chosen == number);
        if self.waiting.is_empty() {
            self.destination.end_draining();
        }
        self.wake_keeper();
    }

    fn unchoose(&mut self) {
        if let Some(number) = self.chosen.take() {
            self.candidates.insert((self.waiting[&number].rank, number));
        }
    }

    fn keeper(&self) -> Option<Number> {
        match self.is_open() {
            true => self.candidates.first().map(|&(_, number)| number),
            false => self.waiting.keys().next().copied(),
        }
    }

    fn wake_keeper(&mut self) {
        if let Some(keeper) = self.keeper().filter(|&keeper| self.has_timer != Some(keeper)) {
            self.has_timer = None;
            self.wake(keeper);
        }
    }

    fn wake(&mut self, number: Number) {
        self.to_wake.extend(self.waiting.get_mut(&number).and_then(|waiter| waiter.waker.take()));
    }
}

/// Gives each event a later time than the last, so that an attempt is plainly before or after a change.
#[derive(Debug, Default)]
struct SteadyClock {
    latest: Duration,
    /// What is added to a caller's time.
    lead: Duration,
}

impl SteadyClock {
    /// Threads read the time a moment before they get the lock. A time that is much earlier is from
    /// another clock, such as a paused one or a test scope's, and the line goes on from where it was.
    fn read(&mut self, now: Duration) -> Duration {
        if now.saturating_add(self.lead).saturating_add(Duration::from_secs(1)) < self.latest {
            self.lead = self.latest - now;
        }
        let next = self.latest.saturating_add(Duration::from_nanos(1));
        self.latest = now.saturating_add(self.lead).max(next);
        self.latest
    }
}

#[cfg(test)]
mod tests;
