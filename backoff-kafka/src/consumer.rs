//! The consumer's options, and its start and end.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;
use std::{pin::pin, thread};

use backoff_core::__private::consumers::{Handler, handler_options};
use backoff_core::PolicyOrName;
use rdkafka::consumer::Consumer as _;
use rdkafka::{ClientConfig, ClientContext};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use crate::burial::{Burial, Destination, reads_its_own};
use crate::config::{Configs, check_topic, invalid, refused};
use crate::context::Context;
use crate::control::Control;
use crate::group::{Client, Group};
use crate::poller::Poller;
use crate::task::Tasks;
use crate::{Error, ErrorKind, Record};

/// How long after the grace period `run` waits for the last commit, and for leaving the group.
const CLOSING_TIME: Duration = Duration::from_secs(10);

/// Runs a handler on the records of some topics, as a member of a consumer group.
#[must_use = "call `run` to start the consumer"]
pub struct Consumer<E> {
    config: ClientConfig,
    topics: Vec<String>,
    handler: Handler<Record, E>,
    dead_letters: Destination,
    context: Context,
    #[cfg(feature = "queue")]
    queue: Option<backoff_queue::Queue<crate::QueuedRecord>>,
}

impl<E: Display + Send + 'static> Consumer<E> {
    /// A consumer of `topics`, under a policy or the name of one.
    ///
    /// `config` needs `bootstrap.servers` and `group.id`, and serves the producer of dead letters too.
    pub fn new<F, A>(
        config: ClientConfig,
        topics: impl IntoIterator<Item: Into<String>>,
        policy: impl PolicyOrName,
        handler: F,
    ) -> Self
    where
        F: Fn(Record) -> A + Send + Sync + 'static,
        A: Future<Output = Result<(), E>> + Send + 'static,
    {
        let topics = topics.into_iter().map(Into::into).collect();
        Self {
            config,
            topics,
            handler: Handler::new(policy, handler),
            dead_letters: Destination::Unset,
            context: Context::default(),
            #[cfg(feature = "queue")]
            queue: None,
        }
    }

    handler_options!();

    /// Sends each record that is given up to this topic, with Spring Kafka's dead-letter headers.
    /// Without this or [`drop_dead_letters`](Self::drop_dead_letters), such a record stops the consumer.
    pub fn dead_letter_topic(self, topic: impl Into<String>) -> Self {
        Self { dead_letters: Destination::Topic(topic.into()), ..self }
    }

    /// Commits past a record that is given up, keeping nothing of it.
    pub fn drop_dead_letters(self) -> Self {
        Self { dead_letters: Destination::Dropped, ..self }
    }

    /// Gives the consumer and the producer of dead letters a context, for OAUTHBEARER tokens,
    /// statistics and logs. It is called on their own threads, outside the runtime.
    pub fn client_context(self, context: impl ClientContext + 'static) -> Self {
        Self { context: Context::new(context), ..self }
    }

    /// Hands a record that is to be retried to `queue`, so that its partition goes on, and order is
    /// not kept. The job has the record's id, key, count of attempts, wait and deadline. If the queue
    /// does not take it, the record waits in its partition.
    ///
    /// Run a worker with the same handler: `queue.worker(policy, |job| handler(job.into()))`.
    #[cfg(feature = "queue")]
    pub fn retry_in(self, queue: &backoff_queue::Queue<crate::QueuedRecord>) -> Self {
        Self { queue: Some(queue.clone()), ..self }
    }

    /// Handles records until `shutdown` completes, each partition in a tokio task of its own.
    ///
    /// While brokers are down the consumer waits for them. Dropping the future is a shutdown with
    /// no grace.
    ///
    /// # Errors
    ///
    /// If a setting is bad or would lose records, access is denied, or a dead letter has nowhere to
    /// go. [`ErrorKind`] lists the rest.
    pub async fn run(self, shutdown: impl Future) -> Result<(), Error> {
        let grace = self.handler.grace;
        let control = Arc::new(Control::new(grace));
        let _stop = StopOnDrop(&control);
        let mut stopped = pin!(self.start(control.clone())?);
        let outcome = tokio::select! {
            outcome = &mut stopped => outcome,
            _ = shutdown => {
                control.stop(grace);
                tokio::time::timeout(grace + CLOSING_TIME, stopped).await.map_err(|_| {
                    let message = "the brokers did not answer at shutdown, so some records may be handled again";
                    Error::new(ErrorKind::Unavailable, message)
                })?
            }
        };
        outcome.map_err(|_| Error::new(ErrorKind::Other, "the consumer's thread panicked"))?
    }

    fn start(self, control: Arc<Control>) -> Result<oneshot::Receiver<Result<(), Error>>, Error> {
        let Self { config, topics, handler, dead_letters, context, .. } = self;
        let (configs, concurrency) = (Configs::new(&config)?, handler.check().map_err(invalid)?);
        check_topics(&topics, &dead_letters)?;
        let runtime = Handle::try_current().map_err(invalid)?;
        // The group waits for a member that is giving partitions up, but not for ever.
        let patience = handler.grace.min(configs.max_poll_interval / 2);
        let group = Group::new(control.clone(), context.clone(), patience);

        // Making a client reads certificates and dropping one leaves the group, and both block.
        let consume = move || {
            let burial = Burial::new(dead_letters, &configs, context)?;
            let mut client: Client =
                configs.consumer.create_with_context(group).map_err(refused)?;
            let woken = control.clone();
            client.set_nonempty_callback(move || woken.wake());
            let client = Arc::new(client);
            let _ = client.context().client.set(Arc::downgrade(&client));
            client
                .subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())
                .map_err(refused)?;

            let tasks = Tasks {
                handler,
                group: configs.group,
                concurrency,
                slots: Semaphore::new(concurrency),
                suspects: Default::default(),
                burial,
                control,
                #[cfg(feature = "queue")]
                queue: self.queue,
            };
            Poller {
                client,
                tasks: Arc::new(tasks),
                runtime,
                commit_interval: configs.commit_interval,
                starts_at_end: configs.starts_at_end,
            }
            .run()
        };
        let (report, stopped) = oneshot::channel();
        let spawned = thread::Builder::new()
            .name("backoff-kafka".into())
            .spawn(move || report.send(consume()));
        spawned.map(|_| stopped).map_err(|error| Error::new(ErrorKind::Other, error))
    }
}

fn check_topics(topics: &[String], dead_letters: &Destination) -> Result<(), Error> {
    let dead = match dead_letters {
        Destination::Topic(topic) => Some(topic),
        _ => None,
    };
    if topics.is_empty() {
        return Err(invalid("the consumer needs at least one topic"));
    }
    // librdkafka takes a name that starts with `^` as a pattern.
    let names = topics.iter().filter(|topic| !topic.starts_with('^'));
    names.chain(dead).try_for_each(|name| check_topic(name))?;
    dead.filter(|dead| topics.contains(dead)).map_or(Ok(()), |dead| Err(reads_its_own(dead)))
}

struct StopOnDrop<'a>(&'a Control);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop(Duration::ZERO);
    }
}

/// Leaves out the configuration, which may hold a password.
impl<E> fmt::Debug for Consumer<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("topics", &self.topics)
            .field("handler", &self.handler)
            .field("dead_letters", &self.dead_letters)
            .finish_non_exhaustive()
    }
}
