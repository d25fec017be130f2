//! What it costs to look into a million jobs and to change them, and what that costs a worker.

use std::future::ready;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backoff_queue::{Change, Filter, Job, NewJob, Policy, Queue};

use crate::keys::{Store, Stores};
use crate::{payload, quantile};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub async fn print(stores: &mut Stores) -> Result<()> {
    for store in [Store::Redis, Store::Sqlite] {
        println!(
            "\n| {store:?}, a million jobs | s | Another job's start at p99, ms | Memory gained, MB |"
        );
        println!("|---|---|---|---|");
        let url = stores.empty(store)?;
        let queue = Queue::open(&url, "bench").await?;
        bury_a_million(&queue).await?;

        let all = async |change, filter, spread| {
            ensure!(queue.plan(change, filter).spread(spread).apply().await? == 1_000_000);
            Ok(())
        };
        measure(&url, "count the dead that match an error", async {
            ensure!(
                queue.plan(Change::Purge, Filter::new().error("503")).count().await? == 1_000_000
            );
            Ok(())
        })
        .await?;
        measure(&url, "count them by kind of error", async {
            ensure!(queue.errors(Filter::new()).search_all().await?[0].count() == 1_000_000);
            Ok(())
        })
        .await?;
        measure(
            &url,
            "redrive them, spread",
            all(Change::Redrive, Filter::new().error("503"), 99 * YEAR),
        )
        .await?;
        measure(&url, "stats", async { Ok(queue.stats().await.map(drop)?) }).await?;
        measure(&url, "the busiest keys", async { Ok(queue.keys(50).await.map(drop)?) }).await?;
        measure(&url, "a page of 50", async {
            Ok(queue.jobs(Filter::new()).next_batch(50).await.map(drop)?)
        })
        .await?;
    }
    Ok(())
}

async fn bury_a_million(queue: &Queue<String>) -> Result<()> {
    for key in 0..1000 {
        queue
            .push_many((0..1000).map(|number| NewJob::new(payload(number)).key(key.to_string())))
            .await?;
    }
    let worker = queue.worker("max = 0".parse::<Policy>()?, |_| ready(Err("the server said 503")));
    Ok(worker
        .concurrency(1000)
        .per_key(1000)
        .until_empty()
        .run(std::future::pending::<()>())
        .await?)
}

/// Prints a row for `work`. Meanwhile another queue of the store gets a job every 10 ms.
async fn measure(url: &str, name: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    let memory = || {
        memory_stats::memory_stats()
            .map(|stats| stats.physical_mem as u64)
            .context("no memory figure")
    };
    let (other, began) = (Queue::<Duration>::open(url, "other").await?, Instant::now());
    let (waits, before) = (Arc::new(Mutex::new(vec![0.0])), memory()?);
    let (noted, most) = (waits.clone(), AtomicU64::new(before));
    let worker = other.worker(Policy::default(), move |job: Job<Duration>| {
        noted.lock().unwrap().push((began.elapsed() - *job.payload()).as_secs_f64() * 1e3);
        ready(Ok::<_, String>(()))
    });
    let pushes = async {
        loop {
            other.push(&began.elapsed()).await?;
            most.fetch_max(memory()?, Relaxed);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let mut outcome = Ok(Duration::ZERO);
    let timed = async {
        outcome = tokio::select! {
            outcome = work => outcome.map(|()| began.elapsed()),
            failure = pushes => failure,
        }
    };
    worker.run(timed).await?;
    other.plan(Change::Cancel, Filter::new()).apply().await?;
    let (late, gained) =
        (quantile(waits.lock().unwrap().clone(), 0.99), most.into_inner() - before);
    println!("| {name} | {:.3} | {late:.1} | {:.1} |", outcome?.as_secs_f64(), gained as f64 / 1e6);
    Ok(())
}
