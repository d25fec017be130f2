//! A dead letter, as its headers tell of it: ours, or either kind of Spring Kafka's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedMessage};

use crate::Reason;
use crate::headers::{ATTEMPTS, ERROR, GROUP, ID, OFFSET, PARTITION, REASON, TOPIC, readable};

/// The number of the attempt that Spring's `@RetryableTopic` would have made next.
const NEXT_ATTEMPT: &str = "retry_topic-attempts";

/// A record in a dead-letter topic. What its headers do not say is `None`.
#[derive(Clone, Debug)]
pub struct DeadLetter(pub(crate) OwnedMessage);

impl DeadLetter {
    /// The [id](crate::Record::id) of the record that was given up.
    pub fn id(&self) -> Option<String> {
        if let Some(id) = self.ours(ID) {
            return Some(id.into());
        }
        let offset = i64::from_be_bytes(self.origin(OFFSET)?.try_into().ok()?);
        Some(format!("{}/{}/{offset}", self.topic()?, self.partition()?))
    }

    /// The topic that it came from, and to which a redrive returns it.
    pub fn topic(&self) -> Option<&str> {
        text(self.origin(TOPIC))
    }

    /// The partition that it came from.
    pub fn partition(&self) -> Option<i32> {
        Some(i32::from_be_bytes(self.origin(PARTITION)?.try_into().ok()?))
    }

    /// The consumer group that gave it up.
    pub fn group(&self) -> Option<&str> {
        text(self.origin(GROUP))
    }

    /// When it became a dead letter.
    pub fn died_at(&self) -> Option<SystemTime> {
        let millis = self.0.timestamp().to_millis()?.try_into().ok()?;
        UNIX_EPOCH.checked_add(Duration::from_millis(millis))
    }

    /// How many attempts were made.
    pub fn attempts(&self) -> Option<u32> {
        if !self.is_from_retry_topics() {
            return self.ours(ATTEMPTS)?.parse().ok();
        }
        match *self.last(|name| name == NEXT_ATTEMPT)?.value? {
            [next] => u32::from(next).checked_sub(1),
            ref next => u32::from_be_bytes(next.try_into().ok()?).checked_sub(1),
        }
    }

    /// Why it was given up.
    pub fn reason(&self) -> Option<Reason> {
        Reason::of_dead_letter(self.ours(REASON)?)
    }

    /// The start of its last error.
    pub fn error(&self) -> Option<&str> {
        text(self.last(|name| name == ERROR || is_short_for(name, ERROR))?.value)
    }

    /// The letter itself. [`rdkafka::Message`] reads its key, value and headers, and its place in
    /// the dead-letter topic.
    pub fn message(&self) -> &OwnedMessage {
        &self.0
    }

    /// Whether its latest death was under `@RetryableTopic`.
    fn is_from_retry_topics(&self) -> bool {
        let topic = self.last(|name| name == TOPIC || is_short_for(name, TOPIC));
        topic.is_some_and(|header| header.key != TOPIC)
    }

    /// A header that says where it came from. Of those from retry topics the first names the main
    /// topic. Of the others the last counts, since Spring keeps those of earlier deaths.
    fn origin(&self, name: &str) -> Option<&[u8]> {
        let first = self.headers().find(|header| is_short_for(header.key, name));
        first.filter(|_| self.is_from_retry_topics()).or_else(|| self.last(|it| it == name))?.value
    }

    /// A header that only we write, unless it is left from a death before Spring's.
    fn ours(&self, name: &str) -> Option<&str> {
        text(self.last(|it| it == name).filter(|_| !self.is_from_retry_topics())?.value)
    }

    fn last(&self, is_wanted: impl Fn(&str) -> bool) -> Option<Header<'_, &[u8]>> {
        self.headers().rfind(|header| is_wanted(header.key))
    }

    fn headers(&self) -> impl DoubleEndedIterator<Item = Header<'_, &[u8]>> {
        let each =
            |all| (0..Headers::count(all)).filter_map(move |at| readable(|| Headers::get(all, at)));
        self.0.headers().into_iter().flat_map(each)
    }
}

/// `@RetryableTopic` writes `kafka_` where the other letters have `kafka_dlt-`.
fn is_short_for(short: &str, name: &str) -> bool {
    short.strip_prefix("kafka_").is_some_and(|rest| name.strip_prefix("kafka_dlt-") == Some(rest))
}

fn text(value: Option<&[u8]>) -> Option<&str> {
    str::from_utf8(value?).ok()
}
