//! One attempt at one job, in the user's runtime.

use std::fmt::Display;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{GiveUp, Handled, Handler};
use backoff_core::machine::State;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::dispatcher::Event;
use crate::store::{Claimed, SUSPECT};
use crate::{HandlerError, Job, Reason};

/// What is needed to start tasks.
pub(super) struct Tasks<T, E> {
    pub(super) runtime: Handle,
    pub(super) handler: Arc<Handler<Job<T>, E>>,
    pub(super) events: mpsc::Sender<Event<E>>,
}

/// The store's clock, as last heard.
#[derive(Clone, Copy)]
pub(super) struct StoreClock {
    pub(super) said: Duration,
    pub(super) heard: Instant,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Tasks<T, E> {
    /// The task ends by sending `Event::Ended` or `Event::Cancelled`, however it ends.
    pub(super) fn spawn(
        &self,
        key: u64,
        job: Claimed,
        state: State,
        clock: StoreClock,
    ) -> AbortHandle {
        let handler = self.handler.clone();
        let mut ending = Ending { key, outcome: None, events: self.events.clone() };
        let task = async move {
            let give_up =
                |reason, error| Handled::GiveUp(GiveUp::new(state.attempt() - 1, reason, error));
            let Claimed { id, payload, lost, .. } = job;
            // Decoding is the user's code too, and may be what kills the process.
            ending.outcome = Some(if lost >= SUSPECT.end {
                give_up(Reason::WorkerLost, HandlerError::WorkerLost)
            } else {
                match decode(&payload) {
                    Err(why) => give_up(Reason::Undecodable, HandlerError::Undecodable(why)),
                    Ok(payload) => {
                        let job = Job { id: id.clone(), attempt: state.attempt(), payload };
                        handler
                            .attempt(&id, job, state, || clock.said + clock.heard.elapsed())
                            .await
                    }
                }
            });
            drop(ending);
        };
        self.runtime.spawn(task).abort_handle()
    }
}

fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, String> {
    std::panic::catch_unwind(|| serde_json::from_slice(payload).map_err(|error| error.to_string()))
        .unwrap_or_else(|_| Err("its `Deserialize` panicked".into()))
}

struct Ending<E> {
    key: u64,
    outcome: Option<Handled<E>>,
    events: mpsc::Sender<Event<E>>,
}

impl<E> Drop for Ending<E> {
    fn drop(&mut self) {
        let _ = self.events.send(match self.outcome.take() {
            None if !std::thread::panicking() => Event::Cancelled(self.key),
            outcome => Event::Ended(self.key, outcome),
        });
    }
}
