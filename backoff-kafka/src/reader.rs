//! Reading a dead-letter topic from where the last redrive stopped. Every call blocks.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use crate::commit::has_vanished;
use crate::config::refused;
use crate::context::Context;
use crate::sender::may_pass;
use crate::{DeadLetter, Error, ErrorKind};

/// How long the brokers may stay silent.
const PATIENCE: Duration = Duration::from_secs(20);
/// Between tries the client is polled, which is what gets it a token and shows a refused login.
const FIRST_TRY: Duration = Duration::from_millis(250);
const PAGE_LETTERS: usize = 500;
const PAGE_BYTES: usize = 8 << 20;

pub(crate) struct Reader {
    client: BaseConsumer<Listener>,
    topic: String,
    /// The offsets that are still to be read, by partition.
    unread: VecDeque<(i32, Range<i64>)>,
    assigned: Cell<Option<i32>>,
    has_logged_in: bool,
    left: u64,
    /// How many partitions each topic has that a letter is to go to.
    existing: HashMap<String, usize>,
    /// Nothing is read after a failure, since the client may have passed over letters.
    failed: Option<Error>,
}

impl Reader {
    pub(crate) fn open(
        mut config: ClientConfig,
        user: Context,
        topic: String,
        limit: u64,
    ) -> Result<Self, Error> {
        // The last offsets may be markers of transactions, which only this shows.
        config.set("enable.partition.eof", "true").set("allow.auto.create.topics", "false");
        config.remove("topic.auto.offset.reset").set("auto.offset.reset", "earliest");
        // It joins no group, so this only limits how long one try at a commit waits.
        config.set("session.timeout.ms", "3000");
        let listener = Listener { user, reason: Mutex::default() };
        let client = config.create_with_context(listener).map_err(refused)?;
        let (unread, assigned, existing, failed) = Default::default();
        let reader = Self {
            client,
            topic,
            unread,
            assigned,
            has_logged_in: false,
            left: limit,
            existing,
            failed,
        };
        Ok(Self { unread: reader.survey()?, has_logged_in: true, ..reader })
    }

    fn survey(&self) -> Result<VecDeque<(i32, Range<i64>)>, Error> {
        let count = self.partitions(&self.topic)?;
        let all_at = |offset| {
            let mut list = TopicPartitionList::new();
            list.add_partition_range(&self.topic, 0, count - 1);
            list.set_all_offsets(offset).map(|()| list)
        };
        let numbers = |list: TopicPartitionList| -> KafkaResult<Vec<_>> {
            let number = |partition| {
                let entry = list.find_partition(&self.topic, partition);
                entry.map_or(Ok(None), |entry| entry.error().map(|()| entry.offset().to_raw()))
            };
            (0..count).map(|partition| Ok(number(partition)?.unwrap_or(-1))).collect()
        };
        let find = |offset| {
            self.ask(|time| numbers(self.client.offsets_for_times(all_at(offset)?, time)?))
        };
        let (firsts, ends) = (find(Offset::Beginning)?, find(Offset::End)?);
        let committed = self
            .ask(|time| numbers(self.client.committed_offsets(all_at(Offset::Invalid)?, time)?))?;
        let starts =
            committed.into_iter().zip(firsts).map(|(committed, first)| committed.max(first));
        Ok((0..).zip(starts.zip(ends).map(|(start, end)| start..end)).collect())
    }

    /// The next letters, all of one partition, or `None` at the end. A failure is given after the
    /// letters that came before it.
    pub(crate) fn page(&mut self) -> Result<Option<Vec<DeadLetter>>, Error> {
        let mut page = Vec::new();
        if self.failed.is_none() {
            self.failed = self.fill(&mut page).err();
        }
        match &self.failed {
            Some(error) if page.is_empty() => Err(error.clone()),
            _ => Ok(Some(page).filter(|page| !page.is_empty())),
        }
    }

    fn fill(&mut self, page: &mut Vec<DeadLetter>) -> Result<(), Error> {
        let (mut bytes, mut heard_at) = (0, Instant::now());
        while self.left > 0 && page.len() < PAGE_LETTERS && bytes < PAGE_BYTES {
            let Some((partition, unread)) = self.unread.front().cloned() else { break };
            if unread.is_empty() && !page.is_empty() {
                break;
            } else if unread.is_empty() {
                self.unread.pop_front();
                continue;
            }
            self.assign(partition, unread.start).map_err(|error| self.failure(&error))?;
            self.unread[0].1.start = match self.client.poll(FIRST_TRY) {
                Some(Err(KafkaError::PartitionEOF(other))) if other != partition => unread.start,
                Some(Ok(message)) if message.offset() < unread.end => {
                    (self.left, heard_at) = (self.left - 1, Instant::now());
                    bytes += message.payload_len();
                    page.push(DeadLetter(message.detach()));
                    message.offset() + 1
                }
                Some(Ok(_) | Err(KafkaError::PartitionEOF(_))) => {
                    heard_at = Instant::now();
                    unread.end
                }
                Some(Err(error)) if !self.is_outage(&error) => {
                    return Err(self.failure(&error));
                }
                _ if heard_at.elapsed() >= PATIENCE => return Err(self.silence()),
                _ => unread.start,
            };
        }
        Ok(())
    }

    fn assign(&self, partition: i32, offset: i64) -> KafkaResult<()> {
        if self.assigned.replace(Some(partition)) == Some(partition) {
            return Ok(());
        }
        self.client.assign(&self.list_of(partition, offset)?)
    }

    /// Commits where each partition begins, so that a later commit can tell if the topic has been deleted.
    /// That includes those with nothing to read, since the brokers forget a commit that is not renewed.
    pub(crate) fn anchor(&mut self) -> Result<(), Error> {
        let starts = || -> KafkaResult<_> {
            let mut list = TopicPartitionList::new();
            for (partition, unread) in &self.unread {
                list.add_partition_offset(&self.topic, *partition, Offset::Offset(unread.start))?;
            }
            Ok(list)
        };
        self.ask(|_| self.client.commit(&starts()?, CommitMode::Sync))
    }

    fn store(&self, partition: i32, offset: i64) -> Result<(), Error> {
        self.ask(|_| self.client.commit(&self.list_of(partition, offset)?, CommitMode::Sync))
    }

    pub(crate) fn commit(&mut self, partition: i32, offset: i64) -> Result<(), Error> {
        let is_deleted = self.ask(|time| {
            let mut list = TopicPartitionList::new();
            list.add_partition(&self.topic, partition);
            let list = self.client.committed_offsets(list, time)?;
            let entry = &list.elements()[0];
            has_vanished(entry.error().map(|()| entry.offset()))
        });
        let stored = match is_deleted {
            Ok(true) => {
                let failure = format!("`{}` was deleted during the redrive", self.topic);
                return Err(Error::new(ErrorKind::Other, failure));
            }
            checked => checked.and_then(|_| self.store(partition, offset)),
        };
        stored.map_err(|error| {
            let failure = format!("the last letters will be redriven again: {error}");
            Error::new(error.kind(), failure)
        })
    }

    fn list_of(&self, partition: i32, offset: i64) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, partition, Offset::Offset(offset)).map(|()| list)
    }

    /// Gives the number of its partitions.
    pub(crate) fn require(&mut self, topic: &str) -> Result<usize, Error> {
        if !self.existing.contains_key(topic) {
            self.existing.insert(topic.into(), self.partitions(topic)? as usize);
        }
        Ok(self.existing[topic])
    }

    fn partitions(&self, topic: &str) -> Result<i32, Error> {
        let count = self.ask(|time| {
            let metadata = self.client.fetch_metadata(Some(topic), time)?;
            match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
                Some((None, count @ 1..)) => Ok(count as i32),
                Some((Some(code), _)) => Err(KafkaError::MetadataFetch(code.into())),
                _ => Err(KafkaError::MetadataFetch(RDKafkaErrorCode::LeaderNotAvailable)),
            }
        });
        count.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => {
                Error::new(error.kind(), format_args!("there is no topic `{topic}`"))
            }
            kind => Error::new(kind, format_args!("cannot reach `{topic}`: {error}")),
        })
    }

    /// Tries, with ever more time, for as long as that might help.
    fn ask<T>(&self, question: impl Fn(Duration) -> KafkaResult<T>) -> Result<T, Error> {
        let (began, mut time) = (Instant::now(), FIRST_TRY);
        while let Some(left) = PATIENCE.checked_sub(began.elapsed()) {
            let mut error = match question(time.min(left)) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            // Or a poll could take a letter. The next page assigns the partition again.
            if self.assigned.take().is_some() {
                self.client.unassign().map_err(|error| self.failure(&error))?;
            }
            let until = Instant::now() + FIRST_TRY;
            while Instant::now() < until && self.is_outage(&error) {
                error = self.client.poll(FIRST_TRY / 5).and_then(Result::err).unwrap_or(error);
            }
            if !self.is_outage(&error) {
                return Err(self.failure(&error));
            }
            std::thread::sleep(until.saturating_duration_since(Instant::now()));
            time *= 2;
        }
        Err(self.silence())
    }

    fn is_outage(&self, error: &KafkaError) -> bool {
        match error.rdkafka_error_code() {
            // A token has expired, or a broker went away while we logged in.
            Some(RDKafkaErrorCode::Authentication) => self.has_logged_in,
            _ => kind_of(error) == ErrorKind::Unavailable,
        }
    }

    fn failure(&self, error: &KafkaError) -> Error {
        let reason = match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::UnknownMemberId) => "; use a group that has no members".into(),
            _ => self.client.context().reason(),
        };
        Error::new(kind_of(error), format_args!("{error}{reason}"))
    }

    fn silence(&self) -> Error {
        let reason = self.client.context().reason();
        Error::new(ErrorKind::Unavailable, format_args!("the brokers do not answer{reason}"))
    }
}

pub(crate) fn kind_of(error: &KafkaError) -> ErrorKind {
    use RDKafkaErrorCode::*;
    match error.rdkafka_error_code() {
        Some(Authentication | TopicAuthorizationFailed | GroupAuthorizationFailed) => {
            ErrorKind::Denied
        }
        Some(UnknownTopicOrPartition | UnknownTopic) => ErrorKind::InvalidInput,
        Some(
            Resolve
            | WaitingForCoordinator
            | NotCoordinator
            | CoordinatorNotAvailable
            | CoordinatorLoadInProgress
            | OffsetNotAvailable,
        ) => ErrorKind::Unavailable,
        _ if may_pass(error) => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    }
}

/// Keeps librdkafka's words for the last error, which say far more than its code.
struct Listener {
    user: Context,
    reason: Mutex<String>,
}

impl Listener {
    fn reason(&self) -> String {
        self.reason.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ClientContext for Listener {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.user.log(level, facility, message);
    }

    fn stats_raw(&self, json: &[u8]) {
        self.user.stats_raw(json);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | PartitionEOF)) {
            *self.reason.lock().unwrap_or_else(PoisonError::into_inner) = format!(" ({reason})");
        }
        self.user.error(error, reason);
    }

    fn generate_oauth_token(
        &self,
        config: Option<&str>,
    ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.user.generate_oauth_token(config)
    }
}

impl ConsumerContext for Listener {}
