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
use super::named;
use crate::store::{Claimed, Standing};
use crate::{HandlerError, Job, Reason};

/// What is needed to start tasks.
pub(super) struct Tasks<T, E> {
    pub(super) runtime: Handle,
    pub(super) handler: Arc<Handler<Job<T>, E>>,
    pub(super) mailbox: Arc<Mailbox<E>>,
    #[cfg(feature = "metrics")]
    pub(super) meters: Arc<super::meters::Meters>,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Tasks<T, E> {
    /// The task ends by sending `Event::Ended`, however it ends.
    pub(super) fn spawn(
        &self,
        Assignment { number, job, state, destination, clock }: Assignment,
    ) -> AbortHandle {
        let handler = self.handler.clone();
        let mut notice = Notice { number, outcome: None, mailbox: self.mailbox.clone() };
        #[cfg(feature = "metrics")]
        let meters = self.meters.clone();
        let task = async move {
            let now = || clock.at(Instant::now());
            let Claimed { id, key, payload, standing, is_probe, crowd, paused_for, .. } = job;
            let release = Release {
                key: named(&key),
                at: clock.said,
                is_probe,
                crowd,
                paused_for,
                destination,
            };
            // Decoding is the user's code too, and may be what kills the process.
            notice.outcome =
                Some(match (standing != Standing::Condemned).then(|| decode(payload)) {
                    None => Handled::GiveUp(GiveUp::new(
                        state.attempt() - 1,
                        Reason::WorkerLost,
                        HandlerError::WorkerLost,
                    ))
                    .into(),
                    // In a rolling deploy, a worker with newer code may be able to read it.
                    Some(Err(error)) => handler.fail(
                        &id,
                        release.key,
                        HandlerError::Undecodable(error),
                        state,
                        now().saturating_sub(paused_for),
                    ),
                    Some(Ok(payload)) => {
                        let key = release.key.map(|_| key.clone());
                        let job = Job { id: id.clone(), key, attempt: state.attempt(), payload };
                        #[cfg(feature = "metrics")]
                        let _stopwatch = meters.stopwatch();
                        handler.attempt_released(release, &id, job, state, now).await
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
