//! Stops a real server under steady traffic and starts it again, with a breaker and without.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use axum::{Router, routing::get};
use backoff_core::Policy;
use backoff_examples::client;
use backoff_macros::retry;
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};

const RETRIES: &str = r#"exponential(base = "200ms"), max = 4, jitter"#;
const BREAKER: &str = r#"breaker(probe = "200ms", wait = "1m")"#;

const CALLS_A_SECOND: u32 = 100;
const CALLS: u32 = 12 * CALLS_A_SECOND;
const UP_FOR: Duration = Duration::from_secs(1);
const DOWN_FOR: Duration = Duration::from_secs(4);

struct Prices {
    client: reqwest::Client,
    url: String,
    policy: Policy,
    sent: Mutex<Vec<Instant>>,
}

impl Prices {
    #[retry(using = &self.policy)]
    async fn fetch(&self) -> anyhow::Result<String> {
        self.sent.lock().unwrap().push(Instant::now());
        Ok(self.client.get(&self.url).send().await?.error_for_status()?.text().await?)
    }
}

struct Figures {
    success_rate: f64,
    requests_a_call: f64,
    /// The requests of the busiest second, as a multiple of the steady load.
    peak_load: f64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{CALLS_A_SECOND} calls a second, to a server that is down for {DOWN_FOR:?}\n");
    let guarded = format!("{RETRIES}, {BREAKER}");
    let (without, with) = tokio::try_join!(outage(RETRIES), outage(&guarded))?;

    println!("Succeeded  Requests a call  Peak load  Policy");
    for (figures, policy) in [(&without, RETRIES), (&with, &guarded)] {
        let Figures { success_rate, requests_a_call, peak_load } = figures;
        let percent = 100.0 * success_rate;
        println!("{percent:>8.1}%  {requests_a_call:>15.2}  {peak_load:>8.1}x  {policy}");
    }
    ensure!(with.success_rate >= 0.995, "the breaker lost calls");
    ensure!(with.requests_a_call < 1.2, "the breaker did not spare the server");
    ensure!(without.requests_a_call > 1.5, "the server was not down");
    Ok(())
}

async fn outage(policy: &str) -> anyhow::Result<Figures> {
    let socket = bind(SocketAddr::from(([127, 0, 0, 1], 0)))?;
    let url = format!("http://{}", socket.local_addr()?);
    let server = tokio::spawn(serve_with_an_outage(socket));
    let prices = Arc::new(Prices {
        client: client()?,
        url,
        policy: policy.parse()?,
        sent: Mutex::default(),
    });

    let (mut calls, mut ticks) =
        (JoinSet::new(), interval(Duration::from_secs(1) / CALLS_A_SECOND));
    for _ in 0..CALLS {
        ticks.tick().await;
        let prices = Arc::clone(&prices);
        calls.spawn(async move { prices.fetch().await });
    }
    let successes = calls.join_all().await.into_iter().flatten().count();
    if server.is_finished() {
        server.await??;
    }

    let sent = prices.sent.lock().unwrap();
    let second_of = |time: &Instant| (*time - sent[0]).as_secs();
    let peak = sent.chunk_by(|a, b| second_of(a) == second_of(b)).map(<[_]>::len).max();
    Ok(Figures {
        success_rate: successes as f64 / f64::from(CALLS),
        requests_a_call: sent.len() as f64 / f64::from(CALLS),
        peak_load: peak.unwrap_or(0) as f64 / f64::from(CALLS_A_SECOND),
    })
}

async fn serve_with_an_outage(socket: TcpSocket) -> io::Result<()> {
    let (address, routes) = (socket.local_addr()?, Router::new().route("/", get(async || "9.99")));
    axum::serve(socket.listen(1024)?, routes.clone()).with_graceful_shutdown(sleep(UP_FOR)).await?;
    // A socket that does not listen refuses connections, and keeps the port for the restart.
    let socket = bind(address)?;
    sleep(DOWN_FOR).await;
    axum::serve(socket.listen(1024)?, routes).await
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
