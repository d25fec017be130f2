//! A job on its way in, and on its way out.

use std::sync::Arc;
use std::time::Duration;

use backoff_core::machine::State;
use serde::Serialize;

use crate::limits::{
    MAX_DELAY, MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH, check_id, check_key, check_order,
};
use crate::store::{Arrival, Row, new_id};
use crate::{Error, json};

/// What a worker's handler is given.
#[derive(Clone, Debug)]
pub struct Job<T> {
    pub(crate) id: Arc<str>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) attempt: u32,
    pub(crate) payload: T,
}

impl<T> Job<T> {
    /// Makes a job with no store, to test a handler with.
    ///
    /// ```
    /// let job = backoff_queue::Job::for_test("order-7", "hello", 2);
    /// assert_eq!((job.id(), *job.payload(), job.attempt()), ("order-7", "hello", 2));
    /// ```
    pub fn for_test(id: impl Into<String>, payload: T, attempt: u32) -> Self {
        Self { id: id.into().into(), key: None, attempt, payload }
    }

    /// Gives a job that was made [for a test](Self::for_test) a key.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into().into()), ..self }
    }

    /// The id, which is the same on every attempt. It makes a good idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The [key](NewJob::key) that it was pushed with.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The payload.
    pub fn payload(&self) -> &T {
        &self.payload
    }

    /// Takes the payload.
    pub fn into_payload(self) -> T {
        self.payload
    }
}

/// A payload, or a reference to one, with options for [`push_job`](crate::Queue::push_job).
///
/// ```
/// use backoff_queue::{NewJob, Queue};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = &format!("sqlite://{}/jobs.db", folder.path().display());
/// let queue: Queue<u64> = Queue::open(url, "reminders").await?;
/// let reminder = NewJob::new(7).id("order-7").delay(Duration::from_secs(3600));
///
/// assert!(!queue.push_job(reminder.clone()).await?.is_duplicate());
/// assert!(queue.push_job(reminder).await?.is_duplicate());
/// assert_eq!(queue.cancel(["order-7"]).await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewJob<P> {
    payload: P,
    id: Option<String>,
    key: Option<String>,
    ordered_by: Option<String>,
    delay: Duration,
    pub(crate) state: State,
}

impl<P> NewJob<P> {
    /// A job that is due at once, and gets a generated id.
    pub fn new(payload: P) -> Self {
        Self {
            payload,
            id: None,
            key: None,
            ordered_by: None,
            delay: Duration::ZERO,
            state: State::new(),
        }
    }

    /// Names the job, in 1 to 256 bytes with no control characters.
    ///
    /// | If the queue has a job of this id | The push |
    /// |---|---|
    /// | waiting, running or [kept](crate::Worker::keep_done) | is a duplicate, and changes nothing |
    /// | dead | brings that job back, with the new payload and its old history |
    /// | in any state, with another [key](Self::key) | fails with [`IdTaken`](crate::ErrorKind::IdTaken) |
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Says where the job is going, such as to which merchant, in 1 to 256 bytes with no NUL.
    ///
    /// Workers serve the keys in turn, run at most [`per_key`](crate::Worker::per_key) jobs of one
    /// at once, and give each its own breaker. So one bad destination does not hold up the rest.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Puts the job behind those that were pushed with the same value, such as an order's number. That
    /// is 1 to 256 bytes with no NUL, and has nothing to do with the [key](Self::key).
    ///
    /// They run one at a time, in the order of their pushes. One that is waiting for a retry holds up the
    /// rest. So does a dead letter, unless a worker has [`pass_dead_letters`](crate::Worker::pass_dead_letters).
    pub fn ordered_by(self, value: impl Into<String>) -> Self {
        Self { ordered_by: Some(value.into()), ..self }
    }

    /// Keeps the job from running for this long, up to a hundred years.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Says how many attempts have already failed elsewhere. They count toward `max`.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { state: State::after_attempts(attempts), ..self }
    }

    pub(crate) fn into_row<T: Serialize>(self) -> Result<Row, Error>
    where
        P: std::borrow::Borrow<T>,
    {
        if self.delay > MAX_DELAY {
            return Err(Error::invalid("the delay is longer than the limit of 100 years"));
        }
        self.id.as_deref().map_or(Ok(()), check_id)?;
        self.key.as_deref().map_or(Ok(()), check_key)?;
        self.ordered_by.as_deref().map_or(Ok(()), check_order)?;
        let payload = json::encode(self.payload.borrow())
            .map_err(|error| Error::invalid(format!("the payload has no JSON form: {error}")))?;
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Error::invalid(format!(
                "the payload takes {} bytes, and the limit is {MAX_PAYLOAD_BYTES}; store it \
                 elsewhere and push a reference",
                payload.len(),
            )));
        }
        if payload.len() > 2 * MAX_PAYLOAD_DEPTH && json::depth(&payload) > MAX_PAYLOAD_DEPTH {
            return Err(Error::invalid(format!(
                "the payload is nested more than {MAX_PAYLOAD_DEPTH} deep, so no worker could read it"
            )));
        }
        Ok(Row {
            id: self.id.unwrap_or_else(new_id),
            key: self.key,
            ordered_by: self.ordered_by,
            payload,
            delay: self.delay,
            due_since: None,
            state: (self.state != State::new()).then(|| self.state.to_stored()),
        })
    }
}

/// A job that goes on from the whole retry state of another consumer, its deadline included.
pub fn resuming<P>(payload: P, state: State) -> NewJob<P> {
    NewJob { state, ..NewJob::new(payload) }
}

/// What became of one push.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pushed {
    pub(crate) id: String,
    pub(crate) arrival: Arrival,
}

impl Pushed {
    /// The job's id, given or generated.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the queue already had a job of this id, which it kept.
    pub fn is_duplicate(&self) -> bool {
        self.arrival == Arrival::Duplicate
    }

    /// Whether its id was a dead letter's, which is now a waiting job with this payload.
    pub fn is_revived(&self) -> bool {
        self.arrival == Arrival::Revived
    }
}
