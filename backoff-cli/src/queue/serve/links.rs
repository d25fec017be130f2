//! The URL of each view. Names, keys and ids go in the query, since a path cannot hold `..`. All views
//! are in one folder and all URLs are relative, so a proxy may serve them under any path.

use backoff_queue::JobState;

use crate::queue::filter::Conditions;

pub(super) fn jobs(queue: &str, state: JobState, conditions: &Conditions) -> String {
    with(&to("jobs", queue, &[("state", Some(state.as_str()))]), &conditions.fields())
}

pub(super) fn all_jobs(queue: &str, state: JobState) -> String {
    jobs(queue, state, &Conditions::default())
}

pub(super) fn jobs_of_key(queue: &str, state: JobState, key: &str) -> String {
    jobs(queue, state, &Conditions { key: Some(key.into()), ..Conditions::default() })
}

/// From the jobs of one kind of error, it leads back to all kinds.
pub(super) fn errors(queue: &str, conditions: &Conditions) -> String {
    to("errors", queue, &Conditions { like: None, ..conditions.clone() }.fields())
}

/// A change's page, or the address of an answer to it.
pub(super) fn change(path: &str, id: &str) -> String {
    format!("{path}?id={id}")
}

pub(super) fn job(queue: &str, id: &str) -> String {
    to("job", queue, &[("id", Some(id))])
}

pub(super) fn keys(queue: &str) -> String {
    to("keys", queue, &[])
}

/// `path`, with the queue and those of the fields that have values.
pub(super) fn to(path: &str, queue: &str, fields: &[(&str, Option<&str>)]) -> String {
    with(&with(&format!("{path}?"), &[("queue", Some(queue))]), fields)
}

/// A URL that has a query, with more fields.
pub(super) fn with(url: &str, fields: &[(&str, Option<&str>)]) -> String {
    let fields: Vec<_> = fields.iter().filter_map(|&(name, value)| Some((name, value?))).collect();
    let separator = if url.ends_with('?') || fields.is_empty() { "" } else { "&" };
    format!("{url}{separator}{}", serde_urlencoded::to_string(fields).unwrap_or_default())
}
