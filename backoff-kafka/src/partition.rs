//! One assignment of one partition, which its task and the poller share.
//!
//! Each assignment makes a new one, and a revoke takes its queue away under the lock. So a task
//! that outlives its assignment can neither take a record from the next, nor have anything committed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backoff_core::__private::consumers::wall_clock;
use rdkafka::consumer::ConsumerContext;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, TopicPartitionList};
use tokio::sync::Notify;

use crate::Record;
use crate::batch::{Batch, Prefetched};
use crate::checkpoint::Checkpoint;
use crate::ledger::{Ledger, Start};

/// What a partition has for its task.
pub(crate) enum Next {
    Record(Record, Start),
    Error(Box<KafkaError>),
    Nothing,
    Closed,
}

pub(crate) struct Partition {
    pub(crate) topic: String,
    pub(crate) number: i32,
    inner: Mutex<Inner>,
    /// Told when records arrive, when a commit is confirmed, and when the partition is closed.
    changed: Arc<Notify>,
}

pub(crate) struct Inner {
    /// `None` once the partition is closed.
    pub(crate) queue: Option<Box<dyn Prefetched>>,
    batch: Batch,
    pub(crate) ledger: Ledger,
    pub(crate) paused: bool,
}

impl Inner {
    /// Tells the ledger librdkafka's position, unless a record before that has yet to begin.
    pub(crate) fn catch_up(&mut self, position: i64) {
        // It may have been closed because a record was taken and lost.
        if self.queue.is_some() && self.batch.is_empty() {
            self.ledger.catch_up(position);
        }
    }

    /// A pause outdates what was prefetched, but only a poll frees it and makes room for more.
    /// All that it can give is an error.
    pub(crate) fn poll_paused(&self) -> Option<KafkaResult<OwnedMessage>> {
        Some(self.queue.as_deref()?.take()?.map(|message| message.detach()))
    }
}

impl Partition {
    pub(crate) fn new(
        topic: &str,
        number: i32,
        mut queue: PartitionQueue<impl ConsumerContext + 'static>,
    ) -> Self {
        let changed = Arc::new(Notify::new());
        let arrived = changed.clone();
        queue.set_nonempty_callback(move || arrived.notify_one());
        let (batch, ledger) = Default::default();
        let inner = Inner { queue: Some(Box::new(queue)), batch, ledger, paused: false };
        Self { topic: topic.into(), number, inner: Mutex::new(inner), changed }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Begins the next record, if one has arrived.
    pub(crate) fn next(&self) -> Next {
        let Inner { queue: Some(queue), batch, ledger, .. } = &mut *self.lock() else {
            return Next::Closed;
        };
        if batch.is_empty() {
            batch.fill(&**queue);
        }
        match batch.pop(&self.topic, self.number) {
            Some(Ok(record)) => {
                let start = ledger.begin(record.message().offset(), wall_clock);
                Next::Record(record, start)
            }
            Some(Err(error)) => Next::Error(error),
            None => Next::Nothing,
        }
    }

    /// Waits until there may be a next record.
    pub(crate) async fn idle(&self) {
        // A poll that consumes an event gives nothing, even with records behind that event.
        let _ = tokio::time::timeout(Duration::from_secs(1), self.changed.notified()).await;
    }

    /// Waits this long, or until the partition is closed.
    pub(crate) async fn wait(&self, wait: Duration) {
        let _ = tokio::time::timeout(wait, self.closed()).await;
    }

    /// Waits until nothing is uncommitted, or the partition is closed.
    pub(crate) async fn committed(&self) {
        while self.is_open() && self.lock().ledger.uncommitted().is_some() {
            self.changed.notified().await;
        }
    }

    pub(crate) fn confirm(&self, committed: Checkpoint) {
        self.lock().ledger.confirm(committed);
        self.changed.notify_one();
    }

    pub(crate) async fn closed(&self) {
        while self.is_open() {
            self.changed.notified().await;
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.lock().queue.is_some()
    }

    /// Lets the attempt that is running finish, and no other begin.
    pub(crate) fn close(&self) {
        self.lock().queue = None;
        self.changed.notify_one();
    }

    /// Closes it, and has nothing more committed for it.
    pub(crate) fn abandon(&self) {
        self.lock().ledger.is_abandoned = true;
        self.close();
    }

    pub(crate) fn as_list(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic, self.number);
        list
    }
}
