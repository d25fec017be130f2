//! The engine's writes. Those of one kind are one statement, which goes with the next read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::failure::Failed;
use super::leases::Lease;
use super::statement::{Handle, Statement};
use super::transaction::Transaction;
use crate::store::engine::{Edit, JobRow, KeyRow, Stage, Write};
use crate::store::{Micros, Row};

/// Ends a statement on the jobs `new`. Each is found by its handle, or by its id if its row has moved since it was read.
macro_rules! where_named {
    () => {
        " WHERE job.ctid = coalesce(
              (SELECT CASE WHEN queue = $1 AND id = new.id THEN ctid END FROM backoff.jobs WHERE ctid = new.handle),
              (SELECT ctid FROM backoff.jobs WHERE queue = $1 AND id = new.id))"
    };
}

const DELETE: &str = concat!(
    "DELETE FROM backoff.jobs AS job USING unnest($2, $3) AS new (handle, id)",
    where_named!()
);

const INSERT: &str = "
    INSERT INTO backoff.jobs (queue, pushed_at, id, key, due_at, noted_at, ordered_by, place, rank, state, payload)
    SELECT $1, $2, * FROM unnest($3, $4, $5, $6, $7, $8, $9, $10, $11)";

const MOVE: &str = concat!(
    "UPDATE backoff.jobs AS job SET (due_at, noted_at, token, lost, place, rank) =
         (new.due_at, new.noted_at, new.token, new.lost, new.place, new.rank)
     FROM unnest($2, $3, $4, $5, $6, $7, $8, $9) AS new (handle, id, due_at, noted_at, token, lost, place, rank)",
    where_named!()
);

/// A letter's position follows the clock, `$20`, so that it never goes back when the newest are purged.
const EDIT: &str = concat!(
    "UPDATE backoff.jobs AS job SET
         (due_at, noted_at, token, lost, place, rank, done_until, pushed_at, ordered_by, state, ended_at, attempts, reason, error) =
         (new.due_at, new.noted_at, new.token, new.lost, new.place, new.rank, new.done_until, new.pushed_at,
          new.ordered_by, new.state, new.ended_at, new.attempts, new.reason, new.error),
         payload = coalesce(new.payload, job.payload),
         failures = CASE WHEN new.failure IS NULL THEN job.failures ELSE job.failures[cardinality(job.failures) - 3:] || new.failure END,
         position = CASE WHEN new.reason IS NOT NULL THEN new.n + greatest($20 - 1, (
             SELECT position FROM backoff.jobs WHERE queue = $1 AND position IS NOT NULL ORDER BY position DESC LIMIT 1)) END
     FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19) WITH ORDINALITY AS new (
         handle, id, due_at, noted_at, token, lost, place, rank, done_until, pushed_at, ordered_by, state, ended_at,
         attempts, reason, error, payload, failure, n)",
    where_named!()
);

const DELETE_KEYS: &str = "
    DELETE FROM backoff.keys WHERE ctid = ANY (ARRAY (
        SELECT (SELECT ctid FROM backoff.keys WHERE queue = $1 AND key = name) FROM unnest($2) AS name))";

const PUT_KEYS: &str = "
    INSERT INTO backoff.keys SELECT $1, * FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)
    ON CONFLICT (key, queue) DO UPDATE SET
        (turn_at, filled, spaced_by, review_at, paused_at, paused_for, state, not_before, spacing, at_once, gap, slowed_gap, patience,
         probed_at, probe, paced_at, owed) =
        (excluded.turn_at, excluded.filled, excluded.spaced_by, excluded.review_at, excluded.paused_at, excluded.paused_for,
         excluded.state, excluded.not_before, excluded.spacing, excluded.at_once, excluded.gap, excluded.slowed_gap, excluded.patience,
         excluded.probed_at, excluded.probe, excluded.paced_at, excluded.owed)";

/// Writes to jobs, of which no two are to the same.
#[derive(Default)]
struct Batch<'a> {
    ids: HashSet<Arc<str>>,
    deleted: Vec<(JobRow, Edit<'a>)>,
    inserted: Vec<(JobRow, &'a Row)>,
    moved: Vec<(JobRow, Edit<'a>)>,
    edited: Vec<(JobRow, Edit<'a>)>,
}

pub(super) fn send(
    transaction: &mut Transaction<'_>,
    writes: Vec<Write<'_>>,
) -> Result<(), Failed> {
    let (mut batch, mut keys) = (Batch::default(), BTreeMap::new());
    for write in writes {
        let Some(write) = keep_lease(transaction, write)? else { continue };
        if let Write::Job(job, _) = &write
            && let Some(due) = job.due_in_line()
        {
            transaction.bookmarks.rewind_line(&job.key, due);
        }
        if let Write::Job(job, _) | Write::Delete(job) = &write {
            if batch.ids.contains(&job.id) {
                std::mem::take(&mut batch).send(transaction);
            }
            batch.ids.insert(job.id.clone());
        }
        match write {
            Write::Delete(job) => batch.deleted.push((job, Edit::Nothing)),
            Write::Job(job, Edit::Insert(row)) => batch.inserted.push((job, row)),
            Write::Job(job, Edit::Nothing) => batch.moved.push((job, Edit::Nothing)),
            Write::Job(job, edit) => batch.edited.push((job, edit)),
            Write::Key(row) => {
                transaction.first_turn = None;
                keys.insert(row.key.clone(), row);
            }
            Write::Pause(pause) => {
                let update = transaction.sql(
                    "UPDATE backoff.queues SET paused_at = $2, paused_for = $3 WHERE name = $1",
                );
                transaction.connection.send(update.with(pause.since).with(pause.total));
                (transaction.pause, transaction.has_offered) = (pause, true);
            }
            Write::Receipt(receipt) => transaction.receipt = Some(receipt),
        }
    }
    batch.send(transaction);
    send_keys(transaction, keys.into_values());
    Ok(())
}

/// Makes the part of a write that is to a job's lease. Returns what is left for the other tables, in which that job is waiting.
fn keep_lease<'a>(
    transaction: &mut Transaction<'_>,
    write: Write<'a>,
) -> Result<Option<Write<'a>>, Failed> {
    let now = transaction.now;
    match write {
        Write::Job(job @ JobRow { stage: Stage::Running { until }, .. }, edit) => {
            let leases = transaction.leases()?;
            let due = match edit {
                Edit::Claim { due } => due,
                _ => leases.get(&job.id).map_or(now, |lease| lease.due),
            };
            let known = Some(job.clone());
            let lease = |token| Lease { key: job.key.clone(), token, until, due, job: known };
            leases.set(&job.id, job.token.map(lease));
            let rest = JobRow { stage: Stage::Waiting { due }, token: None, ..job };
            Ok(matches!(edit, Edit::Nothing).then_some(Write::Job(rest, edit)))
        }
        Write::Job(_, Edit::Insert(_)) => Ok(Some(write)),
        Write::Job(ref job, _) | Write::Delete(ref job) => {
            transaction.leases()?.set(&job.id, None);
            Ok(Some(write))
        }
        _ => Ok(Some(write)),
    }
}

impl Batch<'_> {
    fn send(self, transaction: &mut Transaction<'_>) {
        let Self { deleted, inserted, moved, edited, .. } = self;
        let named = |sql, jobs: &[(JobRow, Edit<'_>)]| {
            let statement = transaction.sql(sql).column(jobs, |(job, _)| Handle(job.handle));
            statement.column(jobs, |(job, _)| job.id.to_string())
        };
        let now = transaction.now;
        let statements = [
            (!deleted.is_empty()).then(|| named(DELETE, &deleted)),
            (!inserted.is_empty())
                .then(|| with_new_jobs(transaction.sql(INSERT).with(now), &inserted, now)),
            (!moved.is_empty()).then(|| with_stages(named(MOVE, &moved), &moved, now)),
            (!edited.is_empty())
                .then(|| with_edits(with_stages(named(EDIT, &edited), &edited, now), &edited, now)),
        ];
        statements
            .into_iter()
            .flatten()
            .for_each(|statement| transaction.connection.send(statement));
    }
}

fn due_at(job: &JobRow) -> Option<Micros> {
    if let Stage::Waiting { due } = job.stage { Some(due) } else { None }
}

fn noted_at(job: &JobRow, now: Micros) -> Option<Micros> {
    job.due_in_line().is_some_and(|due| due < now).then_some(now)
}

fn with_order<T>(statement: Statement, jobs: &[(JobRow, T)]) -> Statement {
    statement
        .column(jobs, |(job, _)| job.order.as_ref().map(|order| order.place))
        .column(jobs, |(job, _)| job.stored_rank())
}

fn with_new_jobs(statement: Statement, jobs: &[(JobRow, &Row)], now: Micros) -> Statement {
    let statement = statement
        .column(jobs, |(_, row)| row.id.clone())
        .column(jobs, |(job, _)| job.key.to_string())
        .column(jobs, |(job, _)| due_at(job))
        .column(jobs, |(job, _)| noted_at(job, now))
        .column(jobs, |(_, row)| row.ordered_by.clone());
    with_order(statement, jobs)
        .column(jobs, |(_, row)| row.state.clone())
        .column(jobs, |(_, row)| row.payload.clone())
}

fn with_stages(statement: Statement, jobs: &[(JobRow, Edit<'_>)], now: Micros) -> Statement {
    let statement = statement
        .column(jobs, |(job, _)| due_at(job))
        .column(jobs, |(job, _)| noted_at(job, now))
        .column(jobs, |(job, _)| job.token)
        .column(jobs, |(job, _)| i64::from(job.losses));
    with_order(statement, jobs)
}

fn with_edits(statement: Statement, jobs: &[(JobRow, Edit<'_>)], now: Micros) -> Statement {
    let edits = || jobs.iter().map(|&(_, edit)| edit);
    statement
        .column(
            jobs,
            |(job, _)| if let Stage::Done { until } = job.stage { Some(until) } else { None },
        )
        .column(jobs, |(job, _)| job.pushed_at)
        .column(jobs, |(job, _)| job.order.as_ref().map(|order| order.value.to_string()))
        .column(edits(), |edit| match edit {
            Edit::Retry { state, .. } => Some(state.to_owned()),
            Edit::Revive(row) => row?.state.clone(),
            _ => None,
        })
        .column(edits(), |edit| match edit {
            Edit::Finish { .. } => Some(now),
            // The time in its history.
            Edit::Bury { .. } => Some(now / 1000 * 1000),
            _ => None,
        })
        .column(edits(), |edit| match edit {
            Edit::Finish { attempts } | Edit::Bury { attempts, .. } => Some(i64::from(attempts)),
            _ => None,
        })
        .column(edits(), |edit| {
            if let Edit::Bury { reason, .. } = edit { Some(reason.to_string()) } else { None }
        })
        .column(edits(), |edit| {
            if let Edit::Bury { error, .. } = edit { Some(Vec::from(error)) } else { None }
        })
        .column(edits(), |edit| {
            if let Edit::Revive(Some(row)) = edit { Some(row.payload.clone()) } else { None }
        })
        .column(edits(), |edit| match edit {
            Edit::Retry { failure, .. } | Edit::Bury { failure, .. } => {
                Some(format!("{} {failure}", now / 1000))
            }
            _ => None,
        })
        .with(now)
}

fn send_keys(transaction: &mut Transaction<'_>, rows: impl Iterator<Item = KeyRow>) {
    let (blank, rows): (Vec<_>, Vec<_>) = rows.partition(KeyRow::is_blank);
    if !blank.is_empty() {
        transaction
            .connection
            .send(transaction.sql(DELETE_KEYS).column(blank, |row| row.key.to_string()));
    }
    if rows.is_empty() {
        return;
    }
    transaction.has_offered |= rows.iter().any(|row| row.turn_at.is_some());
    let (memories, allowances) =
        (|| rows.iter().map(|row| &row.memory), || rows.iter().map(|row| row.memory.allowance));
    let put = transaction
        .sql(PUT_KEYS)
        .column(&rows, |row| row.key.to_string())
        .column(&rows, |row| row.turn_at)
        .column(&rows, |row| row.filled.map(i64::from))
        .column(&rows, |row| row.spaced_by)
        .column(&rows, |row| row.review_at)
        .column(memories(), |memory| memory.pause.since)
        .column(memories(), |memory| memory.pause.total)
        .column(memories(), |memory| memory.state.clone())
        .column(allowances(), |allowance| allowance.not_before)
        .column(allowances(), |allowance| allowance.spacing)
        .column(allowances(), |allowance| allowance.at_once.map(i64::from))
        .column(allowances(), |allowance| Some(allowance.probing?.gap))
        .column(allowances(), |allowance| Some(allowance.probing?.slowed_gap))
        .column(allowances(), |allowance| Some(allowance.probing?.patience))
        .column(memories(), |memory| memory.probed_at)
        .column(memories(), |memory| memory.probe.as_deref().map(String::from))
        .column(memories(), |memory| Some(memory.pace?.at))
        .column(memories(), |memory| Some(memory.pace?.owed));
    transaction.connection.send(put);
}
