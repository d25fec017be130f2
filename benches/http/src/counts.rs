//! The instructions of one request, to a stand-in that answers 200 at once.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use backoff_http::{RetryLayer, RetryMiddleware};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::Full;
use reqwest_middleware::{ClientBuilder, Middleware, Next};
use tower::retry::Retry;
use tower::timeout::Timeout;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::peers::{TowerPolicy, reqwest_retry};
use crate::policy;

const REQUESTS: [&str; 3] = ["GET, no headers", "GET, 3 headers", "POST, 4 headers and a body"];
const STACKS: [&[&str]; 2] = [
    &[
        "reqwest",
        "reqwest-retry",
        "middleware plain",
        "middleware breaker",
        "middleware timeout",
        "middleware readme",
        "reqwest-retry timeout",
    ],
    &[
        "tower",
        "tower retry",
        "layer plain",
        "layer breaker",
        "tower retry and timeout",
        "layer timeout",
        "layer readme",
    ],
];

pub fn report() -> Result<()> {
    println!("| Instructions added | {} |\n|---|---|---|---|", REQUESTS.join(" | "));
    for stack in STACKS {
        let row = |client| {
            REQUESTS.iter().map(|request| instructions(client, request)).collect::<Result<Vec<_>>>()
        };
        let bare = row(stack[0])?;
        for client in &stack[1..] {
            let added =
                row(client)?.into_iter().zip(&bare).map(|(count, bare)| (count - bare).to_string());
            println!("| {client} | {} |", added.collect::<Vec<_>>().join(" | "));
        }
    }
    Ok(())
}

/// The difference between a long and a short run, which leaves out the program's start.
fn instructions(client: &str, request: &str) -> Result<i64> {
    let count = |calls| -> Result<i64> {
        let mut callgrind = Command::new("valgrind");
        callgrind
            .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
            .arg(std::env::current_exe()?);
        let log = callgrind
            .args(["run", client, request, calls])
            .output()
            .context("cannot run valgrind")?
            .stderr;
        let log = String::from_utf8(log)?;
        let (_, rest) = log.split_once("Collected :").context("callgrind gave no count")?;
        Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
    };
    Ok((count("3000")? - count("1000")?) / 2000)
}

pub fn run(client: &str, request: &str, calls: u32) -> Result<()> {
    let kind = REQUESTS.iter().position(|name| *name == request).context("no such request")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (reqwest, retry) = (ClientBuilder::new(reqwest::Client::new()), TowerPolicy::default());
    runtime.block_on(async {
        match client.split_once(' ').unwrap_or((client, "")) {
            ("reqwest", _) => through_reqwest(reqwest, kind, calls).await,
            ("reqwest-retry", "") => {
                through_reqwest(reqwest.with(reqwest_retry()), kind, calls).await
            }
            ("reqwest-retry", _) => {
                let timed = reqwest.with(reqwest_retry());
                through_reqwest_to(Answer(Some(Duration::from_secs(5))), timed, kind, calls).await
            }
            ("middleware", name) => {
                through_reqwest(reqwest.with(RetryMiddleware::new(policy(name))), kind, calls).await
            }
            ("tower", "") => through_tower(service_fn(answer), kind, calls).await,
            ("tower", "retry") => {
                through_tower(Retry::new(retry, service_fn(answer)), kind, calls).await
            }
            ("tower", _) => {
                let timed = Timeout::new(service_fn(answer), Duration::from_secs(5));
                through_tower(Retry::new(retry, timed), kind, calls).await
            }
            ("layer", name) => {
                through_tower(RetryLayer::new(policy(name)).layer(service_fn(answer)), kind, calls)
                    .await
            }
            _ => bail!("no such client"),
        }
    })
}

/// Its URL, token and request id are made at run time, as an application's are.
fn request(kind: usize) -> Result<Request<Bytes>> {
    let mut head = Request::builder().uri(black_box("https://api.merchant.example/v1/orders/1234"));
    if kind > 0 {
        head = head.header(ACCEPT, HeaderValue::from_static("application/json"));
        head = head.header(AUTHORIZATION, black_box("Bearer 0123456789abcdef0123456789abcdef"));
        head = head.header("x-request-id", black_box("6f1c2a34-9b7e-4d10-8c55-0a1b2c3d4e5f"));
    }
    if kind > 1 {
        head = head
            .method(Method::POST)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    Ok(head.body(if kind > 1 { Bytes::from(vec![b' '; 200]) } else { Bytes::new() })?)
}

#[inline(never)]
fn answer<B>(request: Request<B>) -> Ready<Result<Response<()>, Infallible>> {
    drop(black_box(request));
    ready(Ok(black_box(Response::new(()))))
}

async fn through_tower<S>(mut service: S, kind: usize, calls: u32) -> Result<()>
where
    S: Service<Request<Full<Bytes>>, Response = Response<()>>,
{
    for _ in 0..calls {
        let ready = service.ready().await.ok().context("it is not ready")?;
        black_box(ready.call(request(kind)?.map(Full::new)).await.ok().context("it failed")?);
    }
    Ok(())
}

/// It stands in for reqwest, which boxes a `Sleep` and polls it if the request has a timeout. Only the
/// making is done here, since ours polls its own timer only for an answer that is not ready at once.
struct Answer(Option<Duration>);

#[async_trait::async_trait]
impl Middleware for Answer {
    async fn handle(
        &self,
        request: reqwest::Request,
        _: &mut http::Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        drop(black_box((request, self.0.map(tokio::time::sleep).map(Box::pin))));
        Ok(Response::new("").into())
    }
}

async fn through_reqwest(builder: ClientBuilder, kind: usize, calls: u32) -> Result<()> {
    through_reqwest_to(Answer(None), builder, kind, calls).await
}

async fn through_reqwest_to(
    answer: Answer,
    builder: ClientBuilder,
    kind: usize,
    calls: u32,
) -> Result<()> {
    let client = builder.with(answer).build();
    for _ in 0..calls {
        let mut request = reqwest::Request::try_from(request(kind)?)?;
        request.body_mut().take_if(|_| kind < 2);
        black_box(client.execute(request).await?);
    }
    Ok(())
}
