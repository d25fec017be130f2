//! All that a queue knows of one job, its history included.

use std::fmt;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use backoff_core::machine::State;

use crate::store::{StoredJob, duration};
use crate::{Error, Reason};

/// A job as [`Queue::job`](crate::Queue::job) found it: its summary, its payload and its history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRecord {
    summary: JobSummary,
    payload: Vec<u8>,
    pushed_at: Option<SystemTime>,
    failures: Vec<FailedAttempt>,
}

/// A job as a [list](crate::Queue::jobs) has it. Times are by the store's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobSummary {
    id: String,
    key: Option<String>,
    state: JobState,
    attempts: u32,
    at: Option<SystemTime>,
    ordered_by: Option<String>,
    held_up_by: Option<String>,
    reason: Option<Reason>,
    error: Option<String>,
    failed_at: Option<SystemTime>,
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobState {
    /// No worker holds it, whether it is due or not.
    Waiting,
    /// A worker holds its lease.
    Running,
    /// It was given up.
    Dead,
    /// It succeeded under a worker with [`keep_done`](crate::Worker::keep_done).
    Done,
}

/// One failure in a job's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedAttempt {
    at: SystemTime,
    attempt: u32,
    error: String,
}

impl JobRecord {
    /// Its id, key, state, attempts, times and last error.
    pub fn summary(&self) -> &JobSummary {
        &self.summary
    }

    /// The payload's bytes, exactly as they were stored: JSON, unless something else wrote them.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// When it was pushed, unless that was by release 0.2.
    pub fn pushed_at(&self) -> Option<SystemTime> {
        self.pushed_at
    }

    /// Its last five failures, oldest first, those from before a redrive too.
    pub fn failures(&self) -> &[FailedAttempt] {
        &self.failures
    }

    pub(crate) fn new(id: String, mut stored: StoredJob) -> Self {
        let (payload, pushed_at) =
            (std::mem::take(&mut stored.payload), stored.pushed_at.map(time));
        let failures = history(&stored).collect();
        Self { summary: JobSummary::new(id, stored), payload, pushed_at, failures }
    }
}

impl JobSummary {
    /// The job's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its [key](crate::NewJob::key).
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The value that it is [ordered by](crate::NewJob::ordered_by).
    pub fn ordered_by(&self) -> Option<&str> {
        self.ordered_by.as_deref()
    }

    /// The id of the first job with that value, if this one is waiting behind it.
    pub fn held_up_by(&self) -> Option<&str> {
        self.held_up_by.as_deref()
    }

    /// Where it is in its life.
    pub fn state(&self) -> JobState {
        self.state
    }

    /// How many attempts have ended and counted, since it was pushed or last redriven.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// When it is due, if it is waiting.
    pub fn due_at(&self) -> Option<SystemTime> {
        self.at.filter(|_| self.state == JobState::Waiting)
    }

    /// When it succeeded or was given up.
    pub fn ended_at(&self) -> Option<SystemTime> {
        self.at.filter(|_| matches!(self.state, JobState::Dead | JobState::Done))
    }

    /// Why it was given up, if it is dead.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// The first 1,000 characters of its last error.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    pub(crate) fn failed_at(&self) -> Option<SystemTime> {
        self.failed_at
    }

    pub(crate) fn new(id: String, stored: StoredJob) -> Self {
        let last = history(&stored).next_back();
        let (failed_at, last_error) = last.map(|last| (last.at, last.error)).unzip();
        let StoredJob {
            state,
            key,
            at,
            ordered_by,
            held_up_by,
            retry_state,
            attempts,
            verdict,
            ..
        } = stored;
        let so_far = || Some(State::from_stored(&retry_state?).ok()?.attempt() - 1);
        let (attempts, (reason, error)) = (attempts.or_else(so_far).unwrap_or(0), verdict.unzip());
        let (at, error) = (at.map(time), error.or(last_error));
        Self { id, key, state, attempts, at, ordered_by, held_up_by, reason, error, failed_at }
    }
}

fn history(stored: &StoredJob) -> impl DoubleEndedIterator<Item = FailedAttempt> {
    let lines = stored.failures.as_deref().unwrap_or_default().split(|&byte| byte == b'\n');
    lines.filter_map(FailedAttempt::read)
}

impl JobState {
    /// In the order in which they are listed.
    pub(crate) const ALL: [Self; 4] = [Self::Waiting, Self::Running, Self::Dead, Self::Done];

    /// `waiting`, `running`, `dead` or `done`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Dead => "dead",
            Self::Done => "done",
        }
    }

    /// Its index in `ALL`.
    pub(crate) fn rank(self) -> usize {
        self as usize
    }
}

impl FromStr for JobState {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let state = Self::ALL.into_iter().find(|state| state.as_str() == name);
        state.ok_or_else(|| {
            Error::invalid("a job's state is `waiting`, `running`, `dead` or `done`")
        })
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FailedAttempt {
    /// When the store was told of it.
    pub fn at(&self) -> SystemTime {
        self.at
    }

    /// The attempt's number, from 1. A snooze or a failed probe spends none, so a number can repeat.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The first 1,000 characters of the error's text.
    pub fn error(&self) -> &str {
        &self.error
    }

    /// A line of a history is `AT ATTEMPT ERROR`, the error as JSON. This is all but the time.
    pub(crate) fn to_stored(attempt: u32, error: &str) -> String {
        format!("{attempt} {}", serde_json::to_string(error).unwrap_or_default())
    }

    fn read(line: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(line).ok()?.splitn(3, ' ');
        let (at, attempt) = (
            time(fields.next()?.parse::<i64>().ok()?.saturating_mul(1000)),
            fields.next()?.parse().ok()?,
        );
        Some(Self { at, attempt, error: serde_json::from_str(fields.next()?).ok()? })
    }
}

/// From microseconds since 1970.
pub(crate) fn time(micros: i64) -> SystemTime {
    UNIX_EPOCH.checked_add(duration(micros)).unwrap_or(UNIX_EPOCH)
}
