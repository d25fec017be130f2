//! Membership of the consumer group: taking partitions on, committing them, and giving them up.
//!
//! All of it runs on the poller's thread, the rebalance callbacks included.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use backoff_core::__private::warn;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaResult;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tokio::task::AbortHandle;

use crate::control::Control;
use crate::partition::Partition;
use crate::{Error, ErrorKind};

pub(crate) type Client = BaseConsumer<Group>;

pub(crate) struct Group {
    pub(crate) client: OnceLock<Weak<Client>>,
    pub(crate) control: Arc<Control>,
    /// How long a revoke waits for running handlers.
    patience: Duration,
    assigned: Mutex<Vec<Assigned>>,
}

pub(crate) struct Assigned {
    pub(crate) partition: Arc<Partition>,
    /// `None` until its committed state has been read.
    pub(crate) task: Option<AbortHandle>,
}

impl Assigned {
    pub(crate) fn is_running(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }
}

impl Group {
    pub(crate) fn new(control: Arc<Control>, patience: Duration) -> Self {
        Self { client: OnceLock::new(), control, patience, assigned: Mutex::default() }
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
            let (topic, number) = (it.topic(), it.partition());
            match client.split_partition_queue(topic, number) {
                Some(queue) => {
                    let partition = Arc::new(Partition::new(topic, number, queue));
                    self.assigned().push(Assigned { partition, task: None });
                }
                None => {
                    let message = format!("librdkafka has no queue for {topic}/{number}");
                    self.control.fail(Error::new(ErrorKind::Other, message));
                }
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
        for Assigned { partition, task } in &leaving {
            task.iter().for_each(AbortHandle::abort);
            // A pause outlives the assignment, and would stall the next one for good.
            if partition.lock().paused {
                let _ = client.resume(&partition.as_list());
            }
        }
        if lost { Ok(()) } else { commit(client, &leaving) }
    }
}

/// Commits whatever has changed, and waits for the broker's answer.
pub(crate) fn commit(client: &Client, assigned: &[Assigned]) -> KafkaResult<()> {
    let (mut list, mut sent) = (TopicPartitionList::new(), Vec::new());
    for Assigned { partition, .. } in assigned {
        let Some(checkpoint) = partition.lock().ledger.uncommitted() else { continue };
        let mut entry = list.add_partition(&partition.topic, partition.number);
        entry.set_offset(Offset::Offset(checkpoint.offset))?;
        checkpoint.metadata().into_iter().for_each(|metadata| entry.set_metadata(metadata));
        sent.push((partition, checkpoint));
    }
    if !sent.is_empty() {
        client.commit(&list, CommitMode::Sync)?;
    }
    sent.into_iter()
        .for_each(|(partition, checkpoint)| partition.lock().ledger.confirm(checkpoint));
    Ok(())
}

impl ClientContext for Group {}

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
}
