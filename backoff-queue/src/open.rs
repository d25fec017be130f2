//! Opening a store, and queues in it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::courier::{Courier, PATIENCE};
use crate::limits::check_name;
use crate::store::Address;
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
        let store = Self::unchecked(url)?;
        store.courier.call(patience, |backend, _| backend.reach()).await?;
        Ok(store)
    }

    /// Opens the queue `name`, creating it if need be.
    ///
    /// # Errors
    ///
    /// If the name is bad, the queue is forbidden or in a newer format, or the store stays
    /// unavailable for 15 seconds.
    pub async fn queue<T>(&self, name: &str) -> Result<Queue<T>, Error> {
        self.clone().into_queue(name, PATIENCE).await
    }

    /// [Upgrades](Queue::upgrade) every queue in the store, and says whether any needed it.
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable. On Redis some queues may be upgraded by then, and
    /// another call does the rest.
    pub async fn upgrade(&self) -> Result<bool, Error> {
        self.courier.call(PATIENCE, |backend, call| backend.upgrade(None, call)).await
    }

    /// Drops this handle and, if no other is left to the store or its queues, waits until the
    /// connection has closed, as [`Queue::close`] does.
    pub async fn close(self) {
        if let Some(courier) = Arc::into_inner(self.courier) {
            courier.close().await;
        }
    }

    /// A store that will connect at its first call.
    pub(crate) fn unchecked(url: &str) -> Result<Self, Error> {
        let address = Address::parse(url)?;
        Ok(Self { courier: Arc::new(Courier::start(address.backend())?), address })
    }

    pub(crate) async fn into_queue<T>(
        self,
        name: &str,
        patience: Duration,
    ) -> Result<Queue<T>, Error> {
        check_name(name)?;
        let queue = Queue::new(self, name);
        queue.call_within(patience, |backend, name, _| backend.check(name)).await?;
        Ok(queue)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.address).finish()
    }
}
