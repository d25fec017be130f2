//! The headers that tell of a record's death and of its redrive. Released versions must read them for ever.

use std::panic::{AssertUnwindSafe, catch_unwind};

use backoff_core::__private::consumers::GiveUp;
use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use twox_hash::XxHash64;

pub(crate) const TOPIC: &str = "kafka_dlt-original-topic";
pub(crate) const PARTITION: &str = "kafka_dlt-original-partition";
pub(crate) const OFFSET: &str = "kafka_dlt-original-offset";
const TIMESTAMP: &str = "kafka_dlt-original-timestamp";
pub(crate) const GROUP: &str = "kafka_dlt-original-consumer-group";
pub(crate) const ERROR: &str = "kafka_dlt-exception-message";
pub(crate) const REASON: &str = "backoff-reason";
pub(crate) const ATTEMPTS: &str = "backoff-attempts";
/// On the letter of a record that had been redriven, and so had the id of an earlier place.
pub(crate) const ID: &str = "backoff-id";
const REDRIVE: &str = "backoff-redrive";

/// How the headers of Spring's `@RetryableTopic` begin. Spring would count on from those of a redriven record.
const RETRY_TOPIC: [&str; 4] =
    ["kafka_original-", "kafka_exception-", "kafka_key-exception-", "retry_topic-"];

/// The last header of a redriven record: `TOPIC HASH ID`, or `TOPIC HASH ID GROUP` if it is for one group.
///
/// A handler may copy the header to a new record, where it must mean nothing. So it names the topic
/// that it was sent to, and has a hash of the key and the value.
pub(crate) struct Redrive<'a> {
    pub(crate) topic: &'a str,
    pub(crate) id: &'a str,
    pub(crate) group: Option<&'a str>,
}

impl<'a> Redrive<'a> {
    pub(crate) fn of(message: &'a OwnedMessage) -> Option<Self> {
        let all = message.headers()?;
        let last = readable(|| all.try_get(all.count().checked_sub(1)?))??;
        let text = str::from_utf8(last.value.filter(|_| last.key == REDRIVE)?).ok()?;
        let mut words = text.splitn(4, ' ');
        let (topic, hash, id) = (words.next()?, words.next()?, words.next()?);
        let is_its_own = topic == message.topic() && hash == hash_of(message);
        is_its_own.then(|| Self { topic, id, group: words.next() })
    }

    fn add_to(&self, headers: OwnedHeaders, letter: &OwnedMessage) -> OwnedHeaders {
        let hash = hash_of(letter);
        let words: Vec<_> = [self.topic, &hash, self.id].into_iter().chain(self.group).collect();
        headers.insert(Header { key: REDRIVE, value: Some(&words.join(" ")) })
    }
}

fn hash_of(message: &OwnedMessage) -> String {
    let of_key = XxHash64::oneshot(0, message.key().unwrap_or_default());
    format!("{:08x}", XxHash64::oneshot(of_key, message.payload().unwrap_or_default()) >> 32)
}

/// The record's own headers, with ours in place of those from any earlier time that it died. For a
/// topic that has no room for that, with only those that a redrive needs, and then with none.
pub(crate) fn for_letter<E>(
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
    let id = Redrive::of(message).map(|redrive| (ID, redrive.id.as_bytes()));
    let own = without(message, tells_of_death);
    [usize::MAX, 3, 0].map(|count| {
        let add = |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some(value) });
        ours.into_iter().chain(id).take(count).fold(own.clone(), add)
    })
}

/// The letter's headers and the redrive's. For a topic that has no room for that, without the
/// letter's account of the death, and then with only the record's own.
pub(crate) fn for_redrive(
    letter: &OwnedMessage,
    redrive: Option<Redrive<'_>>,
) -> [OwnedHeaders; 3] {
    let marked = |headers| redrive.iter().fold(headers, |all, redrive| redrive.add_to(all, letter));
    let own = without(letter, tells_of_death);
    [marked(without(letter, is_of_retry_topic)), marked(own.clone()), own]
}

fn is_of_retry_topic(name: &str) -> bool {
    RETRY_TOPIC.iter().any(|start| name.starts_with(start))
}

fn tells_of_death(name: &str) -> bool {
    name.starts_with("kafka_dlt-")
        || [REASON, ATTEMPTS, ID, REDRIVE].contains(&name)
        || is_of_retry_topic(name)
}

fn without(message: &OwnedMessage, is_left_out: fn(&str) -> bool) -> OwnedHeaders {
    let Some(all) = message.headers() else { return OwnedHeaders::new() };
    let kept = all.iter().filter(|header| !is_left_out(header.key));
    readable(|| kept.fold(OwnedHeaders::new(), OwnedHeaders::insert)).unwrap_or_else(|| all.clone())
}

/// rdkafka panics on reading a header whose name is not UTF-8, though it can copy one.
pub(crate) fn readable<T>(read_headers: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read_headers)).ok()
}
