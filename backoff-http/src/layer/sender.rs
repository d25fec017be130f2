//! Sends one request to a tower service, as often as it is asked to.

use std::any::Any;
use std::borrow::Cow;
use std::future::poll_fn;
use std::sync::Arc;

use backoff_core::__private::http::KeyText;
use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
use http::{Extensions, HeaderMap, Method, Request, Response, Uri, Version};
use hyper::body::Incoming;
use tower_service::Service;

use super::Settings;
use crate::Outcome;
use crate::client::body::{KeptBody, RequestBody, Source};
use crate::client::{
    BoxError, Options, OwnError, Reply, Resend, Route, Sender, write_host_and_port,
};

pub(super) struct Tower<S> {
    service: S,
    has_failed: bool,
    head: Parts,
    body: KeptBody,
    settings: Arc<Settings>,
}

impl<S> Tower<S> {
    pub(super) fn new(
        service: S,
        request: Request<impl Source + 'static>,
        settings: Arc<Settings>,
    ) -> Self {
        let (head, body) = request.into_parts();
        let body = match head.method {
            Method::POST | Method::PATCH if body.is_end_stream() => KeptBody::watched_empty(),
            _ => KeptBody::new(body, settings.layer.options.body_limit),
        };
        Self { service, has_failed: false, head, body, settings }
    }

    pub(super) fn extensions(&self) -> &Extensions {
        &self.head.extensions
    }
}

impl<S, R> Sender for Tower<S>
where
    S: Service<Request<RequestBody>, Response = Response<R>> + Clone + Send,
    S::Error: Into<BoxError>,
    S::Future: Send,
    R: Send + 'static,
{
    type Response = Response<R>;
    type Error = BoxError;

    fn options(&self) -> &Options {
        &self.settings.layer.options
    }

    fn method(&self) -> &Method {
        &self.head.method
    }

    fn path(&self) -> &str {
        self.head.uri.path()
    }

    fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    fn uri(&self) -> Option<Cow<'_, Uri>> {
        Some(Cow::Borrowed(&self.head.uri))
    }

    fn write_host(&self, key: &mut KeyText) {
        let Parts { uri, headers, .. } = &self.head;
        let is_https = uri.scheme_str() == Some("https");
        if let Some(authority) = uri.authority() {
            write_host_and_port(key, authority.as_str(), is_https);
        } else if let Some(Ok(host)) =
            headers.get(HOST).map(|host| Authority::try_from(host.as_bytes()))
        {
            write_host_and_port(key, host.as_str(), is_https);
        } else {
            key.set(&format_args!("service-{}", self.settings.number));
        }
    }

    async fn send(&mut self, add_headers: impl FnOnce(&mut HeaderMap) + Send) -> Reply<Self> {
        if let Err(error) = poll_fn(|cx| self.service.poll_ready(cx).map_err(Into::into)).await {
            self.has_failed = true;
            return Err(error);
        }
        let attempt = {
            let mut head = self.head.clone();
            add_headers(&mut head.headers);
            self.service.call(Request::from_parts(head, self.body.for_attempt()))
        };
        attempt.await.map_err(Into::into)
    }

    fn route(&self, _: &Reply<Self>) -> Route {
        Route::Direct
    }

    fn is_cleared_by_goaway(&self) -> bool {
        self.body.is_cleared_by_goaway()
    }

    fn keep_if(&mut self, decide: impl FnOnce(Resend) -> bool) -> bool {
        // An attempt that timed out in `poll_ready` may hold a place in the service's queue.
        self.step_aside();
        self.body.keep_if(|body| decide(if self.has_failed { Resend::ServiceFailed } else { body }))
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

    /// A response may have a body of any type, so only hyper's own is read.
    fn into_body(response: Response<R>) -> Option<(Version, Box<dyn Source>)> {
        let version = response.version();
        let body: Box<dyn Any> = Box::new(response.into_body());
        Some((version, body.downcast::<Incoming>().ok()?))
    }

    fn error(&self, own: OwnError) -> BoxError {
        (self.settings.layer.own_error)(own)
    }
}
