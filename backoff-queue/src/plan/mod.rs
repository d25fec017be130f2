//! Changing many jobs: counting them first, and then changing them a batch at a time.

mod progress;
mod roll;

use std::collections::HashSet;
use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use backoff_core::__private::consumers::sleep_in_real_time;
pub use progress::{Missed, Progress};
use roll::Roll;

use crate::limits::{BATCH, CALL_TIMEOUT, MAX_DELAY};
use crate::store::{Detail, Target};
use crate::{Error, ErrorKind, Filter, JobState, JobSummary, Queue, record};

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
        Plan::new(self, change, Choice::Matching { filter, most: u64::MAX })
    }

    /// Like [`plan`](Self::plan), for the jobs of these ids.
    pub fn plan_ids(&self, change: Change, ids: impl IntoIterator<Item: AsRef<str>>) -> Plan {
        let mut ids: Vec<_> = ids.into_iter().map(|id| id.as_ref().to_owned()).collect();
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Plan::new(self, change, Choice::Named(ids))
    }

    pub(crate) fn plan_oldest(&self, change: Change, most: u64) -> Plan {
        Plan::new(self, change, Choice::Matching { filter: Filter::new(), most })
    }
}

/// What a [`Plan`] does to each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change {
    /// Makes a waiting job due, and never later than it was. Whatever else holds it up still does.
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
        // One that has failed since may have been found already, at its old place.
        job.failed_at() <= Some(began) && (self != Self::RunNow || job.due_at() > Some(began))
    }
}

/// A change to many jobs, which can be counted before it is made. [`Queue::plan`] makes one.
///
/// It works in batches of 1,000, while workers run on. Each batch is atomic. If a plan fails or is dropped
/// part of the way, another like it does the rest. Past 4 MiB, the ids that it has counted are kept in a temporary file.
#[must_use = "call `apply` to make the change"]
pub struct Plan {
    queue: Queue<()>,
    change: Change,
    choice: Choice,
    spread: Duration,
    /// The jobs that it is to change, once they are counted.
    roll: Option<Roll>,
    /// For a run-now with a filter, when the last of them was due.
    last_due: Option<Instant>,
    progress: Progress,
    report: Box<dyn FnMut(Progress) + Send>,
}

enum Choice {
    Named(Vec<String>),
    /// The first so many.
    Matching {
        filter: Filter,
        most: u64,
    },
}

impl Plan {
    fn new<T>(queue: &Queue<T>, change: Change, choice: Choice) -> Self {
        let (queue, progress, report) = (queue.untyped(), Progress::default(), Box::new(|_| ()));
        Self {
            queue,
            change,
            choice,
            spread: Duration::ZERO,
            roll: None,
            last_due: None,
            progress,
            report,
        }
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

    /// How many jobs it would change. This changes no job, and fixes the plan: however much later that is
    /// applied, it changes none but those very jobs.
    ///
    /// # Errors
    ///
    /// As for [`Jobs::next_batch`](crate::Jobs::next_batch), or if the spread is past 100 years.
    pub async fn count(&mut self) -> Result<u64, Error> {
        let roll = self.take_roll().await?;
        Ok(self.roll.insert(roll).len())
    }

    /// Makes the change, and says to how many jobs.
    ///
    /// # Errors
    ///
    /// As for [`count`](Self::count). The batches before the error stay changed, and
    /// [`Error::is_in_doubt`] says whether the next may be too.
    pub async fn apply(self) -> Result<u64, Error> {
        Ok(self.apply_until(pending::<()>()).await?.changed())
    }

    /// Like [`apply`](Self::apply), but begins no batch once `stop` has completed. It says how many of the
    /// jobs were changed, and why others were missed.
    ///
    /// # Errors
    ///
    /// As for `apply`. A batch that is not answered within five seconds of `stop` is in doubt.
    pub async fn apply_until(mut self, stop: impl Future) -> Result<Progress, Error> {
        let (mut stop, mut is_stopped) = (pin!(stop), false);
        let roll = match &self.choice {
            // With no spread to share out, the store can tell which of them it has.
            Choice::Named(ids) if self.roll.is_none() && self.spread.is_zero() => {
                Roll::of_unseen(ids)?
            }
            _ => tokio::select! {
                roll = self.take_roll() => roll?,
                _ = &mut stop => return Ok(self.progress),
            },
        };
        let (began, total, mut entries) = (Instant::now(), roll.len(), roll.into_entries()?);
        let spread =
            self.last_due.map_or(self.spread, |last_due| self.spread.min(last_due - began));
        let (mut batch, change) = (Vec::new(), self.change);
        self.progress.left = total;
        while self.progress.left > 0 && !is_stopped {
            // A job that is claimed and handed back during the count can be listed twice.
            let mut ids = HashSet::<String>::from_iter(
                batch.iter().map(|entry: &roll::Entry| entry.id.clone()),
            );
            for entry in entries.by_ref().take(BATCH - batch.len()) {
                match entry? {
                    entry if ids.insert(entry.id.clone()) => batch.push(entry),
                    _ => self.progress.left -= 1,
                }
            }
            if batch.is_empty() {
                continue;
            }
            let target = |(entry, number): (&roll::Entry, u64)| {
                let wait =
                    spread.mul_f64(number as f64 / total as f64).saturating_sub(began.elapsed());
                Target { id: entry.id.clone(), wait, seen_at: entry.seen_at }
            };
            let targets =
                Vec::from_iter(batch.iter().zip(total - self.progress.left..).map(target));
            tokio::select! {
                biased;
                _ = &mut stop => break,
                () = tokio::task::yield_now() => {}
            }
            let gives_up = async {
                (&mut stop).await;
                is_stopped = true;
                sleep_in_real_time(CALL_TIMEOUT).await;
            };
            let fates = tokio::select! {
                biased;
                fates = self.queue.call(move |backend, queue, call| backend.change(queue, call, change, &targets)) => fates?,
                () = gives_up => return Err(Error::new(ErrorKind::Unavailable, "the store has not answered")),
            };
            batch.drain(..fates.len());
            fates.into_iter().for_each(|fate| self.progress.note(fate));
            (self.report)(self.progress);
        }
        Ok(self.progress)
    }

    /// The jobs that have been counted, or else those that there are now.
    async fn take_roll(&mut self) -> Result<Roll, Error> {
        if self.spread > MAX_DELAY {
            return Err(Error::invalid("the spread is past the limit of 100 years"));
        }
        if let Some(roll) = self.roll.take() {
            return Ok(roll);
        }
        let (change, mut roll) = (self.change, Roll::new());
        match &self.choice {
            Choice::Named(ids) => {
                for batch in ids.chunks(BATCH) {
                    let asked = batch.to_vec();
                    let read = self
                        .queue
                        .call(move |backend, queue, _| backend.jobs(queue, &asked, Detail::Summary))
                        .await?;
                    let fitting = batch.iter().zip(read.jobs).filter(|(_, job)| {
                        job.as_ref().is_some_and(|job| job.state == change.state())
                    });
                    fitting.into_iter().try_for_each(|(id, _)| roll.add(id, Some(read.now)))?;
                }
            }
            Choice::Matching { filter, most } => {
                let (mut jobs, mut began) =
                    (self.queue.jobs(filter.clone()).state(change.state()), None);
                while roll.len() < *most
                    && let Some(batch) =
                        jobs.next_batch((most - roll.len()).min(BATCH as u64) as usize).await?
                {
                    let now = record::time(jobs.read_at());
                    let began = *began.get_or_insert(now);
                    for job in batch.iter().filter(|job| change.applies_to(job, began)) {
                        roll.add(job.id(), Some(jobs.read_at()))?;
                        let due_in =
                            job.due_at().map(|due| due.duration_since(now).unwrap_or_default());
                        self.last_due = due_in.map(|due_in| Instant::now() + due_in.min(MAX_DELAY));
                    }
                    self.progress.searched = jobs.searched();
                    (self.report)(self.progress);
                }
            }
        }
        Ok(roll)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("queue", &self.queue)
            .field("change", &self.change)
            .field("spread", &self.spread)
            .field("count", &self.roll.as_ref().map(Roll::len))
            .finish_non_exhaustive()
    }
}
