//! The ends of leases: those that a worker settles, and those that run out.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::order::{Headless, leave};
use super::{Edit, Engine, Jobs, REPRIEVE, Stage, Tables, Write, texts};
use crate::limits::BATCH;
use crate::store::{Action, Standing, ahead};

/// A job's id, the token of its lease, and what is to become of it.
pub(super) type Ending<'e, 'a> = (&'e Arc<str>, i64, &'a Action);

impl<'a, T: Tables> Engine<'a, T> {
    /// Returns the indexes of those whose leases were stale.
    pub(super) fn settle(&mut self, endings: &[Ending<'_, 'a>]) -> Result<Vec<usize>, T::Error> {
        if endings.is_empty() {
            return Ok(Vec::new());
        }
        let stored = self.read()?.jobs(&texts(endings.iter().map(|ending| ending.0)))?;
        let (mut stale, mut headless) = (Vec::new(), Headless::new());
        for (index, (&(_, token, action), job)) in endings.iter().zip(stored).enumerate() {
            let Some(mut job) = job.filter(|job| job.token == Some(token)) else {
                stale.push(index);
                continue;
            };
            self.vacate(&job);
            let (stamp, has_lapsed) = (self.now + index as i64, job.due_in_line().is_some());
            let losses = std::mem::take(&mut job.losses);
            let edit;
            (job.token, job.stage, edit) = match action {
                Action::Done => {
                    self.delete(job, &mut headless);
                    continue;
                }
                &Action::Keep { attempts, keep } => {
                    leave(&mut job, &mut headless);
                    (None, Stage::Done { until: self.now + ahead(keep) }, Edit::Finish { attempts })
                }
                Action::HandBack => {
                    job.losses = losses.saturating_sub(has_lapsed.into());
                    (None, Stage::Waiting { due: stamp }, Edit::Nothing)
                }
                Action::Retry { wait, state, failure } => (
                    None,
                    Stage::Waiting { due: stamp + ahead(*wait) },
                    Edit::Retry { state, failure },
                ),
                &Action::Bury { attempts, reason, ref error, ref failure } => (
                    None,
                    Stage::Dead { at: self.now },
                    Edit::Bury { attempts, reason, error, failure },
                ),
            };
            self.put(job, edit);
        }
        self.advance(headless)?;
        self.forgive(stale.iter().map(|&index| endings[index].0))?;
        Ok(stale)
    }

    /// Takes a loss off each job, whose worker has shown itself to be alive.
    fn forgive<'i>(&mut self, ids: impl Iterator<Item = &'i Arc<str>>) -> Result<(), T::Error> {
        let mut times = BTreeMap::<_, u32>::new();
        ids.for_each(|id| *times.entry(id).or_default() += 1);
        if times.is_empty() {
            return Ok(());
        }
        let stored = self.read()?.jobs(&texts(times.keys().copied()))?;
        for mut job in stored.into_iter().flatten().filter(|job| job.losses > 0) {
            job.losses = job.losses.saturating_sub(times[&job.id]);
            self.writes.push(Write::Job(job, Edit::Nothing));
        }
        Ok(())
    }

    /// Puts the jobs whose leases have run out back in line, and counts them. Each keeps its token, so
    /// its worker can still renew or settle it until another claims it.
    pub(super) fn reap(&mut self, counts_losses: bool) -> Result<u64, T::Error> {
        let which = Jobs::Lapsed(self.horizon());
        let lapsed = self.read()?.find_jobs(which, BATCH)?;
        let count = lapsed.len() as u64;
        for mut job in lapsed {
            let Stage::Running { until } = job.stage else { continue };
            self.vacate(&job);
            job.losses += u32::from(counts_losses);
            let is_condemned = Standing::after(job.losses) == Standing::Condemned;
            job.stage =
                Stage::Waiting { due: if is_condemned { self.now + REPRIEVE } else { until } };
            self.put(job, Edit::Nothing);
        }
        Ok(count)
    }
}
