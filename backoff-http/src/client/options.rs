//! The settings that the middleware and the layer share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::http::{Chosen, Event, Held, Origin};
use backoff_core::{GiveUpEvent, PolicyOrName, RetryEvent};
use http::{HeaderMap, Method};

use super::KeyRule;
use crate::{Outcome, rules};

type Rule<T> = Arc<dyn Fn(Outcome<'_>) -> T + Send + Sync>;
type RequestRule = Arc<dyn Fn(&Method, &str, &HeaderMap) -> bool + Send + Sync>;
type OnRetry = Arc<dyn Fn(Outcome<'_>, &RetryEvent<'_>) + Send + Sync>;
type OnGiveUp = Arc<dyn Fn(Outcome<'_>, &GiveUpEvent<'_>) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Options {
    /// What events and metrics call the client.
    pub(super) function: &'static str,
    pub(super) policy: Chosen,
    _held: Option<Arc<Held>>,
    /// `None` stands for the host and port.
    pub(crate) key: Option<KeyRule>,
    pub(crate) body_limit: usize,
    pub(crate) repeatable: RequestRule,
    /// `None` stands for the default, which is wider under a throttle.
    pub(crate) when: Option<Rule<bool>>,
    pub(crate) down_when: Rule<bool>,
    pub(crate) busy_when: Rule<bool>,
    pub(crate) retry_after: Rule<Option<Duration>>,
    /// Whether a rule of the user's must see even a success.
    pub(crate) judges_successes: bool,
    pub(crate) tells_server: bool,
    pub(crate) on_retry: Vec<OnRetry>,
    pub(crate) on_give_up: Vec<OnGiveUp>,
}

impl Options {
    pub(crate) fn new(function: &'static str, policy: &impl PolicyOrName) -> Self {
        let policy = Chosen::new(policy);
        Self {
            function,
            _held: Origin::of_request(function, &policy).hold(),
            policy,
            key: None,
            body_limit: 1 << 20,
            repeatable: Arc::new(|method, _, headers| rules::is_repeatable(method, headers)),
            when: None,
            down_when: Arc::new(rules::is_down),
            busy_when: Arc::new(rules::is_busy),
            retry_after: Arc::new(rules::retry_after),
            judges_successes: false,
            tells_server: false,
            on_retry: Vec::new(),
            on_give_up: Vec::new(),
        }
    }

    /// gRPC's `RESOURCE_EXHAUSTED` may last, so it is retried only where a throttle slows the retries down.
    pub(super) fn is_retryable(&self, outcome: Outcome<'_>, has_throttle: bool) -> bool {
        match &self.when {
            Some(when) => when(outcome),
            None => rules::is_retryable(outcome) || has_throttle && rules::is_exhausted(outcome),
        }
    }

    /// Calls the hooks of this event.
    pub(super) fn tell(&self, outcome: Outcome<'_>, event: &Event<'_>) {
        match event {
            Event::Retry(event) => self.on_retry.iter().for_each(|tell| tell(outcome, event)),
            Event::GiveUp(event) => self.on_give_up.iter().for_each(|tell| tell(outcome, event)),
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
        /// [`rules::is_retryable`](crate::rules::is_retryable). The request must still be safe to
        /// send again.
        #[must_use]
        pub fn when<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>) -> bool + Send + Sync + 'static,
        {
            self.options.when = Some(std::sync::Arc::new(f));
            self.options.judges_successes = true;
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

        /// Says which outcomes mean "slow down" to a throttle, in place of
        /// [`rules::is_busy`](crate::rules::is_busy).
        #[must_use]
        pub fn busy_when<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>) -> bool + Send + Sync + 'static,
        {
            (self.options.busy_when, self.options.judges_successes) =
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

        /// Names each request's destination from its URI and headers, in place of its host and port.
        /// Use it where a limit follows an API key or a route. Each key has its own budget, breaker and throttle.
        ///
        /// With reqwest, `f` does not see the client's `default_headers`, which are added later.
        ///
        /// If a key repeats a credential or the query of its request, events give only a hash of it.
        #[must_use]
        pub fn key_by<F, K>(mut self, f: F) -> Self
        where
            F: Fn(&http::Uri, &http::HeaderMap) -> K + Send + Sync + 'static,
            K: backoff_core::AsKey,
        {
            self.options.key = Some($crate::client::KeyRule::by(f));
            self
        }

        /// Calls `f` before each wait. If this is given twice, both are called.
        #[must_use]
        pub fn on_retry<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>, &backoff_core::RetryEvent<'_>) + Send + Sync + 'static,
        {
            self.options.on_retry.push(std::sync::Arc::new(f));
            self
        }

        /// Calls `f` when a request ends with an error, a status of 400 or more, or a refusal by a breaker or a throttle.
        /// If this is given twice, both are called.
        #[must_use]
        pub fn on_give_up<F>(mut self, f: F) -> Self
        where
            F: Fn($crate::Outcome<'_>, &backoff_core::GiveUpEvent<'_>) + Send + Sync + 'static,
        {
            self.options.on_give_up.push(std::sync::Arc::new(f));
            self
        }

        /// The most bytes of one body that are kept for another attempt; 1 MiB by default. A larger
        /// body is not sent again once it has been read. reqwest's bodies in memory have no limit.
        #[must_use]
        pub fn body_limit(mut self, bytes: usize) -> Self {
            self.options.body_limit = bytes;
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
