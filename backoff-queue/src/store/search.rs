//! What a listing asks of its store, and what it is told.

use std::cmp::Ordering;

use super::Micros;
use crate::{JobState, Reason};

/// Asks for the places of the next `size` jobs in a state.
///
/// A store reads each index that may hold such jobs, and leaves the merging to its caller. So it may
/// give more, in any order, and some of other states or keys, or from before `after`.
pub(crate) struct Search {
    pub(crate) state: JobState,
    /// Narrows a search of waiting jobs, which are indexed by key.
    pub(crate) key: Option<String>,
    pub(crate) after: Place,
    pub(crate) size: usize,
}

pub(crate) struct Read {
    pub(crate) jobs: Vec<Option<StoredJob>>,
    pub(crate) now: Micros,
}

/// Where a job stands among those of its state.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    /// Its time or position, in a unit of the store's. It is 0 while it runs, since a lease's end moves.
    pub(crate) at: f64,
    /// SQLite's indexes order equal times by this, and those of Redis by the id.
    pub(crate) row: i64,
    pub(crate) id: Vec<u8>,
}

impl Place {
    pub(crate) const START: Self = Self { at: f64::NEG_INFINITY, row: 0, id: Vec::new() };

    pub(crate) fn order(&self, other: &Self) -> Ordering {
        self.at.total_cmp(&other.at).then_with(|| (self.row, &self.id).cmp(&(other.row, &other.id)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// With no payload, and perhaps only the last line of the history.
    Summary,
    Whole,
}

/// One job, in any state. What is missing, or damaged, is `None`.
#[derive(Clone)]
pub(crate) struct StoredJob {
    pub(crate) state: JobState,
    /// When it is due, or ended.
    pub(crate) at: Option<Micros>,
    pub(crate) key: Option<String>,
    pub(crate) payload: Vec<u8>,
    pub(crate) pushed_at: Option<Micros>,
    pub(crate) ordered_by: Option<String>,
    /// The head of its sequence, if it is waiting behind that.
    pub(crate) held_up_by: Option<String>,
    /// Its place among the dead letters.
    pub(crate) position: Option<f64>,
    /// A live job has a retry state, and one that has ended a count of attempts.
    pub(crate) retry_state: Option<Vec<u8>>,
    pub(crate) attempts: Option<u32>,
    /// Why a dead letter was given up, and its error.
    pub(crate) verdict: Option<(Reason, String)>,
    pub(crate) failures: Option<Vec<u8>>,
}
