//! Finding and reading jobs.

use tokio_postgres::Row;

use super::failure::Failed;
use super::leases::Lease;
use super::tables::sought;
use super::transaction::Transaction;
use crate::limits::BATCH_BYTES;
use crate::store::{Detail, Micros, Place, Read, SLACK, Search, StoredJob};
use crate::{JobState, Reason};

/// The places after the time `$3` and the id `$4` in the queue `$1`; `$2` of them at most.
macro_rules! after {
    ($time:literal, $condition:literal) => {
        concat!(
            "(SELECT ",
            $time,
            ", id FROM backoff.jobs WHERE queue = $1 AND ",
            $condition,
            " AND ",
            $time,
            " >= $3 AND (",
            $time,
            " > $3 OR convert_to(id, 'UTF8') > $4) ORDER BY 1, 2 LIMIT $2)",
        )
    };
}

/// The waiting jobs of the key `$5`, but for the leased ones, `$6`.
macro_rules! of_key {
    () => {
        concat!(
            after!("due_at", "rank = 0 AND key = $5 AND id <> ALL ($6)"),
            " UNION ALL ",
            after!("due_at", "rank = 1 AND key = $5"),
        )
    };
}

pub(super) fn places(
    transaction: &mut Transaction<'_>,
    search: &Search,
) -> Result<Vec<Place>, Failed> {
    let Search { state, key, after, size } = search;
    let place = |at: Micros, id: &str| Place { at: at as f64, row: 0, id: id.into() };
    let query = transaction.sql(match (state, key) {
        (JobState::Waiting, Some(_)) => of_key!(),
        (JobState::Waiting, None) => {
            concat!(of_key!(), " UNION ALL ", after!("due_at + 0", "key > '' AND id <> ALL ($6)"))
        }
        (JobState::Running, _) => {
            return Ok(transaction.leases()?.iter().map(|(id, _)| place(0, id)).collect());
        }
        (JobState::Dead, _) => after!("position", "TRUE"),
        (JobState::Done, _) => after!("done_until", "TRUE"),
    });
    let (mut places, mut leased) = (Vec::new(), Vec::new());
    if *state == JobState::Waiting {
        let horizon = transaction.now + SLACK;
        let leases = transaction.leases()?;
        let lapsed = leases.iter().filter(|(_, lease)| lease.until <= horizon);
        places.extend(lapsed.map(|(id, lease)| place(lease.until, id)));
        leased = leases.ids(|lease| lease.due as f64 >= after.at);
    }
    // A time between two whole ones is before every id of the later.
    let id = if after.at.ceil() == after.at { after.id.clone() } else { Vec::new() };
    let query = query
        .with(*size as i64)
        .with(after.at.ceil() as i64)
        .with(id)
        .with(key.clone().unwrap_or_default())
        .column(leased, |id| id);
    for row in transaction.connection.query(query)? {
        places.push(place(row.try_get(0)?, row.try_get(1)?));
    }
    Ok(places)
}

pub(super) fn jobs(
    transaction: &mut Transaction<'_>,
    ids: &[String],
    detail: Detail,
) -> Result<Read, Failed> {
    let query = transaction.sql(
        "SELECT CASE
                    WHEN due_at IS NOT NULL THEN 'waiting'
                    WHEN position IS NOT NULL THEN 'dead'
                    WHEN done_until > $3 THEN 'done'
                END,
                coalesce(due_at, ended_at), CASE WHEN $4 > 0 THEN payload END, nullif(key, ''), state,
                array_to_string(CASE WHEN $4 > 0 THEN failures ELSE failures[cardinality(failures):] END, chr(10)),
                attempts, pushed_at, reason, error, position, ordered_by,
                CASE WHEN rank = 1 AND due_at IS NOT NULL THEN (
                    SELECT id FROM backoff.jobs
                    WHERE queue = $1 AND ordered_by = job.ordered_by AND rank < 2 ORDER BY place LIMIT 1) END
         FROM (
             SELECT *, sum(octet_length(payload)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes
             FROM unnest($2) AS sought LEFT JOIN LATERAL (SELECT * FROM backoff.jobs WHERE queue = $1 AND id = sought LIMIT 1) AS found ON TRUE
         ) AS job WHERE $4 = 0 OR coalesce(bytes, 0) < $4",
    );
    let bytes = if detail == Detail::Whole { BATCH_BYTES as i64 } else { 0 };
    let (now, query) = (transaction.now, query.column(ids, |id| sought(id)));
    let rows = transaction.connection.query(query.with(now + SLACK).with(bytes))?;
    let mut jobs = rows.iter().map(stored_job).collect::<Result<Vec<_>, _>>()?;
    for (id, job) in ids.iter().zip(&mut jobs) {
        if let Some(job) = job.as_mut().filter(|job| job.state == JobState::Waiting)
            && let Some(&Lease { until, .. }) = transaction.leases()?.get(id)
        {
            job.at = Some(until);
            if until > now + SLACK {
                job.state = JobState::Running;
            }
        }
    }
    Ok(Read { jobs, now })
}

fn stored_job(row: &Row) -> Result<Option<StoredJob>, Failed> {
    let (text, number) = (
        |column| row.try_get::<_, Option<&str>>(column),
        |column| row.try_get::<_, Option<i64>>(column),
    );
    let Some(state) = text(0)?.and_then(|state| state.parse().ok()) else { return Ok(None) };
    let error =
        row.try_get::<_, Option<&[u8]>>(9)?.map(|error| String::from_utf8_lossy(error).into());
    Ok(Some(StoredJob {
        state,
        at: number(1)?,
        payload: row.try_get::<_, Option<_>>(2)?.unwrap_or_default(),
        key: row.try_get(3)?,
        retry_state: text(4)?.map(Into::into),
        failures: text(5)?.map(Into::into),
        attempts: number(6)?.and_then(|attempts| attempts.try_into().ok()),
        pushed_at: number(7)?,
        verdict: text(8)?.and_then(Reason::of_dead_letter).zip(error),
        position: number(10)?.map(|position| position as f64),
        ordered_by: row.try_get(11)?,
        held_up_by: row.try_get(12)?,
    }))
}
