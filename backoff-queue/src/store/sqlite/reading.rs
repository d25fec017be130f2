//! Finding and reading jobs and dead letters.

use rusqlite::{CachedStatement, OptionalExtension, Row, params};

use super::database::{Failed, Step};
use super::keys::{self, Line, UNKEYED};
use crate::limits::BATCH_BYTES;
use crate::store::{Detail, Found, Letters, Place, Search, StoredJob};
use crate::{DeadLetter, JobState, Reason};

pub(super) fn places(step: &Step<'_>, queue: &str, search: &Search) -> Result<Found, Failed> {
    let (Search { state, key, after, size }, mut places) = (search, Vec::new());
    let mut read = |mut query: CachedStatement<'_>, line: Line| -> Result<(), Failed> {
        let asked = params![queue, *size as i64, after.at, after.row, after.id, line];
        let place =
            |row: &Row<'_>| Ok(Place { at: row.get(0)?, row: row.get(1)?, id: row.get(2)? });
        let asked = &asked[..query.parameter_count()];
        query
            .query_map(asked, place)?
            .try_for_each(|place| place.map(|place| places.push(place)))?;
        Ok(())
    };
    match (state, key) {
        (JobState::Waiting, _) if step.is_format_1 => {
            read(select!(step, "places/in_line"), UNKEYED)?
        }
        (JobState::Waiting, Some(key)) => {
            if let Some(line) = keys::line_of(step, queue, key)? {
                read(sql!(step, "places/in_line"), line)?;
            }
        }
        (JobState::Waiting, None) => {
            read(sql!(step, "places/in_line"), UNKEYED)?;
            read(sql!(step, "places/keyed"), UNKEYED)?;
            // Their leases may have ended.
            read(sql!(step, "places/keyed_and_claimed"), UNKEYED)?;
        }
        (JobState::Running, _) => read(sql!(step, "places/running"), UNKEYED)?,
        (JobState::Dead, _) => read(sql!(step, "places/dead"), UNKEYED)?,
        (JobState::Done, _) => read(select!(step, "places/done"), UNKEYED)?,
    }
    Ok(Found { places, now_ms: step.now.unsigned_abs(), is_format_1: step.is_format_1 })
}

pub(super) fn jobs(
    step: &Step<'_>,
    queue: &str,
    ids: &[String],
    detail: Detail,
) -> Result<Vec<Option<StoredJob>>, Failed> {
    let (mut job, with_payload) = (select!(step, "job"), detail == Detail::Whole);
    let read = |id| {
        Ok(job.query_row(params![queue, id, step.now, with_payload], stored_job).optional()?)
    };
    ids.iter().map(read).collect()
}

pub(super) fn dead_letters(
    step: &Step<'_>,
    queue: &str,
    which: &Letters,
) -> Result<Vec<DeadLetter>, Failed> {
    match which {
        Letters::Page { after, limit } => {
            let page = params![queue, i64::try_from(*after).unwrap_or(i64::MAX), *limit as i64];
            let (mut letters, mut bytes) = (Vec::new(), 0);
            for letter in select!(step, "dead_page").query_and_then(page, dead_letter)? {
                let letter = letter?;
                bytes += letter.payload.len();
                letters.push(letter);
                if bytes >= BATCH_BYTES {
                    break;
                }
            }
            Ok(letters)
        }
        Letters::One(id) => {
            select!(step, "dead_one").query_and_then([queue, id], dead_letter)?.collect()
        }
    }
}

fn stored_job(row: &Row<'_>) -> rusqlite::Result<StoredJob> {
    Ok(StoredJob {
        state: row.get::<_, String>(0)?.parse().unwrap_or(JobState::Waiting),
        at_ms: number_in(row, 1),
        payload: row.get::<_, Option<_>>(2)?.unwrap_or_default(),
        key: key_in(row, 3),
        retry_state: row.get(4)?,
        failures: row.get(5)?,
        attempts: row.get(6).ok(),
        pushed_at_ms: number_in(row, 7),
        verdict: reason_in(row, 8).zip(row.get(9).ok()),
    })
}

fn dead_letter(row: &Row<'_>) -> Result<DeadLetter, Failed> {
    let id: String = row.get(0)?;
    let position = number_in(row, 6).ok_or_else(|| Failed(DeadLetter::damaged(&id)))?;
    let mut letter = DeadLetter::bare(id, key_in(row, 7), row.get(1)?, position);
    let story =
        || Some((number_in(row, 5)?, row.get(2).ok()?, reason_in(row, 3)?, row.get(4).ok()?));
    if let Some(story) = story() {
        (letter.died_at_ms, letter.attempts, letter.reason, letter.error) = story;
    }
    Ok(letter)
}

fn key_in(row: &Row<'_>, column: usize) -> Option<String> {
    row.get(column).ok().filter(|key: &String| !key.is_empty())
}

fn number_in(row: &Row<'_>, column: usize) -> Option<u64> {
    row.get::<_, Option<i64>>(column).ok()??.try_into().ok()
}

fn reason_in(row: &Row<'_>, column: usize) -> Option<Reason> {
    Reason::of_dead_letter(row.get_ref(column).ok()?.as_str().ok()?)
}
