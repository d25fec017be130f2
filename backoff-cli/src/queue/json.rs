//! The JSON forms of jobs, counts, keys and kinds of error. Each may gain fields, and never loses one.

use std::borrow::Cow;

use backoff_queue::{
    ErrorGroup, FailedAttempt, JobRecord, JobState, JobSummary, KeyStats, Reason, Stats,
};
use serde::Serialize;
use serde_json::value::RawValue;

use super::words::Hold;
use crate::output::time::to_the_millisecond;

#[derive(Serialize)]
pub(super) struct Payload<'a> {
    payload: Option<&'a RawValue>,
    /// Only for a payload that is not JSON, which something else must have stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_text: Option<Cow<'a, str>>,
}

impl<'a> Payload<'a> {
    pub(super) fn new(stored: &'a [u8]) -> Self {
        let payload = serde_json::from_slice::<&RawValue>(stored).ok();
        Self { payload, payload_text: payload.is_none().then(|| String::from_utf8_lossy(stored)) }
    }
}

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    id: &'a str,
    key: Option<&'a str>,
    state: &'static str,
    attempts: u32,
    due_at: Option<String>,
    error: Option<&'a str>,
    ordered_by: Option<&'a str>,
    held_up_by: Option<&'a str>,
}

impl<'a> From<&'a JobSummary> for Summary<'a> {
    fn from(job: &'a JobSummary) -> Self {
        Self {
            id: job.id(),
            key: job.key(),
            state: job.state().as_str(),
            attempts: job.attempts(),
            due_at: job.due_at().map(to_the_millisecond),
            error: job.error(),
            ordered_by: job.ordered_by(),
            held_up_by: job.held_up_by(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Record<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    reason: Option<&'static str>,
    pushed_at: Option<String>,
    ended_at: Option<String>,
    failures: Vec<Failure<'a>>,
    #[serde(flatten)]
    payload: Payload<'a>,
}

#[derive(Serialize)]
struct Failure<'a> {
    at: String,
    attempt: u32,
    error: &'a str,
}

impl<'a> From<&'a JobRecord> for Record<'a> {
    fn from(record: &'a JobRecord) -> Self {
        let failure = |failure: &'a FailedAttempt| Failure {
            at: to_the_millisecond(failure.at()),
            attempt: failure.attempt(),
            error: failure.error(),
        };
        Self {
            summary: record.summary().into(),
            reason: record.summary().reason().map(Reason::as_str),
            pushed_at: record.pushed_at().map(to_the_millisecond),
            ended_at: record.summary().ended_at().map(to_the_millisecond),
            failures: record.failures().iter().map(failure).collect(),
            payload: Payload::new(record.payload()),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Counts<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    waiting: u64,
    running: u64,
    dead: u64,
    due: u64,
    delayed: u64,
    done: u64,
    oldest_due_ms: Option<u128>,
    paused: bool,
    paused_keys: u64,
    open_breakers: u64,
    slowed_keys: u64,
    held_up: u64,
    exists: bool,
    format: Option<u32>,
}

impl<'a> Counts<'a> {
    pub(super) fn new(name: Option<&'a str>, stats: &Stats) -> Self {
        Self {
            name,
            waiting: stats.waiting(),
            running: stats.running(),
            dead: stats.dead(),
            due: stats.due(),
            delayed: stats.delayed(),
            done: stats.done(),
            oldest_due_ms: stats.oldest_due().map(|age| age.as_millis()),
            paused: stats.is_paused(),
            paused_keys: stats.paused_keys(),
            open_breakers: stats.open_breakers(),
            slowed_keys: stats.slowed_keys(),
            held_up: stats.held_up(),
            exists: stats.exists(),
            format: stats.format(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Key<'a> {
    key: Option<&'a str>,
    waiting: u64,
    due: u64,
    running: u64,
    paused: bool,
    breaker_opened_at: Option<String>,
    next_probe_at: Option<String>,
    learned_rate: Option<f64>,
    learned_concurrency: Option<u32>,
    held_up: u64,
    holds: &'a [Hold],
}

impl<'a> Key<'a> {
    pub(super) fn new(key: &'a KeyStats, holds: &'a [Hold]) -> Self {
        Self {
            key: key.key(),
            waiting: key.waiting(),
            due: key.due(),
            running: key.running(),
            paused: key.is_paused(),
            breaker_opened_at: key.open_breaker().map(|open| to_the_millisecond(open.opened_at())),
            next_probe_at: key.open_breaker().map(|open| to_the_millisecond(open.next_probe_at())),
            learned_rate: key.learned_limit().map(|limit| limit.rate()),
            learned_concurrency: key.learned_limit().and_then(|limit| limit.concurrency()),
            held_up: key.held_up(),
            holds,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Group<'a> {
    error: &'a str,
    count: u64,
    keys: Vec<KeyCount<'a>>,
    more_keys: bool,
    example: &'a str,
    waiting: u64,
    running: u64,
    dead: u64,
    done: u64,
}

#[derive(Serialize)]
struct KeyCount<'a> {
    key: &'a str,
    count: u64,
}

impl<'a> From<&'a ErrorGroup> for Group<'a> {
    fn from(group: &'a ErrorGroup) -> Self {
        Self {
            error: group.error(),
            count: group.count(),
            keys: group.keys().map(|(key, count)| KeyCount { key, count }).collect(),
            more_keys: group.has_more_keys(),
            example: group.example(),
            waiting: group.count_in(JobState::Waiting),
            running: group.count_in(JobState::Running),
            dead: group.count_in(JobState::Dead),
            done: group.count_in(JobState::Done),
        }
    }
}
