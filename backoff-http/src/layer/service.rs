//! The service of a [`RetryLayer`](super::RetryLayer).

use std::fmt;
use std::mem::replace;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::sender::Tower;
use super::{RequestBody, Settings};
use crate::client::{BoxError, BoxFuture, exchange};

/// The service of a [`RetryLayer`](super::RetryLayer).
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    pub(super) inner: S,
    pub(super) settings: Arc<Settings>,
}

impl<S, B, R> Service<Request<B>> for RetryService<S>
where
    S: Service<Request<RequestBody>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: Body + Send + Unpin + 'static,
    B::Error: Into<BoxError>,
    R: Send + 'static,
{
    type Response = Response<R>;
    type Error = BoxError;
    type Future = ResponseFuture<S>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> ResponseFuture<S> {
        // The request takes the service that is ready, and leaves a clone.
        let clone = self.inner.clone();
        let sender =
            Tower::new(replace(&mut self.inner, clone), request, Arc::clone(&self.settings));
        ResponseFuture(exchange(sender, Tower::extensions))
    }
}

/// The future of a [`RetryService`].
#[must_use = "futures do nothing unless they are awaited"]
pub struct ResponseFuture<S: Service<Request<RequestBody>>>(
    BoxFuture<'static, Result<S::Response, BoxError>>,
);

impl<S: Service<Request<RequestBody>>> Future for ResponseFuture<S> {
    type Output = Result<S::Response, BoxError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<S: Service<Request<RequestBody>>> fmt::Debug for ResponseFuture<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
