//! The service of a [`RetryLayer`](super::RetryLayer). A first attempt is polled in place, and all
//! else is boxed.

use std::fmt;
use std::mem::{replace, take};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::{Extensions, Method, Request, Response, Version};
use http_body::Body;
use pin_project_lite::pin_project;
use tower_service::Service;

use super::body::{KeptBody, RequestBody};
use super::sender::Tower;
use super::{BoxError, Settings};
use crate::client::{BoxFuture, Exchange, Reply, Saved, Sender};

/// The service of a [`RetryLayer`](super::RetryLayer).
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    pub(super) inner: S,
    pub(super) settings: Settings,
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
        let (method, uri, headers) = (request.method(), request.uri(), request.headers());
        let (settings, saved) = (self.settings.clone(), Saved::new(Some(uri), headers));
        let mut exchange = Exchange::new(settings, method, headers, request.extensions(), saved);
        if !exchange.can_just_send(headers, |key| self.settings.write_key(key, uri, headers)) {
            return ResponseFuture {
                stage: Stage::Boxed { future: begin(&mut self.inner, exchange, request) },
            };
        }
        let mut kept = Kept {
            service: self.inner.clone(),
            method: method.clone(),
            version: request.version(),
            extensions: request.extensions().clone(),
            body: KeptBody::Empty,
        };
        let attempt = self.inner.call(request.map(|body| {
            kept.body = KeptBody::new(body, self.settings.body_limit());
            kept.body.for_attempt()
        }));
        ResponseFuture { stage: Stage::First { attempt, rest: Some((exchange, kept)) } }
    }
}

/// For a first attempt that cannot just be sent.
#[inline(never)]
fn begin<S, B>(
    ready: &mut S,
    exchange: Exchange<Settings>,
    request: Request<B>,
) -> BoxFuture<'static, Reply<Tower<S>>>
where
    S: Clone + 'static,
    Tower<S>: Sender,
    B: Body<Error: Into<BoxError>> + Send + Unpin + 'static,
{
    // The request takes the service that is ready, and leaves a clone.
    let clone = ready.clone();
    let (service, settings) = (replace(ready, clone), exchange.options().clone());
    let (mut head, body) = request.into_parts();
    let (headers, body) = (take(&mut head.headers), KeptBody::new(body, settings.body_limit()));
    exchange.begin(Tower::new(service, head, body, settings), headers)
}

/// What a retry needs, beside the URI and the headers that the exchange has saved.
struct Kept<S> {
    service: S,
    method: Method,
    version: Version,
    extensions: Extensions,
    body: KeptBody,
}

impl<S> Kept<S> {
    fn into_sender(self, exchange: &Exchange<Settings>) -> Option<Tower<S>> {
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.uri) = (self.method, exchange.saved.uri()?);
        (head.version, head.extensions) = (self.version, self.extensions);
        Some(Tower::new(self.service, head, self.body, exchange.options().clone()))
    }
}

pin_project! {
    /// The future of a [`RetryService`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct ResponseFuture<S>
    where
        S: Service<Request<RequestBody>>,
    {
        #[pin]
        stage: Stage<S, S::Future, S::Response>,
    }
}

pin_project! {
    #[project = Projected]
    enum Stage<S, A, R> {
        First { #[pin] attempt: A, rest: Option<(Exchange<Settings>, Kept<S>)> },
        Boxed { future: BoxFuture<'static, Result<R, BoxError>> },
    }
}

impl<S, R> Future for ResponseFuture<S>
where
    S: Service<Request<RequestBody>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    R: Send + 'static,
{
    type Output = Result<Response<R>, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut stage = self.project().stage;
        loop {
            let (attempt, rest) = match stage.as_mut().project() {
                Projected::First { attempt, rest } => (attempt, rest),
                Projected::Boxed { future } => return future.as_mut().poll(cx),
            };
            let reply = ready!(attempt.poll(cx)).map_err(Into::into);
            let (exchange, _) = rest.as_mut().expect("it was polled after it had ended");
            let outcome = Tower::<S>::outcome(&reply);
            if exchange.accepts(outcome) {
                *rest = None;
                return Poll::Ready(reply);
            }
            let retry = rest.take().and_then(|(mut exchange, kept)| {
                let mut sender = kept.into_sender(&exchange)?;
                let headers = exchange.fail(&mut sender, outcome)?;
                Some(exchange.retry(sender, headers))
            });
            let Some(future) = retry else { return Poll::Ready(reply) };
            stage.set(Stage::Boxed { future });
        }
    }
}

impl<S: Service<Request<RequestBody>>> fmt::Debug for ResponseFuture<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
