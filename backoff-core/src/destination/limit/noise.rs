//! Finds the refusals that are not our doing.
//!
//! Some destinations refuse a share of attempts at any load, which would cut the rate without end. At a
//! real limit, cuts lessen the refusals and leave what is served as it was. So if what is served has
//! fallen far, and the refusals go on, they are noise.
//!
//! To one process, the load of others looks like noise too. If they all bore it they would drown the
//! server, so the fall must be deep, and noise is borne only up to a rate and for a time. But once calls
//! run out of time in line, caution loses more than refusals do, and a slight fall is enough. A line that is
//! only long is no such reason: to bear refusals for it would lose calls at a shared limit, to save time.

use super::{AIM, Number};

/// A round ends once it has this many refusals, and this many successes.
const ROUND: (u32, u32) = (12, 25);
/// Two rounds in a row must have been served under this share of the best one's rate.
const DEEP: f64 = 1.0 / 7.0;
/// The same, for one round in which a call was lost.
const SLIGHT: f64 = 0.8;
/// Odds up to these are what a real limit is meant to give.
const USUAL_ODDS: f64 = 1.5 * AIM;
/// The best counts for this share of itself after each round, since processes that share a limit drift apart slowly.
const FADING: f64 = 0.98;
/// More than is seen must be borne, or the rate would stay where it has fallen to.
const MARGIN: f64 = 1.5;
/// The same, once a call was lost.
const WIDE_MARGIN: f64 = 2.0;
/// Noise is borne up to this multiple of the best round's rate.
const REACH: f64 = 4.0;
/// What is borne fades over about this many attempts.
const MEMORY: f64 = 3000.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Noise {
    /// The refusals that are borne for each success.
    odds: f64,
    up_to_rate: f64,
    round: Round,
    /// The highest rate at which a round was served.
    best: f64,
    /// The odds of the last round, if it was deep.
    deep_odds: Option<f64>,
    losses: Losses,
}

/// A stored message is never lost in line, so a store keeps none of this.
#[derive(Clone, Copy, Debug, Default)]
struct Losses {
    in_this_round: bool,
    last_rounds_odds: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Round {
    refused: u32,
    served: u32,
    /// The sum of the gaps that its attempts were allowed, so time with nothing to send is left out.
    seconds: f64,
}

impl Noise {
    /// The refusals that are borne for each success, at this rate.
    pub(super) fn odds(&self, rate: f64) -> f64 {
        if rate < self.up_to_rate { self.odds } else { 0.0 }
    }

    pub(super) fn count(&mut self, is_refused: bool, gap: f64) {
        let count = if is_refused { &mut self.round.refused } else { &mut self.round.served };
        *count = count.saturating_add(1);
        self.round.seconds += gap;
        self.odds -= self.odds / MEMORY;
    }

    pub(super) fn note_lost_call(&mut self) {
        self.losses.in_this_round = true;
    }

    pub(super) fn numbers(&mut self) -> [&mut dyn Number; 7] {
        let Self { odds, up_to_rate, round, best, deep_odds, losses: _ } = self;
        let Round { refused, served, seconds } = round;
        [odds, up_to_rate, refused, served, seconds, best, deep_odds]
    }

    /// Ends the round if it is full, and says whether it has shown noise.
    pub(super) fn is_found(&mut self) -> bool {
        if self.round.refused < ROUND.0 || self.round.served < ROUND.1 {
            return false;
        }
        let Round { refused, served, seconds } = std::mem::take(&mut self.round);
        let (rate, odds) = (f64::from(served) / seconds, f64::from(refused) / f64::from(served));
        let earlier = self.deep_odds.take();
        let next = Losses { in_this_round: false, last_rounds_odds: odds };
        let losses = std::mem::replace(&mut self.losses, next);
        let lasting_odds = odds.min(losses.last_rounds_odds);
        if losses.in_this_round && rate < SLIGHT * self.best && lasting_odds > USUAL_ODDS {
            self.odds = (WIDE_MARGIN * lasting_odds).min(1.0);
            (self.up_to_rate, self.best) = (f64::INFINITY, rate);
            return true;
        }
        if rate >= DEEP * self.best {
            self.best = (FADING * self.best).max(rate);
            return false;
        }
        let Some(earlier) = earlier else {
            self.deep_odds = Some(odds);
            return false;
        };
        self.odds = (MARGIN * odds.min(earlier)).min(1.0);
        (self.up_to_rate, self.best) = (REACH * self.best * (1.0 + odds), rate);
        true
    }
}
