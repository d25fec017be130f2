//! A thread with a connection of its own, which makes a worker's calls to the store.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use backoff_core::__private::consumers::Reconnect;

use super::ledger::{Event, Failure, Route, is_fatal};
use super::mailbox::Mailbox;
use crate::store::{Backend, Renewal, Turn, upgrading};
use crate::{Error, threads};

pub(super) enum Errand {
    Turn(Turn),
    Renew(Renewal, Route),
}

pub(super) struct Lane {
    errands: mpsc::Sender<Errand>,
    thread: JoinHandle<()>,
}

impl Lane {
    pub(super) fn start<E: Send + 'static>(
        name: &str,
        mut backend: Box<dyn Backend>,
        queue: Arc<str>,
        mailbox: Arc<Mailbox<E>>,
    ) -> Result<Self, Error> {
        let (errands, received) = mpsc::channel();
        let thread = threads::for_io(name, move || {
            let mut reconnect = Reconnect::default();
            for errand in received {
                let event = catch_unwind(AssertUnwindSafe(|| match errand {
                    Errand::Turn(turn) => {
                        match upgrading(&mut *backend, Some(&queue), |it| it.work(&queue, &turn)) {
                            Err(error) if is_fatal(&error) => Event::Broken(error),
                            answer => Event::TurnAnswered(paced(answer, &mut reconnect)),
                        }
                    }
                    Errand::Renew(renewal, route) => {
                        let answer = backend.renew(&queue, &renewal);
                        Event::RenewalAnswered(route, paced(answer, &mut reconnect))
                    }
                }));
                mailbox
                    .send(event.unwrap_or_else(|_| Event::Broken(Error::no_thread("it panicked"))));
            }
        })?;
        Ok(Self { errands, thread })
    }

    pub(super) fn send(&self, errand: Errand) {
        let _ = self.errands.send(errand);
    }

    /// Waits until the connection has closed. A lane that is only dropped closes it in its own time.
    pub(super) fn close(self) {
        drop(self.errands);
        let _ = self.thread.join();
    }
}

/// Logs an outage, and adds to its error the wait before the next try.
fn paced<R>(answer: Result<R, Error>, reconnect: &mut Reconnect) -> Result<R, Failure> {
    match answer {
        Ok(answer) => {
            reconnect.succeeded();
            Ok(answer)
        }
        Err(error) => Err(Failure { wait: reconnect.failed(&error), error }),
    }
}
