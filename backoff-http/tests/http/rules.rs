//! The rules as functions, on headers as servers really write them.

use std::io;
use std::time::Duration;

use backoff_http::{Outcome, rules};
use backoff_macros::retry;
use http::{HeaderValue, Response};
use proptest::prelude::*;
use tokio::io::AsyncWriteExt;

use crate::clients::{Client, Stack, Version, plain_reqwest, told};
use crate::server::{Act, Server};
use crate::{QUICK, in_time, ms, policy};

fn unavailable(headers: &[(&str, &str)]) -> Response<()> {
    let head =
        headers.iter().fold(Response::builder(), |head, &(name, value)| head.header(name, value));
    head.status(503).body(()).unwrap()
}

#[test]
fn the_most_precise_hint_that_can_be_read_applies() {
    const NOON: &str = "Sun, 06 Nov 1994 12:00:00 GMT";
    for (headers, hint) in [
        (&[][..], None),
        (
            &[("retry-after", "1"), ("retry-after-ms", "200.5")],
            Some(Duration::from_micros(200_500)),
        ),
        (&[("retry-after", "1"), ("retry-after-ms", "-5")], Some(ms(1000))),
        (&[("retry-after-ms", NOON)], None),
        (&[("retry-after-ms", "NaN")], None),
        (&[("retry-after", "9"), ("grpc-retry-pushback-ms", "0")], Some(ms(0))),
        (&[("date", NOON), ("retry-after", "Sun, 06 Nov 1994 12:00:30 GMT")], Some(ms(30_000))),
        (&[("date", "yesterday"), ("retry-after", NOON)], Some(ms(0))),
    ] {
        assert_eq!(rules::retry_after((&unavailable(headers)).into()), hint, "{headers:?}");
    }
}

#[test]
fn a_spent_rate_limit_gives_the_time_until_it_is_reset() {
    for (headers, seconds) in [
        ("x-ratelimit-remaining: 0 | x-ratelimit-reset: 1800000030", Some(30)),
        ("x-rate-limit-remaining: 0 | x-rate-limit-reset: 30", Some(30)),
        ("ratelimit-remaining: 0;w=60 | ratelimit-reset: 30", Some(30)),
        ("x-ratelimit-remaining: 0 | x-ratelimit-reset-after: 30", Some(30)),
        (
            "x-ratelimit-remaining-requests: 0 | x-ratelimit-reset-requests: 0m30s | \
             x-ratelimit-remaining-tokens: 900 | x-ratelimit-reset-tokens: 6m0s",
            Some(30),
        ),
        (
            "anthropic-ratelimit-requests-remaining: 0 | anthropic-ratelimit-requests-reset: 2027-01-15T08:00:05Z | \
             anthropic-ratelimit-tokens-remaining: 0 | anthropic-ratelimit-tokens-reset: 2027-01-15T08:00:30Z",
            Some(30),
        ),
        (r#"ratelimit: "day";r=9;t=900, "minute";r=0;t=30"#, Some(30)),
        (
            r#"ratelimit: "minute";r=0 | ratelimit-policy: "day";q=9;w=900, "minute";q=1;w=30"#,
            Some(30),
        ),
        ("ratelimit: limit=100, remaining=0, reset=30", Some(30)),
        ("x-ratelimit-remaining: 0 | x-ratelimit-reset: 30 | retry-after: 5", Some(5)),
        ("x-ratelimit-remaining: 4999 | x-ratelimit-reset: 1800000030", None),
        (r#"ratelimit-policy: "day";q=9;w=900"#, None),
    ] {
        let headers = headers.split(" | ").map(|line| line.split_once(": ").unwrap());
        let headers: Vec<_> = headers.chain([("date", "Fri, 15 Jan 2027 08:00:00 GMT")]).collect();
        let mut response = unavailable(&headers);
        *response.status_mut() = http::StatusCode::FORBIDDEN;
        let outcome = Outcome::from(&response);
        assert_eq!(rules::retry_after(outcome), seconds.map(Duration::from_secs), "{headers:?}");
        assert_eq!(rules::is_retryable(outcome), seconds.is_some(), "{headers:?}");
    }
}

#[test]
fn a_server_that_forbids_a_retry_is_still_down() {
    for header in [
        ("x-should-retry", "False"),
        ("grpc-retry-pushback-ms", "-1"),
        ("grpc-retry-pushback-ms", "x"),
    ] {
        let response = unavailable(&[header]);
        assert!(!rules::is_retryable((&response).into()) && rules::is_down((&response).into()));
    }
}

#[test]
fn a_bare_io_error_proves_nothing() {
    let refused = io::Error::other(io::Error::from(io::ErrorKind::ConnectionRefused));
    let (refused, missing) =
        (Outcome::from_error(&refused), io::Error::from(io::ErrorKind::NotFound));
    assert!(rules::is_retryable(refused) && !rules::was_never_sent(refused));
    assert!(!rules::is_retryable(Outcome::from_error(&missing)));
}

/// hyper gives this to a request that was waiting for a stream when the server sent GOAWAY.
#[test]
fn a_bare_http2_reason_is_a_broken_connection_and_proves_nothing() {
    for reason in [h2::Reason::NO_ERROR, h2::Reason::ENHANCE_YOUR_CALM, h2::Reason::REFUSED_STREAM]
    {
        let error = h2::Error::from(reason);
        let outcome = Outcome::from_error(&error);
        assert!(rules::is_retryable(outcome) && !rules::was_never_sent(outcome));
    }
}

#[tokio::test]
async fn a_reply_that_is_not_http_is_not_retried() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = http::Request::get(format!("http://{}/", listener.local_addr().unwrap()));
    let client = Client::new(Stack::Hyper(Version::Http1), policy(QUICK));
    let server = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.readable().await.unwrap();
        stream.write_all(b"SSH-2.0\r\n\r\n").await.unwrap();
        stream
    };
    let (reply, _stream) = tokio::join!(client.send(request, ""), server);
    assert_eq!(told(reply).await, "an error that is not the network's");
}

#[tokio::test]
async fn the_attribute_can_use_them_with_plain_reqwest() {
    #[retry(fixed(delay = "1ms"), max = 9, when = |error| rules::is_retryable(Outcome::from_error(error)))]
    async fn get(client: &reqwest::Client, url: &str) -> reqwest::Result<String> {
        client.get(url).send().await?.error_for_status()?.text().await
    }

    let server = Server::new([Act::Reset, Act::Status(503), Act::ResetMidway, Act::Status(404)]);
    server.client_has_the_head();
    let client = plain_reqwest(Version::Http1).build().unwrap();
    assert_eq!(in_time(get(&client, &server.url())).await.unwrap_err().status().unwrap(), 404);
    assert_eq!(server.count(), 4);
}

proptest! {
    #[test]
    fn no_header_is_a_panic_or_reaches_the_text(value in "[0-9.]{0,400}|[-+0-9. eE]{0,12}|[ -~\u{e9}]{0,40}") {
        let mut response = unavailable(&[]);
        for name in ["retry-after", "retry-after-ms", "date", "grpc-status", "ratelimit", "x-ratelimit-reset", "grpc-retry-pushback-ms"] {
            response.headers_mut().insert(name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
            let outcome = Outcome::from(&response);
            prop_assert!(rules::is_down(outcome));
            prop_assert!(rules::retry_after(outcome).is_none() || value.contains(char::is_numeric));
            prop_assert_eq!(outcome.to_string(), "503 Service Unavailable");
        }
    }
}
