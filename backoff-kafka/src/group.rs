//! Membership of the consumer group: taking partitions on, committing them, and giving them up.
//!
//! All of it runs on the poller's thread, the rebalance callbacks included.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::warn;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, TopicPartitionList};
use tokio::task::AbortHandle;

use crate::commit::commit;
use crate::context::Context;
use crate::control::Control;
use crate::partition::Partition;
use crate::{Error, ErrorKind};

const LAST_COMMIT_PATIENCE: Duration = Duration::from_secs(3);
const LAST_CHECK_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) type Client = BaseConsumer<Group>;

pub(crate) struct Group {
    pub(crate) client: OnceLock<Weak<Client>>,
    pub(crate) control: Arc<Control>,
    user: Context,
    /// How long a revoke waits for running handlers.
    patience: Duration,
    assigned: Mutex<Vec<Assigned>>,
}

pub(crate) struct Assigned {
    pub(crate) partition: Arc<Partition>,
    /// `None` until its committed state has been read.
    pub(crate) task: Option<AbortHandle>,
    /// Whether it has been sent to its start, whatever `auto.offset.reset` says.
    pub(crate) is_rewound: bool,
}

impl Assigned {
    /// Gives the partition a queue of its own.
    pub(crate) fn new(client: &Arc<Client>, topic: &str, number: i32) -> Result<Self, Error> {
        let queue = client.split_partition_queue(topic, number).ok_or_else(|| {
            Error::new(ErrorKind::Other, format!("librdkafka has no queue for {topic}/{number}"))
        })?;
        let partition = Arc::new(Partition::new(topic, number, queue));
        Ok(Self { partition, task: None, is_rewound: false })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }
}

impl Group {
    pub(crate) fn new(control: Arc<Control>, user: Context, patience: Duration) -> Self {
        Self { client: OnceLock::new(), control, user, patience, assigned: Mutex::default() }
    }

    pub(crate) fn assigned(&self) -> MutexGuard<'_, Vec<Assigned>> {
        self.assigned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives each partition a queue of its own, before any of its records is fetched.
    fn assign(&self, partitions: &TopicPartitionList) {
        self.control.joined.store(true, Relaxed);
        let client = self.client.get().and_then(Weak::upgrade);
        let Some(client) = client.filter(|_| self.control.stop_at().is_none()) else { return };
        for it in partitions.elements() {
            match Assigned::new(&client, it.topic(), it.partition()) {
                Ok(assigned) => self.assigned().push(assigned),
                Err(error) => self.control.fail(error),
            }
        }
    }

    /// Lets running handlers finish, cancels those that will not, and commits what was done.
    pub(crate) fn release(
        &self,
        client: &Client,
        which: impl Fn(&Partition) -> bool,
    ) -> KafkaResult<()> {
        let leaving: Vec<_> = self.assigned().extract_if(.., |it| which(&it.partition)).collect();
        leaving.iter().for_each(|it| it.partition.close());
        // Partitions that were lost have another owner already.
        let (lost, limit) = (client.assignment_lost(), Instant::now() + self.patience);
        while !lost
            && leaving.iter().any(Assigned::is_running)
            && Instant::now() < self.control.stop_at().map_or(limit, |at| at.min(limit))
        {
            thread::sleep(Duration::from_millis(2));
        }
        for Assigned { partition, task, .. } in &leaving {
            task.iter().for_each(AbortHandle::abort);
            partition.lock().ledger.release();
            // A pause outlives the assignment, and would stall the next one for good.
            if partition.lock().paused {
                let _ = client.resume(&partition.as_list());
            }
        }
        if lost { Ok(()) } else { self.commit_finally(client, &leaving) }
    }

    /// No later commit will make up for this one, so it is tried again after a refusal that may pass.
    fn commit_finally(&self, client: &Client, leaving: &[Assigned]) -> KafkaResult<()> {
        if leaving.iter().all(|it| it.partition.lock().ledger.uncommitted().is_none()) {
            return Ok(());
        }
        let leaving = Vec::from_iter(leaving.iter().map(|it| &*it.partition));
        let limit = Instant::now() + LAST_COMMIT_PATIENCE;
        loop {
            let outcome = commit(client, &leaving, LAST_CHECK_TIMEOUT);
            let may_pass = match outcome.as_ref().err().and_then(|it| it.rdkafka_error_code()) {
                Some(
                    RDKafkaErrorCode::StaleMemberEpoch
                    | RDKafkaErrorCode::NotCoordinator
                    | RDKafkaErrorCode::CoordinatorNotAvailable
                    | RDKafkaErrorCode::CoordinatorLoadInProgress
                    | RDKafkaErrorCode::UnknownTopicOrPartition,
                ) => true,
                // In a revoke, the rebalance is waiting for us.
                Some(RDKafkaErrorCode::RebalanceInProgress) => self.control.stop_at().is_some(),
                _ => false,
            };
            if !may_pass || Instant::now() >= limit {
                return outcome;
            }
            thread::sleep(Duration::from_millis(100));
        }
    }
}

/// A poll that serves one of these events gives nothing, as if no other were behind it. Without
/// the wake, only one would be served a tick, and a rebalance could be left behind a growing backlog.
impl ClientContext for Group {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.user.log(level, facility, message);
        self.control.wake();
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.user.stats_raw(statistics);
        self.control.wake();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.user.error(error, reason);
    }

    fn generate_oauth_token(
        &self,
        config: Option<&str>,
    ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.control.wake();
        self.user.generate_oauth_token(config)
    }
}

impl ConsumerContext for Group {
    fn pre_rebalance(&self, client: &Client, rebalance: &Rebalance<'_>) {
        let released = match rebalance {
            Rebalance::Assign(partitions) => return self.assign(partitions),
            Rebalance::Revoke(revoked) => {
                self.release(client, |it| revoked.find_partition(&it.topic, it.number).is_some())
            }
            Rebalance::Error(_) => self.release(client, |_| true),
        };
        if let Err(error) = released {
            warn(&format_args!("some records will be handled again after a rebalance: {error}"));
        }
    }

    /// Only a poll frees what was prefetched for a partition, and nothing else will poll these.
    fn post_rebalance(&self, _: &Client, rebalance: &Rebalance<'_>) {
        let client = self.client.get().and_then(Weak::upgrade);
        let (Rebalance::Revoke(revoked), Some(client)) = (rebalance, client) else { return };
        for it in revoked.elements() {
            if let Some(queue) = client.split_partition_queue(it.topic(), it.partition()) {
                while queue.poll(Duration::ZERO).is_some() {}
            }
        }
    }
}
