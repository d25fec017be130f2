//! Real requests to a flaky server: first under an inline policy, then under a named one from
//! `backoff.toml`, which is swapped while the program runs.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::ensure;
use axum::{Router, http::StatusCode, routing::get};
use backoff_config::Loader;
use backoff_core::{GiveUpEvent, RetryEvent};
use backoff_examples::{POLICY_FILE, client, serve};
use backoff_macros::retry;
use reqwest::{Client, Error};

#[retry(linear(base = "50ms"), max = 5, jitter, on_retry = print_retry)]
async fn fetch_inline(client: &Client, url: &str) -> Result<String, Error> {
    client.get(url).send().await?.error_for_status()?.text().await
}

#[retry(policy = "api", on_retry = print_retry, on_give_up = print_give_up)]
async fn fetch_named(client: &Client, url: &str) -> Result<String, Error> {
    client.get(url).send().await?.error_for_status()?.text().await
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (client, url) = (client()?, serve(Router::new().route("/", get(flaky))).await?);

    println!(r#"Inline: linear(base = "50ms"), max = 5, jitter"#);
    println!("  {}", fetch_inline(&client, &url).await?);

    let watcher = Loader::new(POLICY_FILE).environment("development").watch()?;
    print_policy("development");
    println!("  {}", fetch_named(&client, &url).await?);

    watcher.set_environment("production")?;
    print_policy("production");
    println!("  {}", fetch_named(&client, &url).await?);

    watcher.set_environment("incident")?;
    print_policy("incident");
    ensure!(fetch_named(&client, &url).await.is_err(), "a policy on hold must not retry");
    Ok(())
}

/// Answers one request in four.
async fn flaky() -> Result<&'static str, StatusCode> {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    match REQUESTS.fetch_add(1, Ordering::Relaxed) % 4 {
        3 => Ok("attempt 4: 200 OK"),
        _ => Err(StatusCode::SERVICE_UNAVAILABLE),
    }
}

fn print_policy(environment: &str) {
    if let Some(policy) = backoff_core::installed("api") {
        println!("\nNamed \"api\", in {environment}: {policy}");
    }
}

fn print_retry(error: &Error, event: &RetryEvent<'_>) {
    println!("  attempt {}: {}, waiting {:.0?}", event.attempt(), status(error), event.wait());
}

fn print_give_up(error: &Error, event: &GiveUpEvent<'_>) {
    println!("  attempt {}: {}, giving up ({})", event.attempt(), status(error), event.reason());
}

fn status(error: &Error) -> String {
    error.status().map_or_else(|| error.to_string(), |status| status.to_string())
}
