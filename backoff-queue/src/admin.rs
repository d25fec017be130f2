//! Looking into a queue, and mending it: single jobs, pauses, upgrades and dead letters.

use crate::limits::{BATCH, check_key};
use crate::store::{Detail, Letters, Switch};
use crate::{Change, Cursor, DeadLetter, Error, JobRecord, Queue};

impl<T> Queue<T> {
    /// The job of this id, in whatever state, with its payload and its history.
    pub async fn job(&self, id: &str) -> Result<Option<JobRecord>, Error> {
        let ids = [id.to_owned()];
        let stored = self.call(move |backend, queue, _| backend.jobs(queue, &ids, Detail::Whole));
        Ok(stored.await?.pop().flatten().map(|stored| JobRecord::new(id.into(), stored)))
    }

    /// Keeps every worker from claiming jobs, until [`resume`](Self::resume). Running jobs finish,
    /// and pushes go on. Deadlines run on too, but each job still gets its next attempt.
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

    /// Moves the queue from format 1 to format 2, which keys, breakers, pauses and history need,
    /// and says whether it was in format 1. With SQLite, **that is every queue in the file**.
    ///
    /// It is atomic, and workers and producers of this release run on through it. Those of a release
    /// that knows only format 1 stop with [`NewerFormat`](crate::ErrorKind::NewerFormat). There is no way back.
    pub async fn upgrade(&self) -> Result<bool, Error> {
        self.call(|backend, queue, call| backend.upgrade(Some(queue), call)).await
    }

    /// Removes the waiting jobs of these ids, and says how many there were. A running job stays.
    pub async fn cancel(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.plan_ids(Change::Cancel, ids).apply().await
    }

    /// Makes the waiting jobs of these ids due, and says how many there were. A pause or an open
    /// breaker still holds them.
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
        let page = Letters::Page { after: after.map_or(0, u64::from), limit: limit.min(BATCH) };
        self.call(move |backend, queue, _| backend.dead_letters(queue, &page)).await
    }

    /// The dead letter of this id.
    pub async fn dead_letter(&self, id: &str) -> Result<Option<DeadLetter>, Error> {
        let one = Letters::One(id.into());
        Ok(self.call(move |backend, queue, _| backend.dead_letters(queue, &one)).await?.pop())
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

    async fn switch(&self, switch: Switch, key: Option<String>) -> Result<(), Error> {
        key.as_deref().map_or(Ok(()), check_key)?;
        self.call(move |backend, queue, call| backend.switch(queue, call, switch, key.as_deref()))
            .await
    }
}
