//! The changes that the server remembers.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use uuid::Uuid;

use super::links;
use super::page::{Link, Problem, number};
use super::proposal::{Proposal, Stage};

/// Older ones are forgotten, unless they are being applied.
const MOST: usize = 100;

/// Oldest first. An id is random, so that a page left open from an earlier run confirms nothing.
#[derive(Default)]
pub(super) struct Proposals(Mutex<VecDeque<(String, Arc<Proposal>)>>);

impl Proposals {
    /// Returns its id.
    pub(super) fn add(&self, proposal: Arc<Proposal>) -> String {
        let (id, mut all) = (Uuid::new_v4().simple().to_string(), self.all());
        if all.len() >= MOST
            && let Some(oldest) = all.iter().position(|(_, proposal)| !proposal.is_applying())
            && let Some((_, forgotten)) = all.remove(oldest)
        {
            forgotten.stop("it was forgotten");
        }
        all.push_back((id.clone(), proposal));
        id
    }

    pub(super) fn find(&self, id: &str) -> Result<Arc<Proposal>, Problem> {
        let found =
            self.all().iter().find(|(known, _)| known == id).map(|(_, proposal)| proposal.clone());
        found.ok_or_else(|| {
            Problem::not_found(
                "There is no such change",
                "It was long ago, or the server has been restarted since. Its log has every change that was confirmed.",
            )
        })
    }

    /// A link to each change that is being applied to this queue.
    pub(super) fn running_in(&self, queue: &str) -> Vec<Link> {
        let link = |(id, proposal): &(String, Arc<Proposal>)| match *proposal.stage.borrow() {
            Stage::Applying { count, changed, .. } if proposal.queue.name() == queue => {
                let text = format!("{}: {} so far", proposal.order(count), number(changed));
                Some(Link::new(&text, links::change("change", id)))
            }
            _ => None,
        };
        self.all().iter().filter_map(link).collect()
    }

    /// Stops each change, and waits until it has logged how far it got.
    pub(super) async fn stop_all(&self, reason: &str) {
        let all = Vec::from_iter(self.all().iter().map(|(_, proposal)| proposal.clone()));
        all.iter().for_each(|proposal| proposal.stop(reason));
        for proposal in all {
            proposal.ended().await;
        }
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<(String, Arc<Proposal>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
