//! A worker's turn from end to end, and the renewal of its leases.
//!
//! A worker has one turn on its way at a time. When an answer does not come, it cannot know whether the
//! turn ran. Its next begins with the same settlements, and the receipt of the last says what it missed:
//! that turn's claims are handed back, and its answers to the settlements are given again.

use super::{
    Counted, Edit, Engine, JobRow, Jobs, Keys, MEMORY, Memory, NEVER, Receipt, Stage, Tables,
    Write, texts,
};
use crate::limits::BATCH;
use crate::store::{Action, Conflict, DestinationWrite, Renewal, Turn, Worked, ahead, duration};

impl<'a, T: Tables> Engine<'a, T> {
    /// As [`Backend::work`](crate::store::Backend::work).
    pub(crate) fn work(mut self, turn: &'a Turn) -> Result<Worked, T::Error> {
        let may_have_missed = turn.number > turn.answered + 1;
        let last = may_have_missed.then(|| self.tables.receipt()).transpose()?.flatten();
        let (mut repeated, mut stale) = (0, Vec::new());
        if let Some(unheard) = last.filter(|last| last.number > turn.answered) {
            let hand_back = |id| (id, unheard.token, &Action::HandBack);
            self.settle(&Vec::from_iter(unheard.claimed.iter().map(hand_back)))?;
            (repeated, stale) = (unheard.settled, unheard.stale);
        }
        let conflicts = self.write_destinations(&turn.destinations)?;
        let new = turn.settlements[repeated..].iter();
        let endings = Vec::from_iter(new.map(|it| (&it.lease.id, it.lease.token, &it.action)));
        stale.extend(self.settle(&endings)?.into_iter().map(|index| repeated + index));

        let has_more_to_pass = turn.passes_dead_letters && self.pass_dead_letters()?;
        let lost_leases = self.reap(turn.counts_losses)?;
        self.forget_what_is_over()?;
        let pause = self.give_turns()?.pause()?;
        let claim = match turn.quota.jobs > 0 && pause.since.is_none() {
            true => self.claim(turn, pause)?,
            false => Worked::default(),
        };

        // An idle turn leaves no receipt, unless it must replace one.
        if !claim.claimed.is_empty() || !turn.settlements.is_empty() || may_have_missed {
            self.writes.push(Write::Receipt(Receipt {
                number: turn.number,
                token: turn.token,
                claimed: claim.claimed.iter().map(|job| job.id.clone()).collect(),
                settled: turn.settlements.len(),
                stale: stale.clone(),
            }));
        }
        let next =
            self.read()?.next_event()?.map(|at| if pause.since.is_some() { NEVER } else { at });
        let next = if has_more_to_pass { Some(0) } else { next };
        let (now, next_in) =
            (duration(self.now), next.map(|at| duration(at.saturating_sub(self.horizon()))));
        Ok(Worked { stale, conflicts, lost_leases, now, next_in, ..claim })
    }

    /// As [`Backend::renew`](crate::store::Backend::renew).
    pub(crate) fn renew(
        mut self,
        Renewal { leases, span }: &Renewal,
    ) -> Result<Vec<usize>, T::Error> {
        let stored = self.tables.jobs(&texts(leases.iter().map(|lease| &lease.id)))?;
        let (end, mut stale) = (self.now + ahead(*span), Vec::new());
        for (index, (lease, job)) in leases.iter().zip(stored).enumerate() {
            let Some(job) = job.filter(|job| job.token == Some(lease.token)) else {
                stale.push(index);
                continue;
            };
            let (until, losses, edit) = match job.stage {
                // A renewal that was held up must not undo a later one.
                Stage::Running { until } => (until.max(end), job.losses, Edit::Renew),
                _ => (end, job.losses.saturating_sub(1), Edit::Nothing),
            };
            self.put(JobRow { stage: Stage::Running { until }, losses, ..job }, edit);
        }
        self.read().map(|_| stale)
    }

    fn write_destinations(
        &mut self,
        writes: &[DestinationWrite],
    ) -> Result<Vec<Conflict>, T::Error> {
        let (mut conflicts, now) = (Vec::new(), self.now);
        self.edit_keys(&Vec::from_iter(writes.iter().map(|write| &write.key)), |index, row| {
            let (DestinationWrite { expected, state, allowance, .. }, memory) =
                (&writes[index], &mut row.memory);
            if memory.state != *expected {
                return conflicts.push(Conflict { index, state: memory.state.clone() });
            }
            let is_new_allowance = memory.allowance != *allowance;
            if state.as_bytes() == expected && !is_new_allowance {
                return;
            }
            match (memory.allowance.probing, allowance.probing) {
                (None, Some(_)) => memory.probed_at = now,
                (_, None) => (memory.probed_at, memory.probe) = (0, None),
                (Some(_), Some(_)) => {}
            }
            (memory.state, memory.allowance) = (state.clone().into_bytes(), *allowance);
            row.remember_until(now.max(allowance.not_before) + MEMORY);
            if is_new_allowance {
                row.offer(now);
            }
        })?;
        Ok(conflicts)
    }

    /// Deletes the jobs that have been kept for long enough, and the memories of idle keys.
    fn forget_what_is_over(&mut self) -> Result<(), T::Error> {
        let (now, horizon) = (self.now, self.horizon());
        let expired = self.read()?.find_jobs(Jobs::Expired(horizon), BATCH)?;
        self.writes.extend(expired.into_iter().map(Write::Delete));
        let rows = self.tables.find_keys(Keys::ReviewBy(horizon), BATCH)?;
        if rows.is_empty() {
            return Ok(());
        }
        let live = self.tables.count(&texts(rows.iter().map(|row| &row.key)), Counted::Live)?;
        for (row, live) in rows.into_iter().zip(live) {
            self.edit_key(row, |row| {
                if live == 0 && row.memory.pause.since.is_none() {
                    row.memory = Memory::default();
                }
                row.remember_until(now + MEMORY);
            });
        }
        Ok(())
    }
}
