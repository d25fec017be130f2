//! A queue for each test, and a record of what its handler saw.

use std::fmt::Display;
use std::future::{Ready, pending, ready};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use backoff_rabbitmq::lapin::BasicProperties;
use backoff_rabbitmq::lapin::message::Delivery;
use backoff_rabbitmq::lapin::options::{BasicGetOptions, QueueDeclareOptions};
pub(crate) use backoff_rabbitmq::lapin::types::{AMQPValue, FieldTable};
use backoff_rabbitmq::lapin::{Channel, Confirmation, Connection, Queue};
pub(crate) use backoff_rabbitmq::{Consumer, Error, ErrorKind, Message, Policy};
pub(crate) use backoff_tests::eventually;
use backoff_tests::{Process, Proxy};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub(crate) type Outcome = Result<(), &'static str>;

pub(crate) fn url() -> String {
    std::env::var("RABBITMQ_URL").expect("run this through tests/with-servers rabbitmq")
}

pub(crate) fn url_of(credentials: &str) -> String {
    url().replace("guest:guest", credentials)
}

/// A proxy to the shared broker, and its URL.
pub(crate) async fn proxy() -> (Proxy, String) {
    let url = url();
    let (host, port) = url.rsplit_once(':').unwrap();
    let proxy = Proxy::to(port.parse().unwrap()).await;
    let url = format!("{host}:{}", proxy.port());
    (proxy, url)
}

pub(crate) fn client(url: &str, queue: &str) -> Process {
    let program = env!("CARGO_BIN_EXE_rabbitmq-client");
    Process::start(std::process::Command::new(program).args([url, queue]))
}

pub(crate) fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

pub(crate) fn retries(max: u32) -> Policy {
    policy(&format!(r#"fixed(delay = "10ms"), max = {max}"#))
}

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub(crate) fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

pub(crate) fn with_id(id: &str) -> BasicProperties {
    BasicProperties::default().with_message_id(id.into()).with_delivery_mode(2)
}

pub(crate) fn header(delivery: &Delivery, name: &str) -> String {
    let headers = delivery.properties.headers().as_ref().unwrap();
    headers.inner()[name].as_long_string().unwrap().to_string()
}

pub(crate) fn unique() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("q{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed))
}

/// A durable queue, and a connection to look at it through.
pub(crate) struct Site {
    pub(crate) queue: String,
    pub(crate) dead: String,
    pub(crate) channel: Channel,
    url: String,
    connection: Connection,
}

impl Site {
    pub(crate) async fn new() -> Self {
        Self::at(&url(), &unique()).await
    }

    /// An empty `queue` has the broker choose the name.
    pub(crate) async fn at(url: &str, queue: &str) -> Self {
        let connection = Connection::connect(url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        let mut site =
            Self { queue: String::new(), dead: unique(), channel, url: url.into(), connection };
        site.queue = site.declare(queue, table([])).await;
        site
    }

    /// Makes its queue a quorum queue, which sends a message that is handed back more than `limit`
    /// times to the dead-letter queue.
    pub(crate) async fn limit_deliveries(&self, limit: i32) {
        self.delete(&self.queue).await;
        self.declare(&self.dead, table([])).await;
        let arguments = table([
            ("x-queue-type", text("quorum")),
            ("x-delivery-limit", limit.into()),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(&self.dead)),
        ]);
        self.declare(&self.queue, arguments).await;
    }

    pub(crate) async fn declare(&self, queue: &str, arguments: FieldTable) -> String {
        let declared =
            self.channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments);
        declared.await.unwrap().name().to_string()
    }

    pub(crate) async fn declare_auto_delete(&self, queue: &str) {
        let options = QueueDeclareOptions { auto_delete: true, ..QueueDeclareOptions::durable() };
        self.channel.queue_declare(queue.into(), options, table([])).await.unwrap();
    }

    pub(crate) async fn delete(&self, queue: &str) {
        self.channel.queue_delete(queue.into(), Default::default()).await.unwrap();
    }

    /// Binds these queues to a new fanout exchange, which has the name of the site's queue.
    pub(crate) async fn fan_out(&self, queues: &[&str]) {
        let (name, kind) = (&*self.queue, backoff_rabbitmq::lapin::ExchangeKind::Fanout);
        let channel = &self.channel;
        channel.exchange_declare(name.into(), kind, Default::default(), table([])).await.unwrap();
        for &queue in queues {
            let options = Default::default();
            channel
                .queue_bind(queue.into(), name.into(), "".into(), options, table([]))
                .await
                .unwrap();
        }
    }

    pub(crate) fn tier(&self, ttl_ms: u64) -> String {
        format!("backoff.{ttl_ms}ms.{}", self.queue)
    }

    /// Publishes a message whose id and body are `id`.
    pub(crate) async fn push(&self, id: &str) {
        self.send(id, with_id(id)).await;
    }

    pub(crate) async fn send(&self, body: &str, properties: BasicProperties) {
        self.publish("", &self.queue, body, properties).await;
    }

    pub(crate) async fn publish(&self, to: &str, key: &str, body: &str, with: BasicProperties) {
        let options = Default::default();
        let sent =
            self.channel.basic_publish(to.into(), key.into(), options, body.as_bytes(), with);
        assert_eq!(sent.await.unwrap().await.unwrap(), Confirmation::Ack(None));
    }

    /// The messages that are ready in `queue`, if it exists.
    pub(crate) async fn count(&self, queue: &str) -> Option<u32> {
        Some(self.look_at(queue).await?.message_count())
    }

    pub(crate) async fn has_consumers(&self, queue: &str, count: u32) {
        let consumers = async || Some(self.look_at(queue).await?.consumer_count());
        eventually("a consumer", async || consumers().await == Some(count)).await;
    }

    async fn look_at(&self, queue: &str) -> Option<Queue> {
        let channel = self.connection.create_channel().await.unwrap();
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        channel.queue_declare(queue.into(), passive, table([])).await.ok()
    }

    pub(crate) async fn holds(&self, queue: &str, count: u32) {
        let what = format!("{count} messages in {queue}");
        eventually(&what, async || self.count(queue).await == Some(count)).await;
    }

    /// Waits for a message in `queue`, and removes it.
    pub(crate) async fn take(&self, queue: &str) -> Delivery {
        eventually("a message", async || self.count(queue).await > Some(0)).await;
        let got = self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true });
        got.await.unwrap().unwrap().delivery
    }

    /// A consumer of the site's queue, with its dead-letter queue.
    pub(crate) fn consumer<A: Future<Output = Outcome> + Send + 'static>(
        &self,
        policy: impl backoff_core::PolicyOrName,
        handler: impl Fn(Message) -> A + Send + Sync + 'static,
    ) -> Consumer<&'static str> {
        Consumer::new(&self.url, &self.queue, policy, handler).dead_letter_queue(&self.dead)
    }
}

/// The attempts that have begun.
#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<(Message, Instant)>>>);

impl Seen {
    pub(crate) fn note(&self, message: &Message) {
        self.0.lock().unwrap().push((message.clone(), Instant::now()));
    }

    /// A handler that fails each message's first `failures` attempts.
    pub(crate) fn failing(&self, failures: u32) -> impl Fn(Message) -> Ready<Outcome> + use<> {
        let seen = self.clone();
        move |message| {
            seen.note(&message);
            ready(if message.attempt() <= failures { Err("as told") } else { Ok(()) })
        }
    }

    pub(crate) fn all(&self) -> Vec<Message> {
        self.0.lock().unwrap().iter().map(|(message, _)| message.clone()).collect()
    }

    /// The numbers of the attempts at the message with this body.
    pub(crate) fn attempts(&self, body: &str) -> Vec<u32> {
        self.all()
            .iter()
            .filter(|it| it.payload() == body.as_bytes())
            .map(Message::attempt)
            .collect()
    }

    /// The times between the attempts at the message with this id.
    pub(crate) fn gaps(&self, id: &str) -> Vec<Duration> {
        let all = self.0.lock().unwrap();
        let times: Vec<_> = all.iter().filter(|it| it.0.id() == id).map(|it| it.1).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    /// How many different messages it has seen.
    pub(crate) fn distinct(&self) -> usize {
        self.all().iter().map(Message::id).collect::<std::collections::HashSet<_>>().len()
    }

    pub(crate) async fn reaches(&self, count: usize) {
        eventually(&format!("{count} attempts"), async || self.all().len() >= count).await;
    }
}

/// A consumer in a task of its own.
pub(crate) struct Running {
    pub(crate) shutdown: oneshot::Sender<()>,
    pub(crate) task: JoinHandle<Result<(), Error>>,
}

pub(crate) fn start<E: Display + Send + 'static>(consumer: Consumer<E>) -> Running {
    let (shutdown, asked) = oneshot::channel();
    let run = async {
        // Shown at once, because the test would otherwise only time out.
        consumer.run(asked).await.inspect_err(|error| eprintln!("the consumer stopped: {error}"))
    };
    Running { shutdown, task: tokio::spawn(run) }
}

impl Running {
    pub(crate) async fn stop(self) {
        drop(self.shutdown);
        self.task.await.unwrap().unwrap();
    }
}

/// Runs a consumer that is to stop by itself.
pub(crate) async fn failure<E: Display + Send + 'static>(consumer: Consumer<E>) -> Error {
    consumer.run(pending::<()>()).await.unwrap_err()
}
