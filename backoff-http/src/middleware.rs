//! The middleware for reqwest.

use std::mem::{forget, replace, take};

use backoff_core::__private::http::KeyText;
use backoff_core::{PolicyOrName, TimedOut};
use http::{Extensions, HeaderMap, Method};
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use crate::Outcome;
use crate::client::{
    BoxFuture, Exchange, Options, OwnError, Reply, Resend, Saved, Sender, option_methods,
    write_host_and_port,
};

/// Retries the requests of a reqwest-middleware client, with a budget and a breaker for each host and port.
///
/// ```
/// use backoff_http::{Policy, RetryMiddleware};
///
/// let policy: Policy = r#"exponential(base = "200ms"), jitter, max = 4, timeout = "5s", breaker"#.parse()?;
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(RetryMiddleware::new(policy))
///     .build();
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
///
/// The last response or error comes back unchanged. The policy's `timeout` is for the response's head.
/// It gives an `Error::Middleware` of [`TimedOut`], and a refusal one of [`BreakerOpen`](crate::BreakerOpen).
/// A streaming or multipart body is sent once. Middleware that is added after this one sees each attempt.
#[derive(Clone, Debug)]
pub struct RetryMiddleware {
    options: Options,
    may_follow_redirects: bool,
}

impl RetryMiddleware {
    /// Takes a policy, or the name of an installed one.
    pub fn new(policy: impl PolicyOrName) -> Self {
        let options = Options::new("backoff_http::RetryMiddleware", &policy);
        Self { options, may_follow_redirects: true }
    }

    /// Says that the client was built with `redirect::Policy::none()`, so that any request can be
    /// retried when no connection could be made.
    ///
    /// Otherwise a POST cannot be. reqwest gives the same error if the server did the work and then
    /// redirected to one that is down.
    ///
    /// ```
    /// let plain = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    /// let retry = backoff_http::RetryMiddleware::new("api").client_follows_no_redirects();
    /// let client = reqwest_middleware::ClientBuilder::new(plain).with(retry).build();
    /// # Ok::<(), reqwest::Error>(())
    /// ```
    #[must_use]
    pub fn client_follows_no_redirects(mut self) -> Self {
        self.may_follow_redirects = false;
        self
    }

    option_methods!();
}

/// This is the signature that `async_trait` would write. By hand, each path gets a box of its own size.
impl Middleware for RetryMiddleware {
    fn handle<'this, 'extensions, 'next, 'future>(
        &'this self,
        mut request: Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> BoxFuture<'future, reqwest_middleware::Result<Response>>
    where
        'this: 'future,
        'extensions: 'future,
        'next: 'future,
        Self: 'future,
    {
        let headers = take(request.headers_mut());
        let saved = Saved::new(None, &headers);
        let mut exchange =
            Exchange::new(&self.options, request.method(), &headers, extensions, saved);
        let is_kept = request.body().is_none_or(|body| body.as_bytes().is_some());
        let stream = if is_kept { None } else { request.body_mut().take() };
        let may_follow_redirects = self.may_follow_redirects;
        let mut sender =
            Reqwest { request, stream, is_kept, may_follow_redirects, extensions, next };

        if !exchange.can_just_send(&headers, |key| sender.write_key(key, &headers)) {
            return exchange.begin(sender, headers);
        }
        Box::pin(async move {
            let headers = {
                let reply = sender.send(|| headers).await;
                if exchange.accepts(Reqwest::outcome(&reply)) {
                    return reply;
                }
                let Some(headers) = exchange.fail(&mut sender, Reqwest::outcome(&reply)) else {
                    return reply;
                };
                headers
            };
            exchange.retry(sender, headers).await
        })
    }
}

struct Reqwest<'a> {
    /// It has no headers, and no body that cannot be cloned.
    request: Request,
    /// Such a body, until it is sent.
    stream: Option<reqwest::Body>,
    is_kept: bool,
    may_follow_redirects: bool,
    extensions: &'a mut Extensions,
    next: Next<'a>,
}

impl Sender for Reqwest<'_> {
    type Response = Response;
    type Error = Error;

    fn method_and_path(&self) -> (&Method, &str) {
        (self.request.method(), self.request.url().path())
    }

    fn write_key(&self, key: &mut KeyText, _: &HeaderMap) {
        let url = self.request.url();
        write_host_and_port(key, url.authority(), url.scheme() == "https");
    }

    #[inline]
    fn send(
        &mut self,
        headers: impl FnOnce() -> HeaderMap + Send,
    ) -> impl Future<Output = Reply<Self>> + Send {
        let mut request = self.request.try_clone().expect("a stream has been taken out of it");
        // The map that this replaces is empty and owns nothing, but dropping it is not free.
        forget(replace(request.headers_mut(), headers()));
        if !self.is_kept {
            *request.body_mut() = self.stream.take();
        }
        self.next.clone().run(request, self.extensions)
    }

    fn keep_if(&mut self, decide: impl FnOnce(Resend) -> bool) -> bool {
        decide(if self.is_kept { Resend::Possible } else { Resend::BodyNotKept })
    }

    /// Later middleware may make requests of its own, whose errors have their URLs.
    fn is_own_failure(&self, outcome: Outcome<'_>) -> bool {
        let url = outcome.error().and_then(|error| error.downcast_ref::<reqwest::Error>()?.url());
        !self.may_follow_redirects && url == Some(self.request.url())
    }

    #[inline]
    fn outcome(reply: &Reply<Self>) -> Outcome<'_> {
        match reply {
            Ok(response) => response.into(),
            Err(Error::Reqwest(error)) => Outcome::from_error(error),
            Err(Error::Middleware(error)) => Outcome::from_error(error.as_ref()),
        }
    }

    fn error(&self, own: OwnError) -> Error {
        match own {
            OwnError::TimedOut => Error::middleware(TimedOut),
            OwnError::BreakerOpen(open) => Error::middleware(open),
        }
    }
}
