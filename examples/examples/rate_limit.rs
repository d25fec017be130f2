//! Many tasks send POSTs to a server that answers as a hosted language-model API does: with `throttle`
//! in their policy, and without.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::post};
use backoff_examples::serve;
use backoff_http::{Policy, RetryMiddleware};
use tokio::task::JoinSet;

const TASKS: u32 = 200;
const CALLS: u32 = 2000;
/// In requests a second. The server saves up a second's worth.
const LIMIT: f64 = 50.0;
const RETRIES: &str = r#"exponential(base = "500ms"), max = 4, jitter, timeout = "5s""#;

struct Figures {
    succeeded: f64,
    requests_a_call: f64,
    against_least: f64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let least = (f64::from(CALLS) - LIMIT) / LIMIT;
    println!(
        "{TASKS} tasks make {CALLS} calls to an API that takes {LIMIT} a second, so they need {least} s."
    );
    let throttled = format!("{RETRIES}, throttle");
    let (without, with) = tokio::try_join!(batch(RETRIES, least), batch(&throttled, least))?;
    for (name, figures) in [("without throttle", &without), ("with throttle", &with)] {
        println!(
            "{name:>16}: {:5.1}% succeed, at {:.2} requests a call, in {:.2} times the least time",
            100.0 * figures.succeeded,
            figures.requests_a_call,
            figures.against_least,
        );
    }
    ensure!(with.succeeded >= 0.999, "the throttle lost calls");
    ensure!(
        with.requests_a_call < without.requests_a_call / 1.5,
        "the throttle saved few requests"
    );
    Ok(())
}

async fn batch(policy: &str, least: f64) -> anyhow::Result<Figures> {
    let api = Arc::new(Api { bucket: Mutex::new((LIMIT, Instant::now())), requests: 0.into() });
    let routes = Router::new().route("/v1/messages", post(answer)).with_state(Arc::clone(&api));
    let url = format!("{}/v1/messages", serve(routes).await?);
    let client = RetryMiddleware::new(policy.parse::<Policy>()?)
        .client(reqwest::Client::builder().no_proxy())?;

    let (began, taken, mut tasks) = (Instant::now(), Arc::new(AtomicU32::new(0)), JoinSet::new());
    for _ in 0..TASKS {
        let (client, url, taken) = (client.clone(), url.clone(), Arc::clone(&taken));
        tasks.spawn(async move {
            let mut succeeded = 0;
            while taken.fetch_add(1, Relaxed) < CALLS {
                let reply = client.post(&url).body(r#"{"prompt": "Hello"}"#).send().await;
                succeeded += u32::from(reply.is_ok_and(|reply| reply.status().is_success()));
            }
            succeeded
        });
    }
    let succeeded: u32 = tasks.join_all().await.into_iter().sum();
    Ok(Figures {
        succeeded: f64::from(succeeded) / f64::from(CALLS),
        requests_a_call: f64::from(api.requests.load(Relaxed)) / f64::from(CALLS),
        against_least: began.elapsed().as_secs_f64() / least,
    })
}

struct Api {
    /// Its tokens, and when they were counted.
    bucket: Mutex<(f64, Instant)>,
    requests: AtomicU32,
}

impl Api {
    /// Whether there was a token, and how many are left.
    fn take(&self) -> (bool, f64) {
        let (tokens, counted) = &mut *self.bucket.lock().expect("no holder panics");
        *tokens = (*tokens + counted.elapsed().as_secs_f64() * LIMIT).min(LIMIT);
        *counted = Instant::now();
        let is_taken = *tokens >= 1.0;
        *tokens -= f64::from(u8::from(is_taken));
        (is_taken, *tokens)
    }
}

async fn answer(State(api): State<Arc<Api>>) -> Response {
    let number = api.requests.fetch_add(1, Relaxed);
    let (is_taken, left) = api.take();
    let limits = [
        ("x-ratelimit-remaining-requests", left.floor().to_string()),
        ("x-ratelimit-reset-requests", format!("{:.0}ms", (LIMIT - left) / LIMIT * 1000.0)),
    ];
    if !is_taken {
        let error = r#"{"error": {"type": "rate_limit_error"}}"#;
        return (StatusCode::TOO_MANY_REQUESTS, limits, [("retry-after", "1")], error)
            .into_response();
    }
    tokio::time::sleep(Duration::from_millis(100 + u64::from(number) * 37 % 300)).await;
    (limits, r#"{"text": "Hello to you"}"#).into_response()
}
