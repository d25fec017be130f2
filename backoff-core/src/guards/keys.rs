//! The destinations of one policy's keys.
//!
//! A healthy key has nothing to remember, so it is not here. It is added when it fails, and removed
//! when it has recovered. An array of counts tells most absent keys so, with no lock.

use std::collections::HashMap;
use std::convert::identity;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::circuit::Circuit;
use super::gate::{Gate, Totals};
use super::{Destination, Ticket};
use crate::key::KeyText;
use crate::machine::Bucket;
use crate::table;

/// The most keys of one policy that are remembered.
const MAX_KEYS: usize = 10_000;
const MAX_FORGOTTEN: usize = 1_000;
/// How many are looked at, in rotation, for one to evict.
const SEARCHED: usize = 32;
/// An open breaker that no call has asked for in this time may be evicted.
const ABANDONED: Duration = Duration::from_secs(600);
/// The counts are indexed by this many bits of a key's hash.
const HASH_BITS: u32 = 15;

#[derive(Debug)]
pub(super) struct Keys {
    counts: Box<[AtomicU16]>,
    known: Mutex<Known>,
    /// The budget of the keys for which there is no room.
    pub(super) overflow: Bucket,
}

#[derive(Debug, Default)]
struct Known {
    entries: Vec<(Arc<[u8]>, Arc<Destination>)>,
    /// Where each key is in `entries`.
    positions: HashMap<Arc<[u8]>, usize>,
    /// Where the next search for one to evict starts.
    hand: usize,
    /// When the breakers of removed keys last opened or closed. If such a key comes back, attempts from
    /// before then must still be ignored. It is emptied when it is full, which costs only that.
    forgotten: HashMap<Arc<[u8]>, Ticket>,
}

impl Keys {
    pub(super) fn new() -> Self {
        let counts = (0..1 << HASH_BITS).map(|_| AtomicU16::new(0)).collect();
        Self { counts, known: Mutex::default(), overflow: Bucket::new() }
    }

    /// `false` is certain.
    #[inline]
    pub(super) fn may_have(&self, key: &KeyText) -> bool {
        self.count(key.as_bytes()).load(Relaxed) != 0
    }

    pub(super) fn find(&self, key: &KeyText) -> Option<Arc<Destination>> {
        if !self.may_have(key) {
            return None;
        }
        let known = self.lock();
        Some(Arc::clone(&known.entries[*known.positions.get(key.as_bytes())?].1))
    }

    /// `None` if there is no room.
    pub(super) fn find_or_add(
        &self,
        key: &KeyText,
        totals: &Arc<Totals>,
        now: Duration,
    ) -> Option<Arc<Destination>> {
        // It is dropped after the lock, since an open breaker tells the metrics as it goes.
        let _evicted;
        let mut known = self.lock();
        if let Some(&position) = known.positions.get(key.as_bytes()) {
            return Some(Arc::clone(&known.entries[position].1));
        }
        if known.entries.len() == MAX_KEYS {
            let position = known.find_idle(now)?;
            _evicted = self.remove(&mut known, position);
        }
        let changed = known.forgotten.remove(key.as_bytes()).unwrap_or_default();
        let gate = Gate::new(Circuit::since(changed), totals);
        let (key, destination) = (
            Arc::<[u8]>::from(key.as_bytes()),
            Arc::new(Destination { bucket: Bucket::new(), gate }),
        );
        self.count(&key).fetch_add(1, Relaxed);
        let position = known.entries.len();
        known.positions.insert(Arc::clone(&key), position);
        known.entries.push((key, Arc::clone(&destination)));
        Some(destination)
    }

    /// Hands back what was found, and removes the key if that leaves nothing to remember.
    pub(super) fn tidy(&self, key: &KeyText, destination: Arc<Destination>) {
        if !destination.is_healthy() {
            return;
        }
        drop(destination);
        let mut known = self.lock();
        if let Some(&position) = known.positions.get(key.as_bytes())
            && let (_, destination) = &known.entries[position]
            && is_unused(destination)
            && destination.is_healthy()
        {
            self.remove(&mut known, position);
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<Destination>> {
        self.lock().entries.iter().map(|(_, destination)| Arc::clone(destination)).collect()
    }

    fn remove(&self, known: &mut Known, position: usize) -> Arc<Destination> {
        let (key, destination) = known.entries.swap_remove(position);
        known.positions.remove(&key);
        if let Some((moved, _)) = known.entries.get(position) {
            known.positions.insert(Arc::clone(moved), position);
        }
        self.count(&key).fetch_sub(1, Relaxed);
        let changed = destination.gate.change(|line| line.circuit.changed());
        if changed != Ticket::default() {
            if known.forgotten.len() == MAX_FORGOTTEN {
                known.forgotten.clear();
            }
            known.forgotten.insert(key, changed);
        }
        destination
    }

    #[inline]
    fn count(&self, key: &[u8]) -> &AtomicU16 {
        &self.counts[(table::hash(key, identity) >> (u64::BITS - HASH_BITS)) as usize]
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn find_idle(&mut self, now: Duration) -> Option<usize> {
        let is_idle = |destination: &Arc<Destination>| {
            let last_probe = || destination.gate.change(|line| line.circuit.last_probe());
            is_unused(destination)
                && last_probe().is_none_or(|last| now.abs_diff(last) >= ABANDONED)
        };
        (0..SEARCHED).find_map(|_| {
            self.hand = (self.hand + 1) % self.entries.len();
            is_idle(&self.entries[self.hand].1).then_some(self.hand)
        })
    }
}

/// Whether no call is using it, waits at it or is its probe. Nobody can begin to without the lock.
fn is_unused(destination: &Arc<Destination>) -> bool {
    Arc::strong_count(destination) == 1 && Arc::strong_count(&destination.gate) == 1
}
