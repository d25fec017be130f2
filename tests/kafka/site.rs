//! Where a case runs: a cluster, and a topic and a group that are the case's own.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use backoff_kafka::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use backoff_kafka::rdkafka::client::DefaultClientContext;
use backoff_kafka::rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use backoff_kafka::rdkafka::message::OwnedMessage;
use backoff_kafka::rdkafka::mocking::MockCluster;
use backoff_kafka::rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use backoff_kafka::rdkafka::{ClientConfig, Offset, TopicPartitionList};
use backoff_tests::{PATIENCE, Process, eventually};

use crate::broker::Broker;

pub(crate) type Mock = MockCluster<'static, DefaultProducerContext>;

const ASKING: Duration = Duration::from_secs(5);
/// How metadata begins that has only a count of lost owners.
const NO_RETRY: &str = "backoff v1;retries=0 0 lost=";

pub(crate) struct Site {
    /// The name of its topic, its group and its policy.
    pub(crate) name: String,
    pub(crate) brokers: String,
    /// What each consumer is given, to which a case may add.
    pub(crate) config: ClientConfig,
    producer: FutureProducer,
    /// It reads the group's offsets, and never joins it.
    onlooker: BaseConsumer,
    cluster: Cluster,
}

enum Cluster {
    Mock(Mock),
    Shared,
    Own(Vec<Broker>),
}

pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is unset; use tests/with-servers kafka"))
}

fn producer(brokers: &str) -> FutureProducer {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("reconnect.backoff.max.ms", "500");
    config.set("enable.idempotence", "true").create().unwrap()
}

impl Site {
    pub(crate) async fn mock() -> Self {
        let mock = MockCluster::new(1).unwrap();
        Self::new(mock.bootstrap_servers(), Cluster::Mock(mock))
    }

    pub(crate) async fn shared() -> Self {
        Self::new(variable("KAFKA_BROKERS"), Cluster::Shared)
    }

    /// The same, with the consumer protocol of Kafka 4.
    pub(crate) async fn shared_with_the_new_protocol() -> Self {
        let mut site = Self::shared().await;
        site.use_the_new_protocol();
        site
    }

    pub(crate) async fn own() -> Self {
        Self::on(Broker::start(1).await)
    }

    pub(crate) async fn three_nodes() -> Self {
        Self::on(Broker::start(3).await)
    }

    fn on(brokers: Vec<Broker>) -> Self {
        let addresses: Vec<_> = brokers.iter().map(|broker| &*broker.address).collect();
        Self::new(addresses.join(","), Cluster::Own(brokers))
    }

    pub(crate) fn use_the_new_protocol(&mut self) {
        self.config.set("group.protocol", "consumer");
        self.config.remove("session.timeout.ms").remove("heartbeat.interval.ms");
    }

    /// Has a rebalance move only the partitions that must move, as the new protocol always does.
    pub(crate) fn cooperate(&mut self) {
        if self.config.get("group.protocol").is_none() {
            self.config.set("partition.assignment.strategy", "cooperative-sticky");
        }
    }

    /// A consumer in a process of its own.
    pub(crate) fn client(&self) -> Process {
        let settings =
            self.config.config_map().into_iter().map(|(key, value)| format!("{key}={value}"));
        Process::start(
            Command::new(env!("CARGO_BIN_EXE_kafka-client")).arg(&self.name).args(settings),
        )
    }

    /// The broker that leads the first partition of `topic`.
    pub(crate) fn leader(&mut self, topic: &str) -> &mut Broker {
        let known = self.onlooker.fetch_metadata(Some(topic), PATIENCE).unwrap();
        let Cluster::Own(brokers) = &mut self.cluster else { panic!("no brokers of its own") };
        &mut brokers[known.topics()[0].partitions()[0].leader() as usize]
    }

    fn new(brokers: String, cluster: Cluster) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        crate::statistics::listen();
        let time = UNIX_EPOCH.elapsed().unwrap().as_micros();
        let name = format!("case-{time}-{}", COUNT.fetch_add(1, Relaxed));
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &brokers).set("reconnect.backoff.max.ms", "500");
        let producer = producer(&brokers);
        config.set("group.id", &name);
        let onlooker = config.clone().set("enable.auto.commit", "false").create().unwrap();
        config.set("session.timeout.ms", "6000").set("heartbeat.interval.ms", "200");
        config.set("client.id", &name);
        Self { name, brokers, config, producer, onlooker, cluster }
    }

    /// Waits until every partition has all its replicas again.
    pub(crate) async fn gets_in_sync(&self) {
        eventually("the replicas", async || {
            self.onlooker.fetch_metadata(None, ASKING).is_ok_and(|known| {
                let mut partitions = known.topics().iter().flat_map(|topic| topic.partitions());
                partitions.all(|partition| partition.isr().len() == partition.replicas().len())
            })
        })
        .await;
    }

    pub(crate) fn as_mock(&self) -> Option<&Mock> {
        match &self.cluster {
            Cluster::Mock(mock) => Some(mock),
            _ => None,
        }
    }

    pub(crate) fn take_down(&mut self) {
        match &mut self.cluster {
            Cluster::Mock(mock) => mock.broker_down(1).unwrap(),
            Cluster::Own(brokers) => brokers[0].kill(),
            Cluster::Shared => panic!("other cases are using this broker"),
        }
    }

    pub(crate) async fn bring_up(&mut self) {
        match &mut self.cluster {
            Cluster::Mock(mock) => mock.broker_up(1).unwrap(),
            Cluster::Own(brokers) => {
                for broker in brokers.iter_mut() {
                    broker.revive().await;
                }
            }
            Cluster::Shared => {}
        }
    }

    /// The mock takes no `settings`.
    pub(crate) async fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        if let Some(mock) = self.as_mock() {
            return mock.create_topic(topic, partitions, 1).unwrap();
        }
        let admin = self.admin();
        let mut new = NewTopic::new(
            topic,
            partitions,
            TopicReplication::Fixed(self.brokers.split(',').count() as i32),
        );
        new.config = settings.to_vec();
        admin.create_topics([&new], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
        eventually("a topic's leader", async || {
            let known = self.onlooker.fetch_metadata(Some(topic), ASKING);
            known.is_ok_and(|it| it.topics()[0].error().is_none())
                && (0..partitions)
                    .all(|it| self.onlooker.fetch_watermarks(topic, it, ASKING).is_ok())
        })
        .await;
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        ClientConfig::new().set("bootstrap.servers", &self.brokers).create().unwrap()
    }

    pub(crate) async fn delete(&self, topic: &str) {
        let deleted = self.admin().delete_topics(&[topic], &AdminOptions::new()).await;
        deleted.unwrap().remove(0).unwrap();
        eventually("a topic to go", async || {
            let known = self.onlooker.fetch_metadata(Some(topic), ASKING);
            known.is_ok_and(|it| it.topics()[0].error().is_some())
        })
        .await;
    }

    /// Deletes the topic, and makes it again with one partition of these words.
    pub(crate) async fn recreate(&mut self, words: &str) {
        self.delete(&self.name).await;
        // The old producer's sequence numbers are those of the old topic.
        self.producer = producer(&self.brokers);
        self.fill(&[words]).await;
    }

    /// Creates the topic, with a partition for each text and a record for each of its words.
    pub(crate) async fn fill(&self, partitions: &[&str]) {
        self.create(&self.name, partitions.len() as i32, &[]).await;
        for (partition, words) in (0..).zip(partitions) {
            self.append(partition, words).await;
        }
    }

    pub(crate) async fn append(&self, partition: i32, words: &str) {
        let record =
            |word| FutureRecord::to(&self.name).partition(partition).key(word).payload(word);
        let send = |word| self.producer.send_result(record(word)).unwrap();
        for delivery in words.split_whitespace().map(send).collect::<Vec<_>>() {
            delivery.await.unwrap().unwrap();
        }
    }

    pub(crate) async fn send(&self, record: FutureRecord<'_, [u8], [u8]>) {
        self.producer.send(record, PATIENCE).await.unwrap();
    }

    pub(crate) fn dead_letter_topic(&self) -> String {
        format!("{}-dead", self.name)
    }

    /// All that the topic's first partition holds. Its last offset must be a record's.
    pub(crate) async fn read(&self, topic: &str) -> Vec<OwnedMessage> {
        use backoff_kafka::rdkafka::Message;
        let mut config = self.config.clone();
        config.set("enable.auto.commit", "false").set("fetch.wait.max.ms", "10");
        let reader: BaseConsumer = config.set("group.id", "reader").create().unwrap();
        let (_, end) = reader.fetch_watermarks(topic, 0, PATIENCE).unwrap();
        let (mut list, mut all) = (TopicPartitionList::new(), Vec::<OwnedMessage>::new());
        list.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
        reader.assign(&list).unwrap();
        eventually("a topic's records", async || {
            while let Some(message) = reader.poll(Duration::ZERO) {
                all.push(message.unwrap().detach());
            }
            all.last().map_or(0, |it| it.offset() + 1) >= end
        })
        .await;
        all
    }

    /// The group's offset, which is -1 if there is none, and its metadata.
    pub(crate) async fn committed(&self, partition: i32) -> (i64, String) {
        let mut answer = None;
        eventually("the group's offsets", async || {
            let mut list = TopicPartitionList::new();
            list.add_partition(&self.name, partition);
            answer = self.onlooker.committed_offsets(list, ASKING).ok();
            answer.as_ref().is_some_and(|it| it.elements()[0].error().is_ok())
        })
        .await;
        let list = answer.unwrap();
        let entry = &list.elements()[0];
        (entry.offset().to_raw().unwrap().max(-1), entry.metadata().into())
    }

    /// Waits until every record before `offset` is committed, and no retry is.
    pub(crate) async fn commits(&self, partition: i32, offset: i64) {
        let holds = async || {
            let (at, metadata) = self.committed(partition).await;
            at == offset && (metadata.is_empty() || metadata.starts_with(NO_RETRY))
        };
        eventually(&format!("a commit of {offset}"), holds).await;
    }

    /// Waits until a retry of the record at `offset` is committed.
    pub(crate) async fn commits_retry(&self, partition: i32, offset: i64) {
        eventually(&format!("a commit of a retry at {offset}"), async || {
            let (at, metadata) = self.committed(partition).await;
            at == offset
                && metadata.starts_with("backoff v1;retries=")
                && !metadata.starts_with(NO_RETRY)
        })
        .await;
    }

    /// Commits as another program would, while the group is empty.
    pub(crate) async fn commit(&self, partition: i32, offset: i64, metadata: &str) {
        let mut list = TopicPartitionList::new();
        let mut entry = list.add_partition(&self.name, partition);
        entry.set_offset(Offset::Offset(offset)).unwrap();
        entry.set_metadata(metadata);
        eventually("a commit", async || self.onlooker.commit(&list, CommitMode::Sync).is_ok())
            .await;
    }
}
