//! The server's side: a request's handler runs inside the [`Caller`] that its headers describe.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use backoff_core::__private::http::{InCaller, on_a_retry};
use backoff_core::Caller;
use http::Request;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::headers;

/// Runs each request of a server, such as axum's or tonic's, inside a [`Caller`].
///
/// | Header | In the handler |
/// |---|---|
/// | `grpc-timeout`, `x-envoy-expected-rq-timeout-ms` | no call waits past that time, and a `timeout` is cut to it |
/// | `backoff-inner-retries: false` | each call makes one attempt |
///
/// A header can only shorten or reduce what a policy allows, and one that cannot be read is ignored.
/// The handler itself is never interrupted. A response's body is outside the caller.
///
/// ```
/// use axum::{Router, routing::get};
///
/// let app: Router = Router::new().route("/", get("hello")).layer(backoff_http::CallerLayer::new());
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallerLayer {}

impl CallerLayer {
    /// The layer.
    pub fn new() -> Self {
        Self {}
    }
}

impl<S> Layer<S> for CallerLayer {
    type Service = CallerService<S>;

    fn layer(&self, inner: S) -> CallerService<S> {
        CallerService { inner }
    }
}

/// The service of a [`CallerLayer`].
#[derive(Clone, Debug)]
pub struct CallerService<S> {
    inner: S,
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for CallerService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = CallerFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let given = request.headers();
        let timeouts =
            headers::grpc_timeout(given).into_iter().chain(headers::envoy_timeout(given));
        let mut caller = timeouts.fold(Caller::new(), Caller::deadline);
        let retry = headers::forbids_inner_retries(given).then(Arc::default);
        if let Some(retry) = &retry {
            caller = on_a_retry(caller, retry);
        }
        let future = caller.run(|| self.inner.call(request));
        CallerFuture { future: InCaller::new(caller, future), retry }
    }
}

pin_project! {
    /// The future of a [`CallerService`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct CallerFuture<F> {
        #[pin]
        future: InCaller<F>,
        // Retries are forbidden while this exists, so a task that outlives the request gets them back.
        retry: Option<Arc<()>>,
    }
}

impl<F: Future> Future for CallerFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<F> fmt::Debug for CallerFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallerFuture").finish_non_exhaustive()
    }
}
