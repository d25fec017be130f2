//! The rules of a queue, with no I/O. A store gives it [`Tables`] and the time, inside one transaction.
//!
//! | Module | Job |
//! |---|---|
//! | `push` | new jobs, and what becomes of an id that is taken |
//! | `turn` | a worker's turn from end to end, with its receipt; renewals |
//! | `settle` | the ends of leases, and who is blamed for those that run out |
//! | `claim` | serving keys in turn, and suspects |
//! | `admit` | what a key's pause, limits, throttle and breaker let through |
//! | `order` | sequences |
//! | `change` | what an operator does: changes and pauses |
//!
//! Redis's scripts have a file of the same name for each, and `tests/mirror.rs` holds them to these.
//!
//! No claim reads a job that it cannot take, but for suspects. One that is held up by order is in no line, and
//! a key that cannot be served has no turn until it can.

mod admit;
mod change;
mod claim;
mod order;
mod push;
mod rows;
mod settle;
mod tables;
#[cfg(test)]
pub(crate) mod tests;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use rows::{JobRow, KeyRow, Memory, Order, Pace, Pause, Rank, Stage};
pub(crate) use tables::{Contents, Counted, Edit, End, Jobs, Keys, Receipt, Slice, Tables, Write};

use super::{Micros, SLACK};

/// The latest time that every store can hold.
pub(crate) const NEVER: Micros = 1 << 53;
/// A probe is a job that has not failed yet, if there is one among this many of its key's due jobs:
/// the newest, or those from some place among the oldest [`PROBE_REACH`]. The store's clock decides the
/// place and which come first, so no run of bad jobs hides the good ones. Otherwise it is the oldest.
const PROBE_CHOICE: usize = 100;
const PROBE_REACH: u32 = 10_000;
/// What is known of a key is kept for this long after it last changed, and for as long as the key has jobs.
const MEMORY: Micros = 3_600_000_000;
/// A job that is condemned waits this long, in case its worker was only held up.
const REPRIEVE: Micros = 1_000_000;
/// A claim comes a little after its time. Up to the first of these is made up for, at a spacing under the second.
const CATCH_UP: (Micros, Micros) = (5000, 100_000);

/// One call to a queue.
pub(crate) struct Engine<'a, T> {
    tables: T,
    now: Micros,
    /// What is not yet in the tables.
    writes: Vec<Write<'a>>,
    nudges: BTreeMap<Arc<str>, Nudge>,
}

/// What has become of a key's jobs, which may give it a turn.
#[derive(Clone, Copy, Default)]
struct Nudge {
    /// When the first of those that have joined its line is due.
    due: Option<Micros>,
    /// Whether one has stopped running.
    is_freed: bool,
}

impl<'a, T: Tables> Engine<'a, T> {
    pub(crate) fn new(tables: T, now: Micros) -> Self {
        Self { tables, now, writes: Vec::new(), nudges: BTreeMap::new() }
    }

    /// The last time that counts as now.
    fn horizon(&self) -> Micros {
        self.now + SLACK
    }

    /// The tables, once they have all that has been written.
    fn read(&mut self) -> Result<&mut T, T::Error> {
        if !self.writes.is_empty() {
            self.tables.write(std::mem::take(&mut self.writes))?;
        }
        Ok(&mut self.tables)
    }

    /// Stores a job, and sees that its key has a turn if the job is in line.
    fn put(&mut self, job: JobRow, edit: Edit<'a>) {
        if let Some(due) = job.due_in_line() {
            let first = &mut self.nudges.entry(job.key.clone()).or_default().due;
            *first = Some(first.map_or(due, |first| first.min(due)));
        }
        self.writes.push(Write::Job(job, edit));
    }

    /// Notes that a job is leaving its stage.
    fn vacate(&mut self, job: &JobRow) {
        if matches!(job.stage, Stage::Running { .. }) {
            self.nudges.entry(job.key.clone()).or_default().is_freed = true;
        }
    }

    /// Brings the keys' turns up to date with their jobs, and the tables with both.
    fn give_turns(&mut self) -> Result<&mut T, T::Error> {
        let (nudges, now) = (std::mem::take(&mut self.nudges), self.now);
        self.edit_keys(&Vec::from_iter(nudges.keys()), |_, row| {
            let Nudge { due, is_freed } = nudges[&row.key];
            // A job that has long been due does not take its key ahead of others.
            due.into_iter().for_each(|due| row.offer(due.max(now)));
            if is_freed && row.filled.take().is_some() {
                row.offer(now);
            }
        })?;
        self.read()
    }

    fn edit_keys(
        &mut self,
        keys: &[&Arc<str>],
        mut edit: impl FnMut(usize, &mut KeyRow),
    ) -> Result<(), T::Error> {
        if keys.is_empty() {
            return Ok(());
        }
        for (index, row) in self.read()?.keys(keys)?.into_iter().enumerate() {
            self.edit_key(row, |row| edit(index, row));
        }
        Ok(())
    }

    /// A row that stays the same is not written.
    fn edit_key(&mut self, mut row: KeyRow, edit: impl FnOnce(&mut KeyRow)) {
        let before = row.clone();
        edit(&mut row);
        if row != before {
            self.writes.push(Write::Key(row));
        }
    }
}

fn texts<'t>(texts: impl IntoIterator<Item = &'t Arc<str>>) -> Vec<&'t str> {
    texts.into_iter().map(|text| &**text).collect()
}
