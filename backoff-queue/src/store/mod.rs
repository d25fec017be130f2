//! What a store must do. Calls block, and are made from threads of our own, so that a handler
//! which blocks the user's runtime cannot hold up a lease.
//!
//! A live job is in one index, by the time that it next becomes visible. A claim moves that time to
//! the end of the lease, so a lost worker's jobs come back with no reaper. The store owns the clock.

mod address;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) use address::Address;
use backoff_core::__private::consumers::warn;

use crate::limits::MAX_DELAY;
use crate::{DeadLetter, Error, Reason, Stats};

/// The version of what both stores write.
pub(crate) const FORMAT: i64 = 1;

/// A job that has lost this many leases in a row may be what kills its workers. It is claimed only
/// by an idle worker, and runs alone, so that the next loss is its own. Past the range it is dead.
pub(crate) const SUSPECT: Range<u32> = 2..4;

/// One queue in one store. No slice or limit is longer than `BATCH`.
pub(crate) trait Store: Send {
    /// Makes sure that the store can be used, and warns of settings that can lose jobs.
    fn check(&mut self) -> Result<(), Error>;

    /// Adds the rows whose ids are new, and says which those were.
    fn push(&mut self, call: CallNumber, rows: &[Row]) -> Result<Vec<bool>, Error>;

    /// Settles and extends, and then claims, in one step.
    fn work(&mut self, turn: &Turn<'_>) -> Result<Worked, Error>;

    /// Has `wake` called, while it lives, when a job may be due sooner than before. It is a hint.
    fn listen(&self, wake: Weak<Wake>);

    fn stats(&mut self) -> Result<Stats, Error>;

    /// Changes those of the jobs that are in the right state, and counts them.
    fn change(&mut self, call: CallNumber, change: Change, ids: &[String]) -> Result<u64, Error>;

    fn dead_letters(&mut self, which: &Letters) -> Result<Vec<DeadLetter>, Error>;

    fn oldest_dead(&mut self, limit: usize) -> Result<Vec<String>, Error>;
}

pub(crate) type Wake = dyn Fn() + Send + Sync;

/// Numbers a connection's calls. One that is sent again under its number takes effect once.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(crate) struct CallNumber(pub(crate) u64);

/// A job to push.
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) payload: Vec<u8>,
    pub(crate) delay: Duration,
    pub(crate) state: Option<String>,
}

/// One claim on one job. Once the job is claimed again, its token is stale and does nothing.
#[derive(Clone)]
pub(crate) struct Lease {
    pub(crate) id: Arc<str>,
    pub(crate) token: i64,
}

pub(crate) enum Action {
    Extend,
    Done,
    Retry {
        wait: Duration,
        state: String,
    },
    /// Makes the job due at once, as it was before the claim.
    HandBack,
    Bury {
        attempts: u32,
        reason: Reason,
        error: String,
    },
}

pub(crate) struct Turn<'a> {
    pub(crate) actions: &'a [(&'a Lease, &'a Action)],
    /// The most jobs to claim.
    pub(crate) limit: usize,
    /// Whether the worker runs nothing, and so may take a suspect.
    pub(crate) idle: bool,
    pub(crate) token: i64,
    pub(crate) lease: Duration,
}

#[derive(Default)]
pub(crate) struct Worked {
    /// The indexes, in order, of the actions whose leases were stale.
    pub(crate) stale: Vec<usize>,
    pub(crate) claimed: Vec<Claimed>,
    /// Whether claiming stopped at a suspect.
    pub(crate) blocked: bool,
    /// The store's clock.
    pub(crate) now: Duration,
    /// The time until a job is next visible; `None` if none is waiting or running.
    pub(crate) next_in: Option<Duration>,
}

pub(crate) struct Claimed {
    pub(crate) id: Arc<str>,
    pub(crate) payload: Vec<u8>,
    pub(crate) state: Option<Vec<u8>>,
    /// The leases that it has lost since its last finished attempt.
    pub(crate) lost: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Change {
    Cancel,
    Redrive,
    Purge,
}

pub(crate) enum Letters {
    Page { after: u64, limit: usize },
    One(String),
}

/// What to add to the store's clock for a job to wait this long. That clock is rounded down to a
/// millisecond, so one more keeps the job from being early.
fn millis_ahead(wait: Duration) -> i64 {
    match wait.min(MAX_DELAY).as_nanos().div_ceil(1_000_000) as i64 {
        0 => 0,
        millis => millis + 1,
    }
}

/// Reports a claimed job whose id is not text, and so cannot be settled. Its lease is left to run
/// out, which keeps it out of the way of the others.
fn pass_over(id: &[u8]) {
    let id = id.escape_ascii();
    warn(&format_args!("job \"{id}\" cannot run, as its id is not text; delete it from the store"));
}

fn from_millis(millis: i64) -> Duration {
    Duration::from_millis(millis.max(0).unsigned_abs())
}
