//! Opening a store, and queues in it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::courier::{Courier, PATIENCE};
use crate::limits::check_name;
use crate::store::{Address, Backend, IfMissing, upgrading};
use crate::{Error, Queue};

/// An opened store, for a program with many queues. They share its thread and its connection, or
/// in a Redis Cluster its one connection to each master. A worker still has its own.
///
/// Clones are cheap. A call that is waiting for the store keeps those of the other queues waiting
/// too. So in a cluster, one master that is down can fail calls to queues on the rest.
///
/// ```
/// use backoff_queue::Store;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let url = &format!("sqlite://{}/jobs.db", folder.path().display());
/// let store = Store::open(url).await?;
/// let (mail, refunds) = (store.queue::<String>("mail").await?, store.queue::<u64>("refunds").await?);
///
/// refunds.push(&7).await?;
/// assert_eq!((mail.stats().await?.waiting(), refunds.stats().await?.waiting()), (0, 1));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Store {
    pub(crate) courier: Arc<Courier>,
    pub(crate) address: Address,
    pub(crate) patience: Duration,
    /// Whether any use of a queue upgrades it. A push or a worker always does.
    pub(crate) upgrades: bool,
}

impl Store {
    /// Opens the store at a URL, as [`Queue::open`] describes them.
    ///
    /// # Errors
    ///
    /// If the URL is bad, or the store is unreachable, not ours or in a newer format.
    pub async fn open(url: &str) -> Result<Self, Error> {
        Self::open_within(url, Duration::ZERO).await
    }

    /// Like [`open`](Self::open), but keeps trying for `patience` while the store is unavailable.
    ///
    /// # Errors
    ///
    /// As for `open`. Only an [`Unavailable`](crate::ErrorKind::Unavailable) store is waited for.
    pub async fn open_within(url: &str, patience: Duration) -> Result<Self, Error> {
        Self::unchecked(Address::parse(url)?)?.reach(patience).await
    }

    /// Like [`open`](Self::open), but never makes a SQLite file or a schema, so that a mistyped path leaves nothing
    /// behind. For as long as that is missing it reads as a store with no queues, and a push, a
    /// pause, an upgrade or a worker fails with [`NotFound`](crate::ErrorKind::NotFound).
    ///
    /// Nor does it [upgrade](Queue::upgrade) a queue, except for a push or a worker. Any other call on one in
    /// an older format fails with [`OlderFormat`](crate::ErrorKind::OlderFormat).
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub async fn open_existing(url: &str) -> Result<Self, Error> {
        Self::open_existing_within(url, Duration::ZERO).await
    }

    /// Like [`open_existing`](Self::open_existing), but keeps trying for `patience` while the store is unavailable.
    /// [`exists`](Self::exists) has an example.
    ///
    /// # Errors
    ///
    /// As for [`open_within`](Self::open_within).
    pub async fn open_existing_within(url: &str, patience: Duration) -> Result<Self, Error> {
        let address = Address::parse(url)?.if_missing(IfMissing::Leave);
        Self { upgrades: false, ..Self::unchecked(address)? }.reach(patience).await
    }

    /// Whether the SQLite file, or the schema in PostgreSQL, is there. A Redis server that answers always exists.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use backoff_queue::Store;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let url = &format!("sqlite://{}/jobs.db", folder.path().display());
    /// let store = Store::open_existing_within(url, Duration::from_secs(15)).await?;
    /// assert!(!store.exists().await?);
    ///
    /// Store::open(url).await?;
    /// assert!(store.exists().await?);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable.
    pub async fn exists(&self) -> Result<bool, Error> {
        self.courier.call(self.patience, |backend, _| backend.exists()).await
    }

    /// For how long a call keeps trying while the store is unavailable; 15 seconds by default, and
    /// one at least. It applies to this handle, and to the queues that are then opened from it.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        // With none, a call would fail on the news of the last outage before it was tried.
        Self { patience: patience.max(Duration::from_secs(1)), ..self }
    }

    /// The names of the queues that [exist](crate::Stats::exists), in order. On Redis this scans the server's keys, in batches.
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable.
    pub async fn queues(&self) -> Result<Vec<String>, Error> {
        let upgrades = self.upgrades;
        let list = move |backend: &mut dyn Backend, _| match upgrades {
            true => upgrading(backend, None, |backend| backend.queues()),
            false => backend.queues(),
        };
        let mut names = self.courier.call(self.patience, list).await?;
        names.retain(|name| check_name(name).is_ok());
        Ok(names)
    }

    /// Opens the queue `name`, whether or not it has had a job yet. It [upgrades](Queue::upgrade) one in an older format.
    ///
    /// # Errors
    ///
    /// If the name is bad, the queue is forbidden or in a newer format, or the store stays
    /// unavailable.
    pub async fn queue<T>(&self, name: &str) -> Result<Queue<T>, Error> {
        self.clone().into_queue(name, self.patience).await
    }

    /// [Upgrades](Queue::upgrade) every queue in the store, and says whether any needed it.
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable. On Redis some queues may be upgraded by then, and
    /// another call does the rest.
    pub async fn upgrade(&self) -> Result<bool, Error> {
        self.courier.call(self.patience, |backend, _| backend.upgrade(None)).await
    }

    /// Drops this handle and, if no other is left to the store or its queues, waits until the
    /// connection has closed, as [`Queue::close`] does.
    pub async fn close(self) {
        if let Some(courier) = Arc::into_inner(self.courier) {
            courier.close().await;
        }
    }

    /// A store that will connect at its first call.
    pub(crate) fn unchecked(address: Address) -> Result<Self, Error> {
        let courier = Arc::new(Courier::start(address.backend())?);
        Ok(Self { courier, address, patience: PATIENCE, upgrades: true })
    }

    async fn reach(self, patience: Duration) -> Result<Self, Error> {
        self.courier.call(patience, |backend, _| backend.reach()).await?;
        Ok(self)
    }

    pub(crate) async fn into_queue<T>(
        self,
        name: &str,
        patience: Duration,
    ) -> Result<Queue<T>, Error> {
        check_name(name)?;
        let queue = Queue::new(self, name);
        let checked = queue.call_within(patience, |backend, name, _| backend.check(name)).await;
        checked.or_else(Error::unless_older_format)?;
        Ok(queue)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.address).finish()
    }
}
