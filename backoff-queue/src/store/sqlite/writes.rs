//! The engine's writes. Each statement sets no column that it need not, since SQLite rewrites the indexes of all that it sets.

use rusqlite::params;

use super::database::Step;
use super::failure::Failed;
use crate::store::engine::{Edit, JobRow, KeyRow, Memory, Stage, Write};

/// Ends a SET: adds the line `?2` to a history, and drops the first of five.
macro_rules! with_failure {
    ($set:literal) => {
        concat!(
            $set,
            ", failures = CASE
                 WHEN length(failures) - length(replace(failures, char(10), '')) >= 5
                 THEN substr(failures, instr(failures, char(10)) + 1)
                 ELSE ifnull(failures, '')
             END || ?2 WHERE rowid = ?1",
        )
    };
}

pub(super) fn apply(step: &Step<'_>, queue: &str, write: &Write<'_>) -> Result<(), Failed> {
    match write {
        Write::Job(job, edit) => put_job(step, queue, job, *edit)?,
        Write::Delete(job) => {
            step.sql("DELETE FROM jobs WHERE rowid = ?1")?.execute([job.handle])?
        }
        Write::Key(row) => put_key(step, queue, row)?,
        Write::Pause(pause) => step
            .sql("UPDATE queues SET paused_at = ?2, paused_for = ?3 WHERE name = ?1")?
            .execute(params![queue, pause.since, pause.total])?,
        // A transaction is known to have committed or not.
        Write::Receipt(_) => 0,
    };
    Ok(())
}

fn put_job(step: &Step<'_>, queue: &str, job: &JobRow, edit: Edit<'_>) -> Result<usize, Failed> {
    let JobRow { handle, id, key, token, losses, pushed_at, .. } = job;
    let (due_at, lease_end, done_until) = match job.stage {
        Stage::Waiting { due } => (Some(due), None, None),
        Stage::Running { until } => (None, Some(until), None),
        Stage::Done { until } => (None, None, Some(until)),
        Stage::Dead { .. } => (None, None, None),
    };
    let (value, place) = job.order.as_ref().map(|order| (&*order.value, order.place)).unzip();
    let rank = job.stored_rank();
    let (now, line) = (step.now, |failure| format!("{} {failure}\n", step.now / 1000));
    match edit {
        Edit::Nothing | Edit::Claim { .. } | Edit::Renew => 0,
        Edit::Insert(row) => {
            let sql = "INSERT INTO jobs (queue, id, key, due_at, pushed_at, ordered_by, place, rank, state, payload)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
            let columns = params![queue, &**id, &**key, due_at, pushed_at, value, place, rank, row.state, row.payload];
            return Ok(step.sql(sql)?.execute(columns)?);
        }
        Edit::Revive(row) => {
            let sql = "UPDATE jobs SET position = NULL, ended_at = NULL, attempts = NULL, reason = NULL, error = NULL,
                       pushed_at = ?2, ordered_by = ?3, state = ?4, payload = ifnull(?5, payload) WHERE rowid = ?1";
            let (state, payload) = (row.and_then(|row| row.state.as_ref()), row.map(|row| &row.payload));
            step.sql(sql)?.execute(params![handle, pushed_at, value, state, payload])?
        }
        Edit::Retry { state, failure } => {
            step.sql(with_failure!("UPDATE jobs SET state = ?3"))?.execute(params![handle, line(failure), state])?
        }
        Edit::Finish { attempts } => step
            .sql("UPDATE jobs SET state = NULL, ended_at = ?2, attempts = ?3, done_until = ?4 WHERE rowid = ?1")?
            .execute(params![handle, now, attempts, done_until])?,
        Edit::Bury { attempts, reason, error, failure } => {
            // It died at the time in its history. The position follows the clock, so that it never goes back when the newest letters are purged.
            let sql = with_failure!(
                "UPDATE jobs SET state = NULL, ended_at = ?3 / 1000 * 1000, attempts = ?4, reason = ?5, error = ?6, position =
                 max(?3, 1 + ifnull((SELECT max(position) FROM jobs WHERE queue = ?7 AND position IS NOT NULL), 0))"
            );
            step.sql(sql)?.execute(params![handle, line(failure), now, attempts, reason.as_str(), error, queue])?
        }
    };
    if value.is_some() {
        let sql = "UPDATE jobs SET place = ?2, rank = ?3 WHERE rowid = ?1 AND (place, rank) IS NOT (?2, ?3)";
        step.sql(sql)?.execute(params![handle, place, rank])?;
    }
    let sql = "UPDATE jobs SET due_at = ?2, lease_end = ?3, token = ?4, lost = ?5 WHERE rowid = ?1";
    Ok(step.sql(sql)?.execute(params![handle, due_at, lease_end, token, losses])?)
}

fn put_key(step: &Step<'_>, queue: &str, row: &KeyRow) -> Result<usize, Failed> {
    let KeyRow { key, turn_at, filled, spaced_by, review_at, memory } = row;
    if row.is_blank() {
        return Ok(step
            .sql("DELETE FROM keys WHERE queue = ?1 AND key = ?2")?
            .execute([queue, key])?);
    }
    let Memory { pause, state, allowance, probed_at, probe, pace } = memory;
    let (probing, state) = (allowance.probing, String::from_utf8_lossy(state));
    let sql = "REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    Ok(step.sql(sql)?.execute(params![
        queue,
        &**key,
        turn_at,
        filled,
        spaced_by,
        review_at,
        pause.since,
        pause.total,
        state,
        allowance.not_before,
        allowance.spacing,
        allowance.at_once,
        probing.map(|it| it.gap),
        probing.map(|it| it.slowed_gap),
        probing.map(|it| it.patience),
        probing.map(|_| probed_at),
        probe.as_deref(),
        pace.map(|it| it.at),
        pace.map(|it| it.owed),
    ])?)
}
