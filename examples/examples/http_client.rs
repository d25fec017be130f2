//! Plain reqwest under `#[retry]`, with the rules of `backoff-http`: it honours `Retry-After`, and
//! retries only what is safe to retry.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::response::{IntoResponse, Response};
use axum::{Router, extract::Path, routing::any};
use backoff_examples::{client, serve};
use backoff_http::{HttpError, rules};
use backoff_macros::retry;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, StatusCode};

#[retry(
    exponential(base = "100ms"),
    jitter,
    max = 4,
    deadline = "10s",
    budget,
    when = |error| {
        let is_safe = rules::is_repeatable(method, headers) || rules::was_never_sent(error.outcome());
        is_safe && error.is_retryable()
    },
    retry_after = HttpError::retry_after,
    on_retry = |error, event| println!("  {error}: waiting {:.0?}", event.wait()),
    on_give_up = |error, event| println!("  {error}: {}", event.reason()),
)]
async fn send(
    client: &Client,
    method: &Method,
    url: &str,
    headers: &HeaderMap,
) -> Result<String, HttpError> {
    let request = client.request(method.clone(), url).headers(headers.clone());
    Ok(HttpError::send(request).await?.text().await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // `was_never_sent` is proof only because this client follows no redirects.
    let client = client()?;
    let url = serve(Router::new().route("/{case}", any(answer))).await?;
    let none = &HeaderMap::new();
    let keyed = &HeaderMap::from_iter([("idempotency-key".parse()?, "order-7".parse()?)]);

    // Each case, whether it should succeed, the requests that it should take, and its least time.
    for (method, headers, case, succeeds, requests, at_least) in [
        (Method::GET, none, "unavailable", true, 3, Duration::ZERO),
        (Method::POST, none, "unavailable", false, 1, Duration::ZERO),
        (Method::POST, keyed, "throttled", true, 2, Duration::from_secs(1)),
        (Method::GET, none, "closed-for-an-hour", false, 1, Duration::ZERO),
        (Method::GET, none, "missing", false, 1, Duration::ZERO),
    ] {
        println!("{method} /{case} {headers:?}");
        REQUESTS.store(0, Relaxed);
        let start = Instant::now();
        let result = send(&client, &method, &format!("{url}/{case}"), headers).await;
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
