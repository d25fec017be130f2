//! What a worker's attempts have shown of each key, until the store has it.
//!
//! The rules are core's [`Destination`], and the state is the store's. The worker applies its evidence to
//! the state that it last knew, and the store takes the result only if that is still the state.
//! Otherwise it says what is, and the worker applies the same evidence to that.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use backoff_core::__private::consumers::{BreakerChange, Destination, Evidence};

use crate::limits::{BATCH, SETTLEMENT_BYTES};
use crate::store::{BreakerWrite, Conflict, Probing};

type Key = Option<Arc<str>>;

/// Past this many, what is known is forgotten, and a key's oldest evidence is dropped.
const MOST: usize = 1000;

#[derive(Default)]
pub(super) struct Breakers {
    unsent: BTreeMap<Key, VecDeque<Evidence>>,
    sent: Vec<Sent>,
    /// The states that were not empty when last heard of.
    known: HashMap<Key, Vec<u8>>,
    /// The keys whose latest probe had been tried before, so that no fresh job was waiting.
    slowed: HashSet<Key>,
}

/// A write of the turn that is on its way.
struct Sent {
    key: Key,
    evidence: VecDeque<Evidence>,
    state: String,
    changes: Vec<BreakerChange>,
}

impl Breakers {
    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn witness(&mut self, key: Key, evidence: Evidence) {
        let unsent = self.unsent.entry(key).or_default();
        unsent.drain(..unsent.len().saturating_sub(MOST - 1));
        unsent.push_back(evidence);
    }

    /// Takes in what came with a probe.
    pub(super) fn probing(&mut self, key: Key, state: Vec<u8>, has_been_tried: bool) {
        self.learn(key.clone(), state);
        if has_been_tried {
            self.slowed.insert(key);
        }
    }

    fn learn(&mut self, key: Key, state: Vec<u8>) {
        if self.known.len() >= MOST {
            self.known.clear();
            self.slowed.clear();
        }
        self.slowed.remove(&key);
        match state.is_empty() {
            true => self.known.remove(&key),
            false => self.known.insert(key, state),
        };
    }

    /// All that this worker knows of a key.
    pub(super) fn destination(&self, key: &Key, now: Duration) -> Destination {
        let known = self.known.get(key).map(|state| Destination::from_stored(state));
        let mut destination = known.unwrap_or_default();
        for evidence in self.unsent.get(key).into_iter().flatten() {
            destination.witness(evidence, now);
        }
        destination
    }

    /// The writes for the next turn, as many as fit. `now` is by the store's clock.
    pub(super) fn send(&mut self, now: Duration) -> Vec<BreakerWrite> {
        let (mut writes, mut bytes) = (Vec::new(), 0);
        while writes.len() < BATCH
            && bytes < SETTLEMENT_BYTES
            && let Some((key, evidence)) = self.unsent.pop_first()
        {
            let expected = self.known.get(&key).cloned().unwrap_or_default();
            let mut destination = Destination::from_stored(&expected);
            let witness = |seen| destination.witness(seen, now).changes.breaker;
            let changes = evidence.iter().filter_map(witness).collect();
            let probing = evidence.back().and_then(|latest| {
                let probing = destination.allowance(latest.rules(), now, now).probing?;
                let is_slowed = self.slowed.contains(&key);
                let gap = if is_slowed { probing.slowed_spacing } else { probing.spacing };
                Some(Probing { gap, patience: probing.lease })
            });
            let state = destination.to_stored();
            let write = BreakerWrite { key: key.clone(), expected, state: state.clone(), probing };
            bytes += write.bytes();
            writes.push(write);
            self.sent.push(Sent { key, evidence, state, changes });
        }
        writes
    }

    /// Takes in the answer to the writes. Returns the openings and closings that are now stored.
    pub(super) fn answered(&mut self, conflicts: Vec<Conflict>) -> Vec<(Key, BreakerChange)> {
        let (mut conflicts, mut stored) = (conflicts.into_iter().peekable(), Vec::new());
        for (index, sent) in std::mem::take(&mut self.sent).into_iter().enumerate() {
            match conflicts.next_if(|conflict| conflict.index == index) {
                Some(Conflict { state, .. }) => {
                    self.learn(sent.key.clone(), state);
                    self.send_again(sent);
                }
                None => {
                    stored
                        .extend(sent.changes.into_iter().map(|change| (sent.key.clone(), change)));
                    self.learn(sent.key, sent.state.into_bytes());
                }
            }
        }
        stored
    }

    /// The turn may or may not have run, so its evidence may be applied twice. The failures that came
    /// before a success are dropped, or the second time they would follow those that came after it.
    pub(super) fn unanswered(&mut self) {
        for mut sent in std::mem::take(&mut self.sent) {
            let last_success = sent.evidence.iter().rposition(Evidence::is_up).unwrap_or(0);
            let mut since = sent.evidence.split_off(last_success);
            sent.evidence.retain(Evidence::is_up);
            sent.evidence.append(&mut since);
            self.send_again(sent);
        }
    }

    /// For a store that keeps no breakers. Returns whether there were writes.
    pub(super) fn ignored(&mut self) -> bool {
        !std::mem::take(&mut self.sent).is_empty()
    }

    fn send_again(&mut self, Sent { key, evidence, .. }: Sent) {
        let newer = self.unsent.insert(key.clone(), evidence).unwrap_or_default();
        newer.into_iter().for_each(|evidence| self.witness(key.clone(), evidence));
    }
}
