//! Looking into a queue, and mending it: counts, pauses, cancelling and dead letters.

use std::time::SystemTime;

use crate::limits::{BATCH, check_key};
use crate::store::{Change, Letters, Switch};
use crate::{Error, ErrorKind, JobRecord, Queue, Reason, record};

impl<T> Queue<T> {
    /// Counts the jobs.
    ///
    /// # Errors
    ///
    /// Like every call below, if the store fails or stays unavailable.
    pub async fn stats(&self) -> Result<Stats, Error> {
        self.call(|backend, queue, _| backend.stats(queue)).await
    }

    /// The job of this id, in whatever state, with its history.
    pub async fn job(&self, id: &str) -> Result<Option<JobRecord>, Error> {
        let asked = id.to_owned();
        let stored = self.call(move |backend, queue, _| backend.job(queue, &asked)).await?;
        Ok(stored.map(|stored| JobRecord::new(id.into(), stored)))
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
    /// that knows only format 1 stop with [`NewerFormat`](ErrorKind::NewerFormat). There is no way back.
    pub async fn upgrade(&self) -> Result<bool, Error> {
        self.call(|backend, queue, call| backend.upgrade(Some(queue), call)).await
    }

    /// Removes the waiting jobs of these ids, and says how many there were. A running job stays.
    pub async fn cancel(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.change(owned(ids), Change::Cancel).await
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
        let page = Letters::Page { after: after.map_or(0, |it| it.0), limit: limit.min(BATCH) };
        self.call(move |backend, queue, _| backend.dead_letters(queue, &page)).await
    }

    /// The dead letter of this id.
    pub async fn dead_letter(&self, id: &str) -> Result<Option<DeadLetter>, Error> {
        let one = Letters::One(id.into());
        Ok(self.call(move |backend, queue, _| backend.dead_letters(queue, &one)).await?.pop())
    }

    /// Makes these dead letters jobs again, due at once and with no attempts. Says how many there were.
    pub async fn redrive(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.change(owned(ids), Change::Redrive).await
    }

    /// Redrives every job that is dead now.
    pub async fn redrive_all(&self) -> Result<u64, Error> {
        self.redrive_oldest(u64::MAX).await
    }

    /// Redrives at most `count` dead letters, oldest first.
    pub async fn redrive_oldest(&self, count: u64) -> Result<u64, Error> {
        self.change_oldest(count, Change::Redrive).await
    }

    /// Deletes these dead letters for good, and says how many there were.
    pub async fn purge(&self, ids: impl IntoIterator<Item: AsRef<str>>) -> Result<u64, Error> {
        self.change(owned(ids), Change::Purge).await
    }

    /// Deletes every job that is dead now, for good.
    pub async fn purge_all(&self) -> Result<u64, Error> {
        self.purge_oldest(u64::MAX).await
    }

    /// Deletes at most `count` dead letters for good, oldest first.
    pub async fn purge_oldest(&self, count: u64) -> Result<u64, Error> {
        self.change_oldest(count, Change::Purge).await
    }

    async fn switch(&self, switch: Switch, key: Option<String>) -> Result<(), Error> {
        key.as_deref().map_or(Ok(()), check_key)?;
        self.call(move |backend, queue, call| backend.switch(queue, call, switch, key.as_deref()))
            .await
    }

    async fn change(&self, ids: Vec<String>, change: Change) -> Result<u64, Error> {
        let mut changed = 0;
        for ids in ids.chunks(BATCH).map(<[_]>::to_vec) {
            changed += self
                .call(move |backend, queue, call| backend.change(queue, call, change, &ids))
                .await?;
        }
        Ok(changed)
    }

    async fn change_oldest(&self, count: u64, change: Change) -> Result<u64, Error> {
        // Counted first, or jobs that die again as fast as they are redriven would never end it.
        let (mut left, mut changed) = (count.min(self.stats().await?.dead), 0);
        while left > 0 {
            let batch = left.min(BATCH as u64);
            let ids = self
                .call(move |backend, queue, _| backend.oldest_dead(queue, batch as usize))
                .await?;
            changed += self.change(ids, change).await?;
            left -= batch;
        }
        Ok(changed)
    }
}

fn owned(ids: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    ids.into_iter().map(|id| id.as_ref().to_owned()).collect()
}

/// How many jobs a queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    pub(crate) waiting: u64,
    pub(crate) running: u64,
    pub(crate) dead: u64,
}

impl Stats {
    /// Jobs that no worker holds, whether due or not.
    pub fn waiting(&self) -> u64 {
        self.waiting
    }

    /// Jobs that a worker holds. A lost worker's count here until their leases end.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// Dead letters.
    pub fn dead(&self) -> u64 {
        self.dead
    }
}

/// A job that was given up. It stays until it is redriven or purged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    pub(crate) id: String,
    pub(crate) key: Option<String>,
    pub(crate) payload: Vec<u8>,
    pub(crate) attempts: u32,
    pub(crate) reason: Reason,
    pub(crate) error: String,
    pub(crate) died_at_ms: u64,
    pub(crate) position: u64,
}

impl DeadLetter {
    /// The job's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The job's [key](crate::NewJob::key).
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The payload's bytes, exactly as they were stored: JSON, unless something else wrote them.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// How many attempts failed.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Why it was given up. If the store's record of that is damaged, this is
    /// [`Undecodable`](Reason::Undecodable), and [`error`](Self::error) says so.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The first 1,000 characters of the last error's text.
    pub fn error(&self) -> &str {
        &self.error
    }

    /// When it was given up, by the store's clock.
    pub fn died_at(&self) -> SystemTime {
        record::time(self.died_at_ms)
    }

    /// Its place in the list, which stays valid after it is redriven or purged.
    pub fn cursor(&self) -> Cursor {
        Cursor(self.position)
    }

    /// A letter with only what a redrive needs, so that damage to the rest hides no other letter.
    pub(crate) fn bare(id: String, key: Option<String>, payload: Vec<u8>, position: u64) -> Self {
        let error = "the record of why this job was given up is damaged".into();
        let reason = Reason::Undecodable;
        Self { id, key, payload, attempts: 0, reason, error, died_at_ms: position / 1000, position }
    }

    /// For a letter whose position no cursor can hold.
    pub(crate) fn damaged(id: &str) -> Error {
        Error::new(
            ErrorKind::Other,
            format!("the dead letter {id:?} is damaged; redrive or purge it"),
        )
    }
}

/// A place in the list of dead letters. It converts to and from a number, to cross a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cursor(u64);

impl From<u64> for Cursor {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl From<Cursor> for u64 {
    fn from(cursor: Cursor) -> Self {
        cursor.0
    }
}
