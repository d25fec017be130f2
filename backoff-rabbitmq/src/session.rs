//! Consuming on one connection, from its opening to its close.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_core::Stream;
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::{ConnectionStatus, Event};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::error::{Setback, missing_queue};
use crate::intake::{Intake, outcome};
use crate::publisher::Publisher;
use crate::subscription::is_to_a_stream;
use crate::task::{Plan, Tasks};
use crate::{Broker, Error};

/// How long a broker may take over connecting and subscribing.
const OPENING_TIME: Duration = Duration::from_secs(30);
/// How long after the grace period the last copies, acknowledgements and the close may take.
const CLOSING_TIME: Duration = Duration::from_secs(10);
/// How long lapin may take to tell why a connection has ended.
const TELLING_TIME: Duration = Duration::from_secs(2);

/// What earlier sessions have shown. A lost connection costs each message that it held a delivery,
/// and a quorum queue allows only so many, so no session may be lost in the same way as the last.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lessons {
    /// A missing queue is then an outage, and otherwise a mistake in its name.
    pub(crate) queue_has_existed: bool,
    pub(crate) met_unreadable: bool,
    pub(crate) met_channel_limit: bool,
}

/// What became of a connection, which can be asked once its session has closed.
pub(crate) struct Events {
    stream: Pin<Box<dyn Stream<Item = Event> + Send>>,
    status: ConnectionStatus,
}

impl Events {
    /// lapin fails a connection's calls first, and tells why only once it has answered the broker's close.
    pub(crate) async fn setback(mut self) -> Option<Setback> {
        let patience = if self.status.closed() { Duration::ZERO } else { TELLING_TIME };
        let told = async {
            loop {
                let event = poll_fn(|context| self.stream.as_mut().poll_next(context)).await?;
                let Event::Error(error) = event else { continue };
                let setback = Setback::of(&error);
                // A soft error ends only a channel.
                if setback.is_some() || !error.is_amqp_soft_error() {
                    return setback;
                }
            }
        };
        timeout(patience, told).await.ok()?
    }
}

/// Dropping it cancels the handlers and closes the connection, which hands their messages back.
pub(crate) struct Session<E>(Intake<E>);

impl<E: Display + Send + 'static> Session<E> {
    pub(crate) async fn open(
        broker: &Broker,
        plan: &Arc<Plan<E>>,
        lessons: Lessons,
    ) -> Result<(Self, Events), Error> {
        let open = async {
            let connection = broker.connect().await?;
            let events = Events {
                stream: Box::pin(connection.events_listener()),
                status: connection.status().clone(),
            };
            let subscribed = async {
                let channel = connection.create_channel().await?;
                let publisher = match lessons.met_channel_limit {
                    true => Publisher::with_one_channel(connection, plan.leases.clone()).await?,
                    false => Publisher::new(connection, plan.leases.clone()),
                };
                let tasks = Arc::new(Tasks::new(plan.clone(), publisher));
                Intake::open(channel, tasks, lessons.met_unreadable).await
            };
            let intake = subscribed.await.map_err(|error| {
                match missing_queue(&error) {
                    Some(why) if !lessons.queue_has_existed => Error::invalid(why),
                    _ if is_to_a_stream(&error) => Error::invalid(
                        "it is a stream, where a consumer would miss messages and every reader \
                         would see every retry; bind a quorum or classic queue beside it",
                    ),
                    _ => Error::of_client(error),
                }
                .during(format_args!("cannot consume from `{}`", plan.queue))
            })?;
            Ok((Self(intake), events))
        };
        let silent = |_| Err(Error::unavailable("RabbitMQ does not answer"));
        timeout(OPENING_TIME, open).await.unwrap_or_else(silent)
    }

    /// Starts a task for each delivery, until something goes wrong. It may be cancelled.
    pub(crate) async fn consume(&mut self) -> Error {
        let tasks = self.0.tasks.clone();
        let Err(error) = tokio::select! {
            stopped = self.0.run() => stopped,
            never = tasks.publisher.keep_delay_queues() => Ok(never),
        };
        error
    }

    /// Lets running handlers finish if they can still be acknowledged, and hands the rest back.
    pub(crate) async fn close(self) -> Result<(), Error> {
        let Self(mut intake) = self;
        let (channel, tasks) = (intake.channel.clone(), intake.tasks.clone());
        if !channel.status().connected() {
            // The broker is giving their messages to others.
            intake.running.shutdown().await;
            tokio::spawn(retire(tasks));
            return Ok(());
        }
        let mut failure = None;
        let graceful = async {
            intake.end().await;
            finish(&mut intake.running, &mut failure).await;
        };
        let _ = timeout(tasks.plan.handler.grace, graceful).await;

        let running = &mut intake.running;
        let closing = async {
            // Told again and again, since a task that has yet to start would miss it.
            let tick = Duration::from_millis(10);
            while !running.is_empty() {
                tasks.grace_over.notify_waiters();
                let _ = timeout(tick, finish(running, &mut failure)).await;
            }
            // The answer to this shows that the broker has read every acknowledgement. A quorum
            // queue may still drop the last ones, which it applies later.
            channel.close(REPLY_SUCCESS, "OK".into()).await?;
            tasks.publisher.connection.close(REPLY_SUCCESS, "OK".into()).await
        };
        let closed = matches!(timeout(CLOSING_TIME, closing).await, Ok(Ok(())));
        running.shutdown().await;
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
