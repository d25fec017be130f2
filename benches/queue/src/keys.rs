//! What keys spare the other destinations, and what they cost.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backoff_queue::{Job, NewJob, Policy, Queue};
use tokio::sync::mpsc;
use tokio::time::{interval, sleep};

use crate::subjects::{BullMq, Ours, Subject};
use crate::{drain, fill, payload, quantile};

const MILLION: u32 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Store {
    Redis,
    Sqlite,
}

/// Gives out empty stores.
pub struct Stores {
    pub redis: String,
    pub server: redis::Connection,
    pub folder: tempfile::TempDir,
}

impl Stores {
    pub fn empty(&mut self, store: Store) -> Result<String> {
        redis::cmd("FLUSHALL").exec(&mut self.server)?;
        self.folder = tempfile::tempdir_in(".")?;
        Ok(match store {
            Store::Redis => self.redis.clone(),
            Store::Sqlite => format!("sqlite://{}/jobs.db", self.folder.path().display()),
        })
    }

    async fn queue(&mut self, store: Store) -> Result<Queue<String>> {
        Ok(Queue::open(&self.empty(store)?, "bench").await?)
    }

    /// Redis keys other than the format and receipts, or SQLite rows.
    fn left_behind(&mut self, store: Store) -> Result<usize> {
        if let Store::Sqlite = store {
            let database = rusqlite::Connection::open(self.folder.path().join("jobs.db"))?;
            let sql = "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM keys) \
                + (SELECT count(*) FROM breakers) + (SELECT count(*) FROM pauses)";
            return Ok(database.query_row(sql, [], |row| row.get::<_, u32>(0))? as usize);
        }
        let keys: Vec<String> = redis::cmd("KEYS").arg("*").query(&mut self.server)?;
        Ok(keys
            .iter()
            .filter(|key| !key.ends_with(":format") && !key.contains(":receipt:"))
            .count())
    }
}

/// Prints the tables whose names are given, or else all.
pub async fn print(stores: &mut Stores, names: &[String]) -> Result<()> {
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if is_wanted("drain") {
        print_drain(stores).await?;
    }
    if is_wanted("hanging") {
        println!("\n| p99 lateness of the others, ms | Healthy | Hanging |\n|---|---|---|");
        for store in [Store::Redis, Store::Sqlite] {
            for (hanging, concurrency) in [(3, 32), (10, 64)] {
                let healthy = lateness(stores.queue(store).await?, 0, concurrency).await?;
                let hurt = lateness(stores.queue(store).await?, hanging, concurrency).await?;
                println!(
                    "| {store:?}, {hanging} of 50 at {concurrency} | {healthy:.1} | {hurt:.1} |"
                );
            }
        }
    }
    if is_wanted("dead") {
        println!(
            "\n| Down for 12 s | Requests while down | All delivered after, s |\n|---|---|---|"
        );
        for store in [Store::Redis, Store::Sqlite] {
            let (requests, after) = dead_merchant(stores.queue(store).await?).await?;
            println!("| {store:?} | {requests} | {:.2} |", after.as_secs_f64());
        }
    }
    if is_wanted("backlog") {
        println!("\n| Push to start, median ms | Empty | A million due | Paused | Breaker open |");
        println!("|---|---|---|---|---|");
        for store in [Store::Redis, Store::Sqlite] {
            let [empty, due, paused, open] = beside_a_backlog(stores.queue(store).await?).await?;
            println!("| {store:?} | {empty:.2} | {due:.2} | {paused:.2} | {open:.2} |");
        }
    }
    if is_wanted("million") {
        println!(
            "\n| A million jobs, µs to push and run one | 1,000 keys | A million | Left behind |"
        );
        println!("|---|---|---|---|");
        for store in [Store::Redis, Store::Sqlite] {
            let mut costs = Vec::new();
            for keys in [1000, MILLION] {
                let queue = Ours::open(&stores.empty(store)?).await?.over_keys(keys);
                let pushed = fill(&queue, MILLION, Duration::ZERO).await?;
                costs.push(1e6 / pushed + 1e6 / drain(&queue, MILLION as usize, 1).await?);
            }
            let left = stores.left_behind(store)?;
            println!("| {store:?} | {:.1} | {:.1} | {left} |", costs[0], costs[1]);
        }
    }
    Ok(())
}

async fn print_drain(stores: &mut Stores) -> Result<()> {
    async fn rate(queue: impl Subject) -> Result<f64> {
        fill(&queue, 100_000, Duration::ZERO).await?;
        drain(&queue, 100_000, 1).await
    }
    let mut rounds = Vec::new();
    for _ in 0..7 {
        let mut round = vec![rate(BullMq::open(&stores.empty(Store::Redis)?).await?).await?];
        for store in [Store::Redis, Store::Sqlite] {
            round.push(rate(Ours::open(&stores.empty(store)?).await?.over_keys(1000)).await?);
            round.push(rate(Ours::open(&stores.empty(store)?).await?).await?);
        }
        rounds.push(round);
    }
    let median = |at: usize| quantile(rounds.iter().map(|round| round[at]).collect(), 0.5);
    println!(
        "\n| Drain 100,000, jobs/s | 1,000 keys | No keys | BullMQ, no keys | Keys to BullMQ |"
    );
    println!("|---|---|---|---|---|");
    let [theirs, keyed, unkeyed] = [0, 1, 2].map(median);
    println!("| Redis | {keyed:.0} | {unkeyed:.0} | {theirs:.0} | {:.2} |", keyed / theirs);
    println!("| SQLite | {:.0} | {:.0} | | |", median(3), median(4));
    Ok(())
}

/// 50 merchants each get a callback every 100 ms for 10 s. They answer in 5 ms, but for the first
/// few, which hang until the timeout.
async fn lateness(queue: Queue<String>, hanging: u32, concurrency: usize) -> Result<f64> {
    const JOBS: u32 = 5000;
    let (start, (tell, mut told)) = (Instant::now(), mpsc::unbounded_channel());
    let handler = move |job: Job<String>| {
        let (tell, began) = (tell.clone(), start.elapsed());
        async move {
            if job.key().context("no key")?.parse::<u32>()? < hanging {
                pending::<()>().await;
            }
            tell.send((began.as_micros() as f64 - job.payload().parse::<f64>()?) / 1000.0)?;
            sleep(Duration::from_millis(5)).await;
            anyhow::Ok(())
        }
    };
    let policy: Policy = r#"fixed(delay = "1s"), max = 3, timeout = "3s""#.parse()?;
    let worker = queue.worker(policy, handler).concurrency(concurrency).grace(Duration::ZERO);
    let mut late = Vec::new();
    let all_began = async {
        while late.len() < (JOBS / 50 * (50 - hanging)) as usize {
            late.extend(told.recv().await);
        }
    };
    let pushing = async {
        let (mut ticks, delay) = (interval(Duration::from_millis(2)), Duration::from_millis(50));
        for job in 0..JOBS {
            ticks.tick().await;
            let due = payload((start.elapsed() + delay).as_micros());
            queue.push_job(NewJob::new(due).key((job % 50).to_string()).delay(delay)).await?;
        }
        Ok(())
    };
    tokio::try_join!(worker.run(all_began), pushing)?;
    Ok(quantile(late, 0.99))
}

/// Two workers have 300 callbacks for a merchant that is down for 12 s. Returns the requests that
/// it got in that time, and how long after it the last was delivered.
async fn dead_merchant(queue: Queue<String>) -> Result<(usize, Duration)> {
    queue.push_many((0..300).map(|n| NewJob::new(payload(n)).key("down"))).await?;
    let back = Instant::now() + Duration::from_secs(12);
    let (refused, delivered) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
    let policy: Policy = r#"fixed(delay = "1s"), max = 3, deadline = "1h", breaker"#.parse()?;
    let worker = || {
        let (refused, delivered) = (refused.clone(), delivered.clone());
        let handler = move |_| {
            let (refused, delivered) = (refused.clone(), delivered.clone());
            async move {
                sleep(Duration::from_millis(5)).await;
                if Instant::now() < back {
                    refused.fetch_add(1, Relaxed);
                    return Err("connection refused");
                }
                delivered.lock().unwrap().push(Instant::now());
                Ok(())
            }
        };
        queue.worker(policy.clone(), handler).concurrency(32).until_empty().run(pending::<()>())
    };
    tokio::try_join!(worker(), worker())?;
    let delivered = delivered.lock().unwrap();
    ensure!(delivered.len() == 300, "only {} were delivered", delivered.len());
    Ok((refused.load(Relaxed), delivered[299] - back))
}

/// How soon another key's job starts: in an empty queue, and then beside a key with a million due
/// jobs, which take 20 ms each, are paused, or have opened their breaker.
async fn beside_a_backlog(queue: Queue<String>) -> Result<[f64; 4]> {
    let empty = push_to_start(&queue, Ok(())).await?;
    for _ in 0..MILLION / 1000 {
        queue.push_many((0..1000).map(|n| NewJob::new(payload(n)).key("big"))).await?;
    }
    let due = push_to_start(&queue, Ok(())).await?;
    queue.pause_key("big").await?;
    let paused = push_to_start(&queue, Ok(())).await?;
    queue.resume_key("big").await?;
    Ok([empty, due, paused, push_to_start(&queue, Err("down")).await?])
}

async fn push_to_start(queue: &Queue<String>, big: Result<(), &'static str>) -> Result<f64> {
    let (tell, mut told) = mpsc::unbounded_channel();
    let handler = move |job: Job<String>| {
        let is_big = job.key() == Some("big");
        if !is_big {
            let _ = tell.send(Instant::now());
        }
        async move {
            if is_big {
                sleep(Duration::from_millis(20)).await;
                return big;
            }
            Ok(())
        }
    };
    let policy: Policy = r#"fixed(delay = "1s"), deadline = "1h", breaker"#.parse()?;
    let mut times = Vec::new();
    let pushing = async {
        // Time enough for a breaker to open.
        sleep(Duration::from_millis(500)).await;
        for job in 0..200 {
            sleep(Duration::from_millis(7)).await;
            let pushed = Instant::now();
            queue.push_job(NewJob::new(payload(job)).key("other")).await?;
            times.push((told.recv().await.context("no worker")? - pushed).as_secs_f64() * 1000.0);
        }
        anyhow::Ok(())
    };
    queue.worker(policy, handler).concurrency(32).run(pushing).await?;
    ensure!(times.len() == 200, "a push failed");
    Ok(quantile(times, 0.5))
}
