//! Counting queues, jobs and keys. A job whose lease has ended is waiting, and due.

use std::sync::Arc;

use rusqlite::params;

use super::database::Step;
use super::failure::Failed;
use super::tables::{QueueTables, get, time_in};
use crate::limits::BATCH;
use crate::store::engine::{JobRow, Stage, Tables};
use crate::store::{SLACK, duration};
use crate::{KeyStats, Stats};

pub(super) fn queues(step: &Step<'_>) -> Result<Vec<String>, Failed> {
    step.sql("SELECT name FROM queues ORDER BY name")?
        .query_and_then([], |row| Ok(row.get(0)?))?
        .collect()
}

pub(super) fn stats(step: &Step<'_>, queue: &str) -> Result<Stats, Failed> {
    let mut query = step.sql(
        "SELECT * FROM
            (SELECT count(*), count(*) FILTER (WHERE due_at <= ?2), count(*) FILTER (WHERE rank = 1), min(due_at)
             FROM jobs INDEXED BY jobs_lines WHERE queue = ?1 AND due_at IS NOT NULL),
            (SELECT count(*) FILTER (WHERE lease_end <= ?2), count(*) FILTER (WHERE lease_end > ?2), min(lease_end)
             FROM jobs WHERE queue = ?1 AND lease_end IS NOT NULL),
            (SELECT count(*) FROM jobs WHERE queue = ?1 AND position IS NOT NULL),
            (SELECT count(*) FROM jobs WHERE queue = ?1 AND done_until > ?2),
            (SELECT count(paused_at), count(gap), count(*) FILTER (WHERE spacing > 0)
             FROM keys INDEXED BY keys_reviews WHERE queue = ?1 AND review_at IS NOT NULL),
            (SELECT count(*), count(paused_at) FROM queues WHERE name = ?1)",
    )?;
    Ok(query.query_row(params![queue, step.now + SLACK], |row| {
        let count = |column| get(row, column).map_or(0, i64::unsigned_abs);
        let (lapsed, oldest) =
            (count(4), [3, 6].into_iter().filter_map(|column| time_in(row, column)).min());
        let due = count(1) + lapsed;
        Ok(Stats {
            waiting: count(0) + lapsed,
            due,
            held_up: count(2),
            oldest_due: oldest.filter(|_| due > 0).map(|at| duration(step.now - at.max(0))),
            running: count(5),
            dead: count(7),
            done: count(8),
            paused_keys: count(9),
            open_breakers: count(10),
            slowed_keys: count(11),
            exists: count(12) > 0,
            is_paused: count(13) > 0,
        })
    })?)
}

pub(super) fn notable_keys(
    step: &Step<'_>,
    queue: &str,
    limit: usize,
) -> Result<Vec<String>, Failed> {
    let mut query = step.sql(
        "WITH held AS NOT MATERIALIZED (
             SELECT * FROM keys INDEXED BY keys_reviews WHERE queue = ?1 AND review_at IS NOT NULL)
         SELECT * FROM (SELECT key FROM jobs INDEXED BY jobs_lines WHERE queue = ?1 AND key > '' AND due_at IS NOT NULL
                        GROUP BY key ORDER BY count(*) DESC LIMIT ?2)
         UNION ALL SELECT * FROM (SELECT key FROM jobs INDEXED BY jobs_lines
                                  WHERE queue = ?1 AND key > '' AND due_at IS NOT NULL AND rank = 1
                                  GROUP BY key ORDER BY min(due_at) LIMIT ?2)
         UNION ALL SELECT * FROM (SELECT DISTINCT key FROM jobs INDEXED BY jobs_slots
                                  WHERE queue = ?1 AND lease_end IS NOT NULL AND key > '' LIMIT ?3)
         UNION ALL SELECT * FROM (SELECT key FROM held WHERE paused_at IS NOT NULL LIMIT ?3)
         UNION ALL SELECT * FROM (SELECT key FROM held WHERE gap IS NOT NULL LIMIT ?3)
         UNION ALL SELECT * FROM (SELECT key FROM held WHERE spacing > 0 LIMIT ?3)",
    )?;
    query
        .query_and_then(params![queue, limit as i64, BATCH as i64 + 1], |row| Ok(row.get(0)?))?
        .collect()
}

pub(super) fn lines(
    step: &Step<'_>,
    queue: &str,
    after: &str,
) -> Result<Vec<(String, u64)>, Failed> {
    let mut query = step.sql(
        "SELECT key, count(*) FROM jobs INDEXED BY jobs_lines WHERE queue = ?1 AND key > ?2 AND due_at IS NOT NULL
         GROUP BY key ORDER BY key LIMIT ?3",
    )?;
    query
        .query_and_then(params![queue, after, BATCH as i64], |row| {
            Ok((row.get(0)?, row.get::<_, i64>(1)?.unsigned_abs()))
        })?
        .collect()
}

pub(super) fn key_stats(step: &Step<'_>, queue: &str, key: &str) -> Result<KeyStats, Failed> {
    let mut query = step.sql(
        "SELECT * FROM
            (SELECT count(*), count(*) FILTER (WHERE due_at <= ?3), count(*) FILTER (WHERE rank = 1)
             FROM jobs INDEXED BY jobs_lines WHERE queue = ?1 AND key = ?2 AND due_at IS NOT NULL),
            (SELECT count(*) FROM jobs INDEXED BY jobs_leases WHERE queue = ?1 AND lease_end <= ?3 AND key = ?2)",
    )?;
    let (waiting, due, held_up, lapsed): (i64, i64, i64, i64) =
        query.query_row(params![queue, key, step.now + SLACK], |row| row.try_into())?;
    let leased: i64 =
        step.sql(super::tables::count_running(key))?.query_row([queue, key], |row| row.get(0))?;
    let counts = [waiting + lapsed, due + lapsed, leased - lapsed, held_up].map(i64::unsigned_abs);

    let mut tables = QueueTables { step, queue, may_write: false };
    let row = tables.keys(&[&Arc::from(key)])?.pop().unwrap_or_default();
    let probe_until = match tables.jobs(row.memory.probe.as_deref().as_slice())?.pop().flatten() {
        Some(JobRow { stage: Stage::Running { until }, .. }) => Some(until),
        _ => None,
    };
    Ok(row.stats(counts, probe_until))
}
