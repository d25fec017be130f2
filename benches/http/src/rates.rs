//! Requests a second to a healthy server on loopback, with our retries and without.

use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use axum::{Router, routing::get};
use backoff_http::{RetryLayer, RetryMiddleware};
use bytes::Bytes;
use http::{Extensions, Request};
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use reqwest_middleware::{ClientBuilder, Next};
use tokio::{net::TcpListener, runtime::Builder};
use tower::{Layer, Service, ServiceExt, retry::Retry, timeout::Timeout};

use crate::peers::{TowerPolicy, reqwest_retry};

const ROUNDS: usize = 301;
const REQUESTS: u32 = 200;
const POLICIES: [&str; 3] = ["plain", "breaker", "all"];

pub fn report() -> Result<()> {
    let clients = Builder::new_current_thread().enable_all().build()?;
    let apart = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    // On a shared thread nothing ever sleeps, so no time of ours can hide in a wait.
    for (place, runtime) in [("on a thread of its own", &apart), ("on the same thread", &clients)] {
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}/", listener.local_addr()?);
        runtime.spawn(axum::serve(listener, Router::new().route("/", get("hello"))).into_future());

        println!("\n| Server {place} | Bare, requests a second | Share of that |\n|---|---|---|");
        clients.block_on(through_reqwest(&url))?;
        clients.block_on(through_hyper(&url))?;
    }
    Ok(())
}

async fn through_reqwest(url: &str) -> Result<()> {
    let bare = reqwest::Client::builder().no_proxy().build()?;
    let builder = || ClientBuilder::new(bare.clone());
    let others = [
        ("a middleware that does nothing".to_owned(), builder().with(pass_on).build()),
        ("reqwest-retry".to_owned(), builder().with(reqwest_retry()).build()),
    ];
    let ours = POLICIES.map(|policy| {
        (format!("middleware {policy}"), builder().with(RetryMiddleware::new(policy)).build())
    });
    for (name, client) in others.into_iter().chain(ours) {
        compare(
            &name,
            async || Ok(bare.get(url).bearer_auth("token").send().await?.bytes().await?),
            async || Ok(client.get(url).bearer_auth("token").send().await?.bytes().await?),
        )
        .await?;
    }
    Ok(())
}

fn pass_on<'a>(
    request: reqwest::Request,
    extensions: &'a mut Extensions,
    next: Next<'a>,
) -> Pin<Box<dyn Future<Output = reqwest_middleware::Result<reqwest::Response>> + Send + 'a>> {
    next.run(request, extensions)
}

async fn through_hyper(url: &str) -> Result<()> {
    let builder = Client::builder(TokioExecutor::new());
    let mut bare = builder.build_http();
    let mut bare = async || send(&mut bare, url).await;
    let mut peer = Retry::new(TowerPolicy::default(), builder.build_http());
    compare("tower retry", &mut bare, async || send(&mut peer, url).await).await?;
    let timed = Timeout::new(builder.build_http(), Duration::from_secs(5));
    let mut peer = Retry::new(TowerPolicy::default(), timed);
    compare("tower retry and timeout", &mut bare, async || send(&mut peer, url).await).await?;
    for policy in POLICIES {
        let mut ours = RetryLayer::new(policy).layer(builder.build_http());
        compare(&format!("layer {policy}"), &mut bare, async || send(&mut ours, url).await).await?;
    }
    Ok(())
}

async fn send<S, B>(client: &mut S, url: &str) -> Result<Bytes>
where
    S: Service<Request<Empty<Bytes>>, Response = http::Response<B>, Error: std::fmt::Display>,
    B: BodyExt<Error: std::fmt::Display>,
{
    let request = Request::get(url).header("authorization", "Bearer token").body(Empty::new())?;
    let response = client.oneshot(request).await.map_err(|error| anyhow!("{error}"))?;
    Ok(response.into_body().collect().await.map_err(|error| anyhow!("{error}"))?.to_bytes())
}

/// The two take short turns, so that a busy moment of the machine falls on both. It prints medians.
async fn compare(
    name: &str,
    mut bare: impl AsyncFnMut() -> Result<Bytes>,
    mut ours: impl AsyncFnMut() -> Result<Bytes>,
) -> Result<()> {
    let (mut rates, mut shares) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let bare = rate(&mut bare).await?;
        rates.push(bare);
        shares.push(rate(&mut ours).await? / bare);
    }
    let [rate, share] =
        [rates, shares].map(|mut all| *all.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!("| {name} | {rate:.0} | {:.1}% |", share * 100.0);
    Ok(())
}

async fn rate(send: &mut impl AsyncFnMut() -> Result<Bytes>) -> Result<f64> {
    let began = Instant::now();
    for _ in 0..REQUESTS {
        send().await?;
    }
    Ok(f64::from(REQUESTS) / began.elapsed().as_secs_f64())
}
