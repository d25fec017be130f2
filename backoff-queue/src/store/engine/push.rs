//! New jobs, and what becomes of an id that is taken.

use std::collections::HashMap;

use super::order::{Headless, leave};
use super::{Edit, Engine, JobRow, Order, Rank, Stage, Tables};
use crate::store::{Arrival, Row, ahead};

impl<'a, T: Tables> Engine<'a, T> {
    /// As [`Backend::push`](crate::store::Backend::push).
    pub(crate) fn push(mut self, rows: &'a [Row]) -> Result<Vec<Arrival>, T::Error> {
        let stored = self.tables.jobs(&Vec::from_iter(rows.iter().map(|row| &*row.id)))?;
        let (mut arrivals, mut seen, mut headless) = (Vec::new(), HashMap::new(), Headless::new());
        let (mut revived, mut added) = (Vec::new(), Vec::new());
        for ((row, mut stored), stamp) in rows.iter().zip(stored).zip(self.now..) {
            let key = row.key.as_deref().unwrap_or_default();
            let has_expired = |job: &mut JobRow| matches!(job.stage, Stage::Done { until } if until <= self.horizon());
            let expired = stored.take_if(has_expired);
            let earlier = seen.get(&*row.id).copied();
            let arrival = match (earlier.or(stored.as_ref().map(|job| &*job.key)), &stored) {
                (None, _) => Arrival::Added,
                (Some(owner), _) if owner != key => Arrival::Clash,
                (_, Some(job)) if earlier.is_none() && job.is_dead() => Arrival::Revived,
                _ => Arrival::Duplicate,
            };
            arrivals.push(arrival);
            match arrival {
                Arrival::Clash => break,
                Arrival::Duplicate => continue,
                Arrival::Added | Arrival::Revived => seen.insert(&*row.id, key),
            };

            let last = |value: &String| Order {
                value: value.as_str().into(),
                place: stamp,
                rank: Rank::Head,
            };
            let job = JobRow {
                handle: stored.as_ref().map_or(0, |letter| letter.handle),
                id: row.id.as_str().into(),
                key: key.into(),
                stage: Stage::Waiting { due: stamp + ahead(row.delay) },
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

    /// Makes a dead letter of a job that has just been pushed. It keeps its place in any sequence.
    #[cfg(feature = "postgres")]
    pub(crate) fn reject(mut self, id: &str, error: &str) -> Result<(), T::Error> {
        let (reason, failure) =
            (crate::Reason::NotRetryable, &crate::FailedAttempt::to_stored(0, error));
        let (stage, edit) =
            (Stage::Dead { at: self.now }, Edit::Bury { attempts: 0, reason, error, failure });
        let job = self.tables.jobs(&[id])?.into_iter().flatten();
        self.tables.write(job.map(|job| super::Write::Job(JobRow { stage, ..job }, edit)).collect())
    }
}
