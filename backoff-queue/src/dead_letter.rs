//! A job that was given up, and its place among the others.

use std::time::SystemTime;

use crate::{Error, ErrorKind, Reason, record};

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
