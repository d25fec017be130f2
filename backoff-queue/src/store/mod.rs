//! What a store must do. Calls block, and are made from threads of our own, so that a handler
//! which blocks the user's runtime cannot hold up a lease.
//!
//! A live job has one time, at which it next becomes visible. A claim moves that to the end of the
//! lease, so a lost worker's jobs, and the slots and the probe that they held, come back by
//! themselves. The store owns the clock.

mod address;
#[cfg(feature = "redis")]
mod redis;
mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod turn;

use std::sync::Weak;
use std::time::Duration;

pub(crate) use address::{Address, IfMissing};
use backoff_core::__private::consumers::warn;
pub(crate) use search::{Detail, Found, Place, Search, StoredJob};
pub(crate) use turn::{
    Action, BreakerWrite, Claimed, Conflict, Lease, Probing, Quota, Renewal, Settlement, Standing,
    Turn, Worked,
};
use turn::{PROBE_CHOICE, PROBE_REACH};

use crate::limits::MAX_DELAY;
use crate::{Change, DeadLetter, Error, KeyStats, Stats};

/// The format of a new store. One of format 1 stays so until it is upgraded.
pub(crate) const FORMAT: i64 = 2;

/// A connection to a store, for any of its queues. No slice or limit is longer than `BATCH`.
pub(crate) trait Backend: Send {
    /// Makes sure that the store answers.
    fn reach(&mut self) -> Result<(), Error>;

    /// Makes sure that the queue can be used, and warns once of settings that can lose jobs.
    fn check(&mut self, queue: &str) -> Result<(), Error>;

    /// Adds the rows whose ids are new, and says what became of each.
    fn push(&mut self, queue: &str, call: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error>;

    /// Settles, and then claims, in one step. After an error, the next turn must begin with the
    /// same settlements in the same order.
    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error>;

    /// Lengthens leases, and gives the indexes, in order, of those that were stale.
    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error>;

    /// Has `wake` called, while it lives, when a job may be due sooner than before. It is a hint.
    fn listen(&self, queue: &str, wake: Weak<Wake>);

    /// The names of the queues, in order.
    fn queues(&mut self) -> Result<Vec<String>, Error>;

    fn stats(&mut self, queue: &str) -> Result<Stats, Error>;

    /// The `limit` keys that have the most waiting jobs, and a batch each of those that have running
    /// ones, that are paused, and whose breakers are open. It may give more.
    fn notable_keys(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error>;

    /// The empty key stands for the jobs with none.
    fn key_stats(&mut self, queue: &str, keys: &[String]) -> Result<Vec<KeyStats>, Error>;

    /// Changes those of the jobs that are in the right state, and counts them.
    fn change(
        &mut self,
        queue: &str,
        call: CallNumber,
        change: Change,
        targets: &[Target],
    ) -> Result<u64, Error>;

    /// Pauses or resumes one key, or else the whole queue.
    fn switch(
        &mut self,
        queue: &str,
        call: CallNumber,
        switch: Switch,
        key: Option<&str>,
    ) -> Result<(), Error>;

    /// Upgrades at least this queue, or else all. Returns whether any was in format 1.
    fn upgrade(&mut self, queue: Option<&str>, call: CallNumber) -> Result<bool, Error>;

    fn places(&mut self, queue: &str, search: &Search) -> Result<Found, Error>;

    /// The job of each id, if there is one.
    fn jobs(
        &mut self,
        queue: &str,
        ids: &[String],
        detail: Detail,
    ) -> Result<Vec<Option<StoredJob>>, Error>;

    fn dead_letters(&mut self, queue: &str, which: &Letters) -> Result<Vec<DeadLetter>, Error>;

    /// When the job of each id was pushed, in milliseconds, if that is known.
    fn pushed_at(&mut self, queue: &str, ids: &[String]) -> Result<Vec<Option<u64>>, Error>;

    /// The ids and positions of the first letters from one end, whatever damage they have.
    fn dead_ids(
        &mut self,
        queue: &str,
        from: End,
        limit: usize,
    ) -> Result<Vec<(String, f64)>, Error>;
}

pub(crate) type Wake = dyn Fn() + Send + Sync;

/// Numbers a connection's calls. One that is sent again under its number takes effect once.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(crate) struct CallNumber(pub(crate) u64);

/// A job to push.
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) key: Option<String>,
    pub(crate) payload: Vec<u8>,
    pub(crate) delay: Duration,
    pub(crate) state: Option<String>,
}

/// What a push found under its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Added,
    /// A job that is waiting or running, or is done and still kept.
    Duplicate,
    AlreadyDead,
}

/// A job to change.
pub(crate) struct Target {
    pub(crate) id: String,
    /// Until it is to be due, if the change makes it so.
    pub(crate) wait: Duration,
}

#[derive(Clone, Copy)]
pub(crate) enum Switch {
    Pause,
    Resume,
}

#[derive(Clone, Copy)]
pub(crate) enum End {
    Oldest,
    Newest,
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
