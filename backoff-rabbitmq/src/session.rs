//! Consuming on one connection, from its opening to its close.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_core::Stream;
use lapin::Channel;
use lapin::options::BasicCancelOptions;
use lapin::protocol::{AMQPSoftError, constants::REPLY_SUCCESS};
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{interval, sleep, timeout};

use crate::error::refusal;
use crate::publisher::Publisher;
use crate::task::{Plan, Tasks};
use crate::{Broker, Error, ErrorKind};

/// How long a broker may take over connecting and subscribing.
const OPENING_TIME: Duration = Duration::from_secs(30);
/// How long after the grace period the last copies, acknowledgements and the close may take.
const CLOSING_TIME: Duration = Duration::from_secs(10);

/// Dropping it cancels the handlers and closes the connection, which hands their messages back.
pub(crate) struct Session<E> {
    running: JoinSet<Result<(), Error>>,
    deliveries: lapin::Consumer,
    channel: Channel,
    tasks: Arc<Tasks<E>>,
}

impl<E: Display + Send + 'static> Session<E> {
    /// A missing queue is an outage if it `has_existed`, and otherwise a mistake in its name.
    pub(crate) async fn open(
        broker: &Broker,
        plan: &Arc<Plan<E>>,
        has_existed: bool,
    ) -> Result<Self, Error> {
        let open = async {
            let connection = broker.connect().await?;
            let subscribed = async {
                let channel = connection.create_channel().await?;
                // This is what limits the handlers, and no delivery is held idle.
                let prefetch = plan.handler.concurrency.try_into().unwrap_or(u16::MAX);
                channel.basic_qos(prefetch, Default::default()).await?;
                let (queue, options) = (plan.queue.clone(), Default::default());
                let deliveries =
                    channel.basic_consume(queue, "".into(), options, Default::default());
                Ok((deliveries.await?, channel))
            };
            let (deliveries, channel) = subscribed.await.map_err(|error| {
                // The same code also says that a queue's node is down.
                match refusal(&error, AMQPSoftError::NOTFOUND) {
                    Some(why) if !has_existed && why.contains("no queue") => Error::invalid(why),
                    _ => Error::of_client(error),
                }
                .during(format_args!("cannot consume from `{}`", plan.queue))
            })?;
            let (plan, publisher) = (plan.clone(), Publisher::new(connection));
            let tasks = Arc::new(Tasks { plan, publisher, grace_over: Notify::new() });
            Ok(Self { running: JoinSet::new(), deliveries, channel, tasks })
        };
        let silent = |_| Err(Error::unavailable("RabbitMQ does not answer"));
        timeout(OPENING_TIME, open).await.unwrap_or_else(silent)
    }

    /// Starts a task for each delivery, until something goes wrong. It may be cancelled.
    pub(crate) async fn consume(&mut self) -> Error {
        // If the user has turned lapin's own recovery on, `deliveries` says nothing of an outage.
        let mut checks = interval(Duration::from_millis(250));
        let lost = loop {
            let next = poll_fn(|cx| Pin::new(&mut self.deliveries).poll_next(cx));
            tokio::select! {
                biased;
                Some(ended) = self.running.join_next() => if let Err(error) = outcome(ended) {
                    return error;
                },
                next = next => match next {
                    Some(Ok(delivery)) => drop(self.running.spawn(self.tasks.clone().handle(delivery))),
                    Some(Err(error)) => break Error::unavailable(error),
                    None => break Error::unavailable("the broker cancelled the consumer"),
                },
                _ = checks.tick() => if !self.channel.status().connected() {
                    break Error::unavailable("the connection was lost");
                },
            }
        };
        lost.during(format_args!("cannot consume from `{}`", self.tasks.plan.queue))
    }

    /// Lets running handlers finish if they can still be acknowledged, and hands the rest back.
    pub(crate) async fn close(mut self) -> Result<(), Error> {
        if !self.channel.status().connected() {
            // The broker is giving their messages to others.
            self.running.shutdown().await;
            tokio::spawn(retire(self.tasks));
            return Ok(());
        }
        let mut failure = None;
        let graceful = async {
            let options = BasicCancelOptions::default();
            let cancel = self.channel.basic_cancel(self.deliveries.tag(), options);
            let _ = tokio::join!(cancel, finish(&mut self.running, &mut failure));
        };
        let _ = timeout(self.tasks.plan.handler.grace, graceful).await;

        let closing = async {
            // Told again and again, since a task that has yet to start would miss it.
            let tick = Duration::from_millis(10);
            while !self.running.is_empty() {
                self.tasks.grace_over.notify_waiters();
                let _ = timeout(tick, finish(&mut self.running, &mut failure)).await;
            }
            // The answer to this shows that the broker has read every acknowledgement. A quorum
            // queue may still drop the last ones, which it applies later.
            self.channel.close(REPLY_SUCCESS, "OK".into()).await?;
            self.tasks.publisher.connection.close(REPLY_SUCCESS, "OK".into()).await
        };
        let closed = matches!(timeout(CLOSING_TIME, closing).await, Ok(Ok(())));
        self.running.shutdown().await;
        match failure {
            Some(error) => Err(error),
            None if closed => Ok(()),
            None => Err(Error::unavailable(
                "the broker did not answer at shutdown, so some messages may be handled again",
            )),
        }
    }
}

/// Sees a connection closed. One that lapin is recovering cannot be closed until it is back, and if
/// it were only dropped it would subscribe again, and hold messages that nothing reads.
async fn retire<E>(tasks: Arc<Tasks<E>>) {
    let connection = &tasks.publisher.connection;
    while !connection.status().closed() && !connection.status().errored() {
        let _ = connection.close(REPLY_SUCCESS, "OK".into()).await;
        sleep(Duration::from_millis(100)).await;
    }
}

/// Waits for every task, and keeps the first failure.
async fn finish(running: &mut JoinSet<Result<(), Error>>, failure: &mut Option<Error>) {
    while let Some(ended) = running.join_next().await {
        *failure = failure.take().or(outcome(ended).err());
    }
}

fn outcome(ended: Result<Result<(), Error>, JoinError>) -> Result<(), Error> {
    ended.unwrap_or_else(|error| Err(Error::new(ErrorKind::Other, error)))
}
