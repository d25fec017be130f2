//! Looking into a queue, and mending it: counts, cancelling and dead letters.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::limits::BATCH;
use crate::store::{Change, Letters};
use crate::{Error, ErrorKind, Queue, Reason};

impl<T> Queue<T> {
    /// Counts the jobs.
    ///
    /// # Errors
    ///
    /// Like every call below, if the store fails or stays unavailable.
    pub async fn stats(&self) -> Result<Stats, Error> {
        self.call(|backend, queue, _| backend.stats(queue)).await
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
        UNIX_EPOCH.checked_add(Duration::from_millis(self.died_at_ms)).unwrap_or(UNIX_EPOCH)
    }

    /// Its place in the list, which stays valid after it is redriven or purged.
    pub fn cursor(&self) -> Cursor {
        Cursor(self.position)
    }

    /// A letter with only what a redrive needs, so that damage to the rest hides no other letter.
    pub(crate) fn bare(id: String, payload: Vec<u8>, position: u64) -> Self {
        let error = "the record of why this job was given up is damaged".into();
        let reason = Reason::Undecodable;
        Self { id, payload, attempts: 0, reason, error, died_at_ms: position / 1000, position }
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
