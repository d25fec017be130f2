//! What is safe to send again, what is worth it, and what a server's answer asks for.
//!
//! The middleware and the layer follow these rules unless they are given others. A function under
//! `#[retry]` can use them with a plain client:
//!
//! ```
//! use backoff_http::{Outcome, rules};
//! use backoff_macros::retry;
//!
//! #[retry(policy = "prices", max = 3, when = |error| rules::is_retryable(Outcome::from_error(error)))]
//! async fn prices(client: &reqwest::Client, url: &str) -> reqwest::Result<String> {
//!     client.get(url).send().await?.error_for_status()?.text().await
//! }
//! ```
//!
//! `error_for_status` loses the headers. To honour a [`retry_after`], keep the response in your error.

use std::time::{Duration, SystemTime};

use backoff_core::parse_retry_after;
use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, Method};

use crate::Outcome;
use crate::fault::Fault;

const UNAVAILABLE: u8 = 14;
const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// Whether a request does no harm if it arrives twice: its method is idempotent (RFC 9110, 9.2.2),
/// or it has an `Idempotency-Key`.
///
/// Any other may be sent again only if it [`was_never_sent`]. Not even a 503 promises that nothing was done.
pub fn is_repeatable(method: &Method, headers: &HeaderMap) -> bool {
    let has_text = |key: &http::HeaderValue| !key.as_bytes().trim_ascii().is_empty();
    method.is_idempotent() || headers.get("idempotency-key").is_some_and(has_text)
}

/// Whether the error proves that no server began on the request: no connection was made, or an
/// HTTP/2 server declined the stream.
///
/// **That is no proof if the client follows redirects,** as reqwest does by default. The connection
/// that failed may be to the second server, after the first has done the work.
pub fn was_never_sent(outcome: Outcome<'_>) -> bool {
    matches!(outcome.fault(), Some(Fault::Connect | Fault::Declined))
}

/// Whether another attempt could help: after a connection error, a reset or a timeout, after 408, 429,
/// 502, 503 or 504, and after gRPC's `UNAVAILABLE`.
///
/// A server forbids it with `x-should-retry: false`, or with a `grpc-retry-pushback-ms` that is negative
/// or no number.
pub fn is_retryable(outcome: Outcome<'_>) -> bool {
    let is_busy = outcome.status().is_some_and(|status| matches!(status.as_u16(), 408 | 429));
    (is_busy || is_down(outcome)) && !forbids_retry(outcome)
}

/// Whether a breaker should take the server to be down: after a connection error, a reset or a
/// timeout, after 502, 503 or 504, and after gRPC's `UNAVAILABLE`.
pub fn is_down(outcome: Outcome<'_>) -> bool {
    outcome.status().is_some_and(|status| matches!(status.as_u16(), 502..=504))
        || outcome.grpc_status() == Some(UNAVAILABLE)
        || outcome.fault().is_some_and(|fault| fault != Fault::Other)
}

/// How long the server asks us to stay away: the first of `grpc-retry-pushback-ms`, `retry-after-ms`
/// and `Retry-After` that can be read.
///
/// A date is measured from the response's own `Date`, if it has one, since our clock may differ.
pub fn retry_after(outcome: Outcome<'_>) -> Option<Duration> {
    let headers = outcome.headers()?;
    let in_millis = |name| milliseconds(headers.get(name)?.as_bytes());
    in_millis(PUSHBACK).or_else(|| in_millis("retry-after-ms")).or_else(|| {
        let date =
            headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        parse_retry_after(headers.get(RETRY_AFTER)?, date.unwrap_or_else(SystemTime::now))
    })
}

pub(crate) fn forbids_retry(outcome: Outcome<'_>) -> bool {
    let header = |name| Some(outcome.headers()?.get(name)?.as_bytes());
    header("x-should-retry").is_some_and(|value| value.eq_ignore_ascii_case(b"false"))
        || header(PUSHBACK).is_some_and(|value| milliseconds(value).is_none())
}

/// Digits, which may have a decimal point. A huge number stays huge.
pub(crate) fn milliseconds(value: &[u8]) -> Option<Duration> {
    let is_number = value.trim_ascii().iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
    Some(parse_retry_after(value, SystemTime::UNIX_EPOCH).filter(|_| is_number)? / 1000)
}
