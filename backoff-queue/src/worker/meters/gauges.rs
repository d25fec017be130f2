//! The gauges of a queue's counts. They have a thread of their own, so that they stay true while
//! every handler hangs, and so that counting holds up no turn and no renewal.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use metrics::gauge;

use crate::store::{Address, IfMissing};
use crate::{Error, Stats, threads};

const PERIOD: Duration = Duration::from_secs(10);

/// Sets the gauges at once, and then once a period, until it is dropped.
pub(crate) struct Gauges {
    _stop: mpsc::Sender<()>,
}

impl Gauges {
    pub(crate) fn start(address: &Address, queue: Arc<str>) -> Result<Self, Error> {
        let (stop, stopped) = mpsc::channel();
        let address = address.clone().if_missing(IfMissing::Leave);
        threads::for_io("backoff-queue-gauges", move || {
            loop {
                // The worker itself logs an outage.
                let stats = address.backend().stats(&queue);
                gauge!("backoff_queue_readable", "queue" => queue.to_string())
                    .set(u8::from(stats.is_ok()));
                stats.iter().for_each(|stats| set(&queue, stats));
                if stopped.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        })?;
        Ok(Self { _stop: stop })
    }
}

fn set(queue: &str, stats: &Stats) {
    for (state, count) in [
        ("due", stats.due()),
        ("delayed", stats.delayed()),
        ("running", stats.running()),
        ("dead", stats.dead()),
        ("done", stats.done()),
    ] {
        gauge!("backoff_queue_jobs", "queue" => queue.to_owned(), "state" => state)
            .set(count as f64);
    }
    let labels = [("queue", queue.to_owned())];
    gauge!("backoff_queue_oldest_due_seconds", &labels).set(stats.oldest_due().unwrap_or_default());
    gauge!("backoff_queue_breakers_open", &labels).set(stats.open_breakers() as f64);
    gauge!("backoff_queue_paused", &labels).set(u8::from(stats.is_paused()));
    gauge!("backoff_queue_paused_keys", &labels).set(stats.paused_keys() as f64);
}
