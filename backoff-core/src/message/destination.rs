//! A consumer's dealings with its breaker and its throttle. The rules are [`Destination`]'s, as they are for a call.
//!
//! The queue keeps a destination for each key in its store. Kafka's and RabbitMQ's consumers have one
//! each, in a gate of their own.

use std::convert::identity;
use std::fmt::Display;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use super::Outcome;
use super::handler::{Handler, Shown};
use crate::clock::Clock;
use crate::destination::{Allowance, Changes, Destination, Evidence, Failed, Load, Rules, Sign};
use crate::guards::{Admission, Asker, Gate, Guards, Permit, Place, Rank, Waits};
use crate::key::KeyText;
use crate::machine::State;
use crate::policy::{Breaker, Flags, Throttle};
use crate::registry::generation;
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
    /// If it kept to a learned limit: how many of its key's messages were then running, with itself.
    pub crowd: Option<u32>,
    /// For how long it has been paused in all, which does not count toward its deadline.
    pub paused_for: Duration,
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

    /// Makes one attempt at a message whose destination is in a store, and reports a retry. `now` reads the
    /// store's clock. The outcome has the evidence for the store.
    pub async fn attempt_released(
        &self,
        Release { key, at: began, is_probe, crowd, paused_for, mut destination }: Release<'_>,
        id: &str,
        message: M,
        state: State,
        now: impl Fn() -> Duration,
    ) -> Outcome<E> {
        let (key, mut evidence) = (key.map(KeyText::new), None);
        let witness = |shown: Shown, load| {
            let rules = Rules { breaker: self.breaker(), throttle: self.throttle() };
            // A policy that has lost its breaker or its throttle must tell the store so.
            if rules == Rules::default() && !is_probe && crowd.is_none() {
                return false;
            }
            let sign = Some(self.sign(shown, &id, is_probe, Position::Free, state));
            let evidence =
                evidence.insert(Evidence { began, rules, sign, load: Load { crowd, ..load } });
            shown == Shown::Down && destination.witness(evidence, now()).is_spared
        };
        let unpaused = || now().saturating_sub(paused_for);
        let outcome = self.attempt_with(key.as_ref(), &id, message, state, unpaused, witness).await;
        Outcome { evidence, ..outcome }
    }

    /// Reports how a destination has changed, once that is stored.
    pub fn destination_changed(&self, key: Option<&str>, changes: Changes) {
        self.origin(key.map(KeyText::new).as_ref()).report_changes(changes);
    }

    /// What the policy allows a destination of which nothing has been learnt.
    pub fn written_limits(&self) -> Allowance {
        let rules = Rules { breaker: None, throttle: self.throttle() };
        Destination::default().allowance(rules, Duration::ZERO, Duration::ZERO)
    }

    fn throttle(&self) -> Option<Throttle> {
        self.origin(None).read(|policy, _| policy.throttle)
    }

    /// Whether the consumer's own breaker lets only probes go.
    pub fn is_open(&self) -> bool {
        self.gate.get().is_some_and(|gate| gate.is_open())
    }

    /// Whether the policy has a throttle.
    pub fn has_throttle(&self) -> bool {
        self.origin(None).has_throttle()
    }

    /// A permit if that breaker is closed, and the throttle has a turn free. It jumps no line.
    #[inline]
    pub fn permit_now(&self) -> Option<Permit> {
        let (flags, troubled) =
            (self.origin(None).flags(), self.gate.get().filter(|it| !it.is_calm()));
        match troubled {
            Some(gate) if gate.is_open() => None,
            Some(gate) if !flags.has(Flags::THROTTLE) => Some(gate.pass(Clock::Async.now())),
            None if !flags.has(Flags::LIMIT) => Some(Permit::default()),
            _ => match self.ask(&mut None, Asker::new(Rank::Untried, Waits::Always, Waker::noop()))
            {
                Admission::Go(permit) => Some(permit),
                _ => None,
            },
        }
    }

    /// Waits in line for its turn or, while the breaker is open, to be the probe. A consumer's concurrency
    /// limits its load, so with no throttle its line is not paced.
    pub async fn permit(&self, has_been_tried: bool) -> Permit {
        self.wait_in_line(has_been_tried, false).await
    }

    /// The same, for a consumer that has yet to fetch its message. It takes no turn but a probe's.
    pub async fn probe_or_free_turn(&self, has_been_tried: bool) -> Option<Permit> {
        Some(self.wait_in_line(has_been_tried, true).await).filter(Permit::is_probe)
    }

    /// The permit to use, if any, for one that has had to wait for something else since it was given this.
    pub fn renew(&self, permit: Permit) -> Option<Permit> {
        match permit.has_turn() {
            _ if self.gate.get().is_some_and(|gate| gate.is_paused(Clock::Async.now())) => None,
            true => (permit.is_probe() || !self.is_open()).then_some(permit),
            false => self.permit_now().or(Some(permit).filter(Permit::is_probe)),
        }
    }

    /// Waits until it has both a permit and what `slot` gives. One that waits in line holds no slot.
    pub async fn permit_with<F: Future>(
        &self,
        has_been_tried: bool,
        slot: impl Fn() -> F,
    ) -> (Permit, F::Output) {
        loop {
            let permit = self.permit(has_been_tried).await;
            let slot = slot().await;
            if let Some(permit) = self.renew(permit) {
                return (permit, slot);
            }
        }
    }

    async fn wait_in_line(&self, has_been_tried: bool, only_looks: bool) -> Permit {
        let rank = if has_been_tried { Rank::TriedMessage } else { Rank::Untried };
        let (mut place, mut alarm) = (None, None);
        poll_fn(|cx| {
            loop {
                let asker = Asker::new(rank, Waits::WhileOpen, cx.waker());
                let answer =
                    self.ask(&mut place, Asker { is_retry: has_been_tried, only_looks, ..asker });
                if let Admission::Go(permit) = answer {
                    return Poll::Ready(permit);
                }
                let wait = answer.wait().expect("a message is never refused");
                ready!(alarm.insert(Box::pin(timer::sleep(wait))).as_mut().poll(cx));
            }
        })
        .await
    }

    fn ask(&self, place: &mut Option<Place>, asker: Asker<'_>) -> Admission<Permit> {
        let (generation, rules) = (generation::current(), self.rules());
        if rules == Rules::default() {
            return Admission::Go(Permit::default());
        }
        let (answer, changes) = self.gate().ask(place, asker, rules, Clock::Async.now());
        generation::wake_if_changed(generation, asker.waker);
        self.origin(None).report_changes(changes);
        answer
    }

    /// A throttle gives no more turns than there are handlers to take them. Otherwise attempts that had
    /// their turns apart could begin together.
    fn rules(&self) -> Rules {
        let handlers = self.concurrency.try_into().unwrap_or(u32::MAX);
        let within_handlers =
            |it: Throttle| it.with_concurrency(it.concurrency().unwrap_or(handlers).min(handlers));
        Rules { breaker: self.breaker(), throttle: self.throttle().map(within_handlers) }
    }

    /// Makes one attempt, tells the consumer's own destination of it, and reports a retry. `now` reads the
    /// clock that deadlines count on.
    pub async fn attempt(
        &self,
        (permit, position): (Permit, Position),
        id: &(impl Display + Sync + ?Sized),
        message: M,
        state: State,
        now: impl FnOnce() -> Duration,
    ) -> Outcome<E> {
        let witness = |shown: Shown, load: Load| {
            let is_calm = || self.gate.get().is_none_or(|gate| gate.is_calm());
            if shown == Shown::Up && !load.is_busy && is_calm() {
                return false;
            }
            let rules = self.rules();
            rules != Rules::default() && {
                let sign = (shown == Shown::Up || position != Position::Suspect)
                    .then(|| self.sign(shown, &id, permit.is_probe(), position, state));
                let witnessed =
                    self.gate().witness(&permit, (sign, load), rules, Clock::Async.now());
                self.origin(None).report_changes(witnessed.changes);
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

    /// It is made only under a breaker or a throttle, and so counts in the policy's `stats` and follows its swaps.
    fn gate(&self) -> &Arc<Gate> {
        self.gate.get_or_init(|| {
            let counted =
                self.origin(None).read(|policy, _| Some(policy.guards.get()?.private_gate()));
            counted.unwrap_or_else(|| Guards::default().private_gate())
        })
    }
}
