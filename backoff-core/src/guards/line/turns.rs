//! Says whose turn is next, and when: it spaces attempts out, and holds them to a number at once.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Number;
use crate::destination::Allowance;

/// After so many retries in a row have gone ahead of a first attempt, it goes.
const MOST_OVERTAKEN: u32 = 7;
/// A keeper that leaves its turn untaken for this long is a future that nobody polls. The whole line is
/// then woken, so it is given the second time too for each that waits.
const STALLED: (Duration, Duration) = (Duration::from_millis(50), Duration::from_micros(100));
/// A busy program is late for its turns. At a learned rate, those of this long ago may still be taken.
const CATCH_UP: Duration = Duration::from_millis(20);
/// A timer rings up to this late. At a high written rate the next turn makes up for that, or few would be used.
const TIMER_GRAIN: Duration = Duration::from_millis(2);
/// No timer can space turns out within this time, so those of a written rate may go together.
const TIMER_TICK: Duration = Duration::from_millis(1);
/// With turns this far apart, a late timer costs too little to make up for.
const SLOW: Duration = Duration::from_millis(100);
/// The line's clock adds a nanosecond for each event, which must not make a timer seem early.
const CLOCK_GRAIN: Duration = Duration::from_micros(1);
/// One part in so many of a burst may go without asking.
const SPARED_PART: u32 = 16;

#[derive(Debug, Default)]
pub(super) struct Turns {
    retries: BTreeSet<Number>,
    first_attempts: BTreeSet<Number>,
    /// How many retries have gone ahead of the first of those.
    overtaken: u32,
    /// The keeper and when it will ask again, if that is up to date. It is the end of time while it waits for a slot.
    timer: Option<(Number, Duration)>,
    /// A keeper that another has found able to go, and when.
    slow_keeper: Option<(Number, Duration)>,
    /// When the last turn was due, for the learned spacing.
    last_turn: Duration,
    /// When the attempts so far would be over, if each took its written spacing.
    paid_until: Duration,
    /// By when the latest of them had begun.
    last_start: Duration,
    /// Attempts that have begun without asking, and are not yet in `paid_until`.
    unasked: u32,
}

/// Why an attempt may not begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    /// Its turn comes after this long.
    Time(Duration),
    /// Others must go first, or end.
    Others,
    /// The keeper is to go within this long, or else is stalled.
    SlowKeeper(Duration),
}

impl Turns {
    pub(super) fn join(&mut self, number: Number, goes_first: bool) {
        if goes_first { &mut self.retries } else { &mut self.first_attempts }.insert(number);
    }

    pub(super) fn leave(&mut self, number: Number) {
        self.retries.remove(&number);
        self.first_attempts.remove(&number);
        self.timer.take_if(|timer| timer.0 == number);
    }

    pub(super) fn clear(&mut self) {
        (self.retries, self.first_attempts, self.timer) = Default::default();
    }

    /// Takes these in as a breaker closes. The first of them may go at once.
    pub(super) fn restart(&mut self, waiting: impl Iterator<Item = (Number, bool)>) {
        waiting.for_each(|(number, goes_first)| self.join(number, goes_first));
        (self.last_turn, self.timer) = (Duration::ZERO, None);
    }

    /// When the next attempt may begin, if it has a slot.
    pub(super) fn next(&self, allowance: &Allowance) -> Duration {
        let Allowance { not_before, spacing, written_spacing, .. } = *allowance;
        let written = match written_spacing {
            Duration::ZERO => Duration::ZERO,
            _ => self.paid_until.saturating_sub(written_burst(allowance) - written_spacing),
        };
        let learned =
            if spacing.is_zero() { spacing } else { self.last_turn.saturating_add(spacing) };
        not_before.max(written).max(learned)
    }

    /// What keeps any attempt from beginning now.
    pub(super) fn wait_for_room(
        &mut self,
        allowance: &Allowance,
        running: u32,
        now: Duration,
    ) -> Option<Hold> {
        let Allowance { written_spacing, at_once, .. } = *allowance;
        if self.unasked > 0 {
            // They may have begun just now, so they are paid for from now.
            let owed = written_spacing.saturating_mul(std::mem::take(&mut self.unasked));
            self.paid_until = self.paid_until.max(now).saturating_add(owed);
            self.last_start = now;
        }
        // Only a swap to a higher rate can leave more than a burst to be paid for.
        let whole_burst = self.last_start.saturating_add(written_burst(allowance));
        self.paid_until = self.paid_until.min(whole_burst);
        self.last_turn = self.last_turn.min(now.saturating_add(CLOCK_GRAIN));

        match (self.next(allowance).saturating_sub(now), clock_grain(allowance)) {
            (wait, grain) if wait > grain => Some(Hold::Time(wait - grain / 2)),
            _ => at_once.is_some_and(|most| running >= most).then_some(Hold::Others),
        }
    }

    /// What keeps this one, which is in line, from beginning. `room` is from [`Self::wait_for_room`].
    pub(super) fn hold(
        &mut self,
        number: Number,
        room: Option<Hold>,
        is_new: bool,
        now: Duration,
    ) -> Option<Hold> {
        let keeper = self.keeper()?;
        if keeper == number {
            self.timer = room.map(|hold| match hold {
                Hold::Time(wait) => (number, now.saturating_add(wait)),
                _ => (number, Duration::MAX),
            });
            self.slow_keeper = None;
            return room;
        }
        Some(match room {
            None => Hold::SlowKeeper(self.patience()),
            // The keeper's task may be this one's, and poll it no more until this call has ended.
            Some(Hold::Time(wait)) if is_new => {
                Hold::SlowKeeper(wait.saturating_add(self.patience()))
            }
            Some(_) => Hold::Others,
        })
    }

    /// Whether a keeper other than this one has left its turn untaken for too long. It has one now.
    pub(super) fn is_stalled(&mut self, number: Number, now: Duration) -> bool {
        let Some(keeper) = self.keeper().filter(|&keeper| keeper != number) else { return false };
        self.slow_keeper.take_if(|slow| slow.0 != keeper);
        now - self.slow_keeper.get_or_insert((keeper, now)).1 >= self.patience() - CLOCK_GRAIN
    }

    fn patience(&self) -> Duration {
        STALLED.0 + STALLED.1 * (self.retries.len() + self.first_attempts.len()) as u32
    }

    /// Records that this one's attempt begins.
    pub(super) fn take(&mut self, number: Number, allowance: &Allowance, now: Duration) {
        let Allowance { not_before, spacing, written_spacing, burst, .. } = *allowance;
        let is_retry = self.retries.contains(&number);
        let has_waited = is_retry || self.first_attempts.contains(&number);
        self.overtaken =
            if is_retry && !self.first_attempts.is_empty() { self.overtaken + 1 } else { 0 };

        let late = |most| if has_waited { most } else { Duration::ZERO };
        let saved = spacing.saturating_mul(burst - 1).max(late(CATCH_UP));
        let due = self.last_turn.saturating_add(spacing).max(not_before);
        self.last_turn = due.max(now.saturating_sub(saved));

        // A burst makes up for a late timer by itself, if it is long enough.
        let in_burst = written_burst(allowance) - written_spacing;
        let grain = late(if written_spacing < SLOW { TIMER_GRAIN } else { Duration::ZERO });
        let is_for_rate = self.paid_until.saturating_add(CATCH_UP) > now;
        let forgiven = if is_for_rate { grain.saturating_sub(in_burst) } else { Duration::ZERO };
        self.last_start = now.saturating_add(clock_grain(allowance));
        self.paid_until =
            self.paid_until.max(now.saturating_sub(forgiven)).saturating_add(written_spacing);
    }

    /// The destination has refused an attempt that began then, so turns that were saved up are not to be had.
    /// If it was a retry, a first attempt goes next, to show whether the fault is that call's own.
    pub(super) fn note_refusal(&mut self, began: Duration, was_retry: bool) {
        self.last_turn = self.last_turn.max(began.saturating_sub(CATCH_UP));
        self.overtaken = if was_retry { MOST_OVERTAKEN } else { self.overtaken };
    }

    pub(super) fn note_unasked(&mut self, attempts: u32) {
        self.unasked = self.unasked.saturating_add(attempts);
    }

    /// How many attempts the written rate has room for from now on, even if they all come together.
    /// They are paid for late, which takes from a later burst, so they are a small part of one.
    pub(super) fn spare(&self, allowance: &Allowance, now: Duration) -> u32 {
        let burst = written_burst(allowance);
        let room = burst.saturating_sub(self.paid_until.saturating_sub(now));
        let spared = room.min(burst / SPARED_PART).as_nanos();
        spared.checked_div(allowance.written_spacing.as_nanos()).unwrap_or(0) as u32
    }

    /// Has the keeper ask again, if the allowance has changed so that its timer would ring late.
    pub(super) fn hasten(&mut self, allowance: &Allowance) {
        let next = self.next(allowance).saturating_add(TIMER_GRAIN);
        self.timer.take_if(|timer| timer.1 > next);
    }

    pub(super) fn note_free_slot(&mut self) {
        self.timer.take_if(|timer| timer.1 == Duration::MAX);
    }

    /// The keeper, unless its timer is up to date.
    pub(super) fn keeper_to_wake(&mut self) -> Option<Number> {
        let keeper = self.keeper()?;
        self.timer.take_if(|timer| timer.0 != keeper);
        self.timer.is_none().then_some(keeper)
    }

    fn keeper(&self) -> Option<Number> {
        let (retry, first_attempt) = (self.retries.first(), self.first_attempts.first());
        match self.overtaken < MOST_OVERTAKEN {
            true => retry.or(first_attempt).copied(),
            false => first_attempt.or(retry).copied(),
        }
    }
}

/// How early a turn may be taken.
fn clock_grain(allowance: &Allowance) -> Duration {
    CLOCK_GRAIN.min(allowance.written_spacing.max(allowance.spacing) / 1000)
}

/// The time in which the written rate pays for a whole burst.
fn written_burst(allowance: &Allowance) -> Duration {
    allowance.written_spacing.saturating_mul(allowance.burst).max(TIMER_TICK)
}
