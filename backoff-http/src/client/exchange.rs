//! One request's attempts: it applies the rules to each outcome, and tells core's `Call`.

use std::fmt;
use std::ops::Deref;
use std::pin::{Pin, pin};

use backoff_core::__private::http::{Call, FailedRequest, InCaller, KeyText, Origin, sleep};
use backoff_core::{Caller, Reason};
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, Method};

use super::marks::{Repeat, UsePolicy};
use super::notes::Notes;
use super::{Options, OwnError, Reply, Resend, Saved, Sender};
use crate::{Outcome, headers, rules};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// `O` points to the client's options.
pub(crate) struct Exchange<O> {
    whose: Whose<O>,
    call: Call,
    repeat: Option<Repeat>,
    is_grpc: bool,
    pub(crate) saved: Saved,
}

/// What the origin of the call is made from.
struct Whose<O> {
    options: O,
    policy: Option<UsePolicy>,
    /// It is worked out only once the policy has a use for it, or an attempt has failed.
    key: Option<KeyText>,
}

impl<O: Deref<Target = Options>> Whose<O> {
    #[inline]
    fn origin(&self) -> Origin<'_> {
        let policy = self.policy.as_ref().map_or(&self.options.policy, |own| &own.0);
        let key = self.key.as_ref().unwrap_or(&KeyText::EMPTY);
        Origin::of_request(self.options.function, policy).keyed(Some(key))
    }
}

impl<O: Deref<Target = Options> + Send + Sync> Exchange<O> {
    #[inline(always)]
    pub(crate) fn new(
        options: O,
        method: &Method,
        given: &HeaderMap,
        marks: &Extensions,
        saved: Saved,
    ) -> Self {
        let is_grpc = || {
            let kind = given.get(CONTENT_TYPE);
            kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
        };
        let (policy, repeat) = match marks.is_empty() {
            true => (None, None),
            false => (marks.get().cloned(), marks.get().copied()),
        };
        Self {
            whose: Whose { options, policy, key: None },
            call: Call::new(),
            repeat,
            is_grpc: method == Method::POST && is_grpc(),
            saved,
        }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn options(&self) -> &O {
        &self.whose.options
    }

    /// Whether the first attempt can simply be sent. If not, [`begin`](Self::begin).
    #[inline(always)]
    pub(crate) fn can_just_send(
        &mut self,
        given: &HeaderMap,
        key: impl FnOnce(&mut KeyText),
    ) -> bool {
        let whose = &mut self.whose;
        if whose.options.tells_server || self.is_grpc && headers::grpc_timeout(given).is_some() {
            return false;
        }
        let origin = whose.origin();
        let hash =
            if whose.policy.is_some() { origin.name_hash() } else { whose.options.name_hash };
        if origin.is_free_by_hash(hash) {
            return true;
        }
        key(whose.key.insert(KeyText::EMPTY));
        !self.call.needs_admission(|| whose.origin().pass_by_hash(hash))
    }

    /// Makes all the attempts.
    pub(crate) fn begin<'a, S>(mut self, sender: S, given: HeaderMap) -> BoxFuture<'a, Reply<S>>
    where
        S: Sender + 'a,
        O: 'a,
    {
        self.find_key(&sender, &given);
        // A gRPC call's timeout is for all its attempts together.
        match self.is_grpc.then(|| headers::grpc_timeout(&given)).flatten() {
            Some(timeout) => {
                Box::pin(InCaller::new(Caller::new().deadline(timeout), self.go_on(sender, given)))
            }
            None => Box::pin(self.go_on(sender, given)),
        }
    }

    /// Waits, and makes the attempts after one that [failed](Self::fail).
    pub(crate) fn retry<'a, S>(self, sender: S, next: HeaderMap) -> BoxFuture<'a, Reply<S>>
    where
        S: Sender + 'a,
        O: 'a,
    {
        let (wait, attempts) = (self.call.wait(sleep), Box::pin(self.go_on(sender, next)));
        Box::pin(async move {
            wait.await;
            attempts.await
        })
    }

    // An `async fn` would hold each argument twice.
    #[allow(clippy::manual_async_fn)]
    fn go_on<S: Sender>(
        mut self,
        mut sender: S,
        mut next: HeaderMap,
    ) -> impl Future<Output = Reply<S>> + Send {
        async move {
            loop {
                while self.call.admit(&self.whose.origin()) {
                    sender.step_aside();
                    let _ = self.call.wait_in_line().await;
                }
                if let Some(open) = self.call.refusal() {
                    self.call.refuse_request(&self.whose.origin(), open);
                    return Err(sender.error(OwnError::BreakerOpen(open)));
                }
                let notes = Notes {
                    is_grpc: self.is_grpc,
                    tells_server: self.whose.options.tells_server,
                    attempt: self.call.attempt(),
                    timeout: self.call.timeout(),
                };
                let finished = {
                    // Its headers depend on the attempt that it is inside, so all of it runs in a poll.
                    let attempt = pin!(async { sender.send(|| notes.add_to(next)).await });
                    let alarm = self.call.alarm(sleep);
                    self.call.limit(attempt, alarm).await
                };
                // A response holds its connection, so it is dropped before the wait.
                {
                    let reply = finished.unwrap_or_else(|| Err(sender.error(OwnError::TimedOut)));
                    if self.accepts(S::outcome(&reply)) {
                        return reply;
                    }
                    let Some(headers) = self.fail(&mut sender, S::outcome(&reply)) else {
                        return reply;
                    };
                    next = headers;
                }
                self.call.wait(sleep).await;
            }
        }
    }

    /// Whether the attempt has succeeded, which this records. If not, [`fail`](Self::fail).
    #[inline(always)]
    pub(crate) fn accepts(&mut self, outcome: Outcome<'_>) -> bool {
        let options = &*self.whose.options;
        let is_success = outcome.error().is_none()
            && outcome.status().is_some_and(|status| status.as_u16() < 400)
            && !(self.is_grpc && outcome.grpc_status().is_some_and(|code| code != 0))
            && !(options.judges_successes
                && ((options.when)(outcome) || (options.down_when)(outcome)));
        if is_success {
            self.call.succeed(|| self.whose.origin());
        }
        is_success
    }

    /// Records that the attempt has failed. If there is to be a retry, this gives its headers.
    #[cold]
    #[inline(never)]
    pub(crate) fn fail(
        &mut self,
        sender: &mut impl Sender,
        outcome: Outcome<'_>,
    ) -> Option<HeaderMap> {
        let (restored, none) = (self.saved.headers(), HeaderMap::new());
        let given = restored.as_ref().unwrap_or(&none);
        self.find_key(sender, given);

        let (options, (method, path)) = (&*self.whose.options, sender.method_and_path());
        let is_retryable = (options.when)(outcome) && !rules::forbids_retry(outcome);
        let is_down = (options.down_when)(outcome);
        let may_repeat = rules::was_never_sent(outcome) && sender.is_own_failure(outcome)
            || match self.repeat {
                Some(repeat) => repeat == Repeat::Safe,
                None => (options.repeatable)(method, path, given),
            };
        let retry_after = is_retryable.then(|| (options.retry_after)(outcome)).flatten();
        let text = Failed { method: method.clone(), outcome };

        let retries = sender.keep_if(|resend| {
            let is_kept = resend == Resend::Possible && restored.is_some();
            let failed = FailedRequest {
                is_retryable: is_retryable
                    && !matches!(resend, Resend::BodyFailed | Resend::ServiceFailed),
                // An error of our own side, such as a bad URL, is no answer from the server.
                is_down: Some(is_down)
                    .filter(|_| resend != Resend::BodyFailed)
                    .filter(|&is_down| is_down || outcome.status().is_some()),
                retry_after,
                veto: match (may_repeat, is_kept) {
                    (false, _) => Some(Reason::UnsafeToRepeat),
                    (true, false) => Some(Reason::BodyNotKept),
                    (true, true) => None,
                },
            };
            self.call.fail_request(&self.whose.origin(), failed, &text)
        });
        restored.filter(|_| retries)
    }

    fn find_key(&mut self, sender: &impl Sender, given: &HeaderMap) {
        if self.whose.key.is_none() {
            sender.write_key(self.whose.key.insert(KeyText::EMPTY), given);
        }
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
