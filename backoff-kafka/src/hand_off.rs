//! Handing a failed record to a delay queue, and its form there. Released versions must read it for ever.

use std::time::Duration;

use backoff_core::__private::consumers::warn;
use backoff_core::machine::State;
use backoff_queue::{Job, JobState, MAX_KEY_BYTES, NewJob, Queue};
use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::{Message, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Record;
use crate::headers::readable;
use crate::record::Id;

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
    fn new(message: &OwnedMessage) -> Option<Self> {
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

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Returns whether the queue now has the record.
pub(crate) async fn hand_off(
    queue: &Queue<QueuedRecord>,
    message: &OwnedMessage,
    state: State,
    wait: Duration,
) -> bool {
    let id = Id(message).to_string();
    let pushed = async {
        let payload = QueuedRecord::new(message).ok_or("a header's name is not UTF-8")?;
        let Some(job_id) = job_id(queue, &id, &payload).await? else { return Ok(()) };
        let job = NewJob::new(payload).id(job_id).attempts(state.attempt() - 1).delay(wait);
        let job = message.key().and_then(job_key).into_iter().fold(job, NewJob::key);
        match queue.push_job(job).await?.is_duplicate() {
            true => Err("another job has just taken its id".into()),
            false => Ok(()),
        }
    };
    let report = |why: &Failure| {
        warn(&format_args!(
            "the record {id} waits in its partition, since it cannot be queued: {why}"
        ));
    };
    pushed.await.inspect_err(report).is_ok()
}

/// The first of `ID`, `ID#2`, `ID#3`... that is no other record's, as it may be once a topic has been
/// made again or a record redriven. `None` if this record has been delivered twice, and is queued already.
async fn job_id(
    queue: &Queue<QueuedRecord>,
    record_id: &str,
    record: &QueuedRecord,
) -> Result<Option<String>, Failure> {
    let (json, mut id, mut number) = (serde_json::to_value(record)?, record_id.to_owned(), 1);
    while let Some(job) = queue.job(&id).await? {
        if serde_json::from_slice(job.payload()).is_ok_and(|held: serde_json::Value| held == json) {
            // A push brings a dead job back.
            return Ok((job.summary().state() == JobState::Dead).then_some(id));
        }
        number += 1;
        id = format!("{record_id}#{number}");
    }
    Ok(Some(id))
}

/// The key as text, and as much of it as the queue takes.
fn job_key(key: &[u8]) -> Option<String> {
    let (Spelling::Text(mut text) | Spelling::Binary { base64: mut text }) =
        Bytes(key.into()).into();
    text.truncate((0..=MAX_KEY_BYTES).rfind(|&end| text.is_char_boundary(end))?);
    Some(text).filter(|text| !text.is_empty())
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

    #[test]
    fn any_key_becomes_one_that_the_queue_takes() {
        let long = "a".to_owned() + &"é".repeat(200);
        let keys = [&b""[..], b"shop-7", b"\0\0\0\x07", long.as_bytes()].map(job_key);
        assert_eq!(
            keys.each_ref().map(Option::as_deref),
            [None, Some("shop-7"), Some("AAAABw=="), Some(&long[..255])]
        );
    }
}
