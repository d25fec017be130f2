//! What a store gives the engine: one queue's tables, inside one transaction.

use std::sync::Arc;

use super::{JobRow, KeyRow, Pause};
use crate::Reason;
use crate::store::{Micros, Row};

/// No other transaction writes to the queue meanwhile. Each call is a batch, whose answers are in the
/// order of its questions. A write answers nothing, so a store may send it with the next read.
pub(crate) trait Tables {
    type Error;

    fn pause(&mut self) -> Result<Pause, Self::Error>;

    /// That of this worker's last turn. A store whose commits are never in doubt need keep none.
    fn receipt(&mut self) -> Result<Option<Receipt>, Self::Error>;

    fn jobs(&mut self, ids: &[&str]) -> Result<Vec<Option<JobRow>>, Self::Error>;

    /// The first so many, by the time that `which` compares.
    fn find_jobs(&mut self, which: Jobs, limit: usize) -> Result<Vec<JobRow>, Self::Error>;

    fn lines(&mut self, slices: &[Slice<'_>]) -> Result<Vec<Vec<JobRow>>, Self::Error>;

    /// How many jobs each key has of this kind.
    fn count(&mut self, keys: &[&str], which: Counted) -> Result<Vec<u32>, Self::Error>;

    /// The job at this end of each sequence.
    fn ends(&mut self, values: &[&str], end: End) -> Result<Vec<Option<JobRow>>, Self::Error>;

    /// Those of the first jobs, up to the one whose payload brings them to so many bytes.
    fn contents(&mut self, jobs: &[&JobRow], bytes: usize) -> Result<Vec<Contents>, Self::Error>;

    /// A key that is not stored is blank.
    fn keys(&mut self, keys: &[&Arc<str>]) -> Result<Vec<KeyRow>, Self::Error>;

    /// The first so many, by the number that `which` compares and then by name.
    fn find_keys(&mut self, which: Keys, limit: usize) -> Result<Vec<KeyRow>, Self::Error>;

    /// The first turn of a key or end of a lease, or [`NEVER`](super::NEVER). It is `None` if no job is in
    /// line or running.
    fn next_event(&mut self) -> Result<Option<Micros>, Self::Error>;

    fn write(&mut self, writes: Vec<Write<'_>>) -> Result<(), Self::Error>;
}

#[derive(Clone, Copy)]
pub(crate) enum Jobs {
    /// Running, under a lease that has ended by then.
    Lapsed(Micros),
    /// Done, and kept until then at most.
    Expired(Micros),
    /// Dead, and the head of a sequence. They are in the order of their values.
    DeadHeads,
}

#[derive(Clone, Copy)]
pub(crate) enum Keys {
    TurnBy(Micros),
    FilledBelow(u32),
    SpacedAbove(Micros),
    ReviewBy(Micros),
}

#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Running,
    /// In line, and due by then. The count may stop at `most`.
    Due {
        by: Micros,
        most: u32,
    },
    /// Waiting or running. The count may stop at 1.
    Live,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    First,
    Last,
}

/// Part of a key's line, which is in the order that its jobs fall due.
#[derive(Clone, Copy)]
pub(crate) enum Slice<'a> {
    Oldest {
        key: &'a str,
        skip: usize,
        count: usize,
    },
    /// Backwards, from the last that is due by then.
    Newest {
        key: &'a str,
        by: Micros,
        count: usize,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) payload: Vec<u8>,
    pub(crate) state: Option<Vec<u8>>,
}

/// What a worker's last turn did.
#[derive(Clone, Debug)]
pub(crate) struct Receipt {
    pub(crate) number: u64,
    pub(crate) token: i64,
    pub(crate) claimed: Vec<Arc<str>>,
    /// How many settlements it had, and the indexes of those that were stale.
    pub(crate) settled: usize,
    pub(crate) stale: Vec<usize>,
}

pub(crate) enum Write<'a> {
    Job(JobRow, Edit<'a>),
    Delete(JobRow),
    Key(KeyRow),
    Pause(Pause),
    Receipt(#[cfg_attr(not(any(feature = "postgres", test)), allow(dead_code))] Receipt),
}

/// What changes beside a job's [`JobRow`]. A `failure` is for its history, as in
/// [`Action`](crate::store::Action).
#[derive(Clone, Copy)]
pub(crate) enum Edit<'a> {
    Nothing,
    /// It was `due` then, and has been given a lease. The rest of its [`JobRow`] is as it was.
    Claim {
        #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
        due: Micros,
    },
    /// Only the end of its lease has changed.
    Renew,
    Insert(&'a Row),
    /// A dead letter lives again, with this payload and state if any are given.
    Revive(Option<&'a Row>),
    Retry {
        state: &'a str,
        failure: &'a str,
    },
    Finish {
        attempts: u32,
    },
    /// It goes last among the dead letters.
    Bury {
        attempts: u32,
        reason: Reason,
        error: &'a str,
        failure: &'a str,
    },
}
