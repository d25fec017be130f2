//! The pages that read: a file for each, and here how each begins.

mod change;
mod errors;
mod head;
mod job;
mod jobs;
mod keys;
mod overview;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use backoff_core::__private::cli::nearest;
use backoff_queue::Stats;
pub(super) use change::{ChangeId, change, way_back};
pub(super) use errors::errors;
use head::{Head, View};
pub(super) use job::job;
pub(super) use jobs::jobs;
pub(super) use keys::keys;
pub(super) use overview::overview;

use super::page::{Problem, answer};
use super::{Shared, Site};
use crate::queue::Queue;

/// A request's query, or why it cannot be read.
pub(super) type Asked<T> = Result<Query<T>, QueryRejection>;

pub(super) fn read<T>(asked: Asked<T>) -> Result<T, Problem> {
    asked
        .map(|Query(asked)| asked)
        .map_err(|rejection| Problem::bad_request(&rejection.body_text()))
}

/// Opens a queue, which must exist.
pub(super) async fn open(site: &Site, name: &str) -> Result<(Queue, Stats), Problem> {
    let queue = site.store.queue(name).await?;
    let stats = queue.stats().await?;
    if stats.exists() {
        return Ok((queue, stats));
    }
    let names = site.monitor.names().await.unwrap_or_default();
    let near = nearest(name, names.iter().map(String::as_str));
    let advice = near.map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
    let detail = format!("Nothing has been pushed to {name} in this store.{advice}");
    Err(Problem::not_found("There is no such queue", &detail))
}

#[derive(serde::Deserialize)]
pub(super) struct Pulse {
    queue: String,
}

/// `/pulse`: no content while the queue can be read, and otherwise the page of its problem.
pub(super) async fn pulse(site: Shared, request: Asked<Pulse>) -> Response {
    answer(&site, async {
        open(&site, &read(request)?.queue).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}
