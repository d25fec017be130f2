//! Searches of a whole queue, which may be too long for one request. Each request takes its search
//! a little further, and shows what it has.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backoff_queue::{Error, Errors, JobState, Jobs, Stats};

use crate::queue::Queue;
use crate::queue::filter::Conditions;

pub(super) const STATES: [JobState; 4] =
    [JobState::Waiting, JobState::Running, JobState::Dead, JobState::Done];

/// How long one request searches.
const TURN: Duration = Duration::from_millis(500);
/// A search that took several requests is kept for this long after its last step, so that its
/// reader can turn pages and change tabs.
const KEPT_FOR: Duration = Duration::from_secs(30);
const MOST_KEPT: usize = 8;

#[derive(Default)]
pub(super) struct Searches {
    pub(super) tallies: Shelf<Tally>,
    pub(super) errors: Shelf<Errors>,
}

impl Searches {
    /// Drops what a change to this queue has outdated.
    pub(super) fn forget(&self, queue: &str) {
        self.tallies.all().retain(|kept| kept.queue != queue);
        self.errors.all().retain(|kept| kept.queue != queue);
    }
}

pub(super) trait Search {
    /// Searches one more batch, and returns whether there is another.
    async fn step(&mut self) -> Result<bool, Error>;
}

/// The searches of one kind that took more than one request, oldest first.
pub(super) struct Shelf<S>(Mutex<Vec<Kept<S>>>);

struct Kept<S> {
    queue: String,
    conditions: Conditions,
    search: S,
    has_more: bool,
    stepped_at: Instant,
}

impl<S> Default for Shelf<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S: Search> Shelf<S> {
    /// Goes on with the search for these conditions, or else with `new`. `show` is told whether it has ended.
    pub(super) async fn advance<T>(
        &self,
        queue: &str,
        conditions: &Conditions,
        new: S,
        show: impl FnOnce(&S, bool) -> T,
    ) -> Result<T, Error> {
        let began = Instant::now();
        let found = {
            let mut all = self.all();
            all.retain(|kept| began - kept.stepped_at < KEPT_FOR);
            all.extract_if(.., |kept| kept.queue == queue && kept.conditions == *conditions).last()
        };
        let is_long = found.is_some();
        let mut kept = found.unwrap_or_else(|| {
            let (queue, conditions) = (queue.into(), conditions.clone());
            Kept { queue, conditions, search: new, has_more: true, stepped_at: began }
        });
        while kept.has_more && began.elapsed() < TURN {
            kept.has_more = kept.search.step().await?;
            kept.stepped_at = Instant::now();
        }
        let shown = show(&kept.search, !kept.has_more);
        if is_long || kept.has_more {
            let mut all = self.all();
            all.push(kept);
            let excess = all.len().saturating_sub(MOST_KEPT);
            all.drain(..excess);
        }
        Ok(shown)
    }

    fn all(&self) -> MutexGuard<'_, Vec<Kept<S>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Search for Errors {
    async fn step(&mut self) -> Result<bool, Error> {
        self.search_next().await
    }
}

/// Counts the jobs that match a filter, in each state.
pub(super) struct Tally([(Count, Jobs, u64); 4]);

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) jobs: u64,
    /// Otherwise there may be more.
    pub(super) is_whole: bool,
}

impl Tally {
    pub(super) fn new(queue: &Queue, stats: &Stats, conditions: &Conditions) -> Self {
        Self(STATES.map(|state| {
            let count = Count { jobs: 0, is_whole: stats.count(state) == 0 };
            (count, queue.jobs(conditions.filter()).state(state), stats.count(state))
        }))
    }

    /// In the order of `STATES`.
    pub(super) fn counts(&self) -> [Count; 4] {
        self.0.each_ref().map(|&(count, ..)| count)
    }
}

impl Search for Tally {
    async fn step(&mut self) -> Result<bool, Error> {
        for (count, jobs, total) in self.0.iter_mut().filter(|(count, ..)| !count.is_whole) {
            count.jobs += jobs.next_batch(usize::MAX).await?.unwrap_or_default().len() as u64;
            // A list has no end if its jobs fail or arrive faster than it is read.
            count.is_whole = jobs.cursor().is_none() || jobs.searched() > 2 * *total + 1000;
        }
        Ok(self.0.iter().any(|(count, ..)| !count.is_whole))
    }
}
