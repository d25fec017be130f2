//! Events say why a request was not retried, and hold none of its secrets.

use std::io;
use std::sync::{LazyLock, Mutex};

use backoff_http::{RetryLayer, RetryMiddleware};
use http::Request;
use tower::ServiceExt;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::clients::{Client, STACKS, Version, hyper, plain_reqwest, wrap};
use crate::policy;
use crate::server::{Act, Server};

const TWICE: &str = r#"fixed(delay = "1ms"), max = 1"#;

static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Log;

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().push(String::from_utf8_lossy(line).trim().into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The events of this test's thread while `future` ran.
async fn events_of(future: impl Future) -> Vec<String> {
    static SUBSCRIBER: LazyLock<()> = LazyLock::new(|| {
        let lines = tracing_subscriber::fmt::layer().with_ansi(false).without_time();
        let ours = Targets::new().with_target("backoff", tracing::Level::DEBUG);
        let lines = lines.with_thread_ids(true).with_target(false).with_writer(|| Log);
        tracing_subscriber::registry().with(lines).with(ours).init();
    });
    LazyLock::force(&SUBSCRIBER);
    let (before, thread) =
        (LOG.lock().unwrap().len(), format!(" {:0>2?}", std::thread::current().id()));
    future.await;
    let log = LOG.lock().unwrap();
    log[before..]
        .iter()
        .filter(|line| line.contains(&thread))
        .map(|line| line.replace(&thread, ""))
        .collect()
}

#[tokio::test]
async fn an_event_says_why_a_request_was_not_retried() {
    let client = Client::new(STACKS[0], policy(TWICE));
    let forbidding = Act::Header(503, "x-should-retry", "false".into());
    for (method, act, level, error, reason) in [
        ("POST", Act::Status(503), "WARN", "503 Service Unavailable", "unsafe_to_repeat"),
        ("GET", Act::Status(500), "DEBUG", "500 Internal Server Error", "not_retryable"),
        (
            "GET",
            forbidding,
            "DEBUG",
            "503 Service Unavailable, and the server says not to retry",
            "not_retryable",
        ),
    ] {
        let server = Server::new([act]);
        let events =
            events_of(client.send(Request::builder().method(method).uri(server.url()), "")).await;
        let whose =
            format!(r#"function="backoff_http::RetryMiddleware" key="{}""#, server.address());
        assert_eq!(
            events,
            [format!(
                r#"{level} giving up {whose} attempt=1 error="{method}: {error}" reason="{reason}""#
            )]
        );
    }

    let server = Server::of_statuses(&[503, 200]);
    let large = Request::put(server.url()).body(String::from("large")).unwrap();
    let events = events_of(
        hyper(Version::Http1, RetryLayer::new(policy(TWICE)).body_limit(1)).oneshot(large),
    )
    .await;
    assert!(
        matches!(&events[..], [event] if event.ends_with(r#"reason="body_not_kept""#)),
        "{events:?}"
    );
    assert_eq!(events_of(client.get(&server)).await, [""; 0]);
}

#[tokio::test]
async fn no_password_path_query_or_header_reaches_an_event() {
    let text =
        format!(r#"{TWICE}, timeout = "100ms", breaker(after = 1, probe = "1h", wait = "10ms")"#);
    let servers = [
        Server::refusing([]),
        Server::new([Act::Reset]),
        Server::new([Act::Hang]),
        Server::new([Act::Header(503, "retry-after", "secret".into())]),
        Server::new([Act::Header(503, "grpc-message", "secret".into())]),
    ];
    for (stack, server) in
        STACKS.into_iter().flat_map(|stack| servers.iter().map(move |server| (stack, server)))
    {
        let request = Request::get(format!("http://me:secret@{}/secret?secret", server.address()));
        let client = Client::new(stack, policy(&text));
        let events = events_of(client.send(request.header("authorization", "secret"), "")).await;
        assert!(events.len() == 3 && !events.concat().contains("secret"), "{events:#?}");
    }

    let server = Server::new([Act::Header(302, "location", "/secret".into())]);
    let client = wrap(plain_reqwest(Version::Http1), RetryMiddleware::new(policy(TWICE)));
    let events = events_of(client.get(server.url()).send()).await;
    assert!(events.len() == 1 && !events[0].contains("secret"), "{events:#?}");
}

#[tokio::test]
async fn a_key_that_repeats_a_credential_is_logged_as_a_hash() {
    type Rule = fn(&http::Uri, &http::HeaderMap) -> String;
    fn text(headers: &http::HeaderMap, name: &str) -> String {
        headers[name].to_str().unwrap().into()
    }
    let rules: [(Rule, &str); 5] = [
        (|_, headers| text(headers, "authorization"), "…"),
        (|uri, headers| format!("{} {}", uri.path(), &text(headers, "authorization")[7..]), "…"),
        (|_, headers| text(headers, "x-api-key"), "…"),
        (|uri, _| uri.query().unwrap().into(), "…"),
        (|uri, headers| format!("{}{}", text(headers, "tenant"), uri.path()), "acme/orders\""),
    ];
    for (rule, start) in rules {
        let (retry, server) = (RetryMiddleware::new(policy(TWICE)), Server::of_statuses(&[503]));
        let client = Client::reqwest(Version::Http1, retry.key_by(rule));
        let request = Request::get(server.url() + "orders?page=1&sig=secret-b")
            .header("authorization", format!("Bearer secret-{}", "a".repeat(200)))
            .header("x-api-key", "k1")
            .header("tenant", "acme");
        let events = events_of(client.send(request, "")).await;
        assert!(events.len() == 2 && events[0].contains(&format!("key=\"{start}")), "{events:?}");
    }
}

#[tokio::test]
async fn plain_reqwest_under_the_attribute_logs_no_query() {
    #[backoff_macros::retry(fixed(delay = "1ms"), max = 1)]
    async fn get(url: &str) -> reqwest::Result<reqwest::Response> {
        plain_reqwest(Version::Http1).build()?.get(url).send().await
    }
    let server = Server::refusing([]);
    let url = server.url() + "prices?api_key=secret";
    let call = async { assert!(get(&url).await.unwrap_err().to_string().contains("secret")) };
    let events = events_of(call).await.concat();
    assert!(events.contains("/prices)") && !events.contains("secret"), "{events}");
}
