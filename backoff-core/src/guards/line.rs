//! One breaker's whole logic: its circuit, and the line of calls that wait at it. It takes no lock.
//!
//! No thread tends the line. The first call in it keeps the timer for the next probe or turn, and
//! the others sleep until they are woken as the first. So each call is woken about twice, however
//! long the line is.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use super::Ticket;
use super::circuit::{Change, Circuit, ProbeId};
use super::pace::Pace;
use crate::machine::Randomness;
use crate::policy::Breaker;

/// Past this, a call cannot wait.
pub(super) const MAX_IN_LINE: usize = 1_000_000;
/// A first call that is this late for its turn is a future that nobody polls, and others may pass it.
const STALLED: Duration = Duration::from_secs(1);

/// A call's place in line. The lowest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u64);

/// A call that wants to make an attempt.
pub(super) struct Asker {
    /// Its place, if it has been waiting.
    pub(super) place: Option<Place>,
    /// `None` if it can wait no longer.
    pub(super) waker: Option<Waker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Go,
    Probe(ProbeId),
    /// Ask again when woken, or after `timer` if there is one.
    Wait {
        place: Place,
        timer: Option<Duration>,
    },
    Refused {
        next_probe: Duration,
    },
}

#[derive(Debug, Default)]
pub(super) struct Line {
    pub(super) circuit: Circuit,
    /// A waker is taken out to be woken, so nobody is woken twice for one wait.
    waiting: BTreeMap<Place, Option<Waker>>,
    places_given: u64,
    /// When the breaker opened on an empty line, and the places that had been given by then.
    grew_from: (Duration, u64),
    /// While the breaker is closed, and calls still wait.
    pace: Option<Pace>,
    /// What the owner is to wake, once it has let go of its lock.
    pub(super) to_wake: Vec<Waker>,
}

impl Line {
    pub(super) fn new(circuit: Circuit) -> Self {
        Self { circuit, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn ask(
        &mut self,
        breaker: Breaker,
        asker: Asker,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Answer {
        let place = asker.place;
        let answer = match self.circuit.next_probe(breaker, now) {
            Some(Duration::ZERO) => Answer::Probe(self.circuit.send_probe(now, randomness)),
            Some(next_probe) => {
                self.wait(asker, next_probe).unwrap_or(Answer::Refused { next_probe })
            }
            None => self.paced(asker, now).unwrap_or(Answer::Go),
        };
        if let Some(place) = place.filter(|_| !matches!(answer, Answer::Wait { .. })) {
            self.leave(place);
        }
        answer
    }

    /// `None` if the call may go. Pacing is only for those that have waited, and never refuses.
    fn paced(&mut self, asker: Asker, now: Duration) -> Option<Answer> {
        let (place, first) = (asker.place?, self.first()?);
        let pace = self.pace.as_mut()?;
        let turn = pace.next_turn(now);
        // One that can wait no longer goes out of turn, but in place of another.
        if place <= first && turn <= now || asker.waker.is_none() {
            pace.take_turn(now);
            return None;
        }
        if turn.saturating_add(STALLED) <= now {
            return None;
        }
        self.wait(asker, turn.saturating_sub(now))
    }

    /// `None` if the call cannot wait. `timer` is for the first in line.
    fn wait(&mut self, Asker { place, waker }: Asker, timer: Duration) -> Option<Answer> {
        let waker = waker.filter(|_| place.is_some() || self.len() < MAX_IN_LINE)?;
        let place = place.unwrap_or_else(|| {
            self.places_given += 1;
            Place(self.places_given)
        });
        self.waiting.insert(place, Some(waker));
        Some(Answer::Wait { place, timer: (self.first() == Some(place)).then_some(timer) })
    }

    pub(super) fn leave(&mut self, place: Place) {
        let was_first = self.first() == Some(place);
        self.waiting.remove(&place);
        if was_first {
            self.wake_first();
        }
        if self.waiting.is_empty() {
            self.pace = None;
        }
    }

    pub(super) fn end_probe(&mut self, id: ProbeId) {
        if self.circuit.end_probe(id) {
            self.wake_first();
        }
    }

    /// The attempt with this ticket has had an answer.
    pub(super) fn up(&mut self, ticket: Ticket, now: Duration) -> Option<Change> {
        if !self.circuit.heeds(ticket) {
            return None;
        }
        self.pace.iter_mut().for_each(|pace| pace.succeeded(now));
        let closed = self.circuit.up(now)?;
        let (since, given) = self.grew_from;
        let pace = || Pace::new(self.places_given - given, now.saturating_sub(since), now);
        self.pace = (!self.waiting.is_empty()).then(pace);
        self.wake_first();
        Some(closed)
    }

    /// The attempt with this ticket has found the destination down. Only first attempts open a
    /// breaker, so that one bad call cannot do so by its retries.
    pub(super) fn down(
        &mut self,
        breaker: Breaker,
        (ticket, is_first): (Ticket, bool),
        now: Duration,
        randomness: &mut Randomness,
    ) -> Option<Change> {
        if !self.circuit.heeds(ticket) {
            return None;
        }
        self.pace.iter_mut().for_each(|pace| pace.failed(now));
        let opened = is_first.then(|| self.circuit.down(breaker, now, randomness))??;
        self.pace = None;
        if self.waiting.is_empty() {
            self.grew_from = (now, self.places_given);
        }
        Some(opened)
    }

    /// Has every call ask again, since its policy has changed.
    pub(super) fn wake_all(&mut self) {
        self.to_wake.extend(self.waiting.values_mut().filter_map(Option::take));
    }

    /// Closes the breaker, and lets every call go at once.
    pub(super) fn free(&mut self) {
        self.circuit.forget();
        self.pace = None;
        self.wake_all();
    }

    fn first(&self) -> Option<Place> {
        self.waiting.first_key_value().map(|(&place, _)| place)
    }

    fn wake_first(&mut self) {
        self.to_wake.extend(self.waiting.values_mut().next().and_then(Option::take));
    }
}

#[cfg(test)]
mod tests;
