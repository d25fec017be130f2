//! Three services in a row over a dead fourth, each with `max = 3`. One header stops the retries
//! from multiplying, and another ends them when the first caller has stopped waiting.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::{Router, http::StatusCode, routing::get};
use backoff_core::{Caller, Policies};
use backoff_examples::serve;
use backoff_http::{CallerLayer, RetryMiddleware};
use reqwest_middleware::ClientWithMiddleware;

const POLICY: &str = r#"fixed(delay = "30ms"), max = 3"#;

static REQUESTS: AtomicU32 = AtomicU32::new(0);

fn retrying_client(policy: &str) -> Result<ClientWithMiddleware> {
    Ok(RetryMiddleware::new(policy).tell_server().client(reqwest::Client::builder().no_proxy())?)
}

/// Starts a service that asks the one at `next`, and passes its status on.
async fn service(next: String) -> Result<String> {
    let client = retrying_client("service")?;
    let handler = move || async move {
        client.get(next).send().await.map_or(StatusCode::BAD_GATEWAY, |response| response.status())
    };
    Ok(serve(Router::new().route("/", get(handler)).layer(CallerLayer::new())).await?)
}

/// Sends one request down the chain, and gives the number that reach its end.
async fn ask(url: &str, label: &str, policy: &str, caller: Caller) -> Result<u32> {
    let mut policies = Policies::new();
    policies.insert("service", policy.parse()?);
    policies.insert("user", "max = 0".parse()?);
    policies.install()?;

    let began = Instant::now();
    let status = caller.run_async(retrying_client("user")?.get(url).send()).await?.status();
    let requests = REQUESTS.swap(0, Relaxed);
    println!(
        "{label:28} {requests:2} requests reach the dead one; {status} after {:.0?}",
        began.elapsed()
    );
    Ok(requests)
}

#[tokio::main]
async fn main() -> Result<()> {
    let dead = async || {
        REQUESTS.fetch_add(1, Relaxed);
        StatusCode::SERVICE_UNAVAILABLE
    };
    let mut url = serve(Router::new().route("/", get(dead))).await?;
    for _ in 0..3 {
        url = service(url).await?;
    }

    let usual = ask(&url, "as usual", POLICY, Caller::new()).await?;
    let forbidding = format!("{POLICY}, inner_retries = false");
    let fewer = ask(&url, "inner_retries = false", &forbidding, Caller::new()).await?;
    let hurried = Caller::new().deadline(Duration::from_millis(200));
    let hurried = ask(&url, "a caller that waits 200 ms", POLICY, hurried).await?;

    ensure!((usual, fewer) == (64, 10), "the wrong number of requests");
    ensure!(hurried <= 8, "the work went on past the caller's deadline");
    Ok(())
}
