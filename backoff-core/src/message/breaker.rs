//! A consumer's dealings with its breaker. The rule is [`Destination`]'s, as it is for a call.
//!
//! The queue keeps a destination for each key in its store. Kafka's and RabbitMQ's consumers have one
//! each, in a gate of their own.

use std::convert::identity;
use std::fmt::Display;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use super::{Handler, Outcome, Shown};
use crate::clock::Clock;
use crate::destination::{Change, Destination, Evidence, Failed, Sign};
use crate::guards::{Admission, Asker, Gate, Guards, Permit, Rank, Waits};
use crate::key::KeyText;
use crate::machine::State;
use crate::policy::Breaker;
use crate::{table, telemetry, timer};

/// How a store has let a message through.
#[derive(Clone, Debug, Default)]
pub struct Release<'a> {
    /// The destination.
    pub key: Option<&'a str>,
    /// On the store's clock.
    pub at: Duration,
    /// Whether its breaker was open.
    pub is_probe: bool,
    /// What the worker knew of the destination then.
    pub destination: Destination,
}

/// How a message stands among those of its consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// Others can be tried while it waits.
    Free,
    /// Those behind it wait until it has ended.
    Blocking,
    /// It blocks others, and has failed while the destination answered them. So its failures are its own.
    Suspect,
}

impl<M, E: Display> Handler<M, E> {
    /// The policy's breaker, as it is now. It warns, once, of one under which nothing gives up.
    pub fn breaker(&self) -> Option<Breaker> {
        let (breaker, deadline) =
            self.origin(None).read(|policy, _| (policy.breaker, policy.deadline));
        if breaker.is_some() && deadline.is_none() {
            self.warned_of_breaker.call_once(|| {
                let name = self.origin(None).name().map(|name| format!(" `{name}`"));
                telemetry::warn(&format_args!(
                    "the policy{} has a `breaker` and no `deadline`, so the messages of a \
                     destination that never comes back are never given up",
                    name.unwrap_or_default(),
                ));
            });
        }
        breaker
    }

    /// Makes one attempt at a message whose breaker is in a store, and reports a retry. `now` reads the
    /// store's clock. The outcome has the evidence for the store.
    pub async fn attempt_released(
        &self,
        Release { key, at: began, is_probe, mut destination }: Release<'_>,
        id: &str,
        message: M,
        state: State,
        now: impl Fn() -> Duration,
    ) -> Outcome<E> {
        let (key, mut evidence) = (key.map(KeyText::new), None);
        let witness = |shown: Shown| {
            let breaker = self.breaker();
            let sign = self.sign(shown, &id, is_probe, Position::Free, state);
            evidence = (is_probe || breaker.is_some()).then_some(Evidence { began, breaker, sign });
            shown == Shown::Down
                && evidence.is_some_and(|evidence| destination.witness(&evidence, now()).is_spared)
        };
        let outcome = self.attempt_with(key.as_ref(), &id, message, state, &now, witness).await;
        Outcome { evidence, ..outcome }
    }

    /// Reports that a breaker has opened or closed, once that is stored.
    pub fn breaker_changed(&self, key: Option<&str>, change: Change) {
        self.origin(key.map(KeyText::new).as_ref()).report_change(Some(change));
    }

    /// Whether the consumer's own breaker lets only probes go.
    pub fn is_open(&self) -> bool {
        self.gate.get().is_some_and(|gate| gate.is_open())
    }

    /// A permit if that breaker is closed. It is never a probe's, so it jumps no line.
    #[inline]
    pub fn permit_if_closed(&self) -> Option<Permit> {
        match self.gate.get() {
            Some(gate) if gate.is_open() => None,
            Some(gate) if !gate.is_calm() => Some(gate.pass(Clock::Async.now())),
            _ => Some(Permit::default()),
        }
    }

    /// Waits in line until that breaker closes, or this is the probe. A consumer's concurrency limits
    /// its load, so its line is not paced.
    pub async fn permit(&self, has_been_tried: bool) -> Permit {
        let rank = if has_been_tried { Rank::TriedMessage } else { Rank::Untried };
        let (mut place, mut alarm) = (None, None);
        poll_fn(|cx| {
            loop {
                let Some(breaker) = self.breaker() else {
                    self.gate().free();
                    return Poll::Ready(Permit::default());
                };
                let asker =
                    Asker { rank, waits: Waits::WhileOpen, may_last: false, waker: cx.waker() };
                match self.gate().ask(&mut place, asker, breaker, Clock::Async.now()).0 {
                    Admission::Go(permit) => return Poll::Ready(permit),
                    Admission::Wait(wait) => {
                        ready!(alarm.insert(Box::pin(timer::sleep(wait))).as_mut().poll(cx))
                    }
                    Admission::Refused(_) => unreachable!("a message can always wait"),
                }
            }
        })
        .await
    }

    /// Makes one attempt, tells the consumer's own breaker of it, and reports a retry. `now` reads the
    /// clock that deadlines count on.
    pub async fn attempt(
        &self,
        (permit, position): (Permit, Position),
        id: &(impl Display + Sync + ?Sized),
        message: M,
        state: State,
        now: impl FnOnce() -> Duration,
    ) -> Outcome<E> {
        let witness = |shown: Shown| {
            let is_news = match shown {
                Shown::Up => self.gate.get().is_some_and(|gate| !gate.is_calm()),
                Shown::Down => {
                    position != Position::Suspect && (self.is_open() || self.breaker().is_some())
                }
            };
            is_news && {
                let sign = self.sign(shown, &id, permit.is_probe(), position, state);
                let witnessed =
                    self.gate().witness(&permit, sign, self.breaker(), Clock::Async.now());
                self.origin(None).report_change(witnessed.change);
                witnessed.is_spared
            }
        };
        self.attempt_with(None, &id, message, state, now, witness).await
    }

    fn sign(
        &self,
        shown: Shown,
        id: &dyn Display,
        is_probe: bool,
        position: Position,
        state: State,
    ) -> Sign {
        match shown {
            Shown::Up => Sign::Up,
            Shown::Down => Sign::Down(Failed {
                id: (table::hash(id.to_string().as_bytes(), identity) >> 32) as u32,
                is_probe,
                last_of: self.origin(None).read(|policy, _| state.attempts_if_last(policy)),
                blocks_others: position != Position::Free,
            }),
        }
    }

    /// It counts in the policy's `stats` and gauges.
    fn gate(&self) -> &Arc<Gate> {
        self.gate.get_or_init(|| {
            let counted =
                self.origin(None).read(|policy, _| Some(policy.guards.get()?.private_gate()));
            counted.unwrap_or_else(|| Guards::default().private_gate())
        })
    }
}
