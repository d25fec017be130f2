//! What the examples need that is not about retrying.

use std::time::Duration;

use anyhow::{Context, anyhow};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{FutureProducer, FutureRecord};

/// How long an example may take before it gives up.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn config(group: &str) -> anyhow::Result<ClientConfig> {
    let brokers =
        std::env::var("KAFKA_BROKERS").context("run this through tests/with-servers kafka")?;
    Ok(ClientConfig::new().set("bootstrap.servers", brokers).set("group.id", group).clone())
}

/// Creates a topic, with these records in each of its partitions.
pub(crate) async fn topic(
    config: &ClientConfig,
    name: &str,
    partitions: &[&[&str]],
) -> anyhow::Result<()> {
    let admin: AdminClient<_> = config.create()?;
    let topic = NewTopic::new(name, partitions.len().try_into()?, TopicReplication::Fixed(1));
    for created in admin.create_topics([&topic], &AdminOptions::new()).await? {
        created.map_err(|(name, code)| anyhow!("cannot create {name}: {code}"))?;
    }
    let producer: FutureProducer = config.create()?;
    for (partition, payloads) in (0..).zip(partitions) {
        for payload in *payloads {
            let record = FutureRecord::<(), _>::to(name).partition(partition).payload(*payload);
            producer.send(record, PATIENCE).await.map_err(|(error, _)| error)?;
        }
    }
    Ok(())
}
