//! Works through one partition's records, in the user's runtime.

use std::fmt::Display;
use std::sync::Arc;

use backoff_core::__private::consumers::{Handled, Handler, wall_clock};
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::coop::consume_budget;

use crate::Record;
use crate::checkpoint::Retry;
use crate::control::Control;
use crate::dead_letter::DeadLetters;
use crate::partition::Partition;
use crate::record::Id;

/// What the tasks of all partitions share.
pub(crate) struct Tasks<E> {
    pub(crate) handler: Handler<Record, E>,
    /// A permit for each handler that may run. A partition that waits holds none.
    pub(crate) permits: Semaphore,
    pub(crate) dead_letters: DeadLetters,
    pub(crate) control: Arc<Control>,
}

impl<E: Display> Tasks<E> {
    /// Runs until the partition is closed, or the consumer must stop.
    pub(crate) async fn run(self: Arc<Self>, partition: Arc<Partition>) {
        // A stop cannot be left to the poller, whose commit may be waiting for a broker that is down.
        tokio::select! {
            biased;
            () = self.control.grace_ends(|| partition.close()) => {}
            () = self.work(&partition) => {}
        }
    }

    async fn work(&self, partition: &Partition) {
        let mut permit = None;
        // Passing the permit back and forth costs as much as the rest of a record's handling, so
        // it is kept for as long as records are ready and other permits are to be had.
        while let Some(next) = partition.next(|| permit = None).await {
            let go_on = match next {
                Ok(message) => self.finish(partition, Arc::new(message), &mut permit).await,
                Err(error) => self.control.survives(&error),
            };
            if !go_on {
                return;
            }
            if self.permits.available_permits() == 0 {
                permit = None;
            }
            consume_budget().await;
        }
    }

    /// Makes attempts until the record is done or a dead letter. Returns whether it got that far.
    async fn finish<'a>(
        &'a self,
        partition: &Partition,
        message: Arc<OwnedMessage>,
        permit: &mut Option<SemaphorePermit<'a>>,
    ) -> bool {
        let (offset, id) = (message.offset(), Id(&message));
        let resumed = partition.lock().ledger.begin(offset, wall_clock);
        let mut state = resumed.unwrap_or_default().state;
        if let Some(Retry { due, .. }) = resumed {
            *permit = None;
            partition.wait(due.saturating_sub(wall_clock())).await;
        }
        loop {
            if permit.is_none() {
                // A revoke waits for this task, so it must not wait for other partitions' handlers.
                *permit = tokio::select! {
                    biased;
                    permit = self.permits.acquire() => permit.ok(),
                    () = partition.closed() => None,
                };
                if !partition.is_open() {
                    return false;
                }
            }
            let record = Record::new(message.clone(), state.attempt());
            let outcome = self.handler.attempt(&id, record, state, wall_clock).await;
            if !matches!(outcome, Handled::Done) {
                *permit = None;
            }
            match outcome {
                Handled::Done => {
                    partition.lock().ledger.pass(offset);
                    return true;
                }
                Handled::Retry { wait, state: next } => {
                    state = next;
                    let now = wall_clock();
                    partition.lock().ledger.fail(
                        offset,
                        Retry { state, due: now.saturating_add(wait) },
                        now,
                    );
                    self.control.commit_soon();
                    partition.wait(wait).await;
                }
                Handled::GiveUp(why) => {
                    let stored = self.dead_letters.store(&message, why).await;
                    let Ok(why) = stored.map_err(|error| self.control.fail(error)) else {
                        return false;
                    };
                    partition.lock().ledger.pass(offset);
                    self.control.commit_soon();
                    self.handler.gave_up(&id, None, &why);
                    return true;
                }
            }
        }
    }
}
