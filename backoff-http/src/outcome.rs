//! How an attempt ended, whichever client made it.

use std::error::Error;
use std::{fmt, io};

use backoff_core::BreakerOpen;
use http::{HeaderMap, HeaderName, StatusCode};

use crate::fault::{self, Fault};

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// How an attempt ended: with the head of a response, or with an error.
///
/// Its `Display` and `Debug` are safe to log. They have no URL, header or text of a server's.
///
/// ```
/// use backoff_http::Outcome;
///
/// let response = http::Response::builder().status(503).body(())?;
/// assert_eq!(Outcome::from(&response).to_string(), "503 Service Unavailable");
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Outcome<'a>(End<'a>);

#[derive(Clone, Copy)]
enum End<'a> {
    Response(StatusCode, &'a HeaderMap),
    Error(&'a (dyn Error + 'static)),
}

impl<'a> Outcome<'a> {
    /// That of an attempt which failed with this error, or with one among its sources.
    pub fn from_error(error: &'a (dyn Error + 'static)) -> Self {
        Self(End::Error(error))
    }

    /// The response's status, or that of an error which was made of a response.
    #[inline]
    pub fn status(self) -> Option<StatusCode> {
        match self.0 {
            End::Response(status, _) => Some(status),
            End::Error(error) => Some(response_behind(error)?.0),
        }
    }

    /// The response's headers, or those that an [`HttpError`](crate::HttpError) has kept.
    pub fn headers(self) -> Option<&'a HeaderMap> {
        match self.0 {
            End::Response(_, headers) => Some(headers),
            End::Error(error) => response_behind(error)?.1,
        }
    }

    /// The `grpc-status` of a gRPC call that ended before its response began. `UNAVAILABLE` is 14.
    pub fn grpc_status(self) -> Option<u8> {
        self.headers()?.get(&GRPC_STATUS)?.to_str().ok()?.parse().ok()
    }

    /// The error, if the attempt ended with one.
    #[inline]
    pub fn error(self) -> Option<&'a (dyn Error + 'static)> {
        match self.0 {
            End::Response(..) => None,
            End::Error(error) => Some(error),
        }
    }

    /// Whether the attempt ran out of time, by the policy's `timeout` or one of the client's own, such as
    /// that for making a connection.
    pub fn is_timeout(self) -> bool {
        self.causes().any(fault::is_timeout)
    }

    pub(crate) fn has_status(self, codes: &[u16]) -> bool {
        self.status().is_some_and(|status| codes.contains(&status.as_u16()))
    }

    /// Whether the request could not be built, as with a malformed URL, or its redirects had no end.
    #[cfg(feature = "reqwest")]
    pub(crate) fn has_no_way_through(self) -> bool {
        let mut errors = self.causes().filter_map(|error| error.downcast_ref::<reqwest::Error>());
        errors.any(|error| error.is_builder() || error.is_redirect())
    }

    pub(crate) fn fault(self) -> Option<Fault> {
        self.error().map(Fault::of)
    }

    fn causes(self) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
        self.error().into_iter().flat_map(fault::chain)
    }
}

/// What the error, or one of its sources, has kept of a response. reqwest's keeps only the status.
#[cfg(feature = "reqwest")]
fn response_behind<'a>(
    error: &'a (dyn Error + 'static),
) -> Option<(StatusCode, Option<&'a HeaderMap>)> {
    use crate::error::{Cause, HttpError};

    fault::chain(error).find_map(|error| match error.downcast_ref() {
        Some(HttpError(Cause::Response { status, headers, .. })) => {
            Some((*status, Some(&**headers)))
        }
        _ => Some((error.downcast_ref::<reqwest::Error>()?.status()?, None)),
    })
}

#[cfg(not(feature = "reqwest"))]
fn response_behind(_: &dyn Error) -> Option<(StatusCode, Option<&'static HeaderMap>)> {
    None
}

impl<'a, B> From<&'a http::Response<B>> for Outcome<'a> {
    #[inline]
    fn from(response: &'a http::Response<B>) -> Self {
        Self(End::Response(response.status(), response.headers()))
    }
}

#[cfg(feature = "reqwest")]
impl<'a> From<&'a reqwest::Response> for Outcome<'a> {
    #[inline]
    fn from(response: &'a reqwest::Response) -> Self {
        Self(End::Response(response.status(), response.headers()))
    }
}

/// An error's own text may hold a URL, so only the operating system's is passed on.
impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status(), self.grpc_status()) {
            (Some(StatusCode::OK), Some(code)) => return write!(f, "gRPC status {code}"),
            (Some(status), _) => return write!(f, "{status}"),
            (None, _) => {}
        }
        if let Some(open) = self.causes().find_map(|cause| cause.downcast_ref::<BreakerOpen>()) {
            return write!(f, "{open}");
        }
        f.write_str(match self.fault() {
            Some(Fault::Connect) => "no connection could be made",
            Some(Fault::Declined) => "the server declined the stream",
            Some(Fault::GoneAway) => "the server is closing the connection",
            Some(Fault::Broken) => "the connection failed",
            Some(Fault::Timeout) => "the attempt timed out",
            Some(Fault::Other) | None => "an error that is not the network's",
        })?;
        let mut causes = self.causes().filter_map(|cause| cause.downcast_ref::<io::Error>());
        causes.find(|cause| cause.raw_os_error().is_some()).map_or(Ok(()), |os| write!(f, ": {os}"))
    }
}

impl fmt::Debug for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outcome").field(&format_args!("{self}")).finish()
    }
}
