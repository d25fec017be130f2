//! One attempt at one delivery, and what becomes of the message.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backoff_core::__private::consumers::{GiveUp, Handled, Handler, Permit, Position, wall_clock};
use backoff_core::machine::State;
use lapin::message::Delivery;
use lapin::types::ShortString;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use crate::envelope::{self, Opened};
use crate::message::Original;
use crate::publisher::{Publisher, Target};
use crate::tier::Stay;
use crate::{Error, ErrorKind, Message};

/// How long a message with a priority stays away when it is passed over. It returns to the front
/// of its queue, so with no wait nothing behind it could be the probe.
const ASIDE: Duration = Duration::from_secs(5);
/// The longest that a delivery is held while it waits for its turn at a throttle. The broker would take
/// back one that was held for long, and no other consumer can have it meanwhile.
pub(crate) const LONGEST_HOLD: Duration = Duration::from_secs(5);

/// Where the user wants dead letters to go.
#[derive(Clone, Debug)]
pub(crate) enum Destination<Name = ShortString> {
    Unset,
    Dropped,
    Queue(Name),
}

/// What the user asked for, which outlasts any connection.
pub(crate) struct Plan<E> {
    pub(crate) queue: ShortString,
    pub(crate) handler: Handler<Message, E>,
    pub(crate) dead_letters: Destination,
    /// Told of each failure that leaves the breaker open, and each delivery that is held for too long.
    pub(crate) held_up: Notify,
    /// Whether a delivery has been held for too long, since the last subscription to a full flow of them.
    pub(crate) is_backed_up: AtomicBool,
}

/// What the tasks of one session share.
pub(crate) struct Tasks<E> {
    pub(crate) plan: Arc<Plan<E>>,
    pub(crate) publisher: Publisher,
    /// Cancels the handlers that are running, and leaves alone the tasks that are past that.
    pub(crate) grace_over: Notify,
    /// Each subscription has a prefetch of its own, and handlers outlast a change of subscription.
    slots: Semaphore,
}

impl<E: Display> Tasks<E> {
    pub(crate) fn new(plan: Arc<Plan<E>>, publisher: Publisher) -> Self {
        let slots = Semaphore::new(plan.handler.concurrency);
        Self { plan, publisher, grace_over: Notify::new(), slots }
    }

    /// A delivery that this does not acknowledge goes back to its queue when the session ends.
    pub(crate) async fn handle(
        self: Arc<Self>,
        delivery: Delivery,
        permit: Option<Permit>,
    ) -> Result<(), Error> {
        let acker = delivery.acker.clone();
        let Opened { original, state, wait_left } = envelope::open(delivery)?;
        let original = Arc::new(original);
        let outcome = match wait_left {
            Some(wait) => Handled::Retry { wait, state },
            None => tokio::select! {
                biased;
                outcome = self.attempt(&original, state, permit) => outcome,
                () = self.grace_over.notified() => return Ok(()),
            },
        };
        // Boxed, so that a message which succeeds does not pay for their size.
        match outcome {
            Handled::Done => {}
            Handled::Retry { wait, state } => Box::pin(self.delay(&original, state, wait)).await?,
            Handled::GiveUp(why) => Box::pin(self.bury(&original, why)).await?,
        }
        match acker.ack(Default::default()).await {
            Ok(true) => Ok(()),
            _ => Err(Error::unavailable(
                "the channel closed, so some messages will be handled again",
            )),
        }
    }

    /// A message goes to the back of its queue if the breaker is open and it is not the probe, or if its
    /// turn does not come in time.
    async fn attempt(
        &self,
        original: &Arc<Original>,
        state: State,
        permit: Option<Permit>,
    ) -> Handled<E> {
        let handler = &self.plan.handler;
        let permit = match permit.or_else(|| handler.permit_now()) {
            None if !handler.is_open() => Box::pin(self.wait_for_turn(state)).await,
            permit => permit,
        };
        let _slot = self.slots.acquire().await;
        let Some(permit) = permit.and_then(|permit| handler.renew(permit)) else {
            let overtakes = *original.properties.priority() > Some(0);
            return Handled::Retry { wait: if overtakes { ASIDE } else { Duration::ZERO }, state };
        };
        let message = Message { original: original.clone(), attempt: state.attempt() };
        let outcome = handler
            .attempt((permit, Position::Free), &original.id, message, state, wall_clock)
            .await;
        if !outcome.is_answered && handler.is_open() {
            self.plan.held_up.notify_one();
        }
        outcome.handled
    }

    async fn wait_for_turn(&self, state: State) -> Option<Permit> {
        let permit = timeout(LONGEST_HOLD, self.plan.handler.permit(state.attempt() > 1)).await;
        if permit.is_err() {
            self.plan.is_backed_up.store(true, Relaxed);
            self.plan.held_up.notify_one();
        }
        permit.ok()
    }

    async fn delay(&self, original: &Original, state: State, wait: Duration) -> Result<(), Error> {
        let stay = Stay::first_of(wait, *original.properties.priority());
        let target = Target::Delay { tier: stay.tier, source: &self.plan.queue };
        let properties = envelope::for_retry(original, state, stay);
        let stored = self.publisher.store(target, &original.payload, properties).await;
        stored.map_err(|error| error.during(format_args!("the message {:?} failed", original.id)))
    }

    async fn bury(&self, original: &Original, why: GiveUp<E>) -> Result<(), Error> {
        let Plan { queue, handler, dead_letters, .. } = &*self.plan;
        let given_up = format!("the message {:?} was given up ({})", original.id, why.reason);
        let nowhere = |cause: &dyn Display| {
            Error::new(ErrorKind::NoDeadLetter, format_args!("{given_up}; {cause}"))
        };
        match dead_letters {
            Destination::Unset => {
                return Err(nowhere(&"set `dead_letter_queue` or `drop_dead_letters`"));
            }
            Destination::Dropped => {}
            Destination::Queue(name) => {
                let properties = envelope::for_dead_letter(original, queue.as_str(), &why);
                let stored =
                    self.publisher.store(Target::DeadLetters(name), &original.payload, properties);
                stored.await.map_err(|it| if it.may_pass() { it } else { nowhere(&it) })?;
            }
        }
        handler.gave_up(&original.id, None, &why);
        Ok(())
    }
}
