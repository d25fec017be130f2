//! What the calls to one destination share: a budget and a breaker. Guards do no I/O, and are told
//! the time.
//!
//! A breaker is a `circuit`, which opens and closes, inside a `line`, which holds the calls that wait
//! and lets them through at a `pace`, inside a `gate`, which shares it between threads.

pub(crate) mod circuit;
mod gate;
mod keys;
mod line;
mod pace;
mod ticket;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

pub(crate) use circuit::Change;
#[cfg(feature = "tokio")]
pub(crate) use gate::CountedOpen;
pub(crate) use gate::{Claim, GateId, Turn};
pub(crate) use ticket::Ticket;

use self::circuit::Circuit;
use self::gate::{Gate, Totals};
use self::keys::Keys;
use self::line::Line;
use crate::key::KeyText;
use crate::machine::{Bucket, Randomness};
use crate::policy::{Breaker, Budget, Flags};

/// The state that belongs to a name, or to a policy and its clones, and so outlives any call.
#[derive(Debug)]
pub struct Guards {
    /// That of the calls with no key.
    keyless: Destination,
    /// From the first failure of any key on.
    keys: OnceLock<Keys>,
    totals: Arc<Totals>,
}

#[derive(Debug)]
struct Destination {
    bucket: Bucket,
    gate: Arc<Gate>,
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
        let keyless =
            Destination { bucket: Bucket::new(), gate: Gate::new(Circuit::default(), &totals) };
        Self { keyless, keys: OnceLock::new(), totals }
    }

    /// Those of one key.
    #[inline]
    pub fn of<'a>(&'a self, key: Option<&'a KeyText>) -> Guarded<'a> {
        Guarded { guards: self, key }
    }

    /// Whether a call with no key has nothing to add to the budget.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.keyless.bucket.is_full()
    }

    pub(crate) fn open_breakers(&self) -> usize {
        self.totals.open.load(Relaxed)
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn count_open(&self) -> CountedOpen {
        CountedOpen::new(&self.totals)
    }

    pub(crate) fn calls_in_line(&self) -> usize {
        self.totals.in_line.load(Relaxed)
    }

    /// The tokens of the calls with no key.
    pub(crate) fn tokens(&self, budget: Budget, now: Duration) -> f64 {
        self.keyless.bucket.tokens(budget, now)
    }

    /// Has every call in line look at its policy again.
    pub(crate) fn wake_lines(&self) {
        if self.calls_in_line() > 0 {
            self.each_line(Line::wake_all);
        }
    }

    /// Closes every breaker, and lets their lines go.
    pub(crate) fn free_lines(&self) {
        self.each_line(Line::free);
    }

    fn each_line(&self, f: fn(&mut Line)) {
        self.keyless.gate.change(f);
        self.keys.get().into_iter().flat_map(Keys::all).for_each(|keyed| keyed.gate.change(f));
    }
}

impl Destination {
    fn is_healthy(&self) -> bool {
        self.gate.is_calm() && self.bucket.is_full()
    }
}

/// What the fast path asks. It takes no lock, and may give the slower answer to be safe.
impl Guarded<'_> {
    /// A ticket, if the call has nothing to add to the budget and need not ask the breaker.
    #[inline(always)]
    pub(crate) fn pass(self, flags: Flags) -> Option<Ticket> {
        let (Guards { keyless, keys, .. }, ticket) = (self.guards, Ticket::now());
        let owes = |bucket: &Bucket| flags.has(Flags::BUDGET) && !bucket.is_full();
        match self.key {
            Some(key) => keys
                .get()
                .is_none_or(|keys| !keys.may_have(key) && !owes(&keys.overflow))
                .then_some(ticket.calm()),
            None if owes(&keyless.bucket) => None,
            None if keyless.gate.is_calm() => Some(ticket.calm()),
            None => (!keyless.gate.is_open()).then_some(ticket),
        }
    }

    /// Whether a success would change nothing.
    #[inline(always)]
    pub(crate) fn is_calm(self) -> bool {
        match self.key {
            None => self.guards.keyless.gate.is_calm(),
            Some(key) => self.guards.keys.get().is_none_or(|keys| !keys.may_have(key)),
        }
    }
}

impl Guarded<'_> {
    pub(crate) fn is_open(self) -> bool {
        self.if_known(|destination| destination.gate.is_open()).unwrap_or(false)
    }

    pub(crate) fn gate_id(self) -> Option<GateId> {
        self.if_known(|known| known.gate.id())
    }

    /// How long the destination last asked a call to stay away, if it has not answered since.
    pub(crate) fn hint(self) -> Duration {
        self.if_known(|known| known.gate.change(|line| line.circuit.hint)).unwrap_or_default()
    }

    pub(crate) fn note_hint(self, hint: Duration) {
        self.if_known(|known| known.gate.change(|line| line.circuit.hint = hint));
    }

    /// Adds what a call earns to the budget.
    #[inline]
    pub(crate) fn deposit(self, budget: Budget) {
        if self.if_known(|destination| destination.bucket.deposit(budget)).is_none() {
            self.guards.keys.get().into_iter().for_each(|keys| keys.overflow.deposit(budget));
        }
    }

    /// Calls `f` with the bucket that a retry pays from.
    #[inline(never)]
    pub(crate) fn with_bucket<R>(self, now: Duration, f: impl FnOnce(&Bucket) -> R) -> R {
        let keyed;
        f(match self.key {
            None => &self.guards.keyless.bucket,
            Some(key) => {
                keyed = self.keys().find_or_add(key, &self.guards.totals, now);
                keyed.as_ref().map_or(&self.keys().overflow, |destination| &destination.bucket)
            }
        })
    }

    /// Asks whether an attempt may go. `claim` is what the call holds at the breaker, which this
    /// replaces. With no `waker` the call cannot wait.
    pub(crate) fn ask(
        self,
        breaker: Breaker,
        claim: &mut Option<Claim>,
        waker: Option<Waker>,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Turn {
        let turn = self.if_known(|known| known.gate.ask(breaker, claim, waker, now, randomness));
        turn.unwrap_or_else(|| {
            *claim = None;
            Turn::Go
        })
    }

    /// Tells the breaker that the attempt with this ticket has had an answer.
    pub(crate) fn up(self, ticket: Ticket, now: Duration) -> Option<Change> {
        self.if_known(|known| known.gate.change(|line| line.up(ticket, now)))?
    }

    /// Tells the breaker that an attempt has found the destination down. `attempt` is its ticket,
    /// and whether it is its call's first.
    pub(crate) fn down(
        self,
        breaker: Breaker,
        attempt: (Ticket, bool),
        now: Duration,
        randomness: &mut Randomness,
    ) -> Option<Change> {
        let mut tell = |known: &Destination| {
            known.gate.change(|line| line.down(breaker, attempt, now, randomness))
        };
        match (self.key, attempt) {
            (Some(key), (_, true)) => {
                tell(&*self.keys().find_or_add(key, &self.guards.totals, now)?)
            }
            _ => self.if_known(tell)?,
        }
    }

    /// Calls `f` with the destination, unless it is a key that has nothing to remember.
    #[inline]
    fn if_known<R>(self, f: impl FnOnce(&Destination) -> R) -> Option<R> {
        let Some(key) = self.key else { return Some(f(&self.guards.keyless)) };
        let keys = self.guards.keys.get()?;
        let destination = keys.find(key)?;
        let result = f(&destination);
        keys.tidy(key, destination);
        Some(result)
    }

    fn keys(&self) -> &Keys {
        self.guards.keys.get_or_init(Keys::new)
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
