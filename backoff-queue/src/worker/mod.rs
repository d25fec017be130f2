//! A worker: its options, and the part of it that lives in the user's runtime.
//!
//! The `dispatcher` has a thread to itself, and talks to the store. It spawns a `task` for each job.

mod dispatcher;
mod task;

use std::fmt::{self, Display};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use backoff_core::__private::consumers::{Handler, handler_options};
use dispatcher::{Dispatcher, Event, Options, Report};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use crate::store::Address;
use crate::{Error, Job};

const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(86_400);

/// Runs a queue's jobs. [`Queue::worker`](crate::Queue::worker) makes one.
///
/// Any number of workers, in any number of processes, may share a queue.
///
/// ```
/// use backoff_queue::{Job, Queue, Reason};
/// use std::io::{Error, ErrorKind};
///
/// async fn send(_: Job<String>) -> Result<(), Error> {
///     Err(ErrorKind::PermissionDenied.into())
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let queue = Queue::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
/// # let shutdown = std::future::pending::<()>();
/// let pushed = queue.push(&"hello".to_owned()).await?;
/// queue
///     .worker("mail", send)
///     .concurrency(4)
///     .when(|error| error.kind() == ErrorKind::TimedOut)
///     .until_empty()
///     .run(shutdown)
///     .await?;
/// assert_eq!(queue.dead_letter(pushed.id()).await?.unwrap().reason(), Reason::NotRetryable);
/// # Ok(())
/// # }
/// ```
#[must_use = "call `run` to start the worker"]
pub struct Worker<T, E> {
    address: Address,
    queue: Arc<str>,
    handler: Handler<Job<T>, E>,
    options: Options,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Worker<T, E> {
    pub(crate) fn new(address: Address, queue: Arc<str>, handler: Handler<Job<T>, E>) -> Self {
        let options = Options { lease: Duration::from_secs(30), until_empty: false };
        Self { address, queue, handler, options }
    }

    handler_options!();

    /// How long the jobs of a lost worker stay claimed, from 100 ms to a day; 30 seconds by default.
    /// It does not limit a handler, whose lease is renewed. The policy's `timeout` does.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.options.lease = lease;
        self
    }

    /// Stops once no job is waiting or running, in this worker or any other.
    pub fn until_empty(mut self) -> Self {
        self.options.until_empty = true;
        self
    }

    /// Runs jobs until `shutdown` completes, each in a tokio task of its own.
    ///
    /// While the store is down the worker backs off and goes on. Dropping the future is a shutdown
    /// with no grace.
    ///
    /// # Errors
    ///
    /// If an option is out of range, the store denies access or is in a newer format, or it is still
    /// down at the end of the grace period. Jobs that were not settled come back when their leases end.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        let Self { address, queue, handler, options } = self;
        handler.check().map_err(Error::invalid)?;
        if !LEASES.contains(&options.lease) {
            return Err(Error::invalid(format!(
                "the lease is {:?}; use 100ms to 24h",
                options.lease
            )));
        }
        let runtime = Handle::try_current().map_err(Error::no_thread)?;

        let (handler, (events, received)) = (Arc::new(handler), mpsc::channel());
        let (reports, mut reported) = tokio::sync::mpsc::unbounded_channel();
        let tasks = task::Tasks { runtime, handler: handler.clone(), events: events.clone() };
        let dispatcher = Dispatcher::new(address.store(&queue), options, tasks, reports);
        let thread = thread::Builder::new().name("backoff-queue-worker".into());
        thread.spawn(move || dispatcher.run(&received)).map_err(Error::no_thread)?;

        let (stop, mut shutdown, mut stopping) = (Stop(events), pin!(shutdown), false);
        loop {
            tokio::select! {
                _ = &mut shutdown, if !stopping => {
                    stopping = true;
                    stop.after(handler.grace);
                }
                report = reported.recv() => match report {
                    Some(Report::Buried(id, give_up)) => handler.gave_up(&id, &give_up),
                    Some(Report::Stopped(outcome)) => return outcome,
                    None => return Err(Error::no_thread("it panicked")),
                },
            }
        }
    }
}

/// Tells the dispatcher to stop, at the latest when `run` is dropped.
struct Stop<E>(mpsc::Sender<Event<E>>);

impl<E> Stop<E> {
    fn after(&self, grace: Duration) {
        let _ = self.0.send(Event::Stop(grace));
    }
}

impl<E> Drop for Stop<E> {
    fn drop(&mut self) {
        self.after(Duration::ZERO);
    }
}

impl<T, E> fmt::Debug for Worker<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("queue", &self.queue)
            .field("handler", &self.handler)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
