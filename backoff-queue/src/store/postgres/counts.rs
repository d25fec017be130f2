//! Counting queues, jobs and keys. A job whose lease has ended is waiting, and due.
//!
//! Jobs are counted in the index of lines alone. That has the running ones too, as due, so those are taken off afterwards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::failure::Failed;
use super::statement::Statement;
use super::transaction::Transaction;
use crate::limits::BATCH;
use crate::store::engine::Tables;
use crate::store::{SLACK, duration};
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
            (SELECT count(*), count(*) FILTER (WHERE due_at <= $2), count(*) FILTER (WHERE rank = 1), least(
                 min(due_at) FILTER (WHERE rank = 1),
                 (SELECT due_at FROM backoff.jobs
                  WHERE queue = $1 AND rank = 0 AND key = '' AND due_at IS NOT NULL AND id <> ALL ($3) ORDER BY 1 LIMIT 1),
                 (SELECT due_at + 0 FROM backoff.jobs
                  WHERE queue = $1 AND key > '' AND due_at + 0 IS NOT NULL AND id <> ALL ($3) ORDER BY 1 LIMIT 1))
             FROM backoff.jobs WHERE queue = $1 AND due_at IS NOT NULL) AS lines,
            (SELECT count(*) FROM backoff.jobs WHERE queue = $1 AND position IS NOT NULL) AS dead,
            (SELECT count(*) FROM backoff.jobs WHERE queue = $1 AND done_until > $2) AS done,
            (SELECT count(paused_at), count(gap), count(*) FILTER (WHERE spacing > 0)
             FROM backoff.keys WHERE queue = $1 AND review_at IS NOT NULL) AS keys",
    );
    let horizon = transaction.now + SLACK;
    let leases = transaction.leases()?;
    let (lapsed, running): (Vec<_>, Vec<_>) =
        leases.iter().map(|(_, lease)| lease.until).partition(|&until| until <= horizon);
    let query = query.with(horizon).column(leases.ids(|_| true), |id| id);
    let rows = transaction.connection.query_within(PATIENCE, query)?;
    let number = |column| rows.first()?.try_get::<_, i64>(column).ok();
    let count = |column| number(column).map_or(0, i64::unsigned_abs);
    let oldest = lapsed.iter().copied().chain(number(3)).min().filter(|&at| at <= horizon);
    let running = running.len() as u64;
    Ok(Stats {
        waiting: count(0).saturating_sub(running),
        due: count(1).saturating_sub(running),
        held_up: count(2),
        oldest_due: oldest.map(|at| duration(transaction.now - at.max(0))),
        running,
        dead: count(4),
        done: count(5),
        paused_keys: count(6),
        open_breakers: count(7),
        slowed_keys: count(8),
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
         (SELECT key FROM backoff.jobs WHERE queue = $1 AND due_at IS NOT NULL
          GROUP BY key ORDER BY count(*) DESC LIMIT $2 + 1)
         UNION ALL (SELECT key FROM backoff.jobs WHERE queue = $1 AND rank = 1 AND due_at IS NOT NULL
                    GROUP BY key ORDER BY min(due_at) LIMIT $2 + 1)
         UNION ALL (SELECT key FROM held WHERE paused_at IS NOT NULL LIMIT $3)
         UNION ALL (SELECT key FROM held WHERE gap IS NOT NULL LIMIT $3)
         UNION ALL (SELECT key FROM held WHERE spacing > 0 LIMIT $3)",
    );
    let leases = transaction.leases()?;
    let busy = BTreeSet::from_iter(leases.iter().map(|(_, lease)| lease.key.to_string()));
    // Each key with a running job may be counted too high, and take another's place.
    let query = query.with((limit + busy.len()) as i64).with(BATCH as i64 + 1);
    let rows = transaction.connection.query_within(PATIENCE, query)?;
    rows.iter()
        .map(|row| Ok(row.try_get(0)?))
        .chain(busy.into_iter().take(BATCH + 1).map(Ok))
        .collect()
}

pub(super) fn lines(
    transaction: &mut Transaction<'_>,
    after: &str,
) -> Result<Vec<(String, u64)>, Failed> {
    let query = transaction.sql(
        "SELECT key, sum(jobs)::bigint FROM (VALUES (0), (1)) AS ranks (sought), LATERAL (
             SELECT key, count(*) AS jobs FROM backoff.jobs WHERE queue = $1 AND rank = sought AND key > $2 AND due_at IS NOT NULL
             GROUP BY key ORDER BY key LIMIT $3) AS line
         GROUP BY key ORDER BY key LIMIT $3",
    );
    let query = query.with(after.to_owned()).with(BATCH as i64);
    let rows = transaction.connection.query_within(PATIENCE, query)?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<_, i64>(1)?.unsigned_abs()))).collect()
}

pub(super) fn key_stats(
    mut transaction: &mut Transaction<'_>,
    keys: &[String],
) -> Result<Vec<KeyStats>, Failed> {
    let query = transaction.sql(
        "SELECT waiting, due, held_up FROM unnest($2) WITH ORDINALITY AS asked (sought, n), LATERAL (
             SELECT count(*) AS waiting, count(*) FILTER (WHERE due_at <= $3) AS due, count(*) FILTER (WHERE rank = 1) AS held_up
             FROM backoff.jobs WHERE queue = $1 AND rank IN (0, 1) AND key = sought AND due_at IS NOT NULL) AS line
         ORDER BY n",
    );
    let (horizon, texts) =
        (transaction.now + SLACK, Vec::from_iter(keys.iter().map(String::as_str)));
    let leases = transaction.leases()?;
    let running = leases.count(&texts, |lease| lease.until > horizon);
    let query = query.column(keys, String::clone).with(horizon);
    let counts = transaction.connection.query_within(PATIENCE, query)?;
    let names = Vec::from_iter(keys.iter().map(|key| Arc::from(&**key)));
    let rows = transaction.keys(&Vec::from_iter(&names))?;
    let leases = transaction.leases()?;

    let mut all = Vec::new();
    for ((row, counts), running) in rows.iter().zip(counts).zip(running) {
        let running = u64::from(running);
        let waiting = |column| {
            counts.try_get(column).map(|count: i64| count.unsigned_abs().saturating_sub(running))
        };
        let probe_until = row.memory.probe.as_ref().and_then(|id| Some(leases.get(id)?.until));
        let held_up = counts.try_get::<_, i64>(2)?.unsigned_abs();
        all.push(row.stats([waiting(0)?, waiting(1)?, running, held_up], probe_until));
    }
    Ok(all)
}
