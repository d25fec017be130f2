//! A worker's turn, inside one transaction.

use std::collections::BTreeSet;

use rusqlite::params;

use super::claim::Claim;
use super::database::{Failed, Step};
use super::keys;
use crate::Error;
use crate::limits::BATCH;
use crate::store::{Action, Lease, Settlement, Turn, Worked, from_millis, millis_ahead};

/// The answer to a turn that has nothing to change, if this is one.
pub(super) fn pass(step: &Step<'_>, queue: &str, turn: &Turn) -> Result<Option<Worked>, Failed> {
    check_format(step, turn)?;
    let is_plain = keys::is_plain(step, queue)?;
    let has_chores =
        !is_plain && sql!(step, "has_chores").exists(params![queue, step.now, turn.per_key])?;
    let idle = look_ahead(step, queue, is_plain)?;
    Ok((!has_chores && idle.next_in.is_none_or(|next_in| !next_in.is_zero())).then_some(idle))
}

pub(super) fn take(step: &Step<'_>, queue: &str, turn: &Turn) -> Result<Worked, Failed> {
    check_format(step, turn)?;
    // Before the settlements, which delete the breaker of a key that they leave with no jobs.
    let writes = if step.is_format_1 { &[][..] } else { &turn.breakers };
    let conflicts = keys::write_breakers(step, queue, writes)?;
    let is_plain = keys::is_plain(step, queue)?;

    let (mut stale, mut touched) = (Vec::new(), BTreeSet::new());
    for (index, settlement) in turn.settlements.iter().enumerate() {
        if !is_plain {
            touched.extend(keys::key_of(step, queue, &settlement.lease.id)?);
        }
        if !settle(step, queue, settlement)? {
            sql!(step, "forgive").execute([queue, &settlement.lease.id])?;
            stale.push(index);
        }
    }
    if !is_plain {
        keys::tend(step, queue, touched)?;
        sql!(step, "expire").execute(params![queue, step.now, BATCH as i64])?;
    }
    let claim = Claim::make(step, queue, turn, is_plain)?;
    let Worked { now, next_in, is_format_1, .. } = look_ahead(step, queue, is_plain)?;
    Ok(Worked { stale, conflicts, now, next_in, is_format_1, ..claim })
}

fn check_format(step: &Step<'_>, turn: &Turn) -> Result<(), Failed> {
    match step.is_format_1 && turn.needs_format_2 {
        true => Err(Failed(Error::older_format())),
        false => Ok(()),
    }
}

fn look_ahead(step: &Step<'_>, queue: &str, is_plain: bool) -> Result<Worked, Failed> {
    let next = if is_plain {
        keys::first_visible(step, queue, keys::UNKEYED)?
    } else if !sql!(step, "has_live").exists([queue])? {
        None
    } else if keys::is_paused(step, queue, "")? {
        Some(i64::MAX)
    } else {
        let next_turn = sql!(step, "keys/next").query_row([queue], |row| row.get(0))?;
        [keys::next_unkeyed(step, queue)?, next_turn, Some(i64::MAX)].into_iter().flatten().min()
    };
    let next_in = next.map(|next| from_millis(next.saturating_sub(step.now)));
    let (now, is_format_1) = (from_millis(step.now), step.is_format_1);
    Ok(Worked { now, next_in, is_format_1, ..Worked::default() })
}

/// Returns whether the lease was current.
fn settle(
    step: &Step<'_>,
    queue: &str,
    Settlement { lease: Lease { id, token }, action }: &Settlement,
) -> Result<bool, Failed> {
    macro_rules! run {
        ($statement:expr $(, $more:expr)*) => {
            $statement.execute(params![queue, &**id, token $(, $more)*])?
        };
    }
    let now = step.now;
    let line = |failure| format!("{now} {failure}\n");
    let changed = match action {
        Action::Done => run!(sql!(step, "done")),
        Action::Keep { attempts, keep } => {
            run!(sql!(step, "keep"), now, attempts, now + millis_ahead(*keep))
        }
        Action::HandBack => run!(sql!(step, "hand_back"), now),
        Action::Retry { wait, state, .. } if step.is_format_1 => {
            run!(sql!(step, "retry", "held"), now + millis_ahead(*wait), state)
        }
        Action::Retry { wait, state, failure } => {
            let due = now + millis_ahead(*wait);
            run!(sql!(step, "retry", "history", "held"), due, state, line(failure))
        }
        Action::Bury { attempts, reason, error, .. } if step.is_format_1 => {
            run!(sql!(step, "bury", "held"), now, attempts, reason.as_str(), error)
        }
        Action::Bury { attempts, reason, error, failure } => {
            let mut bury = sql!(step, "bury", "history", "held");
            run!(bury, now, attempts, reason.as_str(), error, line(failure))
        }
    };
    Ok(changed > 0)
}
