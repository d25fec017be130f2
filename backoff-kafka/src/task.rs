//! Works through one partition's records, in the user's runtime.

use std::fmt::Display;
use std::sync::Arc;

use backoff_core::__private::consumers::{GiveUp, Handled, Handler, wall_clock};
use backoff_core::machine::State;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::coop::consume_budget;

use crate::burial::Burial;
use crate::checkpoint::Retry;
use crate::control::Control;
use crate::headers::Redrive;
use crate::ledger::Start;
use crate::partition::{Next, Partition};
use crate::probation::Precaution;
use crate::record::Id;
use crate::suspects::{FirstFailure, Suspects};
use crate::{HandlerError, Reason, Record};

/// A crash accuses records of every consumer in the process, so those take turns to run alone.
static ISOLATION: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// What the tasks of all partitions share.
pub(crate) struct Tasks<E> {
    pub(crate) handler: Handler<Record, E>,
    pub(crate) group: String,
    pub(crate) concurrency: usize,
    /// One for each handler that may run. A partition that waits holds none.
    pub(crate) slots: Semaphore,
    pub(crate) suspects: Suspects,
    pub(crate) burial: Burial,
    pub(crate) control: Arc<Control>,
    #[cfg(feature = "queue")]
    pub(crate) queue: Option<backoff_queue::Queue<crate::QueuedRecord>>,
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
        // Passing the slot back and forth costs as much as the rest of a record's handling, so
        // it is kept for as long as records are ready and other slots are to be had.
        let mut slot = None;
        loop {
            let go_on = match partition.next() {
                Next::Record(record, start) => {
                    self.finish(partition, &record, start, &mut slot).await
                }
                Next::Error(error) => self.control.survives(&error),
                Next::Nothing => {
                    slot = None;
                    partition.idle().await;
                    true
                }
                Next::Closed => false,
            };
            if !go_on {
                return;
            }
            if self.slots.available_permits() == 0 {
                slot = None;
            }
            consume_budget().await;
        }
    }

    /// Makes attempts until the record is done or a dead letter. Returns whether it got that far.
    async fn finish<'a>(
        &'a self,
        partition: &Partition,
        record: &Record,
        start: Start,
        slot: &mut Option<SemaphorePermit<'a>>,
    ) -> bool {
        let message = record.message();
        let (offset, id) = (message.offset(), Id(message));
        let (mut state, mut first_failure, mut has_failed) =
            (State::new(), FirstFailure::default(), false);
        let mut precaution = match start {
            Start::Afresh(precaution) => precaution,
            Start::Resuming(retry) => {
                (*slot, state, has_failed) = (None, retry.state, true);
                partition.wait(retry.due.saturating_sub(wall_clock())).await;
                partition.lock().ledger.attempt(offset)
            }
        };
        loop {
            if precaution != Precaution::None {
                *slot = None;
            }
            // It comes before the permit, or attempts whose turns were apart would begin together.
            if precaution == Precaution::Commit {
                self.commit(partition).await;
            }
            if Redrive::of(message).and_then(|it| it.group).is_some_and(|it| it != self.group) {
                partition.lock().ledger.pass(offset);
                return true;
            }
            if precaution == Precaution::GiveUp {
                let attempts = state.attempt() - 1;
                let why = GiveUp::new(attempts, Reason::WorkerLost, HandlerError::WorkerLost);
                return self.bury(partition, message, why).await;
            }
            let is_alone = precaution == Precaution::Isolate;
            let mut isolation = None;
            let permit = match slot.as_ref().and_then(|_| self.handler.permit_now()) {
                Some(permit) => permit,
                None => {
                    *slot = None;
                    let wanted = if is_alone { self.concurrency as u32 } else { 1 };
                    let slots = || self.slots.acquire_many(wanted);
                    // A revoke waits for this task, so it must not wait for other partitions' handlers.
                    let (permit, own_slot) = tokio::select! {
                        biased;
                        turn = self.handler.permit_with(has_failed, slots) => turn,
                        () = partition.closed() => return false,
                    };
                    if is_alone {
                        isolation = tokio::select! {
                            turn = ISOLATION.lock() => Some(turn),
                            () = partition.closed() => return false,
                        };
                        partition.lock().ledger.isolate();
                        self.commit(partition).await;
                    }
                    if !partition.is_open() {
                        return false;
                    }
                    *slot = own_slot.ok();
                    permit
                }
            };
            let record = record.for_attempt(state.attempt());
            let (is_probe, (position, began)) =
                (permit.is_probe(), self.suspects.begin(&mut first_failure));
            let outcome =
                self.handler.attempt((permit, position), &id, record, state, wall_clock).await;
            match outcome.is_answered {
                true => self.suspects.answered(began, is_probe),
                false => self.suspects.failed(&mut first_failure),
            }
            let outcome = outcome.handled;
            let is_done = matches!(outcome, Handled::Done);
            match is_done {
                true => partition.lock().ledger.pass(offset),
                false => partition.lock().ledger.attempt_failed(),
            }
            // Until the record is cleared at the broker, another's crash would condemn it.
            if is_alone {
                self.commit(partition).await;
            }
            drop(isolation);
            if is_alone || !is_done {
                *slot = None;
            }
            match outcome {
                Handled::Done => return true,
                Handled::Retry { wait, state: next } => {
                    // A probe stays, since the queue's breaker for its key may never open.
                    #[cfg(feature = "queue")]
                    if let Some(queue) = &self.queue
                        && !self.handler.is_open()
                        && crate::hand_off::hand_off(queue, message, next, wait).await
                    {
                        partition.lock().ledger.pass(offset);
                        self.control.commit_soon();
                        return true;
                    }
                    (state, has_failed) = (next, true);
                    let now = wall_clock();
                    partition.lock().ledger.fail(
                        offset,
                        Retry { state, due: now.saturating_add(wait) },
                        now,
                    );
                    self.control.commit_soon();
                    partition.wait(wait).await;
                    precaution = partition.lock().ledger.attempt(offset);
                }
                Handled::GiveUp(why) => return self.bury(partition, message, why).await,
            }
        }
    }

    /// Waits until the broker has the partition's progress, or the partition is closed.
    async fn commit(&self, partition: &Partition) {
        self.control.commit_soon();
        partition.committed().await;
    }

    /// Returns whether the dead letter is stored.
    async fn bury(&self, partition: &Partition, message: &OwnedMessage, why: GiveUp<E>) -> bool {
        let stored = self.burial.store(message, why).await;
        let Ok(why) = stored.map_err(|error| self.control.fail(error)) else { return false };
        partition.lock().ledger.pass(message.offset());
        self.control.commit_soon();
        self.handler.gave_up(&Id(message), None, &why);
        true
    }
}
