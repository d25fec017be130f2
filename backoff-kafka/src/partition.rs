//! One assignment of one partition, which its task and the poller share.
//!
//! Each assignment makes a new one, and a revoke takes its queue away under the lock. So a task
//! that outlives its assignment can neither take a record from the next, nor have anything committed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backoff_core::__private::consumers::wall_clock;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::KafkaResult;
use rdkafka::message::{BorrowedMessage, OwnedMessage};
use rdkafka::{Message, TopicPartitionList};
use tokio::sync::Notify;

use crate::checkpoint::Checkpoint;
use crate::group::Group;
use crate::ledger::{Ledger, Start};

/// Records are taken from librdkafka several at a time, and then freed together. One by one, each
/// would contend for the queue's lock and the allocator's with the thread that fetches.
const BATCH_RECORDS: usize = 256;
const BATCH_BYTES: usize = 64 << 10;

pub(crate) struct Partition {
    pub(crate) topic: String,
    pub(crate) number: i32,
    inner: Mutex<Inner>,
    /// Told when records arrive, when a commit is confirmed, and when the partition is closed.
    changed: Arc<Notify>,
}

pub(crate) struct Inner {
    /// `None` once the partition is closed.
    pub(crate) queue: Option<PartitionQueue<Group>>,
    /// Taken from the queue, and not yet begun. Only the last can be an error.
    batch: VecDeque<KafkaResult<OwnedMessage>>,
    pub(crate) ledger: Ledger,
    pub(crate) paused: bool,
}

impl Inner {
    /// Begins the next record, if one has arrived. The outer `None` says that it is closed.
    fn next(&mut self) -> Option<Option<KafkaResult<(OwnedMessage, Start)>>> {
        let queue = self.queue.as_ref()?;
        if self.batch.is_empty() {
            let (mut taken, mut bytes) = (Vec::with_capacity(BATCH_RECORDS), 0);
            while taken.len() < BATCH_RECORDS
                && bytes < BATCH_BYTES
                && let Some(polled) = queue.poll(Duration::ZERO)
            {
                bytes += polled
                    .as_ref()
                    .map_or(BATCH_BYTES, |record| record.key_len() + record.payload_len());
                taken.push(polled);
            }
            let copies = taken.iter().map(|polled| polled.as_ref().map(BorrowedMessage::detach));
            self.batch.extend(copies.map(|copy| copy.map_err(Clone::clone)));
        }
        let begin = |record: OwnedMessage| {
            let start = self.ledger.begin(record.offset(), wall_clock);
            (record, start)
        };
        Some(self.batch.pop_front().map(|next| next.map(begin)))
    }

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
        Some(self.queue.as_ref()?.poll(Duration::ZERO)?.map(|message| message.detach()))
    }
}

impl Partition {
    pub(crate) fn new(topic: &str, number: i32, mut queue: PartitionQueue<Group>) -> Self {
        let changed = Arc::new(Notify::new());
        let arrived = changed.clone();
        queue.set_nonempty_callback(move || arrived.notify_one());
        let (batch, ledger) = Default::default();
        let inner = Inner { queue: Some(queue), batch, ledger, paused: false };
        Self { topic: topic.into(), number, inner: Mutex::new(inner), changed }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next record or error, or `None` once the partition is closed. Calls `idle` if it must wait.
    pub(crate) async fn next(
        &self,
        mut idle: impl FnMut(),
    ) -> Option<KafkaResult<(OwnedMessage, Start)>> {
        loop {
            if let Some(next) = self.lock().next()? {
                return Some(next);
            }
            idle();
            // A poll that consumes an event gives nothing, even with records behind that event.
            let _ = tokio::time::timeout(Duration::from_secs(1), self.changed.notified()).await;
        }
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
