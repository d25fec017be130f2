//! Listing and redriving a dead-letter topic.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use rdkafka::{ClientConfig, ClientContext, Message};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};

use crate::config::{Configs, check_topic, invalid};
use crate::context::Context;
use crate::courier::{Courier, Parcel, Topic};
use crate::headers::{self, Redrive};
use crate::reader::{Reader, kind_of};
use crate::record::Place;
use crate::{DeadLetter, Error, ErrorKind};

/// A dead-letter topic, to look into or to redrive.
///
/// Nothing can be removed from a topic, so a redrive commits how far it has got, as a consumer
/// [group](Self::group) of its own. Each call starts from there, goes through one partition after
/// another, and stops at the end that it saw when it began.
///
/// Every redrive renews those commits, even if it sends nothing. With none for the brokers'
/// `offsets.retention.minutes`, which is seven days by default, the letters that remain count as new.
///
/// ```no_run
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), backoff_kafka::Error> {
/// let mut config = backoff_kafka::rdkafka::ClientConfig::new();
/// config.set("bootstrap.servers", "localhost:9092");
///
/// let dead = backoff_kafka::DeadLetters::new(config, "orders-dlt").limit(100);
/// let mut letters = dead.list().await?;
/// while let Some(letter) = letters.next().await? {
///     println!("{:?}: {:?}", letter.id(), letter.error());
/// }
/// println!("{:?}", dead.redrive().await?); // {"orders": 100}
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "call `list` or `redrive`"]
pub struct DeadLetters {
    config: ClientConfig,
    context: Context,
    topic: String,
    limit: u64,
    to: Option<String>,
    for_all_groups: bool,
}

type Counts = BTreeMap<String, u64>;

impl DeadLetters {
    /// The letters in `topic`. `config` may be the consumer's, whose `group.` settings are ignored.
    pub fn new(mut config: ClientConfig, topic: impl Into<String>) -> Self {
        for key in ["group.instance.id", "group.protocol", "group.remote.assignor"] {
            config.remove(key);
        }
        let (context, topic) = (Context::default(), topic.into());
        Self { config, context, topic, limit: u64::MAX, to: None, for_all_groups: false }
            .group("backoff-redrive")
    }

    /// The group whose offsets say what has been redriven; `backoff-redrive` by default. It must
    /// have no members.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.config.set("group.id", group);
        self
    }

    /// Takes at most this many.
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// Redrives every letter to this topic, wherever it came from.
    pub fn to(self, topic: impl Into<String>) -> Self {
        Self { to: Some(topic.into()), ..self }
    }

    /// Redrives to every consumer group, as is needed once the group that gave a letter up has a new name.
    pub fn for_all_groups(self) -> Self {
        Self { for_all_groups: true, ..self }
    }

    /// Gives the clients a context, as [`Consumer::client_context`](crate::Consumer::client_context) does.
    pub fn client_context(self, context: impl ClientContext + 'static) -> Self {
        Self { context: Context::new(context), ..self }
    }

    /// Lists the letters that have not been redriven, and commits nothing.
    ///
    /// # Errors
    ///
    /// If a setting is bad, the topic does not exist, no broker can be reached, or access is denied.
    pub async fn list(&self) -> Result<Listing, Error> {
        check_topic(&self.topic)?;
        let Self { context, topic, limit, .. } = self.clone();
        let config = Configs::new(&self.config)?.consumer;
        let reader = blocking(move || Reader::open(config, context, topic, limit)).await?;
        Ok(Listing { reader: Arc::new(Mutex::new(reader)), page: VecDeque::new(), reading: None })
    }

    /// Writes each letter to the end of the partition that it came from, where it has its old id. Our
    /// consumers in groups other than the one that gave it up pass over it, but **other clients see it
    /// again**. Gives the number that went to each topic.
    ///
    /// A letter is committed only once the broker has confirmed its copy, so a redrive that is cut
    /// short loses none, and may repeat up to 500.
    ///
    /// # Errors
    ///
    /// As for [`list`](Self::list), or at a letter whose topic is unknown, missing or refuses it.
    /// The next redrive begins with that letter.
    pub async fn redrive(&self) -> Result<BTreeMap<String, u64>, Error> {
        let (letters, mut counts) = (self.list().await?, Counts::new());
        let (configs, context) = (Configs::new(&self.config)?, self.context.clone());
        let mut courier = blocking(move || Courier::new(configs, context)).await?;
        let outcome: Result<(), Error> = async {
            letters.ask(Reader::anchor).await?;
            while let Some(page) = letters.ask(Reader::page).await? {
                self.redrive_page(&letters, &mut courier, &page, &mut counts).await?;
            }
            Ok(())
        }
        .await;
        // Dropping a client blocks.
        let _ = spawn_blocking(move || drop((letters, courier))).await;
        match outcome {
            Ok(()) => Ok(counts),
            Err(error) => {
                let total: u64 = counts.values().sum();
                Err(Error::new(error.kind(), format_args!("stopped after {total}: {error}")))
            }
        }
    }

    /// What [`redrive`](Self::redrive) would do.
    ///
    /// # Errors
    ///
    /// As for `redrive`, except that it cannot tell that a topic would refuse a letter.
    pub async fn dry_run(&self) -> Result<BTreeMap<String, u64>, Error> {
        let (mut letters, mut counts) = (self.list().await?, Counts::new());
        while let Some(letter) = letters.next().await? {
            let to = self.destination(&letters, &letter, None).await?;
            *counts.entry(to.name.into()).or_default() += 1;
        }
        Ok(counts)
    }

    /// Commits as far as the first letter that could not be sent.
    async fn redrive_page(
        &self,
        letters: &Listing,
        courier: &mut Courier,
        page: &[DeadLetter],
        counts: &mut Counts,
    ) -> Result<(), Error> {
        let (mut parcels, mut outcome) = (Vec::<Parcel<'_>>::new(), Ok(()));
        for letter in page {
            match self.destination(letters, letter, parcels.last().map(|it| it.topic)).await {
                Ok(to) => parcels.push(self.parcel(letter, to)),
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        if let Err((index, error)) = courier.deliver(&parcels).await {
            let Parcel { letter, topic: Topic { name, .. }, .. } = parcels[index];
            let failure = format!("`{name}` did not take the letter {}: {error}", Place(letter));
            outcome = Err(Error::new(kind_of(&error), failure));
            parcels.truncate(index);
        }
        for parcel in &parcels {
            *counts.entry(parcel.topic.name.into()).or_default() += 1;
        }
        if let Some(last) = parcels.last() {
            let (partition, offset) = (last.letter.partition(), last.letter.offset());
            letters.ask(move |reader| reader.commit(partition, offset + 1)).await?;
        }
        outcome
    }

    fn parcel<'a>(&self, letter: &'a DeadLetter, topic: Topic<'a>) -> Parcel<'a> {
        // Another topic has other partitions, and may have other groups.
        let goes_back = letter.topic() == Some(topic.name);
        let group = letter.group().filter(|_| goes_back && !self.for_all_groups);
        let id = letter.id().filter(|id| !id.contains(' '));
        let redrive = id.as_deref().map(|id| Redrive { topic: topic.name, id, group });
        Parcel {
            letter: &letter.0,
            topic,
            partition: letter.partition().filter(|_| goes_back),
            headers: headers::for_redrive(&letter.0, redrive),
        }
    }

    /// The topic to which a letter is to go. Unless it is the one that is `known`, it is checked.
    async fn destination<'a>(
        &'a self,
        letters: &Listing,
        letter: &'a DeadLetter,
        known: Option<Topic<'a>>,
    ) -> Result<Topic<'a>, Error> {
        let Some(to) = self.to.as_deref().or(letter.topic()) else {
            return Err(invalid(format_args!(
                "the letter {} does not say where it came from; name a topic to redrive it to",
                Place(&letter.0)
            )));
        };
        if let Some(known) = known.filter(|known| known.name == to) {
            return Ok(known);
        }
        if to == self.topic {
            return Err(invalid(format_args!("cannot redrive `{to}` to itself")));
        }
        check_topic(to)?;
        let topic = to.to_owned();
        let partitions = letters.ask(move |reader| reader.require(&topic)).await?;
        Ok(Topic { name: to, partitions })
    }
}

/// Leaves out the configuration, which may hold a password.
impl fmt::Debug for DeadLetters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeadLetters").field("topic", &self.topic).finish_non_exhaustive()
    }
}

/// The letters of a topic, one at a time.
pub struct Listing {
    reader: Arc<Mutex<Reader>>,
    page: VecDeque<DeadLetter>,
    /// The next page. Its reading goes on if the future of `next` is dropped.
    reading: Option<JoinHandle<Result<Option<Page>, Error>>>,
}

type Page = Vec<DeadLetter>;

impl Listing {
    /// The next letter. Dropping the future passes over none.
    ///
    /// # Errors
    ///
    /// If the brokers stop answering, or this build cannot decompress a letter. Later calls give
    /// the same error.
    pub async fn next(&mut self) -> Result<Option<DeadLetter>, Error> {
        if self.page.is_empty() {
            let reading = self.reading.take().unwrap_or_else(|| self.start(Reader::page));
            let page = self.reading.insert(reading).await;
            self.reading = None;
            self.page = page.map_err(panicked)??.unwrap_or_default().into();
        }
        Ok(self.page.pop_front())
    }

    async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Reader) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.start(question).await.map_err(panicked)?
    }

    fn start<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Reader) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let reader = self.reader.clone();
        spawn_blocking(move || question(&mut reader.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}

async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(call).await.map_err(panicked)?
}

fn panicked(error: JoinError) -> Error {
    Error::new(ErrorKind::Other, error)
}
