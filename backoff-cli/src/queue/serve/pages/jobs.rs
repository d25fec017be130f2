//! `/jobs`: a page of a queue's jobs in one state.

use std::time::{Duration, Instant};

use askama::Template;
use axum::response::Response;
use backoff_queue::{JobState, JobSummary, Jobs};

use super::{Asked, Head, View, open, read};
use crate::output::table;
use crate::queue::filter::Conditions;
use crate::queue::serve::page::{Frame, Link, Moment, Problem, answer, counted, render, sentence};
use crate::queue::serve::{Shared, Site, links};
use crate::queue::words;

const ROWS: usize = 50;
/// A search that takes longer shows what it has, and the next page goes on from there.
const LONGEST_SEARCH: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    queue: String,
    state: Option<String>,
    key: Option<String>,
    error: Option<String>,
    after: Option<String>,
    /// How many jobs earlier pages have searched in vain.
    #[serde(default)]
    searched: u64,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Page {
    frame: Frame,
    head: Head,
    state: JobState,
    noun: &'static str,
    time_heading: &'static str,
    conditions: Conditions,
    /// Whether jobs in this state have keys, and errors, in the queue's format.
    obstacles: Vec<String>,
    buttons: Vec<Link>,
    rows: Vec<Row>,
    /// How many jobs were searched, if the time ran out first.
    cut_short: Option<String>,
    unfiltered_url: String,
    first_url: Option<String>,
    next_url: Option<String>,
}

struct Row {
    id: Link,
    key: Option<Link>,
    attempts: u32,
    at: Option<Moment>,
    error: String,
}

pub(crate) async fn jobs(site: Shared, request: Asked<Request>) -> Response {
    answer(&site, async { page(&site, read(request)?).await.map(|page| render(&page)) }).await
}

async fn page(site: &Site, request: Request) -> Result<Page, Problem> {
    let (name, conditions) =
        (&request.queue, Conditions::from_form(request.key, request.error, None));
    let state = request.state.map_or(Ok(JobState::Waiting), |state| state.parse())?;
    let (queue, stats) = open(site, name).await?;
    let after = request.after.as_deref().map(str::parse).transpose()?;
    let mut jobs =
        after.into_iter().fold(queue.jobs(conditions.filter()).state(state), Jobs::after);

    let (began, mut found) = (Instant::now(), Vec::new());
    while found.len() < ROWS
        && began.elapsed() < LONGEST_SEARCH
        && let Some(batch) = jobs.next_batch(ROWS - found.len()).await?
    {
        found.extend(batch);
    }
    let (url, searched) =
        (links::jobs(name, state, &conditions), request.searched.saturating_add(jobs.searched()));
    let in_vain = found.is_empty().then(|| searched.to_string());
    let next_url = jobs.cursor().map(|cursor| {
        links::with(&url, &[("after", Some(&cursor.to_string())), ("searched", in_vain.as_deref())])
    });

    let key = conditions.key.as_deref();
    let mut buttons =
        if found.is_empty() { Vec::new() } else { bulk_buttons(name, state, &conditions) };
    let mut obstacles = Vec::new();
    if let Some(key) = key {
        let of_key = queue.key_stats(key).await?;
        buttons.push(Link::switch(of_key.is_paused(), "this key", name, Some(key)));
        obstacles = words::obstacles(&stats, Some(&of_key));
    }
    buttons.retain(|_| site.allows_changes);
    Ok(Page {
        frame: Frame::new(site, format!("{name}: {state}")),
        head: Head::new(site, name, &stats, View::Jobs(state), &conditions),
        state,
        noun: words::noun(state),
        time_heading: match state {
            JobState::Waiting => "Due",
            JobState::Dead => "Died",
            JobState::Done => "Ended",
            _ => "",
        },
        obstacles: obstacles.iter().map(|text| sentence(text)).collect(),
        buttons,
        rows: found.iter().map(|job| row(name, job)).collect(),
        cut_short: (next_url.is_some() && found.len() < ROWS).then(|| counted(searched, "job")),
        unfiltered_url: links::all_jobs(name, state),
        first_url: (request.after.is_some() && request.searched == 0).then_some(url),
        next_url,
        conditions,
    })
}

fn bulk_buttons(queue: &str, state: JobState, conditions: &Conditions) -> Vec<Link> {
    let which = if conditions.is_empty() { "all" } else { "all that match" };
    let subject = [("key", conditions.key.as_deref()), ("error", conditions.error.as_deref())];
    let button = |text: String, action| Link::proposing(&text, action, queue, &subject);
    match state {
        JobState::Waiting => vec![
            button(format!("Run {which} now"), "run-now"),
            button(format!("Cancel {which}"), "cancel"),
        ],
        JobState::Dead => vec![
            button(format!("Redrive {which}"), "redrive"),
            button(format!("Purge {which}"), "purge"),
        ],
        _ => Vec::new(),
    }
}

fn row(queue: &str, job: &JobSummary) -> Row {
    Row {
        id: Link::new(job.id(), links::job(queue, job.id())),
        key: job.key().map(|key| Link::new(key, links::jobs_of_key(queue, job.state(), key))),
        attempts: job.attempts(),
        at: job.due_at().or(job.ended_at()).map(Moment::from),
        error: table::clip(&job.error().unwrap_or_default().replace(['\n', '\r', '\t'], " "), 160),
    }
}
