//! The consumer's thread. It polls, so that the group is kept however long a handler or a wait
//! takes, and makes every call to librdkafka that blocks.

use std::fmt::Display;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{StateError, wall_clock, warn};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::runtime::Handle;

use crate::burial::reads_its_own;
use crate::checkpoint::Checkpoint;
use crate::commit::commit;
use crate::group::{Assigned, Client};
use crate::ledger::Ledger;
use crate::partition::Partition;
use crate::record::Place;
use crate::task::Tasks;
use crate::{Error, ErrorKind};

const TICK: Duration = Duration::from_millis(100);
/// However fast records fail, commits are at least this far apart.
const COMMIT_SPACING: Duration = Duration::from_millis(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Poller<E> {
    pub(crate) client: Arc<Client>,
    pub(crate) tasks: Arc<Tasks<E>>,
    pub(crate) runtime: Handle,
    pub(crate) commit_interval: Duration,
    pub(crate) starts_at_end: bool,
}

impl<E: Display + Send + 'static> Poller<E> {
    /// Returns once the last offsets are committed and the group is left.
    pub(crate) fn run(self) -> Result<(), Error> {
        let (group, control) = (self.client.context(), &self.tasks.control);
        let _ = control.poller.set(thread::current());
        self.tasks.handler.breaker();
        let (mut committed_at, mut is_owed) = (Instant::now(), false);
        loop {
            self.poll();
            let mut assigned = group.assigned();
            let mut tick = TICK;
            if let Some(stop_at) = control.stop_at() {
                assigned.iter().for_each(|it| it.partition.close());
                if Instant::now() >= stop_at || !assigned.iter().any(Assigned::is_running) {
                    break;
                }
                tick = COMMIT_SPACING;
            } else {
                assigned.iter_mut().for_each(|it| self.check(self.rewind(it)));
                self.check(self.start_tasks(&mut assigned));
                assigned.iter().for_each(|it| self.supervise(it));
            }
            is_owed |= control.take_commit_wanted();
            if is_owed || committed_at.elapsed() >= self.commit_interval {
                thread::sleep(COMMIT_SPACING.saturating_sub(committed_at.elapsed()));
                self.check(self.catch_up(&assigned));
                let partitions = Vec::from_iter(assigned.iter().map(|it| &*it.partition));
                let outcome = commit(&self.client, &partitions, REQUEST_TIMEOUT);
                // A task may be waiting for the commit that it asked for.
                is_owed &= outcome.is_err();
                self.check(outcome);
                committed_at = Instant::now();
            }
            drop(assigned);
            thread::park_timeout(tick);
        }

        let released = group.release(&self.client, |_| true).map_err(|error| {
            let message = format!("the last offsets were not committed, so some records will be handled again: {error}");
            Error::new(ErrorKind::Unavailable, message)
        });
        control.failure.get().cloned().map_or(released, Err)
    }

    /// Serves rebalances and errors. Records go to their partitions' queues instead.
    fn poll(&self) {
        let control = &self.tasks.control;
        while let Some(polled) = self.client.poll(Duration::ZERO) {
            match polled {
                Err(error) if control.survives(&error) => {}
                Err(_) => return,
                // Partitions that arrive during shutdown get no queue, and nothing is committed for them.
                Ok(_) if control.stop_at().is_some() => return,
                Ok(stray) => {
                    let (topic, number) = (stray.topic(), stray.partition());
                    // Its successors must not be committed over it.
                    let assigned = self.client.context().assigned();
                    assigned.iter().for_each(|it| it.partition.close());
                    let message =
                        format!("a record of {topic}/{number} missed its partition's queue");
                    return control.fail(Error::new(ErrorKind::Other, message));
                }
            }
        }
    }

    /// Begins a partition afresh once the task of its deleted topic has ended. librdkafka would go on
    /// in a new topic from the old one's position.
    fn rewind(&self, assigned: &mut Assigned) -> KafkaResult<()> {
        let Partition { topic, number, .. } = &*assigned.partition;
        if !assigned.partition.lock().ledger.is_abandoned || assigned.is_running() {
            return Ok(());
        }
        self.client.resume(&assigned.partition.as_list())?;
        self.client.seek(topic, *number, Offset::Beginning, REQUEST_TIMEOUT)?;
        match Assigned::new(&self.client, topic, *number) {
            Ok(fresh) => *assigned = Assigned { is_rewound: true, ..fresh },
            Err(error) => self.tasks.control.fail(error),
        }
        Ok(())
    }

    /// Reads what was committed for newly assigned partitions, and starts their tasks from there.
    fn start_tasks(&self, assigned: &mut [Assigned]) -> KafkaResult<()> {
        let new: Vec<_> = assigned.iter_mut().filter(|it| it.task.is_none()).collect();
        if new.is_empty() {
            return Ok(());
        }
        let mut list = TopicPartitionList::new();
        for Assigned { partition, .. } in &new {
            list.add_partition(&partition.topic, partition.number);
        }
        let list = self.client.committed_offsets(list, REQUEST_TIMEOUT)?;
        let ends = self.ends(&list);

        for Assigned { partition, task, is_rewound } in new {
            // A pattern can match it.
            if self.tasks.burial.goes_to(&partition.topic) {
                self.tasks.control.fail(reads_its_own(&partition.topic));
                return Ok(());
            }
            let Some(entry) = list.find_partition(&partition.topic, partition.number) else {
                continue;
            };
            if entry.error().is_err() {
                continue;
            }
            let place = format!("the commit of {}/{}", partition.topic, partition.number);
            let offset = offset_in(&list, partition);
            let committed = offset.map(|offset| Checkpoint::read(offset, entry.metadata()));
            let mut ledger = match committed.transpose() {
                Ok(committed) => Ledger::resuming(committed),
                Err(error @ StateError::Malformed) => {
                    warn(&format_args!("{place} is ignored: {error}"));
                    Ledger::resuming(offset.map(Checkpoint::at))
                }
                Err(error @ StateError::Newer(_)) => {
                    let error =
                        Error::new(ErrorKind::NewerFormat, format_args!("{place}: {error}"));
                    self.tasks.control.fail(error);
                    return Ok(());
                }
            };
            if self.starts_at_end && !*is_rewound {
                ledger = ledger.anchoring(offset_in(&ends, partition));
                self.tasks.control.commit_soon();
            }
            partition.lock().ledger = ledger;
            *task =
                Some(self.runtime.spawn(self.tasks.clone().run(partition.clone())).abort_handle());
        }
        Ok(())
    }

    /// The end of each partition that has no commit and will be read from there, if it can be had.
    fn ends(&self, committed: &TopicPartitionList) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for entry in committed.elements() {
            if self.starts_at_end && entry.offset() == Offset::Invalid {
                let _ = list.add_partition_offset(entry.topic(), entry.partition(), Offset::End);
            }
        }
        if list.count() == 0 {
            return list;
        }
        self.client.offsets_for_times(list, REQUEST_TIMEOUT).unwrap_or_default()
    }

    /// librdkafka passes over the markers of transactions itself, and only its position shows it.
    fn catch_up(&self, assigned: &[Assigned]) -> KafkaResult<()> {
        let positions = self.client.position()?;
        for Assigned { partition, .. } in assigned {
            if let Some(position) = offset_in(&positions, partition) {
                partition.lock().catch_up(position);
            }
        }
        Ok(())
    }

    /// Pauses or resumes a partition as its ledger wants, and notices if its task has died.
    fn supervise(&self, assigned: &Assigned) {
        let partition = &assigned.partition;
        let control = &self.tasks.control;
        if partition.lock().ledger.is_abandoned {
            return;
        }
        if assigned.task.is_some() && !assigned.is_running() && control.stop_at().is_none() {
            let message = format!("the task of {}/{} has ended", partition.topic, partition.number);
            return control.fail(Error::new(ErrorKind::Other, message));
        }
        // Fetching resumes after the last record that was taken, so none is taken meanwhile.
        let mut inner = partition.lock();
        let now = wall_clock();
        inner.ledger.tick(now);
        let pause = inner.ledger.wants_pause(now);
        if pause == inner.paused {
            return;
        }
        let list = partition.as_list();
        let changed = if pause { self.client.pause(&list) } else { self.client.resume(&list) };
        if changed.is_ok() && list.elements().iter().all(|entry| entry.error().is_ok()) {
            inner.paused = pause;
        }
        while let Some(polled) = inner.paused.then(|| inner.poll_paused()).flatten() {
            match polled {
                Err(error) => self.check(Err(error)),
                Ok(stray) => {
                    // Its successors must not be committed over it.
                    inner.queue = None;
                    let message = format!("the record {} arrived during a pause", Place(&stray));
                    return control.fail(Error::new(ErrorKind::Other, message));
                }
            }
        }
        drop(inner);
        if !pause {
            // An idle broker thread sleeps for up to a second, unless it is given a request.
            let _ =
                self.client.fetch_watermarks(&partition.topic, partition.number, COMMIT_SPACING);
        }
    }

    fn check(&self, outcome: KafkaResult<()>) {
        if let Err(error) = outcome {
            self.tasks.control.survives(&error);
        }
    }
}

fn offset_in(list: &TopicPartitionList, partition: &Partition) -> Option<i64> {
    let entry = list.find_partition(&partition.topic, partition.number)?;
    match (entry.error(), entry.offset()) {
        (Ok(()), Offset::Offset(offset)) => Some(offset),
        _ => None,
    }
}
