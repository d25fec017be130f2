//! The life of an attempt, with no I/O.

use std::time::Duration;

use super::admission::Visit;
use crate::guards::{Guarded, Ticket};
use crate::machine::{Decision, Failure, Randomness, State};
use crate::policy::Policy;

/// The attempt that one call is on. It is admitted, and then it succeeds, fails or is dropped. A
/// failure that is to be retried turns it into the next attempt.
///
/// It is told the policy, the guards and the time. [`Call`](super::Call) finds those for a real
/// call, and the simulator brings its own.
#[derive(Debug, Default)]
pub struct Attempt {
    pub(super) state: State,
    /// Whether the call has had an attempt, and so has added its share to the budget.
    has_begun: bool,
    /// From its admission to its outcome, if it has a breaker.
    pub(super) ticket: Option<Ticket>,
    pub(super) visit: Option<Box<Visit>>,
}

impl Attempt {
    /// The first attempt of a call.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next attempt at a stored message.
    #[cfg(feature = "tokio")]
    pub(crate) fn resuming(state: State) -> Self {
        Self { state, has_begun: state.attempt() > 1, ..Self::new() }
    }

    /// A first attempt which, if there is a ticket, has been admitted with it.
    pub(super) fn with_ticket(ticket: Option<Ticket>) -> Self {
        Self { has_begun: ticket.is_some(), ticket, ..Self::new() }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Lets the attempt begin. A call's first attempt adds its share to the budget.
    #[inline]
    pub fn admit(&mut self, policy: &Policy, guarded: Option<Guarded<'_>>) {
        if let (false, Some(budget), Some(guarded)) = (self.has_begun, policy.budget, guarded) {
            guarded.deposit(budget);
        }
        self.ticket = policy.breaker.map(|_| Ticket::now());
        self.has_begun = true;
    }

    /// Decides what follows a failure. `now` is on the clock of the guards, which a stored
    /// message's `failure` is not.
    #[inline(always)]
    pub fn fail(
        &mut self,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        failure: &Failure<'_>,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Decision {
        self.has_begun = true;
        match guarded.filter(|_| policy.budget.is_some() && failure.retryable) {
            None => self.state.decide_on(policy, failure, randomness),
            Some(guarded) => guarded.with_bucket(now, |bucket| {
                self.state.decide(policy, failure.paying_from(bucket, now), randomness)
            }),
        }
    }
}
