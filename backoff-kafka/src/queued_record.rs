//! A record's form in a delay queue. Released versions must read it for ever.

use backoff_queue::Job;
use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::{Message, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Record;
use crate::headers::readable;

/// The payload of a job that [`Consumer::retry_in`](crate::Consumer::retry_in) pushed: the whole
/// record. `Record::from(job)` gives it back, with the job's attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuedRecord {
    topic: String,
    partition: i32,
    offset: i64,
    timestamp: Option<Time>,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<(String, Option<Bytes>)>,
}

/// In milliseconds from 1970.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Time {
    Created(i64),
    Appended(i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Spelling", try_from = "Spelling")]
struct Bytes(Vec<u8>);

/// Text stays text, so that people can read it in the queue's listings.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Binary { base64: String },
}

impl From<Bytes> for Spelling {
    fn from(Bytes(bytes): Bytes) -> Self {
        // JSON takes six bytes for a control character.
        let is_text =
            |text: &&str| text.chars().all(|letter| letter >= ' ' || letter.is_whitespace());
        match str::from_utf8(&bytes).ok().filter(is_text) {
            Some(text) => Self::Text(text.into()),
            None => Self::Binary { base64: BASE64_STANDARD.encode(bytes) },
        }
    }
}

impl TryFrom<Spelling> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        match spelling {
            Spelling::Text(text) => Ok(Self(text.into())),
            Spelling::Binary { base64 } => BASE64_STANDARD.decode(base64).map(Self),
        }
    }
}

impl QueuedRecord {
    /// `None` if a header's name is not UTF-8.
    pub(crate) fn new(message: &OwnedMessage) -> Option<Self> {
        let bytes = |bytes: Option<&[u8]>| bytes.map(|bytes| Bytes(bytes.into()));
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Some(Self {
            topic: message.topic().into(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: match message.timestamp() {
                Timestamp::NotAvailable => None,
                Timestamp::CreateTime(millis) => Some(Time::Created(millis)),
                Timestamp::LogAppendTime(millis) => Some(Time::Appended(millis)),
            },
            key: bytes(message.key()),
            value: bytes(message.payload()),
            headers: readable(|| {
                headers.map(|Header { key, value }| (key.into(), bytes(value))).collect()
            })?,
        })
    }

    fn into_message(self) -> OwnedMessage {
        let Self { topic, partition, offset, timestamp, key, value, headers } = self;
        let timestamp = match timestamp {
            None => Timestamp::NotAvailable,
            Some(Time::Created(millis)) => Timestamp::CreateTime(millis),
            Some(Time::Appended(millis)) => Timestamp::LogAppendTime(millis),
        };
        let add = |all: Option<OwnedHeaders>, (key, value): &(String, Option<Bytes>)| {
            let value = value.as_ref().map(|Bytes(value)| value);
            Some(all.unwrap_or_default().insert(Header { key, value }))
        };
        let [key, value] = [key, value].map(|bytes| bytes.map(|Bytes(bytes)| bytes));
        OwnedMessage::new(
            value,
            key,
            topic,
            timestamp,
            partition,
            offset,
            headers.iter().fold(None, add),
        )
    }
}

impl From<Job<QueuedRecord>> for Record {
    fn from(job: Job<QueuedRecord>) -> Self {
        let attempt = job.attempt();
        Self::new(job.into_payload().into_message(), attempt)
    }
}

/// Bytes as they are spelt in a payload: as text if they can be, and otherwise in base64.
pub(crate) fn as_text(bytes: &[u8]) -> String {
    let (Spelling::Text(text) | Spelling::Binary { base64: text }) = Bytes(bytes.into()).into();
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_reads_and_writes_as_it_always_has() {
        let text = r#"{"topic":"orders","partition":1,"offset":7,"timestamp":{"created":5},"key":"é\n","value":{"base64":"AP8="},"headers":[["a",null],["a",""]]}"#;
        let message = serde_json::from_str::<QueuedRecord>(text).unwrap().into_message();
        assert_eq!(
            (message.key(), message.payload()),
            (Some("é\n".as_bytes()), Some(&[0, 255][..]))
        );
        assert_eq!(serde_json::to_string(&QueuedRecord::new(&message)).unwrap(), text);
    }
}
