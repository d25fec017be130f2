//! The requests that write: proposing a change, and the answers to its question.

use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::response::{IntoResponse, Redirect, Response};
use backoff_core::__private::cli::parse_duration;
use tokio::sync::watch;

use super::page::{Problem, answer_post};
use super::pages::{self, Asked, ChangeId, open, read};
use super::proposal::{Action, Proposal, Stage};
use super::{Shared, links};
use crate::queue::filter::Conditions;

/// Most steps take less than this, and so need no page of progress.
const QUICK: Duration = Duration::from_secs(1);

/// A misspelt field must not widen a change to every job.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    queue: String,
    action: String,
    id: Option<String>,
    key: Option<String>,
    error: Option<String>,
    like: Option<String>,
}

pub(super) async fn propose(site: Shared, request: Asked<Request>) -> Response {
    answer_post(&site, async {
        let Request { queue, action, id, key, error, like } = read(request)?;
        let action = Action::named(&action)
            .ok_or_else(|| Problem::bad_request("There is no such action."))?;
        let has_text = error.is_some() || like.is_some();
        let is_sound = match action {
            Action::Change(_) => id.is_none() || (key.is_none() && !has_text),
            Action::Pause | Action::Resume => id.is_none() && !has_text,
        };
        if !is_sound {
            return Err(Problem::bad_request(
                "A change takes an id or a filter, and a pause only a key.",
            ));
        }
        open(&site, &queue).await?;
        let queue = site.patient_store.queue(&queue).await?;
        let stage = watch::Sender::new(Stage::Counting { searched: 0 });
        let conditions = Conditions { key, error, like };
        let proposal = Arc::new(Proposal { queue, action, id, conditions, stage });
        let (running, shared) = (proposal.clone(), site.clone());
        tokio::spawn(async move {
            running.run().await;
            shared.searches.forget(running.queue.name());
        });
        Ok(settled(&site.proposals.add(proposal.clone()), &proposal).await)
    })
    .await
}

#[derive(serde::Deserialize)]
pub(super) struct Confirmation {
    spread: Option<String>,
}

pub(super) async fn confirm(
    site: Shared,
    request: Asked<ChangeId>,
    Form(form): Form<Confirmation>,
) -> Response {
    answer_post(&site, async {
        let ChangeId { id } = read(request)?;
        let proposal = site.proposals.find(&id)?;
        let spread = form.spread.as_deref().map(parse_duration).transpose();
        proposal.confirm(
            spread.map_err(|error| Problem::bad_request(&error.to_string()))?.unwrap_or_default(),
        );
        Ok(settled(&id, &proposal).await)
    })
    .await
}

pub(super) async fn decline(site: Shared, request: Asked<ChangeId>) -> Response {
    answer_post(&site, async {
        let ChangeId { id } = read(request)?;
        let proposal = site.proposals.find(&id)?;
        let url = match proposal.decline() {
            true => pages::way_back(&proposal).url,
            false => links::with(&links::change("change", &id), &[("declined", Some("true"))]),
        };
        Ok(Redirect::to(&url).into_response())
    })
    .await
}

pub(super) async fn stop(site: Shared, request: Asked<ChangeId>) -> Response {
    answer_post(&site, async {
        let ChangeId { id } = read(request)?;
        let proposal = site.proposals.find(&id)?;
        proposal.stop("it was stopped");
        Ok(settled(&id, &proposal).await)
    })
    .await
}

/// Sends the browser to the change's page, once that has a question or a result, or after a moment.
async fn settled(id: &str, proposal: &Proposal) -> Response {
    let settled =
        proposal.reaches(|stage| matches!(stage, Stage::Asking { .. } | Stage::Ended { .. }));
    let _ = tokio::time::timeout(QUICK, settled).await;
    Redirect::to(&links::change("change", id)).into_response()
}
