//! What a process's calls share under one policy: a budget, a breaker and a throttle for each destination.
//!
//! A `line` enforces what a destination allows, a `gate` shares that line between threads, and `keys` has
//! a gate for each key that needs one. None of them does I/O, and all are told the time.

mod admission;
mod gate;
mod held_up;
mod keys;
mod line;
mod permit;
mod turnstile;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

pub use admission::{Admission, BreakerOpen};
pub(crate) use admission::{Asker, Rank, Waits};
pub(crate) use gate::Gate;
pub use held_up::HeldUp;
pub use permit::Permit;
pub(crate) use permit::{Place, Slot};

use self::gate::Totals;
use self::keys::Keys;
use crate::key::KeyText;
use crate::policy::{Budget, Flags};

/// The state that belongs to a name, or to a policy and its clones, and so outlives any call.
#[derive(Debug)]
pub struct Guards {
    /// That of the calls with no key.
    keyless: Arc<Gate>,
    /// From when the first key needs a gate.
    keys: OnceLock<Keys>,
    /// Those of brokers' consumers.
    private: Mutex<Vec<Weak<Gate>>>,
    totals: Arc<Totals>,
}

/// The guards of one key, or of the calls that have none.
#[derive(Clone, Copy, Debug)]
pub struct Guarded<'a> {
    guards: &'a Guards,
    key: Option<&'a KeyText>,
}

impl Default for Guards {
    fn default() -> Self {
        Self::new("(inline)")
    }
}

impl Guards {
    /// `label` stands for the policy in metrics.
    pub(crate) fn new(label: &str) -> Self {
        let totals = Totals::new(label);
        Self {
            keyless: Gate::new(&totals),
            keys: OnceLock::new(),
            private: Mutex::default(),
            totals,
        }
    }

    /// Those of one key.
    #[inline]
    pub fn of<'a>(&'a self, key: Option<&'a KeyText>) -> Guarded<'a> {
        Guarded { guards: self, key }
    }

    /// A gate that no call can find. It counts in these totals, and follows swaps.
    #[cfg(feature = "tokio")]
    pub(crate) fn private_gate(&self) -> Arc<Gate> {
        let mut private = self.private.lock().unwrap_or_else(PoisonError::into_inner);
        let gate = Gate::new(&self.totals);
        private.retain(|gate| gate.strong_count() > 0);
        private.push(Arc::downgrade(&gate));
        gate
    }

    pub(crate) fn open_breakers(&self) -> usize {
        self.totals.open.load(Relaxed)
    }

    pub(crate) fn calls_in_line(&self) -> usize {
        self.totals.in_line.load(Relaxed)
    }

    /// The tokens of the calls with no key.
    pub(crate) fn tokens(&self, budget: Budget, now: Duration) -> f64 {
        self.keyless.bucket.tokens(budget, now)
    }

    /// Has every call in line look at its policy again. `lost` is what a swap has taken out of that.
    pub(crate) fn follow_swap(&self, lost: Flags) {
        let keyed = self.keys.get().into_iter().flat_map(Keys::all).map(|(_, gate)| gate);
        keyed.chain(self.unkeyed()).for_each(|gate| gate.follow_swap(lost));
    }

    /// The destinations that are held up, in the order of their keys.
    pub(crate) fn held_up(&self, now: Duration) -> Vec<HeldUp> {
        let keyed = self.keys.get().into_iter().flat_map(Keys::all).filter_map(|(key, gate)| {
            gate.held_up(now).map(|held| HeldUp { key: Some(key.shown()), ..held })
        });
        let mut all: Vec<_> =
            self.unkeyed().iter().filter_map(|gate| gate.held_up(now)).chain(keyed).collect();
        all.sort_by(|one, other| one.key.cmp(&other.key));
        all
    }

    fn unkeyed(&self) -> Vec<Arc<Gate>> {
        let private = self.private.lock().unwrap_or_else(PoisonError::into_inner);
        private.iter().filter_map(Weak::upgrade).chain([Arc::clone(&self.keyless)]).collect()
    }
}

impl Guarded<'_> {
    /// Whether an attempt under a policy with these flags has nothing to ask or tell, but for a written
    /// limit. It takes no lock, and may say no to be safe.
    #[inline]
    pub(crate) fn is_healthy(self, flags: Flags) -> bool {
        let Guards { keyless, keys, .. } = self.guards;
        match self.key {
            Some(key) => keys.get().is_none_or(|keys| !keys.may_have(key)),
            None => keyless.is_calm() && (!flags.has(Flags::BUDGET) || keyless.bucket.is_full()),
        }
    }

    /// The gate, unless the destination [is healthy](Self::is_healthy).
    pub(crate) fn troubled(self, flags: Flags) -> Option<Arc<Gate>> {
        match self.key {
            Some(key) => self.guards.keys.get()?.find(key),
            None => (!self.is_healthy(flags)).then(|| Arc::clone(&self.guards.keyless)),
        }
    }

    /// Calls `f` with the gate, if there is one and an attempt has nothing to add to its budget.
    #[inline]
    pub(crate) fn at_full_budget<R>(self, f: impl FnOnce(&Arc<Gate>) -> Option<R>) -> Option<R> {
        let found;
        let gate = match self.key {
            Some(key) => {
                found = self.guards.keys.get()?.find(key)?;
                &found
            }
            None => &self.guards.keyless,
        };
        gate.bucket.is_full().then(|| f(gate))?
    }

    /// The gate, for a destination that has just failed or has a written limit. A key stays for as long
    /// as its gate is held.
    pub(crate) fn gate(self) -> Arc<Gate> {
        let Guards { keyless, keys, totals, .. } = self.guards;
        self.key.map_or_else(
            || Arc::clone(keyless),
            |key| keys.get_or_init(Keys::new).find_or_add(key, totals),
        )
    }

    /// Forgets a key that has recovered.
    pub(crate) fn tidy(self) {
        self.guards.keys.get().zip(self.key).into_iter().for_each(|(keys, key)| keys.tidy(key));
    }
}

/// A policy's guards, if its settings need any. They are state, so comparing policies ignores them.
#[derive(Clone, Debug)]
pub(crate) struct SharedGuards(Option<Arc<Guards>>);

impl SharedGuards {
    pub(crate) fn new(needed: bool) -> Self {
        Self(needed.then(Arc::default))
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&Arc<Guards>> {
        self.0.as_ref()
    }

    /// Uses other guards from now on, if any are needed. `other` is given the present ones.
    pub(crate) fn replace(&mut self, other: impl FnOnce(&Arc<Guards>) -> Arc<Guards>) {
        self.0 = self.0.as_ref().map(other);
    }
}

impl PartialEq for SharedGuards {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
