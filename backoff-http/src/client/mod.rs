//! The life of one request, which the middleware and the layer share. Core decides each step.

mod exchange;
pub(crate) mod marks;
mod notes;
mod options;
mod saved;

use std::fmt::Write;

use backoff_core::__private::http::KeyText;
use backoff_core::BreakerOpen;
use http::{HeaderMap, Method};

pub(crate) use exchange::{BoxFuture, Exchange};
pub(crate) use options::{Options, option_methods};
pub(crate) use saved::Saved;

use crate::Outcome;

/// A client, with all of one request but its headers.
pub(crate) trait Sender: Send {
    type Response: Send;
    type Error: Send;

    fn method_and_path(&self) -> (&Method, &str);

    /// Writes the request's destination into an empty key.
    fn write_key(&self, key: &mut KeyText, headers: &HeaderMap);

    /// Makes an attempt. `headers` is called as late as can be, since they may say how much time is left.
    fn send(
        &mut self,
        headers: impl FnOnce() -> HeaderMap + Send,
    ) -> impl Future<Output = Reply<Self>> + Send;

    /// Calls `decide`, which says whether there will be a retry. The answer that it was given stays true.
    fn keep_if(&mut self, decide: impl FnOnce(Resend) -> bool) -> bool;

    /// Whether the connection that failed is known to be this request's, and not a later one's.
    fn is_own_failure(&self, outcome: Outcome<'_>) -> bool;

    /// Gives up anything that other requests may be waiting for, since this one must wait at a breaker.
    fn step_aside(&mut self) {}

    fn outcome(reply: &Reply<Self>) -> Outcome<'_>;

    fn error(&self, own: OwnError) -> Self::Error;
}

pub(crate) type Reply<S> = Result<<S as Sender>::Response, <S as Sender>::Error>;

/// Whether a request can be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "tower"), allow(dead_code))]
pub(crate) enum Resend {
    Possible,
    BodyNotKept,
    /// The request's own body gave an error, so the failure says nothing of the server.
    BodyFailed,
    /// The service gave an error for `poll_ready`, and may not be used again.
    ServiceFailed,
}

/// An error that is not the client's.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OwnError {
    TimedOut,
    BreakerOpen(BreakerOpen),
}

impl OwnError {
    #[cfg(feature = "tower")]
    pub(crate) fn boxed(self) -> Box<dyn std::error::Error + Send + Sync> {
        match self {
            Self::TimedOut => backoff_core::TimedOut.into(),
            Self::BreakerOpen(open) => open.into(),
        }
    }
}

/// Writes `host:port`, with the host in lower case. `authority` may lack the port, and have a user.
pub(crate) fn write_host_and_port(key: &mut KeyText, authority: &str, is_https: bool) {
    let digits = authority.bytes().rev().take_while(u8::is_ascii_digit).count();
    let port = match authority[..authority.len() - digits].ends_with(':') {
        true if digits > 0 => "",
        true => &default_port(is_https)[1..],
        false => default_port(is_https),
    };
    // `@` comes just before the capitals. With no early end, the compiler tests many bytes at once.
    let is_plain =
        !authority.bytes().fold(false, |seen, byte| seen | (b'@'..=b'Z').contains(&byte));
    if !(is_plain && key.write_str(authority).and_then(|()| key.write_str(port)).is_ok()) {
        let host = authority.rsplit('@').next().unwrap_or_default().to_ascii_lowercase();
        *key = KeyText::EMPTY;
        key.set(&(host + port));
    }
}

fn default_port(is_https: bool) -> &'static str {
    if is_https { ":443" } else { ":80" }
}
