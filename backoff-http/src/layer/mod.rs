//! The layer for tower. [`RetryLayer`] is all that most code names.

mod body;
#[cfg(feature = "tonic")]
mod grpc;
mod sender;
mod service;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use backoff_core::__private::http::KeyText;
use backoff_core::{AsKey, PolicyOrName};
use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, Uri};
use tower_layer::Layer;

pub use body::RequestBody;
#[cfg(feature = "tonic")]
pub use grpc::{Grpc, GrpcLayer};
pub use service::{ResponseFuture, RetryService};

use crate::client::{Options, OwnError, option_methods, write_host_and_port};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Retries the requests of a tower service, with a budget and a breaker for each host and port.
///
/// ```
/// use backoff_http::RetryLayer;
/// use hyper_util::{client::legacy::Client, rt::TokioExecutor};
/// use tower::{Layer, ServiceExt};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let client = RetryLayer::new("api").layer(Client::builder(TokioExecutor::new()).build_http());
/// let request = http::Request::put("http://localhost/greeting").body(String::from("hello"))?;
/// let response = client.oneshot(request).await?;
/// # Ok(())
/// # }
/// ```
///
/// It takes any body that is `Unpin`, and gives the service inside a [`RequestBody`]. That service is
/// cloned for each request, and asked by `poll_ready` before each attempt. It must open no connection
/// after it has sent the request, so put a layer that follows redirects outside this one.
///
/// The last response comes back unread, and the last error in a box. That may also be
/// [`TimedOut`](crate::TimedOut), if the response's head did not come within the policy's `timeout`,
/// or [`BreakerOpen`](crate::BreakerOpen).
#[derive(Clone, Debug)]
pub struct RetryLayer {
    options: Options,
    body_limit: usize,
    key: Option<KeyText>,
    own_error: fn(OwnError) -> BoxError,
}

impl RetryLayer {
    /// Takes a policy, or the name of an installed one.
    pub fn new(policy: impl PolicyOrName) -> Self {
        let options = Options::new("backoff_http::RetryLayer", &policy);
        Self { options, body_limit: 1 << 20, key: None, own_error: OwnError::boxed }
    }

    /// The most bytes of one body that are kept for another attempt; 1 MiB by default. A larger
    /// body is sent once, whole.
    #[must_use]
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.body_limit = bytes;
        self
    }

    /// Names the destination of every request, in place of its host and port.
    ///
    /// Requests that have no host, such as tonic's, otherwise have the key `service-N`: one for each
    /// time that the layer wraps a service, shared by that service's clones.
    #[must_use]
    pub fn key(mut self, key: impl AsKey) -> Self {
        self.key.insert(KeyText::EMPTY).set(&key);
        self
    }

    option_methods!();
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> RetryService<S> {
        static SERVICES: AtomicU64 = AtomicU64::new(1);

        let number = SERVICES.fetch_add(1, Relaxed);
        RetryService { inner, settings: Settings(Arc::new((self.clone(), number))) }
    }
}

/// What a service and its clones share: the layer, and the service's number.
#[derive(Clone, Debug)]
struct Settings(Arc<(RetryLayer, u64)>);

impl Settings {
    fn write_key(&self, key: &mut KeyText, uri: &Uri, headers: &HeaderMap) {
        let ((layer, number), is_https) = (&*self.0, uri.scheme_str() == Some("https"));
        if let Some(named) = layer.key {
            *key = named;
        } else if let Some(authority) = uri.authority() {
            write_host_and_port(key, authority.as_str(), is_https);
        } else if let Some(Ok(host)) =
            headers.get(HOST).map(|host| Authority::try_from(host.as_bytes()))
        {
            write_host_and_port(key, host.as_str(), is_https);
        } else {
            key.set(&format_args!("service-{number}"));
        }
    }

    #[inline]
    fn body_limit(&self) -> usize {
        self.0.0.body_limit
    }

    fn error(&self, own: OwnError) -> BoxError {
        (self.0.0.own_error)(own)
    }
}

impl Deref for Settings {
    type Target = Options;

    #[inline]
    fn deref(&self) -> &Options {
        &self.0.0.options
    }
}
