//! What the ledger is told, and what it orders.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{Changes, Destination, GiveUp, Outcome};
use backoff_core::machine::State;

use super::Route;
use crate::store::{Claimed, Renewal, Turn, Worked};
use crate::{Error, ErrorKind};

pub(crate) enum Event<E> {
    /// The task of this claim has ended.
    Ended(u64, Ending<E>),
    /// A job may be due sooner than was thought.
    Wake,
    /// Take no more jobs, and give the running ones this long.
    Stop(Duration),
    TurnAnswered(Result<Worked, Failure>),
    RenewalAnswered(Route, Result<Vec<usize>, Failure>),
    /// Nothing more can be done.
    Broken(Error),
}

#[allow(clippy::large_enum_variant, reason = "nearly every task finishes")]
pub(crate) enum Ending<E> {
    Finished(Outcome<E>),
    /// By an [`Order::Cancel`], or else by a runtime that is shutting down.
    Dropped,
    /// Outside the handler, whose own panics are failed attempts.
    Panicked,
}

/// A call that failed, and how long to stay away.
pub(crate) struct Failure {
    pub(crate) error: Error,
    pub(crate) wait: Duration,
}

/// Whether waiting cannot mend it.
pub(crate) fn is_fatal(error: &Error) -> bool {
    use ErrorKind::{Denied, NewerFormat, NotFound, OlderFormat, Unsupported};
    matches!(error.kind(), Denied | NewerFormat | NotFound | OlderFormat | Unsupported)
}

pub(crate) enum Order<E> {
    Start(Assignment),
    Cancel(u64),
    Turn(Turn),
    Renew(Renewal, Route),
    Report(News<E>),
    Warn(String),
    /// The last order. Any task that is left is to be cancelled.
    Exit(Result<(), Error>),
}

/// What is now stored, and so can be told to the user's hooks and logs.
pub(crate) enum News<E> {
    Buried { id: Arc<str>, key: Arc<str>, give_up: GiveUp<E> },
    Destination(Arc<str>, Changes),
}

/// One attempt to make.
pub(crate) struct Assignment {
    /// Names the claim in orders and events.
    pub(crate) number: u64,
    pub(crate) job: Claimed,
    pub(crate) state: State,
    /// What was known of the job's key when it was claimed.
    pub(crate) destination: Destination,
    pub(crate) clock: StoreClock,
}

/// The store's clock, as last heard.
#[derive(Clone, Copy)]
pub(crate) struct StoreClock {
    pub(crate) said: Duration,
    pub(crate) heard: Instant,
}

impl StoreClock {
    /// No later than what it really says at `now`.
    pub(crate) fn at(self, now: Instant) -> Duration {
        self.said + (now - self.heard)
    }
}
