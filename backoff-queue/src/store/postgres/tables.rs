//! The engine's reads, each of which is one statement or none. Its writes are in `writes`.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_postgres::Row;

use super::failure::Failed;
use super::statement::{Handle, Statement};
use super::transaction::Transaction;
use super::writes;
use crate::store::engine::{
    Contents, Counted, End, JobRow, Jobs, KeyRow, Keys, Memory, NEVER, Order, Pace, Pause, Rank,
    Receipt, Slice, Stage, Tables, Write,
};
use crate::store::{Allowance, Micros, Probing};

/// A query of the columns that `job` reads, in the queue `$1`.
macro_rules! jobs {
    ($rest:literal) => {
        concat!(
            "SELECT ctid, id, key, due_at, lease_end, done_until, token, lost, state IS NOT NULL, pushed_at, ",
            "ordered_by, place, rank, ended_at FROM backoff.jobs WHERE queue = $1 AND ",
            $rest,
        )
    };
}

/// The same for `key`.
macro_rules! keys {
    ($rest:literal) => {
        concat!(
            "SELECT key, turn_at, filled, spaced_by, review_at, paused_at, paused_for, state, not_before, spacing, ",
            "at_once, gap, slowed_gap, patience, probed_at, probe, paced_at, owed FROM backoff.keys WHERE queue = $1 AND ",
            $rest,
        )
    };
}

/// Runs a query for each row of some arrays, and ends each answer with that row's index from 1.
macro_rules! for_each {
    ($arrays:literal as $names:literal, $query:expr) => {
        concat!(
            "SELECT found.*, n FROM unnest(",
            $arrays,
            ") WITH ORDINALITY AS asked (",
            $names,
            ", n), LATERAL (",
            $query,
            ") AS found"
        )
    };
}

/// The queue's leases.
#[derive(Default)]
pub(super) struct Running {
    by_key: HashMap<Arc<str>, u32>,
    /// The first end of one, for each `noted_at`.
    ends: HashMap<Micros, Micros>,
}

impl Running {
    pub(super) fn add(&mut self, noted_at: Micros, key: &Arc<str>, count: u32, until: Micros) {
        *self.by_key.entry(key.clone()).or_default() += count;
        self.ends.entry(noted_at).and_modify(|end| *end = until.min(*end)).or_insert(until);
    }
}

impl Transaction<'_> {
    /// Reads the leases, and with them the jobs that have joined their lines late.
    fn running(&mut self) -> Result<&Running, Failed> {
        if self.running.is_none() {
            let (since, earlier) = &self.bookmarks.noted;
            let noted = self.sql(
                "SELECT noted_at, key, count(lease_end), min(lease_end), min(due_at) FROM (
                     SELECT * FROM backoff.jobs WHERE queue = $1 AND noted_at >= $2
                     UNION ALL SELECT * FROM backoff.jobs WHERE queue = $1 AND noted_at = ANY ($3)
                 ) AS noted GROUP BY noted_at, key",
            );
            let mut running = Running::default();
            for row in self.connection.query(noted.with(*since).column(earlier, |&at| at))? {
                let key = Arc::from(row.try_get::<_, &str>(1)?);
                if let Some(until) = row.try_get(3)? {
                    running.add(row.try_get(0)?, &key, row.try_get::<_, i64>(2)? as u32, until);
                }
                if let Some(due) = row.try_get(4)? {
                    self.bookmarks.rewind_line(&key, due);
                }
            }
            self.bookmarks.noted =
                (self.now, running.ends.keys().copied().filter(|&at| at < self.now).collect());
            self.running = Some(running);
        }
        Ok(self.running.get_or_insert_default())
    }

    fn all<T>(
        &mut self,
        query: Statement,
        read: fn(&Row) -> Result<T, Failed>,
    ) -> Result<Vec<T>, Failed> {
        self.connection.query(query)?.iter().map(read).collect()
    }

    /// Sorts the answers to a query of `for_each` by their questions, of which there are `count`.
    fn each<T>(
        &mut self,
        count: usize,
        query: Statement,
        read: fn(&Row) -> Result<T, Failed>,
    ) -> Result<Vec<Vec<T>>, Failed> {
        let mut answers = Vec::from_iter((0..count).map(|_| Vec::new()));
        for row in if count > 0 { self.connection.query(query)? } else { Vec::new() } {
            answers[row.try_get::<_, i64>(row.len() - 1)? as usize - 1].push(read(&row)?);
        }
        Ok(answers)
    }

    /// The job that a query of `for_each` finds for each text, if any.
    fn each_job(
        &mut self,
        sql: &'static str,
        texts: &[&str],
    ) -> Result<Vec<Option<JobRow>>, Failed> {
        let found =
            self.each(texts.len(), self.sql(sql).column(texts, |text| sought(text)), job)?;
        Ok(found.into_iter().map(|mut jobs| jobs.pop()).collect())
    }
}

impl Tables for &mut Transaction<'_> {
    type Error = Failed;

    fn pause(&mut self) -> Result<Pause, Failed> {
        Ok(self.pause)
    }

    fn receipt(&mut self) -> Result<Option<Receipt>, Failed> {
        Ok(self.receipt.clone())
    }

    fn jobs(&mut self, ids: &[&str]) -> Result<Vec<Option<JobRow>>, Failed> {
        self.each_job(for_each!("$2" as "sought", jobs!("id = sought LIMIT 1")), ids)
    }

    fn find_jobs(&mut self, which: Jobs, limit: usize) -> Result<Vec<JobRow>, Failed> {
        let (limit, from) = (limit as i64, self.bookmarks.chores);
        let query = match which {
            Jobs::Lapsed(by) => {
                let noted = Vec::from_iter(self.running()?.ends.iter().filter(|(_, end)| **end <= by).map(|(&at, _)| at));
                if noted.is_empty() {
                    return Ok(Vec::new());
                }
                let query = self.sql(jobs!("noted_at = ANY ($2) AND lease_end <= $3 ORDER BY lease_end LIMIT $4"));
                query.column(noted, |at| at).with(by)
            }
            Jobs::Expired(_) if !self.chores.expired => return Ok(Vec::new()),
            Jobs::Expired(by) => self.sql(jobs!("done_until BETWEEN $2 AND $3 ORDER BY done_until LIMIT $4")).with(from).with(by),
            Jobs::DeadHeads => self.sql(jobs!("ordered_by IS NOT NULL AND rank = 0 AND position IS NOT NULL ORDER BY ordered_by LIMIT $2")),
        };
        self.all(query.with(limit), job)
    }

    fn lines(&mut self, slices: &[Slice<'_>]) -> Result<Vec<Vec<JobRow>>, Failed> {
        if slices.is_empty() {
            return Ok(Vec::new());
        }
        self.running()?;
        let oldest = Vec::from_iter(slices.iter().filter_map(|slice| match *slice {
            Slice::Oldest { key, skip, count } => Some((key, skip as i64, count as i64)),
            Slice::Newest { .. } => None,
        }));
        let query = self.sql(for_each!(
            "$2, $3, $4, $5" as "sought, start, skip, count",
            jobs!("rank = 0 AND key = sought AND due_at >= start ORDER BY due_at OFFSET skip LIMIT count")
        ));
        let query = query
            .column(&oldest, |it| it.0.to_owned())
            .column(&oldest, |it| self.bookmarks.line(it.0));
        let mut found = self
            .each(oldest.len(), query.column(&oldest, |it| it.1).column(&oldest, |it| it.2), job)?
            .into_iter();
        let line = |slice: &Slice<'_>| match *slice {
            Slice::Oldest { key, skip, .. } => {
                let line = found.next().unwrap_or_default();
                if skip == 0 {
                    let first =
                        line.first().and_then(JobRow::due_in_line).unwrap_or(NEVER).min(self.now);
                    self.bookmarks.mark_line(key, first);
                }
                Ok(line)
            }
            Slice::Newest { key, by, count } => {
                let query = self.sql(jobs!("rank = 0 AND key = $2 AND due_at BETWEEN $3 AND $4 ORDER BY due_at DESC LIMIT $5"));
                let query = query
                    .with(key.to_owned())
                    .with(self.bookmarks.line(key))
                    .with(by)
                    .with(count as i64);
                self.all(query, job)
            }
        };
        slices.iter().map(line).collect()
    }

    fn count(&mut self, keys: &[&str], which: Counted) -> Result<Vec<u32>, Failed> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let by_key = &self.running()?.by_key;
        let running = Vec::from_iter(keys.iter().map(|&key| by_key.get(key).copied().unwrap_or(0)));
        let (last_rank, by, most) = match which {
            Counted::Running => return Ok(running),
            Counted::Due { by, most } => (0, by, most),
            Counted::Live => (1, Micros::MAX, 1),
        };
        let query = self.sql(for_each!(
            "$2" as "sought",
            "SELECT count(*) FROM (SELECT FROM backoff.jobs
             WHERE queue = $1 AND rank IN (0, $3) AND key = sought AND due_at <= $4 LIMIT $5) AS first"
        ));
        let query = query
            .column(keys, |&key| key.to_owned())
            .with::<i64>(last_rank)
            .with(by)
            .with(i64::from(most));
        let waiting =
            self.each(keys.len(), query, |row| Ok(row.try_get::<_, i64>(0)? as u32))?.concat();
        Ok(waiting
            .into_iter()
            .zip(running)
            .map(|(waiting, running)| waiting + running * last_rank as u32)
            .collect())
    }

    fn ends(&mut self, values: &[&str], end: End) -> Result<Vec<Option<JobRow>>, Failed> {
        let sql = match end {
            End::First => {
                for_each!("$2" as "sought", jobs!("ordered_by = sought AND rank < 2 ORDER BY place LIMIT 1"))
            }
            End::Last => {
                for_each!("$2" as "sought", jobs!("ordered_by = sought AND rank < 2 ORDER BY place DESC LIMIT 1"))
            }
        };
        self.each_job(sql, values)
    }

    fn contents(&mut self, jobs: &[&JobRow], bytes: usize) -> Result<Vec<Contents>, Failed> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let query = Statement::new(
            "SELECT payload, state FROM (
                 SELECT payload, state, sum(octet_length(payload)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(payload) AS bytes
                 FROM unnest($1) AS handle, LATERAL (SELECT payload, state FROM backoff.jobs WHERE ctid = handle LIMIT 1) AS found
             ) AS sized WHERE bytes < $2",
        );
        self.all(query.column(jobs, |job| Handle(job.handle)).with(bytes as i64), |row| {
            Ok(Contents {
                payload: row.try_get(0)?,
                state: row.try_get::<_, Option<String>>(1)?.map(Into::into),
            })
        })
    }

    fn keys(&mut self, keys: &[&Arc<str>]) -> Result<Vec<KeyRow>, Failed> {
        let query = self
            .sql(for_each!("$2" as "sought", keys!("key = sought LIMIT 1")))
            .column(keys, |key| key.to_string());
        let found = self.each(keys.len(), query, key)?.into_iter().zip(keys);
        Ok(found
            .map(|(mut rows, &name)| rows.pop().unwrap_or_else(|| KeyRow::blank(name.clone())))
            .collect())
    }

    fn find_keys(&mut self, which: Keys, limit: usize) -> Result<Vec<KeyRow>, Failed> {
        let (sql, from, to) = match which {
            Keys::TurnBy(by) => (
                keys!("turn_at BETWEEN $2 AND $3 ORDER BY turn_at, key LIMIT $4"),
                self.bookmarks.turns,
                by,
            ),
            Keys::FilledBelow(most) if self.chores.filled => {
                (keys!("filled BETWEEN $2 AND $3 ORDER BY filled LIMIT $4"), 0, i64::from(most) - 1)
            }
            Keys::SpacedAbove(least) if self.chores.spaced => (
                keys!("spaced_by BETWEEN $2 AND $3 ORDER BY spaced_by LIMIT $4"),
                least + 1,
                Micros::MAX,
            ),
            Keys::ReviewBy(by) if self.chores.reviews => (
                keys!("review_at BETWEEN $2 AND $3 ORDER BY review_at LIMIT $4"),
                self.bookmarks.chores,
                by,
            ),
            _ => return Ok(Vec::new()),
        };
        let query = self.sql(sql).with(from).with(to).with(limit as i64);
        self.all(query, key)
    }

    fn next_event(&mut self) -> Result<Option<Micros>, Failed> {
        let lease_end = self.running()?.ends.values().copied().min();
        let first =
            self.sql("SELECT min(turn_at) FROM backoff.keys WHERE queue = $1 AND turn_at >= $2");
        let turn = self
            .connection
            .query_one(first.with(self.bookmarks.turns))?
            .try_get::<_, Option<_>>(0)?
            .unwrap_or(NEVER);
        self.bookmarks.turns = turn.min(self.now);
        if self.asks_if_empty && lease_end.is_none() {
            let any = self.sql("SELECT FROM backoff.jobs WHERE queue = $1 AND rank = 0 AND due_at IS NOT NULL LIMIT 1");
            if self.connection.query(any)?.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(turn.min(lease_end.unwrap_or(NEVER))))
    }

    fn write(&mut self, writes: Vec<Write<'_>>) -> Result<(), Failed> {
        writes::send(self, writes);
        Ok(())
    }
}

/// An id to look for. PostgreSQL takes no text with a NUL, and no job has one.
pub(super) fn sought(id: &str) -> Option<String> {
    (!id.contains('\0')).then(|| id.to_owned())
}

fn job(row: &Row) -> Result<JobRow, Failed> {
    let number = |column| row.try_get::<_, Option<i64>>(column);
    let text = |column| row.try_get::<_, Option<&str>>(column).map(|text| text.map(Arc::from));
    let stage = match (number(3)?, number(4)?, number(5)?) {
        (Some(due), ..) => Stage::Waiting { due },
        (_, Some(until), _) => Stage::Running { until },
        (.., Some(until)) => Stage::Done { until },
        _ => Stage::Dead { at: number(13)?.unwrap_or(0) },
    };
    let (place, rank) = (number(11)?.unwrap_or(0), Rank::from_stored(row.try_get(12)?));
    Ok(JobRow {
        handle: row.try_get::<_, Handle>(0)?.0,
        id: text(1)?.unwrap_or_default(),
        key: text(2)?.unwrap_or_default(),
        stage,
        token: number(6)?,
        losses: number(7)?.unwrap_or(0).clamp(0, 1000) as u32,
        has_failed: row.try_get(8)?,
        pushed_at: number(9)?,
        order: text(10)?.map(|value| Order { value, place, rank }),
    })
}

fn key(row: &Row) -> Result<KeyRow, Failed> {
    let count =
        |column| row.try_get::<_, Option<i64>>(column).map(|count| count.map(|count| count as u32));
    let probing = match (row.try_get(11)?, row.try_get(12)?, row.try_get(13)?) {
        (Some(gap), Some(slowed_gap), Some(patience)) => {
            Some(Probing { gap, slowed_gap, patience })
        }
        _ => None,
    };
    let memory = Memory {
        pause: Pause { since: row.try_get(5)?, total: row.try_get(6)? },
        state: row.try_get(7)?,
        allowance: Allowance {
            not_before: row.try_get(8)?,
            spacing: row.try_get(9)?,
            at_once: count(10)?,
            probing,
        },
        probed_at: row.try_get(14)?,
        probe: row.try_get::<_, Option<&str>>(15)?.map(Arc::from),
        pace: Option::zip(row.try_get(16)?, row.try_get(17)?).map(|(at, owed)| Pace { at, owed }),
    };
    let (key, turn_at) = (row.try_get::<_, &str>(0)?.into(), row.try_get(1)?);
    Ok(KeyRow {
        key,
        turn_at,
        filled: count(2)?,
        spaced_by: row.try_get(3)?,
        review_at: row.try_get(4)?,
        memory,
    })
}
