//! `/changes`: proposing a change, agreeing to it, and watching it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use backoff_core::__private::cli::parse_duration;
use backoff_queue::JobState;
use tokio::sync::watch;
use uuid::Uuid;

use super::page::{Frame, Link, Problem, answer, answer_post, counted, explain, number, render};
use super::pages::{Asked, open, read};
use super::proposal::{Action, Proposal, Stage};
use super::{Shared, links};
use crate::output::escape;
use crate::queue::Payload;
use crate::queue::filter::Conditions;
use crate::queue::words::Verb;

/// How many are remembered. Older ones are forgotten, unless they are being applied.
const MOST: usize = 100;
/// Most steps take less than this, and so need no page of progress.
const QUICK: Duration = Duration::from_secs(1);

/// Oldest first. An id is random, so that a page left open from an earlier run confirms nothing.
#[derive(Default)]
pub(super) struct Proposals(Mutex<VecDeque<(String, Arc<Proposal>)>>);

impl Proposals {
    pub(super) fn is_any_applying(&self) -> bool {
        self.all().iter().any(|(_, proposal)| is_applying(proposal))
    }

    fn add(&self, proposal: Arc<Proposal>) -> String {
        let (id, mut all) = (Uuid::new_v4().simple().to_string(), self.all());
        if all.len() >= MOST
            && let Some(oldest) = all.iter().position(|(_, proposal)| !is_applying(proposal))
        {
            all.remove(oldest)
                .into_iter()
                .for_each(|(_, proposal)| proposal.stop("it was forgotten"));
        }
        all.push_back((id.clone(), proposal));
        id
    }

    fn find(&self, id: &str) -> Result<Arc<Proposal>, Problem> {
        let found =
            self.all().iter().find(|(known, _)| known == id).map(|(_, proposal)| proposal.clone());
        found.ok_or_else(|| {
            Problem::not_found(
                "There is no such change",
                "It was long ago, or the server has been restarted since.",
            )
        })
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<(String, Arc<Proposal>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_applying(proposal: &Proposal) -> bool {
    matches!(*proposal.stage.borrow(), Stage::Applying { .. })
}

/// A misspelt field must not widen a change to every job.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    queue: String,
    action: String,
    id: Option<String>,
    key: Option<String>,
    error: Option<String>,
}

pub(super) async fn propose(site: Shared, request: Asked<Request>) -> Response {
    answer_post(&site, async {
        let Request { queue, action, id, key, error } = read(request)?;
        let conditions = Conditions { key, error, like: None };
        let action = match &*action {
            "run-now" => Action::Change(Verb::RUN_NOW),
            "redrive" => Action::Change(Verb::REDRIVE),
            "cancel" => Action::Change(Verb::CANCEL),
            "purge" => Action::Change(Verb::PURGE),
            "pause" => Action::Pause,
            "resume" => Action::Resume,
            _ => return Err(Problem::bad_request("There is no such action.")),
        };
        let is_sound = match action {
            Action::Change(_) => id.is_none() || conditions.is_empty(),
            Action::Pause | Action::Resume => id.is_none() && conditions.error.is_none(),
        };
        if !is_sound {
            return Err(Problem::bad_request(
                "A change takes an id or a filter, and a pause only a key.",
            ));
        }
        open(&site, &queue).await?;
        let queue = site.patient_store.queue(&queue).await?;
        let stage = watch::Sender::new(Stage::Counting { searched: 0 });
        let proposal = Arc::new(Proposal { queue, action, id, conditions, stage });
        let running = proposal.clone();
        tokio::spawn(async move { running.run().await });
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
    Path(id): Path<String>,
    Form(form): Form<Confirmation>,
) -> Response {
    answer_post(&site, async {
        let proposal = site.proposals.find(&id)?;
        let spread = form.spread.as_deref().map(parse_duration).transpose();
        proposal.confirm(
            spread.map_err(|error| Problem::bad_request(&error.to_string()))?.unwrap_or_default(),
        );
        Ok(settled(&id, &proposal).await)
    })
    .await
}

pub(super) async fn stop(site: Shared, Path(id): Path<String>) -> Response {
    answer_post(&site, async {
        let proposal = site.proposals.find(&id)?;
        let stage = proposal.stage.borrow().clone();
        proposal.stop("it was stopped");
        Ok(match stage {
            Stage::Asking { .. } => Redirect::to(&back(&proposal, &stage).url).into_response(),
            _ => settled(&id, &proposal).await,
        })
    })
    .await
}

/// Sends the browser to the change's page, once that has a question or a result, or after a moment.
async fn settled(id: &str, proposal: &Proposal) -> Response {
    let mut stage = proposal.stage.subscribe();
    let settled =
        stage.wait_for(|stage| matches!(stage, Stage::Asking { .. } | Stage::Ended { .. }));
    drop(tokio::time::timeout(QUICK, settled).await);
    Redirect::to(&format!("/changes/{id}")).into_response()
}

#[derive(Template)]
#[template(path = "change.html")]
struct Page {
    frame: Frame,
    url: String,
    /// Which jobs, as labels and values.
    subject: Vec<(&'static str, String)>,
    stage: Stage,
    /// How far it has got or, while it asks, what a yes would mean.
    detail: String,
    /// Why the store does not answer, while that holds the change up.
    outage: Option<String>,
    yes: String,
    is_final: bool,
    can_spread: bool,
    back: Link,
}

pub(super) async fn show(site: Shared, Path(id): Path<String>) -> Response {
    answer(&site, async {
        let proposal = site.proposals.find(&id)?;
        let Proposal { queue, action, conditions, .. } = &*proposal;
        let stage = proposal.stage.borrow().clone();
        let (title, detail) = match stage {
            Stage::Counting { searched } => (
                "Counting the jobs".into(),
                format!("Searched {} so far.", counted(searched, "job")),
            ),
            Stage::Asking { count } => {
                (order(&proposal, count) + "?", consequence(&proposal, count))
            }
            Stage::Applying { count, changed, .. } => (
                order(&proposal, count),
                format!("{} of {} so far.", number(changed), number(count)),
            ),
            Stage::Ended { is_success, .. } => {
                (if is_success { "Done" } else { "Not finished" }.into(), String::new())
            }
        };
        let is_moving = matches!(stage, Stage::Counting { .. } | Stage::Applying { .. });
        let outage = match is_moving {
            true => site.store.queue::<Payload>(queue.name()).await.err().as_ref().map(explain),
            false => None,
        };
        let count = if let Stage::Asking { count } = stage { count } else { 0 };
        let subject = [
            ("Queue", Some(queue.name())),
            ("Job", proposal.id.as_deref()),
            ("Key", conditions.key.as_deref()),
            ("Error contains", conditions.error.as_deref()),
        ];
        Ok(render(&Page {
            frame: Frame { refresh: is_moving.then_some(QUICK), ..Frame::new(&site, title) },
            url: format!("/changes/{id}"),
            subject: subject
                .into_iter()
                .filter_map(|(label, value)| Some((label, escape::line(value?))))
                .collect(),
            detail,
            outage,
            yes: order(&proposal, count),
            is_final: matches!(action, Action::Change(verb) if !verb.makes_due()),
            can_spread: count > 1 && matches!(action, Action::Change(verb) if verb.makes_due()),
            back: back(&proposal, &stage),
            stage,
        }))
    })
    .await
}

/// "Redrive 12 dead letters".
fn order(proposal: &Proposal, count: u64) -> String {
    let what = if proposal.conditions.key.is_some() { "this key" } else { "the whole queue" };
    match proposal.action {
        Action::Change(Verb::RUN_NOW) => format!("Run {} now", counted(count, "waiting job")),
        Action::Change(Verb::REDRIVE) => format!("Redrive {}", counted(count, "dead letter")),
        Action::Change(Verb::CANCEL) => format!("Cancel {}", counted(count, "waiting job")),
        Action::Change(_) => format!("Purge {}", counted(count, "dead letter")),
        Action::Pause => format!("Pause {what}"),
        Action::Resume => format!("Resume {what}"),
    }
}

fn consequence(proposal: &Proposal, count: u64) -> String {
    let consequence = match proposal.action {
        Action::Change(Verb::RUN_NOW) => "No job is put off. A pause or a breaker still holds it.",
        Action::Change(Verb::REDRIVE) => "A letter becomes a waiting job again, with no attempts.",
        Action::Change(_) => "This deletes for good, and cannot be undone.",
        Action::Pause => "None is claimed until it is resumed. Running jobs finish.",
        Action::Resume => "Those that are due start to run at once.",
    };
    match proposal.action {
        Action::Change(_) => consequence.into(),
        _ => format!("It has {}. {consequence}", counted(count, "waiting job")),
    }
}

/// Where the change was asked for, unless the job that was shown there is gone.
fn back(proposal: &Proposal, stage: &Stage) -> Link {
    let Proposal { queue, action, id, conditions, .. } = proposal;
    let has_ended = matches!(stage, Stage::Ended { is_success: true, .. });
    match (action, id) {
        (Action::Change(verb), Some(id)) if verb.makes_due() || !has_ended => {
            Link::new("Back to the job", links::job(queue.name(), id))
        }
        (Action::Change(verb), _) => Link::new(
            "Back to the jobs",
            links::jobs(queue.name(), verb.change.state(), conditions),
        ),
        _ if conditions.key.is_some() => Link::new("Back to the keys", links::keys(queue.name())),
        _ => Link::new("Back to the queue", links::all_jobs(queue.name(), JobState::Waiting)),
    }
}
