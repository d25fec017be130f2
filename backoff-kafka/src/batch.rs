//! Records that have been taken from librdkafka, and not yet begun.
//!
//! Several are taken at a time, and freed together. One by one, each would contend for the queue's
//! lock and the allocator's with the thread that fetches. Their bytes wait in one buffer, so that each
//! record's own copy reuses the memory of the one before, which is the allocator's fast case.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use rdkafka::consumer::ConsumerContext;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, OwnedHeaders, OwnedMessage};
use rdkafka::{Message, Timestamp};

use crate::Record;

const RECORDS: usize = 256;
const BYTES: usize = 64 << 10;

/// librdkafka's queue for one partition, in a type that does not name the consumer's context.
pub(crate) trait Prefetched: Send {
    fn take(&self) -> Option<KafkaResult<BorrowedMessage<'_>>>;
}

impl<C: ConsumerContext> Prefetched for PartitionQueue<C> {
    fn take(&self) -> Option<KafkaResult<BorrowedMessage<'_>>> {
        self.poll(Duration::ZERO)
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    entries: VecDeque<Entry>,
    bytes: Vec<u8>,
    /// It came after the entries.
    error: Option<Box<KafkaError>>,
}

struct Entry {
    offset: i64,
    timestamp: Timestamp,
    key: Option<Range<usize>>,
    payload: Option<Range<usize>>,
    headers: Option<OwnedHeaders>,
}

impl Batch {
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.error.is_none()
    }

    /// Takes what has arrived. The batch must be empty.
    pub(crate) fn fill(&mut self, queue: &dyn Prefetched) {
        self.bytes.clear();
        // One large record must not keep its room for good.
        self.bytes.shrink_to(4 * BYTES);
        let mut taken = Vec::with_capacity(RECORDS);
        while self.entries.len() < RECORDS && self.bytes.len() < BYTES && self.error.is_none() {
            match queue.take() {
                Some(Ok(record)) => {
                    self.push(&record);
                    taken.push(record);
                }
                Some(Err(error)) => self.error = Some(Box::new(error)),
                None => break,
            }
        }
    }

    fn push(&mut self, record: &BorrowedMessage<'_>) {
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        self.entries.push_back(Entry {
            offset: record.offset(),
            timestamp: record.timestamp(),
            key: record.key().map(&mut keep),
            payload: record.payload().map(&mut keep),
            headers: record.headers().map(BorrowedHeaders::detach),
        });
    }

    pub(crate) fn pop(
        &mut self,
        topic: &str,
        partition: i32,
    ) -> Option<Result<Record, Box<KafkaError>>> {
        let Some(Entry { offset, timestamp, key, payload, headers }) = self.entries.pop_front()
        else {
            return self.error.take().map(Err);
        };
        let copy = |range: Range<usize>| self.bytes[range].to_vec();
        let (key, payload) = (key.map(copy), payload.map(copy));
        let message =
            OwnedMessage::new(payload, key, topic.into(), timestamp, partition, offset, headers);
        Some(Ok(Record::new(message, 1)))
    }
}
