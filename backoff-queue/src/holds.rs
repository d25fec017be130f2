//! Finding the job that explains why a key is held up. No store indexes that, so each search reads a few likely jobs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::listing::summaries;
use crate::store::{Backend, Place, Search};
use crate::{Error, JobState, JobSummary, KeyStats, Queue};

/// How many jobs are read at one place of an index.
const SAMPLE: usize = 100;
/// The failures that open a breaker are stored within this of its opening.
const OPENING: Duration = Duration::from_secs(1);

impl<T> Queue<T> {
    /// A job whose [error](JobSummary::error) shows why a key's breaker is open: its last probe, or else the latest
    /// to fail of a few hundred likely ones. It is `None` if the breaker is closed, or no such job is found.
    ///
    /// ```
    /// use backoff_queue::{Job, NewJob, Policy, Queue};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// queue.push_many([1, 2, 3].map(|n| NewJob::new(n).key("acme"))).await?;
    /// let policy: Policy = r#"fixed(delay = "1h"), breaker(after = 3)"#.parse()?;
    /// let opened = async { while queue.stats().await.is_ok_and(|it| it.open_breakers() == 0) {} };
    /// queue.worker(policy, |_: Job<u64>| async { Err("HTTP 503") }).run(opened).await?;
    ///
    /// let cause = queue.breaker_cause(&queue.key_stats("acme").await?).await?;
    /// assert_eq!(cause.unwrap().error(), Some("HTTP 503"));
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable.
    pub async fn breaker_cause(&self, key: &KeyStats) -> Result<Option<JobSummary>, Error> {
        let Some(breaker) = key.open_breaker() else { return Ok(None) };
        let opened_at = breaker.opened_at();
        let just_before = opened_at.checked_sub(OPENING).unwrap_or(opened_at);
        let key = key.clone();
        self.call(move |backend, queue, _| {
            let has_failed = |job: &JobSummary| job.key() == key.key() && job.error().is_some();
            let probe = summaries(backend, queue, key.probe.clone())?.pop();
            if let Some(probe) = probe.filter(has_failed) {
                return Ok(Some(probe));
            }
            // Jobs that were never tried may be on both sides of those that failed. Few of them are delayed.
            let likely = [
                (JobState::Waiting, SystemTime::now()),
                (JobState::Waiting, opened_at),
                (JobState::Waiting, just_before),
                (JobState::Waiting, UNIX_EPOCH),
                (JobState::Dead, just_before),
            ];
            let mut latest = None::<JobSummary>;
            for (state, from) in likely {
                let failed =
                    sample(backend, queue, &key, state, from)?.into_iter().filter(has_failed);
                latest = failed.chain(latest).max_by_key(JobSummary::failed_at);
                if latest.as_ref().and_then(JobSummary::failed_at) >= Some(just_before) {
                    break;
                }
            }
            Ok(latest)
        })
        .await
    }

    /// A job that has failed at the head of an [order](crate::NewJob::ordered_by), and holds up jobs of this key.
    /// It looks ahead of the 100 that have waited longest, and prefers a dead letter to a job that is being retried.
    ///
    /// ```
    /// use backoff_queue::{Job, JobState, NewJob, Policy, Queue};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// let event = |id| NewJob::new(7).id(id).key("acme").ordered_by("order-7");
    /// queue.push_many(["paid", "shipped"].map(event)).await?;
    /// let fail = |_: Job<u64>| async { Err("HTTP 410") };
    /// queue.worker("max = 0".parse::<Policy>()?, fail).until_empty().run(std::future::pending::<()>()).await?;
    ///
    /// let acme = queue.key_stats("acme").await?;
    /// let head = queue.failed_head(&acme).await?.unwrap();
    /// assert_eq!((acme.held_up(), head.id(), head.state()), (1, "paid", JobState::Dead));
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If the store fails or stays unavailable.
    pub async fn failed_head(&self, key: &KeyStats) -> Result<Option<JobSummary>, Error> {
        if key.held_up() == 0 {
            return Ok(None);
        }
        let key = key.clone();
        self.call(move |backend, queue, _| {
            let waiting = sample(backend, queue, &key, JobState::Waiting, UNIX_EPOCH)?;
            let heads = waiting.iter().filter_map(|job| job.held_up_by().map(String::from));
            let failed =
                summaries(backend, queue, heads)?.into_iter().filter(|it| it.error().is_some());
            Ok(failed.min_by_key(|head| (head.state() != JobState::Dead, head.failed_at())))
        })
        .await
    }
}

/// A key's jobs among the first few from a time, in each index of a state. Those that are behind others in their order have their own index.
fn sample(
    backend: &mut dyn Backend,
    queue: &str,
    key: &KeyStats,
    state: JobState,
    from: SystemTime,
) -> Result<Vec<JobSummary>, Error> {
    let at = from.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as f64;
    let after = Place { at, ..Place::START };
    let search = Search { state, key: Some(key.key.clone()), after, size: SAMPLE };
    let places = backend.places(queue, &search)?;
    let ids = places.iter().map(|place| String::from_utf8_lossy(&place.id).into());
    let mut jobs = summaries(backend, queue, ids)?;
    jobs.retain(|job| job.key() == key.key());
    Ok(jobs)
}
