//! A worker: its options, and the part of it that lives in the user's runtime.
//!
//! The `ledger` decides everything. The `dispatcher` runs it on a thread, and carries out its
//! orders: it spawns a `task` for each job, and leaves each call to the store to a `lane`. Both
//! answer through the `mailbox`.

mod dispatcher;
mod lane;
mod ledger;
mod mailbox;
#[cfg(feature = "metrics")]
mod meters;
mod task;

use std::fmt::{self, Display};
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use backoff_core::__private::consumers::{Handler, handler_options};
use dispatcher::{Dispatcher, Report};
use ledger::{Event, News, Settings};
use mailbox::Mailbox;
use serde::de::DeserializeOwned;
use task::Tasks;
use tokio::runtime::Handle;

use crate::store::Address;
use crate::{Error, Job};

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
/// # backoff_core::Policies::from_iter([("mail", Default::default())]).install()?;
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

#[derive(Clone, Copy, Debug)]
struct Options {
    lease: Duration,
    per_key: usize,
    keep_done: Duration,
    until_empty: bool,
    passes_dead_letters: bool,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Worker<T, E> {
    pub(crate) fn new(address: Address, queue: Arc<str>, handler: Handler<Job<T>, E>) -> Self {
        let (lease, keep_done) = (Duration::from_secs(30), Duration::ZERO);
        let options = Options {
            lease,
            per_key: 4,
            keep_done,
            until_empty: false,
            passes_dead_letters: false,
        };
        Self { address, queue, handler, options }
    }

    handler_options!();

    /// How long the jobs of a lost worker stay claimed, from 100 ms to a day; 30 seconds by default.
    /// It does not limit a handler, whose lease is renewed. The policy's `timeout` does.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.options.lease = lease;
        self
    }

    /// The most jobs of one [key](crate::NewJob::key) that run at once; 4 by default. It is compared
    /// with the count across all workers. Jobs with no key have no such limit.
    ///
    /// A key that hangs holds this many places, so give [`concurrency`](Self::concurrency) that many
    /// for each key that may hang at one time, on top of what the others need.
    pub fn per_key(mut self, jobs: usize) -> Self {
        self.options.per_key = jobs;
        self
    }

    /// Keeps each job that succeeds for this long, where [`Queue::job`](crate::Queue::job) finds it
    /// and a push of its id is a duplicate. By default it is deleted at once.
    pub fn keep_done(mut self, duration: Duration) -> Self {
        self.options.keep_done = duration;
        self
    }

    /// Stops once no job is waiting or running, in this worker or any other. A paused job is waiting,
    /// and one that a dead letter holds up is not.
    pub fn until_empty(mut self) -> Self {
        self.options.until_empty = true;
        self
    }

    /// Lets [ordered](crate::NewJob::ordered_by) jobs go past a dead letter, however long ago that died. If it is
    /// redriven, it goes ahead of those that are still waiting.
    pub fn pass_dead_letters(mut self) -> Self {
        self.options.passes_dead_letters = true;
        self
    }

    /// Runs jobs until `shutdown` completes, each in a tokio task of its own.
    ///
    /// While the store is down the worker backs off and goes on. A shutdown takes at most the grace
    /// period and two seconds, whatever the store does. Dropping the future is one with no grace.
    ///
    /// # Errors
    ///
    /// If an option is out of range, the store denies access or is in a newer format, or it is still
    /// down at the end of a shutdown. Jobs that were not settled come back when their leases end.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        let Self { address, queue, handler, options } = self;
        let Options { lease, per_key, keep_done, until_empty, passes_dead_letters } = options;
        let concurrency = handler.check().map_err(Error::invalid)?;
        crate::limits::check_lease(lease)?;
        if per_key == 0 {
            return Err(Error::invalid("`per_key` must be at least 1"));
        }
        // It warns of a breaker under which nothing gives up.
        handler.breaker();
        let settings = Settings {
            lease,
            concurrency,
            per_key: per_key.try_into().unwrap_or(u32::MAX),
            keep_done,
            passes_dead_letters,
            grace: handler.grace,
            until_empty,
        };
        let runtime = Handle::try_current().map_err(Error::no_thread)?;

        let (handler, mailbox) = (Arc::new(handler), Arc::new(Mailbox::new()));
        let (reports, mut reported) = tokio::sync::mpsc::unbounded_channel();
        #[cfg(feature = "metrics")]
        let _gauges = meters::Gauges::start(&address, queue.clone())?;
        let tasks = Tasks {
            runtime,
            handler: handler.clone(),
            mailbox: mailbox.clone(),
            #[cfg(feature = "metrics")]
            meters: Arc::new(meters::Meters::new(&queue)),
        };
        let dispatcher = Dispatcher { address, queue, settings, tasks, reports };
        let thread = thread::Builder::new().name("backoff-queue-worker".into());
        thread.spawn(move || dispatcher.run()).map_err(Error::no_thread)?;

        let (stop, mut shutdown, mut stopping) = (Stop(mailbox), pin!(shutdown), false);
        loop {
            tokio::select! {
                _ = &mut shutdown, if !stopping => {
                    stopping = true;
                    stop.after(handler.grace);
                }
                report = reported.recv() => match report {
                    Some(Report::News(News::Buried { id, key, give_up })) => {
                        handler.gave_up(&id, named(&key), &give_up);
                    }
                    Some(Report::News(News::Destination(key, changes))) => {
                        handler.destination_changed(named(&key), changes);
                    }
                    Some(Report::Stopped(outcome)) => return outcome,
                    None => return Err(Error::no_thread("it panicked")),
                },
            }
        }
    }
}

/// A key as users see it. Inside a worker, the jobs with none have the empty one.
fn named(key: &str) -> Option<&str> {
    Some(key).filter(|key| !key.is_empty())
}

/// Tells the dispatcher to stop, at the latest when `run` is dropped.
struct Stop<E>(Arc<Mailbox<E>>);

impl<E> Stop<E> {
    fn after(&self, grace: Duration) {
        self.0.send(Event::Stop(grace));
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
