//! A dead letter, and the headers that tell of its death. Released versions must read them for ever.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use backoff_core::__private::consumers::GiveUp;
use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};

use crate::Reason;
use crate::record::Id;

const TOPIC: &str = "kafka_dlt-original-topic";
const PARTITION: &str = "kafka_dlt-original-partition";
const OFFSET: &str = "kafka_dlt-original-offset";
const TIMESTAMP: &str = "kafka_dlt-original-timestamp";
const GROUP: &str = "kafka_dlt-original-consumer-group";
const ERROR: &str = "kafka_dlt-exception-message";
const REASON: &str = "backoff-reason";
const ATTEMPTS: &str = "backoff-attempts";

/// A record in a dead-letter topic. What its headers do not say is `None`.
#[derive(Clone, Debug)]
pub struct DeadLetter(pub(crate) OwnedMessage);

impl DeadLetter {
    /// The [id](crate::Record::id) of the record that was given up.
    pub fn id(&self) -> Option<String> {
        let offset = i64::from_be_bytes(self.header(OFFSET)?.try_into().ok()?);
        Some(format!("{}/{}/{offset}", self.topic()?, self.partition()?))
    }

    /// The topic that it came from, and to which a redrive returns it.
    pub fn topic(&self) -> Option<&str> {
        self.text(TOPIC)
    }

    /// The partition that it came from.
    pub fn partition(&self) -> Option<i32> {
        Some(i32::from_be_bytes(self.header(PARTITION)?.try_into().ok()?))
    }

    /// The consumer group that gave it up.
    pub fn group(&self) -> Option<&str> {
        self.text(GROUP)
    }

    /// When it became a dead letter.
    pub fn died_at(&self) -> Option<SystemTime> {
        let millis = self.0.timestamp().to_millis()?.try_into().ok()?;
        UNIX_EPOCH.checked_add(Duration::from_millis(millis))
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> Option<u32> {
        self.text(ATTEMPTS)?.parse().ok()
    }

    /// Why it was given up.
    pub fn reason(&self) -> Option<Reason> {
        Reason::of_dead_letter(self.text(REASON)?)
    }

    /// The start of its last error.
    pub fn error(&self) -> Option<&str> {
        self.text(ERROR)
    }

    /// The letter itself. [`rdkafka::Message`] reads its key, value and headers, and its place in
    /// the dead-letter topic.
    pub fn message(&self) -> &OwnedMessage {
        &self.0
    }

    pub(crate) fn place(&self) -> Id<'_> {
        Id(&self.0)
    }

    /// Its headers as they are, and for a topic that has no room for those, the record's own.
    pub(crate) fn headers_to_try(&self) -> [OwnedHeaders; 2] {
        [self.0.headers().cloned().unwrap_or_default(), own_headers(&self.0)]
    }

    fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.header(name)?).ok()
    }

    /// The last of that name, since Spring Kafka keeps those of earlier deaths.
    fn header(&self, name: &str) -> Option<&[u8]> {
        let all = self.0.headers()?;
        let mut last_first = (0..all.count()).rev().filter_map(|index| readable(|| all.get(index)));
        last_first.find(|header| header.key == name)?.value
    }
}

/// The record's own headers, with ours in place of those from any earlier time that it died. For a
/// topic that has no room for that, with only those that a redrive needs, and then with none.
pub(crate) fn headers_to_try<E>(
    message: &OwnedMessage,
    group: &str,
    why: &GiveUp<E>,
) -> [OwnedHeaders; 3] {
    let attempts = why.attempts.to_string();
    let ours: [(&str, &[u8]); 8] = [
        (TOPIC, message.topic().as_bytes()),
        (PARTITION, &message.partition().to_be_bytes()),
        (OFFSET, &message.offset().to_be_bytes()),
        (TIMESTAMP, &message.timestamp().to_millis().unwrap_or(-1).to_be_bytes()),
        (GROUP, group.as_bytes()),
        (ERROR, why.text.as_bytes()),
        (REASON, why.reason.as_str().as_bytes()),
        (ATTEMPTS, attempts.as_bytes()),
    ];
    let own = own_headers(message);
    [ours.len(), 3, 0].map(|count| {
        let add = |all: OwnedHeaders, &(key, value)| all.insert(Header { key, value: Some(value) });
        ours[..count].iter().fold(own.clone(), add)
    })
}

fn own_headers(message: &OwnedMessage) -> OwnedHeaders {
    let Some(all) = message.headers() else { return OwnedHeaders::new() };
    let is_own = |header: &Header<'_, &[u8]>| {
        !header.key.starts_with("kafka_dlt-") && ![REASON, ATTEMPTS].contains(&header.key)
    };
    let filter = || all.iter().filter(is_own).fold(OwnedHeaders::new(), OwnedHeaders::insert);
    readable(filter).unwrap_or_else(|| all.clone())
}

/// rdkafka panics on reading a header whose name is not UTF-8, though it can copy one.
pub(crate) fn readable<T>(read_headers: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read_headers)).ok()
}
