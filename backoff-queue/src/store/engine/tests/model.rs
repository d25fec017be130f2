//! Tables in memory. They know no rule, and break ties as Redis does.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use crate::Reason;
use crate::store::engine::*;
use crate::store::{Micros, micros};

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) jobs: BTreeMap<Arc<str>, JobRow>,
    /// The jobs that were deleted while they had a lease, and those that were ever buried.
    pub(crate) done: Vec<Arc<str>>,
    pub(crate) dead: BTreeMap<Arc<str>, Reason>,
    pub(crate) keys: BTreeMap<Arc<str>, KeyRow>,
    contents: HashMap<Arc<str>, Contents>,
    pause: Pause,
    receipts: HashMap<usize, Receipt>,
}

pub(crate) struct Connection<'a> {
    model: &'a mut Model,
    client: usize,
}

impl Model {
    pub(crate) fn engine<'a>(
        &mut self,
        client: usize,
        now: Duration,
    ) -> Engine<'a, Connection<'_>> {
        Engine::new(Connection { model: self, client }, micros(now))
    }

    /// The jobs to which `rank` gives a number, in the order of those.
    fn sorted<R: Ord>(&self, rank: impl Fn(&JobRow) -> Option<R>) -> Vec<&JobRow> {
        let mut jobs = Vec::from_iter(self.jobs.values().filter(|job| rank(job).is_some()));
        jobs.sort_by_key(|job| rank(job));
        jobs
    }

    fn line(&self, key: &str) -> Vec<&JobRow> {
        self.sorted(|job| job.due_in_line().filter(|_| *job.key == *key))
    }
}

fn lease_end(job: &JobRow) -> Option<Micros> {
    if let Stage::Running { until } = job.stage { Some(until) } else { None }
}

impl Tables for Connection<'_> {
    type Error = Infallible;

    fn pause(&mut self) -> Result<Pause, Infallible> {
        Ok(self.model.pause)
    }

    fn receipt(&mut self) -> Result<Option<Receipt>, Infallible> {
        Ok(self.model.receipts.get(&self.client).cloned())
    }

    fn jobs(&mut self, ids: &[&str]) -> Result<Vec<Option<JobRow>>, Infallible> {
        Ok(ids.iter().map(|&id| self.model.jobs.get(id).cloned()).collect())
    }

    fn find_jobs(&mut self, which: Jobs, limit: usize) -> Result<Vec<JobRow>, Infallible> {
        let found = self.model.sorted(|job| match (which, job.stage) {
            (Jobs::Lapsed(by), Stage::Running { until })
            | (Jobs::Expired(by), Stage::Done { until }) => (until <= by).then_some(until),
            (Jobs::DeadHeads, Stage::Dead { .. }) => (job.rank() == Some(Rank::Head)).then_some(0),
            _ => None,
        });
        Ok(found.into_iter().take(limit).cloned().collect())
    }

    fn lines(&mut self, slices: &[Slice<'_>]) -> Result<Vec<Vec<JobRow>>, Infallible> {
        let read = |slice: &Slice<'_>| match *slice {
            Slice::Oldest { key, skip, count } => {
                self.model.line(key).into_iter().skip(skip).take(count).cloned().collect()
            }
            Slice::Newest { key, by, count } => {
                let due = self
                    .model
                    .line(key)
                    .into_iter()
                    .rev()
                    .filter(|job| job.due_in_line() <= Some(by));
                due.take(count).cloned().collect()
            }
        };
        Ok(slices.iter().map(read).collect())
    }

    fn count(&mut self, keys: &[&str], which: Counted) -> Result<Vec<u32>, Infallible> {
        let counts = |job: &JobRow| match which {
            Counted::Running => lease_end(job).is_some(),
            Counted::Due { by, .. } => job.due_in_line().is_some_and(|due| due <= by),
            Counted::Live => matches!(job.stage, Stage::Waiting { .. } | Stage::Running { .. }),
        };
        let count = |key: &&str| {
            self.model.jobs.values().filter(|job| *job.key == **key && counts(job)).count()
        };
        Ok(keys.iter().map(|key| count(key) as u32).collect())
    }

    fn ends(&mut self, values: &[&str], end: End) -> Result<Vec<Option<JobRow>>, Infallible> {
        let read = |value: &&str| {
            let is_member = |order: &&Order| *order.value == **value && order.rank != Rank::Passed;
            let sequence =
                self.model.sorted(|job| Some(job.order.as_ref().filter(is_member)?.place));
            if end == End::First { sequence.first() } else { sequence.last() }.copied().cloned()
        };
        Ok(values.iter().map(read).collect())
    }

    fn contents(&mut self, jobs: &[&JobRow], bytes: usize) -> Result<Vec<Contents>, Infallible> {
        let mut read = 0;
        let fits = |contents: &&Contents| {
            let fits = read < bytes;
            read += contents.payload.len();
            fits
        };
        Ok(jobs.iter().map(|job| &self.model.contents[&job.id]).take_while(fits).cloned().collect())
    }

    fn keys(&mut self, keys: &[&Arc<str>]) -> Result<Vec<KeyRow>, Infallible> {
        let read = |&key: &&Arc<str>| {
            self.model.keys.get(key).cloned().unwrap_or_else(|| KeyRow::blank(key.clone()))
        };
        Ok(keys.iter().map(read).collect())
    }

    fn find_keys(&mut self, which: Keys, limit: usize) -> Result<Vec<KeyRow>, Infallible> {
        let rank = |row: &&KeyRow| match which {
            Keys::TurnBy(by) => row.turn_at.filter(|&at| at <= by),
            Keys::FilledBelow(most) => row.filled.filter(|&filled| filled < most).map(i64::from),
            Keys::SpacedAbove(least) => row.spaced_by.filter(|&spacing| spacing > least),
            Keys::ReviewBy(by) => row.review_at.filter(|&at| at <= by),
        };
        let mut rows = Vec::from_iter(self.model.keys.values().filter(|row| rank(row).is_some()));
        rows.sort_by_key(rank);
        Ok(rows.into_iter().take(limit).cloned().collect())
    }

    fn next_event(&mut self) -> Result<Option<Micros>, Infallible> {
        let Model { jobs, keys, .. } = &*self.model;
        let is_live = jobs.values().any(|job| job.due_in_line().or(lease_end(job)).is_some());
        let times =
            keys.values().filter_map(|row| row.turn_at).chain(jobs.values().filter_map(lease_end));
        Ok(is_live.then(|| times.min().unwrap_or(NEVER)))
    }

    fn write(&mut self, writes: Vec<Write<'_>>) -> Result<(), Infallible> {
        let Model { jobs, done, dead, keys, contents, pause, receipts } = &mut *self.model;
        for write in writes {
            match write {
                Write::Job(mut job, edit) => {
                    let Contents { payload, state } = contents.entry(job.id.clone()).or_default();
                    match edit {
                        Edit::Nothing | Edit::Claim { .. } | Edit::Renew | Edit::Revive(None) => {}
                        Edit::Insert(row) | Edit::Revive(Some(row)) => {
                            (*payload, *state) =
                                (row.payload.clone(), row.state.clone().map(Into::into));
                        }
                        Edit::Retry { state: new, .. } => *state = Some(new.into()),
                        Edit::Finish { .. } => *state = None,
                        Edit::Bury { reason, .. } => {
                            (*state, _) = (None, dead.insert(job.id.clone(), reason))
                        }
                    }
                    job.has_failed = state.is_some();
                    jobs.insert(job.id.clone(), job);
                }
                Write::Delete(job) => {
                    jobs.remove(&job.id);
                    contents.remove(&job.id);
                    done.extend(job.token.map(|_| job.id));
                }
                Write::Key(row) if row.is_blank() => drop(keys.remove(&row.key)),
                Write::Key(row) => drop(keys.insert(row.key.clone(), row)),
                Write::Pause(new) => *pause = new,
                Write::Receipt(receipt) => drop(receipts.insert(self.client, receipt)),
            }
        }
        Ok(())
    }
}
