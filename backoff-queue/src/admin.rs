//! Looking into a queue, and mending it: single jobs, pauses, upgrades and dead letters.

use crate::limits::{BATCH, check_key};
use crate::store::{Backend, Detail, Place, Search, StoredJob, Switch};
use crate::{Change, Cursor, DeadLetter, Error, JobRecord, JobState, Queue, listing};

impl<T> Queue<T> {
    /// The job of this id, in whatever state, with its payload and its history.
    pub async fn job(&self, id: &str) -> Result<Option<JobRecord>, Error> {
        Ok(self.stored(id).await?.map(|stored| JobRecord::new(id.into(), stored)))
    }

    /// Makes the queue [exist](crate::Stats::exists), as its first push would. One that exists is left as it is.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let url = &format!("sqlite://{}/jobs.db", folder.path().display());
    /// let queue = backoff_queue::Queue::<u64>::open(url, "mail").await?;
    /// assert!(!queue.stats().await?.exists());
    ///
    /// queue.create().await?;
    /// assert!(queue.stats().await?.exists());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn create(&self) -> Result<(), Error> {
        self.call(|backend, queue, _| backend.create(queue)).await
    }

    /// Keeps every worker from claiming jobs, until [`resume`](Self::resume). Running jobs finish,
    /// and pushes go on. Time in a pause does not count toward a `deadline`.
    pub async fn pause(&self) -> Result<(), Error> {
        self.switch(Switch::Pause, None).await
    }

    /// Undoes [`pause`](Self::pause). A key that is paused stays so.
    pub async fn resume(&self) -> Result<(), Error> {
        self.switch(Switch::Resume, None).await
    }

    /// Like [`pause`](Self::pause), for the jobs of one key, those still to be pushed too.
    pub async fn pause_key(&self, key: &str) -> Result<(), Error> {
        self.switch(Switch::Pause, Some(key.into())).await
    }

    /// Undoes [`pause_key`](Self::pause_key).
    pub async fn resume_key(&self, key: &str) -> Result<(), Error> {
        self.switch(Switch::Resume, Some(key.into())).await
    }

    /// Brings a queue that an earlier release wrote up to date, and says whether it needed that. With
    /// SQLite, that is every queue in the file. Opening a queue does this, unless its store was
    /// [opened as existing](crate::Store::open_existing).
    ///
    /// Programs of earlier releases then stop with [`NewerFormat`](crate::ErrorKind::NewerFormat), and lose nothing.
    pub async fn upgrade(&self) -> Result<bool, Error> {
        self.call(|backend, queue, _| backend.upgrade(Some(queue))).await
    }

    /// Removes the waiting jobs of these ids, and says how many there were. A running job stays.
    pub async fn cancel(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.plan_ids(Change::Cancel, ids).apply().await
    }

    /// Makes the waiting jobs of these ids due, and says how many there were. A pause, a breaker, a throttle
    /// or their order still holds them.
    pub async fn run_now(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.plan_ids(Change::RunNow, ids).apply().await
    }

    /// A page of at most `limit` dead letters, oldest first. For the next page, pass the last
    /// letter's [`cursor`](DeadLetter::cursor).
    ///
    /// A page also ends at 1,000 letters, or once its payloads reach 4 MiB. So **only an empty page
    /// means that there are no more**.
    pub async fn dead_letters(
        &self,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Vec<DeadLetter>, Error> {
        let after = after.map_or(Place::START, |cursor| Place {
            at: (u64::from(cursor) as f64).next_up(),
            ..Place::START
        });
        self.call(move |backend, queue, _| {
            letters_after(backend, queue, after.clone(), limit.min(BATCH))
        })
        .await
    }

    /// The dead letter of this id.
    pub async fn dead_letter(&self, id: &str) -> Result<Option<DeadLetter>, Error> {
        let stored = self.stored(id).await?.filter(|job| job.state == JobState::Dead);
        stored.map(|stored| DeadLetter::new(id.into(), stored)).transpose()
    }

    /// Makes these dead letters jobs again, due at once and with no attempts. Says how many there were.
    pub async fn redrive(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.plan_ids(Change::Redrive, ids).apply().await
    }

    /// Redrives every job that is dead now.
    pub async fn redrive_all(&self) -> Result<u64, Error> {
        self.redrive_oldest(u64::MAX).await
    }

    /// Redrives at most `count` dead letters, oldest first.
    pub async fn redrive_oldest(&self, count: u64) -> Result<u64, Error> {
        self.plan_oldest(Change::Redrive, count).apply().await
    }

    /// Deletes these dead letters for good, and says how many there were.
    pub async fn purge(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.plan_ids(Change::Purge, ids).apply().await
    }

    /// Deletes every job that is dead now, for good.
    pub async fn purge_all(&self) -> Result<u64, Error> {
        self.purge_oldest(u64::MAX).await
    }

    /// Deletes at most `count` dead letters for good, oldest first.
    pub async fn purge_oldest(&self, count: u64) -> Result<u64, Error> {
        self.plan_oldest(Change::Purge, count).apply().await
    }

    async fn stored(&self, id: &str) -> Result<Option<StoredJob>, Error> {
        let ids = [id.to_owned()];
        Ok(self
            .call(move |backend, queue, _| backend.jobs(queue, &ids, Detail::Whole))
            .await?
            .jobs
            .pop()
            .flatten())
    }

    async fn switch(&self, switch: Switch, key: Option<String>) -> Result<(), Error> {
        key.as_deref().map_or(Ok(()), check_key)?;
        self.call(move |backend, queue, call| backend.switch(queue, call, switch, key.as_deref()))
            .await
    }
}

/// The page is empty only at the end, though letters may go between the finding of them and the reading.
fn letters_after(
    backend: &mut dyn Backend,
    queue: &str,
    after: Place,
    size: usize,
) -> Result<Vec<DeadLetter>, Error> {
    let mut search = Search { state: JobState::Dead, key: None, after, size };
    loop {
        let found = listing::read(backend, queue, &search, Detail::Whole)?.jobs;
        let Some(last) = found.last().map(|(place, ..)| place.clone()) else {
            return Ok(Vec::new());
        };
        let is_there = |place: &Place, job: &StoredJob| {
            job.state == JobState::Dead && job.position.is_none_or(|at| at == place.at)
        };
        let letters = found.into_iter().filter_map(|(place, id, job)| {
            Some(DeadLetter::new(id, job.filter(|job| is_there(&place, job))?))
        });
        match letters.collect::<Result<Vec<_>, _>>()? {
            letters if letters.is_empty() => search.after = last,
            letters => return Ok(letters),
        }
    }
}
