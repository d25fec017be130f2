//! Prints the queue's speed on PostgreSQL beside that of graphile_worker and River, as Markdown tables.
//!
//! Run it through `tests/with-servers postgres`. Its arguments name the tables to print: `drain`, `few`, `waking` and `commits`.

mod subjects;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use backoff_queue::{NewJob, PUSH_SQL};
use subjects::{Graphile, Handler, IN_HAND, Ours, Payload, River, Subject};
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, NoTls};

const JOBS: u64 = 100_000;
/// Our worker's default concurrency.
const FEW: usize = 16;
const ROUNDS: usize = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let names = Vec::from_iter(std::env::args().skip(1));
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if is_wanted("drain") {
        println!(
            "\n| Jobs a second | Push | Drain | Under an old snapshot | The third such drain |\n|---|---|---|---|---|"
        );
        for (name, rates) in [
            ("Ours", drain(Ours::open).await?),
            (
                "Ours, 1,000 keys",
                drain(async |url| Ok(Ours { keys: Some(1000), ..Ours::open(url).await? })).await?,
            ),
            ("graphile_worker", drain(Graphile::open).await?),
            ("River", drain(River::open).await?),
        ] {
            println!("| {name} | {} |", rates.map(|rate| format!("{rate:.0}")).join(" | "));
        }
    }
    if is_wanted("few") {
        let ours =
            |concurrency| async move |url: &str| Ok(Ours { concurrency, ..Ours::open(url).await? });
        let graphile = |local_queue| {
            async move |url: &str| {
                Ok(Graphile { concurrency: FEW, local_queue, ..Graphile::open(url).await? })
            }
        };
        let river = async |url: &str| Ok(River { concurrency: FEW, ..River::open(url).await? });
        println!("\n| Jobs a second, at a concurrency of {FEW} | Drain |\n|---|---|");
        for (name, rate) in [
            ("Ours", drain_once(ours(FEW)).await?),
            ("graphile_worker", drain_once(graphile(None)).await?),
            (
                "graphile_worker, with 5,000 locked ahead",
                drain_once(graphile(Some(IN_HAND))).await?,
            ),
            ("River", drain_once(river).await?),
        ] {
            println!("| {name} | {rate:.0} |");
        }
        println!(
            "\nAt a concurrency of 1,000, ours drains {:.0} a second.",
            drain_once(ours(1000)).await?
        );
    }
    if is_wanted("waking") {
        println!("\n| Push to start at p99, ms | | Under an old snapshot |\n|---|---|---|");
        for (name, [fresh, held]) in [
            ("Ours", waking(Ours::open).await?),
            ("Ours, by `PUSH_SQL`", waking(ThroughInbox::open).await?),
            ("graphile_worker", waking(Graphile::open).await?),
            ("River", waking(River::open).await?),
        ] {
            println!("| {name} | {fresh:.1} | {held:.1} |");
        }
    }
    if is_wanted("commits") {
        let mut rates = [Vec::new(), Vec::new(), Vec::new()];
        for at in [0, 1, 2].repeat(ROUNDS) {
            rates[at].push(
                commits(
                    [
                        "INSERT INTO outbox (payload) VALUES ($1)",
                        PUSH_SQL,
                        "SELECT backoff.push('bench', $1::text)",
                    ][at],
                )
                .await?,
            );
        }
        let [plain, encoded, called] = rates.map(|rates| quantile(rates, 0.5));
        println!(
            "\n32 users commit {plain:.0} a second with a plain insert, {encoded:.0} with `PUSH_SQL`, and {called:.0} with `backoff.push`."
        );
    }
    Ok(())
}

async fn connect(url: &str) -> Result<Client> {
    let (client, link) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(link);
    Ok(client)
}

async fn empty_database() -> Result<String> {
    let url =
        std::env::var("POSTGRES_URL").context("run this through tests/with-servers postgres")?;
    let server = connect(&url).await?;
    for sql in ["DROP DATABASE IF EXISTS bench (FORCE)", "CREATE DATABASE bench", "CHECKPOINT"] {
        server.batch_execute(sql).await?;
    }
    Ok(format!("{}/bench", url.rsplit_once('/').context("no database")?.0))
}

/// Nothing that is deleted while this lives can be vacuumed.
async fn old_snapshot(url: &str) -> Result<Client> {
    let client = connect(url).await?;
    client
        .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
        .await?;
    Ok(client)
}

async fn drain<S: Subject>(open: impl AsyncFn(&str) -> Result<S>) -> Result<[f64; 4]> {
    let url = empty_database().await?;
    let queue = open(&url).await?;
    let [pushed, drained] = fill_and_drain(&url, &queue).await?;
    let _held = old_snapshot(&url).await?;
    let first = fill_and_drain(&url, &queue).await?[1];
    fill_and_drain(&url, &queue).await?;
    Ok([pushed, drained, first, fill_and_drain(&url, &queue).await?[1]])
}

async fn drain_once<S: Subject>(open: impl AsyncFn(&str) -> Result<S>) -> Result<f64> {
    let url = empty_database().await?;
    Ok(fill_and_drain(&url, &open(&url).await?).await?[1])
}

/// Pushes a thousand at a time, and then works until all have run. Returns both rates.
async fn fill_and_drain(url: &str, queue: &impl Subject) -> Result<[f64; 2]> {
    let began = Instant::now();
    for first in (0..JOBS).step_by(1000) {
        queue.push((first..first + 1000).map(Payload::new).collect()).await?;
    }
    let pushing = began.elapsed();
    // The peers' plans depend on statistics.
    connect(url).await?.batch_execute("ANALYZE").await?;

    let (ran, all, began, mut draining) =
        (AtomicU64::new(0), Arc::new(Notify::new()), Instant::now(), None);
    let tell = all.clone();
    let handler = Handler(Arc::new(move |_| {
        if ran.fetch_add(1, Relaxed) + 1 == JOBS {
            tell.notify_one();
        }
    }));
    queue
        .work(handler, async {
            draining = timeout(Duration::from_secs(300), all.notified())
                .await
                .ok()
                .map(|()| began.elapsed())
        })
        .await?;
    Ok([pushing, draining.context("the jobs did not finish")?]
        .map(|time| JOBS as f64 / time.as_secs_f64()))
}

/// In an empty queue; and once 100,000 jobs have passed under an old snapshot.
async fn waking<S: Subject>(open: impl AsyncFn(&str) -> Result<S>) -> Result<[f64; 2]> {
    let url = empty_database().await?;
    let queue = open(&url).await?;
    let (fresh, _held) = (push_to_start(&queue).await?, old_snapshot(&url).await?);
    fill_and_drain(&url, &queue).await?;
    Ok([fresh, push_to_start(&queue).await?])
}

async fn push_to_start(queue: &impl Subject) -> Result<f64> {
    let ((tell, mut told), mut times) = (mpsc::unbounded_channel(), Vec::new());
    let pushing = async {
        sleep(Duration::from_secs(1)).await;
        for job in 0..500 {
            sleep(Duration::from_millis(13 + job % 7)).await;
            let pushed: Instant = Instant::now();
            queue.push(vec![Payload::new(job)]).await?;
            let began: Instant = told.recv().await.context("no worker")?;
            times.push((began - pushed).as_secs_f64() * 1000.0);
        }
        anyhow::Ok(())
    };
    queue
        .work(Handler(Arc::new(move |_| tell.send(Instant::now()).unwrap_or_default())), pushing)
        .await?;
    anyhow::ensure!(times.len() == 500, "a push failed");
    Ok(quantile(times, 0.99))
}

/// Ours, pushed to by SQL.
struct ThroughInbox(Ours, Client);

impl ThroughInbox {
    async fn open(url: &str) -> Result<Self> {
        Ok(Self(Ours::open(url).await?, connect(url).await?))
    }
}

impl Subject for ThroughInbox {
    async fn push(&self, payloads: Vec<Payload>) -> Result<()> {
        self.1
            .execute(PUSH_SQL, &[&self.0.queue.encode(payloads.into_iter().map(NewJob::new))?])
            .await?;
        Ok(())
    }

    async fn work(&self, handler: Handler, enough: impl Future) -> Result<()> {
        self.0.work(handler, enough).await
    }
}

/// Each transaction adds an order, and then runs `push`. Returns how many are committed a second.
async fn commits(push: &'static str) -> Result<f64> {
    const USERS: u64 = 32;
    let url = empty_database().await?;
    let queue = Ours::open(&url).await?.queue;
    let tables = ["orders", "outbox"]
        .map(|name| format!("CREATE TABLE {name} (id bigserial PRIMARY KEY, payload text)"));
    connect(&url).await?.batch_execute(&tables.join(";")).await?;
    let (mut users, mut clients) = (tokio::task::JoinSet::new(), Vec::new());
    for _ in 0..USERS {
        clients.push(connect(&url).await?);
    }
    let began = Instant::now();
    for mut client in clients {
        let queue = queue.clone();
        users.spawn(async move {
            let (order, statement) = (
                client.prepare("INSERT INTO orders (payload) VALUES ($1)").await?,
                client.prepare(push).await?,
            );
            for payload in (0..500).map(Payload::new) {
                let (transaction, text) =
                    (client.transaction().await?, serde_json::to_string(&payload)?);
                transaction.execute(&order, &[&text]).await?;
                let argument =
                    if push == PUSH_SQL { queue.encode([NewJob::new(payload)])? } else { text };
                transaction.execute(&statement, &[&argument]).await?;
                transaction.commit().await?;
            }
            anyhow::Ok(())
        });
    }
    users.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok((USERS * 500) as f64 / began.elapsed().as_secs_f64())
}

fn quantile(mut values: Vec<f64>, quantile: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * quantile) as usize]
}
