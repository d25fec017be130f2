//! The optimistic-lock model of Marc Brooker's "Exponential Backoff and Jitter" (AWS, 2015).
//!
//! All clients start at time 0, and each needs one successful write to one row. A client reads the
//! row's version and then writes, which succeeds only if the version is unchanged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use backoff_core::Policy;
use serde::Serialize;

use super::model::Model;
use super::process::{Failed, Fleet, TimedAttempt, in_milliseconds};

pub(super) struct Contention {
    pub(super) clients: u32,
}

/// Means over the trials.
#[derive(Default, Serialize)]
pub(super) struct Results {
    /// The writes that were sent.
    pub(super) calls: f64,
    /// When the last client finished.
    pub(super) time_ms: f64,
    /// The clients whose policy stopped first.
    pub(super) gave_up: f64,
}

#[derive(Default)]
struct Client {
    attempt: TimedAttempt,
    /// The version that it has read, if its next message is the write.
    read: Option<u32>,
}

impl Model for Contention {
    type Results = Results;

    /// A write fails only if another has succeeded. With no wait, about a quarter of all pairs collide.
    fn requests(&self, policy: &Policy) -> Result<f64, String> {
        let clients = f64::from(self.clients);
        let counted = policy.max().filter(|_| policy.reset_after().is_none());
        Ok(clients * (1.0 + counted.map_or(f64::MAX, f64::from).min(clients / 4.0)))
    }

    fn run(
        &self,
        policy: &Policy,
        trials: u32,
        seed: u64,
        mut advance: impl FnMut(f64),
    ) -> Results {
        let mut sum = Results::default();
        for fleet in Fleet::trials(policy, 1, trials, seed) {
            self.trial(fleet, &mut sum, || advance(1.0 / f64::from(self.clients)));
        }
        let trials = f64::from(trials);
        Results {
            calls: sum.calls / trials,
            time_ms: sum.time_ms / trials,
            gave_up: sum.gave_up / trials,
        }
    }
}

impl Contention {
    fn trial(&self, mut fleet: Fleet<'_>, sum: &mut Results, mut client_finished: impl FnMut()) {
        let mut clients = (0..self.clients).map(|_| Client::default()).collect::<Vec<_>>();
        clients.iter_mut().for_each(|client| fleet.begin(&mut client.attempt, 0));
        // When each client's next message reaches the server.
        let mut arrivals: BinaryHeap<_> =
            (0..clients.len()).map(|index| Reverse((fleet.leg(), index))).collect();
        let (mut version, mut end) = (0, 0);

        while let Some(Reverse((now, index))) = arrivals.pop() {
            let (client, answered) = (&mut clients[index], now.saturating_add(fleet.leg()));
            let sends_at = match client.read.take() {
                None => {
                    client.read = Some(version);
                    Some(answered)
                }
                Some(read) if read == version => {
                    sum.calls += 1.0;
                    version += 1;
                    None
                }
                Some(_) => {
                    let retry = fleet.fail(&mut client.attempt, answered, Failed::Answered);
                    if let Some(begins) = retry {
                        fleet.begin(&mut client.attempt, begins);
                    }
                    sum.calls += 1.0;
                    sum.gave_up += f64::from(retry.is_none());
                    retry
                }
            };
            match sends_at {
                Some(at) => arrivals.push(Reverse((at.saturating_add(fleet.leg()), index))),
                None => {
                    end = answered.max(end);
                    client_finished();
                }
            }
        }
        sum.time_ms += in_milliseconds(end);
    }
}
