//! An order service announces each change to an order with a webhook, which it pushes in the change's own transaction.
//! Some transactions roll back, the receiver fails a fifth of requests and has a rate limit, and the service and
//! the worker are killed again and again.
//!
//! `tests/with-servers postgres -- cargo run --example order_webhooks`

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use backoff_examples::{address, client, serve};
use backoff_http::HttpError;
use backoff_queue::{Job, NewJob, PUSH_SQL, Policy, Queue};
use tokio::time::sleep;
use tokio_postgres::{Client, NoTls};

/// An order's number, and that of the change to it.
type Event = (i32, i32);

/// Changes orders until it is killed.
async fn service(mut database: Client, queue: Queue<Event>) -> anyhow::Result<()> {
    loop {
        let (transaction, order) = (database.transaction().await?, fastrand::i32(..40));
        let change = transaction
            .query_one("INSERT INTO changes (of) VALUES ($1) RETURNING id", &[&order])
            .await?
            .get(0);
        let event = NewJob::new((order, change)).key("receiver").ordered_by(order.to_string());
        transaction.execute(PUSH_SQL, &[&queue.encode([event])?]).await?;
        sleep(Duration::from_millis(10)).await;
        if fastrand::u8(..4) == 0 {
            transaction.rollback().await
        } else {
            transaction.commit().await
        }?;
    }
}

async fn worker(queue: Queue<Event>, receiver: String) -> anyhow::Result<()> {
    let client = client()?;
    let deliver = move |job: Job<Event>| {
        let (order, change) = job.into_payload();
        let request = client.post(format!("{receiver}/{order}/{change}"));
        async { HttpError::send(request).await.map(drop) }
    };
    let policy: Policy =
        r#"exponential(base = "20ms"), max = 20, cap = "1s", jitter, timeout = "5s", throttle"#
            .parse()?;
    let worker = queue.worker(policy, deliver).rules(HttpError::rules());
    Ok(worker.lease(Duration::from_secs(1)).run(std::future::pending::<()>()).await?)
}

static RECEIVED: Mutex<Vec<Event>> = Mutex::new(Vec::new());

/// Takes 50 requests a second.
async fn receive(Path(event): Path<Event>) -> StatusCode {
    static PAID_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);
    let (mut paid_until, now) = (PAID_UNTIL.lock().unwrap(), Instant::now());
    if *paid_until > Some(now + Duration::from_millis(200)) {
        return StatusCode::TOO_MANY_REQUESTS;
    }
    *paid_until = paid_until.max(Some(now)).map(|at| at + Duration::from_millis(20));
    if fastrand::u8(..5) == 0 {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    RECEIVED.lock().unwrap().push(event);
    StatusCode::OK
}

/// This program in another role. It is killed when this is dropped.
struct Process(Child);

impl Process {
    fn start(arguments: &[&str]) -> anyhow::Result<Self> {
        Ok(Self(Command::new(std::env::current_exe()?).args(arguments).spawn()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = address("POSTGRES_URL")?;
    let (queue, (database, link)) =
        (Queue::open(&url, "demo-webhooks").await?, tokio_postgres::connect(&url, NoTls).await?);
    tokio::spawn(link);
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [role] if role == "service" => return service(database, queue).await,
        [role, receiver] if role == "worker" => return worker(queue, receiver.clone()).await,
        _ => database.batch_execute("CREATE TABLE changes (id serial, of integer)").await?,
    }

    let receiver = serve(Router::new().route("/{order}/{change}", post(receive))).await?;
    for _ in 0..3 {
        let _killed = (Process::start(&["service"])?, Process::start(&["worker", &receiver])?);
        sleep(Duration::from_secs(2)).await;
    }
    let (_worker, began) = (Process::start(&["worker", &receiver])?, Instant::now());
    while queue.stats().await.map(|stats| stats.waiting() + stats.running())? > 0 {
        ensure!(began.elapsed() < Duration::from_secs(120), "the webhooks were not all sent");
        sleep(Duration::from_millis(200)).await;
    }

    let committed = database.query("SELECT of, id FROM changes", &[]).await?;
    let committed =
        BTreeSet::<Event>::from_iter(committed.iter().map(|row| (row.get(0), row.get(1))));
    let begun: i64 = database.query_one("SELECT last_value FROM changes_id_seq", &[]).await?.get(0);
    database.batch_execute("DROP TABLE changes").await?;
    let (received, mut latest) = (RECEIVED.lock().unwrap(), BTreeMap::new());
    let misplaced = received
        .iter()
        .filter(|&&(order, change)| latest.insert(order, change) > Some(change))
        .count();
    let distinct = BTreeSet::from_iter(received.iter().copied());
    let (lost, false_ones) =
        (committed.difference(&distinct).count(), distinct.difference(&committed).count());
    println!(
        "{} of {begun} changes were committed, and {} webhooks arrived",
        committed.len(),
        received.len()
    );
    println!(
        "{lost} were lost, {false_ones} were sent for a rollback, and {misplaced} came out of order"
    );
    ensure!(!committed.is_empty() && lost + false_ones + misplaced == 0);
    Ok(())
}
