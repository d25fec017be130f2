//! Writing a copy of a record to another topic, in whatever form the topic will take.

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::Error;
use crate::config::{compressing, refused};
use crate::context::Context;

/// A record does not say which of these made it fit its own topic. zstd is last, since not every
/// reader has it.
const CODECS: [&str; 4] = ["gzip", "lz4", "snappy", "zstd"];

/// A broker hangs up on a request of 100 MiB by default, which looks like an outage.
const LARGEST_UNCOMPRESSED: usize = 64 << 20;

pub(crate) type Producer = FutureProducer<Context>;

pub(crate) struct Sender {
    usual: Producer,
    /// One for each codec, made when it is first needed. `None` if this build lacks the codec.
    compressing: [OnceCell<Option<Producer>>; CODECS.len()],
    config: ClientConfig,
    context: Context,
}

impl Sender {
    /// It blocks, to read any certificates.
    pub(crate) fn new(config: ClientConfig, context: Context) -> Result<Self, Error> {
        let usual = config.create_with_context(context.clone()).map_err(refused)?;
        Ok(Self { usual, compressing: Default::default(), config, context })
    }

    /// Sends the key and value with the first of `headers`. If that is too large it tries
    /// compression, and then each of the other `headers`. Once the broker has confirmed one, it gives
    /// the index of the headers that went.
    pub(crate) async fn send(
        &self,
        message: &OwnedMessage,
        topic: &str,
        partition: Option<i32>,
        headers: &[OwnedHeaders],
    ) -> KafkaResult<usize> {
        let send = async |producer: &Producer, choice: usize| {
            enqueue(producer, message, topic, partition, &headers[choice])?.await.map(|_| choice)
        };
        let too_large = RDKafkaErrorCode::MessageSizeTooLarge;
        let mut outcome = match message.payload().map_or(0, <[u8]>::len) {
            ..LARGEST_UNCOMPRESSED => send(&self.usual, 0).await,
            _ => Err(KafkaError::MessageProduction(too_large)),
        };
        for choice in 0..headers.len() {
            for codec in 0..CODECS.len() {
                if outcome.as_ref().err().and_then(KafkaError::rdkafka_error_code)
                    != Some(too_large)
                {
                    return outcome;
                }
                if let Some(producer) = self.compressing(codec).await {
                    outcome = send(producer, choice).await;
                }
            }
        }
        outcome
    }

    async fn compressing(&self, codec: usize) -> Option<&Producer> {
        let create = || async {
            let (config, context) =
                (compressing(&self.config, CODECS[codec]), self.context.clone());
            spawn_blocking(move || config.create_with_context(context).ok()).await.ok().flatten()
        };
        self.compressing[codec].get_or_init(create).await.as_ref()
    }
}

/// Gives the producer a copy at once. The future gives the partition, once the broker has confirmed it.
pub(crate) fn enqueue(
    producer: &Producer,
    message: &OwnedMessage,
    topic: &str,
    partition: Option<i32>,
    headers: &OwnedHeaders,
) -> KafkaResult<impl Future<Output = KafkaResult<i32>> + use<>> {
    let (key, payload, headers) = (message.key(), message.payload(), Some(headers.clone()));
    // It gets a time of its own, or the topic's retention could delete it at once.
    let record = FutureRecord { key, payload, headers, partition, ..FutureRecord::to(topic) };
    let sent = producer.send_result(record).map_err(|(error, _)| error)?;
    Ok(async {
        let delivered = sent.await.map_err(|_| KafkaError::Canceled)?;
        delivered.map(|delivery| delivery.partition).map_err(|(error, _)| error)
    })
}

pub(crate) fn may_pass(error: &KafkaError) -> bool {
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
