//! The headers that `backoff-http` reads from a response and from a request.
//!
//! Each line of an input is the value of the next of `NAMES`, round and round. An empty one is left out.
//! The bytes after a `0xff` choose rate limits and a `Retry-After`, whose waits are known.

#![no_main]

use std::convert::Infallible;
use std::future::ready;
use std::time::{Duration, Instant, UNIX_EPOCH};

use backoff_core::__private::http::forbids_retries;
use backoff_core::Caller;
use backoff_fuzz::split;
use backoff_http::{CallerLayer, Outcome, rules};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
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
    let (input, choices) = split(input);
    check_limits(choices);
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
    let response = response(StatusCode::SERVICE_UNAVAILABLE, headers);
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

/// The wait is `Retry-After`, or else that for the last spent limit to be reset. Only those make a 403 a refusal.
fn check_limits(choices: &[u8]) {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: String| {
        headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
    };
    add("date", httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(NOW)));
    let (mut stated, mut reset) = (None, None);
    for (n, &[convention, left, high, low, form]) in
        choices.as_chunks().0.iter().take(6).enumerate()
    {
        let (left, seconds) = (left % 4, u64::from(u16::from_be_bytes([high, low])));
        let time = spell(seconds, form);
        match convention % 7 {
            0 => {
                add("retry-after", time);
                stated = stated.or(Some(seconds));
                continue;
            }
            1 => add("ratelimit", format!(r#""other";r=9;t=99999, "l{n}";r={left};t={seconds}"#)),
            2 => {
                add("ratelimit", format!(r#""l{n}"; r={left}"#));
                add("ratelimit-policy", format!(r#""other";q=9;w=99999, "l{n}";q=9;w={seconds}"#));
            }
            3 => add("ratelimit", format!("limit=9, remaining={left}, reset={seconds}")),
            4 => {
                add(&format!("x-ratelimit-remaining-l{n}"), left.to_string());
                add(&format!("x-ratelimit-reset-l{n}"), time);
            }
            5 => {
                add(&format!("x-rate-limit-l{n}-remaining"), format!("{left};w=99999"));
                add(&format!("x-rate-limit-l{n}-reset"), time);
            }
            _ => {
                add(&format!("x-ratelimit-l{n}-remaining"), format!("{left}.0, {left}.0"));
                add(&format!("x-ratelimit-l{n}-reset-after"), time);
            }
        }
        reset = reset.max((left == 0).then_some(seconds));
    }
    let wait = stated.or(reset).map(Duration::from_secs);
    let [busy, forbidden] =
        [StatusCode::TOO_MANY_REQUESTS, StatusCode::FORBIDDEN].map(|it| response(it, &headers));
    assert_eq!(rules::retry_after(Outcome::from(&busy)), wait, "{headers:?}");
    assert_eq!(rules::was_refused(Outcome::from(&forbidden)), wait.is_some(), "{headers:?}");
}

/// The server's clock, in seconds from 1970.
const NOW: u64 = 1_800_000_000;

/// A wait, in one of the forms that servers send.
fn spell(seconds: u64, form: u8) -> String {
    let end = UNIX_EPOCH + Duration::from_secs(NOW + seconds);
    let once = match form % 8 {
        0 => seconds.to_string(),
        1 => format!("{seconds}.000"),
        2 => format!("{}h{}m{}s", seconds / 3600, seconds / 60 % 60, seconds % 60),
        3 => format!("{}ms", seconds * 1000),
        4 => (NOW + seconds).to_string(),
        5 => ((NOW + seconds) * 1000).to_string(),
        6 => httpdate::fmt_http_date(end),
        _ => humantime::format_rfc3339(end).to_string(),
    };
    if form < 128 { once } else { format!("{once}, {once}") }
}

fn response(status: StatusCode, headers: &HeaderMap) -> Response<()> {
    let mut response = Response::new(());
    (*response.status_mut(), *response.headers_mut()) = (status, headers.clone());
    response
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
