//! The error of a request whose retries are made by a consumer or by `#[retry]`.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use backoff_core::__private::http::ErrorText;
use backoff_core::{BreakerOpen, ErrorRules, TimedOut};
use http::{HeaderMap, StatusCode};
use reqwest::{RequestBuilder, Response};

use crate::{Outcome, rules};

/// Why a request through reqwest did not succeed: its response was not 2xx, or none came.
///
/// It is for the handler of a message, or a function under `#[retry]`. Unlike the error of
/// `error_for_status`, it keeps the headers, and so the server's hint. Its text has no URL, since even
/// the path of a webhook may be a secret, and no header or body. `{:#}` adds its causes.
///
/// | After | It is retried | The server is down | It means "slow down" |
/// |---|---|---|---|
/// | no response, or 5xx | yes | yes | if it is 503 or 529 |
/// | 429, or a 403 that names a rate limit | yes | no | yes |
/// | 408, 409 | yes | no | no |
/// | any other status, a malformed URL or a loop of redirects | no | no | no |
///
/// A server overrules the first column with `x-should-retry`. The table does not ask whether a request
/// may arrive twice, so give a POST an `Idempotency-Key`.
///
/// A consumer takes the whole table from [`rules`](Self::rules). The attribute and the closures take the
/// methods that they have a use for:
///
/// ```
/// use backoff_http::HttpError;
/// use backoff_macros::retry;
///
/// #[retry(max = 4, timeout = "10s", when = HttpError::is_retryable, retry_after = HttpError::retry_after)]
/// async fn prices(client: &reqwest::Client, url: &str) -> Result<String, HttpError> {
///     Ok(HttpError::send(client.get(url)).await?.text().await?)
/// }
/// ```
pub struct HttpError(pub(crate) Cause);

pub(crate) enum Cause {
    Response { status: StatusCode, headers: Box<HeaderMap>, is_redirected: bool },
    Error(Box<dyn Error + Send + Sync>),
}

impl HttpError {
    /// Sends the request, and passes on a response whose status is 2xx.
    ///
    /// # Errors
    ///
    /// If no response came, or it has any other status. Its body is then dropped unread.
    ///
    /// A request that changes something, such as a POST, is also an error if it ends at another URL. reqwest
    /// follows a 301 or a 302 with a GET, whose success would count for a POST that nobody has served, and
    /// does not say which redirect it followed.
    pub async fn send(request: RequestBuilder) -> Result<Response, Self> {
        let (client, request) = request.build_split();
        let request = request?;
        let only_reads = request.method().is_safe();
        let mut url = request.url().clone();
        url.set_fragment(None);

        let mut response = client.execute(request).await?;
        let is_redirected = !only_reads && *response.url() != url;
        if response.status().is_success() && !is_redirected {
            return Ok(response);
        }
        let headers = std::mem::take(response.headers_mut()).into();
        Err(Self(Cause::Response { status: response.status(), headers, is_redirected }))
    }

    /// The four rules below, for the option `rules` of the queue's worker, or of a Kafka or RabbitMQ consumer.
    ///
    /// The handler may return an `HttpError`, or an `anyhow::Error` or a boxed error with one among its
    /// causes. Any other error counts as no response, so it is retried.
    pub fn rules<E: AsRef<dyn Error + Send + Sync>>() -> ErrorRules<E> {
        ErrorRules {
            when: |error| rules::may_succeed_later(Outcome::from_error(error.as_ref())),
            down_when: |error| rules::is_unserved(Outcome::from_error(error.as_ref())),
            busy_when: |error| rules::is_busy(Outcome::from_error(error.as_ref())),
            retry_after: |error| rules::retry_after(Outcome::from_error(error.as_ref())),
        }
    }

    /// For `when`: whether a later attempt could succeed.
    pub fn is_retryable(&self) -> bool {
        rules::may_succeed_later(self.outcome())
    }

    /// For `down_when`: whether a breaker should take the server to be down.
    pub fn is_down(&self) -> bool {
        rules::is_unserved(self.outcome())
    }

    /// For `busy_when`: whether the server [says "slow down"](rules::is_busy).
    pub fn is_busy(&self) -> bool {
        rules::is_busy(self.outcome())
    }

    /// For `retry_after`: [the server's hint](rules::retry_after).
    pub fn retry_after(&self) -> Option<Duration> {
        rules::retry_after(self.outcome())
    }

    /// The status and the headers, for a rule of your own.
    pub fn outcome(&self) -> Outcome<'_> {
        Outcome::from_error(self)
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        Self(Cause::Error(error.without_url().into()))
    }
}

impl From<TimedOut> for HttpError {
    fn from(timed_out: TimedOut) -> Self {
        Self(Cause::Error(timed_out.into()))
    }
}

impl From<BreakerOpen> for HttpError {
    fn from(open: BreakerOpen) -> Self {
        Self(Cause::Error(open.into()))
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Response { status, is_redirected: false, .. } => write!(f, "HTTP {status}"),
            Cause::Response { status, .. } => write!(f, "redirected, and then HTTP {status}"),
            Cause::Error(error) => {
                let source = error.source().filter(|_| f.alternate());
                match source.and_then(|source| ErrorText::Caused(error, source).chain()) {
                    Some(chain) => f.write_str(&chain),
                    None => write!(f, "{error}"),
                }
            }
        }
    }
}

impl fmt::Debug for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpError").field(&format_args!("{self:#}")).finish()
    }
}

impl Error for HttpError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Cause::Response { .. } => None,
            Cause::Error(error) => error.source(),
        }
    }
}

/// As `anyhow::Error` and a boxed error have, so that [`HttpError::rules`] takes all three.
impl AsRef<dyn Error + Send + Sync> for HttpError {
    fn as_ref(&self) -> &(dyn Error + Send + Sync + 'static) {
        self
    }
}
