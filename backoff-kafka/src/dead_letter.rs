//! Putting a record that was given up in the dead-letter topic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use backoff_core::__private::consumers::{GiveUp, Reconnect};
use rdkafka::Message;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};

use crate::config::{Configs, invalid, refused};
use crate::record::Id;
use crate::{Error, ErrorKind};

/// Where the user wants dead letters to go.
#[derive(Clone, Debug)]
pub(crate) enum Destination {
    Unset,
    Dropped,
    Topic(String),
}

pub(crate) enum DeadLetters {
    Nowhere,
    Dropped,
    Topic { topic: String, group: String, producer: FutureProducer },
}

impl DeadLetters {
    pub(crate) fn new(destination: Destination, configs: &Configs) -> Result<Self, Error> {
        Ok(match destination {
            Destination::Unset => Self::Nowhere,
            Destination::Dropped => Self::Dropped,
            Destination::Topic(topic) => {
                let producer = configs.producer.create().map_err(refused)?;
                Self::Topic { topic, group: configs.group.clone(), producer }
            }
        })
    }

    pub(crate) fn go_to(&self, name: &str) -> bool {
        matches!(self, Self::Topic { topic, .. } if topic == name)
    }

    /// Returns once the broker has confirmed the letter, trying for as long as that might help.
    pub(crate) async fn store<E>(
        &self,
        message: &OwnedMessage,
        why: GiveUp<E>,
    ) -> Result<GiveUp<E>, Error> {
        let given_up = format!("the record {} was given up ({})", Id(message), why.reason);
        let (topic, group, producer) = match self {
            Self::Nowhere => {
                let failure = format!("{given_up}; set `dead_letter_topic` or `drop_dead_letters`");
                return Err(Error::new(ErrorKind::NoDeadLetter, failure));
            }
            Self::Dropped => return Ok(why),
            Self::Topic { topic, group, producer } => (topic, group, producer),
        };
        let headers = headers(message, group, &why);
        let mut reconnect = Reconnect::default();
        loop {
            // It gets a time of its own, or the topic's retention could delete it at once.
            let (key, payload, headers) = (message.key(), message.payload(), Some(headers.clone()));
            let record = FutureRecord { key, payload, headers, ..FutureRecord::to(topic) };
            let sent = producer.send_result(record).map_err(|(error, _)| error);
            let error = match sent {
                Ok(delivery) => match delivery.await {
                    Ok(Ok(_)) => return Ok(why),
                    Ok(Err((error, _))) => error,
                    Err(_) => KafkaError::Canceled,
                },
                Err(error) => error,
            };
            let failure = format!("{given_up}, but cannot be stored in `{topic}`: {error}");
            if !may_pass(&error) {
                return Err(Error::new(ErrorKind::NoDeadLetter, failure));
            }
            let wait = reconnect.failed(&failure);
            tokio::time::sleep(wait).await;
        }
    }
}

pub(crate) fn reads_its_own(topic: &str) -> Error {
    invalid(format_args!("the consumer would read its own dead letters from `{topic}`"))
}

fn may_pass(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        error.rdkafka_error_code(),
        Some(
            MessageTimedOut
                | RequestTimedOut
                | OperationTimedOut
                | TimedOutQueue
                | QueueFull
                | BrokerTransportFailure
                | AllBrokersDown
                | NetworkException
                | BrokerNotAvailable
                | LeaderNotAvailable
                | NotLeaderForPartition
                | KafkaStorageError
                | NotEnoughReplicas
                | NotEnoughReplicasAfterAppend
        )
    )
}

/// The record's own headers, and ours in place of those from any earlier time that it died.
fn headers<E>(message: &OwnedMessage, group: &str, why: &GiveUp<E>) -> OwnedHeaders {
    let attempts = why.attempts.to_string();
    let ours: [(&str, &[u8]); 8] = [
        ("kafka_dlt-original-topic", message.topic().as_bytes()),
        ("kafka_dlt-original-partition", &message.partition().to_be_bytes()),
        ("kafka_dlt-original-offset", &message.offset().to_be_bytes()),
        (
            "kafka_dlt-original-timestamp",
            &message.timestamp().to_millis().unwrap_or(-1).to_be_bytes(),
        ),
        ("kafka_dlt-original-consumer-group", group.as_bytes()),
        ("kafka_dlt-exception-message", why.text.as_bytes()),
        ("backoff-reason", why.reason.as_str().as_bytes()),
        ("backoff-attempts", attempts.as_bytes()),
    ];
    let kept = message.headers().map_or_else(OwnedHeaders::new, |all| {
        let is_theirs = |header: &Header<'_, &[u8]>| {
            !header.key.starts_with("kafka_dlt-") && ours.iter().all(|(key, _)| *key != header.key)
        };
        let filter =
            || all.iter().filter(is_theirs).fold(OwnedHeaders::new(), OwnedHeaders::insert);
        // rdkafka panics on reading a header whose name is not UTF-8, but can copy it.
        catch_unwind(AssertUnwindSafe(filter)).unwrap_or_else(|_| all.clone())
    });
    ours.into_iter().fold(kept, |all, (key, value)| all.insert(Header { key, value: Some(value) }))
}
