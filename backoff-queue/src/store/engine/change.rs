//! What an operator does: changes to jobs, and pauses.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::order::Headless;
use super::{Counted, Edit, Engine, JobRow, MEMORY, Pause, Slice, Stage, Tables, Write};
use crate::store::{Fate, Switch, Target, ahead};
use crate::{Change, JobState};

impl<T: Tables> Engine<'_, T> {
    /// As [`Backend::change`](crate::store::Backend::change).
    pub(crate) fn change(
        mut self,
        change: Change,
        targets: &[Target],
    ) -> Result<Vec<Fate>, T::Error> {
        let stored = self.tables.jobs(&Vec::from_iter(targets.iter().map(|target| &*target.id)))?;
        let (mut fates, mut headless) = (Vec::new(), Headless::new());
        let (mut revived, mut thinned) = (Vec::new(), BTreeSet::new());
        for ((target, job), stamp) in targets.iter().zip(stored).zip(self.now..) {
            let fate = job.as_ref().map_or(Fate::Gone, |job| self.fate(job, target, change));
            fates.push(fate);
            let Some(job) = job.filter(|_| fate == Fate::Changed) else { continue };
            let due = stamp + ahead(target.wait);
            let stage = Stage::Waiting { due };
            match (change, job.stage) {
                (Change::RunNow, Stage::Waiting { due: own }) if own > due => {
                    self.put(JobRow { stage, ..job }, Edit::Nothing);
                }
                (Change::RunNow, _) => {}
                (Change::Redrive, _) => revived.push((JobRow { stage, ..job }, Edit::Revive(None))),
                (Change::Cancel | Change::Purge, _) => {
                    thinned.extend((change == Change::Cancel).then(|| job.key.clone()));
                    self.vacate(&job);
                    self.delete(job, &mut headless);
                }
            }
        }
        self.revive(revived)?;
        self.advance(headless)?;

        // A key's turn may be years off, and must not outlive its line by so long.
        let first = |key| Slice::Oldest { key, skip: 0, count: 1 };
        let lines =
            self.give_turns()?.lines(&Vec::from_iter(thinned.iter().map(|key| first(&**key))))?;
        let emptied = thinned.iter().zip(lines).filter(|(_, line)| line.is_empty());
        self.edit_keys(&Vec::from_iter(emptied.map(|(key, _)| key)), |_, row| row.turn_at = None)?;
        self.read().map(|_| fates)
    }

    fn fate(&self, job: &JobRow, target: &Target, change: Change) -> Fate {
        let state = match job.stage {
            Stage::Done { .. } => return Fate::Gone,
            _ if target.seen_at.is_some_and(|seen| job.pushed_at > Some(seen)) => {
                return Fate::Replaced;
            }
            Stage::Running { until } if until > self.horizon() => return Fate::Running,
            Stage::Running { .. } | Stage::Waiting { .. } => JobState::Waiting,
            // It has been redriven since, and whoever counted it has not seen why it died again. Redis keeps milliseconds.
            Stage::Dead { at } if target.seen_at.is_some_and(|seen| at / 1000 > seen / 1000) => {
                return Fate::Moved;
            }
            Stage::Dead { .. } => JobState::Dead,
        };
        if state == change.state() { Fate::Changed } else { Fate::Moved }
    }

    /// As [`Backend::switch`](crate::store::Backend::switch).
    pub(crate) fn switch(mut self, switch: Switch, key: Option<&str>) -> Result<(), T::Error> {
        let (mut pause, is_paused, now) = (self.tables.pause()?, switch == Switch::Pause, self.now);
        let Some(key) = key else {
            pause.switch(is_paused, now);
            return self.tables.write(vec![Write::Pause(pause)]);
        };
        let has_jobs = self.tables.count(&[key], Counted::Live)? != [0];
        self.edit_keys(&[&Arc::from(key)], |_, row| {
            row.memory.pause.switch(is_paused, pause.stopped(now));
            match (is_paused, has_jobs) {
                (true, _) => {}
                (false, true) => row.offer(now),
                (false, false) => row.memory.pause = Pause::default(),
            }
            row.remember_until(now + MEMORY);
        })?;
        self.read().map(drop)
    }
}
