//! The store and the queue that a command names, and the ways to open them.

use std::time::Duration;

use backoff_queue::{Stats, Store};

use super::{Queue, missing};
use crate::exit::Outcome;

/// Which queue. It has no `Debug`, since the URL may hold a password.
#[derive(clap::Args)]
pub(super) struct Place {
    /// sqlite://PATH, postgres://HOST/DATABASE, redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    pub(super) url: String,
    /// The queue's name
    pub(super) queue: String,
}

impl Place {
    /// Opens the queue for `command`, and closes it however that ends. It makes the store and the queue, so that other
    /// commands find them though no job has come yet.
    pub(super) async fn open_within(
        &self,
        patience: Duration,
        command: impl AsyncFnOnce(&Queue) -> Outcome,
    ) -> Outcome {
        let queue = Queue::open_within(&self.url, &self.queue, patience).await?;
        let outcome = async {
            queue.create().await?;
            command(&queue).await
        };
        let outcome = outcome.await;
        queue.close().await;
        outcome
    }

    /// For a worker that will not wait. It upgrades the queue, and fails if that does not exist.
    pub(super) async fn open_existing_within(
        &self,
        patience: Duration,
        command: impl AsyncFnOnce(&Queue) -> Outcome,
    ) -> Outcome {
        self.in_existing_store(patience, async |store, queue| {
            self.upgrade(store, queue).await?;
            command(queue).await
        })
        .await
    }

    /// Gives `command` the queue and its counts. It creates nothing, and fails if the queue does not exist.
    pub(super) async fn visit(
        &self,
        command: impl AsyncFnOnce(&Queue, Stats) -> Outcome,
    ) -> Outcome {
        self.in_existing_store(Duration::ZERO, async |store, queue| {
            command(queue, self.stats(store, queue).await?).await
        })
        .await
    }

    pub(super) async fn in_existing_store<R>(
        &self,
        patience: Duration,
        command: impl AsyncFnOnce(&Store, &Queue) -> Outcome<R>,
    ) -> Outcome<R> {
        let store = existing_store(&self.url, patience).await?;
        let outcome = async { command(&store, &store.queue(&self.queue).await?).await }.await;
        store.close().await;
        outcome
    }

    /// Fails if the queue does not exist.
    pub(super) async fn stats(&self, store: &Store, queue: &Queue) -> Outcome<Stats> {
        match queue.stats().await? {
            stats if stats.exists() => Ok(stats),
            _ => Err(missing::queue(store, &self.url, &self.queue).await),
        }
    }

    /// Says whether the queue was in an older format, and fails if it does not exist.
    pub(super) async fn upgrade(&self, store: &Store, queue: &Queue) -> Outcome<bool> {
        let was_older = queue.upgrade().await?;
        self.stats(store, queue).await.map(|_| was_older)
    }
}

/// Opens a store, and fails if it does not exist. It waits for `patience` while the store is unavailable.
pub(super) async fn existing_store(url: &str, patience: Duration) -> Outcome<Store> {
    let store = Store::open_existing_within(url, patience).await?;
    if store.exists().await? { Ok(store) } else { Err(missing::store(url)) }
}
