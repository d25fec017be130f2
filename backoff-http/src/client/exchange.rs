//! One request's attempts: it applies the rules to each outcome, and tells core's `Call`.

use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};

use backoff_core::__private::http::{
    Attempt, Call, ErrorText, Event, InCaller, KeyText, Origin, Shows, Verdict, sleep,
};
use backoff_core::{Caller, Reason};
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
        is_elsewhere: false,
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
    /// Whether a redirect has taken the call to another destination than the request's own.
    is_elsewhere: bool,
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
            let mut next = self.shortcut();
            loop {
                let at_home = match self.is_elsewhere {
                    true => Box::pin(self.admit_at_home()).await?,
                    false => None,
                };
                let mut attempt = match next.take() {
                    Some(attempt) => attempt,
                    None => self.admit().await?,
                };
                let notes = Notes {
                    is_grpc: self.is_grpc,
                    tells_server: self.sender.options().tells_server,
                    attempt: self.call.attempt(),
                    timeout: attempt.timeout(),
                };
                let reply = {
                    let (alarm, sender) = (attempt.alarm(sleep), &mut self.sender);
                    let work = pin!(sender.send(|headers| notes.add_to(headers)));
                    attempt.race(work, alarm, |_| true).await
                };
                let reply = reply.unwrap_or_else(|| Err(self.sender.error(OwnError::TimedOut)));
                if !self.is_to_be_retried(attempt, &reply) {
                    return reply;
                }
                drop(at_home);
                let (wait, body) = (self.call.wait(sleep), reply.ok().and_then(S::into_body));
                if let Some((version, body)) = body {
                    Box::pin(leftover::read_off(version, body)).await;
                }
                wait.await;
            }
        }
    }

    fn shortcut(&mut self) -> Option<Attempt> {
        if self.whose.origin(self.sender.options()).has_guards() {
            self.whose.key = Some(self.own_key());
        }
        self.whose.origin(self.sender.options()).timed_shortcut()
    }

    /// Waits in line, if the destination has one.
    async fn admit(&mut self) -> Result<Attempt, S::Error> {
        let is_repeatable = self.is_repeatable();
        let admitted = poll_fn(|cx| {
            let origin = self.whose.origin(self.sender.options()).repeatable(is_repeatable);
            let polled = self.call.poll_admit(cx, &origin, |_| false);
            if polled.is_pending() {
                self.sender.step_aside();
            }
            polled
        });
        admitted.await.map_err(|refusal| {
            let (options, open) = (self.sender.options(), refusal.open);
            let event =
                self.call.give_up(refusal, &self.whose.origin(options), ErrorText::Display(&open));
            options.tell(Outcome::from_error(&open), &Event::GiveUp(event));
            self.sender.error(OwnError::BreakerOpen(open))
        })
    }

    /// Takes a turn at the request's own throttle, for a retry that is to wait where it was redirected to.
    async fn admit_at_home(&mut self) -> Result<Option<Attempt>, S::Error> {
        if !self.whose.origin(self.sender.options()).has_throttle() {
            return Ok(None);
        }
        let (own, call) = (self.own_key(), std::mem::replace(&mut self.call, Call::new()));
        let elsewhere = self.whose.key.replace(own);
        let admitted = self.admit().await;
        (self.call, self.whose.key) = (call, elsewhere);
        admitted.map(Some)
    }

    fn is_repeatable(&self) -> bool {
        let sender = &self.sender;
        self.repeat.map_or_else(
            || (sender.options().repeatable)(sender.method(), sender.path(), sender.headers()),
            |repeat| repeat == Repeat::Safe,
        )
    }

    /// Records how the attempt has ended.
    fn is_to_be_retried(&mut self, mut attempt: Attempt, reply: &Reply<S>) -> bool {
        let (outcome, route) = (S::outcome(reply), self.sender.route(reply));
        let options = self.sender.options();
        let is_success = outcome.error().is_none()
            && outcome.status().is_some_and(|status| status.as_u16() < 400)
            && !(self.is_grpc && outcome.grpc_status().is_some_and(|code| code != 0))
            && !(options.judges_successes
                && (options.is_retryable(outcome, false)
                    || (options.down_when)(outcome)
                    || (options.busy_when)(outcome)));
        if route != Route::Direct || self.is_elsewhere {
            self.follow(&mut attempt, &route);
        }
        // A call with no key has had a policy with no guards.
        if self.whose.key.is_some() {
            self.heed_rate_limits(outcome);
        }
        if is_success {
            self.call.succeed(attempt, || self.whose.origin(self.sender.options()));
            return false;
        }
        self.fail(attempt, outcome, &route)
    }

    /// Pauses a throttled destination whose reply says that nothing is left.
    fn heed_rate_limits(&mut self, outcome: Outcome<'_>) {
        let origin = self.whose.origin(self.sender.options());
        if let Some(pause) = origin.has_throttle().then(|| rules::spent_for(outcome)).flatten() {
            self.call.pause(&origin, pause);
        }
    }

    /// Takes the call to the destination whose outcome the attempt has ended with.
    #[cold]
    fn follow(&mut self, attempt: &mut Attempt, route: &Route) {
        let own = self.own_key();
        let last = match route {
            Route::Redirected(Some(uri)) => self.key_of(uri),
            Route::Direct => own,
            Route::Redirected(None) | Route::Unseen => return,
        };
        let present = self.whose.key.get_or_insert(own);
        if present.as_str() != last.as_str() {
            let has_answered =
                !std::mem::replace(&mut self.is_elsewhere, last.as_str() != own.as_str());
            let from =
                Whose { policy: self.whose.policy.clone(), key: self.whose.key.replace(last) };
            let options = self.sender.options();
            self.call.redirect(
                attempt,
                (&from.origin(options), has_answered),
                &self.whose.origin(options),
            );
        }
    }

    /// Records that the attempt has failed, and says whether there is to be a retry.
    #[cold]
    fn fail(&mut self, attempt: Attempt, outcome: Outcome<'_>, route: &Route) -> bool {
        if self.whose.key.is_none() {
            self.whose.key = Some(self.own_key());
        }
        let (sender, options) = (&self.sender, self.sender.options().clone());

        // Under an idempotency key, 409 is the answer while an earlier attempt is still being served.
        let is_in_progress = self.may_be_running
            && outcome.has_status(&[409])
            && rules::has_idempotency_key(sender.headers());
        let has_throttle = self.whose.origin(&options).has_throttle();
        let is_retryable = (options.is_retryable(outcome, has_throttle) || is_in_progress)
            && !rules::forbids_retry(outcome);
        let is_busy = has_throttle && (options.busy_when)(outcome);
        let was_not_served = self.was_not_served(outcome, route);
        self.may_be_running |= !was_not_served;
        let may_repeat = was_not_served || self.is_repeatable();
        let shows = match (options.down_when)(outcome) {
            // The request's own host has answered, and the one that failed is not known.
            _ if !self.is_elsewhere && *route == Route::Redirected(None) => Shows::Nothing,
            true => Shows::Down,
            false if outcome.status().is_some() => Shows::Up,
            false if attempt.has_timed_out() => Shows::Down,
            // An error of our own side, such as a bad URL, is no answer from the server.
            false => Shows::Nothing,
        };
        let retry_after =
            (is_retryable || is_busy).then(|| (options.retry_after)(outcome)).flatten();
        let (text, origin) =
            (Failed { method: sender.method().clone(), outcome }, self.whose.origin(&options));

        let mut event = None;
        let is_retried = self.sender.keep_if(|resend| {
            let verdict = Verdict {
                is_retryable: is_retryable
                    && !matches!(resend, Resend::BodyFailed | Resend::ServiceFailed),
                shows: if resend == Resend::BodyFailed { Shows::Nothing } else { shows },
                is_busy,
                retry_after,
                hint_is_estimate: retry_after.is_some_and(|hint| rules::is_estimate(hint, outcome)),
                veto: match (may_repeat, resend) {
                    (false, _) => Some(Reason::UnsafeToRepeat),
                    (true, Resend::Possible) => None,
                    (true, _) => Some(Reason::BodyNotKept),
                },
            };
            matches!(
                event.insert(self.call.fail(attempt, &origin, verdict, ErrorText::Display(&text))),
                Event::Retry(_)
            )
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
