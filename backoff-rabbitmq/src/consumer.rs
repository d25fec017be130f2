//! The consumer's options, and its run from one connection to the next.

use std::fmt::{self, Display};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::{Handler, Reconnect, handler_options};
use backoff_core::PolicyOrName;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::broker::queue_name;
use crate::error::Setback;
use crate::session::{Lessons, Session};
use crate::task::{Destination, Plan};
use crate::{Broker, Error, Message};

/// A session that ends sooner is part of the same outage, so a broker that flaps is backed off from.
const STEADY: Duration = Duration::from_secs(5);

/// Runs a handler on the messages of one queue.
#[must_use = "call `run` to start the consumer"]
pub struct Consumer<E> {
    broker: Broker,
    queue: String,
    handler: Handler<Message, E>,
    dead_letters: Destination<String>,
}

impl<E: Display + Send + 'static> Consumer<E> {
    /// A consumer of `queue`, which must exist, under a policy or the name of one.
    ///
    /// `broker` is a URL, lapin's connection builder, or any other [`Broker`].
    pub fn new<F, A>(
        broker: impl Into<Broker>,
        queue: impl Into<String>,
        policy: impl PolicyOrName,
        handler: F,
    ) -> Self
    where
        F: Fn(Message) -> A + Send + Sync + 'static,
        A: Future<Output = Result<(), E>> + Send + 'static,
    {
        Self {
            broker: broker.into(),
            queue: queue.into(),
            handler: Handler::new(policy, handler),
            dead_letters: Destination::Unset,
        }
    }

    handler_options!();

    /// Sends each message that is given up to this queue, which is made a quorum queue if it is missing.
    /// Without this or [`drop_dead_letters`](Self::drop_dead_letters), such a message stops the consumer.
    pub fn dead_letter_queue(self, queue: impl Into<String>) -> Self {
        Self { dead_letters: Destination::Queue(queue.into()), ..self }
    }

    /// Acknowledges a message that is given up, keeping nothing of it.
    pub fn drop_dead_letters(self) -> Self {
        Self { dead_letters: Destination::Dropped, ..self }
    }

    /// Handles messages until `shutdown` completes, each in a tokio task of its own.
    ///
    /// While the broker is down the consumer waits for it. Dropping the future is a shutdown with
    /// no grace.
    ///
    /// # Errors
    ///
    /// If the URL or an option is bad, access is denied, a message cannot be read, or a dead letter
    /// has nowhere to go. [`ErrorKind`](crate::ErrorKind) lists the rest.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        let (broker, plan) = self.check()?;
        let mut shutdown = pin!(async { drop(shutdown.await) });
        let (mut reconnect, mut lessons) = (Reconnect::default(), Lessons::default());
        loop {
            let opened = tokio::select! {
                biased;
                () = &mut shutdown => return Ok(()),
                opened = Session::open(&broker, &plan, lessons) => opened,
            };
            let error = match opened {
                Err(error) => error,
                Ok((mut session, events)) => {
                    lessons.queue_has_existed = true;
                    let began = Instant::now();
                    let error = tokio::select! {
                        biased;
                        () = &mut shutdown => return session.close().await,
                        error = session.consume() => error,
                    };
                    if began.elapsed() >= STEADY {
                        reconnect.succeeded();
                    }
                    // What goes wrong in closing has left its message, so the next session meets it.
                    let _ = session.close().await;
                    match events.setback().await {
                        Some(Setback::Unreadable) if lessons.met_unreadable => {
                            let doing = format!("cannot consume from `{}`", plan.queue);
                            return Err(Error::unreadable().during(doing));
                        }
                        Some(Setback::Unreadable) => lessons.met_unreadable = true,
                        Some(Setback::ChannelLimit) => lessons.met_channel_limit = true,
                        None => {}
                    }
                    error
                }
            };
            if !error.may_pass() {
                return Err(error);
            }
            let wait = reconnect.failed(&error);
            tokio::select! {
                () = &mut shutdown => return Ok(()),
                () = sleep(wait) => {}
            }
        }
    }

    fn check(self) -> Result<(Broker, Arc<Plan<E>>), Error> {
        let Self { broker, queue, handler, dead_letters } = self;
        handler.check().map_err(Error::invalid)?;
        // For its warning, if there is one.
        handler.breaker();
        Handle::try_current().map_err(Error::invalid)?;
        let dead_letters = match dead_letters {
            Destination::Unset => Destination::Unset,
            Destination::Dropped => Destination::Dropped,
            Destination::Queue(dead) if dead == queue => {
                let failure = format!("the consumer would read its own dead letters from `{dead}`");
                return Err(Error::invalid(failure));
            }
            Destination::Queue(dead) => Destination::Queue(queue_name(&dead)?),
        };
        Ok((
            broker,
            Arc::new(Plan {
                queue: queue_name(&queue)?,
                handler,
                dead_letters,
                held_up: Default::default(),
                is_backed_up: false.into(),
                leases: Default::default(),
            }),
        ))
    }
}

impl<E> fmt::Debug for Consumer<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("queue", &self.queue)
            .field("handler", &self.handler)
            .field("dead_letters", &self.dead_letters)
            .finish_non_exhaustive()
    }
}
