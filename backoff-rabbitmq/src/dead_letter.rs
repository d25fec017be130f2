//! A dead letter, as its headers tell of it: ours, or the broker's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable};

use crate::envelope::{self, ATTEMPTS, ERROR, QUEUE, REASON, bytes, header, short};
use crate::{Message, Reason};

/// A message in a dead-letter queue. A consumer gave it up, or the broker's own dead-lettering put
/// it there. What it does not say of itself is `None`.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    id: Option<String>,
    death: Death,
    message: Message,
}

#[derive(Clone, Debug, Default)]
struct Death {
    queue: Option<String>,
    at: Option<SystemTime>,
    attempts: Option<u32>,
    reason: Option<Reason>,
    error: Option<String>,
    is_unread: bool,
}

impl DeadLetter {
    pub(crate) fn new(delivery: Delivery) -> Self {
        let properties = &delivery.properties;
        let death = match death(properties) {
            Some(record) => Death::by_broker(record),
            None => Death::by_consumer(properties),
        };
        let id = envelope::id(properties);
        let message = Message {
            original: envelope::original(envelope::without_epitaph(delivery)).into(),
            attempt: 1,
        };
        Self { id, death, message }
    }

    /// The id that its handler saw, or else its `message_id`.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The queue that it came from, and to which a redrive returns it.
    pub fn queue(&self) -> Option<&str> {
        self.death.queue.as_deref()
    }

    /// When the broker dead-lettered it. A consumer's letter does not say.
    pub fn died_at(&self) -> Option<SystemTime> {
        self.death.at
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> Option<u32> {
        self.death.attempts
    }

    /// Why the consumer gave it up.
    pub fn reason(&self) -> Option<Reason> {
        self.death.reason
    }

    /// The start of its last error, or the broker's reason.
    pub fn error(&self) -> Option<&str> {
        self.death.error.as_deref()
    }

    /// The message, as a handler will see it after a redrive.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Whether it only expired or overflowed, so that its queue may be one for waiting in.
    pub(crate) fn is_unread(&self) -> bool {
        self.death.is_unread
    }
}

impl Death {
    fn by_consumer(properties: &BasicProperties) -> Self {
        let field = |name| header(properties, name).and_then(text);
        Self {
            queue: field(QUEUE),
            at: None,
            attempts: field(ATTEMPTS).and_then(|attempts| attempts.parse().ok()),
            reason: field(REASON).and_then(|reason| Reason::of_dead_letter(&reason)),
            error: field(ERROR),
            is_unread: false,
        }
    }

    fn by_broker(record: &FieldTable) -> Self {
        let field = |name: &str| record.inner().get(name);
        let seconds = field("time").and_then(AMQPValue::as_timestamp);
        let reason = field("reason").and_then(text);
        Self {
            queue: field("queue").and_then(text),
            at: seconds.and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds))),
            error: reason.map(|reason| format!("the broker dead-lettered it ({reason})")),
            is_unread: !is_rejection(record),
            ..Self::default()
        }
    }
}

/// The broker's record of the queue that gave a letter up. A rejection comes before any later death,
/// since a retry loop sends a rejected message on to expire in a queue that nothing reads.
fn death(properties: &BasicProperties) -> Option<&FieldTable> {
    let newest_first = header(properties, "x-death")?.as_array()?.as_slice();
    let mut deaths = newest_first.iter().filter_map(AMQPValue::as_field_table);
    let rejection = deaths.clone().find(|death| is_rejection(death));
    // A letter of ours names its queue, and may since have expired from the dead-letter queue.
    rejection.or_else(|| deaths.next().filter(|_| header(properties, QUEUE).is_none()))
}

/// Whether a death shows that its queue had a consumer.
fn is_rejection(death: &FieldTable) -> bool {
    matches!(death.inner().get("reason").and_then(bytes), Some(b"rejected" | b"delivery_limit"))
}

/// Puts back the exchange and routing key that the broker's dead-lettering replaced.
pub(crate) fn before_its_death(letter: Delivery) -> Delivery {
    let route = death(&letter.properties).and_then(|death| {
        let keys = death.inner().get("routing-keys")?.as_array()?;
        Some((short(death.inner().get("exchange")?)?, short(keys.as_slice().first()?)?))
    });
    match route {
        Some((exchange, routing_key)) => Delivery { exchange, routing_key, ..letter },
        None => letter,
    }
}

fn text(value: &AMQPValue) -> Option<String> {
    Some(String::from_utf8_lossy(bytes(value)?).into())
}
