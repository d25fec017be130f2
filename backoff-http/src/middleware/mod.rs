//! The middleware for reqwest.

mod hops;
mod sender;

use backoff_core::PolicyOrName;
use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};

use self::sender::Reqwest;
use crate::client::{BoxFuture, Options, exchange, option_methods};

/// Retries the requests of a reqwest client, with a budget, a breaker and a throttle for each host and port.
///
/// ```
/// use backoff_http::{Policy, RetryMiddleware};
///
/// let policy: Policy = r#"exponential(base = "200ms"), jitter, max = 4, timeout = "5s", breaker"#.parse()?;
/// let client = RetryMiddleware::new(policy).client(reqwest::Client::builder())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// The last response or error comes back unchanged. The policy's `timeout` is for the response's head.
/// Our own errors are an `Error::Middleware` of [`TimedOut`](crate::TimedOut),
/// [`BreakerOpen`](crate::BreakerOpen) or [`UnknownPolicy`](crate::UnknownPolicy).
#[derive(Clone, Debug)]
pub struct RetryMiddleware {
    options: Options,
}

impl RetryMiddleware {
    /// Takes a policy, or the name of one. A request fails if the name is not installed by then.
    pub fn new(policy: impl PolicyOrName) -> Self {
        Self { options: Options::new("backoff_http::RetryMiddleware", &policy) }
    }

    /// Builds a client with this middleware. Give the other options first.
    ///
    /// The client follows redirects as the builder says, and shows them to the middleware. So a POST
    /// that could make no connection is told from one that was served and then redirected to a server
    /// that is down, and only the first is sent again. This takes the place of the builder's own `retry`.
    ///
    /// For more middleware, build on the plain client inside. Any that comes after ours sees each attempt.
    ///
    /// ```
    /// # use backoff_http::RetryMiddleware;
    /// # let [outer, inner] = [(); 2].map(|()| RetryMiddleware::new("other"));
    /// let retry = RetryMiddleware::new("api");
    /// let plain: reqwest::Client = retry.clone().client(reqwest::Client::builder())?.as_ref().clone();
    /// let client = reqwest_middleware::ClientBuilder::new(plain).with(outer).with(retry).with(inner).build();
    /// # Ok::<(), reqwest::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for the builder's `build`.
    pub fn client(self, builder: reqwest::ClientBuilder) -> reqwest::Result<ClientWithMiddleware> {
        Ok(ClientBuilder::new(builder.retry(hops::observer()).build()?).with(self).build())
    }

    option_methods!();
}

/// This is the signature that `async_trait` would write. By hand, it needs no second box.
impl Middleware for RetryMiddleware {
    fn handle<'this, 'extensions, 'next, 'future>(
        &'this self,
        request: Request,
        extensions: &'extensions mut Extensions,
        next: Next<'next>,
    ) -> BoxFuture<'future, reqwest_middleware::Result<Response>>
    where
        'this: 'future,
        'extensions: 'future,
        'next: 'future,
        Self: 'future,
    {
        exchange(Reqwest::new(&self.options, request, extensions, next), Reqwest::extensions)
    }
}
