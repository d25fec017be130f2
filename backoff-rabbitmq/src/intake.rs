//! How many deliveries a session takes: as many as it may run, or one at a time.
//!
//! It never hands one back, since a quorum queue would count that toward its delivery limit: a
//! delivery that cannot run is *passed over*, and goes round through a delay queue. Nor does it
//! unsubscribe, since the broker deletes some queues that have no consumer. A subscription cannot
//! ask for nothing, so while the intake *rests* it holds one delivery.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt::Display;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backoff_core::__private::consumers::Permit;
use lapin::Channel;
use lapin::message::Delivery;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, Interval, interval, timeout_at};

use crate::standing::Standing;
use crate::subscription::Subscription;
use crate::task::{LONGEST_HOLD, Order, Tasks};
use crate::{Error, ErrorKind, envelope};

/// The most messages that are passed over in choosing a probe.
const MOST_PASSED_OVER: u32 = 100;
/// Turns that are this close together are too many to fetch a message for each.
const QUICK_TURNS: Duration = Duration::from_millis(50);

pub(crate) struct Intake<E> {
    pub(crate) running: JoinSet<Result<(), Error>>,
    pub(crate) channel: Channel,
    pub(crate) tasks: Arc<Tasks<E>>,
    subscription: Subscription,
    /// What arrived during a rest, and when it is to be passed over.
    held: Option<(Delivery, Instant)>,
    /// What is about to start. It is kept here for a shutdown to find.
    chosen: Option<Delivery>,
    /// Whether the messages that the last session held are being taken one at a time.
    is_isolating: bool,
    /// False once the broker has declined to count the queue, since it logs each refusal.
    may_count: bool,
    /// If the user has turned lapin's own recovery on, a subscription says nothing of an outage.
    checks: Interval,
}

/// What the next probe of an outage is chosen by.
#[derive(Clone, Copy, Default)]
struct LastProbe {
    had_been_tried: bool,
    /// How many fresh messages the next is to pass over. It grows, to get past a run of bad ones.
    stride: u32,
}

#[expect(clippy::large_enum_variant, reason = "it is never stored")]
enum Event {
    Arrived(Delivery),
    TaskEnded,
    WaitEnded,
}

impl<E: Display + Send + 'static> Intake<E> {
    pub(crate) async fn open(
        channel: Channel,
        tasks: Arc<Tasks<E>>,
        is_isolating: bool,
    ) -> lapin::Result<Self> {
        let plan = &tasks.plan;
        let prefetch = if is_isolating || plan.is_held_up() { 1 } else { plan.prefetch() };
        Ok(Self {
            subscription: Subscription::open(channel.clone(), plan.queue.clone(), prefetch).await?,
            running: JoinSet::new(),
            channel,
            tasks,
            held: None,
            chosen: None,
            is_isolating,
            may_count: true,
            checks: interval(Duration::from_millis(250)),
        })
    }

    pub(crate) async fn run(&mut self) -> Result<Infallible, Error> {
        let plan = self.tasks.plan.clone();
        let mut last = LastProbe::default();
        loop {
            if self.subscription.prefetch() > 1 || !plan.is_held_up() {
                self.flow().await?;
            }
            let (mut probe, began) = (None, Instant::now());
            let turn = async { probe = plan.handler.probe_or_free_turn(last.had_been_tried).await };
            self.rest(turn, |_| false).await?;
            if let Some(permit) = probe {
                last = self.probe(permit, last).await?;
                continue;
            }
            last = LastProbe::default();
            let flow_would_wait = began.elapsed() * self.prefetch().into() > LONGEST_HOLD / 2;
            if plan.is_backed_up.load(Relaxed) && flow_would_wait && began.elapsed() > QUICK_TURNS {
                self.take_one().await?;
            } else {
                plan.is_backed_up.store(false, Relaxed);
            }
        }
    }

    /// Takes no more, and passes over what was waiting for its turn.
    pub(crate) async fn end(&mut self) {
        let waiting = [self.chosen.take(), self.held.take().map(|(delivery, _)| delivery)];
        waiting.into_iter().flatten().for_each(|it| self.spawn(it, Order::PassOver));
        let last = self.subscription.end().await.unwrap_or_default();
        if self.tasks.plan.is_held_up() {
            last.into_iter().for_each(|it| self.spawn(it, Order::PassOver));
        }
    }

    fn prefetch(&self) -> u16 {
        if self.is_isolating { 1 } else { self.tasks.plan.prefetch() }
    }

    /// Handles deliveries until the destination holds them up.
    async fn flow(&mut self) -> Result<(), Error> {
        let plan = self.tasks.plan.clone();
        let mut held_up = pin!(async {
            while !plan.is_held_up() {
                plan.held_up.notified().await;
            }
        });
        while let Some(delivery) = self.next(&mut held_up).await? {
            if Standing::of(&delivery) != Standing::Clear {
                self.run_alone(delivery).await?;
                if plan.is_held_up() {
                    break;
                }
                continue;
            }
            // Messages that were handed back come first, so the unreadable one is gone.
            self.is_isolating &= delivery.redelivered;
            self.spawn(delivery, Order::Attempt(None));
            if self.subscription.prefetch() != self.prefetch() {
                self.resubscribe(self.prefetch()).await?;
            }
        }
        self.resubscribe(1).await
    }

    /// Starts one attempt for a turn that is free, once there is a message.
    async fn take_one(&mut self) -> Result<(), Error> {
        let Some(delivery) = self.next(pending()).await? else { return Ok(()) };
        if Standing::of(&delivery) != Standing::Clear {
            return self.run_alone(delivery).await;
        }
        self.start_and_make_room(delivery, None).await
    }

    /// Starts one probe, once there is a message.
    async fn probe(&mut self, permit: Permit, last: LastProbe) -> Result<LastProbe, Error> {
        let backlog = self.backlog().await.unwrap_or(u32::MAX);
        // To pass over all of them brings the first round again, so each has its turn.
        let most = if backlog > 1 { backlog.min(MOST_PASSED_OVER) } else { 0 };
        let least = last.stride.min(backlog.saturating_sub(1));
        let (mut passed, mut ids) = (0, HashSet::new());
        loop {
            let Some(delivery) = self.next(pending()).await? else { continue };
            let had_been_tried = !envelope::is_untried(&delivery.properties);
            let has_come_round =
                envelope::id(&delivery.properties).is_some_and(|id| !ids.insert(id));
            if passed < if had_been_tried { most } else { least } && !has_come_round {
                passed += 1;
                self.start(delivery);
                continue;
            }
            self.start_and_make_room(delivery, Some(permit)).await?;
            let stride =
                if had_been_tried { 0 } else { (2 * last.stride + 1).min(MOST_PASSED_OVER) };
            return Ok(LastProbe { had_been_tried, stride });
        }
    }

    /// How many messages a probe can be chosen from, if the broker will say.
    async fn backlog(&mut self) -> Option<u32> {
        if !self.may_count {
            return None;
        }
        let ready = self.tasks.publisher.ready_in(&self.tasks.plan.queue).await;
        self.may_count = ready.is_some();
        Some(ready?.saturating_add(self.held.is_some().into()))
    }

    /// Handles a suspect while no other handler runs, so that a crash counts against it alone. An accused or
    /// condemned message is replaced in the same quiet, or further crashes could use up its deliveries first.
    async fn run_alone(&mut self, suspect: Delivery) -> Result<(), Error> {
        self.chosen = Some(suspect);
        if self.subscription.prefetch() > 1 {
            let behind = self.subscription.change(1).await.map_err(|error| self.refused(error))?;
            behind.into_iter().for_each(|it| self.spawn(it, Order::PassOver));
        }
        self.rest(pending(), JoinSet::is_empty).await?;
        // The answer to this shows that the broker has read the others' acknowledgements.
        let answer = self.channel.basic_qos(1, Default::default()).await;
        answer.map_err(|error| self.refused(error))?;
        self.start_chosen(None);
        self.rest(pending(), JoinSet::is_empty).await
    }

    /// An attempt may hang, so the next message needs room of its own. That is made first: while
    /// `delivery` is unfinished, no other can arrive in its place.
    async fn start_and_make_room(
        &mut self,
        delivery: Delivery,
        permit: Option<Permit>,
    ) -> Result<(), Error> {
        self.chosen = Some(delivery);
        self.resubscribe(1).await?;
        self.start_chosen(permit.or_else(|| self.tasks.plan.handler.permit_now()));
        Ok(())
    }

    fn start_chosen(&mut self, permit: Option<Permit>) {
        if let Some(delivery) = self.chosen.take() {
            self.spawn(delivery, Order::Attempt(permit));
        }
    }

    /// Starts a delivery beside whatever is running, unless it must run alone.
    fn start(&mut self, delivery: Delivery) {
        match Standing::of(&delivery) {
            Standing::Suspect => self.spawn(delivery, Order::PassOver),
            _ => self.spawn(delivery, Order::Attempt(None)),
        }
    }

    fn spawn(&mut self, delivery: Delivery, order: Order) {
        self.running.spawn(self.tasks.clone().handle(delivery, order));
    }

    async fn resubscribe(&mut self, prefetch: u16) -> Result<(), Error> {
        let last = self.subscription.change(prefetch).await.map_err(|error| self.refused(error))?;
        last.into_iter().for_each(|delivery| self.start(delivery));
        Ok(())
    }

    /// Starts no attempt, until `until` completes or `is_over` holds of the running tasks.
    async fn rest(
        &mut self,
        until: impl Future<Output = ()>,
        is_over: impl Fn(&JoinSet<Result<(), Error>>) -> bool,
    ) -> Result<(), Error> {
        let mut until = pin!(until);
        while !is_over(&self.running) {
            let event = match self.held.as_ref().map(|&(_, due)| due) {
                Some(due) => timeout_at(due, self.event(&mut until)).await.ok().transpose()?,
                None => Some(self.event(&mut until).await?),
            };
            let to_hold = match event {
                Some(Event::WaitEnded) => break,
                Some(Event::TaskEnded) => continue,
                // If it were held, each crash of another message could count against it again.
                Some(Event::Arrived(delivery)) if delivery.redelivered => {
                    self.spawn(delivery, Order::PassOver);
                    continue;
                }
                Some(Event::Arrived(delivery)) => Some((delivery, Instant::now() + LONGEST_HOLD)),
                None => None,
            };
            if let Some((delivery, _)) = std::mem::replace(&mut self.held, to_hold) {
                self.spawn(delivery, Order::PassOver);
            }
        }
        Ok(())
    }

    /// The next delivery, or `None` once `until` completes.
    async fn next(&mut self, until: impl Future<Output = ()>) -> Result<Option<Delivery>, Error> {
        if let Some((delivery, _)) = self.held.take() {
            return Ok(Some(delivery));
        }
        let mut until = pin!(until);
        loop {
            match self.event(&mut until).await? {
                Event::Arrived(delivery) => return Ok(Some(delivery)),
                Event::TaskEnded => {}
                Event::WaitEnded => return Ok(None),
            }
        }
    }

    /// Waits for something to happen, and watches for any failure.
    async fn event(&mut self, until: impl Future<Output = ()>) -> Result<Event, Error> {
        let mut until = pin!(until);
        let lost = loop {
            tokio::select! {
                biased;
                Some(ended) = self.running.join_next() => {
                    return outcome(ended).map(|()| Event::TaskEnded);
                }
                () = &mut until => return Ok(Event::WaitEnded),
                next = self.subscription.next() => match next {
                    Some(Ok(delivery)) => return Ok(Event::Arrived(delivery)),
                    Some(Err(error)) => break Error::unavailable(error),
                    None => break Error::unavailable("the broker cancelled the consumer"),
                },
                _ = self.checks.tick() => if !self.channel.status().connected() {
                    break Error::unavailable("the connection was lost");
                },
            }
        };
        Err(self.explained(lost))
    }

    fn refused(&self, error: lapin::Error) -> Error {
        self.explained(Error::of_client(error))
    }

    fn explained(&self, error: Error) -> Error {
        error.during(format_args!("cannot consume from `{}`", self.tasks.plan.queue))
    }
}

pub(crate) fn outcome(ended: Result<Result<(), Error>, JoinError>) -> Result<(), Error> {
    ended.unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, error)))
}
