//! The life of one request, which the middleware and the layer share. Core decides each step.

pub(crate) mod body;
mod destination;
mod exchange;
mod leftover;
pub(crate) mod marks;
mod notes;
mod options;

use std::borrow::Cow;

use backoff_core::__private::http::KeyText;
use backoff_core::{BreakerOpen, UnknownPolicy};
use http::{HeaderMap, Method, Uri};

use body::Source;
pub(crate) use destination::{KeyRule, write_host_and_port};
pub(crate) use exchange::{BoxFuture, exchange};
pub(crate) use options::{Options, option_methods};

use crate::Outcome;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A client, with one request that it can send as often as it is asked to.
pub(crate) trait Sender: Send {
    type Response: Send;
    type Error: Send;

    fn options(&self) -> &Options;

    fn method(&self) -> &Method;

    fn path(&self) -> &str;

    fn headers(&self) -> &HeaderMap;

    /// `None` if the URL is none that could be sent.
    fn uri(&self) -> Option<Cow<'_, Uri>>;

    /// Writes the request's host and port into an empty key.
    fn write_host(&self, key: &mut KeyText);

    /// Makes an attempt. `add_headers` is called as late as can be, since they may say how much time is left.
    fn send(
        &mut self,
        add_headers: impl FnOnce(&mut HeaderMap) + Send,
    ) -> impl Future<Output = Reply<Self>> + Send;

    /// Where the attempt that has just ended went.
    fn route(&self, reply: &Reply<Self>) -> Route;

    /// Whether a GOAWAY, as the attempt's error, proves that the server did not serve it.
    ///
    /// h2 gives that error only to a stream which the server never began. But hyper also gives it to a
    /// request whose head it has only just handed over, and drops that one before it asks for the body.
    /// So there is proof if the body was asked for, or if the server could do nothing without it.
    fn is_cleared_by_goaway(&self) -> bool;

    /// Calls `decide`, which says whether there will be a retry. The answer that it was given stays true.
    fn keep_if(&mut self, decide: impl FnOnce(Resend) -> bool) -> bool;

    /// Gives up anything that other requests may be waiting for, since this one must wait in line.
    fn step_aside(&mut self) {}

    fn outcome(reply: &Reply<Self>) -> Outcome<'_>;

    /// The response's version and body, if the body is of a type that can be read.
    fn into_body(response: Self::Response) -> Option<(http::Version, Box<dyn Source>)>;

    fn error(&self, own: OwnError) -> Self::Error;
}

pub(crate) type Reply<S> = Result<<S as Sender>::Response, <S as Sender>::Error>;

/// Whose outcome an attempt has ended with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "reqwest"), allow(dead_code))]
pub(crate) enum Route {
    /// The request's own.
    Direct,
    /// That of a request to which the server redirected it, whose URI may be known.
    Redirected(Option<Box<Uri>>),
    /// The client does not show which.
    Unseen,
}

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
#[derive(Clone, Debug)]
pub(crate) enum OwnError {
    TimedOut,
    BreakerOpen(BreakerOpen),
    UnknownPolicy(UnknownPolicy),
}
