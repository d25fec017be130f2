//! What only PostgreSQL offers, or can get wrong. The conformance suite is in `queue`.

mod access;
mod bloat;
mod inbox;
mod leases;
mod locks;

use std::future::{pending, ready};
use std::sync::{Arc, Mutex};

use backoff_queue::{Job, Policy, Queue};
use backoff_tests::in_time;
use serde_json::value::RawValue;
use tokio_postgres::{Client, NoTls};

type Raw = Box<RawValue>;

fn raw(json: &str) -> Raw {
    RawValue::from_string(json.into()).unwrap()
}

async fn open(url: &str) -> Queue<Raw> {
    Queue::open(url, "q").await.unwrap()
}

/// A connection of the user's own.
async fn connect(url: &str) -> Client {
    let (client, link) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(link);
    client
}

/// Lets every job succeed, and gives their payloads.
async fn drain_at(concurrency: usize, queue: &Queue<Raw>) -> Vec<String> {
    let payloads = Arc::new(Mutex::new(Vec::new()));
    let noted = payloads.clone();
    let worker = queue.worker(Policy::default(), move |job: Job<Raw>| {
        noted.lock().unwrap().push(job.payload().get().to_owned());
        ready(Ok::<_, String>(()))
    });
    in_time(
        "the queue to drain",
        worker.concurrency(concurrency).until_empty().run(pending::<()>()),
    )
    .await
    .unwrap();
    payloads.lock().unwrap().clone()
}

async fn drain(queue: &Queue<Raw>) -> Vec<String> {
    drain_at(1, queue).await
}
