//! Sequences. Only the head of one is ever in line, and a head that has been claimed stays the head.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Edit, End, Engine, JobRow, Jobs, Order, Rank, Tables, Write, texts};
use crate::limits::BATCH;

/// The values whose sequences may have no head.
pub(super) type Headless = BTreeSet<Arc<str>>;

/// Takes a job out of its sequence, if it is in one.
pub(super) fn leave(job: &mut JobRow, headless: &mut Headless) {
    if let Some(Order { value, place, rank }) = &mut job.order {
        if std::mem::replace(rank, Rank::Passed) == Rank::Head {
            headless.insert(value.clone());
        }
        *place = place.abs();
    }
}

impl<'a, T: Tables> Engine<'a, T> {
    pub(super) fn delete(&mut self, mut job: JobRow, headless: &mut Headless) {
        leave(&mut job, headless);
        self.writes.push(Write::Delete(job));
    }

    /// Makes the first job of each sequence its head.
    pub(super) fn advance(&mut self, headless: Headless) -> Result<(), T::Error> {
        if headless.is_empty() {
            return Ok(());
        }
        for mut first in self.read()?.ends(&texts(&headless), End::First)?.into_iter().flatten() {
            if let Some(order) = first.order.as_mut().filter(|order| order.rank == Rank::Behind) {
                order.rank = Rank::Head;
                self.put(first, Edit::Nothing);
            }
        }
        Ok(())
    }

    /// Stores dead letters as jobs again, each at the place that it had.
    pub(super) fn revive(&mut self, jobs: Vec<(JobRow, Edit<'a>)>) -> Result<(), T::Error> {
        let (mut earliest, mut returning) = (BTreeMap::new(), Vec::new());
        for (mut job, edit) in jobs {
            match job.order.as_mut().filter(|order| order.rank == Rank::Passed) {
                Some(Order { value, place, rank }) => {
                    let first = earliest.entry(value.clone()).or_insert(*place);
                    (*first, *rank) = (*place.min(first), Rank::Behind);
                    returning.push((job, edit));
                }
                None => self.put(job, edit),
            }
        }
        if earliest.is_empty() {
            return Ok(());
        }
        for mut head in
            self.read()?.ends(&texts(earliest.keys()), End::First)?.into_iter().flatten()
        {
            if let Some(order) = head.order.as_mut().filter(|it| it.place > earliest[&it.value]) {
                match head.token {
                    Some(_) => order.place = -order.place,
                    None => order.rank = Rank::Behind,
                }
                self.writes.push(Write::Job(head, Edit::Nothing));
            }
        }
        returning.into_iter().for_each(|(job, edit)| self.put(job, edit));
        self.advance(earliest.into_keys().collect())
    }

    /// Stores jobs, each at the end of any sequence that it has. Their places need only be near the time.
    pub(super) fn append(&mut self, jobs: Vec<(JobRow, Edit<'a>)>) -> Result<(), T::Error> {
        let orders = jobs.iter().filter_map(|(job, _)| job.order.as_ref());
        let values = Headless::from_iter(orders.map(|order| order.value.clone()));
        let mut lasts = BTreeMap::new();
        if !values.is_empty() {
            let ends = self.read()?.ends(&texts(&values), End::Last)?.into_iter();
            lasts.extend(ends.filter_map(|last| last?.order).map(|it| (it.value, it.place.abs())));
        }
        for (mut job, edit) in jobs {
            if let Some(Order { value, place, rank }) = &mut job.order {
                // The clock may have gone back.
                (*place, *rank) = match lasts.get(value) {
                    Some(last) => ((last + 1).max(*place), Rank::Behind),
                    None => (*place, Rank::Head),
                };
                lasts.insert(value.clone(), *place);
            }
            self.put(job, edit);
        }
        Ok(())
    }

    /// Lets jobs past the dead letters that hold them up. Returns whether there may be more of those.
    pub(super) fn pass_dead_letters(&mut self) -> Result<bool, T::Error> {
        let mut headless = Headless::new();
        for mut letter in self.read()?.find_jobs(Jobs::DeadHeads, BATCH)? {
            leave(&mut letter, &mut headless);
            self.put(letter, Edit::Nothing);
        }
        let has_passed = !headless.is_empty();
        self.advance(headless)?;
        Ok(has_passed && !self.read()?.find_jobs(Jobs::DeadHeads, 1)?.is_empty())
    }
}
