//! Sends one request to a tower service, as often as it is asked to.

use std::future::poll_fn;

use backoff_core::__private::http::KeyText;
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response};
use tower_service::Service;

use super::body::{KeptBody, RequestBody};
use super::{BoxError, Settings};
use crate::Outcome;
use crate::client::{OwnError, Reply, Resend, Sender};

pub(super) struct Tower<S> {
    service: S,
    has_failed: bool,
    /// It has no headers.
    head: Parts,
    body: KeptBody,
    settings: Settings,
}

impl<S> Tower<S> {
    pub(super) fn new(service: S, head: Parts, body: KeptBody, settings: Settings) -> Self {
        Self { service, has_failed: false, head, body, settings }
    }
}

impl<S, R> Sender for Tower<S>
where
    S: Service<Request<RequestBody>, Response = Response<R>> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    R: Send,
{
    type Response = Response<R>;
    type Error = BoxError;

    fn method_and_path(&self) -> (&Method, &str) {
        (&self.head.method, self.head.uri.path())
    }

    fn write_key(&self, key: &mut KeyText, headers: &HeaderMap) {
        self.settings.write_key(key, &self.head.uri, headers);
    }

    async fn send(&mut self, headers: impl FnOnce() -> HeaderMap + Send) -> Reply<Self> {
        if let Err(error) = poll_fn(|cx| self.service.poll_ready(cx).map_err(Into::into)).await {
            self.has_failed = true;
            return Err(error);
        }
        let attempt = {
            let mut head = self.head.clone();
            head.headers = headers();
            self.service.call(Request::from_parts(head, self.body.for_attempt()))
        };
        attempt.await.map_err(Into::into)
    }

    fn keep_if(&mut self, decide: impl FnOnce(Resend) -> bool) -> bool {
        // An attempt that timed out in `poll_ready` may hold a place in the service's queue.
        self.step_aside();
        self.body.keep_if(|body| decide(if self.has_failed { Resend::ServiceFailed } else { body }))
    }

    fn is_own_failure(&self, _: Outcome<'_>) -> bool {
        true
    }

    /// A service that is ready may hold a permit, and its clone does not.
    fn step_aside(&mut self) {
        self.service = self.service.clone();
    }

    #[inline]
    fn outcome(reply: &Reply<Self>) -> Outcome<'_> {
        match reply {
            Ok(response) => response.into(),
            Err(error) => Outcome::from_error(&**error),
        }
    }

    fn error(&self, own: OwnError) -> BoxError {
        self.settings.error(own)
    }
}
