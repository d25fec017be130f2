//! The headers that `backoff-http` reads from a response and from a request.
//!
//! Each line of an input is the value of the next of `NAMES`, round and round. An empty one is left out.

#![no_main]

use std::convert::Infallible;
use std::future::ready;
use std::time::{Duration, Instant};

use backoff_core::__private::http::forbids_retries;
use backoff_core::Caller;
use backoff_http::{CallerLayer, Outcome, rules};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use tower::{Layer, Service, service_fn};

const PUSHBACK: &str = "grpc-retry-pushback-ms";
const GRPC_TIMEOUT: &str = "grpc-timeout";
const ENVOY_TIMEOUT: &str = "x-envoy-expected-rq-timeout-ms";
const INNER_RETRIES: &str = "backoff-inner-retries";
const NAMES: [&str; 11] = [
    "retry-after",
    "retry-after-ms",
    PUSHBACK,
    "date",
    GRPC_TIMEOUT,
    ENVOY_TIMEOUT,
    INNER_RETRIES,
    "ratelimit",
    "ratelimit-policy",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut headers = HeaderMap::new();
    for (name, line) in NAMES.into_iter().cycle().zip(input.split(|&byte| byte == b'\n')) {
        if let Some(value) = HeaderValue::from_bytes(line).ok().filter(|it| !it.is_empty()) {
            headers.append(name, value);
        }
    }
    check_response(&headers);
    check_request(&headers);
});

fn check_response(headers: &HeaderMap) {
    let mut response = Response::new(());
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    *response.headers_mut() = headers.clone();
    let outcome = Outcome::from(&response);

    let pushback = headers.get(PUSHBACK).map(number);
    assert_eq!(rules::is_retryable(outcome), pushback != Some(None));

    const YEAR: f64 = 365.0 * 86_400.0;
    let millis = pushback.flatten().or_else(|| number(headers.get("retry-after-ms")?));
    let seconds = millis.map(|it| it / 1e3).or_else(|| number(headers.get("retry-after")?));
    let hint = rules::retry_after(outcome);
    assert!(hint.is_none_or(|hint| hint.as_secs_f64() <= YEAR));
    if let Some(seconds) = seconds.filter(|&seconds| seconds < YEAR) {
        assert_near(hint.unwrap(), seconds, Duration::ZERO);
    }
}

fn check_request(headers: &HeaderMap) {
    let (mut request, mut seen) = (Request::new(()), (None, false));
    *request.headers_mut() = headers.clone();
    let handler = service_fn(|_: Request<()>| {
        seen = (Caller::current().time_left(), forbids_retries());
        ready(Ok::<_, Infallible>(()))
    });
    let began = Instant::now();
    drop(CallerLayer::new().layer(handler).call(request));
    let (took, (time_left, is_forbidden)) = (began.elapsed(), seen);

    assert_eq!(is_forbidden, headers.get_all(INNER_RETRIES).iter().any(|it| it == "false"));
    assert!(Caller::current().time_left().is_none() && !forbids_retries(), "the caller leaked");

    let grpc = headers.get_all(GRPC_TIMEOUT).iter().filter_map(grpc_seconds);
    let envoy = headers.get_all(ENVOY_TIMEOUT).iter().filter_map(number).map(|it| it / 1e3);
    // Zero is no timeout to Envoy, and what is about a nanosecond may round either way.
    let envoy: Vec<_> = envoy.filter(|&seconds| seconds > 0.9e-9).collect();
    if envoy.iter().all(|&seconds| seconds > 1.1e-9) {
        match grpc.chain(envoy).reduce(f64::min) {
            Some(shortest) => assert_near(time_left.unwrap(), shortest, took),
            None => assert_eq!(time_left, None),
        }
    }
}

/// Digits, which may have a decimal point.
fn number(value: &HeaderValue) -> Option<f64> {
    let text = value.to_str().ok()?.trim();
    text.parse().ok().filter(|_| text.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

fn grpc_seconds(value: &HeaderValue) -> Option<f64> {
    let text = value.to_str().ok()?;
    let (digits, unit) = text.split_at(text.len() - 1);
    let unit = [1e-9, 1e-6, 1e-3, 1.0, 60.0, 3600.0]["numSMH".find(unit)?];
    let count: u32 = digits.parse().ok().filter(|_| digits.len() <= 8 && !digits.contains('+'))?;
    Some(f64::from(count) * unit)
}

/// A huge number need only stay huge.
fn assert_near(found: Duration, seconds: f64, slack: Duration) {
    let [found, seconds] = [found.as_secs_f64(), seconds].map(|it| it.min(1e15));
    let slack = slack.as_secs_f64() + 2e-9 + seconds * 1e-12;
    assert!((found - seconds).abs() <= slack, "{found} is not {seconds}");
}
