//! One run of the outage, and the server that goes through it.
//!
//! The server first hangs for a second, and then the requests that it holds all fail at once: this
//! is what puts clients in step. It refuses the rest until it is back. When up, it refuses what would
//! queue for over 100 ms, and a refusal costs it a tenth of a success: so a storm can sustain itself.

use std::ops::Range;
use std::time::Duration;

use backoff_core::Policy;

use crate::simulate::clients::{Clients, End, Server};
use crate::simulate::process::{Failed, Fleet, MILLISECOND, SECOND, Time, time};

/// Load is counted over windows of this length.
pub(crate) const WINDOW: Time = 100 * MILLISECOND;
const HANG: Time = SECOND;
const LONGEST_QUEUE: Time = 100 * MILLISECOND;
/// No call begins in the run's last second, so that those which need no retry all finish.
const COOLDOWN: Time = SECOND;

pub(crate) struct Outage {
    pub(crate) clients: u32,
    /// The clients are dealt among these, and each has its own budget, breaker and throttle.
    pub(crate) processes: u32,
    pub(crate) downtime: Duration,
    /// As a multiple of the steady load.
    pub(crate) capacity: f64,
    /// The share of the requests that the server takes on, and then fails.
    pub(crate) flaky: f64,
}

impl Outage {
    pub(crate) fn down(&self) -> Range<Time> {
        5 * SECOND..5 * SECOND + time(self.downtime)
    }

    /// When the last call begins.
    pub(crate) fn end(&self) -> Time {
        (self.down().end + (45 * SECOND).max(2 * time(self.downtime))).next_multiple_of(SECOND)
    }

    pub(super) fn calls(&self) -> u64 {
        u64::from(self.clients) * (self.end() / SECOND)
    }
}

pub(super) struct Trial<'a> {
    model: &'a Outage,
    /// When the server will have got through the work that it has taken on.
    busy_until: Time,
    /// The requests sent in each window.
    pub(super) requests: Vec<u64>,
    pub(super) successes: u64,
    pub(super) give_ups: u64,
    pub(super) longest_call: Time,
    pub(super) last_refusal: Time,
}

impl Server for Trial<'_> {
    fn answer(&mut self, now: Time, fleet: &mut Fleet<'_>) -> (Time, Option<Failed>) {
        self.requests[(now / WINDOW) as usize] += 1;
        let (is_served, replied) = self.serve(now);
        let answered = replied + fleet.leg() + fleet.leg();
        (answered, (!is_served || fleet.happens(self.model.flaky)).then_some(Failed::Down))
    }

    fn ended(&mut self, End { has_succeeded, began, at, .. }: End) -> bool {
        if has_succeeded {
            self.successes += 1;
            self.longest_call = self.longest_call.max(at - began);
        } else {
            self.give_ups += 1;
        }
        false
    }
}

impl<'a> Trial<'a> {
    pub(super) fn run(
        model: &'a Outage,
        policy: &Policy,
        fleet: Fleet<'_>,
        mut advance: impl FnMut(f64),
    ) -> Self {
        let trial = Self {
            model,
            busy_until: 0,
            requests: vec![0; ((model.end() + COOLDOWN) / WINDOW) as usize],
            successes: 0,
            give_ups: 0,
            longest_call: 0,
            last_refusal: 0,
        };
        let mut clients = Clients::new(trial, policy, fleet);
        let (count, seconds) = (u64::from(model.clients), model.end() / SECOND);
        for second in 0..seconds {
            for client in 0..count {
                let process = (client % u64::from(model.processes)) as usize;
                clients.begin(second * SECOND + client * SECOND / count, process);
            }
            advance(1.0 / seconds as f64);
        }
        clients.run_until(model.end() + COOLDOWN);
        clients.server
    }

    /// Whether the server takes a request that is sent now, and when it replies.
    fn serve(&mut self, now: Time) -> (bool, Time) {
        let down = self.model.down();
        if down.contains(&now) {
            return (false, now.max(down.end.min(down.start + HANG)));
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
