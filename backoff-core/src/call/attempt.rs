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
    stage: Stage,
}

#[derive(Clone, Copy, Debug, Default)]
enum Stage {
    /// The call has not begun.
    #[default]
    First,
    /// An earlier attempt has failed.
    Retry,
    /// It has been admitted.
    Running,
}

impl Attempt {
    /// The first attempt of a call.
    pub fn new() -> Self {
        Self::default()
    }

    /// The next attempt at a stored message.
    #[cfg(feature = "tokio")]
    pub(crate) fn resuming(state: State) -> Self {
        Self { state, stage: if state.attempt() == 1 { Stage::First } else { Stage::Retry } }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Lets the attempt begin. A call's first attempt adds its share to the budget.
    #[inline]
    pub fn admit(&mut self, policy: &Policy, guards: Option<&Guards>) {
        if let (Stage::First, Some(budget), Some(guards)) = (self.stage, policy.budget, guards) {
            guards.bucket.deposit(budget);
        }
        self.stage = Stage::Running;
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
        self.stage = Stage::Retry;
        let failure = guards.map_or(failure, |guards| failure.paying_from(&guards.bucket, now));
        self.state.decide(policy, failure, randomness)
    }
}
