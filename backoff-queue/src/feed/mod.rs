//! Feeding a queue from a Redis Stream. The `feeder` moves entries, and `mapping` makes a job of each.

mod feeder;
mod mapping;
mod warnings;

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use backoff_core::__private::consumers::sleep_in_real_time;
use feeder::Feeder;
use tokio::sync::{oneshot, watch};

use crate::limits::check_lease;
use crate::{Error, Queue, threads};

impl<T> Queue<T> {
    /// Makes a feed that stores each entry of a Redis Stream as a job, and only then acknowledges it.
    /// The payload is a JSON object of the entry's fields.
    ///
    /// ```no_run
    /// use backoff_queue::{Queue, Stream};
    ///
    /// # async fn feed(shutdown: impl Future) -> Result<(), backoff_queue::Error> {
    /// let queue: Queue<serde_json::Value> = Queue::open("sqlite://jobs.db", "shipping").await?;
    /// let orders = Stream::new("redis://localhost", "orders", "shipping").order_field("order");
    /// queue.feed(orders).run(shutdown).await
    /// # }
    /// ```
    pub fn feed(&self, stream: Stream) -> Feed {
        let lease = Duration::from_secs(30);
        Feed { queue: self.untyped(), stream, lease, backlog: 100_000, until_empty: false }
    }
}

/// A Redis Stream, and the group that a [feed](Queue::feed) reads it as.
#[derive(Clone)]
#[must_use]
pub struct Stream {
    url: String,
    name: String,
    group: String,
    key_field: Option<String>,
    order_field: Option<String>,
}

impl Stream {
    /// `url` is that of a Redis, as for [`Queue::open`]. A group that does not exist is made, and begins at the oldest entry.
    pub fn new(url: impl Into<String>, name: impl Into<String>, group: impl Into<String>) -> Self {
        let (url, name, group) = (url.into(), name.into(), group.into());
        Self { url, name, group, key_field: None, order_field: None }
    }

    /// Takes each job's [key](crate::NewJob::key) from this field.
    pub fn key_field(self, field: impl Into<String>) -> Self {
        Self { key_field: Some(field.into()), ..self }
    }

    /// [Orders](crate::NewJob::ordered_by) the jobs that have the same value in this field as their entries are
    /// ordered, however many feeds the group has.
    pub fn order_field(self, field: impl Into<String>) -> Self {
        Self { order_field: Some(field.into()), ..self }
    }
}

/// It leaves out the URL, which may hold a password.
impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("name", &self.name)
            .field("group", &self.group)
            .field("key_field", &self.key_field)
            .field("order_field", &self.order_field)
            .finish_non_exhaustive()
    }
}

/// Moves a [`Stream`]'s entries into a queue. [`Queue::feed`] makes one.
#[derive(Debug)]
#[must_use = "call `run` to start it"]
pub struct Feed {
    queue: Queue<()>,
    stream: Stream,
    lease: Duration,
    backlog: u64,
    until_empty: bool,
}

impl Feed {
    /// For how long another member of the group may hold entries before this one takes them over; 30 seconds by default.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// It reads no further while this many of the queue's jobs are due; 100,000 by default.
    pub fn backlog(self, jobs: u64) -> Self {
        Self { backlog: jobs, ..self }
    }

    /// Stops once the group has no entry that is unread or pending.
    pub fn until_empty(self) -> Self {
        Self { until_empty: true, ..self }
    }

    /// Feeds the queue until `shutdown` completes. It waits for as long as Redis or the store is
    /// unavailable, the store is full, or the stream has been deleted.
    ///
    /// # Errors
    ///
    /// If an option is bad, the stream cannot be reached or does not exist at the start, either server
    /// refuses for good, or an entry is too large to be a job. What was not stored stays in the stream.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        check_lease(self.lease)?;
        if self.backlog == 0 {
            return Err(Error::invalid("the backlog must be at least 1"));
        }
        // The feeder stops when the sender is dropped, as it is with this future.
        let ((running, stop), (report, ended)) = (watch::channel(()), oneshot::channel());
        let feeder = Feeder::new(self, stop)?;
        threads::for_io("backoff-queue-feed", move || {
            let runtime = tokio::runtime::Builder::new_current_thread().build();
            let outcome =
                runtime.map_err(Error::no_thread).and_then(|it| it.block_on(feeder.run()));
            let _ = report.send(outcome);
        })?;

        let mut ended = pin!(async { ended.await.map_err(Error::no_thread)? });
        tokio::select! {
            outcome = &mut ended => return outcome,
            _ = shutdown => drop(running),
        }
        // The feeder may be waiting for a Redis that does not answer. What it holds is safe there.
        tokio::select! {
            outcome = ended => outcome,
            () = sleep_in_real_time(2 * feeder::GRACE) => Ok(()),
        }
    }
}
