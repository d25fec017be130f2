//! The engine's reads, each of which is one statement or none. Its writes are in `writes`.
//!
//! They leave out running jobs by `NOT IN`, which hashes the ids. In a plan that is kept, `<> ALL` would compare each row with them all.

use std::collections::{HashMap, HashSet};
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

/// A query of the columns that `job` reads, and of any `$more`, in the queue `$1`.
macro_rules! jobs {
    ($(and $more:literal,)? $rest:literal) => {
        concat!(
            "SELECT ctid, id, key, due_at, done_until, token, lost, state, pushed_at, ordered_by, place, rank, ended_at",
            $(", ", $more,)?
            " FROM backoff.jobs WHERE queue = $1 AND ",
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

impl Transaction<'_> {
    /// Lays their leases over the rows of running jobs.
    fn lay_leases(&mut self, jobs: &mut [Option<JobRow>]) -> Result<(), Failed> {
        for job in
            jobs.iter_mut().flatten().filter(|job| matches!(job.stage, Stage::Waiting { .. }))
        {
            if let Some(lease) = self.leases()?.get(&job.id) {
                (job.stage, job.token) = (Stage::Running { until: lease.until }, Some(lease.token));
            }
        }
        Ok(())
    }

    /// The running jobs that a scan of some lines could meet, past their bookmarks.
    fn running_in(&mut self, keys: HashSet<&str>) -> Result<Vec<String>, Failed> {
        self.leases()?;
        let bookmarks = &*self.bookmarks;
        Ok(bookmarks
            .leases
            .ids(|lease| keys.contains(&*lease.key) && lease.due >= bookmarks.line(&lease.key)))
    }

    fn lapsed(&mut self, by: Micros, limit: usize) -> Result<Vec<JobRow>, Failed> {
        let lapsed = self.leases()?.iter().filter(|(_, lease)| lease.until <= by);
        let mut lapsed = Vec::from_iter(lapsed.map(|(id, lease)| (lease.until, id.clone())));
        lapsed.sort_unstable();
        lapsed.truncate(limit);
        let mut jobs = (&mut *self).jobs(&Vec::from_iter(lapsed.iter().map(|(_, id)| &**id)))?;
        for ((_, id), job) in lapsed.iter().zip(&mut jobs) {
            // A person may have deleted it.
            job.take_if(|job| !matches!(job.stage, Stage::Running { .. }));
            if job.is_none() {
                self.leases()?.set(id, None);
            }
        }
        Ok(jobs.into_iter().flatten().collect())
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
        mut read: impl FnMut(&Row) -> Result<T, Failed>,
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
        let mut jobs = Vec::from_iter(found.into_iter().map(|mut jobs| jobs.pop()));
        self.lay_leases(&mut jobs)?;
        Ok(jobs)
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
        // It need not ask for those that it has leased, once it knows that those leases stand.
        if ids.iter().any(|id| self.bookmarks.leases.get(id).is_some()) {
            self.leases()?;
        }
        let known = Vec::from_iter(ids.iter().map(|id| self.bookmarks.leases.get(id)?.job.clone()));
        let others = ids.iter().zip(&known).filter(|(_, job)| job.is_none()).map(|(id, _)| *id);
        let by_id = for_each!("$2" as "sought", jobs!("id = sought LIMIT 1"));
        let mut others = self.each_job(by_id, &Vec::from_iter(others))?.into_iter();
        Ok(known.into_iter().map(|job| job.or_else(|| others.next()?)).collect())
    }

    fn find_jobs(&mut self, which: Jobs, limit: usize) -> Result<Vec<JobRow>, Failed> {
        let from = self.bookmarks.chores;
        let query = match which {
            Jobs::Lapsed(by) => return self.lapsed(by, limit),
            Jobs::Expired(_) if !self.chores.expired => return Ok(Vec::new()),
            Jobs::Expired(by) => self.sql(jobs!("done_until BETWEEN $2 AND $3 ORDER BY done_until LIMIT $4")).with(from).with(by),
            Jobs::DeadHeads => self.sql(jobs!("ordered_by IS NOT NULL AND rank = 0 AND position IS NOT NULL ORDER BY ordered_by, position LIMIT $2")),
        };
        self.all(query.with(limit as i64), job)
    }

    fn lines(&mut self, slices: &[Slice<'_>]) -> Result<Vec<Vec<JobRow>>, Failed> {
        if slices.is_empty() {
            return Ok(Vec::new());
        }
        let keys =
            slices.iter().map(|(Slice::Oldest { key, .. } | Slice::Newest { key, .. })| *key);
        let running = self.running_in(keys.collect())?;
        let oldest = Vec::from_iter(slices.iter().filter_map(|slice| match *slice {
            Slice::Oldest { key, skip, count } => Some((key, skip as i64, count as i64)),
            Slice::Newest { .. } => None,
        }));
        let query = self.sql(for_each!(
            "$2, $3, $4, $5" as "sought, start, skip, count",
            jobs!(and "CASE WHEN octet_length(payload) <= 1024 THEN payload END",
                "rank = 0 AND key = sought AND due_at >= start AND id NOT IN (SELECT unnest($6)) ORDER BY due_at OFFSET skip LIMIT count")
        ));
        let query = query
            .column(&oldest, |it| it.0.to_owned())
            .column(&oldest, |it| self.bookmarks.line(it.0));
        let query = query.column(&oldest, |it| it.1).column(&oldest, |it| it.2);
        let mut small = HashMap::new();
        let with_contents = |row: &Row| {
            let job = job(row)?;
            if let Some(payload) = row.try_get(13)? {
                small.insert(job.handle, contents(payload, row.try_get(7)?));
            }
            Ok(job)
        };
        let mut found = self
            .each(oldest.len(), query.column(&running, String::clone), with_contents)?
            .into_iter();
        self.contents = small;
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
                let query = self.sql(jobs!("rank = 0 AND key = $2 AND due_at BETWEEN $3 AND $4 AND id NOT IN (SELECT unnest($6)) ORDER BY due_at DESC LIMIT $5"));
                let query = query
                    .with(key.to_owned())
                    .with(self.bookmarks.line(key))
                    .with(by)
                    .with(count as i64)
                    .column(&running, String::clone);
                self.all(query, job)
            }
        };
        slices.iter().map(line).collect()
    }

    fn count(&mut self, keys: &[&str], which: Counted) -> Result<Vec<u32>, Failed> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let (last_rank, by, most, running) = match which {
            Counted::Running => return Ok(self.leases()?.count(keys, |_| true)),
            Counted::Due { by, most } => {
                (0, by, most, self.leases()?.ids(|lease| keys.contains(&&*lease.key)))
            }
            Counted::Live => (1, Micros::MAX, 1, Vec::new()),
        };
        let query = self.sql(for_each!(
            "$2" as "sought",
            "SELECT count(*) FROM generate_series(0, $3) AS ranks (wanted), LATERAL (
                 SELECT FROM backoff.jobs WHERE queue = $1 AND rank = wanted AND key = sought AND due_at <= $4
                 AND id NOT IN (SELECT unnest($6)) ORDER BY due_at LIMIT $5) AS first"
        ));
        let query = query
            .column(keys, |&key| key.to_owned())
            .with::<i64>(last_rank)
            .with(by)
            .with(i64::from(most))
            .column(running, |id| id);
        Ok(self.each(keys.len(), query, |row| Ok(row.try_get::<_, i64>(0)? as u32))?.concat())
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
        if let Some(mut all) =
            jobs.iter().map(|job| self.contents.remove(&job.handle)).collect::<Option<Vec<_>>>()
        {
            let mut total = 0;
            all.retain(|contents| {
                let fits = total < bytes;
                total += contents.payload.len();
                fits
            });
            return Ok(all);
        }
        let query = Statement::new(
            "SELECT payload, state FROM (
                 SELECT payload, state, sum(octet_length(payload)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(payload) AS bytes
                 FROM unnest($1) AS handle, LATERAL (SELECT payload, state FROM backoff.jobs WHERE ctid = handle LIMIT 1) AS found
             ) AS sized WHERE bytes < $2",
        );
        self.all(query.column(jobs, |job| Handle(job.handle)).with(bytes as i64), |row| {
            Ok(contents(row.try_get(0)?, row.try_get(1)?))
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
        let rows = self.all(query, key)?;
        if let Keys::TurnBy(_) = which {
            self.first_turn = rows.first().and_then(|row| row.turn_at);
        }
        Ok(rows)
    }

    fn next_event(&mut self) -> Result<Option<Micros>, Failed> {
        let lease_end = self.leases()?.iter().map(|(_, lease)| lease.until).min();
        if self.first_turn.is_none() {
            let first = self.sql("SELECT turn_at FROM backoff.keys WHERE queue = $1 AND turn_at >= $2 ORDER BY turn_at LIMIT 1");
            let first = self.connection.query(first.with(self.bookmarks.turns))?;
            self.first_turn = first.first().map(|row| row.try_get(0)).transpose()?;
        }
        let turn = self.first_turn.unwrap_or(NEVER);
        self.bookmarks.turns = turn.min(self.now);
        if self.asks_if_empty && lease_end.is_none() {
            let any = self.sql("SELECT FROM backoff.jobs WHERE queue = $1 AND rank = 0 AND due_at IS NOT NULL ORDER BY key LIMIT 1");
            if self.connection.query(any)?.is_empty() {
                return Ok(None);
            }
        }
        Ok(Some(turn.min(lease_end.unwrap_or(NEVER))))
    }

    fn write(&mut self, writes: Vec<Write<'_>>) -> Result<(), Failed> {
        writes::send(self, writes)
    }
}

/// An id to look for. PostgreSQL takes no text with a NUL, and no job has one.
pub(super) fn sought(id: &str) -> Option<String> {
    (!id.contains('\0')).then(|| id.to_owned())
}

fn job(row: &Row) -> Result<JobRow, Failed> {
    let number = |column| row.try_get::<_, Option<i64>>(column);
    let text = |column| row.try_get::<_, Option<&str>>(column).map(|text| text.map(Arc::from));
    let stage = match (number(3)?, number(4)?) {
        (Some(due), _) => Stage::Waiting { due },
        (_, Some(until)) => Stage::Done { until },
        _ => Stage::Dead { at: number(12)?.unwrap_or(0) },
    };
    let (place, rank) = (number(10)?.unwrap_or(0), Rank::from_stored(row.try_get(11)?));
    Ok(JobRow {
        handle: row.try_get::<_, Handle>(0)?.0,
        id: text(1)?.unwrap_or_default(),
        key: text(2)?.unwrap_or_default(),
        stage,
        token: number(5)?,
        losses: number(6)?.unwrap_or(0).clamp(0, 1000) as u32,
        has_failed: row.try_get::<_, Option<&str>>(7)?.is_some(),
        pushed_at: number(8)?,
        order: text(9)?.map(|value| Order { value, place, rank }),
    })
}

fn contents(payload: Vec<u8>, state: Option<String>) -> Contents {
    Contents { payload, state: state.map(Into::into) }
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
