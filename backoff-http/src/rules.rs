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
//! `error_for_status` loses the headers. To honour a [`retry_after`], return an [`HttpError`](crate::HttpError).

use std::time::{Duration, SystemTime};

use backoff_core::__private::http::{decimal_seconds, plausible};
use backoff_core::parse_retry_after;
use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, Method};

use crate::Outcome;
use crate::fault::Fault;
use crate::rate_limit::{self, Limit};

const RESOURCE_EXHAUSTED: u8 = 8;
const UNAVAILABLE: u8 = 14;
const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// Whether a request does no harm if it arrives twice: its method is idempotent (RFC 9110, 9.2.2),
/// or it has an `Idempotency-Key`.
///
/// Any other may be sent again only if it [`was_never_sent`] or [`was_refused`].
pub fn is_repeatable(method: &Method, headers: &HeaderMap) -> bool {
    method.is_idempotent() || has_idempotency_key(headers)
}

/// Whether the error proves that no server began on the request: no connection was made, or an
/// HTTP/2 server declined the stream.
///
/// It speaks of the last request that was made. After a redirect, an earlier one may have done the
/// work. The middleware sees to that; a plain client that relies on this must follow no redirects.
pub fn was_never_sent(outcome: Outcome<'_>) -> bool {
    matches!(outcome.fault(), Some(Fault::Connect | Fault::Declined))
}

/// Whether the server says that it has turned the request away, and would have it sent again: by 429,
/// by 529, by a 403 that names a rate limit, or by `x-should-retry: true` on any error.
///
/// A 503 is no such promise, since a proxy gives one for a server that failed half-way. Like
/// [`was_never_sent`], this speaks of the last request that was made.
pub fn was_refused(outcome: Outcome<'_>) -> bool {
    outcome.has_status(&[429, 529])
        || is_forbidden_by_limit(outcome)
        || outcome.status().is_some_and(|status| status.as_u16() >= 400)
            && should_retry(outcome, "true")
}

/// Whether another attempt could help: if the server [`is_down`], if the request [`was_refused`], and
/// after 408.
///
/// A server forbids it with `x-should-retry: false`, or with a `grpc-retry-pushback-ms` that is negative
/// or no number.
pub fn is_retryable(outcome: Outcome<'_>) -> bool {
    (is_down(outcome) || was_refused(outcome) || outcome.has_status(&[408]))
        && !forbids_retry(outcome)
}

/// Whether a breaker should take the server to be down: after a connection error, a reset or a
/// timeout, after 502, 503, 504 or 529, and after gRPC's `UNAVAILABLE`.
pub fn is_down(outcome: Outcome<'_>) -> bool {
    outcome.has_status(&[502, 503, 504, 529])
        || outcome.grpc_status() == Some(UNAVAILABLE)
        || outcome.fault().is_some_and(|fault| fault != Fault::Other)
}

/// Whether the server says "slow down", as a throttle is to hear it: by 429, 503 or 529, by a 403 that names
/// a rate limit, or by gRPC's `RESOURCE_EXHAUSTED`.
pub fn is_busy(outcome: Outcome<'_>) -> bool {
    outcome.has_status(&[429, 503, 529]) || is_forbidden_by_limit(outcome) || is_exhausted(outcome)
}

/// How long the server asks us to stay away: the first of `grpc-retry-pushback-ms`, `retry-after-ms`
/// and `Retry-After` that can be read, or else the time until its spent rate limits are reset.
///
/// A time is measured from the response's own `Date`, if it has one, since our clock may differ.
pub fn retry_after(outcome: Outcome<'_>) -> Option<Duration> {
    stated_wait(outcome).or_else(|| wait_for_limits(outcome))
}

/// [`is_retryable`], widened for work that must not be given up lightly, such as a webhook. A 500 may be
/// mended within the hour, and 409 is the answer while an earlier attempt is still being served.
#[cfg(feature = "reqwest")]
pub(crate) fn may_succeed_later(outcome: Outcome<'_>) -> bool {
    is_retryable(outcome)
        || (is_unserved(outcome) || outcome.has_status(&[409])) && !forbids_retry(outcome)
}

/// [`is_down`], widened for the same work: there was no response, or any 5xx.
#[cfg(feature = "reqwest")]
pub(crate) fn is_unserved(outcome: Outcome<'_>) -> bool {
    match outcome.status() {
        Some(status) => status.is_server_error(),
        None => !outcome.has_no_way_through(),
    }
}

/// Whether this hint is only the time at which a rate limit is reset. Many limits refill little by
/// little, so a request may be taken long before then.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn is_estimate(hint: Duration, outcome: Outcome<'_>) -> bool {
    stated_wait(outcome).is_none() && wait_for_limits(outcome).is_some_and(|wait| wait <= hint)
}

/// How long it is until the rate limits are reset of which nothing is left. Any reply may say that.
/// One that states a wait knows better, since many limits refill little by little.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn spent_for(outcome: Outcome<'_>) -> Option<Duration> {
    if !outcome.headers().is_some_and(rate_limit::may_be_spent) || stated_wait(outcome).is_some() {
        return None;
    }
    let spent = limits(outcome).into_iter().filter(|limit| limit.is_spent == Some(true));
    spent.filter_map(|limit| limit.resets_in).max().filter(|time| !time.is_zero())
}

pub(crate) fn is_exhausted(outcome: Outcome<'_>) -> bool {
    outcome.grpc_status() == Some(RESOURCE_EXHAUSTED)
}

fn is_forbidden_by_limit(outcome: Outcome<'_>) -> bool {
    let is_spent = |limit: &Limit| limit.is_spent == Some(true);
    outcome.has_status(&[403])
        && (stated_wait(outcome).is_some() || limits(outcome).iter().any(is_spent))
}

pub(crate) fn has_idempotency_key(headers: &HeaderMap) -> bool {
    headers.get("idempotency-key").is_some_and(|key| !key.as_bytes().trim_ascii().is_empty())
}

pub(crate) fn forbids_retry(outcome: Outcome<'_>) -> bool {
    should_retry(outcome, "false")
        || header(outcome, PUSHBACK).is_some_and(|value| milliseconds(value).is_none())
}

/// Digits, which may have a decimal point.
pub(crate) fn milliseconds(value: &[u8]) -> Option<Duration> {
    Some(decimal_seconds(str::from_utf8(value.trim_ascii()).ok()?)? / 1000)
}

fn stated_wait(outcome: Outcome<'_>) -> Option<Duration> {
    let in_millis = |name| plausible(milliseconds(header(outcome, name)?)?);
    in_millis(PUSHBACK).or_else(|| in_millis("retry-after-ms")).or_else(|| {
        let mut values = outcome.headers()?.get_all(RETRY_AFTER).into_iter();
        values.find_map(|value| parse_retry_after(value, servers_time(outcome)))
    })
}

fn wait_for_limits(outcome: Outcome<'_>) -> Option<Duration> {
    let limits = limits(outcome);
    let resets = |is_spent| {
        let limits = limits.iter().filter(move |limit| limit.is_spent == is_spent);
        limits.filter_map(|limit| limit.resets_in)
    };
    // A 429 shows that some limit is spent, even if the headers do not say which.
    resets(Some(true)).max().or_else(|| resets(None).min().filter(|_| outcome.has_status(&[429])))
}

fn limits(outcome: Outcome<'_>) -> Vec<Limit> {
    outcome.headers().map_or(Vec::new(), |headers| rate_limit::all(headers, servers_time(outcome)))
}

fn servers_time(outcome: Outcome<'_>) -> SystemTime {
    let date = outcome.headers().and_then(|headers| headers.get(DATE)?.to_str().ok());
    date.and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or_else(SystemTime::now)
}

fn should_retry(outcome: Outcome<'_>, answer: &str) -> bool {
    header(outcome, "x-should-retry")
        .is_some_and(|value| value.eq_ignore_ascii_case(answer.as_bytes()))
}

fn header<'a>(outcome: Outcome<'a>, name: &str) -> Option<&'a [u8]> {
    Some(outcome.headers()?.get(name)?.as_bytes())
}
