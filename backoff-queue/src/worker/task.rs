//! One attempt at one job, in the user's runtime.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use backoff_core::__private::consumers::{GiveUp, Handled, Handler, Outcome, Release};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::ledger::{Assignment, Ending, Event};
use super::mailbox::Mailbox;
use crate::store::{Claimed, Standing};
use crate::{HandlerError, Job, Reason};

/// What is needed to start tasks.
pub(super) struct Tasks<T, E> {
    pub(super) runtime: Handle,
    pub(super) handler: Arc<Handler<Job<T>, E>>,
    pub(super) undecodable: Undecodable,
    pub(super) mailbox: Arc<Mailbox<E>>,
    #[cfg(feature = "metrics")]
    pub(super) meters: Arc<super::meters::Meters>,
}

/// What becomes of a job whose payload does not decode.
#[derive(Clone, Copy, Debug)]
pub(super) enum Undecodable {
    Bury,
    Retry,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Tasks<T, E> {
    /// The task ends by sending `Event::Ended`, however it ends.
    pub(super) fn spawn(
        &self,
        Assignment { number, job, state, destination, clock }: Assignment,
    ) -> AbortHandle {
        let (handler, undecodable) = (self.handler.clone(), self.undecodable);
        let mut notice = Notice { number, outcome: None, mailbox: self.mailbox.clone() };
        #[cfg(feature = "metrics")]
        let meters = self.meters.clone();
        let task = async move {
            let give_up = |reason, error| {
                Handled::GiveUp(GiveUp::new(state.attempt() - 1, reason, error)).into()
            };
            let now = || clock.at(Instant::now());
            let Claimed { id, key, payload, standing, probes, .. } = job;
            let release = Release {
                key: key.as_deref(),
                at: clock.said,
                is_probe: probes.is_some(),
                destination,
            };
            // Decoding is the user's code too, and may be what kills the process.
            notice.outcome = Some(if standing == Standing::Condemned {
                give_up(Reason::WorkerLost, HandlerError::WorkerLost)
            } else {
                match (decode(payload).map_err(HandlerError::Undecodable), undecodable) {
                    (Err(error), Undecodable::Bury) => give_up(Reason::Undecodable, error),
                    (Err(error), Undecodable::Retry) => {
                        handler.fail(&id, release.key, error, state, now())
                    }
                    (Ok(payload), _) => {
                        let job = Job {
                            id: id.clone(),
                            key: key.clone(),
                            attempt: state.attempt(),
                            payload,
                        };
                        #[cfg(feature = "metrics")]
                        let _stopwatch = meters.stopwatch();
                        handler.attempt_released(release, &id, job, state, now).await
                    }
                }
            });
            drop(notice);
        };
        self.runtime.spawn(task).abort_handle()
    }
}

fn decode<T: DeserializeOwned>(payload: Vec<u8>) -> Result<T, String> {
    std::panic::catch_unwind(|| serde_json::from_slice(&payload).map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("its `Deserialize` panicked".into()))
}

/// Tells of a task's end as it is dropped, which is after the handler is.
struct Notice<E> {
    number: u64,
    outcome: Option<Outcome<E>>,
    mailbox: Arc<Mailbox<E>>,
}

impl<E> Drop for Notice<E> {
    fn drop(&mut self) {
        let ending = match self.outcome.take() {
            Some(outcome) => Ending::Finished(outcome),
            None if std::thread::panicking() => Ending::Panicked,
            None => Ending::Dropped,
        };
        self.mailbox.send(Event::Ended(self.number, ending));
    }
}
