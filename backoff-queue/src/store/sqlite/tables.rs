//! The engine's reads. Its writes are in `writes`.
//!
//! A column can hold any type, and one row that failed to read would hold up every job. So what is
//! damaged reads as something harmless. Text sorts after every number, so as a time it never comes.

use std::sync::Arc;

use rusqlite::types::{FromSql, ValueRef};
use rusqlite::{OptionalExtension, Row, params};

use super::database::Step;
use super::failure::Failed;
use super::writes;
use crate::store::engine::{
    Contents, Counted, End, JobRow, Jobs, KeyRow, Keys, Memory, NEVER, Order, Pace, Pause, Rank,
    Receipt, Slice, Stage, Tables, Write,
};
use crate::store::{Allowance, Micros, Probing, pass_over};
use crate::{Error, ErrorKind};

/// A query of the columns that `job` reads, in the queue `?1`.
macro_rules! jobs {
    ($rest:literal) => {
        concat!(
            "SELECT rowid, id, key, due_at, lease_end, done_until, token, lost, state IS NOT NULL, pushed_at, ",
            "ordered_by, place, rank, ended_at FROM jobs ",
            $rest,
        )
    };
}

/// The same for `key`.
macro_rules! keys {
    ($rest:literal) => {
        concat!(
            "SELECT key, turn_at, filled, spaced_by, review_at, paused_at, paused_for, state, not_before, spacing, ",
            "at_once, gap, slowed_gap, patience, probed_at, probe, paced_at, owed FROM keys ",
            $rest,
        )
    };
}

/// One queue, in one transaction.
pub(super) struct QueueTables<'a> {
    pub(super) step: &'a Step<'a>,
    pub(super) queue: &'a str,
    /// If not, the transaction only reads, and the first write fails.
    pub(super) may_write: bool,
}

impl Tables for QueueTables<'_> {
    type Error = Failed;

    fn pause(&mut self) -> Result<Pause, Failed> {
        let mut query =
            self.step.sql("SELECT paused_at, paused_for FROM queues WHERE name = ?1")?;
        Ok(query.query_row([self.queue], |row| Ok(pause(row, 0))).optional()?.unwrap_or_default())
    }

    fn receipt(&mut self) -> Result<Option<Receipt>, Failed> {
        Ok(None)
    }

    fn jobs(&mut self, ids: &[&str]) -> Result<Vec<Option<JobRow>>, Failed> {
        let mut query = self.step.sql(jobs!("WHERE queue = ?1 AND id = ?2"))?;
        ids.iter().map(|id| Ok(query.query_row([self.queue, id], job).optional()?)).collect()
    }

    fn find_jobs(&mut self, which: Jobs, limit: usize) -> Result<Vec<JobRow>, Failed> {
        let (sql, by) = match which {
            Jobs::Lapsed(by) => {
                (jobs!("WHERE queue = ?1 AND lease_end <= ?2 ORDER BY lease_end"), by)
            }
            Jobs::Expired(by) => {
                (jobs!("WHERE queue = ?1 AND done_until <= ?2 ORDER BY done_until"), by)
            }
            Jobs::DeadHeads => (
                jobs!(
                    "INDEXED BY jobs_stuck WHERE queue = ?1 AND ordered_by IS NOT NULL AND rank = 0 AND position IS NOT NULL AND ?2"
                ),
                1,
            ),
        };
        Ok(self
            .step
            .sql(sql)?
            .query_map(params![self.queue, by], job)?
            .take(limit)
            .collect::<Result<_, _>>()?)
    }

    fn lines(&mut self, slices: &[Slice<'_>]) -> Result<Vec<Vec<JobRow>>, Failed> {
        let mut oldest = self.step.sql(jobs!(
            "INDEXED BY jobs_lines WHERE queue = ?1 AND key = ?2 AND rank = 0 AND due_at IS NOT NULL
             ORDER BY due_at LIMIT -1 OFFSET ?3 + 0"
        ))?;
        let mut newest = self.step.sql(jobs!(
            "INDEXED BY jobs_lines WHERE queue = ?1 AND key = ?2 AND rank = 0 AND due_at <= ?3 ORDER BY due_at DESC"
        ))?;
        let read = |slice: &Slice<'_>| {
            let (query, key, from, count) = match *slice {
                Slice::Oldest { key, skip, count } => (&mut oldest, key, skip as i64, count),
                Slice::Newest { key, by, count } => (&mut newest, key, by, count),
            };
            Ok(query
                .query_map(params![self.queue, key, from], job)?
                .take(count)
                .collect::<Result<_, _>>()?)
        };
        slices.iter().map(read).collect()
    }

    fn count(&mut self, keys: &[&str], which: Counted) -> Result<Vec<u32>, Failed> {
        let count = |key: &&str| {
            let (queue, mut running) = (self.queue, self.step.sql(count_running(key))?);
            Ok(match which {
                Counted::Running => running.query_row([queue, key], |row| row.get(0))?,
                Counted::Due { by, most } => {
                    let sql = "SELECT count(*) FROM (SELECT 1 FROM jobs INDEXED BY jobs_lines
                               WHERE queue = ?1 AND key = ?2 AND rank = 0 AND due_at <= ?3 LIMIT ?4)";
                    self.step
                        .sql(sql)?
                        .query_row(params![queue, key, by, most], |row| row.get(0))?
                }
                Counted::Live => {
                    let sql = "SELECT 1 FROM jobs INDEXED BY jobs_lines WHERE queue = ?1 AND key = ?2 AND due_at IS NOT NULL";
                    match self.step.sql(sql)?.exists([queue, key])? {
                        true => 1,
                        false => running.query_row([queue, key], |row| row.get(0))?,
                    }
                }
            })
        };
        keys.iter().map(count).collect()
    }

    fn ends(&mut self, values: &[&str], end: End) -> Result<Vec<Option<JobRow>>, Failed> {
        let mut query = self.step.sql(match end {
            End::First => jobs!("INDEXED BY jobs_sequences WHERE queue = ?1 AND ordered_by = ?2 AND rank < 2 ORDER BY place"),
            End::Last => jobs!("INDEXED BY jobs_sequences WHERE queue = ?1 AND ordered_by = ?2 AND rank < 2 ORDER BY place DESC"),
        })?;
        values
            .iter()
            .map(|value| Ok(query.query_row([self.queue, value], job).optional()?))
            .collect()
    }

    fn contents(&mut self, jobs: &[&JobRow], mut bytes: usize) -> Result<Vec<Contents>, Failed> {
        let (mut query, mut all) =
            (self.step.sql("SELECT payload, state, id FROM jobs WHERE rowid = ?1")?, Vec::new());
        for job in jobs {
            let contents = query.query_row([job.handle], |row| {
                if job.id.is_empty() && self.may_write {
                    pass_over(&bytes_in(row, 2).unwrap_or_default());
                }
                Ok(Contents {
                    payload: bytes_in(row, 0).unwrap_or_default(),
                    state: bytes_in(row, 1),
                })
            })?;
            bytes = bytes.saturating_sub(contents.payload.len());
            all.push(contents);
            if bytes == 0 {
                break;
            }
        }
        Ok(all)
    }

    fn keys(&mut self, keys: &[&Arc<str>]) -> Result<Vec<KeyRow>, Failed> {
        let mut query = self.step.sql(keys!("WHERE queue = ?1 AND key = ?2"))?;
        let read = |&name: &&Arc<str>| {
            let stored = query.query_row([self.queue, name], key).optional()?;
            Ok(stored.unwrap_or_else(|| KeyRow::blank(name.clone())))
        };
        keys.iter().map(read).collect()
    }

    fn find_keys(&mut self, which: Keys, limit: usize) -> Result<Vec<KeyRow>, Failed> {
        let (sql, bound) = match which {
            Keys::TurnBy(by) => (
                keys!(
                    "INDEXED BY keys_turns WHERE queue = ?1 AND turn_at <= ?2 ORDER BY turn_at, key"
                ),
                by,
            ),
            Keys::FilledBelow(most) => {
                (keys!("INDEXED BY keys_full WHERE queue = ?1 AND filled < ?2"), most.into())
            }
            Keys::SpacedAbove(least) => {
                (keys!("INDEXED BY keys_spaced WHERE queue = ?1 AND spaced_by > ?2"), least)
            }
            Keys::ReviewBy(by) => {
                (keys!("INDEXED BY keys_reviews WHERE queue = ?1 AND review_at <= ?2"), by)
            }
        };
        Ok(self
            .step
            .sql(sql)?
            .query_map(params![self.queue, bound], key)?
            .take(limit)
            .collect::<Result<_, _>>()?)
    }

    fn next_event(&mut self) -> Result<Option<Micros>, Failed> {
        let mut query = self.step.sql(
            "SELECT (SELECT min(turn_at) FROM keys INDEXED BY keys_turns WHERE queue = ?1 AND turn_at IS NOT NULL),
                    (SELECT min(lease_end) FROM jobs INDEXED BY jobs_leases WHERE queue = ?1 AND lease_end IS NOT NULL)",
        )?;
        let (turn, lease_end) =
            query.query_row([self.queue], |row| Ok((time_in(row, 0), time_in(row, 1))))?;
        let is_live = lease_end.is_some() || self.has_line()?;
        Ok([turn, lease_end, Some(NEVER)].into_iter().flatten().min().filter(|_| is_live))
    }

    fn write(&mut self, writes: Vec<Write<'_>>) -> Result<(), Failed> {
        match self.may_write {
            true => writes.iter().try_for_each(|write| writes::apply(self.step, self.queue, write)),
            false => Err(Failed(Error::new(ErrorKind::Other, "the transaction only reads"))),
        }
    }
}

impl QueueTables<'_> {
    /// Whether any job is in line. Its key then has a row, so no job that is held up need be read.
    fn has_line(&self) -> Result<bool, Failed> {
        let mut query = self.step.sql(
            "SELECT 1 FROM keys WHERE queue = ?1 AND EXISTS (
                 SELECT 1 FROM jobs INDEXED BY jobs_lines
                 WHERE queue = ?1 AND key = keys.key AND rank = 0 AND due_at IS NOT NULL)",
        )?;
        Ok(query.exists([self.queue])?)
    }
}

/// The query that counts the leases of the key `?2`. Few queues limit the jobs with no key, so those have no index.
pub(super) fn count_running(key: &str) -> &'static str {
    match key {
        "" => {
            "SELECT count(*) FROM jobs INDEXED BY jobs_leases WHERE queue = ?1 AND lease_end IS NOT NULL AND key = ?2"
        }
        _ => {
            "SELECT count(*) FROM jobs INDEXED BY jobs_slots WHERE queue = ?1 AND lease_end IS NOT NULL AND key > '' AND key = ?2"
        }
    }
}

fn job(row: &Row<'_>) -> rusqlite::Result<JobRow> {
    let stage = match [3, 4, 5].map(|column| time_in(row, column)) {
        [Some(due), ..] => Stage::Waiting { due },
        [_, Some(until), _] => Stage::Running { until },
        [.., Some(until)] => Stage::Done { until },
        _ => Stage::Dead { at: get(row, 13).unwrap_or(0) },
    };
    let order = |value| {
        let rank = Rank::from_stored(get(row, 12).unwrap_or(0));
        Order { value, place: get(row, 11).unwrap_or(0), rank }
    };
    Ok(JobRow {
        handle: row.get(0)?,
        id: get(row, 1).unwrap_or_default(),
        key: get(row, 2).unwrap_or_default(),
        stage,
        token: get(row, 6),
        losses: get(row, 7).map_or(0, |losses: f64| losses.min(1000.0) as u32),
        has_failed: row.get(8)?,
        pushed_at: get(row, 9),
        order: get(row, 10).map(order),
    })
}

fn key(row: &Row<'_>) -> rusqlite::Result<KeyRow> {
    let time = |column| time_in(row, column);
    let probing = || Some(Probing { gap: time(11)?, slowed_gap: time(12)?, patience: time(13)? });
    let memory = Memory {
        pause: pause(row, 5),
        state: bytes_in(row, 7).unwrap_or_default(),
        allowance: Allowance {
            not_before: time(8).unwrap_or(0),
            spacing: time(9).unwrap_or(0),
            at_once: get(row, 10),
            probing: probing(),
        },
        probed_at: time(14).unwrap_or(0),
        probe: get(row, 15),
        pace: time(16).zip(get(row, 17)).map(|(at, owed)| Pace { at, owed }),
    };
    let key = get(row, 0).unwrap_or_default();
    Ok(KeyRow {
        key,
        turn_at: time(1),
        filled: get(row, 2),
        spaced_by: time(3),
        review_at: time(4),
        memory,
    })
}

fn pause(row: &Row<'_>, first_column: usize) -> Pause {
    Pause { since: time_in(row, first_column), total: time_in(row, first_column + 1).unwrap_or(0) }
}

pub(super) fn get<T: FromSql>(row: &Row<'_>, column: usize) -> Option<T> {
    T::column_result(row.get_ref(column).ok()?).ok()
}

pub(super) fn time_in(row: &Row<'_>, column: usize) -> Option<Micros> {
    let time = match row.get_ref(column).ok()? {
        ValueRef::Null => return None,
        ValueRef::Integer(time) => time,
        ValueRef::Real(time) => time.ceil() as i64,
        ValueRef::Text(_) | ValueRef::Blob(_) => NEVER,
    };
    Some(time.clamp(-NEVER, NEVER))
}

pub(super) fn bytes_in(row: &Row<'_>, column: usize) -> Option<Vec<u8>> {
    row.get_ref(column).ok()?.as_bytes().ok().map(<[u8]>::to_vec)
}
