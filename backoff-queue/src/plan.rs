//! Changing many jobs: counting them first, and then changing them a batch at a time.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, Instant};

use crate::limits::{BATCH, MAX_DELAY};
use crate::store::{Detail, Place, Target};
use crate::{Error, Filter, JobState, Queue};

impl<T> Queue<T> {
    /// Plans a change to every job that matches, and is in the state that the change needs.
    ///
    /// ```
    /// use backoff_queue::{Change, Filter, NewJob, Queue};
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// let later = |order| NewJob::new(order).key("acme").delay(Duration::from_secs(3600));
    /// queue.push_many([later(7), later(8)]).await?;
    ///
    /// let mut plan = queue.plan(Change::RunNow, Filter::new().key("acme"));
    /// assert_eq!(plan.count().await?, 2); // Nothing has changed yet.
    /// assert_eq!(plan.spread(Duration::from_secs(600)).apply().await?, 2);
    /// assert_eq!(queue.stats().await?.due(), 1); // The other is due in five minutes.
    /// # Ok(())
    /// # }
    /// ```
    pub fn plan(&self, change: Change, filter: Filter) -> Plan {
        match filter.is_empty() && change.state() == JobState::Dead {
            true => self.plan_oldest(change, u64::MAX),
            false => Plan::new(self, change, Choice::Matching { filter, last: None }),
        }
    }

    /// Like [`plan`](Self::plan), for the jobs of these ids.
    pub fn plan_ids(&self, change: Change, ids: impl IntoIterator<Item: AsRef<str>>) -> Plan {
        let mut ids: Vec<_> = ids.into_iter().map(|id| id.as_ref().to_owned()).collect();
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Plan::new(self, change, Choice::Named(ids))
    }

    pub(crate) fn plan_oldest(&self, change: Change, most: u64) -> Plan {
        Plan::new(self, change, Choice::OldestDead { most })
    }
}

/// What a [`Plan`] does to each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change {
    /// Makes a waiting job due, and never later than it was. A pause or a breaker still holds it.
    RunNow,
    /// Makes a dead letter a job again, with no attempts.
    Redrive,
    /// Removes a waiting job.
    Cancel,
    /// Deletes a dead letter for good.
    Purge,
}

impl Change {
    /// The state of the jobs that it can change.
    pub fn state(self) -> JobState {
        match self {
            Self::RunNow | Self::Cancel => JobState::Waiting,
            Self::Redrive | Self::Purge => JobState::Dead,
        }
    }
}

/// A change to many jobs, which can be counted before it is made. [`Queue::plan`] makes one.
///
/// It works in batches of 1,000, while workers run on, and holds no more than one in memory. Each
/// batch is atomic. If a plan fails or is dropped part of the way, another like it does the rest.
#[must_use = "call `apply` to make the change"]
pub struct Plan {
    queue: Queue<()>,
    change: Change,
    choice: Choice,
    spread: Duration,
    count: Option<u64>,
    progress: Progress,
    report: Box<dyn FnMut(Progress) + Send>,
}

enum Choice {
    Named(Vec<String>),
    /// These need no search, and so include letters whose places are damaged.
    OldestDead {
        most: u64,
    },
    /// `last` is the place of the last job that was counted.
    Matching {
        filter: Filter,
        last: Option<Place>,
    },
}

/// How far a [`Plan`] has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    searched: u64,
    changed: u64,
}

impl Progress {
    /// How many jobs were searched, to count those that match a filter.
    pub fn searched(&self) -> u64 {
        self.searched
    }

    /// How many have been changed.
    pub fn changed(&self) -> u64 {
        self.changed
    }
}

impl Plan {
    fn new<T>(queue: &Queue<T>, change: Change, choice: Choice) -> Self {
        let (queue, progress, report) = (queue.untyped(), Progress::default(), Box::new(|_| ()));
        Self { queue, change, choice, spread: Duration::ZERO, count: None, progress, report }
    }

    /// Makes the jobs due one after another over this time, evenly, and not all at once. It has no
    /// effect on a cancel or a purge.
    pub fn spread(self, spread: Duration) -> Self {
        Self { spread, ..self }
    }

    /// Calls `report` after each batch.
    pub fn on_progress(self, report: impl FnMut(Progress) + Send + 'static) -> Self {
        Self { report: Box::new(report), ..self }
    }

    /// How many jobs it would change. This changes nothing, and a second call gives the same answer.
    ///
    /// Jobs that die after the count are left out of the plan, and so are waiting jobs that are due
    /// later than all that were counted.
    ///
    /// # Errors
    ///
    /// As for [`Jobs::next_batch`](crate::Jobs::next_batch), or if the spread is past 100 years.
    pub async fn count(&mut self) -> Result<u64, Error> {
        self.check()?;
        if let Some(count) = self.count {
            return Ok(count);
        }
        let (state, mut count) = (self.change.state(), 0);
        match &mut self.choice {
            Choice::Named(ids) => {
                for ids in ids.chunks(BATCH).map(<[_]>::to_vec) {
                    let jobs = self
                        .queue
                        .call(move |backend, queue, _| backend.jobs(queue, &ids, Detail::Summary))
                        .await?;
                    count += jobs.iter().flatten().filter(|job| job.state == state).count() as u64;
                }
            }
            Choice::OldestDead { most } => count = self.queue.stats().await?.dead.min(*most),
            Choice::Matching { filter, last } => {
                let mut jobs = self.queue.jobs(filter.clone()).state(state);
                while let Some(mut batch) = jobs.next_placed(BATCH).await? {
                    count += batch.len() as u64;
                    *last = batch.pop().map(|(place, _)| place).or(last.take());
                    self.progress.searched = jobs.searched();
                    (self.report)(self.progress);
                }
            }
        }
        Ok(*self.count.insert(count))
    }

    /// Makes the change, and says to how many jobs.
    ///
    /// # Errors
    ///
    /// As for [`count`](Self::count). The batches before the error stay changed.
    pub async fn apply(mut self) -> Result<u64, Error> {
        self.check()?;
        let total = match &self.choice {
            Choice::Named(ids) => ids.len() as u64,
            _ => self.count().await?,
        };
        let mut slots = Slots { began: Instant::now(), spread: self.spread, total, given: 0 };
        match std::mem::replace(&mut self.choice, Choice::Named(Vec::new())) {
            Choice::Named(ids) => {
                for ids in ids.chunks(BATCH) {
                    self.change_batch(ids.to_vec(), &mut slots).await?;
                }
            }
            Choice::OldestDead { .. } => {
                // Up to the count, or jobs that die again as fast as they are redriven would never end it.
                for start in (0..total).step_by(BATCH) {
                    let size = (total - start).min(BATCH as u64) as usize;
                    let ids =
                        self.queue.call(move |backend, queue, _| backend.oldest_dead(queue, size));
                    let ids = ids.await?;
                    self.change_batch(ids, &mut slots).await?;
                }
            }
            Choice::Matching { filter, last: Some(last) } => {
                self.change_matching(filter, &last, &mut slots).await?;
            }
            Choice::Matching { last: None, .. } => {}
        }
        Ok(self.progress.changed)
    }

    fn check(&self) -> Result<(), Error> {
        match self.spread > MAX_DELAY {
            true => Err(Error::invalid("the spread is past the limit of 100 years")),
            false => Ok(()),
        }
    }

    async fn change_matching(
        &mut self,
        filter: Filter,
        last: &Place,
        slots: &mut Slots,
    ) -> Result<(), Error> {
        let mut jobs = self.queue.jobs(filter).state(self.change.state());
        while let Some(mut batch) = jobs.next_placed(BATCH).await? {
            let is_last = batch.last().is_some_and(|(place, _)| place.order(last).is_ge());
            batch.retain(|(place, _)| place.order(last).is_le());
            // A job that this has made due may fail, and be met again at its new time.
            if self.change == Change::RunNow {
                batch.retain(|(_, job)| job.failed_at() <= jobs.began());
            }
            let ids = batch.iter().map(|(_, job)| job.id().to_owned()).collect();
            self.change_batch(ids, slots).await?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    async fn change_batch(&mut self, ids: Vec<String>, slots: &mut Slots) -> Result<(), Error> {
        if ids.is_empty() {
            return Ok(());
        }
        let (change, elapsed) = (self.change, slots.began.elapsed());
        let target = |id| Target { id, wait: slots.next().saturating_sub(elapsed) };
        let targets: Vec<_> = ids.into_iter().map(target).collect();
        self.progress.changed += self
            .queue
            .call(move |backend, queue, call| backend.change(queue, call, change, &targets))
            .await?;
        (self.report)(self.progress);
        Ok(())
    }
}

/// The times, from when a change began, at which its jobs are to be due.
struct Slots {
    began: Instant,
    spread: Duration,
    total: u64,
    given: u64,
}

impl Slots {
    fn next(&mut self) -> Duration {
        let share = self.given.min(self.total) as f64 / self.total.max(1) as f64;
        self.given += 1;
        self.spread.mul_f64(share)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("queue", &self.queue)
            .field("change", &self.change)
            .field("spread", &self.spread)
            .field("count", &self.count)
            .finish_non_exhaustive()
    }
}
