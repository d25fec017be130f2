//! The handle to a queue, and pushing.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;

use backoff_core::PolicyOrName;
use serde::{Serialize, de::DeserializeOwned};

use crate::courier::Courier;
use crate::limits::{BATCH, BATCH_BYTES, check_name};
use crate::store::Address;
use crate::{Error, Job, NewJob, Pushed, Worker};

/// A named queue of jobs whose payloads are `T`, stored as JSON.
///
/// Clones are cheap, and share one connection, on which pushes that wait at the same time are
/// stored together. Once it is open, a call to an unavailable store keeps trying for 15 seconds, and takes
/// effect only once however often it is sent. Dropping a call's future may not undo it.
pub struct Queue<T> {
    pub(crate) courier: Arc<Courier>,
    address: Address,
    name: Arc<str>,
    payload: PhantomData<fn(T) -> T>,
}

impl<T> Queue<T> {
    /// Opens the queue `name` in the store at `url`, creating it if need be.
    ///
    /// | Store | URL |
    /// |---|---|
    /// | SQLite | `sqlite://jobs.db`, `sqlite:///var/lib/app/jobs.db` |
    /// | Redis | `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]` |
    /// | Redis Cluster | `redis+cluster://[[USER]:PASSWORD@]HOST:PORT,HOST:PORT` |
    /// | Redis Sentinel | `redis+sentinel://[[USER]:PASSWORD@]HOST:PORT,HOST:PORT/MASTER[/DB][?sentinel_username=…&sentinel_password=…]` |
    ///
    /// `rediss` in place of `redis` uses TLS. A name is 1 to 100 ASCII letters, digits, `_`, `-`,
    /// `.` and `:`.
    ///
    /// # Errors
    ///
    /// If the URL or name is bad, or the store is unreachable, not ours or in a newer format.
    pub async fn open(url: &str, name: &str) -> Result<Self, Error> {
        let address = Address::parse(url)?;
        check_name(name)?;
        let courier = Arc::new(Courier::start(address.store(name)).await?);
        Ok(Self { courier, address, name: name.into(), payload: PhantomData })
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Drops this handle and, if it was the last, waits until the connection has closed. Nothing
    /// is lost without this, but SQLite then tidies its `-wal` file into the database.
    pub async fn close(self) {
        if let Some(courier) = Arc::into_inner(self.courier) {
            courier.close().await;
        }
    }
}

impl<T: Serialize> Queue<T> {
    /// Stores a job that is due at once.
    ///
    /// # Errors
    ///
    /// If the payload is past [`MAX_PAYLOAD_BYTES`](crate::MAX_PAYLOAD_BYTES), or the store is
    /// full or stays unavailable.
    pub fn push(&self, payload: &T) -> impl Future<Output = Result<Pushed, Error>> + Send {
        self.push_job(NewJob::new(payload))
    }

    /// Stores a job that has an id, a delay or earlier attempts.
    ///
    /// # Errors
    ///
    /// As for [`push`](Self::push), or if an option is past its limit.
    pub fn push_job<P: Borrow<T>>(
        &self,
        job: NewJob<P>,
    ) -> impl Future<Output = Result<Pushed, Error>> + Send + use<'_, T, P> {
        // The payload is encoded before the future is made, so it need be neither `Send` nor `Sync`.
        let row = job.into_row();
        async move {
            self.courier.push(vec![row?]).await?.pop().ok_or_else(|| Error::no_thread("no reply"))
        }
    }

    /// Stores many jobs, in batches, and says what became of each.
    ///
    /// # Errors
    ///
    /// If any job is invalid, before storing any. If the store fails part of the way,
    /// [`Error::accepted`] says how far it got.
    pub fn push_many<P: Borrow<T>, I: IntoIterator<Item = NewJob<P>>>(
        &self,
        jobs: I,
    ) -> impl Future<Output = Result<Vec<Pushed>, Error>> + Send + use<'_, T, P, I> {
        let rows: Result<Vec<_>, Error> = (1u64..)
            .zip(jobs)
            .map(|(number, job)| job.into_row().map_err(|it| it.at(format_args!("job {number}"))))
            .collect();
        async move {
            let mut rows = rows?.into_iter();
            let mut pushed = Vec::with_capacity(rows.len());
            while rows.len() > 0 {
                let (mut batch, mut bytes) = (Vec::new(), 0);
                while batch.len() < BATCH
                    && bytes < BATCH_BYTES
                    && let Some(row) = rows.next()
                {
                    bytes += row.payload.len();
                    batch.push(row);
                }
                let stored = self.courier.push(batch).await;
                pushed.extend(stored.map_err(|error| error.after_accepting(pushed.len()))?);
            }
            Ok(pushed)
        }
    }
}

impl<T: DeserializeOwned + Send + 'static> Queue<T> {
    /// Makes a worker that runs `handler` on each job, under a policy or the name of one.
    pub fn worker<F, A, E>(&self, policy: impl PolicyOrName, handler: F) -> Worker<T, E>
    where
        F: Fn(Job<T>) -> A + Send + Sync + 'static,
        A: Future<Output = Result<(), E>> + Send + 'static,
        E: Display + Send + 'static,
    {
        let handler = backoff_core::__private::consumers::Handler::new(policy, handler);
        Worker::new(self.address.clone(), self.name.clone(), handler)
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        let Self { courier, address, name, payload } = self;
        Self {
            courier: courier.clone(),
            address: address.clone(),
            name: name.clone(),
            payload: *payload,
        }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("store", &self.address).field("name", &self.name).finish()
    }
}
