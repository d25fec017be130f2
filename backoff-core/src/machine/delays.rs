//! A policy's waits, as an iterator.

use core::{iter::FusedIterator, time::Duration};

use super::{Decision, Failure, Randomness, State};
use crate::policy::Policy;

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

impl Policy {
    /// The waits of one call whose attempts all fail at once, with fresh jitter.
    ///
    /// The iterator is endless if the policy never gives up. It does not touch the budget.
    ///
    /// ```
    /// let policy: backoff_core::Policy = r#"hybrid(base = "50ms"), max = 5"#.parse()?;
    /// let millis: Vec<_> = policy.delays().map(|wait| wait.as_millis()).collect();
    /// assert_eq!(millis, [50, 100, 150, 300, 600]);
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    #[cfg(feature = "std")]
    pub fn delays(&self) -> Delays {
        self.delays_with(Randomness::new())
    }

    /// Like [`delays`](Self::delays), with jitter drawn from `randomness`.
    ///
    /// ```
    /// use backoff_core::{Policy, machine::Randomness};
    ///
    /// let policy = Policy::default();
    /// let seeded = || policy.delays_with(Randomness::seeded(7));
    /// assert!(seeded().eq(seeded()));
    /// ```
    pub fn delays_with(&self, randomness: Randomness) -> Delays {
        Delays { policy: self.clone(), randomness, state: Some(State::new()), now: Duration::ZERO }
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
