//! A policy's waits, as an iterator.

use core::{iter::FusedIterator, time::Duration};

use super::Policy;
use crate::machine::{Decision, Failure, Randomness, State};

/// The waits of one call whose attempts all fail at once. See [`Policy::delays`].
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy"]
pub struct Delays {
    policy: Policy,
    randomness: Randomness,
    /// `None` once the policy has stopped.
    state: Option<State>,
    now: Duration,
}

impl Delays {
    pub(super) fn new(policy: Policy, randomness: Randomness) -> Self {
        Self { policy, randomness, state: Some(State::new()), now: Duration::ZERO }
    }
}

impl Iterator for Delays {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let failure = Failure::at(self.now);
        match self.state.as_mut()?.decide(&self.policy, failure, &mut self.randomness) {
            Decision::Wait(wait) => {
                self.now = self.now.saturating_add(wait);
                Some(wait)
            }
            Decision::Stop(_) => {
                self.state = None;
                None
            }
        }
    }
}

impl FusedIterator for Delays {}
