//! Changing many jobs: counting them first, and then changing them a batch at a time.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use crate::limits::{BATCH, MAX_DELAY};
use crate::store::{Backend, CallNumber, Detail, End, Place, StoredJob, Target};
use crate::{Error, Filter, JobState, JobSummary, Queue, record};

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
            false => Plan::new(self, change, Choice::Matching { filter, counted: None }),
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
        Plan::new(self, change, Choice::OldestDead { most, last_position: None })
    }
}

/// What a [`Plan`] does to each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change {
    /// Makes a waiting job due, and never later than it was. A pause or a breaker still holds it.
    /// With a filter, it takes only the jobs that are not due yet.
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

    /// Whether to take a job that was found by a search that `began` then.
    fn applies_to(self, job: &JobSummary, began: SystemTime) -> bool {
        // A job that has been made due may fail, and be met again at its new time.
        self != Self::RunNow || job.due_at() > Some(began) && job.failed_at() <= Some(began)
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

/// Which jobs. A count narrows it, so that it takes none that came later.
enum Choice {
    Named(Vec<String>),
    /// These need no search, and so include letters whose positions are damaged.
    OldestDead {
        most: u64,
        last_position: Option<f64>,
    },
    Matching {
        filter: Filter,
        counted: Option<Counted>,
    },
}

/// Where the jobs that were counted end.
struct Counted {
    last_place: Place,
    last_due_at: Option<SystemTime>,
    /// The store's clock as the count began.
    began: SystemTime,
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
    ///
    /// [`RunNow`](Change::RunNow) puts no job off. So a job keeps its own time if that is sooner, and
    /// with a filter the spread ends no later than the last job was due.
    pub fn spread(self, spread: Duration) -> Self {
        Self { spread, ..self }
    }

    /// Calls `report` after each batch.
    pub fn on_progress(self, report: impl FnMut(Progress) + Send + 'static) -> Self {
        Self { report: Box::new(report), ..self }
    }

    /// How many jobs it would change. This changes no job, and **fixes the plan**: however much later
    /// that is applied, it changes no more than so many, and no job that has died or been pushed since.
    /// Format 1 does not know when a job was pushed, so there a new one can take an old one's place.
    ///
    /// # Errors
    ///
    /// As for [`Jobs::next_batch`](crate::Jobs::next_batch), or if the spread is past 100 years.
    pub async fn count(&mut self) -> Result<u64, Error> {
        self.check()?;
        if let Some(count) = self.count {
            return Ok(count);
        }
        let (queue, state, mut count) = (&self.queue, self.change.state(), 0);
        match &mut self.choice {
            Choice::Named(ids) => {
                let mut found = Vec::new();
                for batch in ids.chunks(BATCH) {
                    let asked = batch.to_vec();
                    let jobs = queue.call(move |backend, queue, _| {
                        backend.jobs(queue, &asked, Detail::Summary)
                    });
                    let fits = |(id, job): (&String, Option<StoredJob>)| {
                        (job?.state == state).then(|| id.clone())
                    };
                    found.extend(batch.iter().zip(jobs.await?).filter_map(fits));
                }
                (count, *ids) = (found.len() as u64, found);
            }
            Choice::OldestDead { most, last_position } => {
                count = queue.stats().await?.dead.min(*most);
                let newest =
                    queue.call(|backend, queue, _| backend.dead_ids(queue, End::Newest, 1));
                *last_position = newest.await?.pop().map(|(_, position)| position);
            }
            Choice::Matching { filter, counted } => {
                let mut jobs = queue.jobs(filter.clone()).state(state);
                while let Some(mut batch) = jobs.next_placed(BATCH).await? {
                    let began = jobs.began();
                    batch.retain(|(_, job)| self.change.applies_to(job, began));
                    count += batch.len() as u64;
                    if let Some((last_place, last)) = batch.pop() {
                        *counted = Some(Counted { last_place, last_due_at: last.due_at(), began });
                    }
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
        let total = match &self.choice {
            Choice::Named(ids) if self.spread.is_zero() => ids.len() as u64,
            _ => self.count().await?,
        };
        let mut slots = Slots { began: Instant::now(), spread: self.spread, total, given: 0 };
        match std::mem::replace(&mut self.choice, Choice::Named(Vec::new())) {
            Choice::Named(ids) => {
                for ids in ids.chunks(BATCH) {
                    self.change_batch(ids.to_vec(), &mut slots).await?;
                }
            }
            Choice::OldestDead { last_position, .. } => {
                for start in (0..total).step_by(BATCH) {
                    let size = (total - start).min(BATCH as u64) as usize;
                    let oldest = self
                        .queue
                        .call(move |backend, queue, _| backend.dead_ids(queue, End::Oldest, size));
                    let counted = oldest
                        .await?
                        .into_iter()
                        .filter(|&(_, position)| Some(position) <= last_position);
                    let ids = counted.map(|(id, _)| id).collect();
                    self.change_batch(ids, &mut slots).await?;
                }
            }
            Choice::Matching { filter, counted: Some(counted) } => {
                self.change_matching(filter, &counted, &mut slots).await?;
            }
            Choice::Matching { counted: None, .. } => {}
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
        counted: &Counted,
        slots: &mut Slots,
    ) -> Result<(), Error> {
        let mut jobs = self.queue.jobs(filter).state(self.change.state());
        while let Some(mut batch) = jobs.next_placed(BATCH).await? {
            if let Some(last_due_at) = counted.last_due_at {
                slots.spread =
                    slots.spread.min(last_due_at.duration_since(jobs.began()).unwrap_or_default());
            }
            let is_last =
                batch.last().is_some_and(|(place, _)| place.order(&counted.last_place).is_ge());
            batch.retain(|(place, job)| {
                place.order(&counted.last_place).is_le()
                    && self.change.applies_to(job, jobs.began())
            });
            let mut ids: Vec<_> = batch.iter().map(|(_, job)| job.id().to_owned()).collect();
            // A new letter is past the last place. A new job may be due before it.
            if self.change.state() == JobState::Waiting {
                ids = self.queue.call(pushed_by(ids, counted.began)).await?;
            }
            ids.truncate((slots.total - self.progress.changed).min(BATCH as u64) as usize);
            self.change_batch(ids, slots).await?;
            if is_last || self.progress.changed == slots.total {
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

/// The call that leaves out the jobs that are known to have been pushed after `time`.
fn pushed_by(
    ids: Vec<String>,
    time: SystemTime,
) -> impl FnMut(&mut dyn Backend, &str, CallNumber) -> Result<Vec<String>, Error> {
    move |backend, queue, _| {
        let is_old = |(_, pushed_at): &(_, Option<u64>)| pushed_at.map(record::time) <= Some(time);
        Ok(ids
            .iter()
            .zip(backend.pushed_at(queue, &ids)?)
            .filter(is_old)
            .map(|(id, _)| id.clone())
            .collect())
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
