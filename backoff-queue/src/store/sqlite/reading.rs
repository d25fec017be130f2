//! Finding and reading jobs.

use rusqlite::{OptionalExtension, Row, params};

use super::database::Step;
use super::failure::Failed;
use super::tables::{bytes_in, get, time_in};
use crate::limits::BATCH_BYTES;
use crate::store::{Detail, Place, Read, SLACK, Search, StoredJob};
use crate::{JobState, Reason};

/// The places after the time `?3` and the row `?4` in an index of the queue `?1`; `?2` of them at most.
macro_rules! after {
    ($column:literal in $index:literal $(, $condition:literal)?) => {
        concat!(
            "SELECT ", $column, ", rowid, id FROM jobs INDEXED BY ", $index, " WHERE queue = ?1 AND ", $column,
            " IS NOT NULL AND (", $column, ", rowid) > (?3, ?4)", $(" AND ", $condition,)? " ORDER BY ", $column, ", rowid LIMIT ?2",
        )
    };
}

pub(super) fn places(step: &Step<'_>, queue: &str, search: &Search) -> Result<Vec<Place>, Failed> {
    let (Search { state, key, after, size }, mut places) = (search, Vec::new());
    let of_key = [
        after!("due_at" in "jobs_lines", "key = ?6 AND rank = 0"),
        after!("due_at" in "jobs_lines", "key = ?6 AND rank = 1"),
        // Their leases may have ended.
        after!("lease_end" in "jobs_leases"),
    ];
    let queries = match (state, key) {
        (JobState::Waiting, Some(_)) => of_key.to_vec(),
        (JobState::Waiting, None) => {
            [&of_key[..], &[after!("due_at" in "jobs_keyed", "key > ''")]].concat()
        }
        (JobState::Running, _) => vec![
            "SELECT 0, 0, CAST(id AS BLOB) AS bytes FROM jobs INDEXED BY jobs_leases
             WHERE queue = ?1 AND lease_end IS NOT NULL AND bytes > ?5 ORDER BY bytes LIMIT ?2",
        ],
        (JobState::Dead, _) => vec![after!("position" in "jobs_dead")],
        (JobState::Done, _) => vec![after!("done_until" in "jobs_done")],
    };
    let asked =
        params![queue, *size as i64, after.at, after.row, after.id, key.as_deref().unwrap_or("")];
    for sql in queries {
        let mut query = step.sql(sql)?;
        // A time that is damaged into text sorts after every number.
        let place = |row: &Row<'_>| {
            Ok(Place {
                at: get(row, 0).unwrap_or(f64::INFINITY),
                row: row.get(1)?,
                id: bytes_in(row, 2).unwrap_or_default(),
            })
        };
        let asked = &asked[..query.parameter_count()];
        query
            .query_map(asked, place)?
            .try_for_each(|place| place.map(|place| places.push(place)))?;
    }
    Ok(places)
}

pub(super) fn jobs(
    step: &Step<'_>,
    queue: &str,
    ids: &[String],
    detail: Detail,
) -> Result<Read, Failed> {
    let mut query = step.sql(
        "SELECT CASE
                    WHEN lease_end > ?3 THEN 'running'
                    WHEN ifnull(due_at, lease_end) IS NOT NULL THEN 'waiting'
                    WHEN position IS NOT NULL THEN 'dead'
                    ELSE 'done'
                END,
                coalesce(due_at, lease_end, ended_at), iif(?4, payload, NULL), key, state, failures, attempts,
                pushed_at, reason, error, position, ordered_by,
                iif(rank = 1 AND due_at IS NOT NULL, (
                    SELECT id FROM jobs INDEXED BY jobs_sequences
                    WHERE queue = ?1 AND ordered_by = job.ordered_by AND rank < 2 ORDER BY place), NULL)
         FROM jobs AS job WHERE queue = ?1 AND id = ?2 AND ifnull(done_until > ?3, TRUE)",
    )?;
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    for id in ids {
        let asked = params![queue, id, step.now + SLACK, detail == Detail::Whole];
        let job = query.query_row(asked, stored_job).optional()?;
        bytes += job.as_ref().map_or(0, |job| job.payload.len());
        jobs.push(job);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(Read { jobs, now: step.now })
}

fn stored_job(row: &Row<'_>) -> rusqlite::Result<StoredJob> {
    let state = row.get::<_, String>(0)?.parse().unwrap_or(JobState::Waiting);
    let reason = get(row, 8).and_then(|reason: String| Reason::of_dead_letter(&reason));
    Ok(StoredJob {
        state,
        at: time_in(row, 1),
        payload: bytes_in(row, 2).unwrap_or_default(),
        key: get(row, 3).filter(|key: &String| !key.is_empty()),
        retry_state: bytes_in(row, 4),
        failures: bytes_in(row, 5),
        attempts: get(row, 6),
        pushed_at: get(row, 7),
        verdict: reason.zip(get(row, 9)),
        position: get(row, 10),
        ordered_by: get(row, 11),
        held_up_by: get(row, 12),
    })
}
