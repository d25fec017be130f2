//! Counting queues, jobs and keys. A job whose lease has ended is waiting, and due.

use std::sync::Arc;
use std::time::Duration;

use super::failure::Failed;
use super::statement::Statement;
use super::transaction::Transaction;
use crate::limits::BATCH;
use crate::store::engine::{JobRow, Stage, Tables};
use crate::store::{Micros, SLACK, duration};
use crate::{KeyStats, Stats};

/// A count reads every job that it counts.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn queues(transaction: &mut Transaction<'_>) -> Result<Vec<String>, Failed> {
    let names = "SELECT name FROM backoff.queues UNION SELECT queue FROM backoff.inbox ORDER BY 1";
    transaction
        .connection
        .query_within(PATIENCE, Statement::new(names))?
        .iter()
        .map(|row| Ok(row.try_get(0)?))
        .collect()
}

pub(super) fn stats(transaction: &mut Transaction<'_>) -> Result<Stats, Failed> {
    let query = transaction.sql(
        "SELECT * FROM
            (SELECT count(*), count(*) FILTER (WHERE due_at <= $2), count(*) FILTER (WHERE rank = 1), min(due_at)
             FROM backoff.jobs WHERE queue = $1 AND due_at IS NOT NULL) AS waiting,
            (SELECT count(*) FILTER (WHERE lease_end <= $2), count(*) FILTER (WHERE lease_end > $2), min(lease_end)
             FROM backoff.jobs WHERE queue = $1 AND noted_at IS NOT NULL) AS leased,
            (SELECT count(*) FROM backoff.jobs WHERE queue = $1 AND position IS NOT NULL) AS dead,
            (SELECT count(*) FROM backoff.jobs WHERE queue = $1 AND done_until > $2) AS done,
            (SELECT count(paused_at), count(gap), count(*) FILTER (WHERE spacing > 0)
             FROM backoff.keys WHERE queue = $1 AND review_at IS NOT NULL) AS keys",
    );
    let rows =
        transaction.connection.query_within(PATIENCE, query.with(transaction.now + SLACK))?;
    let number = |column| rows.first()?.try_get::<_, i64>(column).ok();
    let count = |column| number(column).map_or(0, i64::unsigned_abs);
    let (lapsed, oldest) = (count(4), [3, 6].into_iter().filter_map(number).min());
    let due = count(1) + lapsed;
    Ok(Stats {
        waiting: count(0) + lapsed,
        due,
        held_up: count(2),
        oldest_due: oldest.filter(|_| due > 0).map(|at| duration(transaction.now - at.max(0))),
        running: count(5),
        dead: count(7),
        done: count(8),
        paused_keys: count(9),
        open_breakers: count(10),
        slowed_keys: count(11),
        exists: transaction.exists,
        is_paused: transaction.pause.since.is_some(),
    })
}

pub(super) fn notable_keys(
    transaction: &mut Transaction<'_>,
    limit: usize,
) -> Result<Vec<String>, Failed> {
    let query = transaction.sql(
        "WITH held AS (SELECT * FROM backoff.keys WHERE queue = $1 AND review_at IS NOT NULL)
         (SELECT key FROM backoff.jobs WHERE queue = $1 AND due_at IS NOT NULL GROUP BY key ORDER BY count(*) DESC LIMIT $2 + 1)
         UNION ALL (SELECT DISTINCT key FROM backoff.jobs WHERE queue = $1 AND noted_at IS NOT NULL AND lease_end IS NOT NULL LIMIT $3)
         UNION ALL (SELECT key FROM held WHERE paused_at IS NOT NULL LIMIT $3)
         UNION ALL (SELECT key FROM held WHERE gap IS NOT NULL LIMIT $3)
         UNION ALL (SELECT key FROM held WHERE spacing > 0 LIMIT $3)",
    );
    let rows = transaction
        .connection
        .query_within(PATIENCE, query.with(limit as i64).with(BATCH as i64 + 1))?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

pub(super) fn key_stats(
    mut transaction: &mut Transaction<'_>,
    keys: &[String],
) -> Result<Vec<KeyStats>, Failed> {
    let query = transaction.sql(
        "WITH leased AS MATERIALIZED (
             SELECT key, count(*) FILTER (WHERE lease_end <= $3) AS lapsed, count(*) FILTER (WHERE lease_end > $3) AS running
             FROM backoff.jobs WHERE queue = $1 AND noted_at IS NOT NULL AND lease_end IS NOT NULL GROUP BY key)
         SELECT waiting + coalesce(lapsed, 0), due + coalesce(lapsed, 0), coalesce(running, 0)
         FROM unnest($2) WITH ORDINALITY AS asked (sought, n) LEFT JOIN leased ON key = sought, LATERAL (
             SELECT count(*) AS waiting, count(*) FILTER (WHERE due_at <= $3) AS due
             FROM backoff.jobs WHERE queue = $1 AND rank IN (0, 1) AND key = sought AND due_at IS NOT NULL) AS line
         ORDER BY n",
    );
    let counts = transaction
        .connection
        .query_within(PATIENCE, query.column(keys, String::clone).with(transaction.now + SLACK))?;
    let names = Vec::from_iter(keys.iter().map(|key| Arc::from(&**key)));
    let rows = transaction.keys(&Vec::from_iter(&names))?;
    let mut probes = transaction
        .jobs(&Vec::from_iter(rows.iter().filter_map(|row| row.memory.probe.as_deref())))?
        .into_iter();

    let mut all = Vec::new();
    for (row, counts) in rows.iter().zip(counts) {
        let probe_until: Option<Micros> =
            match row.memory.probe.as_ref().and_then(|_| probes.next()?) {
                Some(JobRow { stage: Stage::Running { until }, .. }) => Some(until),
                _ => None,
            };
        all.push(row.stats(
            [counts.try_get(0)?, counts.try_get(1)?, counts.try_get(2)?].map(i64::unsigned_abs),
            probe_until,
        ));
    }
    Ok(all)
}
