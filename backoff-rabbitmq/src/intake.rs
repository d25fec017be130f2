//! How many deliveries a session takes: as many as it may run, one at a time, or none.
//!
//! It never hands one back, since a quorum queue would count that toward its delivery limit. To
//! take none it unsubscribes, and what has arrived by then goes round through a delay queue.

use std::convert::Infallible;
use std::fmt::Display;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backoff_core::__private::consumers::{Permit, warn};
use futures_core::Stream;
use lapin::Channel;
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, Interval, interval};

use crate::task::{LONGEST_HOLD, Tasks};
use crate::{Error, ErrorKind, envelope};

/// The most messages that are passed over in choosing a probe.
const MOST_PASSED_OVER: u32 = 100;
/// Turns that are this close together are too many to fetch a message for each.
const QUICK_TURNS: Duration = Duration::from_millis(50);

pub(crate) struct Intake<E> {
    pub(crate) running: JoinSet<Result<(), Error>>,
    pub(crate) subscription: Option<lapin::Consumer>,
    pub(crate) channel: Channel,
    pub(crate) tasks: Arc<Tasks<E>>,
    /// Whether the messages that the last session held are being taken one at a time.
    is_isolating: bool,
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

impl<E: Display + Send + 'static> Intake<E> {
    pub(crate) async fn open(
        channel: Channel,
        tasks: Arc<Tasks<E>>,
        is_isolating: bool,
    ) -> lapin::Result<Self> {
        let (running, checks) = (JoinSet::new(), interval(Duration::from_millis(250)));
        let mut intake = Self { running, subscription: None, channel, tasks, is_isolating, checks };
        if !intake.tasks.plan.handler.is_open() {
            intake.subscribe(intake.prefetch()).await?;
        }
        Ok(intake)
    }

    pub(crate) async fn run(&mut self) -> Result<Infallible, Error> {
        let plan = self.tasks.plan.clone();
        let mut last = LastProbe::default();
        loop {
            if self.subscription.is_some() {
                self.flow(async {
                    while !plan.handler.is_open() && !plan.is_backed_up.load(Relaxed) {
                        plan.held_up.notified().await;
                    }
                })
                .await?;
            }
            let (mut probe, began) = (None, Instant::now());
            self.next(async { probe = plan.handler.probe_or_free_turn(last.had_been_tried).await })
                .await?;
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
                self.subscribe(self.prefetch()).await.map_err(|error| self.refused(error))?;
            }
        }
    }

    /// This is what limits the handlers, and a delivery is held idle only for its turn at a throttle.
    fn prefetch(&self) -> u16 {
        let concurrency = if self.is_isolating { 1 } else { self.tasks.plan.handler.concurrency };
        concurrency.try_into().unwrap_or(u16::MAX)
    }

    /// Handles deliveries until the prefetch must change, and then unsubscribes.
    async fn flow(&mut self, held_up: impl Future<Output = ()>) -> Result<(), Error> {
        let (mut held_up, mut is_first) = (pin!(held_up), true);
        while let Some(delivery) = self.next(&mut held_up).await? {
            if std::mem::take(&mut is_first) && envelope::is_from_stream(&delivery.properties) {
                warn(&format_args!(
                    "`{}` seems to be a stream, which is not supported: what arrives while the \
                     consumer is away is never handled, and every reader sees every retry",
                    self.tasks.plan.queue,
                ));
            }
            // Messages that were handed back come first, so the unreadable one is gone.
            let is_clear = self.is_isolating && !delivery.redelivered;
            self.start(delivery, None);
            if is_clear {
                self.is_isolating = false;
                break;
            }
        }
        self.unsubscribe().await
    }

    /// Starts one attempt for a turn that is free, once there is a message.
    async fn take_one(&mut self) -> Result<(), Error> {
        self.subscribe(1).await.map_err(|error| self.refused(error))?;
        let delivery = self.next(pending()).await?;
        self.unsubscribe().await?;
        let permit = self.tasks.plan.handler.permit_now();
        if let Some(delivery) = delivery {
            self.start(delivery, permit);
        }
        Ok(())
    }

    /// Starts one probe, once there is a message.
    async fn probe(&mut self, permit: Permit, last: LastProbe) -> Result<LastProbe, Error> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.tasks.plan.queue.clone();
        let queue = self.channel.queue_declare(queue, passive, Default::default());
        let ready = queue.await.map_err(|error| self.refused(error))?.message_count();
        // To pass over all of them brings the first round again, so each has its turn.
        let most = if ready > 1 { ready.min(MOST_PASSED_OVER) } else { 0 };
        let least = last.stride.min(ready.saturating_sub(1));
        self.subscribe(1).await.map_err(|error| self.refused(error))?;
        let mut passed = 0;
        loop {
            let Some(delivery) = self.next(pending()).await? else { continue };
            let had_been_tried = envelope::is_copy(&delivery.properties);
            if passed < if had_been_tried { most } else { least } {
                passed += 1;
                self.start(delivery, None);
                continue;
            }
            // While this one is held, no other can arrive.
            self.unsubscribe().await?;
            self.start(delivery, Some(permit));
            let stride =
                if had_been_tried { 0 } else { (2 * last.stride + 1).min(MOST_PASSED_OVER) };
            return Ok(LastProbe { had_been_tried, stride });
        }
    }

    fn start(&mut self, delivery: Delivery, permit: Option<Permit>) {
        self.running.spawn(self.tasks.clone().handle(delivery, permit));
    }

    async fn subscribe(&mut self, prefetch: u16) -> lapin::Result<()> {
        self.channel.basic_qos(prefetch, Default::default()).await?;
        let (queue, options) = (self.tasks.plan.queue.clone(), Default::default());
        let subscribed = self.channel.basic_consume(queue, "".into(), options, Default::default());
        self.subscription = Some(subscribed.await?);
        Ok(())
    }

    async fn unsubscribe(&mut self) -> Result<(), Error> {
        let Some(tag) = self.subscription.as_ref().map(lapin::Consumer::tag) else { return Ok(()) };
        let cancelled = self.channel.basic_cancel(tag, Default::default()).await;
        cancelled.map_err(|error| self.refused(error))?;
        while let Some(last) = next_of(&mut self.subscription).await {
            self.start(last.map_err(|error| self.refused(error))?, None);
        }
        self.subscription = None;
        Ok(())
    }

    /// The next delivery, or `None` once `until` completes. Meanwhile it watches for any failure.
    async fn next(&mut self, until: impl Future<Output = ()>) -> Result<Option<Delivery>, Error> {
        let mut until = pin!(until);
        let lost = loop {
            tokio::select! {
                biased;
                Some(ended) = self.running.join_next() => outcome(ended)?,
                () = &mut until => return Ok(None),
                next = next_of(&mut self.subscription) => match next {
                    Some(Ok(delivery)) => return Ok(Some(delivery)),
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

/// With no subscription, it never returns.
async fn next_of(subscription: &mut Option<lapin::Consumer>) -> Option<lapin::Result<Delivery>> {
    match subscription {
        Some(deliveries) => poll_fn(|cx| Pin::new(&mut *deliveries).poll_next(cx)).await,
        None => pending().await,
    }
}

pub(crate) fn outcome(ended: Result<Result<(), Error>, JoinError>) -> Result<(), Error> {
    ended.unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, error)))
}
