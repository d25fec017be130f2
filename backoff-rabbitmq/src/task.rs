//! One attempt at one delivery, and what becomes of the message.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backoff_core::__private::consumers::{GiveUp, Handled, Handler, Permit, Position, wall_clock};
use backoff_core::machine::State;
use backoff_core::{HandlerError, Reason};
use lapin::message::Delivery;
use lapin::options::BasicRejectOptions;
use lapin::types::ShortString;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use crate::envelope::{self, Mark, Opened, Original};
use crate::leases::Leases;
use crate::publisher::{Publisher, Target};
use crate::standing::Standing;
use crate::tier::Stay;
use crate::{Error, ErrorKind, Message};

/// How long a message with a priority stays away when it is passed over. It returns to the front
/// of its queue, so with no wait nothing behind it could be the probe.
const ASIDE: Duration = Duration::from_secs(5);
/// The longest that a delivery is held while it waits for its turn. The broker would take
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
    pub(crate) leases: Arc<Leases>,
}

impl<E: Display> Plan<E> {
    /// Whether messages must wait in the broker, for a breaker or a throttle.
    pub(crate) fn is_held_up(&self) -> bool {
        self.handler.is_open() || self.is_backed_up.load(Relaxed)
    }

    /// This is what limits the handlers.
    pub(crate) fn prefetch(&self) -> u16 {
        self.handler.concurrency.try_into().unwrap_or(u16::MAX)
    }
}

/// What a task is to do with its delivery.
pub(crate) enum Order {
    /// Run the handler, on this permit or on one that the task asks for.
    Attempt(Option<Permit>),
    /// Send the message to the back of its queue, at no cost.
    PassOver,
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
        order: Order,
    ) -> Result<(), Error> {
        let delivery = self.publisher.voucher.check(delivery);
        let (acker, standing) = (delivery.acker.clone(), Standing::of(&delivery));
        let mark = match standing {
            Standing::Clear => envelope::is_untried(&delivery.properties).then_some(Mark::Untried),
            _ => Some(Mark::Suspect),
        };
        let worn = (standing != Standing::Clear).then(|| Box::new(envelope::duplicate(&delivery)));
        // After an error the consumer stops, and its restarts must not use up the message's deliveries.
        let stop = async |error| {
            if let Some(worn) = &worn
                && Box::pin(self.renew(worn)).await.is_ok()
            {
                settled(acker.ack(Default::default()).await)?;
            }
            Err(error)
        };
        let delivery = envelope::as_delivered_to(&self.plan.queue, delivery);
        let Opened { original, state, wait_left } = match envelope::open(delivery) {
            Ok(opened) => opened,
            Err(error) => return stop(error).await,
        };
        let original = Arc::new(original);
        let attempted = match (standing, order) {
            _ if wait_left.is_some() => None,
            (Standing::Condemned, _) => {
                let (attempts, lost) = (state.attempt() - 1, HandlerError::WorkerLost);
                Some(Handled::GiveUp(GiveUp::new(attempts, Reason::WorkerLost, lost)))
            }
            (Standing::Accused, _) | (_, Order::PassOver) => None,
            (_, Order::Attempt(permit)) => tokio::select! {
                biased;
                attempted = self.attempt(&original, state, permit) => attempted,
                () = self.grace_over.notified() => match standing {
                    // If it were handed back, the shutdown would count as its crash.
                    Standing::Suspect => None,
                    _ => return Ok(()),
                },
            },
        };
        // Boxed, so that a message which succeeds does not pay for their size.
        match attempted {
            None => {
                let overtakes = *original.properties.priority() > Some(0);
                let wait = wait_left.unwrap_or(if overtakes { ASIDE } else { Duration::ZERO });
                Box::pin(self.delay(&original, state, wait, mark)).await?;
            }
            Some(Handled::Done) => {}
            Some(Handled::Retry { wait, state }) => {
                Box::pin(self.delay(&original, state, wait, None)).await?;
            }
            Some(Handled::GiveUp(why)) => match Box::pin(self.bury(&original, why)).await {
                Err(error) if !error.may_pass() => return stop(error).await,
                buried => buried?,
            },
        }
        settled(match (standing, &self.plan.dead_letters) {
            // At its own limit, the broker would have given it to the queue's dead-letter exchange.
            (Standing::Condemned, Destination::Dropped) if wait_left.is_none() => {
                acker.reject(BasicRejectOptions { requeue: false }).await
            }
            _ => acker.ack(Default::default()).await,
        })
    }

    /// `None` if the breaker is open and this is not the probe, or if its turn does not come in time.
    async fn attempt(
        &self,
        original: &Arc<Original>,
        state: State,
        permit: Option<Permit>,
    ) -> Option<Handled<E>> {
        let handler = &self.plan.handler;
        let permit = match permit.or_else(|| handler.permit_now()) {
            None if !handler.is_open() => Box::pin(self.wait_for_turn(state)).await,
            permit => permit,
        };
        let _slot = self.slots.acquire().await;
        let permit = handler.renew(permit?)?;
        let message = Message { original: original.clone(), attempt: state.attempt() };
        let outcome = handler
            .attempt((permit, Position::Free), &original.id, message, state, wall_clock)
            .await;
        if !outcome.is_answered && handler.is_open() {
            self.plan.held_up.notify_one();
        }
        Some(outcome.handled)
    }

    async fn wait_for_turn(&self, state: State) -> Option<Permit> {
        let permit = timeout(LONGEST_HOLD, self.plan.handler.permit(state.attempt() > 1)).await;
        if permit.is_err() {
            self.plan.is_backed_up.store(true, Relaxed);
            self.plan.held_up.notify_one();
        }
        permit.ok()
    }

    async fn delay(
        &self,
        original: &Original,
        state: State,
        wait: Duration,
        mark: Option<Mark>,
    ) -> Result<(), Error> {
        let stay = Stay::first_of(wait, *original.properties.priority());
        let target = Target::Delay { tier: stay.tier, source: &self.plan.queue };
        let properties = envelope::for_retry(original, state, stay, mark);
        let stored = self.publisher.store(target, &original.payload, properties).await;
        stored.map_err(|error| error.during(format_args!("the message {:?} failed", original.id)))
    }

    /// Stores a copy with the same headers, which the broker has yet to count a delivery of.
    async fn renew(&self, worn: &Delivery) -> Result<(), Error> {
        let tier = Stay::first_of(Duration::ZERO, *worn.properties.priority()).tier;
        let target = Target::Delay { tier, source: &self.plan.queue };
        self.publisher.store(target, &worn.data, envelope::for_renewal_by_delay(worn)).await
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

fn settled(sent: lapin::Result<bool>) -> Result<(), Error> {
    match sent {
        Ok(true) => Ok(()),
        _ => Err(Error::unavailable("the channel closed, so some messages will be handled again")),
    }
}
