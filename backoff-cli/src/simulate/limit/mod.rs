//! Clients of a server that says "slow down".

mod options;
mod server;

use backoff_core::Policy;
use serde::Serialize;

pub(super) use self::options::Options;
use self::server::{Limiter, Limits, Rate};
use super::clients::{Clients, End, Server};
use super::model::Model;
use super::process::{Failed, Fleet, SECOND, Time, in_milliseconds};

/// A run is counted in spans, of which the least time has this many.
const SPANS: u64 = 100;
/// A run is ended after this many times the least time.
const LONGEST_RUN: u64 = 50;

pub(super) struct Limited {
    name: String,
    limits: Limits,
    latency: Time,
    clients: u32,
    /// If so, the calls come at this rate and there are no clients.
    arrivals: Option<Rate>,
    calls: u32,
    processes: u32,
}

/// Means over the trials.
#[derive(Default, Serialize)]
pub(super) struct Results {
    pub(super) server: String,
    /// The share of all calls that had succeeded by the end of the run.
    pub(super) success_rate: f64,
    /// Requests for each call.
    pub(super) amplification: f64,
    /// When the last call ended.
    pub(super) time_ms: f64,
    /// About the least in which all could have succeeded.
    pub(super) least_ms: f64,
    /// The successes of the process that had fewest, as a share of an even part.
    pub(super) least_share: f64,
    /// The length of each span below, which are those of the first trial.
    pub(super) span_ms: f64,
    pub(super) spans: Vec<Span>,
}

/// In requests a second.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Span {
    pub(super) sent: f64,
    pub(super) served: f64,
    pub(super) limit: Option<f64>,
}

struct Trial<'a> {
    model: &'a Limited,
    limiter: Limiter,
    span: Time,
    spans: Vec<Span>,
    begun: u32,
    requests: u64,
    /// By process.
    successes: Vec<u32>,
    last_end: Time,
}

impl Limited {
    /// In seconds, as is the next.
    fn time_to_serve(&self, calls: f64, rate: Option<Rate>, saved: f64) -> f64 {
        let latency = self.latency as f64 / SECOND as f64;
        let for_rate = rate.map_or(0.0, |rate| match self.limits.has_windows {
            true => ((calls / saved).ceil() - 1.0) * saved / rate.per_second(),
            false => (calls - saved) / rate.per_second(),
        });
        let clients = self.arrivals.is_none().then_some(self.clients);
        let at_once = self.limits.concurrency.into_iter().chain(clients).min();
        for_rate.max(at_once.map_or(0.0, |at_once| calls * latency / f64::from(at_once)))
    }

    /// When the rate changes, and the least time in which all calls could succeed.
    fn times(&self) -> (Time, Time) {
        let Limits { rate, later_rate, .. } = self.limits;
        let (calls, saved) = (f64::from(self.calls), rate.map_or(0.0, |it| self.limits.burst(it)));
        let half = self.time_to_serve(calls / 2.0, rate, saved);
        let all = match later_rate {
            Some(_) => half + self.time_to_serve(calls / 2.0, later_rate, 0.0),
            None => self.time_to_serve(calls, rate, saved),
        };
        let all = all.max(self.arrivals.map_or(0.0, |arrivals| calls / arrivals.per_second()));
        let time = |seconds: f64| (seconds * SECOND as f64) as Time;
        (time(half), time(all).saturating_add(self.latency))
    }

    fn trial<'a>(&'a self, policy: &Policy, fleet: Fleet<'_>) -> Trial<'a> {
        let (changes_at, least) = self.times();
        let first = if self.arrivals.is_some() { self.calls } else { self.clients.min(self.calls) };
        let trial = Trial {
            model: self,
            limiter: Limiter::new(self.limits, changes_at),
            span: least / SPANS,
            spans: Vec::new(),
            begun: first,
            requests: 0,
            successes: vec![0; self.processes as usize],
            last_end: 0,
        };
        let (mut clients, mut now) = (Clients::new(trial, policy, fleet), 0);
        let end = least.saturating_mul(LONGEST_RUN);
        for call in 0..first {
            clients.begin(now, (call % self.processes) as usize);
            now += self.arrivals.map_or(0, |rate| clients.fleet.next_arrival(rate.per_second()));
        }
        if clients.run_until(end) {
            clients.server.last_end = end;
        }
        clients.server
    }
}

impl Server for Trial<'_> {
    fn answer(&mut self, now: Time, fleet: &mut Fleet<'_>) -> (Time, Option<Failed>) {
        let ends = now + fleet.about(self.model.latency);
        let taken = self.limiter.take(now, ends, fleet.happens(self.model.limits.flaky));
        let (index, weight) = ((now / self.span) as usize, SECOND as f64 / self.span as f64);
        self.spans.resize(self.spans.len().max(index + 1), Span::default());
        self.spans[index].sent += weight;
        self.spans[index].served += if taken.is_ok() { weight } else { 0.0 };
        self.requests += 1;
        match taken {
            Ok(()) => (ends, None),
            Err(hint) => (ends.min(now + fleet.leg() + fleet.leg()), Some(Failed::Busy { hint })),
        }
    }

    fn ended(&mut self, End { has_succeeded, at, process, .. }: End) -> bool {
        self.successes[process] += u32::from(has_succeeded);
        self.last_end = at;
        let has_more = self.begun < self.model.calls;
        self.begun += u32::from(has_more);
        has_more
    }
}

impl Model for Limited {
    type Results = Results;

    /// A call that is never given up is taken to be refused as fast as it can ask, until the least time.
    fn requests(&self, policy: &Policy) -> Result<f64, String> {
        let (calls, least) = (f64::from(self.calls), self.times().1);
        if self.arrivals.is_none() && self.processes > self.clients {
            let (processes, clients) = (self.processes, self.clients);
            return Err(format!(
                "there are {processes} processes and only {clients} clients; use fewer processes"
            ));
        }
        if least > 3650 * 86_400 * SECOND {
            return Err("the server would need over ten years for those calls; use fewer".into());
        }
        let waiting = if self.arrivals.is_some() { calls } else { self.clients.into() };
        let first_wait = policy.delays().nth(10).unwrap_or_default().as_nanos() as f64;
        let ceaseless =
            calls + waiting * least as f64 / (first_wait + self.latency.min(SECOND / 50) as f64);
        let counted = policy.max().filter(|_| policy.reset_after().is_none());
        Ok(counted.map_or(f64::MAX, |max| calls * (f64::from(max) + 1.0)).min(ceaseless))
    }

    fn run(
        &self,
        policy: &Policy,
        trials: u32,
        seed: u64,
        mut advance: impl FnMut(f64),
    ) -> Results {
        let least_ms = in_milliseconds(self.times().1);
        let mut mean = Results { server: self.name.clone(), least_ms, ..Results::default() };
        let (trials_run, calls) = (f64::from(trials), f64::from(self.calls));
        for fleet in Fleet::trials(policy, self.processes, trials, seed) {
            let Trial { limiter, span, mut spans, requests, successes, last_end, .. } =
                self.trial(policy, fleet);
            let succeeded = f64::from(successes.iter().sum::<u32>());
            let fewest = f64::from(successes.into_iter().min().unwrap_or_default());
            mean.success_rate += succeeded / calls / trials_run;
            mean.amplification += requests as f64 / calls / trials_run;
            mean.time_ms += in_milliseconds(last_end) / trials_run;
            mean.least_share +=
                fewest * f64::from(self.processes) / succeeded.max(1.0) / trials_run;
            if mean.spans.is_empty() {
                for (index, counted) in (0..).zip(&mut spans) {
                    counted.limit = limiter.rate_at(index * span).map(Rate::per_second);
                }
                (mean.spans, mean.span_ms) = (spans, in_milliseconds(span));
            }
            advance(1.0);
        }
        mean
    }
}
