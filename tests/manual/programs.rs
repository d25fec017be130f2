//! Runs each block that is marked `no_run`, with the file, the server and the signal that it needs.

use std::env;
use std::future::ready;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{Router, http::StatusCode};
use backoff_kafka::rdkafka::ClientConfig;
use backoff_kafka::rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use backoff_kafka::rdkafka::producer::{FutureProducer, FutureRecord};
use backoff_rabbitmq::lapin::Connection;
use backoff_rabbitmq::lapin::options::QueueDeclareOptions;
use backoff_tests::in_time;
use tokio::net::TcpListener;

use crate::pages;
use crate::reader::{PROGRAM, Reader, prints};

/// A program and what it prints. One that handles messages then runs until it is interrupted.
type Case = (&'static str, &'static str);

const ALONE: [Case; 5] = [
    ("README.md#1", "attempt 1 for order 7"),
    ("docs/configuration.md#1", "6 policies"),
    ("docs/http.md#1", "200 OK"),
    ("docs/queue.md#1", "attempt 2 for order 8"),
    ("docs/queue.md#2", "0 were redriven"),
];
const ON_REDIS: [Case; 1] = [("docs/queue-streams.md#1", "attempt 1 for order 9")];
const ON_POSTGRES: [Case; 3] = [
    ("docs/queue-postgres.md#1", "1 is waiting"),
    ("docs/recipes.md#1", "300 of 300 orders"),
    ("docs/recipes.md#2", "attempt 2 delivered order 7"),
];
const ON_KAFKA: [Case; 3] = [
    ("docs/kafka.md#1", "attempt 1 at orders/0/"),
    ("backoff-kafka/src/lib.rs#1", "attempt 1 at orders/0/"),
    ("backoff-kafka/src/dead_letters.rs#1", "{}"),
];
const ON_RABBITMQ: [Case; 3] = [
    ("docs/rabbitmq.md#1", "attempt 1 at"),
    ("backoff-rabbitmq/src/lib.rs#1", "attempt 1 at"),
    ("backoff-rabbitmq/src/dead_letters.rs#1", "{}"),
];

/// The URL of a server that answers its first request with 503, and its second with 200.
async fn busy_at_first() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let statuses = Arc::new(Mutex::new(vec![StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE]));
    let reply = move || ready(statuses.lock().unwrap().pop().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(reply)).into_future());
    url
}

async fn run((name, text): Case) {
    let reader = Reader::new();
    let has_its_own_file = name.starts_with("docs/configuration");
    let page =
        pages::read(if has_its_own_file { "docs/configuration.md" } else { "docs/messages.md" });
    reader.add_to_policies(pages::blocks(&page).find(|block| block.0 == "toml").unwrap().1);
    // The walk-through's attribute is in the same binary, so its name is needed too.
    reader.add_to_policies("[policies.api]\n[policies.callbacks]\n[policies.archive]\n");

    let program =
        &mut reader.start(name, &[("HTTP_URL", &busy_at_first().await), ("NO_PROXY", "*")]);
    prints(program, text).await;
    if text.starts_with("attempt") {
        program.interrupt();
    }
    program.succeeded().await;
}

#[test]
fn every_program_has_a_case() {
    let listed = String::from_utf8(Command::new(PROGRAM).output().unwrap().stdout).unwrap();
    let cases = [&ALONE[..], &ON_REDIS, &ON_POSTGRES, &ON_KAFKA, &ON_RABBITMQ].concat();
    let others = listed.lines().filter(|name| !name.starts_with("docs/walk-through.md"));
    let missing: Vec<_> = others.filter(|name| cases.iter().all(|case| case.0 != *name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[tokio::test]
async fn with_no_server() {
    for case in ALONE {
        run(case).await;
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers redis"]
async fn on_redis() {
    let redis = redis::Client::open(env::var("REDIS_URL").unwrap()).unwrap();
    let entry = ("orders", "*", "merchant", "acme", "order", 9);
    redis::cmd("XADD").arg(entry).exec(&mut redis.get_connection().unwrap()).unwrap();
    for case in ON_REDIS {
        run(case).await;
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers kafka"]
async fn on_kafka() {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", env::var("KAFKA_BROKERS").unwrap());
    let (admin, producer): (AdminClient<_>, FutureProducer) =
        (config.create().unwrap(), config.create().unwrap());
    let topics =
        ["orders", "orders-dlt"].map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1)));
    admin.create_topics(&topics, &AdminOptions::new()).await.unwrap();
    for case in ON_KAFKA {
        let record = FutureRecord::to("orders").key("7").payload("order");
        in_time("a record", producer.send(record, Duration::MAX)).await.unwrap();
        run(case).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: tests/with-servers rabbitmq"]
async fn on_rabbitmq() {
    let url = env::var("RABBITMQ_URL").unwrap();
    let connection = Connection::connect(&url, Default::default()).await.unwrap();
    let channel = connection.create_channel().await.unwrap();
    for name in ["orders", "orders-dead"] {
        let durable = QueueDeclareOptions::durable();
        channel.queue_declare(name.into(), durable, Default::default()).await.unwrap();
    }
    for case in ON_RABBITMQ {
        let (options, properties) = Default::default();
        channel.basic_publish("".into(), "orders".into(), options, b"7", properties).await.unwrap();
        run(case).await;
    }
}

#[tokio::test]
#[ignore = "needs a server: tests/with-servers postgres"]
async fn on_postgres() {
    for case in ON_POSTGRES {
        run(case).await;
    }
}
