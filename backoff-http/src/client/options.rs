//! The settings that the middleware and the layer share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::http::{Chosen, Origin};
use backoff_core::PolicyOrName;
use http::{HeaderMap, Method};

use crate::{Outcome, rules};

type Rule<T> = Arc<dyn Fn(Outcome<'_>) -> T + Send + Sync>;
type RequestRule = Arc<dyn Fn(&Method, &str, &HeaderMap) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Options {
    /// What events and metrics call the client.
    pub(super) function: &'static str,
    pub(super) policy: Chosen,
    pub(super) name_hash: u64,
    pub(crate) repeatable: RequestRule,
    pub(crate) when: Rule<bool>,
    pub(crate) down_when: Rule<bool>,
    pub(crate) retry_after: Rule<Option<Duration>>,
    /// Whether a rule of the user's must see even a success.
    pub(crate) judges_successes: bool,
    pub(crate) tells_server: bool,
}

impl Options {
    pub(crate) fn new(function: &'static str, policy: &impl PolicyOrName) -> Self {
        let policy = Chosen::new(policy);
        Self {
            function,
            name_hash: Origin::of_request(function, &policy).name_hash(),
            policy,
            repeatable: Arc::new(|method, _, headers| rules::is_repeatable(method, headers)),
            when: Arc::new(rules::is_retryable),
            down_when: Arc::new(rules::is_down),
            retry_after: Arc::new(rules::retry_after),
            judges_successes: false,
            tells_server: false,
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("policy", &self.policy).finish_non_exhaustive()
    }
}

/// The methods of a type that has `options`.
macro_rules! option_methods {
    () => {
        /// Says which requests do no harm if they arrive twice, from the method, the path and the
        /// headers, in place of [`rules::is_repeatable`](crate::rules::is_repeatable). A request's
        /// own [`Repeat`](crate::Repeat) comes first.
        #[must_use]
        pub fn repeatable<F>(mut self, f: F) -> Self
        where
            F: Fn(&http::Method, &str, &http::HeaderMap) -> bool + Send + Sync + 'static,
        {
            self.options.repeatable = std::sync::Arc::new(f);
            self
        }

        /// Says which outcomes are worth a retry, in place of
        /// [`rules::is_retryable`](crate::rules::is_retryable). The request must still be repeatable.
        #[must_use]
        pub fn when<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>) -> bool + Send + Sync + 'static,
        {
            (self.options.when, self.options.judges_successes) = (std::sync::Arc::new(f), true);
            self
        }

        /// Says which outcomes a breaker counts as failures, in place of
        /// [`rules::is_down`](crate::rules::is_down). The policy's `timeout` is always one.
        #[must_use]
        pub fn down_when<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>) -> bool + Send + Sync + 'static,
        {
            (self.options.down_when, self.options.judges_successes) =
                (std::sync::Arc::new(f), true);
            self
        }

        /// Reads a server's hint, in place of [`rules::retry_after`](crate::rules::retry_after).
        #[must_use]
        pub fn retry_after<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>) -> Option<std::time::Duration> + Send + Sync + 'static,
        {
            self.options.retry_after = std::sync::Arc::new(f);
            self
        }

        /// Sends the headers that a [`CallerLayer`](crate::CallerLayer) reads: how long the attempt's
        /// `timeout` and its `Caller` allow, and whether `inner_retries = false` is in force.
        #[must_use]
        pub fn tell_server(mut self) -> Self {
            self.options.tells_server = true;
            self
        }
    };
}

pub(crate) use option_methods;
