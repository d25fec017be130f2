//! What a handler is given.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use crate::headers::Redrive;

/// One attempt at one Kafka record.
#[derive(Clone, Debug)]
pub struct Record {
    // Two words, which pass through each layer of an attempt in registers.
    shared: Arc<Shared>,
    attempt: u32,
}

/// What all attempts at a record have in common.
#[derive(Debug)]
struct Shared {
    message: OwnedMessage,
    id: OnceLock<String>,
}

impl Record {
    pub(crate) fn new(message: OwnedMessage, attempt: u32) -> Self {
        Self { shared: Arc::new(Shared { message, id: OnceLock::new() }), attempt }
    }

    pub(crate) fn for_attempt(&self, attempt: u32) -> Self {
        Self { shared: self.shared.clone(), attempt }
    }

    /// Makes a record with no broker, to test a handler with.
    ///
    /// ```
    /// use backoff_kafka::Record;
    /// use backoff_kafka::rdkafka::{Timestamp, message::OwnedMessage};
    ///
    /// let (value, time) = (Some("hello".into()), Timestamp::NotAvailable);
    /// let message = OwnedMessage::new(value, None, "orders".into(), time, 0, 7, None);
    /// let record = Record::for_test(message, 2);
    /// assert_eq!((record.id(), record.attempt()), ("orders/0/7", 2));
    /// ```
    pub fn for_test(message: OwnedMessage, attempt: u32) -> Self {
        Self::new(message, attempt)
    }

    /// `TOPIC/PARTITION/OFFSET`, which is the same on every attempt and after a redrive. It makes a
    /// good idempotency key.
    pub fn id(&self) -> &str {
        self.shared.id.get_or_init(|| Id(self.message()).to_string())
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The record's key.
    pub fn key(&self) -> Option<&[u8]> {
        self.message().key()
    }

    /// The record's value; `None` for a tombstone.
    pub fn payload(&self) -> Option<&[u8]> {
        self.message().payload()
    }

    /// The whole record. [`rdkafka::Message`] reads its topic, partition, offset, time and headers.
    pub fn message(&self) -> &OwnedMessage {
        &self.shared.message
    }
}

/// A record's id, which is written out only when it is wanted.
pub(crate) struct Id<'a>(pub(crate) &'a OwnedMessage);

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Redrive::of(self.0) {
            Some(redrive) => f.write_str(redrive.id),
            None => Place(self.0).fmt(f),
        }
    }
}

/// Where a record is: `TOPIC/PARTITION/OFFSET`.
pub(crate) struct Place<'a>(pub(crate) &'a OwnedMessage);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.0.topic(), self.0.partition(), self.0.offset())
    }
}
