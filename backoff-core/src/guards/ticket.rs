//! When an attempt began, as far as breakers care.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// Goes up by two whenever any breaker of the process opens, closes or stops being calm.
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// Says when an attempt began, among the changes of all the process's breakers.
///
/// Taking one reads no clock and writes nothing, and needs no breaker: a key has none until it fails.
/// The lowest bit is clear only if the attempt's breaker was seen to be calm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

impl Ticket {
    #[inline]
    pub(crate) fn now() -> Self {
        Self(CHANGES.load(Acquire) | 1)
    }

    /// The same, for a breaker that has been seen to be calm since the ticket was taken.
    #[inline]
    pub(super) fn calm(self) -> Self {
        Self(self.0 & !1)
    }

    /// Whether its breaker is certainly still calm, so that a success need not even find it.
    #[inline]
    pub(crate) fn is_still_calm(self) -> bool {
        self.0 == CHANGES.load(Acquire)
    }

    /// Notes a change. The result is later than every ticket so far, and no later than any to come.
    pub(super) fn advance() -> Self {
        Self(CHANGES.fetch_add(2, AcqRel) + 2)
    }
}
