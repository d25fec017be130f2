//! Prints the queue's speed beside BullMQ's, as Markdown tables.
//!
//! Run it through `tests/with-servers redis`. It empties the Redis at `REDIS_URL`.
//! With the argument `keys` it prints the tables of `keys.rs`, or those that are named after it.
//! With `search` or `feed` it prints those of that file, and with `waking` or `faults` one of `processes.rs`.
//! `faults URL` tries another store.

mod feed;
mod keys;
mod processes;
mod search;
mod subjects;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use subjects::{BullMq, Ours, Subject};
use tokio::sync::Notify;

const ROUNDS: usize = 5;
const ROWS: [&str; 5] = [
    "bulk push, jobs/s",
    "drain 100,000 due jobs, jobs/s",
    "20,000 jobs that each fail once, jobs/s",
    "lateness at p99, ms",
    "Redis memory per waiting job, bytes",
];

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [first, url, ledger] = &arguments[..]
        && first == "child"
    {
        return processes::child(url, ledger).await;
    }
    if let [first, url] = &arguments[..]
        && first == "faults"
    {
        return processes::print_faults_at("That store", url.clone()).await;
    }
    let redis = std::env::var("REDIS_URL").context("run this through tests/with-servers redis")?;
    let mut server = redis::Client::open(&*redis)?.get_connection()?;
    let folder = tempfile::tempdir_in(".")?;
    if let [first, names @ ..] = &arguments[..] {
        let stores = &mut keys::Stores { redis, server, folder };
        return match &**first {
            "keys" => keys::print(stores, names).await,
            "feed" => feed::print(stores).await,
            "search" => search::print(stores).await,
            "waking" => processes::print_waking(stores).await,
            "faults" => processes::print_faults(stores).await,
            _ => bail!("the first argument is `keys`, `feed`, `search`, `waking` or `faults`"),
        };
    }
    let server = &mut server;
    let sqlite = |name: &str| format!("sqlite://{}/{name}.db", folder.path().display());

    // First, while the process's memory has never been larger.
    println!("| Jobs waiting | µs per job | Worker's memory, MB |\n|---|---|---|");
    for waiting in [100_000, 1_000_000] {
        for (store, url) in [("Redis", redis.clone()), ("SQLite", sqlite(&waiting.to_string()))] {
            redis::cmd("FLUSHALL").exec(server)?;
            let queue = Ours::open(&url).await?;
            fill(&queue, waiting - 100_000, Duration::ZERO).await?;
            let mut costs = Vec::new();
            for _ in 0..ROUNDS {
                fill(&queue, 100_000, Duration::ZERO).await?;
                costs.push(1e6 / drain(&queue, 100_000, 1).await?);
            }
            let cost = quantile(costs, 0.5);
            let memory = memory_stats::memory_stats().context("no memory figure")?.physical_mem;
            println!("| {store}, {waiting} | {cost:.1} | {:.1} |", memory as f64 / 1e6);
        }
    }

    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        rounds.push([
            measure::<Ours>(&redis, server).await?,
            measure::<BullMq>(&redis, server).await?,
            measure::<Ours>(&sqlite(&format!("round-{round}")), server).await?,
        ]);
    }
    println!(
        "\n| Median of {ROUNDS} | Ours, Redis | BullMQ | Ratio | Ours, SQLite |\n|---|---|---|---|---|"
    );
    for (row, name) in ROWS.iter().enumerate() {
        let [ours, theirs, sqlite] = [0, 1, 2]
            .map(|subject| quantile(rounds.iter().map(|it| it[subject][row]).collect(), 0.5));
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} | {sqlite:.1} |", ours / theirs);
    }

    let queue = Ours::open(&redis).await?;
    redis::cmd("CONFIG").arg("RESETSTAT").exec(server)?;
    queue.work(Arc::new(|_, _| true), tokio::time::sleep(Duration::from_secs(10))).await?;
    let calls = info(server, "commandstats", "cmdstat_evalsha:calls=")?;
    println!("\nAn idle worker makes {:.1} calls a second.", calls / 10.0);
    Ok(())
}

async fn measure<S: Subject>(url: &str, server: &mut redis::Connection) -> Result<[f64; 5]> {
    redis::cmd("FLUSHALL").exec(server)?;
    let queue = S::open(url).await?;
    let push = fill(&queue, 100_000, Duration::ZERO).await?;
    let drained = drain(&queue, 100_000, 1).await?;
    fill(&queue, 20_000, Duration::ZERO).await?;
    let retried = drain(&queue, 20_000, 2).await?;
    let late = lateness(&queue).await?;

    redis::cmd("FLUSHALL").exec(server)?;
    let before = info(server, "memory", "used_memory:")?;
    fill(&queue, 100_000, Duration::from_secs(3600)).await?;
    let memory = (info(server, "memory", "used_memory:")? - before) / 100_000.0;
    Ok([push, drained, retried, late, memory])
}

/// 100 bytes, as JSON.
fn payload(number: u128) -> String {
    format!("{number:098}")
}

/// Pushes a thousand at a time, and returns jobs a second.
async fn fill(queue: &impl Subject, jobs: u32, delay: Duration) -> Result<f64> {
    let start = Instant::now();
    for _ in 0..jobs / 1000 {
        queue.push((0..1000).map(payload).collect(), delay).await?;
    }
    Ok(f64::from(jobs) / start.elapsed().as_secs_f64())
}

/// Works until so many jobs have succeeded, each at attempt `succeeds_at`. Returns jobs a second.
async fn drain(queue: &impl Subject, jobs: usize, succeeds_at: u32) -> Result<f64> {
    let start = Instant::now();
    let end = work(queue, jobs, move |_, attempt| attempt >= succeeds_at).await?;
    Ok(jobs as f64 / (end - start).as_secs_f64())
}

/// Returns when the last of the jobs succeeded, which leaves out the worker's shutdown.
async fn work(
    queue: &impl Subject,
    jobs: usize,
    handler: impl Fn(&str, u32) -> bool + Send + Sync + 'static,
) -> Result<Instant> {
    let (succeeded, all) = (AtomicUsize::new(0), Arc::new(Notify::new()));
    let (tell, mut end) = (all.clone(), None);
    let counting = move |payload: &str, attempt| {
        let success = handler(payload, attempt);
        if success && succeeded.fetch_add(1, Relaxed) + 1 == jobs {
            tell.notify_one();
        }
        success
    };
    let enough = async {
        if tokio::time::timeout(Duration::from_secs(300), all.notified()).await.is_ok() {
            end = Some(Instant::now());
        }
    };
    queue.work(Arc::new(counting), enough).await?;
    end.context("the jobs did not finish")
}

/// A job is pushed every 10 ms, with a delay of 20 to 500 ms counted from before the push.
async fn lateness(queue: &impl Subject) -> Result<f64> {
    const JOBS: u64 = 500;
    let (start, late) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let seen = late.clone();
    let working = work(queue, JOBS as usize, move |due, _| {
        let micros = start.elapsed().as_micros() as f64 - due.parse().unwrap_or(f64::NAN);
        seen.lock().unwrap().push(micros / 1000.0);
        true
    });
    let pushing = async {
        for job in 0..JOBS {
            tokio::time::sleep(Duration::from_millis(10)).await;
            let delay = Duration::from_millis(20 + job * 7919 % 480);
            queue.push(vec![payload((start.elapsed() + delay).as_micros())], delay).await?;
        }
        Ok(())
    };
    tokio::try_join!(working, pushing)?;
    let late = late.lock().unwrap().clone();
    ensure!(late.iter().all(|late| late.is_finite()), "a payload was garbled");
    Ok(quantile(late, 0.99))
}

fn quantile(mut values: Vec<f64>, quantile: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * quantile) as usize]
}

/// The number that follows `prefix` in a section of `INFO`.
fn info(server: &mut redis::Connection, section: &str, prefix: &str) -> Result<f64> {
    let text: String = redis::cmd("INFO").arg(section).query(server)?;
    let rest = text.lines().find_map(|line| line.strip_prefix(prefix)).context("not in INFO")?;
    Ok(rest.split(',').next().unwrap_or_default().parse()?)
}
