//! `/errors`: a queue's jobs by kind of error, the commonest first.

use askama::Template;
use axum::response::Response;
use backoff_queue::{ErrorGroup, Errors, JobState};

use super::{Asked, Head, View, open, read};
use crate::queue::filter::Conditions;
use crate::queue::jobs::STATES;
use crate::queue::serve::page::{Frame, Link, Refresh, answer, counted, number, render};
use crate::queue::serve::{Shared, Site, links};
use crate::queue::words;

const ROWS: usize = 100;
const KEYS_IN_A_ROW: usize = 3;

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    queue: String,
    key: Option<String>,
    error: Option<String>,
}

#[derive(Template)]
#[template(path = "errors.html")]
struct Page {
    frame: Frame,
    head: Head,
    conditions: Conditions,
    unfiltered_url: String,
    found: Found,
}

struct Found {
    rows: Vec<Row>,
    /// How many jobs have an error that has no row.
    others: Option<String>,
    /// How many jobs have been searched, while there are more.
    so_far: Option<String>,
}

struct Row {
    error: String,
    /// One such error, unless that would say the same.
    example: Option<String>,
    /// "12 dead" and "3 waiting".
    jobs: Vec<Link>,
    keys: Vec<(Link, String)>,
    has_more_keys: bool,
    redrive: Option<Link>,
}

pub(crate) async fn errors(site: Shared, request: Asked<Request>) -> Response {
    answer(&site, async {
        let Request { queue: name, key, error } = read(request)?;
        let conditions = Conditions::from_form(key, error, None);
        let (queue, stats) = open(&site, &name).await?;
        let show = |errors: &Errors, has_ended| found(&site, &name, &conditions, errors, has_ended);
        let new = queue.errors(conditions.filter());
        let found = site.searches.errors.advance(&name, &conditions, new, show).await?;
        let head = Head::filtered(&site, &queue, &stats, View::Errors, &conditions).await?;
        let refresh = Refresh::until_found(head.is_counted && found.so_far.is_none(), &name);
        Ok(render(&Page {
            frame: Frame::new(&site, format!("{name}: errors"), refresh),
            unfiltered_url: links::errors(&name, &Conditions::default()),
            head,
            conditions,
            found,
        }))
    })
    .await
}

fn found(
    site: &Site,
    queue: &str,
    conditions: &Conditions,
    errors: &Errors,
    has_ended: bool,
) -> Found {
    let groups = errors.groups();
    let others = errors.ungrouped() + groups.iter().skip(ROWS).map(ErrorGroup::count).sum::<u64>();
    Found {
        rows: groups.iter().take(ROWS).map(|group| row(site, queue, conditions, group)).collect(),
        others: (others > 0).then(|| counted(others, "more job")),
        so_far: (!has_ended).then(|| counted(errors.searched(), "job")),
    }
}

fn row(site: &Site, queue: &str, conditions: &Conditions, group: &ErrorGroup) -> Row {
    let alike = Conditions { like: Some(group.error().into()), ..conditions.clone() };
    let mut states = Vec::from_iter(STATES.into_iter().filter(|&state| group.count_in(state) > 0));
    states.sort_by_key(|&state| std::cmp::Reverse(group.count_in(state)));
    let of_state = |&state: &JobState| {
        let text = format!("{} {state}", number(group.count_in(state)));
        Link::new(&text, links::jobs(queue, state, &alike))
    };
    let of_key = |(key, count): (&str, u64)| {
        let state = states.first().copied().unwrap_or(JobState::Dead);
        let url = links::jobs(queue, state, &Conditions { key: Some(key.into()), ..alike.clone() });
        (Link::new(key, url), number(count))
    };
    let [error, example] =
        [group.error(), group.example()].map(|it| words::error_in_short(it, 160));
    Row {
        example: (example != error).then_some(example),
        error,
        jobs: states.iter().map(of_state).collect(),
        keys: group.keys().take(KEYS_IN_A_ROW).map(of_key).collect(),
        has_more_keys: group.keys().count() > KEYS_IN_A_ROW,
        redrive: (site.allows_changes && group.count_in(JobState::Dead) > 0)
            .then(|| Link::proposing("Redrive", "redrive", queue, &alike.fields())),
    }
}
