//! What is kept for each key: its turn, its breaker and its pause. No key is written `""`.

use std::collections::BTreeSet;

use rusqlite::{OptionalExtension, params};

use super::database::{Failed, Step};
use crate::store::{BreakerWrite, Conflict, millis_ahead};

/// Whether a queue uses nothing of format 2 that a turn must look at.
pub(super) fn is_plain(step: &Step<'_>, queue: &str) -> Result<bool, Failed> {
    Ok(step.is_format_1 || sql!(step, "is_plain").query_row([queue], |row| row.get(0))?)
}

/// The key of a job, if there is such a job.
pub(super) fn key_of(step: &Step<'_>, queue: &str, id: &str) -> Result<Option<String>, Failed> {
    Ok(select!(step, "key_of")
        .query_row([queue, id], |row| Ok(row.get(0).unwrap_or_default()))
        .optional()?)
}

/// The number under which a key's live jobs are indexed.
pub(super) type Line = i64;
pub(super) const UNKEYED: Line = 0;

/// `None` if the key has no live jobs.
pub(super) fn line_of(step: &Step<'_>, queue: &str, key: &str) -> Result<Option<Line>, Failed> {
    match key {
        "" => Ok(Some(UNKEYED)),
        _ => Ok(sql!(step, "keys/line").query_row([queue, key], |row| row.get(0)).optional()?),
    }
}

/// The line for a job to join. The key must then be tended.
pub(super) fn open_line(step: &Step<'_>, queue: &str, key: &str) -> Result<Line, Failed> {
    match line_of(step, queue, key)? {
        Some(line) => Ok(line),
        None => Ok(sql!(step, "keys/add").insert([queue, key])?),
    }
}

/// When the first job of a line is due, or loses its lease.
pub(super) fn first_visible(
    step: &Step<'_>,
    queue: &str,
    line: Line,
) -> Result<Option<i64>, Failed> {
    Ok(select!(step, "next").query_row(params![queue, line], |row| row.get(0)).optional()?)
}

/// Follows every change to the jobs of these keys, other than a claim or a renewal. It gives each
/// its next turn, or deletes what is kept for one that has no jobs.
pub(super) fn tend(
    step: &Step<'_>,
    queue: &str,
    keys: BTreeSet<impl AsRef<str>>,
) -> Result<(), Failed> {
    for key in keys.iter().map(AsRef::as_ref).filter(|_| !step.is_format_1) {
        let line = line_of(step, queue, key)?;
        match line.map(|line| first_visible(step, queue, line)).transpose()?.flatten() {
            None => {
                sql!(step, "keys/delete").execute([queue, key])?;
                sql!(step, "breakers/delete").execute([queue, key])?;
            }
            Some(_) if key.is_empty() => {}
            Some(first) => {
                sql!(step, "keys/offer").execute(params![line, step.turn_at(first)])?;
            }
        }
    }
    Ok(())
}

/// With `""`, whether the whole queue is.
pub(super) fn is_paused(step: &Step<'_>, queue: &str, key: &str) -> Result<bool, Failed> {
    Ok(sql!(step, "pauses/has").exists([queue, key])?)
}

pub(super) struct OpenBreaker {
    pub(super) state: Vec<u8>,
    pub(super) next_probe: i64,
}

pub(super) fn open_breaker(
    step: &Step<'_>,
    queue: &str,
    key: &str,
) -> Result<Option<OpenBreaker>, Failed> {
    let read =
        |row: &rusqlite::Row<'_>| Ok(OpenBreaker { state: row.get(0)?, next_probe: row.get(1)? });
    Ok(sql!(step, "breakers/next_probe").query_row([queue, key], read).optional()?)
}

/// When a job with no key can next be claimed.
pub(super) fn next_unkeyed(step: &Step<'_>, queue: &str) -> Result<Option<i64>, Failed> {
    let Some(first) = first_visible(step, queue, UNKEYED)? else { return Ok(None) };
    Ok(Some(open_breaker(step, queue, "")?.map_or(first, |open| open.next_probe.max(first))))
}

pub(super) fn write_breakers(
    step: &Step<'_>,
    queue: &str,
    writes: &[BreakerWrite],
) -> Result<Vec<Conflict>, Failed> {
    let (mut conflicts, mut changed) = (Vec::new(), BTreeSet::new());
    for (index, BreakerWrite { key, expected, state, probing }) in writes.iter().enumerate() {
        let key = key.as_deref().unwrap_or_default();
        let stored: Option<Vec<u8>> =
            sql!(step, "breakers/state").query_row([queue, key], |row| row.get(0)).optional()?;
        if stored.as_deref().unwrap_or_default() != expected {
            conflicts.push(Conflict { index, state: stored.unwrap_or_default() });
            continue;
        }
        match probing {
            None if stored.is_none() && state.is_empty() => continue,
            None if state.is_empty() => sql!(step, "breakers/delete").execute([queue, key])?,
            None => sql!(step, "breakers/close").execute([queue, key, state])?,
            Some(probing) => {
                let (gap, patience) = (millis_ahead(probing.gap), millis_ahead(probing.patience));
                let open = params![queue, key, state, step.now, gap, patience];
                sql!(step, "breakers/open").execute(open)?
            }
        };
        changed.insert(key);
    }
    tend(step, queue, changed)?;
    Ok(conflicts)
}
