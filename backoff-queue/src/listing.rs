//! Listing a queue's jobs, a bounded batch at a time.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::errors::{Excerpt, Likeness};
use crate::limits::{BATCH, check_key};
use crate::store::{Backend, Detail, Micros, Place, Search, StoredJob};
use crate::{DeadLetter, Error, JobState, JobSummary, Queue};

impl<T> Queue<T> {
    /// The jobs that match, without their payloads: the waiting, the running, the dead and the done.
    ///
    /// ```
    /// use backoff_queue::{Filter, JobState, NewJob, Queue};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// queue.push_many([NewJob::new(7).id("a").key("acme"), NewJob::new(8).id("b")]).await?;
    ///
    /// let mut jobs = queue.jobs(Filter::new().key("acme")).state(JobState::Waiting);
    /// let mut ids = Vec::new();
    /// while let Some(batch) = jobs.next_batch(100).await? {
    ///     ids.extend(batch.iter().map(|job| job.id().to_owned()));
    /// }
    /// assert_eq!(ids, ["a"]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn jobs(&self, filter: Filter) -> Jobs {
        let next = Some(JobCursor::start_of(JobState::ALL[0]));
        Jobs { queue: self.untyped(), filter, only: None, next, searched: 0, read_at: 0 }
    }
}

/// Which jobs to list or change. A new filter matches every job, and each condition narrows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    key: Option<String>,
    error: Option<Excerpt>,
    like: Option<Likeness>,
}

impl Filter {
    /// A filter that matches every job.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the jobs of exactly this key.
    #[must_use]
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Only the jobs whose last error contains this text, in the same case.
    ///
    /// The text may be copied from a list of `backoff queue` or its web page. So any run of white space
    /// matches any other, `\u{1b}` matches that character, and `…` or `[…]` matches whatever was left out.
    #[must_use]
    pub fn error(self, text: impl Into<String>) -> Self {
        Self { error: Some(Excerpt::new(text.into())), ..self }
    }

    /// Only the jobs of one [group](Queue::errors), given its [`error`](crate::ErrorGroup::error) or the error of any job in it.
    ///
    /// An error that a list has shortened with `[…]` takes every kind that begins and ends as it does.
    ///
    /// ```
    /// use backoff_queue::{Change, Filter, Job, NewJob, Policy, Queue};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// queue.push_many([503, 404, 503].map(NewJob::new)).await?;
    /// let fail = |job: Job<u64>| async move { Err(format!("job {}: HTTP {}", job.id(), job.payload())) };
    /// queue.worker("max = 0".parse::<Policy>()?, fail).until_empty().run(std::future::pending::<()>()).await?;
    ///
    /// let unavailable = Filter::new().error_like("job 17: HTTP 503");
    /// assert_eq!(queue.plan(Change::Redrive, unavailable).apply().await?, 2);
    /// # Ok(())
    /// # }
    /// ```
    #[must_use]
    pub fn error_like(self, text: impl AsRef<str>) -> Self {
        Self { like: Some(Likeness::new(text.as_ref())), ..self }
    }

    /// Whether a letter from [`Queue::dead_letters`] matches.
    pub fn matches_letter(&self, letter: &DeadLetter) -> bool {
        self.matches(letter.key(), Some(letter.error()))
    }

    fn matches(&self, key: Option<&str>, error: Option<&str>) -> bool {
        self.key.as_deref().is_none_or(|wanted| key == Some(wanted))
            && self.error.as_ref().is_none_or(|text| error.is_some_and(|error| text.is_in(error)))
            && self.like.as_ref().is_none_or(|like| error.is_some_and(|error| like.fits(error)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::new()
    }

    fn check(&self) -> Result<(), Error> {
        self.key.as_deref().map_or(Ok(()), check_key)?;
        if self.error.as_ref().is_some_and(Excerpt::is_empty) || self.like == Some(Likeness::Empty)
        {
            return Err(Error::invalid("the error to look for is empty"));
        }
        Ok(())
    }
}

/// A list of jobs that is read as it goes. [`Queue::jobs`] makes one.
///
/// Waiting jobs come in the order that they fall due, running ones by id, dead ones oldest first,
/// and done ones in the order that they expire. The list is no snapshot: a job that moves meanwhile
/// may come again, or not at all. Every other job comes once.
///
/// So a list that is read more slowly than its jobs fail or arrive has no end. Bound such a loop by
/// [`is_outpaced`](Self::is_outpaced).
#[derive(Debug)]
#[must_use = "call `next_batch` to read it"]
pub struct Jobs {
    queue: Queue<()>,
    filter: Filter,
    only: Option<JobState>,
    /// `None` at the end.
    next: Option<JobCursor>,
    searched: u64,
    read_at: Micros,
}

impl Jobs {
    /// Only the jobs in this state.
    pub fn state(self, state: JobState) -> Self {
        Self { only: Some(state), ..self }
    }

    /// Starts where an earlier list [had got to](Self::cursor).
    pub fn after(self, cursor: JobCursor) -> Self {
        Self { next: Some(cursor), ..self }
    }

    /// Searches the next 1,000 jobs at most, and gives at most `limit` that match; 0 counts as 1.
    /// **A batch may be empty**: only `None` means that there are no more.
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable, or the filter has an empty text.
    pub async fn next_batch(&mut self, limit: usize) -> Result<Option<Vec<JobSummary>>, Error> {
        let limit = limit.max(1);
        self.filter.check()?;
        let Some(JobCursor { state, place: after }) = self.cursor() else { return Ok(None) };
        // One more than is wanted shows whether the list ends there.
        let size = if self.filter.is_empty() { limit.saturating_add(1).min(BATCH) } else { BATCH };
        let search = Search { state, key: self.filter.key.clone(), after, size };
        let batch = self
            .queue
            .call(move |backend, queue, _| read(backend, queue, &search, Detail::Summary))
            .await?;

        self.read_at = batch.now;
        let (is_last, mut matches) = (batch.jobs.len() < size, Vec::new());
        for (place, id, job) in batch.jobs {
            let job = job.filter(|job| job.state == state).map(|job| JobSummary::new(id, job));
            let is_match =
                job.as_ref().is_some_and(|job| self.filter.matches(job.key(), job.error()));
            if is_match && matches.len() == limit {
                return Ok(Some(matches));
            }
            self.searched += u64::from(job.is_some());
            matches.extend(job.filter(|_| is_match));
            self.next = Some(JobCursor { state, place });
        }
        if is_last {
            self.next = JobState::ALL.get(state.rank() + 1).copied().map(JobCursor::start_of);
        }
        Ok(Some(matches))
    }

    /// Where the next batch would start, or `None` if the end has been reached.
    pub fn cursor(&self) -> Option<JobCursor> {
        let next = self.next.clone()?;
        match self.only {
            Some(only) if next.state.rank() < only.rank() => Some(JobCursor::start_of(only)),
            Some(only) if next.state != only => None,
            _ => Some(next),
        }
    }

    /// How many jobs have been searched so far, whether they matched or not.
    pub fn searched(&self) -> u64 {
        self.searched
    }

    /// Whether it has searched so many more than the `total` that there were at its start, that it may never end.
    pub fn is_outpaced(&self, total: u64) -> bool {
        self.searched > total.saturating_mul(2).saturating_add(BATCH as u64)
    }

    /// The store's clock when the last batch was read.
    pub(crate) fn read_at(&self) -> Micros {
        self.read_at
    }
}

pub(crate) struct Batch {
    /// In order, with their ids. A job is `None` if it has gone since its place was read, or is damaged.
    pub(crate) jobs: Vec<(Place, String, Option<StoredJob>)>,
    now: Micros,
}

pub(crate) fn read(
    backend: &mut dyn Backend,
    queue: &str,
    search: &Search,
    detail: Detail,
) -> Result<Batch, Error> {
    let mut places = backend.places(queue, search)?;
    places.retain(|place| place.order(&search.after).is_gt());
    places.sort_by(Place::order);
    places.truncate(search.size);

    let ids: Vec<_> =
        places.iter().map(|place| String::from_utf8_lossy(&place.id).into()).collect();
    let read = backend.jobs(queue, &ids, detail)?;
    let jobs =
        places.into_iter().zip(ids).zip(read.jobs).map(|((place, id), job)| (place, id, job));
    Ok(Batch { jobs: jobs.collect(), now: read.now })
}

pub(crate) fn summaries(
    backend: &mut dyn Backend,
    queue: &str,
    ids: impl IntoIterator<Item = String>,
) -> Result<Vec<JobSummary>, Error> {
    let mut summaries = Vec::new();
    for ids in Vec::from_iter(BTreeSet::from_iter(ids)).chunks(BATCH) {
        let jobs = ids.iter().zip(backend.jobs(queue, ids, Detail::Summary)?.jobs);
        summaries.extend(jobs.filter_map(|(id, job)| Some(JobSummary::new(id.clone(), job?))));
    }
    Ok(summaries)
}

/// A place in a list of [`Jobs`], which stays valid whatever becomes of the jobs round it.
///
/// It converts to and from text, to cross a request. That text needs no quoting in a shell.
#[derive(Clone, Debug, PartialEq)]
pub struct JobCursor {
    state: JobState,
    place: Place,
}

// The time of a place is never NaN.
impl Eq for JobCursor {}

impl JobCursor {
    fn start_of(state: JobState) -> Self {
        Self { state, place: Place::START }
    }
}

impl fmt::Display for JobCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let Place { at, row, id } = &self.place;
        write!(f, "{}:{at}:{row}:{}", self.state, percent_encode(id, ESCAPED))
    }
}

impl FromStr for JobCursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let read = || {
            let mut fields = text.splitn(4, ':');
            let state = fields.next()?.parse().ok()?;
            let at = fields.next()?.parse().ok().filter(|at: &f64| !at.is_nan())?;
            let row = fields.next()?.parse().ok()?;
            let id = percent_decode_str(fields.next()?).collect();
            Some(Self { state, place: Place { at, row, id } })
        };
        read().ok_or_else(|| Error::invalid("this is no cursor; use one that a list of jobs gave"))
    }
}
