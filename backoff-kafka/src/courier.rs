//! Sending a redrive's copies in batches, so that none overtakes another of its partition.
//!
//! The broker takes or refuses a batch whole, and a producer with `enable.gapless.guarantee` sends
//! nothing after a refusal. What it has not delivered then goes one by one, through a [`Sender`].

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{OwnedHeaders, OwnedMessage};
use rdkafka::{ClientConfig, Message};
use tokio::task::spawn_blocking;

use crate::Error;
use crate::config::Configs;
use crate::context::Context;
use crate::sender::{Producer, Sender, enqueue, may_pass};

/// Half of what a topic takes in one batch by default, which leaves room for headers.
const BATCH_BYTES: usize = 512 << 10;

/// A letter, and where and how its copy is to go.
pub(crate) struct Parcel<'a> {
    pub(crate) letter: &'a OwnedMessage,
    pub(crate) topic: &'a str,
    pub(crate) partition: Option<i32>,
    /// From the fullest to the smallest.
    pub(crate) headers: [OwnedHeaders; 3],
}

pub(crate) struct Courier {
    one_by_one: Sender,
    /// Made when it is needed, since a refusal ends it.
    batching: Option<Producer>,
    config: ClientConfig,
    context: Context,
    /// Halved at each refusal, until the topic takes a batch or each letter goes alone.
    batch_bytes: usize,
    /// The first letter goes alone. It may be the one at which the last redrive stopped, and those
    /// of other partitions would be repeated at each try.
    has_delivered: bool,
}

impl Courier {
    /// It blocks, as dropping it does.
    pub(crate) fn new(configs: Configs, context: Context) -> Result<Self, Error> {
        Ok(Self {
            one_by_one: Sender::new(configs.producer, context.clone())?,
            batching: None,
            config: configs.batching_producer,
            context,
            batch_bytes: BATCH_BYTES,
            has_delivered: false,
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
            for Parcel { letter, topic, partition, headers } in batch {
                let outcome = match outcomes.next() {
                    Some(Ok(())) => Ok(()),
                    // The brokers have been away for `message.timeout.ms` already.
                    Some(Err(error)) if may_pass(&error) => Err(error),
                    _ => self.one_by_one.send(letter, topic, *partition, headers).await.map(drop),
                };
                outcome.map_err(|error| (next, error))?;
                (next, self.has_delivered) = (next + 1, true);
            }
        }
        Ok(())
    }

    /// As many as may go together, and at least one.
    fn front<'p, 'a>(&self, parcels: &'p [Parcel<'a>]) -> &'p [Parcel<'a>] {
        let mut bytes = 0;
        let fitting = parcels.iter().take_while(|Parcel { letter, .. }| {
            bytes +=
                [letter.key(), letter.payload()].iter().flatten().map(|it| it.len()).sum::<usize>();
            self.has_delivered && bytes < self.batch_bytes
        });
        &parcels[..fitting.count().max(1)]
    }

    /// The outcomes of those at the front that were sent, which may be none.
    async fn send_together(&mut self, batch: &[Parcel<'_>]) -> Vec<KafkaResult<()>> {
        if batch.len() == 1 {
            return Vec::new();
        }
        if self.batching.is_none() {
            // This fails if the user has turned idempotence off.
            let (config, context) = (self.config.clone(), self.context.clone());
            let made = spawn_blocking(move || config.create_with_context(context).ok());
            self.batching = made.await.ok().flatten();
        }
        let mut deliveries = Vec::new();
        if let Some(producer) = &self.batching {
            deliveries.extend(batch.iter().map_while(|it| {
                enqueue(producer, it.letter, it.topic, it.partition, &it.headers[0]).ok()
            }));
        }
        let mut outcomes = Vec::new();
        for delivery in deliveries {
            outcomes.push(delivery.await);
        }
        if outcomes.len() < batch.len() || outcomes.iter().any(Result::is_err) {
            self.batch_bytes /= 2;
            let ended = self.batching.take();
            let _ = spawn_blocking(move || drop(ended)).await;
        }
        outcomes
    }
}
