//! The layer for tower. [`RetryLayer`] is all that most code names.

#[cfg(feature = "tonic")]
mod grpc;
mod sender;
mod service;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use backoff_core::{AsKey, PolicyOrName, TimedOut};
use tower_layer::Layer;

#[cfg(feature = "tonic")]
pub use grpc::{Grpc, GrpcLayer};
pub use service::{ResponseFuture, RetryService};

pub use crate::client::body::RequestBody;
use crate::client::{BoxError, KeyRule, Options, OwnError, option_methods};

/// Retries the requests of a tower service, with a budget, a breaker and a throttle for each host and port.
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
/// [`TimedOut`], if the response's head did not come within the policy's `timeout`,
/// [`BreakerOpen`](crate::BreakerOpen) or [`UnknownPolicy`](crate::UnknownPolicy).
#[derive(Clone, Debug)]
pub struct RetryLayer {
    options: Options,
    own_error: fn(OwnError) -> BoxError,
}

impl RetryLayer {
    /// Takes a policy, or the name of one. A request fails if the name is not installed by then.
    pub fn new(policy: impl PolicyOrName) -> Self {
        Self { options: Options::new("backoff_http::RetryLayer", &policy), own_error: boxed }
    }

    /// Names the destination of every request, in place of its host and port.
    ///
    /// Requests that have no host, such as tonic's, otherwise have the key `service-N`: one for each
    /// time that the layer wraps a service, shared by that service's clones.
    #[must_use]
    pub fn key(mut self, key: impl AsKey) -> Self {
        self.options.key = Some(KeyRule::fixed(&key));
        self
    }

    option_methods!();
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> RetryService<S> {
        static SERVICES: AtomicU64 = AtomicU64::new(1);

        let number = SERVICES.fetch_add(1, Relaxed);
        RetryService { inner, settings: Arc::new(Settings { layer: self.clone(), number }) }
    }
}

/// What a service and its clones share.
#[derive(Debug)]
struct Settings {
    layer: RetryLayer,
    /// For the key of a request that has no host.
    number: u64,
}

fn boxed(own: OwnError) -> BoxError {
    match own {
        OwnError::TimedOut => TimedOut.into(),
        OwnError::BreakerOpen(open) => open.into(),
        OwnError::UnknownPolicy(unknown) => unknown.into(),
    }
}
