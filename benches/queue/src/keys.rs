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
use crate::{ROUNDS, drain, fill, payload, quantile};

const MILLION: u32 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Store {
    Redis,
    Sqlite,
}

impl Store {
    pub const ALL: [Self; 2] = [Self::Redis, Self::Sqlite];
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
            let sql = "SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM keys)";
            return Ok(database.query_row(sql, [], |row| row.get::<_, u32>(0))? as usize);
        }
        let keys: Vec<String> = redis::cmd("KEYS").arg("*").query(&mut self.server)?;
        Ok(keys.iter().filter(|key| !key.ends_with(":format") && !key.contains(":receipt")).count())
    }
}

/// Prints the tables whose names are given, or else all.
pub async fn print(stores: &mut Stores, names: &[String]) -> Result<()> {
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if is_wanted("drain") {
        print_drain(stores).await?;
    }
    if is_wanted("few") {
        println!("\n| Drain 10,000, jobs/s | One at once | 16 |\n|---|---|---|");
        for store in Store::ALL {
            let mut rates = [Vec::new(), Vec::new()];
            for (at, concurrency) in [(0, 1), (1, 16)].repeat(ROUNDS) {
                rates[at].push(
                    rate(Ours::open(&stores.empty(store)?).await?.at_once(concurrency), 10_000)
                        .await?,
                );
            }
            let [one, sixteen] = rates.map(|rates| quantile(rates, 0.5));
            println!("| {store:?} | {one:.0} | {sixteen:.0} |");
        }
    }
    if is_wanted("hanging") {
        println!("\n| p99 lateness of the others, ms | Healthy | Hanging |\n|---|---|---|");
        for store in Store::ALL {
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
        for store in Store::ALL {
            let (requests, after) = dead_merchant(stores.queue(store).await?).await?;
            println!("| {store:?} | {requests} | {:.2} |", after.as_secs_f64());
        }
    }
    if is_wanted("backlog") {
        println!(
            "\n| Push to start, median ms | Empty | A million due | Paused | Breaker open | Throttled | In one order |"
        );
        println!("|---|---|---|---|---|---|---|");
        for store in Store::ALL {
            let mut times = beside_a_backlog(stores.queue(store).await?).await?.to_vec();
            times.push(beside_a_sequence(stores.queue(store).await?).await?);
            println!(
                "| {store:?} | {} |",
                Vec::from_iter(times.iter().map(|it| format!("{it:.2}"))).join(" | ")
            );
        }
    }
    if is_wanted("million") {
        println!(
            "\n| A million jobs, µs to push and run one | 1,000 keys | A million | Left behind |"
        );
        println!("|---|---|---|---|");
        for store in Store::ALL {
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

async fn rate(queue: impl Subject, jobs: u32) -> Result<f64> {
    fill(&queue, jobs, Duration::ZERO).await?;
    drain(&queue, jobs as usize, 1).await
}

async fn print_drain(stores: &mut Stores) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let mut round =
            vec![rate(BullMq::open(&stores.empty(Store::Redis)?).await?, 100_000).await?];
        for store in Store::ALL {
            for shape in
                [|it| it, |it: Ours| it.over_keys(1000), |it: Ours| it.in_sequences(10_000)]
            {
                round.push(rate(shape(Ours::open(&stores.empty(store)?).await?), 100_000).await?);
            }
        }
        rounds.push(round);
    }
    let median = |at: usize| quantile(rounds.iter().map(|round| round[at]).collect(), 0.5);
    println!(
        "\n| Drain 100,000, jobs/s | No keys | 1,000 keys | 10,000 orders |\n|---|---|---|---|"
    );
    println!("| BullMQ | {:.0} | | |", median(0));
    for (store, first) in Store::ALL.into_iter().zip((1..).step_by(3)) {
        println!(
            "| {store:?} | {:.0} | {:.0} | {:.0} |",
            median(first),
            median(first + 1),
            median(first + 2)
        );
    }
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
/// jobs, which take 20 ms each, are paused, have opened their breaker, or have been told to slow down.
async fn beside_a_backlog(queue: Queue<String>) -> Result<[f64; 5]> {
    let empty = push_to_start(&queue, Ok(())).await?;
    for _ in 0..MILLION / 1000 {
        queue.push_many((0..1000).map(|n| NewJob::new(payload(n)).key("big"))).await?;
    }
    let due = push_to_start(&queue, Ok(())).await?;
    queue.pause_key("big").await?;
    let paused = push_to_start(&queue, Ok(())).await?;
    queue.resume_key("big").await?;
    let open = push_to_start(&queue, Err("down")).await?;
    Ok([empty, due, paused, open, push_to_start(&queue, Err("busy")).await?])
}

/// The same beside a million jobs of its own key, which are due, and are behind one that is not.
async fn beside_a_sequence(queue: Queue<String>) -> Result<f64> {
    let job = |n| NewJob::new(payload(n)).key("other").ordered_by("big");
    queue.push_job(job(0).delay(Duration::from_secs(3600))).await?;
    for _ in 0..MILLION / 1000 {
        queue.push_many((0..1000).map(job)).await?;
    }
    push_to_start(&queue, Ok(())).await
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
    let guard = if big == Err("busy") { "throttle" } else { "breaker" };
    let policy: Policy = format!(r#"fixed(delay = "1s"), deadline = "1h", {guard}"#).parse()?;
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
