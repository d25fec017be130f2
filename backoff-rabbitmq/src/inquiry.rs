//! Asking the broker about a queue. It may answer by closing the channel, so each question needs
//! one that holds no delivery.

use std::time::Duration;

use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError::{ACCESSREFUSED, PRECONDITIONFAILED, RESOURCELOCKED};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Queue};

use crate::error::refusal;

/// How long a queue was declared to last. A policy's `expires` does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Lasting,
    /// The broker deletes it once it has been unused for this long.
    Expiring(Duration),
    /// It goes with its last consumer, its connection or its broker, or has gone already.
    Fleeting,
}

/// The queue's counts, or `None` if the user may not see them. RabbitMQ 4.2.6 and 4.3.0 show them
/// only to a user who may configure the queue.
pub(crate) async fn counts(channel: &Channel, queue: &ShortString) -> lapin::Result<Option<Queue>> {
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    match channel.queue_declare(queue.clone(), passive, Default::default()).await {
        Err(error) if refusal(&error, ACCESSREFUSED).is_some() => Ok(None),
        answer => answer.map(Some),
    }
}

/// `None` if in doubt, as for a user who may not configure the queue.
///
/// AMQP cannot read a queue's settings, but the refusal of a declaration names the first that
/// differs. No queue can have an `x-expires` of 0, so this one is always refused, and makes nothing.
pub(crate) async fn lifetime(channel: Channel, queue: &ShortString) -> Option<Lifetime> {
    // The broker named this one, so it may not be declared, and is not meant to last.
    if queue.as_str().starts_with("amq.gen-") {
        return Some(Lifetime::Fleeting);
    }
    if !is_safe_to_quote(queue) {
        return None;
    }
    let mut arguments = FieldTable::default();
    arguments.insert("x-expires".into(), AMQPValue::LongInt(0));
    let declared = channel.queue_declare(queue.clone(), QueueDeclareOptions::durable(), arguments);
    let error = declared.await.err()?;
    if refusal(&error, RESOURCELOCKED).is_some() {
        return Some(Lifetime::Fleeting);
    }
    Lifetime::in_refusal(refusal(&error, PRECONDITIONFAILED)?)
}

/// The broker cuts a refusal at 255 bytes, and half a character ends lapin's connection.
pub(crate) fn is_safe_to_quote(queue: &ShortString) -> bool {
    queue.len() <= 100 || queue.as_str().is_ascii()
}

impl Lifetime {
    fn in_refusal(why: &str) -> Option<Self> {
        let (complaint, _) =
            why.strip_prefix("PRECONDITION_FAILED - ")?.split_once(" for queue")?;
        match complaint {
            "inequivalent arg 'durable'"
            | "inequivalent arg 'auto_delete'"
            | "invalid arg 'x-expires'" => Some(Self::Fleeting),
            "inequivalent arg 'x-expires'" => match why.rsplit_once(" but current is ")?.1 {
                "none" => Some(Self::Lasting),
                quoted => {
                    let ms = quoted.strip_prefix('\'')?.strip_suffix('\'')?.parse().ok()?;
                    Some(Self::Expiring(Duration::from_millis(ms)))
                }
            },
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_that_is_cut_short_says_nothing() {
        let why = "PRECONDITION_FAILED - inequivalent arg 'x-expires' for queue 'a' in vhost '/': \
                   received '0' but current is '60000'";
        assert_eq!(Lifetime::in_refusal(why), Some(Lifetime::Expiring(Duration::from_secs(60))));
        for length in 0..why.len() {
            assert_eq!(Lifetime::in_refusal(&format!("{}...", &why[..length])), None);
        }
    }
}
