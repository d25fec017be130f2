//! The gates of one policy's keys.
//!
//! A healthy key has nothing to remember, so it is not here. It is added when it fails, and removed
//! when it has recovered. Under a written limit each key is here until it is evicted. An array of counts tells most absent keys so, with no lock.

use std::collections::HashMap;
use std::convert::identity;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::gate::{Gate, Totals};
use crate::key::KeyText;
use crate::table;

/// Past this many, idle keys make room for new ones. A key that a call is using always stays.
const MOST_IDLE: usize = 10_000;
/// How many are looked at, in rotation, for one to evict.
const SEARCHED: usize = 32;
/// The counts are indexed by this many bits of a key's hash.
const HASH_BITS: u32 = 15;

#[derive(Debug)]
pub(super) struct Keys {
    counts: Box<[AtomicU32]>,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    entries: Vec<Entry>,
    /// Where each key is in `entries`.
    positions: HashMap<Arc<[u8]>, usize>,
    /// Where the next search for one to evict starts.
    hand: usize,
    /// How many times a key has been looked up.
    uses: u64,
}

#[derive(Debug)]
struct Entry {
    key: KnownKey,
    gate: Arc<Gate>,
    /// The count of uses at its own last one.
    last_use: u64,
}

/// A key, in less room than a [`KeyText`] takes.
#[derive(Clone, Debug)]
pub(super) struct KnownKey {
    bytes: Arc<[u8]>,
    is_secret: bool,
}

impl KnownKey {
    /// The key as events give it.
    pub(super) fn shown(&self) -> String {
        let mut key = KeyText::new(str::from_utf8(&self.bytes).unwrap_or_default());
        self.is_secret.then(|| key.keep_secret());
        key.shown().into_owned()
    }
}

impl Keys {
    pub(super) fn new() -> Self {
        let counts = (0..1 << HASH_BITS).map(|_| AtomicU32::new(0)).collect();
        Self { counts, known: Mutex::default() }
    }

    /// `false` is certain.
    #[inline]
    pub(super) fn may_have(&self, key: &KeyText) -> bool {
        self.count(key.as_bytes()).load(Relaxed) != 0
    }

    pub(super) fn find(&self, key: &KeyText) -> Option<Arc<Gate>> {
        self.may_have(key).then(|| self.lock().get(key).cloned())?
    }

    pub(super) fn find_or_add(&self, key: &KeyText, totals: &Arc<Totals>) -> Arc<Gate> {
        // They are dropped after the lock, since an open breaker tells the metrics as it goes.
        let _evicted;
        let mut known = self.lock();
        if let Some(gate) = known.get(key) {
            return Arc::clone(gate);
        }
        // Two go for one that comes, so a table that has had to grow shrinks again.
        _evicted = [(); 2].map(|()| known.find_idle().map(|idle| self.remove(&mut known, idle)));
        let (bytes, gate) = (Arc::<[u8]>::from(key.as_bytes()), Gate::new(totals));
        self.count(&bytes).fetch_add(1, Relaxed);
        let (position, last_use) = (known.entries.len(), known.uses);
        known.positions.insert(Arc::clone(&bytes), position);
        let key = KnownKey { bytes, is_secret: key.is_secret() };
        known.entries.push(Entry { key, gate: Arc::clone(&gate), last_use });
        gate
    }

    /// Removes the key if it has recovered, and no call is using it.
    pub(super) fn tidy(&self, key: &KeyText) {
        let mut known = self.lock();
        let has_recovered =
            |gate: &Arc<Gate>| is_idle(gate) && gate.is_calm() && gate.bucket.is_full();
        if known.get(key).is_some_and(has_recovered) {
            let position = known.positions[key.as_bytes()];
            self.remove(&mut known, position);
        }
    }

    pub(super) fn all(&self) -> Vec<(KnownKey, Arc<Gate>)> {
        let known = self.lock();
        known.entries.iter().map(|entry| (entry.key.clone(), Arc::clone(&entry.gate))).collect()
    }

    fn remove(&self, known: &mut Known, position: usize) -> Arc<Gate> {
        let Entry { key, gate, .. } = known.entries.swap_remove(position);
        known.positions.remove(&key.bytes);
        if let Some(moved) = known.entries.get(position) {
            known.positions.insert(Arc::clone(&moved.key.bytes), position);
        }
        self.count(&key.bytes).fetch_sub(1, Relaxed);
        gate
    }

    #[inline]
    fn count(&self, key: &[u8]) -> &AtomicU32 {
        &self.counts[(table::hash(key, identity) >> (u64::BITS - HASH_BITS)) as usize]
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn get(&mut self, key: &KeyText) -> Option<&Arc<Gate>> {
        self.uses += 1;
        let entry = &mut self.entries[*self.positions.get(key.as_bytes())?];
        entry.last_use = self.uses;
        Some(&entry.gate)
    }

    /// One to evict, if the table is full: of a few idle ones, that which was used longest ago. An open
    /// breaker goes only for want of a closed one.
    fn find_idle(&mut self) -> Option<usize> {
        let length = Some(self.entries.len()).filter(|&length| length >= MOST_IDLE)?;
        self.hand = (self.hand + SEARCHED) % length;
        let searched = (self.hand..self.hand + SEARCHED).map(|position| position % length);
        searched.filter(|&position| is_idle(&self.entries[position].gate)).min_by_key(|&position| {
            let Entry { gate, last_use, .. } = &self.entries[position];
            (gate.is_open(), *last_use)
        })
    }
}

/// Whether no call waits at it, or has failed there and not ended. None can begin to without the lock.
fn is_idle(gate: &Arc<Gate>) -> bool {
    Arc::strong_count(gate) == 1
}
