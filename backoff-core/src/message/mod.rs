//! Drives the state machine for a stored message. The queue, Kafka and RabbitMQ share it, and add
//! only the keeping of messages.

mod error;
mod options;
mod reconnect;
mod stored;

use std::any::{Any, type_name};
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

pub use error::HandlerError;
pub use reconnect::Reconnect;
pub use stored::StateError;

use crate::driver::{Choice, Chosen, Clock, ErrorText, Needs, Origin, Ruling, Verdict};
use crate::machine::{Decision, Failure, Randomness, State};
use crate::registry::held::{Held, hold};
use crate::{GiveUpEvent, PolicyOrName, Reason, RetryEvent, telemetry};

type Attempt<E> = Pin<Box<dyn Future<Output = Result<(), E>> + Send>>;
type Question<E, A> = Box<dyn Fn(&E) -> A + Send + Sync>;

/// A user's handler of messages `M`, with its policy and options.
#[allow(missing_docs, clippy::type_complexity)]
pub struct Handler<M, E> {
    policy: Chosen,
    function: &'static str,
    handle: Box<dyn Fn(M) -> Attempt<E> + Send + Sync>,
    pub when: Vec<Question<E, bool>>,
    pub retry_after: Vec<Question<E, Option<Duration>>>,
    pub on_retry: Vec<Box<dyn Fn(&HandlerError<E>, &RetryEvent<'_>) + Send + Sync>>,
    pub on_give_up: Vec<Box<dyn Fn(&HandlerError<E>, &GiveUpEvent<'_>) + Send + Sync>>,
    pub grace: Duration,
    pub concurrency: usize,
    _held: Option<Arc<Held>>,
}

/// What is to become of a message after an attempt.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Outcome<E> {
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
            // Inside the 30 s that Kubernetes allows a process by default.
            grace: Duration::from_secs(20),
            concurrency: 16,
            _held: match policy.choice() {
                Choice::Name(name) => Some(hold(type_name::<F>(), name)),
                Choice::Policy(_) => None,
            },
        }
    }

    /// The concurrency, or why the options are out of range.
    pub fn check(&self) -> Result<usize, String> {
        match self.concurrency {
            valid @ 1..=100_000 => Ok(valid),
            other => Err(format!("concurrency is {other}; use 1 to 100,000")),
        }
    }

    /// Makes one attempt, and reports a retry. `now` reads the clock that deadlines count on.
    pub async fn attempt(
        &self,
        id: &(impl Display + ?Sized),
        message: M,
        mut state: State,
        now: impl FnOnce() -> Duration,
    ) -> Outcome<E> {
        let origin = self.origin();
        // As with a call, it is the first attempt that earns the budget its share.
        let (needs, timeout) = match state.attempt() {
            1 if origin.is_idle() => (Needs::Nothing, None),
            1 => origin.begin(),
            _ => (Needs::Clock, origin.with_policy(|policy, _| origin.timeout(policy))),
        };
        let began = (needs == Needs::Clock).then(|| Clock::Async.now());
        let Err(error) = self.run(message, timeout).await else { return Outcome::Done };
        let ended = Clock::Async.now();

        let failure = self.classify(
            &error,
            Failure::at(now()).ran_for(ended.saturating_sub(began.unwrap_or(ended))),
        );
        let (ruling, _) = origin.decide(&mut state, failure, ended, &mut Randomness::new());
        match ruling.decision {
            Decision::Wait(wait) => {
                self.report(&id.to_string(), ruling, &error);
                Outcome::Retry { wait, state }
            }
            Decision::Stop(reason) => Outcome::GiveUp(GiveUp::new(ruling.attempt, reason, error)),
        }
    }

    /// Reports a message whose dead letter is safely stored.
    pub fn gave_up(&self, id: &(impl Display + ?Sized), give_up: &GiveUp<E>) {
        let found = self.origin().with_policy(|_, found| found);
        let decision = Decision::Stop(give_up.reason);
        self.report(
            &id.to_string(),
            Ruling { attempt: give_up.attempts, decision, found },
            &give_up.error,
        );
    }

    async fn run(&self, message: M, timeout: Option<Duration>) -> Result<(), HandlerError<E>> {
        let mut attempt =
            catch_unwind(AssertUnwindSafe(|| (self.handle)(message))).map_err(panicked)?;
        let mut timer = timeout.map(|timeout| Box::pin(tokio::time::sleep(timeout)));
        poll_fn(move |cx| {
            // The timer goes first, or a busy handler could use up tokio's cooperative budget.
            let expired = timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready());
            match catch_unwind(AssertUnwindSafe(|| attempt.as_mut().poll(cx))).map_err(panicked)? {
                Poll::Pending if expired => Poll::Ready(Err(HandlerError::TimedOut)),
                polled => polled.map_err(HandlerError::Returned),
            }
        })
        .await
    }

    fn classify<'a>(&self, error: &HandlerError<E>, failure: Failure<'a>) -> Failure<'a> {
        let failure = failure.of_message().timed_out(matches!(error, HandlerError::TimedOut));
        let HandlerError::Returned(error) = error else { return failure };
        if contain(|| self.when.iter().all(|when| when(error))) == Some(false) {
            return failure.retryable(false);
        }
        failure.retry_after(
            contain(|| self.retry_after.iter().filter_map(|hint| hint(error)).max()).flatten(),
        )
    }

    fn report(&self, id: &str, ruling: Ruling, error: &HandlerError<E>) {
        contain(|| match self.origin().report(ruling, Some(id), ErrorText::Display(error)) {
            Verdict::Retry(event) => self.on_retry.iter().for_each(|tell| tell(error, &event)),
            Verdict::GiveUp(event) => self.on_give_up.iter().for_each(|tell| tell(error, &event)),
        });
    }

    fn origin(&self) -> Origin<'_> {
        let (function, choice) = (self.function, Some(self.policy.choice()));
        Origin { function, choice, site: None, clock: Clock::Async, can_time_out: true }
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

fn panicked<E>(payload: Box<dyn Any + Send>) -> HandlerError<E> {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    HandlerError::Panicked(text.or(payload.downcast_ref().copied()).unwrap_or_default().to_owned())
}
