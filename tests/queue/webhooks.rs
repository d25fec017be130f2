//! A worker under the rules of `backoff-http`.

use std::net::SocketAddr;
use std::time::SystemTime;

use anyhow::Context;
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use backoff_http::HttpError;
use backoff_queue::{Job, Reason};

use crate::harness::*;
use crate::site::Site;

/// The job's key is the status of its reply.
async fn send(address: SocketAddr, job: Job<String>) -> anyhow::Result<()> {
    let status: u16 = job.key().unwrap().parse()?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    HttpError::send(client.post(format!("http://{address}/{status}"))).await.context("sending")?;
    Ok(())
}

async fn serve() -> SocketAddr {
    let reply =
        async |Path(status)| (StatusCode::from_u16(status).unwrap(), [("retry-after", "1800")]);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(
        axum::serve(listener, Router::new().route("/{status}", post(reply))).into_future(),
    );
    address
}

#[tokio::test]
async fn one_option_sets_all_four_rules_and_sees_through_anyhow() {
    let (site, address) = (Site::sqlite(), serve().await);
    let (queue, keys) = (site.open().await, ["410", "429", "500", "no status"]);
    queue.push_many(keys.map(|key| job(key).key(key))).await.unwrap();
    let text = r#"fixed(delay = "1h"), max_retry_after = "1h", deadline = "1d", breaker(after = 1), throttle"#;
    let attempts = Notes::new();
    let note = attempts.writer();
    let worker = queue.worker(policy(text), move |job: Job<String>| {
        note(());
        send(address, job)
    });
    worker.rules(HttpError::rules()).run(attempts.reach(keys.len())).await.unwrap();

    assert_eq!(counts(&queue).await, (3, 0, 1));
    let text = "sending: HTTP 410 Gone".to_owned();
    assert_eq!(fate(&queue, "410").await, (Reason::NotRetryable, 1, text));
    for (key, is_down, is_paused) in
        [("429", false, true), ("500", true, false), ("no status", true, false)]
    {
        let stats = queue.key_stats(key).await.unwrap();
        let pause = stats.learned_limit().map(|limit| limit.paused_until());
        assert_eq!(stats.open_breaker().is_some(), is_down, "{key}");
        assert_eq!(
            pause.map(|until| until > Some(SystemTime::now() + HOUR / 3)),
            is_paused.then_some(true),
            "{key}"
        );
    }
}
