//! An HTTP client that honours `Retry-After`, and retries only what is safe to retry.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use axum::response::{IntoResponse, Response};
use axum::{Router, extract::Path, routing::any};
use backoff_core::parse_retry_after;
use backoff_examples::{client, serve};
use backoff_macros::retry;
use reqwest::{Client, Method, StatusCode, header::RETRY_AFTER};

#[derive(Debug)]
enum Error {
    Transport(reqwest::Error),
    Status { status: StatusCode, retry_after: Option<Duration> },
}

impl Error {
    /// A request may be sent again if the server cannot have acted on it, or if acting on it
    /// twice does no harm.
    fn is_safe_to_retry(&self, method: &Method) -> bool {
        match self {
            Self::Transport(error) if error.is_connect() => true,
            Self::Transport(error) => method.is_idempotent() && !error.is_builder(),
            Self::Status { status, .. } => match status.as_u16() {
                429 => true,
                // A gateway may answer these after the server behind it has done the work.
                502..=504 => method.is_idempotent(),
                _ => false,
            },
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            Self::Transport(_) => None,
        }
    }
}

#[retry(
    exponential(base = "100ms"),
    jitter,
    max = 4,
    deadline = "10s",
    budget,
    when = |error| error.is_safe_to_retry(method),
    retry_after = Error::retry_after,
    on_retry = |error, event| println!("  {error:?}: waiting {:.0?}", event.wait()),
    on_give_up = |error, event| println!("  {error:?}: {}", event.reason()),
)]
async fn send(client: &Client, method: &Method, url: &str) -> Result<String, Error> {
    let response = client.request(method.clone(), url).send().await.map_err(Error::Transport)?;
    if !response.status().is_success() {
        let header = response.headers().get(RETRY_AFTER);
        let retry_after = header.and_then(|value| parse_retry_after(value, SystemTime::now()));
        return Err(Error::Status { status: response.status(), retry_after });
    }
    response.text().await.map_err(Error::Transport)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (client, url) = (client()?, serve(Router::new().route("/{case}", any(answer))).await?);

    // Each case, whether it should succeed, the requests that it should take, and its least time.
    for (method, case, succeeds, requests, at_least) in [
        (Method::GET, "unavailable", true, 3, Duration::ZERO),
        (Method::POST, "unavailable", false, 1, Duration::ZERO),
        (Method::POST, "throttled", true, 2, Duration::from_secs(1)),
        (Method::GET, "closed-for-an-hour", false, 1, Duration::ZERO),
        (Method::GET, "missing", false, 1, Duration::ZERO),
    ] {
        println!("{method} /{case}");
        REQUESTS.store(0, Relaxed);
        let start = Instant::now();
        let result = send(&client, &method, &format!("{url}/{case}")).await;
        println!(
            "  {} after {} request(s)",
            result.as_deref().unwrap_or("failed"),
            REQUESTS.load(Relaxed)
        );
        ensure!((result.is_ok(), REQUESTS.load(Relaxed)) == (succeeds, requests), "wrong outcome");
        ensure!(start.elapsed() >= at_least, "the server's hint was not honoured");
    }
    Ok(())
}

static REQUESTS: AtomicU32 = AtomicU32::new(0);

async fn answer(Path(case): Path<String>) -> Response {
    let later = |status: StatusCode, seconds| (status, [(RETRY_AFTER, seconds)]).into_response();
    match (case.as_str(), REQUESTS.fetch_add(1, Relaxed)) {
        ("unavailable", 0 | 1) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        ("throttled", 0) => later(StatusCode::TOO_MANY_REQUESTS, "1"),
        ("closed-for-an-hour", _) => later(StatusCode::SERVICE_UNAVAILABLE, "3600"),
        ("missing", _) => StatusCode::NOT_FOUND.into_response(),
        _ => "done".into_response(),
    }
}
