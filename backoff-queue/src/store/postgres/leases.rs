//! The leases of a queue. They are stored apart from the jobs, many to a row, so a job that succeeds is only inserted and deleted.
//!
//! A running job's own row still says when it was due, and whatever reads that row lays the lease over it. A row of leases is never
//! updated. If one of them changes, the row is deleted and the rest are written again. So a connection need read each row just once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio_postgres::Row;
use uuid::Uuid;

use super::failure::Failed;
use super::statement::Statement;
use crate::store::Micros;
use crate::store::engine::JobRow;

/// More would make a claim no cheaper, and each change dearer.
const MOST_IN_A_ROW: usize = 50;

/// Which of the rows `$3` are left, and the others that the snapshot `$2` was too early for.
const READ: &str = "
    SELECT number, NULL, NULL, NULL, NULL, NULL FROM backoff.leases WHERE number = ANY ($3)
    UNION ALL SELECT number, lease_end, ids, keys, tokens, dues FROM backoff.leases
    WHERE queue = $1 AND written_in >= coalesce(pg_snapshot_xmax($2::pg_snapshot), '0') AND number <> ALL ($3)";

/// Deletes the rows `$2`. Each new one has a slice of the last four arrays.
const REPLACE: &str = "
    WITH old AS (DELETE FROM backoff.leases WHERE number = ANY ($2))
    INSERT INTO backoff.leases (queue, number, lease_end, ids, keys, tokens, dues)
    SELECT $1, number, lease_end, $7[first:last], $8[first:last], $9[first:last], $10[first:last]
    FROM unnest($3, $4, $5, $6) AS new (number, lease_end, first, last)";

pub(super) struct Lease {
    pub(super) key: Arc<str>,
    pub(super) token: i64,
    pub(super) until: Micros,
    /// The time in its job's row, at which the index of lines still has that.
    pub(super) due: Micros,
    /// The job, if this connection wrote the lease. No other can change it and leave the lease's row as it is.
    pub(super) job: Option<JobRow>,
}

/// What a connection knows of them.
pub(super) struct Leases {
    /// Each with the number of the row that it was last stored in.
    by_id: HashMap<Arc<str>, (Lease, Option<i64>)>,
    /// The rows that are right, and those that this transaction must delete.
    rows: HashSet<i64>,
    outdated: Vec<i64>,
    has_changed: bool,
    /// That in which they were last read. Writers take turns, so any later one has an id past its end.
    snapshot: Option<String>,
    /// The last that it gave to a row. They count up from a random one.
    number: i64,
}

impl Leases {
    pub(super) fn new() -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self {
            by_id: HashMap::new(),
            rows: HashSet::new(),
            outdated: Vec::new(),
            has_changed: false,
            snapshot: None,
            number: (high ^ low) as i64,
        }
    }

    /// Asks what other connections have written.
    pub(super) fn news(&self, queue: &str) -> Statement {
        let read = Statement::new(READ).with(queue.to_owned()).with(self.snapshot.clone());
        read.column(&self.rows, |&number| number)
    }

    /// Takes in the `news`, which is up to the `snapshot` of a transaction that has changed no lease yet.
    pub(super) fn catch_up(&mut self, news: &[Row], snapshot: String) -> Result<(), Failed> {
        self.snapshot = Some(snapshot);
        self.rows.clear();
        for row in news {
            let number = row.try_get(0)?;
            self.rows.insert(number);
            let Some(until) = row.try_get(1)? else { continue };
            let (ids, keys): (Vec<&str>, Vec<&str>) = (row.try_get(2)?, row.try_get(3)?);
            let (tokens, dues): (Vec<i64>, Vec<Micros>) = (row.try_get(4)?, row.try_get(5)?);
            for (((id, key), token), due) in ids.into_iter().zip(keys).zip(tokens).zip(dues) {
                let lease = Lease { key: key.into(), token, until, due, job: None };
                self.by_id.insert(id.into(), (lease, Some(number)));
            }
        }
        self.by_id.retain(|_, (_, row)| row.is_some_and(|row| self.rows.contains(&row)));
        Ok(())
    }

    /// Has the next catch-up look for rows of any age.
    pub(super) fn rewind(&mut self) {
        self.snapshot = None;
    }

    pub(super) fn get(&self, id: &str) -> Option<&Lease> {
        self.by_id.get(id).map(|(lease, _)| lease)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Lease)> {
        self.by_id.iter().map(|(id, (lease, _))| (id, lease))
    }

    /// The ids that a query must leave out, if it is for waiting jobs and could meet those that are `wanted`.
    pub(super) fn ids(&self, wanted: impl Fn(&Lease) -> bool) -> Vec<String> {
        self.iter().filter(|(_, lease)| wanted(lease)).map(|(id, _)| id.to_string()).collect()
    }

    /// How many of those that are `wanted` each key has.
    pub(super) fn count(&self, keys: &[&str], wanted: impl Fn(&Lease) -> bool) -> Vec<u32> {
        let mut counts = HashMap::<&str, u32>::new();
        for (_, lease) in self.iter().filter(|(_, lease)| wanted(lease)) {
            *counts.entry(&lease.key).or_default() += 1;
        }
        keys.iter().map(|key| counts.get(key).copied().unwrap_or(0)).collect()
    }

    /// Gives a job a lease, or takes it away.
    pub(super) fn set(&mut self, id: &Arc<str>, lease: Option<Lease>) {
        self.has_changed |= lease.is_some();
        let old = match lease {
            Some(lease) => self.by_id.insert(id.clone(), (lease, None)),
            None => self.by_id.remove(id),
        };
        if let Some((_, Some(row))) = old
            && self.rows.remove(&row)
        {
            self.outdated.push(row);
            self.has_changed = true;
        }
    }

    /// The statement that stores the changes, if there are any.
    pub(super) fn save(&mut self, queue: &str) -> Option<Statement> {
        if !std::mem::take(&mut self.has_changed) {
            return None;
        }
        let unstored = self.by_id.iter_mut();
        let unstored =
            unstored.filter(|(_, (_, row))| row.is_none_or(|row| !self.rows.contains(&row)));
        let mut unstored = Vec::from_iter(unstored.map(|(id, (lease, row))| (id, &*lease, row)));
        // Jobs that began together are likely to end together.
        unstored.sort_unstable_by_key(|(_, lease, _)| (lease.until, lease.due));

        let (mut rows, mut last) = (Vec::new(), 0);
        let alike = unstored.chunk_by_mut(|one, other| one.1.until == other.1.until);
        for leases in alike.flat_map(|alike| alike.chunks_mut(MOST_IN_A_ROW)) {
            self.number = self.number.wrapping_add(1);
            self.rows.insert(self.number);
            leases.iter_mut().for_each(|(.., row)| **row = Some(self.number));
            let first = last + 1;
            last += leases.len() as i64;
            rows.push([self.number, leases[0].1.until, first, last]);
        }
        let replace = Statement::new(REPLACE).with(queue.to_owned());
        let replace = replace.column(self.outdated.drain(..), |number| number);
        let replace = (0..4).fold(replace, |replace, at| replace.column(&rows, |row| row[at]));
        Some(
            replace
                .column(&unstored, |(id, ..)| id.to_string())
                .column(&unstored, |(_, lease, _)| lease.key.to_string())
                .column(&unstored, |(_, lease, _)| lease.token)
                .column(&unstored, |(_, lease, _)| lease.due),
        )
    }
}
