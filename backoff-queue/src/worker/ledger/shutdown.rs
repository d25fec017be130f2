//! The steps of a shutdown, and when each is due.

use std::time::{Duration, Instant};

use super::holdings::Holdings;

/// After the grace period, how long cancelled handlers have to end before their jobs go back anyway.
const TIME_TO_CANCEL: Duration = Duration::from_millis(500);
/// After the grace period, how long the store has to take what is unsettled.
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

pub(super) struct Shutdown {
    grace_end: Instant,
    next: Step,
}

#[derive(Clone, Copy)]
enum Step {
    Cancel,
    Abandon,
    GiveUp,
}

pub(super) enum Progress {
    Going,
    Over,
    OutOfTime,
}

impl Shutdown {
    pub(super) fn new(grace_end: Instant) -> Self {
        Self { grace_end, next: Step::Cancel }
    }

    pub(super) fn hasten(&mut self, grace_end: Instant) {
        self.grace_end = self.grace_end.min(grace_end);
    }

    pub(super) fn next_deadline(&self) -> Instant {
        match self.next {
            Step::Cancel => self.grace_end,
            Step::Abandon => self.grace_end + TIME_TO_CANCEL,
            Step::GiveUp => self.grace_end + TIME_TO_SETTLE,
        }
    }

    /// Takes the steps that are due. The worker `may_hold_more` jobs than it has heard of.
    pub(super) fn advance<E>(
        &mut self,
        holdings: &mut Holdings<E>,
        may_hold_more: bool,
        now: Instant,
    ) -> Progress {
        holdings.hand_back_parked();
        if holdings.is_empty() && !may_hold_more {
            return Progress::Over;
        }
        while now >= self.next_deadline() {
            self.next = match self.next {
                Step::Cancel => {
                    holdings.cancel_all();
                    Step::Abandon
                }
                Step::Abandon => {
                    holdings.abandon_cancelling();
                    Step::GiveUp
                }
                Step::GiveUp if holdings.is_empty() => return Progress::Over,
                Step::GiveUp => return Progress::OutOfTime,
            };
        }
        Progress::Going
    }
}
