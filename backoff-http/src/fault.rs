//! What an error and its sources say has gone wrong.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::iter::successors;

use backoff_core::TimedOut;

#[cfg(feature = "reqwest")]
use crate::error::{Cause, HttpError};

/// Ends the search, since sources can form a cycle.
const MAX_SOURCES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// No connection was made.
    Connect,
    /// An HTTP/2 server has said that it did not begin on the request (RFC 9113, 8.7).
    Declined,
    /// An HTTP/2 server has sent GOAWAY, which names the streams that it did not begin on.
    GoneAway,
    /// The connection or the stream failed, at any point.
    Broken,
    Timeout,
    /// It is not the transport's: a bad URL, a body that failed, a reply that is not HTTP.
    Other,
}

impl Fault {
    /// The outermost error that is sure decides. A connection that fails to be made is also an
    /// `io::Error`, and so is a file that a body fails to read.
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        let mut suspected = Self::Other;
        for error in chain(error) {
            if let Some(sure) = Self::told_by(error) {
                return sure;
            }
            let is_broken = match error.downcast_ref::<io::Error>() {
                Some(error) => is_of_a_connection(error.kind()),
                None => error.is::<hyper::Error>(),
            };
            if is_broken && suspected == Self::Other {
                suspected = Self::Broken;
            }
            if is_timeout(error) {
                suspected = Self::Timeout;
            }
        }
        suspected
    }

    fn told_by(error: &(dyn Error + 'static)) -> Option<Self> {
        #[cfg(feature = "tonic")]
        if error.is::<tonic::ConnectError>() {
            return Some(Self::Connect);
        }
        if let Some(error) = error.downcast_ref::<hyper_util::client::legacy::Error>() {
            error.is_connect().then_some(Self::Connect)
        } else if let Some(error) = error.downcast_ref::<hyper::Error>() {
            (error.is_user() || error.is_parse()).then_some(Self::Other)
        } else {
            error.downcast_ref().map(Self::of_http2)
        }
    }

    fn of_http2(error: &h2::Error) -> Self {
        match (error.is_reset(), error.is_remote(), error.reason()) {
            (true, true, Some(h2::Reason::REFUSED_STREAM)) => Self::Declined,
            (false, true, _) if error.is_go_away() => Self::GoneAway,
            // We reset the stream ourselves, as hyper does when the request's body fails.
            (true, false, _) => Self::Other,
            // h2 was misused, as by a header that HTTP/2 forbids.
            (_, _, None) if !error.is_io() => Self::Other,
            _ => Self::Broken,
        }
    }
}

/// Whether this error itself says that time ran out.
pub(crate) fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    // reqwest's own timeout has no type that others can name.
    #[cfg(feature = "reqwest")]
    if error.downcast_ref().is_some_and(reqwest::Error::is_timeout) {
        return true;
    }
    #[cfg(feature = "tonic")]
    if error.is::<tonic::TimeoutExpired>() {
        return true;
    }
    #[cfg(feature = "tower")]
    if error.is::<tower::timeout::error::Elapsed>() {
        return true;
    }
    error.is::<TimedOut>()
        || error.downcast_ref().is_some_and(hyper::Error::is_timeout)
        || error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::TimedOut)
}

fn is_of_a_connection(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        ConnectionRefused
            | ConnectionReset
            | ConnectionAborted
            | NotConnected
            | BrokenPipe
            | HostUnreachable
            | NetworkUnreachable
            | NetworkDown
    )
}

/// The error, and each source below it.
pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    let below = |&error: &&'a (dyn Error + 'static)| {
        // The `source` of these three skips the error that they wrap.
        #[cfg(feature = "reqwest")]
        if let Some(HttpError(Cause::Error(inner))) = error.downcast_ref() {
            return Some(&**inner as _);
        }
        #[cfg(feature = "reqwest")]
        match error.downcast_ref() {
            Some(reqwest_middleware::Error::Reqwest(inner)) => return Some(inner as _),
            Some(reqwest_middleware::Error::Middleware(inner)) => return Some(&**inner as _),
            None => {}
        }
        match error.downcast_ref::<io::Error>() {
            Some(error) => Some(error.get_ref()? as _),
            None => error.source(),
        }
    };
    successors(Some(error), below).take(MAX_SOURCES)
}
