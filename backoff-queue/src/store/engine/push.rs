//! New jobs, and what becomes of an id that is taken.

use std::collections::HashMap;

use super::order::{Headless, leave};
use super::{Edit, Engine, JobRow, Order, Rank, Stage, Tables};
use crate::store::{Arrival, Row, ahead};

impl<'a, T: Tables> Engine<'a, T> {
    /// As [`Backend::push`](crate::store::Backend::push).
    pub(crate) fn push(mut self, rows: &'a [Row]) -> Result<Vec<Arrival>, T::Error> {
        let stored = self.tables.jobs(&Vec::from_iter(rows.iter().map(|row| &*row.id)))?;
        let (mut arrivals, mut headless) = (self.judge(rows, &stored), Headless::new());
        if let Some(clash) = arrivals.iter().position(|&arrival| arrival == Arrival::Clash) {
            arrivals.truncate(clash + 1);
        }
        let (mut revived, mut added) = (Vec::new(), Vec::new());
        for (((row, mut stored), &arrival), stamp) in
            rows.iter().zip(stored).zip(&arrivals).zip(self.now..)
        {
            if matches!(arrival, Arrival::Clash | Arrival::Duplicate) {
                continue;
            }
            let (key, expired) = (
                row.key.as_deref().unwrap_or_default(),
                stored.take_if(|_| arrival == Arrival::Added),
            );
            let last = |value: &String| Order {
                value: value.as_str().into(),
                place: stamp,
                rank: Rank::Head,
            };
            let job = JobRow {
                handle: stored.as_ref().map_or(0, |letter| letter.handle),
                id: row.id.as_str().into(),
                key: key.into(),
                stage: Stage::Waiting { due: row.due_since.unwrap_or(stamp + ahead(row.delay)) },
                token: None,
                losses: 0,
                has_failed: row.state.is_some(),
                pushed_at: Some(self.now),
                order: row.ordered_by.as_ref().map(last),
            };
            let value = |job: &JobRow| job.order.as_ref().map(|order| order.value.clone());
            match stored {
                None => {
                    expired.into_iter().for_each(|job| self.delete(job, &mut headless));
                    added.push((job, Edit::Insert(row)));
                }
                Some(letter) if job.order.is_none() || value(&job) == value(&letter) => {
                    revived.push((JobRow { order: letter.order, ..job }, Edit::Revive(Some(row))));
                }
                Some(mut letter) => {
                    leave(&mut letter, &mut headless);
                    self.put(letter, Edit::Nothing);
                    added.push((job, Edit::Revive(Some(row))));
                }
            }
        }
        self.revive(revived)?;
        self.advance(headless)?;
        self.append(added)?;
        self.give_turns()?;
        Ok(arrivals)
    }

    /// What would become of each row, given the job that is `stored` under its id.
    fn judge(&self, rows: &[Row], stored: &[Option<JobRow>]) -> Vec<Arrival> {
        let mut seen = HashMap::new();
        let mut arrivals = Vec::new();
        for (row, stored) in rows.iter().zip(stored) {
            let has_expired = |job: &JobRow| matches!(job.stage, Stage::Done { until } if until <= self.horizon());
            let (key, stored) = (
                row.key.as_deref().unwrap_or_default(),
                stored.as_ref().filter(|job| !has_expired(job)),
            );
            let earlier = seen.get(&*row.id).copied();
            let arrival = match (earlier.or(stored.map(|job| &*job.key)), stored) {
                (None, _) => Arrival::Added,
                (Some(owner), _) if owner != key => Arrival::Clash,
                (_, Some(job)) if earlier.is_none() && job.is_dead() => Arrival::Revived,
                _ => Arrival::Duplicate,
            };
            if matches!(arrival, Arrival::Added | Arrival::Revived) {
                seen.insert(&*row.id, key);
            }
            arrivals.push(arrival);
        }
        arrivals
    }
}

/// For a store whose pushes cannot be refused.
#[cfg(feature = "postgres")]
impl<T: Tables> Engine<'_, T> {
    /// What would become of each row, if a push went on past a clash.
    pub(crate) fn foresee(mut self, rows: &[Row]) -> Result<Vec<Arrival>, T::Error> {
        let stored = self.tables.jobs(&Vec::from_iter(rows.iter().map(|row| &*row.id)))?;
        Ok(self.judge(rows, &stored))
    }

    /// Makes dead letters of jobs that have just been pushed, by id and error. Each keeps its place in any sequence.
    pub(crate) fn reject(mut self, jobs: &[(String, String)]) -> Result<(), T::Error> {
        let failures =
            Vec::from_iter(jobs.iter().map(|(_, error)| crate::FailedAttempt::to_stored(0, error)));
        let stored = self.tables.jobs(&Vec::from_iter(jobs.iter().map(|(id, _)| &**id)))?;
        let (stage, reason) = (Stage::Dead { at: self.now }, crate::Reason::NotRetryable);
        let burials = stored.into_iter().zip(jobs).zip(&failures).filter_map(
            |((job, (_, error)), failure)| {
                Some(super::Write::Job(
                    JobRow { stage, ..job? },
                    Edit::Bury { attempts: 0, reason, error, failure },
                ))
            },
        );
        self.tables.write(burials.collect())
    }
}
