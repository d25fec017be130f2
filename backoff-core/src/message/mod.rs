//! One attempt at a stored message. The queue, Kafka and RabbitMQ share it, and add
//! only the keeping of messages.

mod error;
mod options;
mod reconnect;
mod stored;

use std::any::{Any, type_name};
use std::error::Error;
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

pub use error::HandlerError;
pub use reconnect::Reconnect;
pub use stored::StateError;

use crate::call::{Call, Chosen, Origin, PolicyOrName, caller};
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent, RetryEvent};
use crate::kind::Kind;
use crate::machine::{Decision, Failure, State};
use crate::reason::Reason;
use crate::registry::held::{Held, hold};
use crate::registry::{installed, nearest_installed};
use crate::settings::suggest::quoted;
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
    pub retry_after: Vec<Question<E, Option<Duration>>>,
    pub on_retry: Vec<Box<dyn Fn(&HandlerError<E>, &RetryEvent<'_>) + Send + Sync>>,
    pub on_give_up: Vec<Box<dyn Fn(&HandlerError<E>, &GiveUpEvent<'_>) + Send + Sync>>,
    pub source: Box<dyn Fn(&E) -> Option<&(dyn Error + 'static)> + Send + Sync>,
    pub requires_installed_policy: bool,
    pub grace: Duration,
    pub concurrency: usize,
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
    const LONGEST_TEXT: usize = 1000;

    /// `attempts` counts those that were made.
    pub fn new(attempts: u32, reason: Reason, error: HandlerError<E>) -> Self {
        let text = contain(|| format!("{error:#}")).unwrap_or_default();
        Self::described(attempts, reason, error, &text)
    }

    fn described(attempts: u32, reason: Reason, error: HandlerError<E>, text: &str) -> Self {
        Self { attempts, reason, text: text.chars().take(Self::LONGEST_TEXT).collect(), error }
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
            retry_after: Vec::new(),
            on_retry: Vec::new(),
            on_give_up: Vec::new(),
            source: Box::new(|_| None),
            requires_installed_policy: false,
            // Inside the 30 s that Kubernetes allows a process by default.
            grace: Duration::from_secs(20),
            concurrency: 16,
            _held: policy.choice().name().map(|name| hold(type_name::<F>(), name)),
        }
    }

    /// The concurrency, or why the consumer must not start. A consumer asks once, as it starts.
    pub fn check(&self) -> Result<usize, String> {
        if !(1..=100_000).contains(&self.concurrency) {
            return Err(format!("concurrency is {}; use 1 to 100,000", self.concurrency));
        }
        if let Some(name) = self.policy.choice().name().filter(|name| installed(name).is_none()) {
            let advice = nearest_installed(name).map_or_else(
                || "install it before the consumer starts".into(),
                |nearest| format!("did you mean {}?", quoted(nearest)),
            );
            let missing = format!("no policy named {} is installed", quoted(name));
            if self.requires_installed_policy {
                return Err(format!("{missing}; {advice}"));
            }
            telemetry::error(&format_args!(
                "{missing}, so the consumer of `{}` runs on the default policy, and makes a dead \
                 letter after three quick retries; {advice}",
                self.function,
            ));
        }
        Ok(self.concurrency)
    }

    /// Makes one attempt, and reports a retry. `now` reads the clock that deadlines count on.
    pub async fn attempt(
        &self,
        id: &(impl Display + ?Sized),
        message: M,
        state: State,
        now: impl FnOnce() -> Duration,
    ) -> Handled<E> {
        let mut call = Call::resuming(&self.origin(), state);
        let Err(error) = self.run(&mut call, message).await else {
            call.succeed(|| self.origin());
            return Handled::Done;
        };
        self.decide(id, call, error, now())
    }

    /// Counts as an attempt a failure that kept the handler from running, and reports a retry.
    pub fn fail(
        &self,
        id: &(impl Display + ?Sized),
        error: HandlerError<E>,
        state: State,
        now: Duration,
    ) -> Handled<E> {
        self.decide(id, Call::resuming(&self.origin(), state), error, now)
    }

    fn decide(
        &self,
        id: &(impl Display + ?Sized),
        call: Call,
        error: HandlerError<E>,
        now: Duration,
    ) -> Handled<E> {
        let (attempt, failure) = (call.attempt(), self.classify(&error, Failure::at(now)));
        match call.fail_message(&self.origin(), failure) {
            (decision @ Decision::Wait(wait), state) => {
                self.report(&id.to_string(), attempt, decision, &error);
                Handled::Retry { wait, state }
            }
            (Decision::Stop(reason), _) => {
                Handled::GiveUp(match contain(|| self.text(&error).chain()).flatten() {
                    Some(chain) => GiveUp::described(attempt, reason, error, &chain),
                    None => GiveUp::new(attempt, reason, error),
                })
            }
        }
    }

    /// Reports a message whose dead letter is safely stored.
    pub fn gave_up(&self, id: &(impl Display + ?Sized), give_up: &GiveUp<E>) {
        let GiveUp { attempts, reason, error, .. } = give_up;
        self.report(&id.to_string(), *attempts, Decision::Stop(*reason), error);
    }

    async fn run(&self, call: &mut Call, message: M) -> Result<(), HandlerError<E>> {
        let mut running = isolate(|| (self.handle)(message))?;
        let attempt = pin!(poll_fn(move |cx| {
            isolate(|| running.as_mut().poll(cx))?.map_err(HandlerError::Returned)
        }));
        let alarm = call.alarm(tokio::time::sleep);
        call.limit(attempt, alarm).await.unwrap_or(Err(HandlerError::TimedOut))
    }

    fn classify<'a>(&self, error: &HandlerError<E>, failure: Failure<'a>) -> Failure<'a> {
        let HandlerError::Returned(error) = error else { return failure };
        if contain(|| self.when.iter().all(|when| when(error))) == Some(false) {
            return failure.retryable(false);
        }
        failure.retry_after(
            contain(|| self.retry_after.iter().filter_map(|hint| hint(error)).max()).flatten(),
        )
    }

    fn report(&self, id: &str, attempt: u32, decision: Decision, error: &HandlerError<E>) {
        let origin = self.origin();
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

    fn origin(&self) -> Origin<'_> {
        Origin::new(self.function, &self.policy, Kind::Message)
    }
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
