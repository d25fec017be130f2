//! Payment callbacks go through the queue to a merchant that fails 40% of requests.
//!
//! `cargo run --example payment_callbacks` uses SQLite, or Redis if `REDIS_URL` is set. With
//! `BACKOFF_ENV=production` the waits start at two seconds.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::ensure;
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use backoff_config::Loader;
use backoff_examples::{POLICY_FILE, client, environment, serve};
use backoff_queue::{Job, NewJob, Queue};
use reqwest::Client;
use tokio::signal::ctrl_c;

const PAYMENTS: u32 = 2000;
static NOTIFIED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

#[derive(serde::Serialize, serde::Deserialize)]
struct Callback {
    url: String,
}

async fn deliver(client: &Client, callback: &Callback) -> reqwest::Result<()> {
    let request = client.post(&callback.url).timeout(Duration::from_secs(10));
    request.send().await?.error_for_status().map(drop)
}

/// Works until each callback is delivered or is a dead letter.
async fn work(queue: &Queue<Callback>, client: Client) -> Result<(), backoff_queue::Error> {
    let handler = move |job: Job<Callback>| {
        let client = client.clone();
        async move { deliver(&client, job.payload()).await }
    };
    queue
        .worker("callbacks", handler)
        .require_installed_policy()
        .when(|error| !error.status().is_some_and(|status| status.is_client_error()))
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
    let (client, merchant) =
        (client()?, serve(Router::new().route("/{payment}", post(merchant))).await?);
    let callbacks =
        || (0..PAYMENTS).map(|payment| Callback { url: format!("{merchant}/{payment}") });

    for callback in callbacks() {
        let _ = deliver(&client, &callback).await;
    }
    let without_retries = report("without retries");
    NOTIFIED.lock().unwrap().clear();

    queue.push_many(callbacks().map(NewJob::new)).await?;
    work(&queue, client.clone()).await?;
    let with_retries = report("with retries");
    ensure!((55.0..65.0).contains(&without_retries) && with_retries > 95.0, "the rates are wrong");

    for _ in 0..10 {
        let redriven = queue.redrive_all().await?;
        work(&queue, client.clone()).await?;
        if report(&format!("after redriving {redriven} dead letters")) == 100.0 {
            return Ok(());
        }
    }
    anyhow::bail!("some callbacks were never delivered")
}

/// The same callback may arrive twice, and then counts once.
async fn merchant(Path(payment): Path<u32>) -> StatusCode {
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
