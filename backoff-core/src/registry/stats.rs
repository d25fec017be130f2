//! What has happened under each name, for a health page or a test.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::{Cell, cell, linked};
use crate::clock::Clock;
use crate::guards::HeldUp;
use crate::name::canonical_name;
use crate::reason::Reason;

/// A snapshot of every policy that has a name: each that has been installed, and each that an
/// attribute names and has used. Taking one changes nothing.
///
/// ```
/// use backoff_core::{Policies, Reason, retry, stats};
///
/// Policies::from_iter([("db", r#"fixed(delay = "1ms"), max = 2"#.parse()?)]).install()?;
/// assert!(retry("db", || Err::<(), _>("locked")).run().is_err());
///
/// let stats = stats();
/// let db = stats.get("db").unwrap();
/// assert_eq!((db.retries(), db.give_ups(Reason::RetriesExhausted)), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn stats() -> Stats {
    Stats(cell::all().into_iter().map(|cell| (cell.name(), PolicyStats::of(cell))).collect())
}

/// What [`stats`] gives.
#[derive(Clone, Debug)]
pub struct Stats(BTreeMap<&'static str, PolicyStats>);

impl Stats {
    /// The figures of this name.
    pub fn get(&self, name: &str) -> Option<&PolicyStats> {
        self.0.get(&*canonical_name(name))
    }

    /// Each name, in lower case and with `_` for `-`, and its figures, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &PolicyStats)> {
        self.0.iter().map(|(&name, figures)| (name, figures))
    }
}

/// The figures of one name. The counts run from the start of the process, through every swap.
#[derive(Clone, Debug)]
pub struct PolicyStats {
    retries: u64,
    recovered: u64,
    give_ups: [u64; Reason::ALL.len()],
    tokens: Option<f64>,
    open_breakers: usize,
    calls_in_line: usize,
    held_up: Vec<HeldUp>,
}

impl PolicyStats {
    /// The failed attempts that were to be followed by another.
    pub fn retries(&self) -> u64 {
        self.retries
    }

    /// The calls that succeeded after a retry.
    pub fn recovered(&self) -> u64 {
        self.recovered
    }

    /// The calls that gave up for this reason.
    pub fn give_ups(&self, reason: Reason) -> u64 {
        self.give_ups[reason as usize]
    }

    /// Each reason for which a call has given up, and how many have.
    pub fn give_ups_by_reason(&self) -> impl Iterator<Item = (Reason, u64)> {
        Reason::ALL.into_iter().zip(self.give_ups).filter(|&(_, count)| count > 0)
    }

    /// What is left of the budget of the calls with no key, or `None` if the policy has no budget.
    pub fn tokens(&self) -> Option<f64> {
        self.tokens
    }

    /// The breakers in this process that are open, over all keys. A queue counts those in its store.
    pub fn open_breakers(&self) -> usize {
        self.open_breakers
    }

    /// The calls that are waiting at a breaker or a throttle, over all keys.
    pub fn calls_in_line(&self) -> usize {
        self.calls_in_line
    }

    /// The destinations in this process that a breaker or a throttle is holding up, in the order of their keys.
    pub fn held_up(&self) -> &[HeldUp] {
        &self.held_up
    }

    fn of(cell: &'static Cell) -> Self {
        let inline_default = || {
            let site = linked::all()
                .iter()
                .find(|site| site.cell().is_some_and(|own| std::ptr::eq(own, cell)))?;
            site.default_under_all(cell.name()).as_ref().unwrap_or(site.inline_policy()).budget
        };
        let budget = cell.policy().as_ref().map_or_else(inline_default, |policy| policy.budget);
        let (counts, guards) = (&cell.counts, cell.guards_if_used());
        Self {
            retries: counts.retries.load(Relaxed),
            recovered: counts.recovered.load(Relaxed),
            give_ups: counts.give_ups.each_ref().map(|count| count.load(Relaxed)),
            tokens: budget.map(|budget| cell.guards().tokens(budget, Clock::Async.now())),
            open_breakers: guards.map_or(0, |guards| guards.open_breakers()),
            calls_in_line: guards.map_or(0, |guards| guards.calls_in_line()),
            held_up: guards.map_or(Vec::new(), |guards| guards.held_up(Clock::Async.now())),
        }
    }
}
