//! The handle to a queue, and pushing.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::PolicyOrName;
use serde::{Serialize, de::DeserializeOwned};

use crate::limits::{BATCH, BATCH_BYTES};
use crate::store::{Address, Backend, CallNumber, Row, upgrading};
use crate::{Error, Job, NewJob, Pushed, Store, Worker};

/// A named queue of jobs whose payloads are `T`, stored as JSON.
///
/// Clones are cheap, and share one connection, on which pushes that wait at the same time are
/// stored together. Once it is open, a call to an unavailable store keeps trying for 15 seconds, and takes
/// effect only once however often it is sent. Dropping a call's future may not undo it.
///
/// Each queue that is opened by URL has a thread and a connection. To share them, see [`Store`].
pub struct Queue<T> {
    store: Store,
    name: Arc<str>,
    payload: PhantomData<fn(T) -> T>,
}

impl<T> Queue<T> {
    /// Opens the queue `name` in the store at `url`, creating or [upgrading](Self::upgrade) it if need be.
    ///
    /// | Store | URL |
    /// |---|---|
    /// | SQLite | `sqlite://jobs.db`, `sqlite:///var/lib/app/jobs.db` |
    /// | PostgreSQL | `postgres://[USER[:PASSWORD]@]HOST[:PORT][,HOST:PORT][/DATABASE][?sslmode=…]` |
    /// | Redis | `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]` |
    /// | Redis Cluster | `redis+cluster://[[USER]:PASSWORD@]HOST:PORT,HOST:PORT` |
    /// | Redis Sentinel | `redis+sentinel://[[USER]:PASSWORD@]HOST:PORT,HOST:PORT/MASTER[/DB][?sentinel_username=…&sentinel_password=…]` |
    ///
    /// `rediss` in place of `redis` uses TLS, and `?durable=false` allows pushes to a Redis that would lose them. A name is 1 to 100 ASCII letters, digits, `_`, `-`,
    /// `.` and `:`.
    ///
    /// # Errors
    ///
    /// If the URL or name is bad, or the store is unreachable, not ours or in a newer format.
    pub async fn open(url: &str, name: &str) -> Result<Self, Error> {
        Self::open_within(url, name, Duration::ZERO).await
    }

    /// Like [`open`](Self::open), but keeps trying for `patience` while the store is unavailable,
    /// as it is when it starts or fails over. The first try is always made in full.
    ///
    /// # Errors
    ///
    /// As for `open`. Only an [`Unavailable`](crate::ErrorKind::Unavailable) store is waited for.
    pub async fn open_within(url: &str, name: &str, patience: Duration) -> Result<Self, Error> {
        Store::unchecked(Address::parse(url)?)?.into_queue(name, patience).await
    }

    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Drops this handle and, if it was the last, waits until the connection has closed. Nothing
    /// is lost without this, but SQLite then tidies its `-wal` file into the database.
    pub async fn close(self) {
        self.store.close().await;
    }

    pub(crate) fn new(store: Store, name: &str) -> Self {
        Self { store, name: name.into(), payload: PhantomData }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.store.address
    }

    /// A handle for calls that decode no payload.
    pub(crate) fn untyped(&self) -> Queue<()> {
        Queue { store: self.store.clone(), name: self.name.clone(), payload: PhantomData }
    }

    /// Makes a call to the store, which is given the queue's name.
    pub(crate) async fn call<R: Send + 'static>(
        &self,
        call: impl FnMut(&mut dyn Backend, &str, CallNumber) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        self.call_within(self.store.patience, call).await
    }

    pub(crate) async fn call_within<R: Send + 'static>(
        &self,
        patience: Duration,
        mut call: impl FnMut(&mut dyn Backend, &str, CallNumber) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let (name, upgrades) = (self.name.clone(), self.store.upgrades);
        let call = move |backend: &mut dyn Backend, number| match upgrades {
            true => upgrading(backend, Some(&name), |backend| call(backend, &name, number)),
            false => call(backend, &name, number),
        };
        self.store.courier.call(patience, call).await
    }

    /// Stores any number of rows, in batches.
    pub(crate) async fn push_all(&self, rows: Vec<Row>) -> Result<Vec<Pushed>, Error> {
        let mut rows = rows.into_iter();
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
            match self.push_rows(batch).await {
                Ok(stored) => pushed.extend(stored),
                Err(error) => return Err(error.after_accepting(pushed)),
            }
        }
        Ok(pushed)
    }

    async fn push_rows(&self, rows: Vec<Row>) -> Result<Vec<Pushed>, Error> {
        self.store.courier.push(self.store.patience, self.name.clone(), rows).await
    }
}

impl<T: Serialize> Queue<T> {
    /// Stores a job that is due at once.
    ///
    /// # Errors
    ///
    /// If the payload is past [`MAX_PAYLOAD_BYTES`](crate::MAX_PAYLOAD_BYTES) or has no JSON form,
    /// as a NaN or an infinity has not; or if the store is full, would lose the job, or stays unavailable.
    pub fn push(&self, payload: &T) -> impl Future<Output = Result<Pushed, Error>> + Send {
        self.push_job(NewJob::new(payload))
    }

    /// Stores a job that has an id, a key, an order, a delay or earlier attempts.
    ///
    /// # Errors
    ///
    /// As for [`push`](Self::push), or if an option is past its limit, or its id is
    /// [taken under another key](crate::ErrorKind::IdTaken).
    pub fn push_job<P: Borrow<T>>(
        &self,
        job: NewJob<P>,
    ) -> impl Future<Output = Result<Pushed, Error>> + Send + use<'_, T, P> {
        // The payload is encoded before the future is made, so it need be neither `Send` nor `Sync`.
        let row = job.into_row();
        async move {
            self.push_rows(vec![row?]).await?.pop().ok_or_else(|| Error::no_thread("no reply"))
        }
    }

    /// Stores many jobs, in batches, and says what became of each.
    ///
    /// # Errors
    ///
    /// If any job is invalid, before storing any. If the store fails part of the way, or an id is taken,
    /// [`Error::accepted`] says how far it got.
    pub fn push_many<P: Borrow<T>, I: IntoIterator<Item = NewJob<P>>>(
        &self,
        jobs: I,
    ) -> impl Future<Output = Result<Vec<Pushed>, Error>> + Send + use<'_, T, P, I> {
        let rows: Result<Vec<_>, Error> = (1u64..)
            .zip(jobs)
            .map(|(number, job)| job.into_row().map_err(|it| it.at(format_args!("job {number}"))))
            .collect();
        async move { self.push_all(rows?).await }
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
        Worker::new(self.address().clone(), self.name.clone(), handler)
    }
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), name: self.name.clone(), payload: PhantomData }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("store", &self.store.address)
            .field("name", &self.name)
            .finish()
    }
}
