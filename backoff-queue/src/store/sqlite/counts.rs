//! Counting queues, jobs and keys.

use rusqlite::params;

use super::database::{Failed, Step};
use super::keys;
use crate::limits::BATCH;
use crate::store::{FORMAT, from_millis};
use crate::{KeyStats, OpenBreaker, Stats};

pub(super) fn queues(step: &Step<'_>) -> Result<Vec<String>, Failed> {
    let mut names = match step.is_format_1 {
        true => sql!(step, "format-1/queues"),
        false => sql!(step, "queues/all"),
    };
    names.query_and_then([], |row| Ok(row.get(0)?))?.collect()
}

pub(super) fn stats(step: &Step<'_>, queue: &str) -> Result<Stats, Failed> {
    let asked = params![queue, step.now];
    let (live, due, oldest_due, running, dead): (i64, i64, Option<i64>, i64, i64) =
        sql!(step, "stats").query_row(asked, |row| row.try_into())?;
    let [waiting, due, running, dead] = [live - running, due, running, dead].map(i64::unsigned_abs);
    let oldest_due = oldest_due.map(|due_at| from_millis(step.now.saturating_sub(due_at)));
    let stats = Stats { waiting, due, running, dead, oldest_due, format: Some(1), ..Stats::NONE };
    if step.is_format_1 {
        return Ok(stats);
    }
    let (exists, done, is_paused, paused_keys, open_breakers): (bool, i64, bool, i64, i64) =
        sql!(step, "stats_of_format_2").query_row(asked, |row| row.try_into())?;
    let [done, paused_keys, open_breakers] =
        [done, paused_keys, open_breakers].map(i64::unsigned_abs);
    let format = exists.then_some(FORMAT as u32);
    Ok(Stats { done, is_paused, paused_keys, open_breakers, format, ..stats })
}

pub(super) fn notable_keys(
    step: &Step<'_>,
    queue: &str,
    limit: usize,
) -> Result<Vec<String>, Failed> {
    if step.is_format_1 {
        return Ok(Vec::new());
    }
    let asked = params![queue, limit as i64, BATCH as i64];
    sql!(step, "keys/notable").query_and_then(asked, |row| Ok(row.get(0)?))?.collect()
}

/// Fills in the stats of a key, which start out empty.
pub(super) fn fill(step: &Step<'_>, queue: &str, of: &mut KeyStats) -> Result<(), Failed> {
    if step.is_format_1 {
        if of.key.is_empty() {
            Stats { waiting: of.waiting, due: of.due, running: of.running, .. } =
                stats(step, queue)?;
        }
        return Ok(());
    }
    if let Some(line) = keys::line_of(step, queue, &of.key)? {
        let (live, due, running): (i64, i64, i64) = sql!(step, "keys/count")
            .query_row(params![queue, line, step.now], |row| row.try_into())?;
        [of.waiting, of.due, of.running] = [live - running, due, running].map(i64::unsigned_abs);
    }
    of.is_paused = !of.key.is_empty() && keys::is_paused(step, queue, &of.key)?;
    let breaker = keys::open_breaker(step, queue, &of.key)?;
    of.breaker = breaker.map(|open| OpenBreaker::new(&open.state, open.next_probe));
    Ok(())
}
