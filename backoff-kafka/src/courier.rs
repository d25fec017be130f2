//! Sending a redrive's copies in batches, so that none overtakes another of its partition.
//!
//! The broker takes or refuses a batch whole, and then refuses the gap in the producer's sequence
//! numbers, which `enable.gapless.guarantee` keeps the producer from closing. What has not been
//! delivered then goes one by one, through a [`Sender`].
//!
//! But a partition takes any sequence number from a producer that is new to it. So nothing follows
//! a letter that may be the producer's first in its partition, until that letter is confirmed.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{OwnedHeaders, OwnedMessage};
use rdkafka::producer::{Producer as _, PurgeConfig};
use rdkafka::{ClientConfig, Message};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::Error;
use crate::config::Configs;
use crate::context::Context;
use crate::sender::{Producer, Sender, enqueue, may_pass};

/// Half of what a topic takes in one batch by default, which leaves room for headers.
const BATCH_BYTES: usize = 512 << 10;
/// How often it looks for a refusal, while it waits for a confirmation.
const REFUSAL_CHECKS: Duration = Duration::from_millis(100);

/// A letter, and where and how its copy is to go.
pub(crate) struct Parcel<'a> {
    pub(crate) letter: &'a OwnedMessage,
    pub(crate) topic: Topic<'a>,
    /// `None` if its key is to choose.
    pub(crate) partition: Option<i32>,
    /// From the fullest to the smallest.
    pub(crate) headers: [OwnedHeaders; 3],
}

#[derive(Clone, Copy)]
pub(crate) struct Topic<'a> {
    pub(crate) name: &'a str,
    pub(crate) partitions: usize,
}

/// Where in a topic the batching producer has had a letter confirmed.
#[derive(Default)]
struct Reached {
    partitions: HashSet<i32>,
    /// They are kept only until every partition has been reached.
    keys: HashSet<Option<Vec<u8>>>,
}

impl Reached {
    fn covers(&self, Parcel { letter, topic, partition, .. }: &Parcel<'_>) -> bool {
        match partition {
            Some(partition) => self.partitions.contains(partition),
            None => {
                self.partitions.len() >= topic.partitions
                    || self.keys.contains(&letter.key().map(Vec::from))
            }
        }
    }

    fn add(&mut self, parcel: &Parcel<'_>, partition: i32) {
        self.partitions.insert(partition);
        if !self.covers(parcel) {
            self.keys.insert(parcel.letter.key().map(Vec::from));
        }
    }
}

pub(crate) struct Courier {
    one_by_one: Sender,
    /// Made when it is needed, since a refusal ends it.
    batching: Option<Producer>,
    reached: HashMap<String, Reached>,
    config: ClientConfig,
    context: Context,
    /// Halved at each refusal, until the topic takes a batch or each letter goes alone.
    batch_bytes: usize,
}

impl Courier {
    /// It blocks, as dropping it does.
    pub(crate) fn new(configs: Configs, context: Context) -> Result<Self, Error> {
        Ok(Self {
            one_by_one: Sender::new(configs.producer, context.clone())?,
            batching: None,
            reached: HashMap::new(),
            config: configs.batching_producer,
            context,
            batch_bytes: BATCH_BYTES,
        })
    }

    /// Returns once the broker has confirmed all, or else with the index of the first that it has not.
    pub(crate) async fn deliver(
        &mut self,
        parcels: &[Parcel<'_>],
    ) -> Result<(), (usize, KafkaError)> {
        let mut next = 0;
        while next < parcels.len() {
            let batch = self.front(&parcels[next..]);
            let mut outcomes = self.send_together(batch).await.into_iter();
            for Parcel { letter, topic, partition, headers } in
                &parcels[next..][..batch.len().max(1)]
            {
                let outcome = match outcomes.next() {
                    Some(Ok(_)) => Ok(()),
                    // The brokers have been away for `message.timeout.ms` already.
                    Some(Err(error)) if may_pass(&error) => Err(error),
                    _ => self
                        .one_by_one
                        .send(letter, topic.name, *partition, headers)
                        .await
                        .map(drop),
                };
                outcome.map_err(|error| (next, error))?;
                next += 1;
            }
        }
        Ok(())
    }

    /// As many as may go together. It is none if the first is too large for a batch.
    fn front<'p, 'a>(&self, parcels: &'p [Parcel<'a>]) -> &'p [Parcel<'a>] {
        let mut bytes = 0;
        for (index, parcel) in parcels.iter().enumerate() {
            let parts = [parcel.letter.key(), parcel.letter.payload()];
            bytes += parts.iter().flatten().map(|part| part.len()).sum::<usize>();
            if bytes >= self.batch_bytes {
                return &parcels[..index];
            }
            if !self.reached.get(parcel.topic.name).is_some_and(|reached| reached.covers(parcel)) {
                return &parcels[..=index];
            }
        }
        parcels
    }

    /// For those at the front that were sent, which may be none: the partition that took each.
    async fn send_together(&mut self, batch: &[Parcel<'_>]) -> Vec<KafkaResult<i32>> {
        if batch.is_empty() {
            return Vec::new();
        }
        if self.batching.is_none() {
            // This fails if the user has turned idempotence off.
            let (config, context) = (self.config.clone(), self.context.clone());
            let made = spawn_blocking(move || config.create_with_context(context).ok());
            self.batching = made.await.ok().flatten();
        }
        let mut outcomes = Vec::new();
        if let Some(producer) = &self.batching {
            let deliveries = Vec::from_iter(batch.iter().map_while(|it| {
                enqueue(producer, it.letter, it.topic.name, it.partition, &it.headers[0]).ok()
            }));
            for delivery in deliveries {
                outcomes.push(outcome(producer, delivery).await);
            }
        }
        // Only the last of a batch can have gone somewhere new.
        if let (Some(last), Some(&Ok(partition))) = (batch.last(), outcomes.last()) {
            self.reached.entry(last.topic.name.into()).or_default().add(last, partition);
        }
        if outcomes.len() < batch.len() || outcomes.iter().any(Result::is_err) {
            self.batch_bytes /= 2;
            self.reached.clear();
            let ended = self.batching.take();
            let _ = spawn_blocking(move || drop(ended)).await;
        }
        outcomes
    }
}

/// librdkafka purges its queues once, at a refusal. A batch that was in flight then may come back to
/// be tried again, and would wait unsent for all of `message.timeout.ms`.
async fn outcome<T>(producer: &Producer, delivery: impl Future<Output = T>) -> T {
    let mut delivery = pin!(delivery);
    loop {
        if let Ok(outcome) = timeout(REFUSAL_CHECKS, &mut delivery).await {
            return outcome;
        }
        if producer.client().fatal_error().is_some() {
            producer.purge(PurgeConfig::default().queue().non_blocking());
        }
    }
}
