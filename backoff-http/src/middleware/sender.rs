//! Sends one request through the rest of reqwest's middleware, as often as it is asked to.

use std::borrow::Cow;
use std::future::poll_fn;

use backoff_core::__private::http::KeyText;
use backoff_core::TimedOut;
use http::header::CONTENT_LENGTH;
use http::{Extensions, HeaderMap, Method, Uri, Version};
use reqwest::{Body, Request, Response, Url};
use reqwest_middleware::{Error, Next};

use super::hops::Hops;
use crate::Outcome;
use crate::client::body::{KeptBody, Source};
use crate::client::{Options, OwnError, Reply, Resend, Route, Sender, write_host_and_port};

pub(super) struct Reqwest<'a> {
    options: &'a Options,
    /// It has no body that cannot be cloned.
    request: Request,
    /// Such a body.
    stream: Option<KeptBody>,
    /// Those of the last attempt.
    hops: Hops,
    extensions: &'a mut Extensions,
    next: Next<'a>,
}

impl<'a> Reqwest<'a> {
    pub(super) fn new(
        options: &'a Options,
        mut request: Request,
        extensions: &'a mut Extensions,
        next: Next<'a>,
    ) -> Self {
        let stream = request.body_mut().take_if(|body| body.as_bytes().is_none());
        let mut stream = stream.map(|stream| KeptBody::new(stream, options.body_limit));
        if let Some(KeptBody::Whole(all)) = &stream {
            (*request.body_mut(), stream) = (Some(all.clone().into()), None);
        }
        Self { options, request, stream, hops: Hops::default(), extensions, next }
    }

    pub(super) fn extensions(&self) -> &Extensions {
        self.extensions
    }

    fn route_of_response(&self, url: &Url) -> Route {
        let is_direct = match &self.hops.last_method {
            // Later middleware may have changed the URL, which is no redirect.
            Some(method) => !self.hops.has_redirect && method == self.method(),
            None => {
                let own = self.request.url().as_str();
                // reqwest drops a fragment, and gives this URL to a response that later middleware has made.
                own.strip_prefix(url.as_str())
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
                    || url.as_str() == "http://no.url.provided.local/"
            }
        };
        if is_direct { Route::Direct } else { Route::Redirected(uri_of(url).map(Box::new)) }
    }

    /// `url` is the error's, which is the first of the requests that reqwest made.
    fn route_of_error(&self, url: Option<&Url>) -> Route {
        // Later middleware may make requests of its own, whose errors have their URLs.
        let is_ours = url == Some(self.request.url());
        let Hops { has_redirect, last_method, failed_uri } = &self.hops;
        let has_own_uri = |uri: &Uri| self.uri().is_some_and(|own| *own == *uri);
        match failed_uri.clone().filter(|_| is_ours) {
            uri if *has_redirect => Route::Redirected(uri),
            Some(uri) if has_own_uri(&uri) && last_method.as_ref() == Some(self.method()) => {
                Route::Direct
            }
            Some(uri) => Route::Redirected(Some(uri)),
            None if is_ours && self.is_stream_untouched() => Route::Direct,
            None => Route::Unseen,
        }
    }

    /// Whether the body shows that the request was never sent. hyper sends one whose stated length is
    /// zero without asking for its body.
    fn is_stream_untouched(&self) -> bool {
        self.stream.as_ref().is_some_and(KeptBody::is_untouched)
            && self.headers().get(CONTENT_LENGTH).is_none_or(|length| length != "0")
    }
}

fn uri_of(url: &Url) -> Option<Uri> {
    url.as_str().parse().ok()
}

impl Sender for Reqwest<'_> {
    type Response = Response;
    type Error = Error;

    fn options(&self) -> &Options {
        self.options
    }

    fn method(&self) -> &Method {
        self.request.method()
    }

    fn path(&self) -> &str {
        self.request.url().path()
    }

    fn headers(&self) -> &HeaderMap {
        self.request.headers()
    }

    fn uri(&self) -> Option<Cow<'_, Uri>> {
        uri_of(self.request.url()).map(Cow::Owned)
    }

    fn write_host(&self, key: &mut KeyText) {
        let url = self.request.url();
        write_host_and_port(key, url.authority(), url.scheme() == "https");
    }

    async fn send(&mut self, add_headers: impl FnOnce(&mut HeaderMap) + Send) -> Reply<Self> {
        let mut attempt = {
            let mut request = self.request.try_clone().expect("a stream has been taken out of it");
            add_headers(request.headers_mut());
            if let Some(stream) = &self.stream {
                *request.body_mut() = Some(Body::wrap(stream.for_attempt()));
            }
            self.next.clone().run(request, self.extensions)
        };
        self.hops = Hops::default();
        poll_fn(|cx| self.hops.poll(attempt.as_mut(), cx)).await
    }

    fn route(&self, reply: &Reply<Self>) -> Route {
        match reply {
            Ok(response) => self.route_of_response(response.url()),
            Err(error) => self.route_of_error(error.url()),
        }
    }

    fn is_cleared_by_goaway(&self) -> bool {
        match &self.stream {
            Some(stream) => stream.is_cleared_by_goaway(),
            None => self.request.body().and_then(Body::as_bytes).is_some_and(|it| !it.is_empty()),
        }
    }

    fn keep_if(&mut self, decide: impl FnOnce(Resend) -> bool) -> bool {
        match &self.stream {
            Some(stream) => stream.keep_if(decide),
            None => decide(Resend::Possible),
        }
    }

    #[inline]
    fn outcome(reply: &Reply<Self>) -> Outcome<'_> {
        match reply {
            Ok(response) => response.into(),
            Err(Error::Reqwest(error)) => Outcome::from_error(error),
            Err(Error::Middleware(error)) => Outcome::from_error(error.as_ref()),
        }
    }

    fn into_body(response: Response) -> Option<(Version, Box<dyn Source>)> {
        Some((response.version(), Box::new(Body::from(response))))
    }

    fn error(&self, own: OwnError) -> Error {
        match own {
            OwnError::TimedOut => Error::middleware(TimedOut),
            OwnError::BreakerOpen(open) => Error::middleware(open),
            OwnError::UnknownPolicy(unknown) => Error::middleware(unknown),
        }
    }
}
