//! Files the jobs that were pushed in users' transactions.
//!
//! They are filed in the order of their numbers, which is that of the pushes. But numbers come into view in the order of the
//! commits, so no bookmark could be one. It is a snapshot, and what is new is what that could not see.

use backoff_core::machine::State;

use super::failure::Failed;
use super::transaction::Transaction;
use crate::Error;
use crate::limits::{BATCH, BATCH_BYTES};
use crate::store::{Arrival, Micros, Row, duration, new_id};

/// `$2` and `$3` are the bookmark. It deletes one batch. The row with no job is for the snapshot's sake.
const TAKE: &str = concat!(
    "WITH first AS MATERIALIZED (
         SELECT ctid, number, sum(octet_length(payload)) OVER (ORDER BY number) - octet_length(payload) AS bytes
         FROM backoff.inbox WHERE queue = $1 AND number >= least($3, ", new_in_inbox!(), ") ORDER BY number LIMIT $4 + 1),
     batch AS MATERIALIZED (SELECT * FROM first WHERE bytes < $5 LIMIT $4),
     taken AS (DELETE FROM backoff.inbox WHERE ctid = ANY (ARRAY (SELECT ctid FROM batch)) RETURNING *)
     SELECT number, id, key, ordered_by, payload, due_at, attempts FROM taken
     UNION ALL SELECT (SELECT min(number) FROM first WHERE number > (SELECT max(number) FROM batch)),
                      NULL, NULL, NULL, pg_current_snapshot()::text, NULL, NULL"
);

/// Files one batch, and returns the number of the first job that is left.
pub(super) fn file(transaction: &mut Transaction<'_>) -> Result<Option<i64>, Failed> {
    let (snapshot, number) = transaction.bookmarks.inbox.clone();
    let take = transaction
        .sql(TAKE)
        .with(snapshot)
        .with(number)
        .with(BATCH as i64)
        .with(BATCH_BYTES as i64);
    let mut numbered = Vec::new();
    for found in transaction.connection.query(take)? {
        let Some(id) = found.try_get(1)? else {
            transaction.bookmarks.inbox = (found.try_get(4)?, found.try_get(0)?);
            continue;
        };
        let (due, attempts): (Micros, u32) =
            (found.try_get(5)?, found.try_get::<_, i64>(6)? as u32);
        let row = Row {
            id,
            key: found.try_get(2)?,
            ordered_by: found.try_get(3)?,
            payload: found.try_get::<_, String>(4)?.into(),
            delay: duration(due.saturating_sub(transaction.now)),
            due_since: Some(due).filter(|&due| due < transaction.now),
            state: (attempts > 0).then(|| State::after_attempts(attempts).to_stored()),
        };
        numbered.push((found.try_get::<_, i64>(0)?, row));
    }
    numbered.sort_by_key(|&(number, _)| number);
    push(transaction, &mut Vec::from_iter(numbered.into_iter().map(|(_, row)| row)))?;
    Ok(transaction.bookmarks.inbox.1)
}

/// The number of the last job that is to be filed.
pub(super) fn last(transaction: &mut Transaction<'_>) -> Result<Option<i64>, Failed> {
    let last = transaction.sql(
        "SELECT (SELECT number FROM backoff.inbox WHERE queue = $1 ORDER BY number DESC LIMIT 1)",
    );
    Ok(transaction.connection.query_one(last)?.try_get(0)?)
}

/// Nobody is there to be told of an id that is taken. So the job becomes a dead letter, under a new one.
fn push(transaction: &mut Transaction<'_>, rows: &mut [Row]) -> Result<(), Failed> {
    if rows.is_empty() {
        return Ok(());
    }
    transaction.add_queue();
    let arrivals = transaction.engine().push(rows)?;
    // The jobs are a microsecond apart, and what follows must come after them.
    transaction.now += arrivals.len() as i64;
    let [stored @ .., Arrival::Clash] = &arrivals[..] else { return Ok(()) };

    let rest = &mut rows[stored.len()..];
    let mut rejected = Vec::new();
    for (arrival, row) in transaction.engine().foresee(rest)?.into_iter().zip(&mut *rest) {
        if arrival == Arrival::Clash {
            let error = Error::id_taken(&std::mem::replace(&mut row.id, new_id()));
            rejected.push((row.id.clone(), error.to_string()));
        }
    }
    push(transaction, rest)?;
    transaction.engine().reject(&rejected)
}
