//! One attempt at a stored message. The queue, Kafka and RabbitMQ share it, and add
//! only the keeping of messages.

pub(crate) mod breaker;
mod error;
mod local;
mod options;
mod reconnect;
mod stored;

use std::any::{Any, type_name};
use std::error::Error;
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::{Arc, Once};
use std::time::{Duration, UNIX_EPOCH};

use breaker::{Admitted, Evidence, Sign};
pub use error::HandlerError;
pub use local::{History, LocalBreaker, Pass};
pub use reconnect::Reconnect;
pub use stored::StateError;

use crate::call::{Call, Chosen, Origin, PolicyOrName, caller};
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent, RetryEvent};
use crate::guards::Change;
use crate::key::KeyText;
use crate::kind::Kind;
use crate::machine::{Decision, Excuse, Failure, State};
use crate::policy::Breaker;
use crate::reason::Reason;
use crate::registry::held::Held;
use crate::secrets::without_secrets;
use crate::telemetry;

type Running<E> = Pin<Box<dyn Future<Output = Result<(), E>> + Send>>;
type Question<E, A> = Box<dyn Fn(&E) -> A + Send + Sync>;

/// A user's handler of messages `M`, with its policy and options.
#[allow(missing_docs, clippy::type_complexity)]
pub struct Handler<M, E> {
    policy: Chosen,
    function: &'static str,
    handle: Box<dyn Fn(M) -> Running<E> + Send + Sync>,
    pub when: Vec<Question<E, bool>>,
    pub down_when: Vec<Question<E, bool>>,
    pub snooze: Vec<Question<E, Option<Duration>>>,
    pub retry_after: Vec<Question<E, Option<Duration>>>,
    pub on_retry: Vec<Box<dyn Fn(&HandlerError<E>, &RetryEvent<'_>) + Send + Sync>>,
    pub on_give_up: Vec<Box<dyn Fn(&HandlerError<E>, &GiveUpEvent<'_>) + Send + Sync>>,
    pub source: Box<dyn Fn(&E) -> Option<&(dyn Error + 'static)> + Send + Sync>,
    pub grace: Duration,
    pub concurrency: usize,
    /// For a consumer that has no store to keep its breakers in.
    pub local: LocalBreaker,
    warned_of_breaker: Once,
    _held: Option<Arc<Held>>,
}

/// What is to become of a message after an attempt.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Handled<E> {
    Done,
    /// Keep `state` with the message, and hand it over again after `wait`.
    Retry {
        wait: Duration,
        state: State,
    },
    /// Store a dead letter, and only then call [`Handler::gave_up`].
    GiveUp(GiveUp<E>),
}

/// Why a message is to be a dead letter.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct GiveUp<E> {
    pub attempts: u32,
    pub reason: Reason,
    /// The error's text, cut to a length that fits a header.
    pub text: String,
    error: HandlerError<E>,
}

impl<E: Display> GiveUp<E> {
    /// `attempts` counts those that were made.
    pub fn new(attempts: u32, reason: Reason, error: HandlerError<E>) -> Self {
        Self { attempts, reason, text: describe(&error, None), error }
    }
}

/// One attempt, as a consumer with breakers is told it.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Outcome<E> {
    pub handled: Handled<E>,
    /// The error's text, cut as in [`GiveUp`], if the message is to be retried.
    pub error: String,
    pub evidence: Option<Evidence>,
}

impl<E> From<Handled<E>> for Outcome<E> {
    fn from(handled: Handled<E>) -> Self {
        Self { handled, error: String::new(), evidence: None }
    }
}

impl<M, E: Display> Handler<M, E> {
    /// A handler with every option at its default.
    pub fn new<F, A>(policy: impl PolicyOrName, handle: F) -> Self
    where
        F: Fn(M) -> A + Send + Sync + 'static,
        A: Future<Output = Result<(), E>> + Send + 'static,
    {
        Self {
            policy: Chosen::new(&policy),
            function: type_name::<F>(),
            handle: Box::new(move |message| Box::pin(handle(message))),
            when: Vec::new(),
            down_when: Vec::new(),
            snooze: Vec::new(),
            retry_after: Vec::new(),
            on_retry: Vec::new(),
            on_give_up: Vec::new(),
            source: Box::new(|_| None),
            // Inside the 30 s that Kubernetes allows a process by default.
            grace: Duration::from_secs(20),
            concurrency: 16,
            local: LocalBreaker::default(),
            warned_of_breaker: Once::new(),
            _held: Origin::new(type_name::<F>(), &policy, Kind::Message).hold(),
        }
    }

    /// The concurrency, or why the consumer must not start. A consumer asks once, as it starts.
    pub fn check(&self) -> Result<usize, String> {
        if !(1..=100_000).contains(&self.concurrency) {
            return Err(format!("concurrency is {}; use 1 to 100,000", self.concurrency));
        }
        self.origin(None).check_name().map_err(|unknown| unknown.to_string())?;
        Ok(self.concurrency)
    }

    /// The policy's breaker, as it is now. It warns, once, of one under which nothing gives up.
    pub fn breaker(&self) -> Option<Breaker> {
        let (breaker, deadline) =
            self.origin(None).read(|policy, _| (policy.breaker, policy.deadline));
        if breaker.is_some() && deadline.is_none() {
            self.warned_of_breaker.call_once(|| {
                let name = self.policy.choice().name().map(|name| format!(" `{name}`"));
                telemetry::warn(&format_args!(
                    "the policy{} has a `breaker` and no `deadline`, so the messages of a \
                     destination that never comes back are never given up",
                    name.unwrap_or_default(),
                ));
            });
        }
        breaker
    }

    /// Makes one attempt, tells the [`local`](Self::local) breaker of it, and reports a retry. `now`
    /// reads the clock that deadlines count on.
    pub async fn attempt(
        &self,
        pass: Pass,
        history: &mut History,
        id: &(impl Display + ?Sized),
        message: M,
        state: State,
        now: impl FnOnce() -> Duration,
    ) -> Handled<E> {
        let mut call = Call::resuming(&self.origin(None), state);
        let (handled, sign) = match self.run(&mut call, message).await {
            Ok(()) => {
                call.succeed(|| self.origin(None));
                if self.local.is_at_rest() {
                    self.local.note_answer(&pass);
                    return Handled::Done;
                }
                (Handled::Done, Sign::Up)
            }
            Err(error) => {
                let (outcome, sign) =
                    self.decide(&id.to_string(), pass.admitted(), call, error, now());
                (outcome.handled, sign)
            }
        };
        match sign {
            Sign::Up => self.local.note_answer(&pass),
            Sign::Down(_) if self.local.note_failure(&pass, history) => {}
            Sign::Down(_) => return handled,
        }
        if let Some(evidence) = Evidence::new(pass.admitted(), self.breaker(), sign) {
            let origin = self.origin(None);
            let count_open = || origin.read(|policy, _| Some(policy.guards.get()?.count_open()));
            origin.report_change(self.local.witness(&evidence, count_open));
        }
        handled
    }

    /// The same, for a consumer that keeps a breaker for each destination in its store.
    pub async fn attempt_as(
        &self,
        admitted: Admitted<'_>,
        id: &str,
        message: M,
        state: State,
        now: impl FnOnce() -> Duration,
    ) -> Outcome<E> {
        let key = admitted.key.map(KeyText::new);
        let mut call = Call::resuming(&self.origin(key.as_ref()), state);
        let (outcome, sign) = match self.run(&mut call, message).await {
            Ok(()) => {
                call.succeed(|| self.origin(key.as_ref()));
                (Handled::Done.into(), Sign::Up)
            }
            Err(error) => self.decide(id, admitted, call, error, now()),
        };
        Outcome { evidence: Evidence::new(admitted, self.breaker(), sign), ..outcome }
    }

    /// Counts as an attempt a failure that kept the handler from running, and reports a retry. It
    /// shows nothing of the destination.
    pub fn fail(
        &self,
        id: &str,
        key: Option<&str>,
        error: HandlerError<E>,
        state: State,
        now: Duration,
    ) -> Outcome<E> {
        let call = Call::resuming(&self.origin(key.map(KeyText::new).as_ref()), state);
        self.decide(id, Admitted { key, ..Admitted::default() }, call, error, now).0
    }

    fn decide(
        &self,
        id: &str,
        Admitted { key, is_probe, .. }: Admitted<'_>,
        call: Call,
        error: HandlerError<E>,
        now: Duration,
    ) -> (Outcome<E>, Sign) {
        let (attempt, key) = (call.attempt(), key.map(KeyText::new));
        let Reading { failure, is_down, snooze } = self.classify(&error, Failure::at(now));
        let is_failed_probe = is_probe && is_down && self.breaker().is_some();
        let excuse = snooze.map(Excuse::Snooze).or(is_failed_probe.then_some(Excuse::Probe));
        let (decision, state) = call.fail_message(&self.origin(key.as_ref()), failure, excuse);
        let text = match self.text(&error) {
            caused @ ErrorText::Caused(..) => {
                describe(&error, contain(|| caused.chain()).flatten())
            }
            _ => describe(&error, None),
        };
        let outcome = match decision {
            Decision::Wait(wait) => {
                self.report(id, key.as_ref(), attempt, decision, &error);
                Outcome { error: text, ..Handled::Retry { wait, state }.into() }
            }
            Decision::Stop(reason) => {
                Handled::GiveUp(GiveUp { attempts: attempt, reason, text, error }).into()
            }
        };
        (outcome, if is_down { Sign::down(id) } else { Sign::Up })
    }

    /// Reports a message whose dead letter is safely stored.
    pub fn gave_up(&self, id: &(impl Display + ?Sized), key: Option<&str>, give_up: &GiveUp<E>) {
        let (GiveUp { attempts, reason, error, .. }, key) = (give_up, key.map(KeyText::new));
        self.report(&id.to_string(), key.as_ref(), *attempts, Decision::Stop(*reason), error);
    }

    /// Reports that a breaker has opened or closed, once that is stored.
    pub fn breaker_changed(&self, key: Option<&str>, change: Change) {
        self.origin(key.map(KeyText::new).as_ref()).report_change(Some(change));
    }

    async fn run(&self, call: &mut Call, message: M) -> Result<(), HandlerError<E>> {
        let mut running = isolate(|| (self.handle)(message))?;
        let attempt = pin!(poll_fn(move |cx| {
            isolate(|| running.as_mut().poll(cx))?.map_err(HandlerError::Returned)
        }));
        let alarm = call.alarm(tokio::time::sleep);
        call.limit(attempt, alarm, |_| true).await.unwrap_or(Err(HandlerError::TimedOut))
    }

    fn classify<'a>(&self, error: &HandlerError<E>, failure: Failure<'a>) -> Reading<'a> {
        let HandlerError::Returned(error) = error else {
            return Reading { failure, is_down: true, snooze: None };
        };
        let all = |tests: &[Question<E, bool>]| contain(|| tests.iter().all(|test| test(error)));
        let longest = |waits: &[Question<E, Option<Duration>>]| {
            contain(|| waits.iter().filter_map(|wait| wait(error)).max()).flatten()
        };
        let snooze = longest(&self.snooze);
        let is_retryable = all(&self.when) != Some(false);
        let is_down = if self.down_when.is_empty() { None } else { all(&self.down_when) };
        let hint = if is_retryable && snooze.is_none() { longest(&self.retry_after) } else { None };
        let failure = failure.retryable(is_retryable).retry_after(hint);
        Reading { failure, is_down: is_down.unwrap_or(is_retryable), snooze }
    }

    fn report(
        &self,
        id: &str,
        key: Option<&KeyText>,
        attempt: u32,
        decision: Decision,
        error: &HandlerError<E>,
    ) {
        let origin = self.origin(key);
        let event = origin.event(attempt, Some(id), decision);
        contain(|| {
            origin.report(origin.find_cell(), &event, self.text(error));
            match event {
                Event::Retry(event) => self.on_retry.iter().for_each(|tell| tell(error, &event)),
                Event::GiveUp(event) => self.on_give_up.iter().for_each(|tell| tell(error, &event)),
            }
        });
    }

    fn text<'e>(&self, error: &'e HandlerError<E>) -> ErrorText<'e> {
        match error {
            HandlerError::Returned(error) => {
                ErrorText::caused(error, contain(|| (self.source)(error)).flatten())
            }
            other => ErrorText::Display(other),
        }
    }

    fn origin<'a>(&'a self, key: Option<&'a KeyText>) -> Origin<'a> {
        Origin::new(self.function, &self.policy, Kind::Message).keyed(key)
    }
}

/// What a handler's options make of an error.
struct Reading<'a> {
    failure: Failure<'a>,
    is_down: bool,
    snooze: Option<Duration>,
}

impl<M, E> fmt::Debug for Handler<M, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handler")
            .field("function", &self.function)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}

/// The time since 1970, which is what machines that share a message can agree on.
pub fn wall_clock() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The error's text, or its `chain` of causes if it has one, as it is stored: without secrets, and cut to
/// a length that fits a header.
fn describe(error: &dyn Display, chain: Option<String>) -> String {
    const LONGEST_TEXT: usize = 1000;
    let text = chain.or_else(|| contain(|| format!("{error:#}"))).unwrap_or_default();
    without_secrets(&text).chars().take(LONGEST_TEXT).collect()
}

/// Runs a user's hook. A panic in it must not cost the message.
fn contain<R>(hook: impl FnOnce() -> R) -> Option<R> {
    let outcome = catch_unwind(AssertUnwindSafe(hook));
    outcome.map_err(|_| telemetry::warn(&"a hook of a message handler panicked")).ok()
}

/// Runs part of a handler. A panic in it is a failed attempt, and no `Caller` is waiting for it.
fn isolate<R, E>(part: impl FnOnce() -> R) -> Result<R, HandlerError<E>> {
    caller::outside(|| catch_unwind(AssertUnwindSafe(part))).map_err(panicked)
}

fn panicked<E>(payload: Box<dyn Any + Send>) -> HandlerError<E> {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    HandlerError::Panicked(text.or(payload.downcast_ref().copied()).unwrap_or_default().to_owned())
}
