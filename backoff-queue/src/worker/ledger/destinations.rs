//! What a worker's attempts have shown of each key, until the store has it.
//!
//! The rules are core's [`Destination`], and the state is the store's. The worker applies its evidence to
//! the state that it last knew, and the store takes the result only if that is still the state.
//! Otherwise it says what is, and the worker applies the same evidence to that.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::{Changes, Destination, Evidence, Rules};

use crate::limits::{BATCH, SETTLEMENT_BYTES};
use crate::store::{Allowance, Conflict, DestinationWrite, Probing, SLACK, ahead, micros};

type Key = Arc<str>;
/// Each with when its attempt ended, by the store's clock.
type Shown = VecDeque<(Evidence, Duration)>;

/// Past this many, what is known is forgotten, and a key's oldest evidence is dropped.
const MOST: usize = 1000;

#[derive(Default)]
pub(super) struct Destinations {
    unsent: BTreeMap<Key, Shown>,
    sent: Vec<Sent>,
    /// The states that were not empty when last heard of.
    known: HashMap<Key, Arc<[u8]>>,
}

/// A write of the turn that is on its way.
struct Sent {
    key: Key,
    shown: Shown,
    state: String,
    changes: Vec<Changes>,
}

impl Destinations {
    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn witness(&mut self, key: Key, evidence: Evidence, now: Duration) {
        let unsent = self.unsent.entry(key).or_default();
        unsent.drain(..unsent.len().saturating_sub(MOST - 1));
        unsent.push_back((evidence, now));
    }

    /// Takes in the state that the store has.
    pub(super) fn learn(&mut self, key: &Key, state: Option<Arc<[u8]>>) {
        if self.known.len() >= MOST {
            self.known.clear();
        }
        match state.filter(|state| !state.is_empty()) {
            Some(state) => self.known.insert(key.clone(), state),
            None if self.known.is_empty() => None,
            None => self.known.remove(key),
        };
    }

    /// All that this worker knows of a key.
    pub(super) fn destination(&self, key: &Key) -> Destination {
        let known = self.known.get(key).map(|state| Destination::from_stored(state));
        let mut destination = known.unwrap_or_default();
        for (evidence, at) in self.unsent.get(key).into_iter().flatten() {
            destination.witness_stored(evidence, *at);
        }
        destination
    }

    /// The writes for the next turn, as many as fit. `now` is by the store's clock.
    pub(super) fn send(&mut self, now: Duration) -> Vec<DestinationWrite> {
        let (mut writes, mut bytes) = (Vec::new(), 0);
        while writes.len() < BATCH
            && bytes < SETTLEMENT_BYTES
            && let Some((key, shown)) = self.unsent.pop_first()
        {
            let expected = self.known.get(&key).map(|state| state.to_vec()).unwrap_or_default();
            let mut destination = Destination::from_stored(&expected);
            let changes =
                shown.iter().map(|(evidence, at)| destination.witness_stored(evidence, *at));
            let changes = changes.filter(|changes| *changes != Changes::default()).collect();
            let rules = shown.back().map(|(latest, _)| latest.rules()).unwrap_or_default();
            let (state, allowance) = (destination.to_stored(), learnt(&destination, rules, now));
            let write =
                DestinationWrite { key: key.clone(), expected, state: state.clone(), allowance };
            bytes += write.bytes();
            writes.push(write);
            self.sent.push(Sent { key, shown, state, changes });
        }
        writes
    }

    /// Takes in the answer to the writes. Returns the changes that are now stored.
    pub(super) fn answered(&mut self, conflicts: Vec<Conflict>) -> Vec<(Key, Changes)> {
        let (mut conflicts, mut stored) = (conflicts.into_iter().peekable(), Vec::new());
        for (index, sent) in std::mem::take(&mut self.sent).into_iter().enumerate() {
            match conflicts.next_if(|conflict| conflict.index == index) {
                Some(Conflict { state, .. }) => {
                    self.learn(&sent.key, Some(state.into()));
                    self.send_again(sent);
                }
                None => {
                    stored.extend(
                        sent.changes.into_iter().map(|changes| (sent.key.clone(), changes)),
                    );
                    self.learn(
                        &sent.key,
                        (!sent.state.is_empty()).then(|| sent.state.as_bytes().into()),
                    );
                }
            }
        }
        stored
    }

    /// The turn may or may not have run, so its evidence may be applied twice. The failures that came
    /// before a success are dropped, or the second time they would follow those that came after it.
    pub(super) fn unanswered(&mut self) {
        for mut sent in std::mem::take(&mut self.sent) {
            let last_success = sent.shown.iter().rposition(|(it, _)| it.is_up()).unwrap_or(0);
            let mut since = sent.shown.split_off(last_success);
            sent.shown.retain(|(it, _)| it.is_up());
            sent.shown.append(&mut since);
            self.send_again(sent);
        }
    }

    fn send_again(&mut self, Sent { key, shown, .. }: Sent) {
        let newer = self.unsent.insert(key.clone(), shown).unwrap_or_default();
        newer.into_iter().for_each(|(evidence, at)| self.witness(key.clone(), evidence, at));
    }
}

/// What a destination allows, without what is written in the policy. Each turn says that for itself.
fn learnt(destination: &Destination, rules: Rules, now: Duration) -> Allowance {
    let allowed = destination.allowance(Rules { throttle: None, ..rules }, now, now);
    Allowance {
        not_before: if allowed.not_before > now { micros(allowed.not_before) + SLACK } else { 0 },
        spacing: micros(allowed.spacing),
        at_once: allowed.at_once.map(|most| most.max(1)),
        probing: allowed.probing.map(|it| Probing {
            gap: ahead(it.spacing),
            slowed_gap: ahead(it.slowed_spacing),
            patience: ahead(it.lease),
        }),
    }
}
