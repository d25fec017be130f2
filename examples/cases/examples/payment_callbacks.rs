//! Payment callbacks go through the queue: first to a merchant that fails 40% of requests, and then
//! to fifty, of which three hang and one is down.
//!
//! `cargo run --example payment_callbacks` uses SQLite, or Redis if `REDIS_URL` is set. With
//! `BACKOFF_ENV=production` the waits start at two seconds.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use backoff_config::Loader;
use backoff_examples::{POLICY_FILE, client, environment, serve};
use backoff_http::HttpError;
use backoff_queue::{Job, NewJob, Queue};
use reqwest::Client;
use tokio::signal::ctrl_c;
use tokio::time::sleep;

const PAYMENTS: u32 = 2000;
static NOTIFIED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

#[derive(serde::Serialize, serde::Deserialize)]
struct Callback {
    url: String,
}

async fn deliver(client: &Client, callback: &Callback) -> Result<(), HttpError> {
    let request = client.post(&callback.url).timeout(Duration::from_secs(10));
    HttpError::send(request).await.map(drop)
}

/// Works until each callback is delivered or is a dead letter.
async fn work(
    queue: &Queue<Callback>,
    policy: &str,
    client: &Client,
) -> Result<(), backoff_queue::Error> {
    let client = client.clone();
    let handler = move |job: Job<Callback>| {
        let client = client.clone();
        async move { deliver(&client, job.payload()).await }
    };
    queue
        .worker(policy, handler)
        .concurrency(32)
        .rules(HttpError::rules())
        .until_empty()
        .run(ctrl_c())
        .await
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let _watcher = Loader::new(POLICY_FILE).environment(environment()).watch()?;
    let folder = tempfile::tempdir()?;
    let sqlite = format!("sqlite://{}/jobs.db", folder.path().display());
    let queue =
        Queue::open(&std::env::var("REDIS_URL").unwrap_or(sqlite), "demo-callbacks").await?;
    one_flaky_merchant(&queue, &client()?).await?;
    fifty_merchants(&queue, &client()?).await
}

async fn one_flaky_merchant(queue: &Queue<Callback>, client: &Client) -> anyhow::Result<()> {
    let merchant = serve(Router::new().route("/{payment}", post(flaky_merchant))).await?;
    let callbacks =
        || (0..PAYMENTS).map(|payment| Callback { url: format!("{merchant}/{payment}") });

    for callback in callbacks() {
        let _ = deliver(client, &callback).await;
    }
    let without_retries = report("without retries");
    NOTIFIED.lock().unwrap().clear();

    queue.push_many(callbacks().map(NewJob::new)).await?;
    work(queue, "callbacks", client).await?;
    let with_retries = report("with retries");
    ensure!((55.0..65.0).contains(&without_retries) && with_retries > 95.0, "the rates are wrong");

    for _ in 0..10 {
        let redriven = queue.redrive_all().await?;
        work(queue, "callbacks", client).await?;
        if report(&format!("after redriving {redriven} dead letters")) == 100.0 {
            return Ok(());
        }
    }
    anyhow::bail!("some callbacks were never delivered")
}

/// The same callback may arrive twice, and then counts once.
async fn flaky_merchant(Path(payment): Path<u32>) -> StatusCode {
    if fastrand::f64() < 0.4 {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    NOTIFIED.lock().unwrap().insert(payment);
    StatusCode::OK
}

/// Prints and returns the percentage of payments that the merchant knows of.
fn report(stage: &str) -> f64 {
    let percent = 100.0 * NOTIFIED.lock().unwrap().len() as f64 / f64::from(PAYMENTS);
    println!("{percent:5.1}% delivered {stage}");
    percent
}

/// Merchant 0 is down, and 1 to 3 hang, until this is set.
static MENDED: AtomicBool = AtomicBool::new(false);
static REFUSED: AtomicU32 = AtomicU32::new(0);

/// Each merchant is a key, so one that hangs holds only four of the worker's 32 places. The policy
/// has a breaker, so the callbacks of the one that is down wait in the queue, and spend no attempts.
async fn fifty_merchants(queue: &Queue<Callback>, client: &Client) -> anyhow::Result<()> {
    let address = serve(Router::new().route("/{merchant}/{payment}", post(one_of_fifty))).await?;
    NOTIFIED.lock().unwrap().clear();
    // The one that is down has the first 300 payments, and the others 20 each.
    let merchants = (1..50).flat_map(|merchant| [merchant; 20]);
    let callbacks = (0..).zip([0; 300].into_iter().chain(merchants)).map(|(payment, merchant)| {
        let url = format!("{address}/{merchant}/{payment}");
        NewJob::new(Callback { url }).key(format!("merchant-{merchant}"))
    });
    let payments = queue.push_many(callbacks).await?.len();

    let (start, notified) = (Instant::now(), || NOTIFIED.lock().unwrap().len());
    let outage = async {
        while notified() < 46 * 20 {
            ensure!(start.elapsed().as_secs() < 60, "the healthy merchants were held up");
            sleep(Duration::from_millis(10)).await;
        }
        println!("\nthe 46 healthy merchants had every callback after {:.1?}", start.elapsed());
        sleep(Duration::from_secs(4)).await;
        MENDED.store(true, SeqCst);
        Ok(Instant::now())
    };
    let working = async { anyhow::Ok(work(queue, "merchants", client).await?) };
    let (mended, ()) = tokio::try_join!(outage, working)?;

    let (refused, dead) = (REFUSED.load(SeqCst), queue.stats().await?.dead());
    println!("the one that was down for {:.1?} got {refused} requests for its 300", mended - start);
    println!(
        "{} of {payments} delivered {:.1?} after that, and {dead} dead",
        notified(),
        mended.elapsed()
    );
    ensure!(notified() == payments && refused < 100, "the outage was not spared");
    Ok(())
}

async fn one_of_fifty(Path((merchant, payment)): Path<(u32, u32)>) -> StatusCode {
    match merchant {
        _ if MENDED.load(SeqCst) => {}
        0 => {
            REFUSED.fetch_add(1, SeqCst);
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        1..=3 => std::future::pending().await,
        _ => {}
    }
    NOTIFIED.lock().unwrap().insert(payment);
    StatusCode::OK
}
