//! Runs a user's handler on one message, and decides what follows a failure.

use std::any::type_name;
use std::error::Error;
use std::fmt::{self, Display};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use super::HandlerError;
use super::outcome::{GiveUp, Handled, Outcome, describe};
use super::panics::{contain, isolate};
use crate::call::{Attempt, Call, Chosen, Origin, PolicyOrName};
use crate::destination::Load;
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent, RetryEvent};
use crate::guards::Gate;
use crate::key::KeyText;
use crate::kind::Kind;
use crate::machine::{Decision, Excuse, Failure, State};
use crate::registry::held::Held;
use crate::timer;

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
    pub busy_when: Vec<Question<E, bool>>,
    pub snooze: Vec<Question<E, Option<Duration>>>,
    pub retry_after: Vec<Question<E, Option<Duration>>>,
    pub on_retry: Vec<Box<dyn Fn(&HandlerError<E>, &RetryEvent<'_>) + Send + Sync>>,
    pub on_give_up: Vec<Box<dyn Fn(&HandlerError<E>, &GiveUpEvent<'_>) + Send + Sync>>,
    pub source: Box<dyn Fn(&E) -> Option<&(dyn Error + 'static)> + Send + Sync>,
    pub grace: Duration,
    pub concurrency: usize,
    /// For a consumer that has no store to keep its destinations in.
    pub(super) gate: OnceLock<Arc<Gate>>,
    pub(super) warned_of_breaker: Once,
    _held: Option<Arc<Held>>,
}

/// What an attempt has shown of the destination.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    Up,
    Down,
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
            busy_when: Vec::new(),
            snooze: Vec::new(),
            retry_after: Vec::new(),
            on_retry: Vec::new(),
            on_give_up: Vec::new(),
            source: Box::new(|_| None),
            // Inside the 30 s that Kubernetes allows a process by default.
            grace: Duration::from_secs(20),
            concurrency: 16,
            gate: OnceLock::new(),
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

    /// Makes one attempt, and reports a retry. `witness` tells the destination what it showed, and
    /// says whether a failure is spared.
    pub(super) async fn attempt_with(
        &self,
        key: Option<&KeyText>,
        id: &(dyn Display + Sync),
        message: M,
        state: State,
        now: impl FnOnce() -> Duration,
        witness: impl FnOnce(Shown, Load) -> bool,
    ) -> Outcome<E> {
        let (mut call, mut attempt) = Call::resuming(&self.origin(key), state);
        let Err(error) = self.run(&mut attempt, message).await else {
            call.succeed(attempt, || self.origin(key));
            witness(Shown::Up, Load::default().of_attempt(state.attempt()));
            return Outcome { is_answered: true, ..Handled::Done.into() };
        };
        let reading = self.classify(&error, Failure::at(now()));
        let Failure { busy, retry_after, .. } = reading.failure;
        let load = self.origin(key).read(|policy, _| Load::of_failure(busy, retry_after, policy));
        let load = load.of_attempt(state.attempt());
        let is_spared = witness(if reading.is_down { Shown::Down } else { Shown::Up }, load);
        let excuse = reading.snooze.map(Excuse::Snooze).or(is_spared.then_some(Excuse::Outage));
        let decided = call.fail_message(attempt, &self.origin(key), reading.failure, excuse);
        let outcome = self.outcome(&id.to_string(), key, state.attempt(), decided, error);
        Outcome { is_answered: !reading.is_down, ..outcome }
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
        let key = key.map(KeyText::new);
        let origin = self.origin(key.as_ref());
        let (call, attempt) = Call::resuming(&origin, state);
        let decided = call.fail_message(attempt, &origin, Failure::at(now), None);
        self.outcome(id, key.as_ref(), state.attempt(), decided, error)
    }

    fn outcome(
        &self,
        id: &str,
        key: Option<&KeyText>,
        attempt: u32,
        (decision, state): (Decision, State),
        error: HandlerError<E>,
    ) -> Outcome<E> {
        let text = match self.text(&error) {
            caused @ ErrorText::Caused(..) => {
                describe(&error, contain(|| caused.chain()).flatten())
            }
            _ => describe(&error, None),
        };
        match decision {
            Decision::Wait(wait) => {
                self.report(id, key, attempt, decision, &error);
                Outcome { error: text, ..Handled::Retry { wait, state }.into() }
            }
            Decision::Stop(reason) => {
                Handled::GiveUp(GiveUp { attempts: attempt, reason, text, error }).into()
            }
        }
    }

    /// Reports a message whose dead letter is safely stored.
    pub fn gave_up(&self, id: &(impl Display + ?Sized), key: Option<&str>, give_up: &GiveUp<E>) {
        let (GiveUp { attempts, reason, error, .. }, key) = (give_up, key.map(KeyText::new));
        self.report(&id.to_string(), key.as_ref(), *attempts, Decision::Stop(*reason), error);
    }

    async fn run(&self, attempt: &mut Attempt, message: M) -> Result<(), HandlerError<E>> {
        let mut running = isolate(|| (self.handle)(message))?;
        let work = pin!(poll_fn(move |cx| {
            isolate(|| running.as_mut().poll(cx))?.map_err(HandlerError::Returned)
        }));
        let alarm = attempt.alarm(timer::sleep);
        attempt.race(work, alarm, |_| true).await.unwrap_or(Err(HandlerError::TimedOut))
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
        let or_retryable = |tests: &[Question<E, bool>]| {
            (!tests.is_empty()).then(|| all(tests)).flatten().unwrap_or(is_retryable)
        };
        // A message that cannot be handled yet says nothing of the load, unless `busy_when` says so.
        let is_busy =
            or_retryable(&self.busy_when) && (snooze.is_none() || !self.busy_when.is_empty());
        let has_hint = is_busy || is_retryable && snooze.is_none();
        let hint = if has_hint { longest(&self.retry_after) } else { None };
        let failure = failure.retryable(is_retryable).busy(is_busy).retry_after(hint);
        Reading { failure, is_down: or_retryable(&self.down_when), snooze }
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

    pub(super) fn origin<'a>(&'a self, key: Option<&'a KeyText>) -> Origin<'a> {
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
