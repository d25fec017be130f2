//! The life of an attempt, with no I/O.

use std::time::Duration;

use crate::guards::Guards;
use crate::machine::{Decision, Failure, Randomness, State};
use crate::policy::Policy;

/// The attempt that one call is on. It is admitted, and then it succeeds, fails or is dropped. A
/// failure that is to be retried turns it into the next attempt.
///
/// It is told the policy, the guards and the time. [`Call`](super::Call) finds those for a real
/// call, and the simulator brings its own.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    state: State,
    /// Whether the call has had an attempt, and so has added its share to the budget.
    has_begun: bool,
}

impl Attempt {
    /// The first attempt of a call.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next attempt at a stored message.
    #[cfg(feature = "tokio")]
    pub(crate) fn resuming(state: State) -> Self {
        Self { state, has_begun: state.attempt() > 1 }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Lets the attempt begin. A call's first attempt adds its share to the budget.
    #[inline]
    pub fn admit(&mut self, policy: &Policy, guards: Option<&Guards>) {
        if let (false, Some(budget), Some(guards)) = (self.has_begun, policy.budget, guards) {
            guards.bucket.deposit(budget);
        }
        self.has_begun = true;
    }

    /// Ends the call. What follows is the first attempt of another.
    pub fn succeed(&mut self) {
        *self = Self::new();
    }

    /// Decides what follows a failure. `now` is on the clock of the guards, which a stored
    /// message's `failure` is not.
    #[inline]
    pub fn fail(
        &mut self,
        policy: &Policy,
        guards: Option<&Guards>,
        failure: Failure<'_>,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Decision {
        self.has_begun = true;
        let failure = guards.map_or(failure, |guards| failure.paying_from(&guards.bucket, now));
        self.state.decide(policy, failure, randomness)
    }
}
