//! Searches of a whole queue, which may be too long for one request. Each request takes its search
//! a little further, and shows what it has.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backoff_queue::{Error, Errors, Jobs, Stats};
use tokio::time::Instant;

use crate::queue::Queue;
use crate::queue::filter::Conditions;
use crate::queue::jobs::STATES;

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

/// The searches of one kind that are under way or took more than one request, oldest first.
pub(super) struct Shelf<S>(Mutex<Vec<Arc<Kept<S>>>>);

struct Kept<S> {
    queue: String,
    conditions: Conditions,
    /// Those who view the same search take turns to advance it.
    state: tokio::sync::Mutex<State<S>>,
}

struct State<S> {
    search: S,
    has_more: bool,
    requests: u32,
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
        let kept = self.find_or_add(queue, conditions, new);
        let (mut state, began) = (kept.state.lock().await, Instant::now());
        state.requests += 1;
        while state.has_more && began.elapsed() < TURN {
            state.has_more = state.search.step().await?;
            state.stepped_at = Instant::now();
        }
        if state.requests == 1 && !state.has_more {
            self.all().retain(|other| !Arc::ptr_eq(other, &kept));
        }
        Ok(show(&state.search, !state.has_more))
    }

    fn find_or_add(&self, queue: &str, conditions: &Conditions, search: S) -> Arc<Kept<S>> {
        let mut all = self.all();
        all.retain(|kept| {
            !kept.state.try_lock().is_ok_and(|it| it.stepped_at.elapsed() > KEPT_FOR)
        });
        if let Some(kept) = all.iter().find(|it| it.queue == queue && it.conditions == *conditions)
        {
            return kept.clone();
        }
        if all.len() == MOST_KEPT {
            all.remove(0);
        }
        let state =
            State { search, has_more: true, requests: 0, stepped_at: Instant::now() }.into();
        let kept = Arc::new(Kept { queue: queue.into(), conditions: conditions.clone(), state });
        all.push(kept.clone());
        kept
    }

    fn all(&self) -> MutexGuard<'_, Vec<Arc<Kept<S>>>> {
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
            count.is_whole = jobs.cursor().is_none() || jobs.is_outpaced(*total);
        }
        Ok(self.0.iter().any(|(count, ..)| !count.is_whole))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps that it has left, each of a tenth of a second.
    struct Slow(u32);

    impl Search for Slow {
        async fn step(&mut self) -> Result<bool, Error> {
            tokio::time::sleep(Duration::from_millis(100)).await;
            self.0 -= 1;
            Ok(self.0 > 0)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn viewers_share_a_long_search_and_a_short_one_is_made_afresh() {
        let (shelf, all) = (Shelf::default(), Conditions::default());
        let left = async |steps| shelf.advance("q", &all, Slow(steps), |it, _| it.0).await.unwrap();
        assert_eq!(left(3).await, 0);
        assert_eq!(tokio::join!(biased; left(12), left(12)), (7, 2));
        assert_eq!([left(12).await, left(12).await], [0, 0]);
        tokio::time::sleep(2 * KEPT_FOR).await;
        assert_eq!(left(12).await, 7);
    }
}
