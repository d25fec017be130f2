//! Handing a failed record to a delay queue, as a job.

use std::time::Duration;

use backoff_core::__private::consumers::{wall_clock, warn};
use backoff_core::machine::State;
use backoff_queue::__private::resuming;
use backoff_queue::{JobState, MAX_KEY_BYTES, NewJob, Queue};
use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use crate::queued_record::{QueuedRecord, as_text};
use crate::record::Id;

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
        let state = state.for_another_clock(wall_clock().saturating_add(wait));
        let job = resuming(payload, state).id(job_id).delay(wait);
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
    let mut text = as_text(key);
    text.truncate((0..=MAX_KEY_BYTES).rfind(|&end| text.is_char_boundary(end))?);
    Some(text).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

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
