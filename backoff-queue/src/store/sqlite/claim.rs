//! The second half of a turn: claiming jobs from the keys in turn.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Rows, params};

use super::database::{Failed, Step};
use super::keys::{self, Line, OpenBreaker, UNKEYED};
use crate::limits::{BATCH, CLAIM_BYTES};
use crate::store::{
    Claimed, PROBE_CHOICE, PROBE_REACH, Quota, Standing, Turn, Worked, from_millis, millis_ahead,
    pass_over,
};

/// A claim in progress.
pub(super) struct Claim<'a> {
    step: &'a Step<'a>,
    queue: &'a str,
    turn: &'a Turn,
    /// What is left of the turn's.
    quota: Quota,
    bytes: usize,
    claimed: Vec<Claimed>,
    lost_leases: u64,
    lateness: Vec<Duration>,
    has_passed_suspects: bool,
    is_at_isolated: bool,
}

/// Why a search of one key's jobs ended.
#[derive(PartialEq)]
enum End {
    NoMoreDue,
    Enough,
    AtSuspect,
}

impl<'a> Claim<'a> {
    /// Returns the part of the turn's answer that is about the claim.
    pub(super) fn make(
        step: &'a Step<'a>,
        queue: &'a str,
        turn: &'a Turn,
        is_plain: bool,
    ) -> Result<Worked, Failed> {
        let mut claim = Self {
            step,
            queue,
            turn,
            quota: turn.quota,
            bytes: 0,
            claimed: Vec::new(),
            lost_leases: 0,
            lateness: Vec::new(),
            has_passed_suspects: false,
            is_at_isolated: false,
        };
        if is_plain {
            claim.take_in_order("", UNKEYED, turn.quota.jobs)?;
        } else if turn.quota.jobs > 0 && !keys::is_paused(step, queue, "")? {
            claim.take_in_turns()?;
        }
        let blocked = claim.is_at_isolated || claim.has_passed_suspects && claim.quota.jobs > 0;
        let Self { claimed, lost_leases, lateness, .. } = claim;
        Ok(Worked { claimed, lost_leases, lateness, blocked, ..Worked::default() })
    }

    /// Goes in rounds, each of which takes an equal share from the keys whose turns have come.
    fn take_in_turns(&mut self) -> Result<(), Failed> {
        let Self { step, queue, turn, .. } = *self;
        sql!(step, "keys/revive").execute(params![queue, turn.per_key, step.turn_at(step.now)])?;
        if let Some(first) = keys::next_unkeyed(step, queue)?.filter(|&first| first <= step.now) {
            sql!(step, "keys/add_unkeyed").execute(params![queue, first.saturating_mul(1000)])?;
        }

        // The keys that have no more to give. The next turn goes on, if they are many.
        let (mut spent, mut most_keys) = (HashSet::new(), turn.first_round());
        while self.quota.jobs > 0 && spent.len() < self.turn.quota.jobs + BATCH {
            let round: Vec<String> = sql!(step, "keys/due")
                .query_map(params![queue, step.horizon()], |row| row.get(0))?
                .filter(|key| !key.as_ref().is_ok_and(|key| spent.contains(key)))
                .take(most_keys)
                .collect::<Result<_, _>>()?;
            let Some(share) = self.quota.jobs.checked_div(round.len()) else { break };
            for key in round {
                if self.quota.jobs > 0 && self.visit(&key, share)? != End::Enough {
                    spent.insert(key);
                }
            }
            most_keys = self.quota.jobs;
        }
        sql!(step, "keys/drop_lone_unkeyed").execute([queue])?;
        Ok(())
    }

    /// Takes up to `share` jobs of a key, and gives it its next turn.
    fn visit(&mut self, key: &str, share: usize) -> Result<End, Failed> {
        let Self { step, queue, turn, .. } = *self;
        let reschedule = |at: Option<i64>, filled: Option<u32>| -> Result<usize, Failed> {
            let turn_at = at.map(|at| step.turn_at(at));
            Ok(sql!(step, "keys/reschedule").execute(params![queue, key, turn_at, filled])?)
        };
        let Some(line) = keys::line_of(step, queue, key)? else { return Ok(End::NoMoreDue) };
        let mut wanted = share;
        if !key.is_empty() {
            if keys::is_paused(step, queue, key)? {
                return reschedule(None, None).map(|_| End::NoMoreDue);
            }
            let (running, first_lease_end): (u32, _) = sql!(step, "keys/running")
                .query_row(params![queue, line, step.now], |row| row.try_into())?;
            if running >= turn.per_key {
                return reschedule(first_lease_end, Some(running)).map(|_| End::NoMoreDue);
            }
            wanted = wanted.min((turn.per_key - running) as usize);
        }

        let (before, mut held_until) = (self.claimed.len(), 0);
        let end = match keys::open_breaker(step, queue, key)? {
            None => self.take_in_order(key, line, wanted)?,
            Some(open) if open.next_probe <= step.now => self.take_probe(key, line, open)?,
            Some(open) => {
                held_until = open.next_probe;
                End::NoMoreDue
            }
        };
        match keys::first_visible(step, queue, line)?.map(|first| first.max(held_until)) {
            // An isolated job keeps its key at the front.
            _ if self.is_at_isolated && self.claimed.len() == before => 0,
            Some(next) if !key.is_empty() || next <= step.now => reschedule(Some(next), None)?,
            _ => sql!(step, "keys/delete").execute([queue, key])?,
        };
        Ok(end)
    }

    fn take_in_order(&mut self, key: &str, line: Line, mut wanted: usize) -> Result<End, Failed> {
        let Self { step, queue, turn, .. } = *self;
        let mut search = |left_out: Option<u32>| {
            let mut due = select!(step, "due", "due_in_line");
            let rows = due.query(params![queue, line, step.now, turn.counts_losses, left_out])?;
            self.take(rows, key, &mut wanted)
        };
        let [suspect, ..] = Standing::LOSSES;
        match search(None)? {
            // SQLite passes over the other suspects without reading their payloads.
            End::AtSuspect => search(Some(suspect)),
            end => Ok(end),
        }
    }

    fn take_probe(&mut self, key: &str, line: Line, open: OpenBreaker) -> Result<End, Failed> {
        let Self { step, queue, turn, .. } = *self;
        let before = self.claimed.len();
        let mut due = sql!(step, "due", "due_to_probe");
        let rows = due.query(params![
            queue,
            line,
            step.now,
            turn.counts_losses,
            PROBE_CHOICE,
            PROBE_REACH
        ])?;
        let end = self.take(rows, key, &mut 1)?;
        if let Some(probe) = self.claimed.get_mut(before) {
            sql!(step, "breakers/probe").execute(params![queue, key, step.now, &*probe.id])?;
            probe.probes = Some(open.state);
        }
        Ok(end)
    }

    /// Leases jobs from `rows`, and counts them off `wanted`.
    fn take(&mut self, mut rows: Rows<'_>, key: &str, wanted: &mut usize) -> Result<End, Failed> {
        let (quota, mut taken) = (&mut self.quota, Vec::<(i64, u32)>::new());
        let key: Option<Arc<str>> = (!key.is_empty()).then(|| key.into());
        let end = loop {
            if quota.jobs == 0 || *wanted == 0 {
                break End::Enough;
            }
            let Some(row) = rows.next()? else { break End::NoMoreDue };
            let losses = row.get(4)?;
            let standing = Standing::after(losses);
            match standing {
                Standing::Suspect if quota.suspects == 0 => {
                    self.has_passed_suspects = true;
                    break End::AtSuspect;
                }
                Standing::Suspect => quota.suspects -= 1,
                Standing::Isolated if !quota.idle => {
                    (self.is_at_isolated, quota.jobs) = (true, 0);
                    break End::Enough;
                }
                Standing::Isolated => quota.jobs = 1,
                Standing::Trusted | Standing::Condemned => {}
            }
            let payload: Vec<u8> = row.get(2)?;
            self.bytes += payload.len();
            quota.jobs = if self.bytes < CLAIM_BYTES { quota.jobs - 1 } else { 0 };
            (quota.idle, *wanted) = (false, *wanted - 1);
            taken.push((row.get(0)?, losses));
            self.lost_leases += u64::from(row.get::<_, bool>(5)?);
            self.lateness.push(from_millis(self.step.now.saturating_sub(row.get(6)?)));
            match row.get(1) {
                Ok(id) => {
                    let (key, state) = (key.clone(), row.get(3)?);
                    self.claimed.push(Claimed { id, key, payload, state, standing, probes: None });
                }
                Err(_) => pass_over(row.get_ref(1)?.as_bytes().unwrap_or_default()),
            }
        };
        drop(rows);
        let until = self.step.now + millis_ahead(self.turn.span);
        let mut claim = sql!(self.step, "claim");
        for (rowid, losses) in taken {
            claim.execute(params![rowid, until, self.turn.token, losses])?;
        }
        Ok(end)
    }
}
