//! A worker's thread, which carries out the ledger's orders. It never waits for the store.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use backoff_core::__private::consumers::warn;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;
use uuid::Uuid;

use super::lane::{Errand, Lane};
use super::ledger::{Event, Ledger, News, Order, Route, Settings};
use super::task::Tasks;
use crate::Error;
use crate::store::{Address, Backend, Wake};

/// What goes back to the user's runtime.
pub(super) enum Report<E> {
    News(News<E>),
    Stopped(Result<(), Error>),
}

pub(super) struct Dispatcher<T, E> {
    pub(super) address: Address,
    pub(super) queue: Arc<str>,
    pub(super) settings: Settings,
    pub(super) tasks: Tasks<T, E>,
    pub(super) reports: UnboundedSender<Report<E>>,
}

/// What the dispatcher has started, and must end.
struct Crew {
    turns: Lane,
    /// Most jobs end before their first renewal, so most workers never need this.
    renewals: Option<Lane>,
    tasks: HashMap<u64, AbortHandle>,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Dispatcher<T, E> {
    pub(super) fn run(self) {
        let _ = self.reports.send(Report::Stopped(self.work()));
    }

    fn work(&self) -> Result<(), Error> {
        let (mut backend, mailbox) = (self.address.backend(), self.tasks.mailbox.clone());
        let wake: Arc<Wake> = Arc::new(move || mailbox.send(Event::Wake));
        backend.listen(&self.queue, Arc::downgrade(&wake));
        let turns = self.lane("backoff-queue-turns", backend)?;
        let mut crew = Crew { turns, renewals: None, tasks: HashMap::new() };

        let token = Uuid::new_v4().as_u64_pair().1 as i64;
        let mut ledger = Ledger::new(self.settings, token, Instant::now());
        let outcome = self.obey(&mut ledger, &mut crew);

        crew.tasks.values().for_each(AbortHandle::abort);
        // The connections close first, so that the caller finds the store as it will stay.
        if !ledger.is_calling() {
            crew.renewals.into_iter().chain([crew.turns]).for_each(Lane::close);
        }
        outcome
    }

    fn obey(&self, ledger: &mut Ledger<E>, crew: &mut Crew) -> Result<(), Error> {
        loop {
            let events = self.tasks.mailbox.receive(ledger.next_deadline(), ledger.patience());
            for event in &events {
                #[cfg(feature = "metrics")]
                self.tasks.meters.note(event);
                if let Event::Ended(number, _) = event {
                    crew.tasks.remove(number);
                }
            }
            ledger.follow(self.tasks.handler.written_limits());
            for order in ledger.step(events, Instant::now()) {
                match order {
                    Order::Start(assignment) => {
                        crew.tasks.insert(assignment.number, self.tasks.spawn(assignment));
                    }
                    Order::Cancel(number) => {
                        crew.tasks.get(&number).into_iter().for_each(AbortHandle::abort)
                    }
                    Order::Turn(turn) => crew.turns.send(Errand::Turn(turn)),
                    Order::Renew(renewal, route) => {
                        let lane = match (route, &mut crew.renewals) {
                            (Route::WithTurns, _) => &mut crew.turns,
                            (Route::Own, Some(lane)) => lane,
                            (Route::Own, none) => none
                                .insert(self.lane("backoff-queue-leases", self.address.backend())?),
                        };
                        lane.send(Errand::Renew(renewal, route));
                    }
                    Order::Report(news) => {
                        let _ = self.reports.send(Report::News(news));
                    }
                    Order::Warn(warning) => warn(&warning),
                    Order::Exit(outcome) => return outcome,
                }
            }
        }
    }

    fn lane(&self, name: &str, backend: Box<dyn Backend>) -> Result<Lane, Error> {
        Lane::start(name, backend, self.queue.clone(), self.tasks.mailbox.clone())
    }
}
