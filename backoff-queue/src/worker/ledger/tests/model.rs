//! A store in memory that keeps the rules of the real ones, and is told the time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::Reason;
use crate::store::{Action, Claimed, Lease, Renewal, Settlement, Standing, Turn, Worked};

#[derive(Default)]
pub(super) struct Model {
    pub(super) live: BTreeMap<Arc<str>, Stored>,
    pub(super) done: Vec<Arc<str>>,
    pub(super) dead: BTreeMap<Arc<str>, Reason>,
    receipts: HashMap<usize, Receipt>,
}

#[derive(Default)]
pub(super) struct Stored {
    pub(super) visible_at: Duration,
    pub(super) token: Option<i64>,
    pub(super) losses: u32,
    state: Option<String>,
}

/// What a worker's last turn did.
#[derive(Default)]
struct Receipt {
    number: u64,
    claimed: Vec<Lease>,
    settlements: Vec<Settlement>,
    stale: Vec<usize>,
}

/// Whose turn it is, its number, and that of the last whose answer the worker heard.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub(super) worker: usize,
    pub(super) number: u64,
    pub(super) answered: u64,
}

impl Model {
    pub(super) fn push(&mut self, id: &str, now: Duration) {
        self.live.insert(id.into(), Stored { visible_at: now, ..Stored::default() });
    }

    pub(super) fn work(&mut self, from: Envelope, turn: &Turn, now: Duration) -> Worked {
        let unheard = self.receipts.remove(&from.worker).filter(|last| last.number > from.answered);
        let Receipt { claimed, settlements: repeated, mut stale, .. } = unheard.unwrap_or_default();
        assert!(turn.settlements.starts_with(&repeated), "a turn did not repeat the last");
        for lease in claimed {
            self.settle(&Settlement { lease, action: Action::HandBack }, now);
        }
        for (index, settlement) in turn.settlements.iter().enumerate().skip(repeated.len()) {
            if !self.settle(settlement, now) {
                stale.push(index);
            }
        }

        let (claimed, blocked) = self.claim(turn, now);
        let lease = |job: &Claimed| Lease { id: job.id.clone(), token: turn.token };
        let receipt = Receipt {
            number: from.number,
            claimed: claimed.iter().map(lease).collect(),
            settlements: turn.settlements.clone(),
            stale: stale.clone(),
        };
        self.receipts.insert(from.worker, receipt);
        let next_in = self.live.values().map(|job| job.visible_at.saturating_sub(now)).min();
        Worked { stale, claimed, blocked, now, next_in, ..Worked::default() }
    }

    pub(super) fn renew(&mut self, renewal: &Renewal, now: Duration) -> Vec<usize> {
        let mut stale = Vec::new();
        for (index, Lease { id, token }) in renewal.leases.iter().enumerate() {
            match self.live.get_mut(id).filter(|job| job.token == Some(*token)) {
                Some(job) => job.visible_at = job.visible_at.max(now + renewal.span),
                None => stale.push(index),
            }
        }
        stale
    }

    fn settle(&mut self, Settlement { lease, action }: &Settlement, now: Duration) -> bool {
        let Some(job) = self.live.get_mut(&lease.id) else { return false };
        if job.token.take_if(|token| *token == lease.token).is_none() {
            job.losses = job.losses.saturating_sub(1);
            return false;
        }
        match action {
            Action::HandBack => job.visible_at = now,
            Action::Retry { wait, state, .. } => {
                *job = Stored {
                    visible_at: now + *wait,
                    state: Some(state.clone()),
                    ..Stored::default()
                };
            }
            Action::Done | Action::Keep { .. } => {
                self.live.remove(&lease.id);
                self.done.push(lease.id.clone());
            }
            Action::Bury { reason, .. } => {
                self.live.remove(&lease.id);
                self.dead.insert(lease.id.clone(), *reason);
            }
        }
        true
    }

    fn claim(&mut self, turn: &Turn, now: Duration) -> (Vec<Claimed>, bool) {
        let mut due: Vec<_> =
            self.live.iter_mut().filter(|(_, job)| job.visible_at <= now).collect();
        due.sort_by_key(|(_, job)| job.visible_at);
        let (mut claimed, mut quota, mut passed) = (Vec::new(), turn.quota, false);
        for (id, job) in due {
            let losses = job.losses + u32::from(job.token.is_some() && turn.counts_losses);
            let standing = Standing::after(losses);
            match standing {
                _ if quota.jobs == 0 => break,
                Standing::Suspect if quota.suspects == 0 => {
                    passed = true;
                    continue;
                }
                Standing::Suspect => quota.suspects -= 1,
                Standing::Isolated if !quota.idle => return (claimed, true),
                Standing::Isolated => quota.jobs = 1,
                Standing::Trusted | Standing::Condemned => {}
            }
            (quota.jobs, quota.idle) = (quota.jobs - 1, false);
            (job.visible_at, job.token, job.losses) = (now + turn.span, Some(turn.token), losses);
            let state = job.state.clone().map(String::into_bytes);
            claimed.push(Claimed {
                id: id.clone(),
                key: None,
                payload: Vec::new(),
                state,
                standing,
                probes: None,
            });
        }
        (claimed, passed && quota.jobs > 0)
    }
}
