//! What both models share: virtual time, the network, and the process that the clients run in.

use std::time::Duration;

use backoff_core::__private::cli::{Attempt, Guards};
use backoff_core::Policy;
use backoff_core::machine::{Decision, Failure, Randomness};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Virtual time, in nanoseconds. It saturates after five centuries.
pub(super) type Time = u64;

pub(super) const MILLISECOND: Time = 1_000_000;
pub(super) const SECOND: Time = 1000 * MILLISECOND;

pub(super) fn time(duration: Duration) -> Time {
    duration.as_nanos().try_into().unwrap_or(Time::MAX)
}

pub(super) fn in_milliseconds(time: Time) -> f64 {
    time as f64 / MILLISECOND as f64
}

/// The attempt that a call is on, and when it began.
#[derive(Clone, Default)]
pub(super) struct TimedAttempt {
    attempt: Attempt,
    began: Time,
}

impl TimedAttempt {
    pub(super) fn succeed(&mut self) {
        self.attempt.succeed();
    }
}

/// The clients of one trial. They are one process, so they share the policy's guards.
pub(super) struct Process<'a> {
    policy: &'a Policy,
    guards: Guards,
    jitter: Randomness,
    network: Xoshiro256PlusPlus,
}

impl<'a> Process<'a> {
    /// A process for each trial.
    pub(super) fn trials(policy: &'a Policy, trials: u32, seed: u64) -> impl Iterator<Item = Self> {
        let mut seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..trials).map(move |_| Self {
            policy,
            guards: Guards::default(),
            jitter: Randomness::seeded(seeds.next_u64()),
            network: Xoshiro256PlusPlus::seed_from_u64(seeds.next_u64()),
        })
    }

    /// The time that one message takes: |Normal(10 ms, 2 ms)|.
    pub(super) fn leg(&mut self) -> Time {
        let deviations: f64 = self.network.sample(StandardNormal);
        ((10.0 + 2.0 * deviations).abs() * MILLISECOND as f64) as Time
    }

    pub(super) fn admit(&self, attempt: &mut TimedAttempt, now: Time) {
        attempt.attempt.admit(self.policy, Some(&self.guards));
        attempt.began = now;
    }

    /// When the next attempt begins, or `None` if the call gives up.
    pub(super) fn fail(
        &mut self,
        attempt: &mut TimedAttempt,
        now: Time,
        timed_out: bool,
    ) -> Option<Time> {
        let (at, ran_for) = (Duration::from_nanos(now), Duration::from_nanos(now - attempt.began));
        let failure = Failure::at(at).ran_for(ran_for).timed_out(timed_out);
        match attempt.attempt.fail(self.policy, Some(&self.guards), failure, at, &mut self.jitter) {
            Decision::Wait(wait) => Some(now.saturating_add(time(wait))),
            Decision::Stop(_) => None,
        }
    }
}
