//! `/job`: one job, with its payload and its failures.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use backoff_queue::{JobRecord, JobState};

use super::{Asked, Head, View, open, read};
use crate::output::escape;
use crate::queue::serve::page::{
    Frame, Link, Moment, Refresh, answer, paragraph, render, sentence,
};
use crate::queue::serve::{Shared, Site, links};
use crate::queue::words;

/// A longer payload is shown as it was stored, since indenting could make it a hundred times as long.
const MOST_INDENTED_BYTES: usize = 64 << 10;

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    queue: String,
    id: String,
}

#[derive(Template)]
#[template(path = "job.html")]
struct Page {
    frame: Frame,
    head: Head,
    id: String,
    obstacles: Vec<String>,
    job: Option<Job>,
}

struct Job {
    state: JobState,
    key: Option<Link>,
    ordered_by: Option<String>,
    /// The job at the head of its order, if that is another.
    behind: Option<Link>,
    attempts: u32,
    due: Option<Moment>,
    ended: Option<Moment>,
    pushed: Option<Moment>,
    reason: Option<&'static str>,
    buttons: Vec<Link>,
    /// Newest first.
    failures: Vec<Failure>,
    /// The error of a dead letter that has no history.
    error: Option<String>,
    payload: String,
}

struct Failure {
    attempt: u32,
    at: Moment,
    error: String,
}

pub(crate) async fn job(site: Shared, request: Asked<Request>) -> Response {
    answer(&site, async {
        let Request { queue: name, id } = read(request)?;
        let (queue, stats) = open(&site, &name).await?;
        // An id may have spaces round it, but more often they were pasted with it.
        let record = match queue.job(&id).await? {
            None if id.trim() != id => queue.job(id.trim()).await?,
            record => record,
        };
        let obstacles = match &record {
            Some(record) => words::obstacles_of_job(&queue, &stats, record.summary()).await?,
            None => Vec::new(),
        };
        let id = escape::line(record.as_ref().map_or(&id, |record| record.summary().id()));
        let status = if record.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
        let page = Page {
            frame: Frame::new(&site, format!("{name}: job {id}"), Refresh::LIVE),
            head: Head::new(&site, &name, &stats, View::Job),
            id,
            obstacles: obstacles.iter().map(|text| sentence(text)).collect(),
            job: record.map(|record| describe(&site, &name, &record)),
        };
        Ok((status, render(&page)).into_response())
    })
    .await
}

fn describe(site: &Site, queue: &str, record: &JobRecord) -> Job {
    let job = record.summary();
    let actions: &[_] = match job.state() {
        _ if !site.allows_changes => &[],
        JobState::Waiting => &[("Run now", "run-now"), ("Cancel", "cancel")],
        JobState::Dead => &[("Redrive", "redrive"), ("Purge", "purge")],
        _ => &[],
    };
    let button = |&(text, action)| Link::proposing(text, action, queue, &[("id", Some(job.id()))]);
    let failures = record.failures().iter().rev().map(|failure| Failure {
        attempt: failure.attempt(),
        at: failure.at().into(),
        error: paragraph(failure.error()),
    });
    Job {
        state: job.state(),
        key: job.key().map(|key| Link::new(key, links::jobs_of_key(queue, job.state(), key))),
        ordered_by: job.ordered_by().map(escape::line),
        behind: job.held_up_by().map(|id| Link::new(id, links::job(queue, id))),
        attempts: job.attempts(),
        due: job.due_at().map(Moment::from),
        ended: job.ended_at().map(Moment::from),
        pushed: record.pushed_at().map(Moment::from),
        reason: job.reason().map(|reason| reason.as_str()),
        buttons: actions.iter().map(button).collect(),
        failures: failures.collect(),
        error: job.error().map(paragraph),
        payload: payload(record.payload()),
    }
}

/// Only the space between tokens changes, so numbers and the order of fields stay as they were written.
fn payload(stored: &[u8]) -> String {
    let text = String::from_utf8_lossy(stored);
    match text.len() <= MOST_INDENTED_BYTES
        && serde_json::from_str::<serde_json::Value>(&text).is_ok()
    {
        true => paragraph(&jsonformat::format(&text, jsonformat::Indentation::TwoSpace)),
        false => paragraph(&text),
    }
}
