//! Steady traffic to a server that goes down for a while.

mod trial;

use backoff_core::Policy;
use serde::Serialize;

use self::trial::Trial;
pub(super) use self::trial::{Outage, WINDOW};
use super::model::Model;
use super::process::{
    Failed, Fleet, MILLISECOND, SECOND, Time, TimedAttempt, in_milliseconds, time,
};

/// Every call of a trial may be waiting at once, and so in memory.
const MAX_CALLS: u64 = 20_000_000;

/// Means over the trials. Loads are multiples of the steady load.
#[derive(Serialize)]
pub(super) struct Results {
    /// The share of all calls that had succeeded by the end of the run.
    pub(super) success_rate: f64,
    /// The share that had ended with an error.
    pub(super) gave_up_rate: f64,
    /// The share that had not ended.
    pub(super) pending_rate: f64,
    /// Requests for each call.
    pub(super) amplification: f64,
    pub(super) peak_load: f64,
    /// From the server's return to the last request that it refused; `None` if that went on to the end.
    pub(super) recovery_ms: Option<f64>,
    /// The longest that a call took to succeed.
    pub(super) longest_call_ms: f64,
    /// The load in each window.
    pub(super) load: Vec<f64>,
}

impl Model for Outage {
    type Results = Results;

    /// Supposes that the server never recovers, so that the average call fails for half of the run.
    fn requests(&self, policy: &Policy) -> Result<f64, String> {
        if self.processes > self.clients {
            return Err(format!(
                "there are {} processes and only {} clients; use fewer processes",
                self.processes, self.clients
            ));
        }
        let calls = self.calls();
        if calls > MAX_CALLS {
            return Err(format!(
                "a run would have {calls} calls, and the limit is {MAX_CALLS}; use fewer clients or a shorter downtime"
            ));
        }
        let mut requests = 0.0;
        for mut fleet in Fleet::trials(policy, 1, 10, 0) {
            let (mut attempt, mut next) = (TimedAttempt::default(), Some(0));
            while let Some(began) = next.filter(|&began| began < self.end() / 2) {
                let answered = began + fleet.leg() + fleet.leg();
                let gives_up = began.saturating_add(policy.timeout().map_or(Time::MAX, time));
                let failed = answered.min(gives_up).max(began + MILLISECOND);
                fleet.begin(&mut attempt, began);
                next = fleet.fail(&mut attempt, failed, Failed::Answered);
                requests += 0.1;
            }
        }
        Ok(calls as f64 * requests)
    }

    fn run(
        &self,
        policy: &Policy,
        trials: u32,
        seed: u64,
        mut advance: impl FnMut(f64),
    ) -> Results {
        // Whole numbers are summed and divided once, so that a mean of equal trials is exact.
        let (mut successes, mut requests, mut peaks, mut longest_calls) = (0, 0, 0, 0);
        let mut give_ups = 0;
        let (mut recoveries, mut windows) = (Some(0), vec![0; (self.end() / WINDOW) as usize]);
        for fleet in Fleet::trials(policy, self.processes, trials, seed) {
            let trial = Trial::run(self, policy, fleet, &mut advance);
            successes += trial.successes;
            give_ups += trial.give_ups;
            requests += trial.requests.iter().sum::<u64>();
            peaks += trial.requests.iter().max().unwrap_or(&0);
            longest_calls += trial.longest_call;
            recoveries = recoveries
                .filter(|_| trial.last_refusal + SECOND < self.end())
                .map(|sum| sum + trial.last_refusal.saturating_sub(self.down().end));
            windows.iter_mut().zip(&trial.requests).for_each(|(sum, requests)| *sum += requests);
        }

        let trials = u64::from(trials);
        let per_call = |sum: u64| sum as f64 / (trials * self.calls()) as f64;
        let load =
            |sum: u64| (sum * (SECOND / WINDOW)) as f64 / (trials * u64::from(self.clients)) as f64;
        Results {
            success_rate: per_call(successes),
            gave_up_rate: per_call(give_ups),
            pending_rate: per_call(trials * self.calls() - successes - give_ups),
            amplification: per_call(requests),
            peak_load: load(peaks),
            recovery_ms: recoveries.map(|sum| in_milliseconds(sum / trials)),
            longest_call_ms: in_milliseconds(longest_calls / trials),
            load: windows.into_iter().map(load).collect(),
        }
    }
}
