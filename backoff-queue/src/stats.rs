//! Counts of a queue's jobs: all together, and by key.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use backoff_core::__private::consumers::Destination;

use crate::limits::{BATCH, check_key};
use crate::store::{Allowance, FORMAT, Micros};
use crate::{Error, JobState, Queue, record};

impl<T> Queue<T> {
    /// Counts the jobs.
    ///
    /// # Errors
    ///
    /// Like every call to a queue, if the store fails or stays unavailable.
    pub async fn stats(&self) -> Result<Stats, Error> {
        self.call(|backend, queue, _| backend.stats(queue)).await
    }

    /// The `limit` keys with the most waiting jobs, most first. After them come up to `limit` others that are
    /// paused, are slowed or have an open breaker, or else have jobs [behind others](KeyStats::held_up).
    /// A `limit` past 1,000 counts as 1,000.
    ///
    /// The jobs with no key count as one more key. In a Redis queue of over 10,000 keys, one that has
    /// less than a 10,000th of the waiting jobs may be passed over.
    pub async fn keys(&self, limit: usize) -> Result<Vec<KeyStats>, Error> {
        let limit = limit.min(BATCH);
        let mut names =
            self.call(move |backend, queue, _| backend.notable_keys(queue, limit)).await?;
        names.push(String::new());
        let mut keys = self.busiest_first(names).await?;
        let mut others = keys.split_off(limit.min(keys.len()));
        others.retain(|key| key.is_restrained() || key.held_up > 0);
        others.sort_by_key(|key| !key.is_restrained());
        keys.extend(others.into_iter().take(limit));
        Ok(keys)
    }

    /// Up to `limit` keys that contain `text`, in any case; 1,000 at most. The key that is just `text` comes first, then those that
    /// are paused, are slowed or have an open breaker, and then those with the most waiting jobs.
    ///
    /// It reads the name of every key that has waiting jobs. Like [`keys`](Self::keys), it leaves out one that has only dead letters.
    ///
    /// ```
    /// use backoff_queue::{NewJob, Queue};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let queue = Queue::<u64>::open(&format!("sqlite://{}/jobs.db", folder.path().display()), "mail").await?;
    /// queue.push_many(["eu.acme", "us.acme", "us.acme", "initech"].map(|key| NewJob::new(7).key(key))).await?;
    ///
    /// let found = queue.find_keys("ACME", 10).await?;
    /// assert!(found.iter().map(|it| it.key()).eq([Some("us.acme"), Some("eu.acme")]));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn find_keys(&self, text: &str, limit: usize) -> Result<Vec<KeyStats>, Error> {
        let (limit, sought) = (limit.min(BATCH), text.to_lowercase());
        let is_match = |key: &str| !key.is_empty() && key.to_lowercase().contains(&sought);
        let (mut longest, mut after) = (Vec::new(), String::new());
        loop {
            let start = after.clone();
            let next = self.call(move |backend, queue, _| backend.lines(queue, &start)).await?;
            // A key that is damaged, and so is read as another, must not make the search go round.
            let Some((last, _)) = next.last().filter(|(last, _)| *last > after) else { break };
            after = last.clone();
            longest.extend(next.into_iter().filter(|(key, _)| is_match(key)));
            longest.sort_by_key(|(key, waiting)| Reverse((key.to_lowercase() == sought, *waiting)));
            longest.truncate(limit);
        }
        let mut names = self.call(|backend, queue, _| backend.notable_keys(queue, 0)).await?;
        names.extend(check_key(text).is_ok().then(|| text.into()));
        names.retain(|key| is_match(key));
        names.extend(longest.into_iter().map(|(key, _)| key));
        let mut keys = self.busiest_first(names).await?;
        keys.sort_by_key(|it| (it.key.to_lowercase() != sought, !it.is_restrained()));
        keys.truncate(limit);
        Ok(keys)
    }

    /// Those of the keys that have live jobs or are restrained, once each.
    async fn busiest_first(&self, names: Vec<String>) -> Result<Vec<KeyStats>, Error> {
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let batches: Vec<_> = self
            .call(move |backend, queue, _| {
                names.chunks(BATCH).map(|names| backend.key_stats(queue, names)).collect()
            })
            .await?;
        let mut keys = batches.concat();
        keys.retain(|key| key.waiting + key.running > 0 || key.is_restrained());
        keys.sort_by_key(|key| Reverse((key.waiting, key.running)));
        Ok(keys)
    }

    /// The counts of one key, whether or not it has jobs. `None` stands for the jobs with no key.
    pub async fn key_stats(&self, key: impl Into<Option<&str>>) -> Result<KeyStats, Error> {
        let key = key.into();
        key.map_or(Ok(()), check_key)?;
        let names = [key.unwrap_or_default().to_owned()];
        let mut stats =
            self.call(move |backend, queue, _| backend.key_stats(queue, &names)).await?;
        stats.pop().ok_or_else(|| Error::no_thread("no reply"))
    }
}

/// How many jobs a queue holds, and what holds them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    pub(crate) waiting: u64,
    pub(crate) due: u64,
    pub(crate) running: u64,
    pub(crate) dead: u64,
    pub(crate) done: u64,
    pub(crate) oldest_due: Option<Duration>,
    pub(crate) is_paused: bool,
    pub(crate) paused_keys: u64,
    pub(crate) open_breakers: u64,
    pub(crate) slowed_keys: u64,
    pub(crate) held_up: u64,
    pub(crate) exists: bool,
}

impl Stats {
    /// Those of a queue that does not exist.
    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]
    pub(crate) const NONE: Self = Self {
        waiting: 0,
        due: 0,
        running: 0,
        dead: 0,
        done: 0,
        oldest_due: None,
        is_paused: false,
        paused_keys: 0,
        open_breakers: 0,
        slowed_keys: 0,
        held_up: 0,
        exists: false,
    };

    /// Jobs that no worker holds, whether [due](Self::due) or [delayed](Self::delayed).
    pub fn waiting(&self) -> u64 {
        self.waiting
    }

    /// Waiting jobs whose time has come, those that something holds up too.
    pub fn due(&self) -> u64 {
        self.due
    }

    /// Waiting jobs whose time has not come.
    pub fn delayed(&self) -> u64 {
        self.waiting.saturating_sub(self.due)
    }

    /// Jobs that a worker holds. A lost worker's count here until their leases end.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// Dead letters.
    pub fn dead(&self) -> u64 {
        self.dead
    }

    /// Jobs that have succeeded, and are still [kept](crate::Worker::keep_done).
    pub fn done(&self) -> u64 {
        self.done
    }

    /// The jobs in a state.
    pub fn count(&self, state: JobState) -> u64 {
        match state {
            JobState::Waiting => self.waiting,
            JobState::Running => self.running,
            JobState::Dead => self.dead,
            JobState::Done => self.done,
        }
    }

    /// For how long the oldest due job has been due, if any is.
    pub fn oldest_due(&self) -> Option<Duration> {
        self.oldest_due
    }

    /// Whether the whole queue is paused.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// How many keys are paused.
    pub fn paused_keys(&self) -> u64 {
        self.paused_keys
    }

    /// How many breakers are open.
    pub fn open_breakers(&self) -> u64 {
        self.open_breakers
    }

    /// The keys whose throttles have learnt a limit. The jobs with no key count as one.
    pub fn slowed_keys(&self) -> u64 {
        self.slowed_keys
    }

    /// The waiting jobs that are behind others in their [order](crate::NewJob::ordered_by).
    pub fn held_up(&self) -> u64 {
        self.held_up
    }

    /// Whether the queue has ever had a push or a pause, or has been [created](Queue::create).
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// The format in which the queue is stored, if it exists.
    pub fn format(&self) -> Option<u32> {
        self.exists.then_some(FORMAT as u32)
    }
}

/// The live jobs of one key, and what holds them up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyStats {
    /// Empty for the jobs with none.
    pub(crate) key: String,
    pub(crate) waiting: u64,
    pub(crate) due: u64,
    pub(crate) running: u64,
    pub(crate) held_up: u64,
    pub(crate) is_paused: bool,
    pub(crate) breaker: Option<OpenBreaker>,
    /// The id of the job with which its open breaker was last probed.
    pub(crate) probe: Option<String>,
    pub(crate) limit: Option<LearnedLimit>,
}

impl KeyStats {
    /// The key, or `None` for the jobs that have none.
    pub fn key(&self) -> Option<&str> {
        Some(self.key.as_str()).filter(|key| !key.is_empty())
    }

    /// Its jobs that no worker holds.
    pub fn waiting(&self) -> u64 {
        self.waiting
    }

    /// Those of them whose time has come.
    pub fn due(&self) -> u64 {
        self.due
    }

    /// Its jobs that a worker holds.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// Its waiting jobs that are behind others in their [order](crate::NewJob::ordered_by).
    pub fn held_up(&self) -> u64 {
        self.held_up
    }

    /// Whether this key is paused, whatever the whole queue is.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Its breaker, if that is open.
    pub fn open_breaker(&self) -> Option<OpenBreaker> {
        self.breaker
    }

    /// What its throttle has learnt, if it has said "slow down".
    pub fn learned_limit(&self) -> Option<LearnedLimit> {
        self.limit
    }

    fn is_restrained(&self) -> bool {
        self.is_paused || self.breaker.is_some() || self.limit.is_some()
    }

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn of_no_queue(keys: &[String]) -> Vec<Self> {
        keys.iter().map(|key| Self { key: key.clone(), ..Self::default() }).collect()
    }

    /// `breaker` has its state and the time of its next probe, if it is open.
    pub(crate) fn new(
        key: &str,
        [waiting, due, running, held_up]: [u64; 4],
        is_paused: bool,
        breaker: Option<(&[u8], Micros)>,
        probe: Option<String>,
        allowance: Allowance,
    ) -> Self {
        let open = |(state, next_probe)| OpenBreaker {
            opened_at: SystemTime::UNIX_EPOCH + Destination::from_stored(state).changed_at(),
            next_probe_at: record::time(next_probe),
        };
        let limit = (allowance.spacing > 0).then_some(LearnedLimit(allowance));
        Self {
            key: key.into(),
            waiting,
            due,
            running,
            held_up,
            is_paused,
            breaker: breaker.map(open),
            probe,
            limit,
        }
    }
}

/// What a key's throttle has learnt that it will take, from all workers together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LearnedLimit(Allowance);

impl LearnedLimit {
    /// Attempts a second.
    pub fn rate(&self) -> f64 {
        1e6 / self.0.spacing as f64
    }

    /// Attempts at once, if it has found a limit on those.
    pub fn concurrency(&self) -> Option<u32> {
        self.0.at_once
    }

    /// The end of the last pause that it has asked for, by the store's clock. That may be past.
    pub fn paused_until(&self) -> Option<SystemTime> {
        (self.0.not_before > 0).then(|| record::time(self.0.not_before))
    }
}

/// A key's breaker, while it is open. Times are by the store's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenBreaker {
    opened_at: SystemTime,
    next_probe_at: SystemTime,
}

impl OpenBreaker {
    /// When it opened.
    pub fn opened_at(&self) -> SystemTime {
        self.opened_at
    }

    /// When the next probe may go, if a job is due by then. While one is running, this is the latest
    /// that it can be.
    pub fn next_probe_at(&self) -> SystemTime {
        self.next_probe_at
    }
}
