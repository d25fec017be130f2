//! What a queue stores of a job, and the text of a `JobCursor`.
//!
//! An input is read as each kind of text, and is also written into each as its free part.
//! The readers are private, so their files are compiled here under the names that they expect.

#![no_main]
#![allow(dead_code, reason = "only the readers of the queue's files are used")]

#[path = "../../backoff-queue/src/dead_letter.rs"]
mod dead_letter;
#[allow(unexpected_cfgs, reason = "it names the features of the queue")]
#[path = "../../backoff-queue/src/error.rs"]
mod error;
#[path = "../../backoff-queue/src/store/redis/reading.rs"]
mod reading;
#[path = "../../backoff-queue/src/record.rs"]
mod record;
#[path = "../../backoff-queue/src/store/search.rs"]
mod search;

mod store {
    pub(crate) use crate::search::{Place, StoredJob};
    pub(crate) const FORMAT: i64 = 3;
    pub(crate) const SLACK: Micros = 999;
    pub(crate) type Micros = i64;

    pub(crate) fn duration(micros: Micros) -> std::time::Duration {
        std::time::Duration::from_micros(micros.max(0).unsigned_abs())
    }
}

use backoff_core::Reason;
use backoff_queue::{JobCursor, Pushed};
use dead_letter::DeadLetter;
use error::{Error, ErrorKind};
use record::{FailedAttempt, JobRecord, JobState};
use store::{Micros, StoredJob};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    check_cursor(&text);
    check_damaged(input);
    check_written(&text);
    check_waiting(&text);
    check_fields(input);
    // As a whole reply, whose lengths may lie.
    reading::jobs(2, 0, input);
});

fn check_cursor(text: &str) {
    let Ok(cursor) = text.parse::<JobCursor>() else { return };
    let written = cursor.to_string();
    assert_eq!(written.parse::<JobCursor>().ok(), Some(cursor));
    assert!(written.chars().all(|c| c.is_ascii_alphanumeric() || ":.%_-".contains(c)), "{written}");
}

/// Damage hides no dead letter, and takes nothing from a payload but a prefix.
fn check_damaged(stored: &[u8]) {
    let (job, letter) = read_dead(stored, stored, stored, stored);
    match job.pushed_at() {
        Some(_) => assert!(stored.starts_with(b"@") && stored.ends_with(job.payload())),
        None => assert_eq!(job.payload(), stored),
    }
    assert!(job.failures().len() <= stored.split(|&byte| byte == b'\n').count());
    assert_eq!(letter.payload(), job.payload());
    assert_eq!(letter.reason(), job.summary().reason().unwrap_or(Reason::Undecodable));
}

/// What we write reads back, whatever the payload and the error are.
fn check_written(text: &str) {
    let payload = format!("@1500 {text}");
    let ending = format!("1700 3 {} {text}", Reason::RetriesExhausted);
    let history = format!("1600 {}\n", FailedAttempt::to_stored(2, text)).repeat(2);
    let (job, letter) = read_dead(payload.as_bytes(), b"", ending.as_bytes(), history.as_bytes());

    assert_eq!((job.pushed_at(), job.payload()), (Some(record::time(1_500_000)), text.as_bytes()));
    let failures: Vec<_> =
        job.failures().iter().map(|f| (f.at(), f.attempt(), f.error())).collect();
    assert_eq!(failures, [(record::time(1_600_000), 2, text); 2]);
    assert_eq!((job.summary().attempts(), job.summary().error()), (3, Some(text)));
    assert_eq!(
        (letter.died_at(), letter.attempts(), letter.error()),
        (record::time(1_700_000), 3, text)
    );

    // A job of release 0.2 has no prefix, and no JSON may be taken for one.
    if serde_json::from_str::<serde_json::Value>(text).is_ok() {
        assert_eq!(reading::split_header(text.as_bytes()), (None, text.as_bytes()));
    }
}

/// A job that is behind another in its order keeps its names, whatever they are.
fn check_waiting(text: &str) {
    let names = ["key", "value", "head"].map(|name| format!("{name}{text}"));
    let mut fields = [None; 13];
    fields[3] = Some(&b"1500000"[..]); // its score in `behind`
    fields[6..9].copy_from_slice(&names.each_ref().map(|name| Some(name.as_bytes())));
    let job = JobRecord::new("id".into(), read(fields).unwrap());
    let job = job.summary();
    assert_eq!((job.state(), job.due_at()), (JobState::Waiting, Some(record::time(1_500_000))));
    let read = [job.key(), job.ordered_by(), job.held_up_by()];
    assert_eq!(read, names.each_ref().map(|name| Some(&**name)));
}

/// Each line is a field, and an empty one is missing. No other field hides a job that has a score in `live`.
fn check_fields(input: &[u8]) {
    let mut lines = input.split(|&byte| byte == b'\n');
    let mut fields = [(); 13].map(|()| lines.next().filter(|line| !line.is_empty()));
    _ = read(fields).map(|stored| JobRecord::new("id".into(), stored));
    fields[0] = Some(b"1500");
    let state = JobRecord::new("id".into(), read(fields).unwrap()).summary().state();
    assert!(matches!(state, JobState::Waiting | JobState::Running));
}

fn read_dead(job: &[u8], state: &[u8], letter: &[u8], history: &[u8]) -> (JobRecord, DeadLetter) {
    let mut fields: [Option<&[u8]>; 13] = [None; 13];
    fields[4] = Some(b"7"); // its score in `dead`
    fields[9..].copy_from_slice(&[state, letter, history, job].map(Some));
    let stored = read(fields).unwrap();
    (JobRecord::new("id".into(), stored.clone()), DeadLetter::new("id".into(), stored).unwrap())
}

/// One job, from the reply of `jobs.lua`. A reply that is cut short gives nothing.
fn read(fields: [Option<&[u8]>; 13]) -> Option<StoredJob> {
    let mut reply = Vec::new();
    for field in fields {
        rmp::encode::write_array_len(&mut reply, 1).unwrap();
        match field {
            Some(bytes) => {
                rmp::encode::write_str_len(&mut reply, bytes.len() as u32).unwrap();
                reply.extend(bytes);
            }
            None => rmp::encode::write_bool(&mut reply, false).unwrap(),
        }
    }
    assert!(reading::jobs(1, 0, &reply[..reply.len() - 1]).is_none());
    reading::jobs(1, 0, &reply).unwrap().remove(0)
}
