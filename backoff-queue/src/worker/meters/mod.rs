//! A worker's metrics. Their names and labels are public API, and a key is never a label.

mod gauges;

use std::time::Instant;

use backoff_core::__private::consumers::Handled;
pub(super) use gauges::Gauges;
use metrics::{Counter, Histogram, counter, histogram};

use super::ledger::{Ending, Event};

/// The counters and histograms of one queue. Each is registered at once, so that it starts at zero.
pub(super) struct Meters {
    succeeded: Counter,
    retried: Counter,
    dead: Counter,
    cancelled: Counter,
    lost_leases: Counter,
    lateness: Histogram,
    handler_time: Histogram,
}

impl Meters {
    pub(super) fn new(queue: &str) -> Self {
        let outcome = |outcome: &str| {
            let labels = [("queue", queue.to_owned()), ("outcome", outcome.to_owned())];
            counter!("backoff_queue_attempts_total", &labels)
        };
        let labels = [("queue", queue.to_owned())];
        Self {
            succeeded: outcome("succeeded"),
            retried: outcome("retried"),
            dead: outcome("dead"),
            cancelled: outcome("cancelled"),
            lost_leases: counter!("backoff_queue_lost_leases_total", &labels),
            lateness: histogram!("backoff_queue_lateness_seconds", &labels),
            handler_time: histogram!("backoff_queue_handler_seconds", &labels),
        }
    }

    pub(super) fn note<E>(&self, event: &Event<E>) {
        match event {
            Event::TurnAnswered(Ok(worked)) => {
                self.lost_leases.increment(worked.lost_leases);
                worked.lateness.iter().for_each(|&lateness| self.lateness.record(lateness));
            }
            Event::Ended(_, Ending::Finished(outcome)) => match outcome.handled {
                Handled::Done => self.succeeded.increment(1),
                Handled::Retry { .. } => self.retried.increment(1),
                Handled::GiveUp(_) => self.dead.increment(1),
            },
            Event::Ended(..) => self.cancelled.increment(1),
            _ => {}
        }
    }

    /// Times a call of the handler, until it is dropped.
    pub(super) fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch(&self.handler_time, Instant::now())
    }
}

pub(super) struct Stopwatch<'a>(&'a Histogram, Instant);

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.0.record(self.1.elapsed());
    }
}
