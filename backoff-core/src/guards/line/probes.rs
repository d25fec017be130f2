//! Chooses the probes of an open breaker, from those in line.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Number;
use crate::destination::Probing;
use crate::guards::Rank;

#[derive(Debug, Default)]
pub(super) struct Probes {
    /// Those who may be chosen next. The first is the keeper.
    candidates: BTreeSet<(Rank, Number)>,
    /// The one that has been chosen, until it begins.
    chosen: Option<(Rank, Number)>,
    choices_made: u64,
    /// The keeper, if its timer is up to date.
    has_timer: Option<Number>,
    running: Vec<Probe>,
    /// When the last was chosen or, before the first, when the breaker opened.
    last_start: Duration,
}

#[derive(Debug)]
struct Probe {
    number: Number,
    began: Duration,
    may_last: bool,
}

impl Probes {
    /// Starts afresh as the breaker opens or closes, with these candidates.
    pub(super) fn reset(&mut self, now: Duration, waiting: impl Iterator<Item = (Rank, Number)>) {
        let (candidates, choices_made) = (waiting.collect(), self.choices_made);
        *self = Self { candidates, choices_made, last_start: now, ..Self::default() };
    }

    pub(super) fn join(&mut self, number: Number, rank: Rank) {
        if self.chosen() != Some(number) {
            self.candidates.insert((rank, number));
        }
    }

    pub(super) fn leave(&mut self, number: Number, rank: Rank) {
        self.candidates.remove(&(rank, number));
        self.chosen.take_if(|chosen| chosen.1 == number);
    }

    pub(super) fn chosen(&self) -> Option<Number> {
        self.chosen.map(|(_, number)| number)
    }

    pub(super) fn last_start(&self) -> Duration {
        self.last_start
    }

    /// When the next may be chosen.
    pub(super) fn next(&self, probing: Probing) -> Duration {
        let spacing = match self.candidates.first() {
            Some((Rank::TriedMessage, _)) => probing.slowed_spacing,
            _ => probing.spacing,
        };
        let has_room = self.running.last().map(|probe| probe.began.saturating_add(probing.lease));
        let is_due = self.last_start.saturating_add(spacing).max(probing.not_before);
        is_due.max(has_room.unwrap_or_default())
    }

    /// Chooses a probe, if one is due. An asker that cannot wait has only this chance, so it is chosen
    /// unless a better probe is waiting.
    pub(super) fn choose(
        &mut self,
        asker: (Rank, Number),
        can_wait: bool,
        probing: Probing,
        now: Duration,
    ) -> Option<Number> {
        if self.chosen() == Some(asker.1) || self.next(probing) > now {
            return None;
        }
        let is_best = self.candidates.first().is_some_and(|best| best.0 == asker.0);
        let chosen = if is_best && !can_wait { asker } else { self.pick() };
        self.candidates.remove(&chosen);
        (self.chosen, self.last_start, self.has_timer) = (Some(chosen), now, None);
        Some(chosen.1)
    }

    /// No run of bad calls may hide a destination that is up. So one probe in four is of the second best
    /// rank, and one in sixteen of the third. In a rank it takes the newest and one from anywhere by turns.
    fn pick(&mut self) -> (Rank, Number) {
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
        (rank, chosen)
    }

    pub(super) fn begin(&mut self, number: Number, may_last: bool, now: Duration) {
        self.running.push(Probe { number, began: now, may_last });
        self.has_timer = None;
    }

    pub(super) fn end(&mut self, number: Number) {
        if self.running.extract_if(.., |probe| probe.number == number).count() > 0 {
            self.has_timer = None;
        }
    }

    /// When a probe began that may be meant to last, and has outlasted its lease.
    pub(super) fn lasting(&self, probing: Probing, now: Duration) -> Option<Duration> {
        let has_lasted = |probe: &&Probe| probe.may_last && now - probe.began >= probing.lease;
        self.running.iter().find(has_lasted).map(|probe| probe.began)
    }

    /// Whether this is the keeper, which is then taken to have its timer.
    pub(super) fn takes_timer(&mut self, number: Number) -> bool {
        let is_keeper = self.keeper() == Some(number);
        if is_keeper {
            self.has_timer = Some(number);
        }
        is_keeper
    }

    /// The keeper, unless its timer is up to date.
    pub(super) fn keeper_to_wake(&mut self) -> Option<Number> {
        let keeper = self.keeper().filter(|&keeper| self.has_timer != Some(keeper))?;
        self.has_timer = None;
        Some(keeper)
    }

    fn keeper(&self) -> Option<Number> {
        self.candidates.first().map(|&(_, number)| number)
    }
}
