//! A job that was given up, and its place among the others.

use std::time::SystemTime;

use crate::store::StoredJob;
use crate::{Error, ErrorKind, Reason, record};

/// A job that was given up. It stays until it is redriven or purged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    id: String,
    key: Option<String>,
    payload: Vec<u8>,
    attempts: u32,
    reason: Reason,
    error: String,
    died_at: SystemTime,
    position: u64,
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
        self.died_at
    }

    /// Its place in the list, which stays valid after it is redriven or purged.
    pub fn cursor(&self) -> Cursor {
        Cursor(self.position)
    }

    /// Damage to its record hides no other letter, and leaves what a redrive needs. But a cursor that fell
    /// short of its letter would give the same page for ever.
    pub(crate) fn new(id: String, stored: StoredJob) -> Result<Self, Error> {
        let StoredJob { key, payload, at, attempts, verdict, position, .. } = stored;
        let Some(position) =
            position.map(|it| it as u64).filter(|&whole| Some(whole as f64) == position)
        else {
            return Err(Error::new(
                ErrorKind::Other,
                format!("the dead letter {id:?} is damaged; redrive or purge it"),
            ));
        };
        let damaged =
            || (Reason::Undecodable, "the record of why this job was given up is damaged".into());
        let ((reason, error), died_at) =
            (verdict.unwrap_or_else(damaged), record::time(at.unwrap_or(position as i64)));
        Ok(Self {
            id,
            key,
            payload,
            attempts: attempts.unwrap_or(0),
            reason,
            error,
            died_at,
            position,
        })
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
