//! Steady traffic to a server that goes down for a while.
//!
//! The server first hangs for a second, and then the requests that it holds all fail at once: this
//! is what puts clients in step. It refuses the rest until it is back. When up, it refuses what would
//! queue for over 100 ms, and a refusal costs it a tenth of a success: so a storm can sustain itself.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use backoff_core::Policy;
use serde::Serialize;

use super::Model;
use super::process::{MILLISECOND, Process, SECOND, Time, TimedAttempt, in_milliseconds, time};

/// Load is counted over windows of this length.
pub(super) const WINDOW: Time = 100 * MILLISECOND;
const HANG: Time = SECOND;
const LONGEST_QUEUE: Time = 100 * MILLISECOND;
/// No call begins in the run's last second, so that those which need no retry all finish.
const COOLDOWN: Time = SECOND;
/// Every call of a trial may be waiting at once, and so in memory.
const MAX_CALLS: u64 = 20_000_000;

pub(super) struct Outage {
    pub(super) clients: u32,
    pub(super) downtime: Duration,
    /// As a multiple of the steady load.
    pub(super) capacity: f64,
}

/// Means over the trials. Loads are multiples of the steady load.
#[derive(Serialize)]
pub(super) struct Results {
    /// The share of all calls that had succeeded by the end of the run.
    pub(super) success_rate: f64,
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

impl Outage {
    pub(super) fn down(&self) -> Range<Time> {
        5 * SECOND..5 * SECOND + time(self.downtime)
    }

    /// When the last call begins.
    pub(super) fn end(&self) -> Time {
        (self.down().end + (45 * SECOND).max(2 * time(self.downtime))).next_multiple_of(SECOND)
    }

    fn calls(&self) -> u64 {
        u64::from(self.clients) * (self.end() / SECOND)
    }
}

impl Model for Outage {
    type Results = Results;

    /// Supposes that the server never recovers, so that the average call fails for half of the run.
    fn requests(&self, policy: &Policy) -> Result<f64, String> {
        let calls = self.calls();
        if calls > MAX_CALLS {
            return Err(format!(
                "a run would have {calls} calls, and the limit is {MAX_CALLS}; use fewer clients or a shorter downtime"
            ));
        }
        let mut requests = 0.0;
        for mut process in Process::trials(policy, 10, 0) {
            let (mut attempt, mut next) = (TimedAttempt::default(), Some(0));
            while let Some(began) = next.filter(|&began| began < self.end() / 2) {
                let answered = began + process.leg() + process.leg();
                let gives_up = began.saturating_add(policy.timeout().map_or(Time::MAX, time));
                let failed = answered.min(gives_up).max(began + MILLISECOND);
                process.admit(&mut attempt, began);
                next = process.fail(&mut attempt, failed, false);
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
        let (mut recoveries, mut windows) = (Some(0), vec![0; (self.end() / WINDOW) as usize]);
        for process in Process::trials(policy, trials, seed) {
            let trial = Trial::new(self, policy, process).run(&mut advance);
            successes += trial.successes;
            requests += trial.requests.iter().sum::<u64>();
            peaks += trial.requests.iter().max().unwrap_or(&0);
            longest_calls += trial.longest_call;
            recoveries = recoveries
                .filter(|_| trial.last_refusal + SECOND < self.end())
                .map(|sum| sum + trial.last_refusal.saturating_sub(self.down().end));
            windows.iter_mut().zip(trial.requests).for_each(|(sum, requests)| *sum += requests);
        }

        let trials = u64::from(trials);
        let per_call = |sum: u64| sum as f64 / (trials * self.calls()) as f64;
        let load =
            |sum: u64| (sum * (SECOND / WINDOW)) as f64 / (trials * u64::from(self.clients)) as f64;
        Results {
            success_rate: per_call(successes),
            amplification: per_call(requests),
            peak_load: load(peaks),
            recovery_ms: recoveries.map(|sum| in_milliseconds(sum / trials)),
            longest_call_ms: in_milliseconds(longest_calls / trials),
            load: windows.into_iter().map(load).collect(),
        }
    }
}

struct Call {
    began: Time,
    attempt: TimedAttempt,
    timed_out: bool,
}

/// What happens next to a call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Sends,
    /// It is decided when it happens, since the budget must see failures in order.
    Fails,
}

struct Trial<'a> {
    model: &'a Outage,
    timeout: Time,
    process: Process<'a>,
    /// The calls that have failed at least once, and the places among them that are free again.
    calls: Vec<Call>,
    free: Vec<u32>,
    events: BinaryHeap<Reverse<(Time, u32, Event)>>,
    /// When the server will have got through the work that it has taken on.
    busy_until: Time,
    /// The requests sent in each window.
    requests: Vec<u64>,
    successes: u64,
    longest_call: Time,
    last_refusal: Time,
}

impl<'a> Trial<'a> {
    fn new(model: &'a Outage, policy: &Policy, process: Process<'a>) -> Self {
        Self {
            model,
            // Time must move on, however short the timeout.
            timeout: policy.timeout().map_or(Time::MAX, time).max(MILLISECOND),
            process,
            calls: Vec::new(),
            free: Vec::new(),
            events: BinaryHeap::new(),
            busy_until: 0,
            requests: vec![0; ((model.end() + COOLDOWN) / WINDOW) as usize],
            successes: 0,
            longest_call: 0,
            last_refusal: 0,
        }
    }

    fn run(mut self, mut advance: impl FnMut(f64)) -> Self {
        let (clients, seconds) = (u64::from(self.model.clients), self.model.end() / SECOND);
        for second in 0..seconds {
            for client in 0..clients {
                let now = second * SECOND + client * SECOND / clients;
                self.run_until(now);
                let call = Call { began: now, attempt: TimedAttempt::default(), timed_out: false };
                let index = self.free.pop().unwrap_or(self.calls.len() as u32);
                match self.calls.get_mut(index as usize) {
                    Some(place) => *place = call,
                    None => self.calls.push(call),
                }
                self.send(now, index);
            }
            advance(1.0 / seconds as f64);
        }
        self.run_until(self.model.end() + COOLDOWN);
        self
    }

    fn run_until(&mut self, end: Time) {
        while let Some(&Reverse((now, index, event))) =
            self.events.peek().filter(|next| next.0.0 < end)
        {
            self.events.pop();
            let call = &mut self.calls[index as usize];
            match event {
                Event::Sends => self.send(now, index),
                Event::Fails => match self.process.fail(&mut call.attempt, now, call.timed_out) {
                    Some(at) => self.events.push(Reverse((at, index, Event::Sends))),
                    None => self.free.push(index),
                },
            }
        }
    }

    fn send(&mut self, now: Time, index: u32) {
        self.requests[(now / WINDOW) as usize] += 1;
        let (served, replied) = self.serve(now);
        let answered = replied + self.process.leg() + self.process.leg();
        let call = &mut self.calls[index as usize];
        self.process.admit(&mut call.attempt, now);
        call.timed_out = answered - now > self.timeout;
        if served && !call.timed_out {
            call.attempt.succeed();
            self.successes += 1;
            self.longest_call = self.longest_call.max(answered - call.began);
            self.free.push(index);
        } else {
            self.events.push(Reverse((
                now + self.timeout.min(answered - now),
                index,
                Event::Fails,
            )));
        }
    }

    /// Whether the server takes a request that is sent now, and when it replies.
    fn serve(&mut self, now: Time) -> (bool, Time) {
        let down = self.model.down();
        if down.contains(&now) {
            return (false, now.max(down.start + HANG));
        }
        let cost = SECOND as f64 / (f64::from(self.model.clients) * self.model.capacity);
        let starts = self.busy_until.max(now);
        if starts - now <= LONGEST_QUEUE {
            self.busy_until = starts + cost as Time;
            return (true, starts);
        }
        // Past twice the queue, the network drops requests before they cost anything.
        self.busy_until = (starts + (cost / 10.0) as Time).min(starts.max(now + 2 * LONGEST_QUEUE));
        self.last_refusal = now;
        (false, now)
    }
}
