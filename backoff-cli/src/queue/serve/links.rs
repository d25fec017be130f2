//! The URL of each view. Names, keys and ids go in the query, since a path cannot hold `..`.

use backoff_queue::JobState;

use crate::queue::filter::Conditions;

pub(super) fn jobs(queue: &str, state: JobState, conditions: &Conditions) -> String {
    let (key, error) = (conditions.key.as_deref(), conditions.error.as_deref());
    to("/jobs", queue, &[("state", Some(state.as_str())), ("key", key), ("error", error)])
}

pub(super) fn all_jobs(queue: &str, state: JobState) -> String {
    jobs(queue, state, &Conditions::default())
}

pub(super) fn jobs_of_key(queue: &str, state: JobState, key: &str) -> String {
    jobs(queue, state, &Conditions { key: Some(key.into()), ..Conditions::default() })
}

pub(super) fn job(queue: &str, id: &str) -> String {
    to("/job", queue, &[("id", Some(id))])
}

pub(super) fn keys(queue: &str) -> String {
    to("/keys", queue, &[])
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
