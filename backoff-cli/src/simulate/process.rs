//! What the models share: virtual time, the network, and the processes that the clients run in.

use std::mem::take;
use std::task::Waker;
use std::time::Duration;

use backoff_core::__private::cli::{Admission, Asking, Course, Guards, Permit, Shows};
use backoff_core::Policy;
use backoff_core::machine::{Decision, Failure, Randomness};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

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
#[derive(Default)]
pub(super) struct TimedAttempt {
    course: Course,
    permit: Permit,
    began: Time,
    /// The process that makes the call.
    pub(super) process: usize,
}

impl TimedAttempt {
    pub(super) fn in_process(process: usize) -> Self {
        Self { process, ..Self::default() }
    }
}

/// The clients of one trial. Those in one process share the policy's guards.
pub(super) struct Fleet<'a> {
    policy: &'a Policy,
    guards: Vec<Guards>,
    jitter: Randomness,
    network: Xoshiro256PlusPlus,
}

impl<'a> Fleet<'a> {
    /// A fleet of so many processes for each trial.
    pub(super) fn trials(
        policy: &'a Policy,
        processes: u32,
        trials: u32,
        seed: u64,
    ) -> impl Iterator<Item = Self> {
        let mut seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..trials).map(move |_| Self {
            policy,
            guards: (0..processes).map(|_| Guards::default()).collect(),
            jitter: Randomness::seeded(seeds.next_u64()),
            network: Xoshiro256PlusPlus::seed_from_u64(seeds.next_u64()),
        })
    }

    /// Whether something of this likelihood happens. What never does draws nothing.
    pub(super) fn happens(&mut self, share: f64) -> bool {
        share > 0.0 && self.network.random_bool(share)
    }

    /// The time that one message takes: |Normal(10 ms, 2 ms)|.
    pub(super) fn leg(&mut self) -> Time {
        let deviations: f64 = self.network.sample(StandardNormal);
        ((10.0 + 2.0 * deviations).abs() * MILLISECOND as f64) as Time
    }

    /// A time that is `mean` on average, and mostly within a third of that.
    pub(super) fn about(&mut self, mean: Time) -> Time {
        const SPREAD: f64 = 0.3;
        let deviations: f64 = self.network.sample(StandardNormal);
        (mean as f64 * (SPREAD * deviations - SPREAD * SPREAD / 2.0).exp()) as Time
    }

    /// The time to the next of arrivals that come at random, so many a second.
    pub(super) fn next_arrival(&mut self, rate: f64) -> Time {
        (self.network.sample::<f64, _>(Exp1) / rate * SECOND as f64) as Time
    }

    /// Asks the destination whether the attempt may go, and begins it if so. With no `waker`, it does.
    pub(super) fn admit(
        &self,
        timed: &mut TimedAttempt,
        now: Time,
        waker: Option<&Waker>,
    ) -> Admission<()> {
        let guarded = Some(self.guards[timed.process].of(None));
        let (answer, _) = timed.course.admit(self.policy, guarded, |_| {
            Some(Asking {
                now: Duration::from_nanos(now),
                time_left: Duration::MAX,
                can_be_refused: true,
                is_repeatable: true,
                is_timed: true,
                is_inside_probe: false,
                is_inside_attempt: false,
                waker: waker?,
            })
        });
        answer.map(|permit| (timed.permit, timed.began) = (permit, now))
    }

    pub(super) fn begin(&self, timed: &mut TimedAttempt, now: Time) {
        let _always_goes = self.admit(timed, now, None);
    }

    pub(super) fn succeed(&self, timed: &mut TimedAttempt, now: Time) {
        let (permit, guarded) =
            (take(&mut timed.permit), Some(self.guards[timed.process].of(None)));
        timed.course.succeed(&permit, self.policy, guarded, || Duration::from_nanos(now));
    }

    /// When the next attempt is due, or `None` if the call gives up.
    pub(super) fn fail(
        &mut self,
        timed: &mut TimedAttempt,
        now: Time,
        failed: Failed,
    ) -> Option<Time> {
        let (at, ran_for) = (Duration::from_nanos(now), Duration::from_nanos(now - timed.began));
        let failure = Failure::at(at).ran_for(ran_for).timed_out(failed == Failed::TimedOut);
        let (permit, guarded) =
            (take(&mut timed.permit), Some(self.guards[timed.process].of(None)));
        let (shows, failure) = match failed {
            Failed::Down => (Shows::Down, failure.busy(true)),
            Failed::TimedOut => (Shows::Down, failure),
            Failed::Answered => (Shows::Up, failure),
            Failed::Busy { hint } => {
                (Shows::Up, failure.busy(true).retry_after(hint.map(Duration::from_nanos)))
            }
        };
        match timed.course.fail((&permit, shows), self.policy, guarded, failure, &mut self.jitter).0
        {
            Decision::Wait(wait) => Some(now.saturating_add(time(wait))),
            Decision::Stop(_) => None,
        }
    }
}

/// How an attempt failed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failed {
    /// As by a 503, which a throttle takes to mean "slow down" too.
    Down,
    TimedOut,
    /// The server gave an error that shows it to be up.
    Answered,
    /// The same, and it says "slow down".
    Busy {
        hint: Option<Time>,
    },
}
