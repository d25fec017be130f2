//! `/change`: a change's question, its progress or its result.

use std::time::Duration;

use askama::Template;
use axum::response::Response;
use backoff_queue::JobState;

use super::{Asked, read};
use crate::output::escape;
use crate::queue::Payload;
use crate::queue::serve::page::{Frame, Link, Refresh, answer, counted, explain, number, render};
use crate::queue::serve::proposal::{Action, Ending, Proposal, Stage};
use crate::queue::serve::{Shared, links};
use crate::queue::words::Verb;

#[derive(serde::Deserialize)]
pub(crate) struct ChangeId {
    pub(crate) id: String,
}

#[derive(serde::Deserialize)]
pub(crate) struct Request {
    id: String,
    /// Whether this reader said no, after someone had said yes.
    #[serde(default)]
    declined: bool,
}

#[derive(Template)]
#[template(path = "change.html")]
struct Page {
    frame: Frame,
    id: String,
    /// Which jobs, as labels and values.
    subject: Vec<(&'static str, String)>,
    is_for_all: bool,
    stage: Stage,
    /// How far it has got or, while it asks, what a yes would mean.
    detail: String,
    /// Why the store does not answer, while the change needs it.
    outage: Option<String>,
    was_declined: bool,
    has_fallen_short: bool,
    yes: String,
    is_final: bool,
    can_spread: bool,
    back: Link,
}

pub(crate) async fn change(site: Shared, request: Asked<Request>) -> Response {
    answer(&site, async {
        let Request { id, declined } = read(request)?;
        let proposal = site.proposals.find(&id)?;
        let Proposal { queue, action, conditions, .. } = &*proposal;
        let has_ended = matches!(*proposal.stage.borrow(), Stage::Ended { .. });
        let outage = match has_ended {
            false => site.store.queue::<Payload>(queue.name()).await.err().as_ref().map(explain),
            true => None,
        };
        let stage = proposal.stage.borrow().clone();
        let (title, detail) = describe(&proposal, &stage);
        let refresh = match stage {
            Stage::Ended { .. } => Refresh::still(queue.name()),
            _ => Refresh::Every(Duration::from_secs(1)),
        };
        let count = if let Stage::Asking { count } = stage { count } else { 0 };
        let subject = [
            ("Queue", Some(queue.name())),
            ("Job", proposal.id.as_deref()),
            ("Key", conditions.key.as_deref()),
            ("Error has", conditions.error.as_deref()),
            ("Error is like", conditions.like.as_deref()),
        ];
        Ok(render(&Page {
            frame: Frame::new(&site, title, refresh),
            id,
            subject: subject
                .into_iter()
                .filter_map(|(label, value)| Some((label, escape::line(value?))))
                .collect(),
            is_for_all: proposal.is_for_all(),
            detail,
            outage,
            was_declined: declined,
            has_fallen_short: matches!(
                stage,
                Stage::Ended { ending: Ending::Missed | Ending::Unfinished, .. }
            ),
            yes: proposal.order(count),
            is_final: matches!(action, Action::Change(verb) if !verb.makes_due()),
            can_spread: count > 1 && matches!(action, Action::Change(verb) if verb.makes_due()),
            back: way_back(&proposal),
            stage,
        }))
    })
    .await
}

/// The heading, and the line under it.
fn describe(proposal: &Proposal, stage: &Stage) -> (String, String) {
    match *stage {
        Stage::Counting { searched } => {
            ("Counting the jobs".into(), format!("Searched {} so far.", counted(searched, "job")))
        }
        Stage::Asking { count } => (proposal.order(count) + "?", consequence(proposal, count)),
        Stage::Applying { count, changed, .. } => {
            (proposal.order(count), format!("{} of {} so far.", number(changed), number(count)))
        }
        Stage::Ended { ending, .. } => {
            let heading = match ending {
                Ending::Done => "Done",
                Ending::Missed => "Some jobs were missed",
                Ending::Unfinished => "Not finished",
                Ending::NotBegun => "Not begun",
            };
            (heading.into(), String::new())
        }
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
pub(crate) fn way_back(proposal: &Proposal) -> Link {
    let Proposal { queue, action, id, conditions, stage } = proposal;
    let is_done = matches!(*stage.borrow(), Stage::Ended { ending: Ending::Done, .. });
    match (action, id) {
        (Action::Change(verb), Some(id)) if verb.makes_due() || !is_done => {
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
