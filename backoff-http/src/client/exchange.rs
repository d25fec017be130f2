//! One request's attempts: it applies the rules to each outcome, and tells core's `Call`.

use std::fmt;
use std::pin::{Pin, pin};

use backoff_core::__private::http::{Call, Event, FailedRequest, InCaller, KeyText, Origin, sleep};
use backoff_core::{Caller, Reason, TimedOut};
use http::header::CONTENT_TYPE;
use http::{Extensions, Method, Uri};

use super::marks::{Repeat, UsePolicy};
use super::notes::Notes;
use super::{Options, OwnError, Reply, Resend, Route, Sender, leftover, write_host_and_port};
use crate::fault::Fault;
use crate::{Outcome, headers, rules};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Makes all the attempts at a request. `marks` gives its extensions.
#[inline]
pub(crate) fn exchange<'a, S: Sender + 'a>(
    sender: S,
    marks: impl FnOnce(&S) -> &Extensions,
) -> BoxFuture<'a, Reply<S>> {
    let (marks, given) = (marks(&sender), sender.headers());
    let is_grpc = sender.method() == Method::POST
        && given.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    let grpc_timeout = is_grpc.then(|| headers::grpc_timeout(given)).flatten();
    let exchange = Exchange {
        whose: Whose { policy: marks.get().cloned(), key: None },
        repeat: marks.get().copied(),
        call: Call::new(),
        is_grpc,
        may_be_running: false,
        sender,
    };
    match grpc_timeout {
        // A gRPC call's timeout is for all its attempts together.
        Some(timeout) => Box::pin(InCaller::new(Caller::new().deadline(timeout), exchange.run())),
        None => Box::pin(exchange.run()),
    }
}

struct Exchange<S> {
    sender: S,
    whose: Whose,
    call: Call,
    repeat: Option<Repeat>,
    is_grpc: bool,
    /// Whether a server may still be at work on an earlier attempt.
    may_be_running: bool,
}

/// What the origin of the call is made from, beside the client's options.
struct Whose {
    policy: Option<UsePolicy>,
    /// It is worked out only once the policy has a use for it, or an attempt has failed.
    key: Option<KeyText>,
}

impl Whose {
    #[inline]
    fn origin<'a>(&'a self, options: &'a Options) -> Origin<'a> {
        let policy = self.policy.as_ref().map_or(&options.policy, |own| &own.0);
        let key = self.key.as_ref().unwrap_or(&KeyText::EMPTY);
        Origin::of_request(options.function, policy).keyed(Some(key))
    }
}

impl<S: Sender> Exchange<S> {
    // An `async fn` would hold `self` twice.
    #[allow(clippy::manual_async_fn)]
    fn run(mut self) -> impl Future<Output = Reply<S>> + Send {
        async move {
            if let Err(unknown) = self.whose.origin(self.sender.options()).check_name() {
                return Err(self.sender.error(OwnError::UnknownPolicy(unknown)));
            }
            let mut needs_admission = self.first_needs_admission();
            loop {
                if needs_admission {
                    self.admit().await?;
                }
                let notes = Notes {
                    is_grpc: self.is_grpc,
                    tells_server: self.sender.options().tells_server,
                    attempt: self.call.attempt(),
                    timeout: self.call.timeout(),
                };
                let reply = {
                    let (alarm, sender) = (self.call.alarm(sleep), &mut self.sender);
                    let attempt = pin!(sender.send(|headers| notes.add_to(headers)));
                    self.call.limit(attempt, alarm, |_| true).await
                };
                let reply = reply.unwrap_or_else(|| Err(self.sender.error(OwnError::TimedOut)));
                if !self.is_to_be_retried(&reply) {
                    return reply;
                }
                let (wait, body) = (self.call.wait(sleep), reply.ok().and_then(S::into_body));
                if let Some((version, body)) = body {
                    Box::pin(leftover::read_off(version, body)).await;
                }
                wait.await;
                needs_admission = true;
            }
        }
    }

    fn first_needs_admission(&mut self) -> bool {
        if self.whose.origin(self.sender.options()).is_free() {
            return false;
        }
        self.whose.key = Some(self.own_key());
        self.call.needs_admission(|| self.whose.origin(self.sender.options()).pass())
    }

    /// Waits at the breaker, if it is open.
    async fn admit(&mut self) -> Result<(), S::Error> {
        while self.call.admit(&self.whose.origin(self.sender.options())) {
            self.sender.step_aside();
            let _ = self.call.wait_in_line().await;
        }
        let Some(open) = self.call.refusal() else { return Ok(()) };
        let options = self.sender.options();
        let event = self.call.refuse_request(&self.whose.origin(options), open);
        options.tell(Outcome::from_error(&open), &Event::GiveUp(event));
        Err(self.sender.error(OwnError::BreakerOpen(open)))
    }

    /// Records how the attempt has ended.
    fn is_to_be_retried(&mut self, reply: &Reply<S>) -> bool {
        let (outcome, route) = (S::outcome(reply), self.sender.route(reply));
        let options = self.sender.options();
        let is_success = outcome.error().is_none()
            && outcome.status().is_some_and(|status| status.as_u16() < 400)
            && !(self.is_grpc && outcome.grpc_status().is_some_and(|code| code != 0))
            && !(options.judges_successes
                && ((options.when)(outcome) || (options.down_when)(outcome)));
        if route != Route::Direct || self.call.attempt() > 1 {
            self.follow(&route);
        }
        if is_success {
            self.call.succeed(|| self.whose.origin(self.sender.options()));
        }
        !is_success && self.fail(outcome, &route)
    }

    /// Takes the call to the destination whose outcome the attempt has ended with.
    #[cold]
    fn follow(&mut self, route: &Route) {
        let own = self.own_key();
        let last = match route {
            Route::Redirected(Some(uri)) => self.key_of(uri),
            Route::Direct => own,
            Route::Redirected(None) | Route::Unseen => return,
        };
        let present = self.whose.key.get_or_insert(own);
        if present.as_str() != last.as_str() {
            let has_answered = present.as_str() == own.as_str();
            let from =
                Whose { policy: self.whose.policy.clone(), key: self.whose.key.replace(last) };
            let options = self.sender.options();
            self.call.redirect(&from.origin(options), has_answered, &self.whose.origin(options));
        }
    }

    /// Records that the attempt has failed, and says whether there is to be a retry.
    #[cold]
    fn fail(&mut self, outcome: Outcome<'_>, route: &Route) -> bool {
        let own = self.own_key();
        let is_at_own = self.whose.key.get_or_insert(own).as_str() == own.as_str();
        let (sender, options) = (&self.sender, self.sender.options().clone());

        // Under an idempotency key, 409 is the answer while an earlier attempt is still being served.
        let is_in_progress = self.may_be_running
            && outcome.has_status(&[409])
            && rules::has_idempotency_key(sender.headers());
        let is_retryable =
            ((options.when)(outcome) || is_in_progress) && !rules::forbids_retry(outcome);
        let was_not_served = self.was_not_served(outcome, route);
        self.may_be_running |= !was_not_served;
        let may_repeat = was_not_served
            || match self.repeat {
                Some(repeat) => repeat == Repeat::Safe,
                None => (options.repeatable)(sender.method(), sender.path(), sender.headers()),
            };
        let is_down = match (options.down_when)(outcome) {
            // The request's own host has answered, and the one that failed is not known.
            _ if is_at_own && *route == Route::Redirected(None) => None,
            true => Some(true),
            false if outcome.error().is_some_and(is_our_timeout) => Some(true),
            // An error of our own side, such as a bad URL, is no answer from the server.
            false => outcome.status().map(|_| false),
        };
        let retry_after = is_retryable.then(|| (options.retry_after)(outcome)).flatten();
        let (text, origin) =
            (Failed { method: sender.method().clone(), outcome }, self.whose.origin(&options));

        let mut event = None;
        let is_retried = self.sender.keep_if(|resend| {
            let failed = FailedRequest {
                is_retryable: is_retryable
                    && !matches!(resend, Resend::BodyFailed | Resend::ServiceFailed),
                is_down: is_down.filter(|_| resend != Resend::BodyFailed),
                retry_after,
                hint_is_estimate: retry_after.is_some_and(|hint| rules::is_estimate(hint, outcome)),
                veto: match (may_repeat, resend) {
                    (false, _) => Some(Reason::UnsafeToRepeat),
                    (true, Resend::Possible) => None,
                    (true, _) => Some(Reason::BodyNotKept),
                },
            };
            matches!(event.insert(self.call.fail_request(&origin, failed, &text)), Event::Retry(_))
        });
        event.inspect(|event| options.tell(outcome, event));
        is_retried
    }

    /// Whether it is certain that no server has done the request's work in this attempt.
    fn was_not_served(&self, outcome: Outcome<'_>, route: &Route) -> bool {
        *route == Route::Direct
            && (rules::was_never_sent(outcome)
                || outcome.fault() == Some(Fault::GoneAway) && self.sender.is_cleared_by_goaway()
                || rules::was_refused(outcome) && self.repeat != Some(Repeat::Unsafe))
    }

    fn own_key(&self) -> KeyText {
        let (sender, mut key) = (&self.sender, KeyText::EMPTY);
        match sender.options().key.as_ref().and_then(|rule| Some((rule, sender.uri()?))) {
            Some((rule, uri)) => rule.write(&uri, sender.headers(), &mut key),
            None => sender.write_host(&mut key),
        }
        key
    }

    /// The key of a request to which ours was redirected.
    fn key_of(&self, uri: &Uri) -> KeyText {
        let mut key = KeyText::EMPTY;
        match &self.sender.options().key {
            Some(rule) => rule.write(uri, self.sender.headers(), &mut key),
            None => {
                let authority = uri.authority().map_or("", |authority| authority.as_str());
                write_host_and_port(&mut key, authority, uri.scheme_str() == Some("https"));
            }
        }
        key
    }
}

fn is_our_timeout(error: &(dyn std::error::Error + 'static)) -> bool {
    crate::fault::chain(error).any(|error| error.is::<TimedOut>())
}

/// The `error` of an event.
struct Failed<'a> {
    method: Method,
    outcome: Outcome<'a>,
}

impl fmt::Display for Failed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.method, self.outcome)?;
        if rules::forbids_retry(self.outcome) {
            f.write_str(", and the server says not to retry")?;
        }
        Ok(())
    }
}
