//! The extensions by which one request departs from its client's settings.

use std::sync::Arc;

use backoff_core::__private::http::Chosen;
use backoff_core::PolicyOrName;

/// An extension that says whether a request does no harm if it arrives twice, whatever its method.
///
/// ```
/// use backoff_http::Repeat;
///
/// # let client = reqwest_middleware::ClientWithMiddleware::default();
/// let for_reqwest = client.post("http://localhost/search").with_extension(Repeat::Safe);
/// let for_tower = http::Request::post("http://localhost/search").extension(Repeat::Safe);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repeat {
    /// It is retried as a GET is.
    Safe,
    /// It is retried only after an error that proves it was never sent.
    Unsafe,
}

/// An extension that gives a request another policy than its client's, and so that policy's budget and breaker.
///
/// ```
/// use backoff_http::UsePolicy;
///
/// # let client = reqwest_middleware::ClientWithMiddleware::default();
/// let request = client.get("http://localhost/report").with_extension(UsePolicy::new("reports"));
/// ```
#[derive(Clone, Debug)]
pub struct UsePolicy(pub(super) Arc<Chosen>);

impl UsePolicy {
    /// Takes a policy or the name of one.
    pub fn new(policy: impl PolicyOrName) -> Self {
        Self(Arc::new(Chosen::new(&policy)))
    }
}
