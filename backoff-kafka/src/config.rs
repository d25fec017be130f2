//! The user's client settings, checked and completed for the consumer and for the producer.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::{Error, ErrorKind};

const OFF: &[&str] = &["false", "f", "0"];
const ALL: &[&str] = &["all", "-1"];

/// Each setting that can lose records, its safe values, and what goes wrong with any other.
const GUARDED: [(&str, &[&str], &str); 7] = [
    ("enable.auto.commit", OFF, "would commit records that have not been handled"),
    ("auto.commit.enable", OFF, "would commit records that have not been handled"),
    ("enable.auto.offset.store", OFF, "would count a record as handled when it is fetched"),
    ("acks", ALL, "would confirm a dead letter before it is safely stored"),
    ("request.required.acks", ALL, "would confirm a dead letter before it is safely stored"),
    ("delivery.report.only.error", OFF, "would never confirm a dead letter"),
    ("transactional.id", &[], "would leave dead letters uncommitted"),
];

const CONSUMER_DEFAULTS: [(&str, &str); 8] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "earliest"),
    // Each partition has a queue of its own, so these two limit each one's prefetch.
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "20000"),
    // A queue that was full is fetched for again only after this pause, and the fetch in flight.
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "25"),
    // librdkafka sends a commit again, twice, if its topic is missing. That must be over before a
    // new topic can take the name.
    ("retry.backoff.ms", "2"),
];

const PRODUCER_DEFAULTS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    // A partition waits for each of its dead letters.
    ("linger.ms", "0"),
    ANY_SIZE,
    ALONE,
];

/// For a redrive's letters, which go together.
const BATCHING_DEFAULTS: [(&str, &str); 2] = [("enable.idempotence", "true"), ANY_SIZE];

/// Only the broker knows how large a record the topic takes.
const ANY_SIZE: (&str, &str) = ("message.max.bytes", "1000000000");
/// A topic's limit is on a whole batch.
const ALONE: (&str, &str) = ("batch.num.messages", "1");

/// librdkafka warns of a setting that is meant for the other kind of client.
const CONSUMER_ONLY: [&str; 13] = [
    "auto.commit.",
    "auto.offset.",
    "check.crcs",
    "coordinator.",
    "enable.auto.",
    "enable.partition.",
    "fetch.",
    "group.",
    "heartbeat.",
    "isolation.",
    "max.p",
    "partition.assignment.",
    "queued.",
];

pub(crate) struct Configs {
    pub(crate) consumer: ClientConfig,
    pub(crate) producer: ClientConfig,
    pub(crate) batching_producer: ClientConfig,
    pub(crate) group: String,
    pub(crate) commit_interval: Duration,
    pub(crate) max_poll_interval: Duration,
    /// Whether a partition with no commit is read from its end.
    pub(crate) starts_at_end: bool,
}

impl Configs {
    pub(crate) fn new(given: &ClientConfig) -> Result<Self, Error> {
        for (key, value) in given.config_map() {
            if let Some((_, safe, harm)) = GUARDED.iter().find(|(name, ..)| spells(key, name))
                && !safe.iter().any(|safe| safe.eq_ignore_ascii_case(value.trim()))
            {
                return Err(invalid(format!(
                    "`{key} = {}` {harm}; remove it",
                    value.escape_debug()
                )));
            }
        }
        let required = |keys: &[&str]| {
            let value =
                keys.iter().find_map(|key| given.get(key)).filter(|value| !value.is_empty());
            value.ok_or_else(|| invalid(format!("the configuration needs `{}`", keys[0])))
        };
        required(&["bootstrap.servers", "metadata.broker.list"])?;
        let group = required(&["group.id"])?.to_owned();

        let native = given.create_native_config().map_err(refused)?;
        let millis =
            |key| Duration::from_millis(native.get(key).map_or(0, |it| it.parse().unwrap_or(0)));
        let mut producer = given.clone();
        for key in given.config_map().into_keys() {
            if key == "session.timeout.ms"
                || CONSUMER_ONLY.iter().any(|start| key.starts_with(start))
            {
                producer.remove(key);
            }
        }
        let mut batching_producer = with_defaults(&producer, &BATCHING_DEFAULTS);
        batching_producer.set("enable.gapless.guarantee", "true");
        let reset =
            given.config_map().into_iter().find(|(key, _)| spells(key, "auto.offset.reset"));
        Ok(Self {
            starts_at_end: reset.is_some_and(|(_, to)| {
                ["latest", "largest", "end"].iter().any(|end| end.eq_ignore_ascii_case(to.trim()))
            }),
            consumer: with_defaults(given, &CONSUMER_DEFAULTS),
            producer: with_defaults(&producer, &PRODUCER_DEFAULTS),
            batching_producer,
            group,
            commit_interval: match given.get("auto.commit.interval.ms") {
                Some(_) => millis("auto.commit.interval.ms"),
                None => Duration::from_secs(1),
            },
            max_poll_interval: millis("max.poll.interval.ms"),
        })
    }
}

/// A producer's settings, changed to make a record as small as this codec can.
pub(crate) fn compressing(producer: &ClientConfig, codec: &str) -> ClientConfig {
    let mut config = producer.clone();
    for key in producer.config_map().into_keys().filter(|key| key.contains("compression.")) {
        config.remove(key);
    }
    for (key, value) in [("compression.codec", codec), ("compression.level", "12"), ANY_SIZE, ALONE]
    {
        config.set(key, value);
    }
    config
}

pub(crate) fn check_topic(name: &str) -> Result<(), Error> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if (1..=249).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    let rule = "use 1 to 249 ASCII letters, digits, `.`, `_` and `-`";
    Err(invalid(format_args!("{name:?} is not a topic's name; {rule}")))
}

fn with_defaults(given: &ClientConfig, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = given.clone();
    let is_given = |name| given.config_map().into_keys().any(|key| spells(key, name));
    for &(key, value) in defaults.iter().filter(|(name, _)| !is_given(name)) {
        config.set(key, value);
    }
    config
}

/// librdkafka also takes a topic's settings with `topic.` in front.
fn spells(key: &str, name: &str) -> bool {
    key.strip_prefix("topic.").unwrap_or(key) == name
}

pub(crate) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// rdkafka's own text holds the value, which may be a password under a misspelt key.
pub(crate) fn refused(error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, why, key, _) => invalid(format!("the setting `{key}`: {why}")),
        other => invalid(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complete(key: &str, value: &str) -> Result<Configs, Error> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", "unused").set("group.id", "g").set(key, value);
        Configs::new(&config)
    }

    #[test]
    fn a_setting_that_would_lose_records_is_refused_by_name() {
        for (key, safe, _) in GUARDED {
            let error = complete(key, "1").err().unwrap();
            assert!(error.to_string().starts_with(&format!("`{key} = 1` would")), "{error}");
            assert!(safe.iter().all(|value| complete(key, value).is_ok()), "{key}");
        }
    }

    #[test]
    fn a_users_own_value_wins_over_a_default() {
        let Configs { consumer, producer, .. } = complete("auto.offset.reset", "error").unwrap();
        assert_eq!(consumer.get("auto.offset.reset"), Some("error"));
        assert_eq!((producer.get("auto.offset.reset"), producer.get("group.id")), (None, None));
        let Configs { consumer, .. } = complete("topic.auto.offset.reset", "error").unwrap();
        assert_eq!(consumer.get("auto.offset.reset"), None);
    }

    #[test]
    fn a_misspelt_key_is_named_and_its_value_is_not() {
        let error = complete("sasl.pasword", "hunter2").err().unwrap().to_string();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"), "{error}");
    }
}
