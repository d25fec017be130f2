//! `/jobs`: a page of a queue's jobs in one state.

use std::time::{Duration, Instant};

use askama::Template;
use axum::response::Response;
use backoff_queue::{Error, JobState, JobSummary, Jobs};

use super::keys::Hold;
use super::{Asked, Head, View, open, read};
use crate::queue::filter::Conditions;
use crate::queue::serve::page::{
    Frame, Link, Moment, Problem, Refresh, answer, counted, number, render,
};
use crate::queue::serve::{Shared, Site, links};
use crate::queue::words;

const ROWS: u64 = 50;
/// A search that takes longer shows what it has, and the next page goes on from there.
const LONGEST_SEARCH: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    queue: String,
    state: Option<String>,
    key: Option<String>,
    error: Option<String>,
    like: Option<String>,
    /// How many matches come before this page.
    #[serde(default)]
    from: u64,
    after: Option<String>,
    /// How many of those come before `after`. A cursor only leads on, so the way back is to count from the start.
    #[serde(default)]
    passed: u64,
    /// How many jobs earlier requests have searched in vain.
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
    /// The kind of error that is asked for, with the URL that drops it.
    like: Option<Link>,
    /// What holds up the key that is asked for.
    holds: Vec<Hold>,
    buttons: Vec<Link>,
    rows: Vec<Row>,
    /// "51–100 of 5,000".
    extent: String,
    /// How many jobs were searched, if the time ran out first.
    cut_short: Option<String>,
    unfiltered_url: String,
    first_url: Option<String>,
    previous_url: Option<String>,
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
    let Request { queue: ref name, state, key, error, like, from, after, passed, searched } =
        request;
    let conditions = Conditions::from_form(key, error, like);
    let state = state.map_or(Ok(JobState::Waiting), |state| state.parse())?;
    let (queue, stats) = open(site, name).await?;
    let after = after.as_deref().map(str::parse).transpose()?;
    let mut jobs =
        after.into_iter().fold(queue.jobs(conditions.filter()).state(state), Jobs::after);
    let (found, passed) = search(&mut jobs, passed, from).await?;

    let (url, searched) =
        (links::jobs(name, state, &conditions), searched.saturating_add(jobs.searched()));
    let next_url = jobs.cursor().map(|cursor| {
        let [from, passed, searched] = [from.max(passed), passed, searched].map(|n| n.to_string());
        let (cursor, in_vain) = (cursor.to_string(), found.is_empty().then_some(&*searched));
        let place = [("from", Some(&*from)), ("after", Some(&*cursor)), ("passed", Some(&*passed))];
        links::with(&links::with(&url, &place), &[("searched", in_vain)])
    });
    let previous_url = (from > 0).then(|| {
        let from = Some(from.saturating_sub(ROWS)).filter(|&from| from > 0);
        links::with(&url, &[("from", from.map(|from| from.to_string()).as_deref())])
    });

    let mut buttons =
        if found.is_empty() { Vec::new() } else { bulk_buttons(name, state, &conditions) };
    let mut holds = Vec::new();
    if let Some(key) = conditions.key.as_deref() {
        let of_key = queue.key_stats(key).await?;
        buttons.push(Link::switch(of_key.is_paused(), "this key", name, Some(key)));
        holds = Hold::all(&queue, &of_key).await?;
    }
    buttons.retain(|_| site.allows_changes);
    let head = Head::filtered(site, &queue, &stats, View::Jobs(state), &conditions).await?;
    let unlike = links::jobs(name, state, &Conditions { like: None, ..conditions.clone() });
    Ok(Page {
        frame: Frame::new(
            site,
            format!("{name}: {state}"),
            Refresh::until_found(head.is_counted, name),
        ),
        extent: format!(
            "{}–{} of {}",
            number(from.saturating_add(1)),
            number(passed),
            head.current_count()
        ),
        head,
        state,
        noun: words::noun(state),
        time_heading: match state {
            JobState::Waiting => "Due",
            JobState::Dead => "Died",
            JobState::Done => "Ended",
            _ => "",
        },
        like: conditions.like.as_deref().map(|like| Link::new(like, unlike)),
        holds,
        buttons,
        rows: found.iter().map(|job| row(name, job)).collect(),
        cut_short: (next_url.is_some() && found.len() < ROWS as usize)
            .then(|| counted(searched, "job")),
        unfiltered_url: links::all_jobs(name, state),
        first_url: (from > ROWS).then_some(url),
        previous_url,
        next_url,
        conditions,
    })
}

/// The matches from number `from` on, when `jobs` has `passed` so many. Also returns how many it has passed then.
async fn search(
    jobs: &mut Jobs,
    mut passed: u64,
    from: u64,
) -> Result<(Vec<JobSummary>, u64), Error> {
    let (began, mut found, end) = (Instant::now(), Vec::new(), from.saturating_add(ROWS));
    while passed < end && began.elapsed() < LONGEST_SEARCH {
        let is_wanted = passed >= from;
        let limit = if is_wanted { end } else { from } - passed;
        let Some(batch) = jobs.next_batch(limit.try_into().unwrap_or(usize::MAX)).await? else {
            break;
        };
        passed += batch.len() as u64;
        found.extend(batch.into_iter().filter(|_| is_wanted));
    }
    Ok((found, passed))
}

fn bulk_buttons(queue: &str, state: JobState, conditions: &Conditions) -> Vec<Link> {
    let which = if conditions.is_empty() { "all" } else { "all that match" };
    let subject = conditions.fields();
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
        error: words::error_in_short(job.error().unwrap_or_default(), 160),
    }
}
