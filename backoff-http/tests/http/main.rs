//! Real clients and servers on loopback. Waits are skipped by a test scope, or are a millisecond long.

mod bodies;
mod breakers;
mod callers;
mod clients;
mod connections;
mod errors;
mod events;
mod grpc;
mod metrics;
mod names;
mod readiness;
mod redirects;
mod retries;
mod rules;
mod server;
mod throttles;

use std::time::Duration;

use backoff_core::Policy;

/// Three attempts.
const QUICK: &str = r#"fixed(delay = "1ms"), max = 2"#;

fn policy(text: &str) -> Policy {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Fails a test that would otherwise hang.
async fn in_time<F: IntoFuture>(future: F) -> F::Output {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it took too long")
}

async fn eventually(holds: impl Fn() -> bool) {
    in_time(async {
        while !holds() {
            tokio::time::sleep(ms(5)).await;
        }
    })
    .await;
}
