//! A worker's turn, inside one transaction.

use rusqlite::{Transaction, params};

use super::database::Failed;
use crate::limits::CLAIM_BYTES;
use crate::store::{
    Action, Claimed, Lease, Settlement, Standing, Turn, Worked, from_millis, millis_ahead,
    pass_over,
};

pub(super) fn take(
    transaction: &Transaction<'_>,
    queue: &str,
    turn: &Turn,
    now: i64,
) -> Result<Worked, Failed> {
    let mut stale = Vec::new();
    for (index, settlement) in turn.settlements.iter().enumerate() {
        if !settle(transaction, queue, settlement, now)? {
            sql!(transaction, "forgive").execute([queue, &settlement.lease.id])?;
            stale.push(index);
        }
    }
    let (claimed, blocked) = claim(transaction, queue, turn, now)?;
    Ok(Worked { stale, claimed, blocked, ..look_ahead(transaction, queue, now)? })
}

/// The answer to a turn that changes nothing.
pub(super) fn look_ahead(
    transaction: &Transaction<'_>,
    queue: &str,
    now: i64,
) -> Result<Worked, Failed> {
    let next: Option<i64> = sql!(transaction, "next").query_row([queue], |row| row.get(0))?;
    let next_in = next.map(|next| from_millis(next.saturating_sub(now)));
    Ok(Worked { now: from_millis(now), next_in, ..Worked::default() })
}

/// Returns whether the lease was current.
fn settle(
    transaction: &Transaction<'_>,
    queue: &str,
    Settlement { lease: Lease { id, token }, action }: &Settlement,
    now: i64,
) -> Result<bool, Failed> {
    macro_rules! run {
        ($name:literal $(, $more:expr)*) => {
            sql!(transaction, $name).execute(params![queue, &**id, token $(, $more)*])?
        };
    }
    let changed = match action {
        Action::Done => run!("done"),
        Action::Retry { wait, state } => run!("retry", now + millis_ahead(*wait), state),
        Action::HandBack => run!("hand_back", now),
        Action::Bury { attempts, reason, error } => {
            run!("bury", now, attempts, reason.as_str(), error)
        }
    };
    Ok(changed > 0)
}

/// Why a search for due jobs ended.
#[derive(PartialEq)]
enum End {
    NoMoreDue,
    Full,
    AtSuspect,
    AtIsolated,
}

/// Returns the jobs, and [`Worked::blocked`].
fn claim(
    transaction: &Transaction<'_>,
    queue: &str,
    turn: &Turn,
    now: i64,
) -> Result<(Vec<Claimed>, bool), Failed> {
    let (mut claimed, mut quota, mut bytes) = (Vec::new(), turn.quota, 0);
    let mut search = |left_out: Option<u32>| -> Result<End, Failed> {
        let (mut due, mut taken) = (sql!(transaction, "due"), Vec::<(i64, u32)>::new());
        let mut rows = due.query(params![queue, now, left_out, turn.counts_losses])?;
        let end = loop {
            if quota.jobs == 0 || bytes >= CLAIM_BYTES {
                break End::Full;
            }
            let Some(row) = rows.next()? else { break End::NoMoreDue };
            let losses = row.get(4)?;
            let standing = Standing::after(losses);
            match standing {
                Standing::Suspect if quota.suspects == 0 => break End::AtSuspect,
                Standing::Suspect => quota.suspects -= 1,
                Standing::Isolated if !quota.idle => break End::AtIsolated,
                Standing::Isolated => quota.jobs = 1,
                Standing::Trusted | Standing::Condemned => {}
            }
            let payload: Vec<u8> = row.get(2)?;
            (quota.jobs, quota.idle, bytes) = (quota.jobs - 1, false, bytes + payload.len());
            taken.push((row.get(0)?, losses));
            match row.get(1) {
                Ok(id) => claimed.push(Claimed { id, payload, state: row.get(3)?, standing }),
                Err(_) => pass_over(row.get_ref(1)?.as_bytes().unwrap_or_default()),
            }
        };
        drop(rows);
        let (mut claim, until) = (sql!(transaction, "claim"), now + millis_ahead(turn.span));
        for (rowid, losses) in taken {
            claim.execute(params![rowid, until, turn.token, losses])?;
        }
        Ok(end)
    };
    let [suspect, ..] = Standing::LOSSES;
    let blocked = match search(None)? {
        // SQLite passes over the other suspects without reading their payloads.
        End::AtSuspect => search(Some(suspect))? != End::Full,
        end => end == End::AtIsolated,
    };
    Ok((claimed, blocked))
}
