//! What a store must do. Calls block, and are made from threads of our own, so that a handler
//! which blocks the user's runtime cannot hold up a lease.
//!
//! The rules behind each call that writes are the [`engine`]'s. The store owns the clock.

mod address;
#[cfg(any(feature = "postgres", feature = "sqlite", test))]
pub(crate) mod engine;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod tls;
mod turn;

use std::sync::Weak;
use std::time::Duration;

pub(crate) use address::{Address, IfMissing};
#[cfg(feature = "redis")]
pub(crate) use redis::{Entry, Member, Pending, Position};
pub(crate) use search::{Detail, Place, Read, Search, StoredJob};
pub(crate) use turn::*;

use crate::limits::MAX_DELAY;
use crate::{Change, Error, ErrorKind, KeyStats, Stats};

/// The one format that is used. Older ones are only upgraded.
pub(crate) const FORMAT: i64 = 3;

/// A time from 1970 by the store's clock, or a length of time.
pub(crate) type Micros = i64;

/// What is due within this time of now counts as due. So a batch of jobs can be a microsecond apart, to
/// keep their order, and still be due at once.
pub(crate) const SLACK: Micros = 999;

/// A receipt outlasts its call's patience by this, for a call that is held up on its way.
#[cfg(any(feature = "postgres", feature = "redis"))]
const RECEIPT_MARGIN: Duration = Duration::from_secs(600);
/// A worker sends a turn again for as long as it runs. The receipt of one that has gone is kept for this long.
#[cfg(any(feature = "postgres", feature = "redis"))]
const WORKERS_PATIENCE: Duration = Duration::from_secs(7 * 86_400);

/// A connection to a store, for any of its queues. No slice or limit is longer than `BATCH`.
pub(crate) trait Backend: Send {
    /// Makes sure that the store answers.
    fn reach(&mut self) -> Result<(), Error>;

    /// Whether there is a database, and in PostgreSQL a schema.
    fn exists(&mut self) -> Result<bool, Error>;

    /// Makes a queue [exist](Stats::exists).
    fn create(&mut self, queue: &str) -> Result<(), Error>;

    /// Makes sure that the queue can be used.
    fn check(&mut self, queue: &str) -> Result<(), Error>;

    /// Stores the rows, and says what became of each. It ends at the first [clash](Arrival::Clash).
    fn push(&mut self, queue: &str, call: CallNumber, rows: &[Row]) -> Result<Vec<Arrival>, Error>;

    /// Settles, and then claims, in one step. After an error, the next turn must begin with the
    /// same settlements in the same order.
    fn work(&mut self, queue: &str, turn: &Turn) -> Result<Worked, Error>;

    /// Lengthens leases, and gives the indexes, in order, of those that were stale.
    fn renew(&mut self, queue: &str, renewal: &Renewal) -> Result<Vec<usize>, Error>;

    /// Has `wake` called, while it lives, when a job may be due sooner than before. It is a hint.
    fn listen(&mut self, queue: &str, wake: Weak<Wake>);

    /// The names of the queues, in order.
    fn queues(&mut self) -> Result<Vec<String>, Error>;

    fn stats(&mut self, queue: &str) -> Result<Stats, Error>;

    /// The `limit` keys that have the most waiting jobs, and as many whose jobs have long been behind others in
    /// their order. Then a batch each of those that have running jobs, that are paused, that are slowed, and whose breakers are open. It may give more.
    fn notable_keys(&mut self, queue: &str, limit: usize) -> Result<Vec<String>, Error>;

    /// The next keys in the order of their bytes that have jobs in line, each with about how many. It is empty only at the end.
    fn lines(&mut self, queue: &str, after: &str) -> Result<Vec<(String, u64)>, Error>;

    /// The empty key stands for the jobs with none.
    fn key_stats(&mut self, queue: &str, keys: &[String]) -> Result<Vec<KeyStats>, Error>;

    /// Changes those of the jobs that are in the right state, and says what became of each. It may leave
    /// all but the first for another call. No id comes twice.
    fn change(
        &mut self,
        queue: &str,
        call: CallNumber,
        change: Change,
        targets: &[Target],
    ) -> Result<Vec<Fate>, Error>;

    /// Pauses or resumes one key, or else the whole queue.
    fn switch(
        &mut self,
        queue: &str,
        call: CallNumber,
        switch: Switch,
        key: Option<&str>,
    ) -> Result<(), Error>;

    /// Upgrades at least this queue, or else all. Returns whether any was in an older format.
    fn upgrade(&mut self, queue: Option<&str>) -> Result<bool, Error>;

    fn places(&mut self, queue: &str, search: &Search) -> Result<Vec<Place>, Error>;

    /// The job of each id, if there is one. It ends once their payloads reach `BATCH_BYTES`.
    fn jobs(&mut self, queue: &str, ids: &[String], detail: Detail) -> Result<Read, Error>;
}

/// Makes a call that may upgrade its queue, or else all queues.
pub(crate) fn upgrading<R>(
    backend: &mut dyn Backend,
    queue: Option<&str>,
    mut call: impl FnMut(&mut dyn Backend) -> Result<R, Error>,
) -> Result<R, Error> {
    match call(backend) {
        Err(error) if error.kind() == ErrorKind::OlderFormat => {
            backend.upgrade(queue).and_then(|_| call(backend))
        }
        outcome => outcome,
    }
}

pub(crate) type Wake = dyn Fn() + Send + Sync;

/// Numbers a connection's calls. One that is sent again under its number takes effect once.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(feature = "postgres", feature = "redis")), allow(dead_code))]
pub(crate) struct CallNumber {
    pub(crate) number: u64,
    /// For how much longer it may be sent again.
    pub(crate) patience: Duration,
}

/// A job to push.
#[derive(Debug, Default)]
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) key: Option<String>,
    pub(crate) ordered_by: Option<String>,
    pub(crate) payload: Vec<u8>,
    pub(crate) delay: Duration,
    /// In place of the delay, for one that has waited elsewhere in the store and is due already.
    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]
    pub(crate) due_since: Option<Micros>,
    pub(crate) state: Option<String>,
}

/// What a push found under its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Added,
    /// A job of its key that is waiting or running, or is done and still kept.
    Duplicate,
    /// A dead letter of its key, which is now this job.
    Revived,
    /// A job of another key.
    Clash,
}

/// A job to change.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) id: String,
    /// Until it is to be due, if the change makes it so.
    pub(crate) wait: Duration,
    /// When it was counted. A job that has been pushed under its id since then is another.
    pub(crate) seen_at: Option<Micros>,
}

/// What became of a [`Target`]. The reasons are those of [`Missed`](crate::Missed).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Changed,
    Gone,
    Running,
    Moved,
    Replaced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Switch {
    Pause,
    Resume,
}

/// Ids that sort by time keep indexes compact.
pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}

/// Rounded up, and held to what a store can add to its clock.
pub(crate) fn micros(time: Duration) -> Micros {
    time.min(MAX_DELAY).as_nanos().div_ceil(1000) as i64
}

/// What to add to the store's clock for something to be no sooner than this.
pub(crate) fn ahead(wait: Duration) -> Micros {
    if wait.is_zero() { 0 } else { micros(wait) + SLACK }
}

pub(crate) fn duration(micros: Micros) -> Duration {
    Duration::from_micros(micros.max(0).unsigned_abs())
}

/// Reports a claimed job whose id is not text, and so cannot be settled. Its lease is left to run
/// out, which keeps it out of the way of the others.
#[cfg(any(feature = "redis", feature = "sqlite"))]
fn pass_over(id: &[u8]) {
    let id = id.escape_ascii();
    backoff_core::__private::consumers::warn(&format_args!(
        "job \"{id}\" cannot run, as its id is not text; delete it from the store"
    ));
}
