//! The ways of calling.

use std::future::ready;
use std::sync::{Arc, Mutex};

use backoff_core::__private::consumers::{Handled, Handler, Position};
use backoff_core::machine::State;
use backoff_core::{Backoff, HandlerError, PolicyOrName, Reason, retry, retry_async};
use backoff_macros::retry;
use tokio::time::{Instant, sleep};

use super::{Fault, Outcome, Scenario, Service, Told, WRITTEN_NAME, is_ready};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Closure(Mode, Options),
    Attribute(Mode, Options),
    NamedAttribute(Mode),
    Backoff(Mode),
    /// A `Backoff` whose owner does the waiting.
    NextWait,
    Message,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Blocking,
    Async,
}

/// `until`, `cancel` and a fallback each change the loop, so it is run with them and without.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Options {
    Few,
    All,
}

/// Applies the options that every closure has.
macro_rules! with_hooks {
    ($retry:expr, $service:ident) => {
        $retry
            .when(Fault::is_transient)
            .retry_after(Fault::hint)
            .on_retry(|fault, event| $service.on_retry(fault, event))
            .on_give_up(|fault, event| $service.on_give_up(fault, event))
    };
}

/// Writes a blocking and an async function with those options, and more.
macro_rules! attributes {
    ($blocking:ident, $asynchronous:ident, |$policy:ident, $service:ident| $($options:tt)*) => {
        attributes!(@one [fn $blocking] $policy $service $($options)*);
        attributes!(@one [async fn $asynchronous] $policy $service $($options)*);
    };
    (@one [$($head:tt)*] $policy:ident $service:ident $($options:tt)*) => {
        #[retry(
            when = Fault::is_transient,
            retry_after = Fault::hint,
            on_retry = |fault, event| $service.on_retry(fault, event),
            on_give_up = |fault, event| $service.on_give_up(fault, event),
            $($options)*
        )]
        $($head)*($policy: &impl PolicyOrName, $service: &Service<'_>) -> Result<u32, Fault> {
            $service.call()
        }
    };
}

attributes!(few_options, few_options_async, |policy, service| using = policy);
attributes!(named, named_async, |_policy, service| policy = "written", max = 3);
attributes! {
    all_options, all_options_async, |policy, service|
    using = policy,
    until = is_ready,
    cancel = service.cancelled(),
    fallback = |fault, event| service.fallback(fault, event),
}

impl Way {
    /// The way that can play every scenario, and that the others must agree with.
    pub(super) const FIRST: Self = Self::Closure(Mode::Blocking, Options::All);

    pub(super) const ALL: [Self; 14] = [
        Self::FIRST,
        Self::Closure(Mode::Async, Options::All),
        Self::Closure(Mode::Blocking, Options::Few),
        Self::Closure(Mode::Async, Options::Few),
        Self::Attribute(Mode::Blocking, Options::All),
        Self::Attribute(Mode::Async, Options::All),
        Self::Attribute(Mode::Blocking, Options::Few),
        Self::Attribute(Mode::Async, Options::Few),
        Self::NamedAttribute(Mode::Blocking),
        Self::NamedAttribute(Mode::Async),
        Self::Backoff(Mode::Blocking),
        Self::Backoff(Mode::Async),
        Self::NextWait,
        Self::Message,
    ];

    pub(super) fn is_async(self) -> bool {
        match self {
            Self::Closure(mode, _) | Self::Attribute(mode, _) => mode == Mode::Async,
            Self::NamedAttribute(mode) | Self::Backoff(mode) => mode == Mode::Async,
            Self::NextWait => false,
            Self::Message => true,
        }
    }

    /// Whether this way has all that the scenario uses.
    pub(super) fn can_play(self, scenario: Scenario, expected: &Outcome) -> bool {
        let is_plain = scenario.cancelled_in.is_none() && !expected.has_refused_values();
        let Told { reason, failures, .. } = &expected.told;
        match self {
            Self::Closure(_, options) | Self::Attribute(_, options) => {
                is_plain || options == Options::All
            }
            Self::NamedAttribute(_) => {
                is_plain && failures.iter().any(|(.., name)| name.as_deref() == Some(WRITTEN_NAME))
            }
            Self::Backoff(_) | Self::NextWait => is_plain,
            // No caller waits for a message, so it is put off by what would stop a call.
            Self::Message => {
                let last_has_hint =
                    failures.last().is_some_and(|(fault, ..)| fault.hint().is_some());
                let is_put_off =
                    last_has_hint || matches!(reason, Some(Reason::BudgetEmpty | Reason::OnHold));
                let is_for_calls =
                    scenario.is_for_calls_only || scenario.callers_deadline.is_some();
                is_plain && !is_for_calls && !(reason.is_some() && is_put_off)
            }
        }
    }

    pub(super) async fn call(
        self,
        policy: impl PolicyOrName,
        service: &Service<'_>,
    ) -> Result<u32, Fault> {
        let (blocking, asynchronous) = (|| service.call(), || ready(service.call()));
        match self {
            Self::Closure(Mode::Blocking, Options::Few) => {
                with_hooks!(retry(policy, blocking), service).run()
            }
            Self::Closure(Mode::Async, Options::Few) => {
                with_hooks!(retry_async(policy, asynchronous), service).await
            }
            Self::Closure(Mode::Blocking, Options::All) => {
                with_hooks!(retry(policy, blocking), service)
                    .until(is_ready)
                    .cancel(service.cancelled())
                    .fallback_with(|fault, event| service.fallback(fault, event))
                    .run()
            }
            Self::Closure(Mode::Async, Options::All) => {
                with_hooks!(retry_async(policy, asynchronous), service)
                    .until(is_ready)
                    .cancel(|| service.cancelled())
                    .fallback_with(|fault, event| ready(service.fallback(fault, event)))
                    .await
            }
            Self::Attribute(Mode::Blocking, Options::Few) => few_options(&policy, service),
            Self::Attribute(Mode::Async, Options::Few) => few_options_async(&policy, service).await,
            Self::Attribute(Mode::Blocking, Options::All) => all_options(&policy, service),
            Self::Attribute(Mode::Async, Options::All) => all_options_async(&policy, service).await,
            Self::NamedAttribute(Mode::Blocking) => named(&policy, service),
            Self::NamedAttribute(Mode::Async) => named_async(&policy, service).await,
            Self::Backoff(_) | Self::NextWait => self.own_loop(policy, service).await,
            Self::Message => message(policy, service).await,
        }
    }

    /// Whether the way has hooks, which are told each wait and the policy's name.
    pub(super) fn has_hooks(self) -> bool {
        !matches!(self, Self::Backoff(_) | Self::NextWait)
    }

    async fn own_loop(
        self,
        policy: impl PolicyOrName,
        service: &Service<'_>,
    ) -> Result<u32, Fault> {
        let mut backoff = Backoff::new(policy);
        loop {
            let fault = match service.call() {
                Ok(value) => {
                    backoff.succeeded();
                    return Ok(value);
                }
                Err(fault) => fault,
            };
            service.told.borrow_mut().failures.push((fault, backoff.attempt(), None));
            backoff.retry_after(fault.hint());
            let waited = match self {
                _ if !fault.is_transient() => {
                    backoff.refused();
                    Err(Reason::NotRetryable)
                }
                Self::Backoff(Mode::Async) => backoff.wait().await,
                Self::Backoff(Mode::Blocking) => backoff.wait_blocking(),
                _ => backoff.next_wait().map(drop),
            };
            if let Err(reason) = waited {
                service.told.borrow_mut().reason = Some(reason);
                return Err(fault);
            }
        }
    }
}

/// Does what a consumer does with one message. The message is its own attempt's result.
async fn message(policy: impl PolicyOrName, service: &Service<'_>) -> Result<u32, Fault> {
    fn fault(error: &HandlerError<Fault>) -> &Fault {
        let HandlerError::Returned(fault) = error else { panic!("{error}") };
        fault
    }
    let told = Arc::new(Mutex::new(Told::default()));
    let (retries, give_ups) = (Arc::clone(&told), Arc::clone(&told));
    let mut handler = Handler::new(policy, |result: Result<u32, Fault>| ready(result.map(drop)));
    handler.when.push(Box::new(Fault::is_transient));
    handler.retry_after.push(Box::new(Fault::hint));
    handler
        .on_retry
        .push(Box::new(move |error, event| retries.lock().unwrap().retry(fault(error), event)));
    handler
        .on_give_up
        .push(Box::new(move |error, event| give_ups.lock().unwrap().give_up(fault(error), event)));

    let (mut stored, began) = (State::new(), Instant::now());
    let result = loop {
        let (admitted, result) = ((handler.permit(true).await, Position::Free), service.call());
        match handler.attempt(admitted, "id", result, stored, || began.elapsed()).await.handled {
            Handled::Done => break result,
            Handled::Retry { wait, state } => {
                stored = state;
                sleep(wait).await;
            }
            Handled::GiveUp(give_up) => {
                handler.gave_up("id", None, &give_up);
                break result;
            }
        }
    };
    service.told.replace(std::mem::take(&mut told.lock().unwrap()));
    result
}
