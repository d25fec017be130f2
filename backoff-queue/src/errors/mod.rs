//! Counting jobs by the kind of their last error.

mod kind;
mod pattern;
mod tally;

use std::cmp::Reverse;
use std::collections::HashMap;

pub(crate) use pattern::{Excerpt, Likeness};
use tally::Tally;

use crate::limits::BATCH;
use crate::{Error, Filter, JobState, JobSummary, Jobs, Queue, Stats};

const MOST_KINDS: usize = 2000;
/// All kinds share this room, so that a few kinds can have exact counts of many keys.
const MOST_KEYS: usize = 50_000;
const KEYS_OF_A_GROUP: usize = 20;

impl<T> Queue<T> {
    /// Groups the jobs that match by the kind of their last error. A job that has never failed is in no group.
    ///
    /// ```
    /// use backoff_queue::{Filter, Job, JobState, NewJob, Policy, Queue};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// queue.push_many([503, 404, 503].map(|status| NewJob::new(status).key("acme"))).await?;
    /// let fail = |job: Job<u64>| async move { Err(format!("job {}: HTTP {}", job.id(), job.payload())) };
    /// queue.worker("max = 0".parse::<Policy>()?, fail).until_empty().run(std::future::pending::<()>()).await?;
    ///
    /// let groups = queue.errors(Filter::new()).state(JobState::Dead).search_all().await?;
    /// let kinds: Vec<_> = groups.iter().map(|group| (group.error(), group.count())).collect();
    /// assert_eq!(kinds, [("job *: HTTP 503", 2), ("job *: HTTP 404", 1)]);
    /// assert!(groups[0].keys().eq([("acme", 2)]));
    /// # Ok(())
    /// # }
    /// ```
    pub fn errors(&self, filter: Filter) -> Errors {
        Errors {
            queue: self.untyped(),
            lists: JobState::ALL
                .map(|state| (state, self.jobs(filter.clone()).state(state)))
                .into(),
            at_start: None,
            searched: 0,
            failed: 0,
            kinds: Tally::new(MOST_KINDS),
            keys: Tally::new(MOST_KEYS),
        }
    }
}

/// A search for the kinds of error in a queue. [`Queue::errors`] makes one.
///
/// It is no snapshot: as in a [list](Jobs), a job that moves meanwhile may be counted twice, or not at all.
/// It ends even if jobs fail faster than it reads, and its memory is bounded however many there are.
///
/// ```
/// use backoff_queue::{Filter, Queue};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
/// queue.push(&7).await?;
///
/// let mut errors = queue.errors(Filter::new());
/// while errors.search_next().await? {
///     println!("{} kinds in {} jobs so far", errors.groups().len(), errors.searched());
/// }
/// assert_eq!((errors.searched(), errors.groups().len(), errors.ungrouped()), (1, 0, 0));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "call `search_all` or `search_next` to search"]
pub struct Errors {
    queue: Queue<()>,
    /// A list for each state that is still to be searched.
    lists: Vec<(JobState, Jobs)>,
    at_start: Option<Stats>,
    searched: u64,
    /// The jobs that matched and had an error.
    failed: u64,
    kinds: Tally<String, Kind>,
    /// By the `number` of a kind, and a key.
    keys: Tally<(u64, String), ()>,
}

/// What is kept of one kind of error.
#[derive(Debug)]
struct Kind {
    /// No other kind has it, nor does this one if it is dropped and found again.
    number: u64,
    example: String,
    by_state: [u64; JobState::ALL.len()],
    with_key: u64,
}

impl Errors {
    /// Only the jobs in this state.
    pub fn state(mut self, state: JobState) -> Self {
        self.lists.retain(|&(of, _)| of == state);
        self
    }

    /// Searches to the end, and gives the [groups](Self::groups).
    ///
    /// # Errors
    ///
    /// As for [`search_next`](Self::search_next).
    pub async fn search_all(&mut self) -> Result<Vec<ErrorGroup>, Error> {
        while self.search_next().await? {}
        Ok(self.groups())
    }

    /// Searches up to 1,000 more jobs, and says whether there may be others.
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable, or the filter has an empty text. The next call goes on from the same place.
    pub async fn search_next(&mut self) -> Result<bool, Error> {
        let Some((state, jobs)) = self.lists.first_mut() else { return Ok(false) };
        let at_start = match self.at_start {
            Some(stats) => stats,
            None => *self.at_start.insert(self.queue.stats().await?),
        };
        let before = jobs.searched();
        let batch = jobs.next_batch(BATCH).await?.unwrap_or_default();
        self.searched += jobs.searched() - before;
        // Each state has its own bound, so that a flood of waiting jobs cannot hide the dead letters.
        if jobs.cursor().is_none() || jobs.is_outpaced(at_start.count(*state)) {
            drop(self.lists.remove(0));
        }
        batch.iter().for_each(|job| self.add(job));
        Ok(!self.lists.is_empty())
    }

    /// How many jobs have been searched so far, whether they matched or not.
    pub fn searched(&self) -> u64 {
        self.searched
    }

    /// The kinds that have been found so far, the commonest first.
    pub fn groups(&self) -> Vec<ErrorGroup> {
        let mut keys = HashMap::<_, Vec<_>>::new();
        for ((number, key), count, ()) in self.keys.iter() {
            keys.entry(*number).or_default().push((Reverse(count), key));
        }
        let group = |(error, _, kind): (&String, u64, &Kind)| {
            let mut keys = keys.remove(&kind.number).unwrap_or_default();
            keys.sort_unstable();
            keys.truncate(KEYS_OF_A_GROUP);
            let keys = Vec::from_iter(keys.iter().map(|&(count, key)| (key.clone(), count.0)));
            ErrorGroup {
                error: error.clone(),
                example: kind.example.clone(),
                by_state: kind.by_state,
                has_more_keys: keys.iter().map(|(_, count)| count).sum::<u64>() < kind.with_key,
                keys,
            }
        };
        let mut groups = Vec::from_iter(self.kinds.iter().map(group));
        groups.sort_by(|a, b| b.count().cmp(&a.count()).then_with(|| a.error.cmp(&b.error)));
        groups
    }

    /// How many jobs had an error, and are in no group. It is 0 unless there are over 2,000 kinds.
    ///
    /// Past that, the rarest kinds are dropped to make room, and a group's count may be too low. A kind that
    /// has over a thousandth of the errors is always found, however late it first comes.
    pub fn ungrouped(&self) -> u64 {
        self.failed - self.kinds.iter().map(|(_, count, _)| count).sum::<u64>()
    }

    fn add(&mut self, job: &JobSummary) {
        let Some(error) = job.error() else { return };
        self.failed += 1;
        let kind = self.kinds.add(kind::of(error), || Kind {
            number: self.failed,
            example: error.into(),
            by_state: Default::default(),
            with_key: 0,
        });
        kind.by_state[job.state().rank()] += 1;
        if let Some(key) = job.key() {
            kind.with_key += 1;
            self.keys.add((kind.number, key.into()), || ());
        }
    }
}

/// The jobs whose last errors are of one kind. [`Queue::errors`] has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorGroup {
    error: String,
    example: String,
    by_state: [u64; JobState::ALL.len()],
    keys: Vec<(String, u64)>,
    has_more_keys: bool,
}

impl ErrorGroup {
    /// What their errors have in common, on one line. [`Filter::error_like`] takes it.
    ///
    /// A `*` stands for each id, number, time, URL, and IP or e-mail address. A number that says what went
    /// wrong stays, as in `HTTP 503` and `exit status 137`. Only the ends of a very long error count.
    pub fn error(&self) -> &str {
        &self.error
    }

    /// The error of one of the jobs, as it is stored.
    pub fn example(&self) -> &str {
        &self.example
    }

    /// How many jobs there are.
    pub fn count(&self) -> u64 {
        self.by_state.iter().sum()
    }

    /// How many of them are in this state.
    pub fn count_in(&self, state: JobState) -> u64 {
        self.by_state[state.rank()]
    }

    /// The 20 commonest keys of the jobs at most, the commonest first, each with its count. Those counts may
    /// be too low if all the groups together have over 50,000 keys.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.keys.iter().map(|(key, count)| (key.as_str(), *count))
    }

    /// Whether some of the jobs have a key, and are not counted in [`keys`](Self::keys).
    pub fn has_more_keys(&self) -> bool {
        self.has_more_keys
    }
}
