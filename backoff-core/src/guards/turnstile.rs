//! Counts attempts against a written limit with no lock, for as long as nobody has to wait.
//!
//! It is one word. The line hands it *passes*, each good for one attempt within the written rate, and it
//! counts the *slots* that running attempts hold. It is shut while the line is in use.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicU64;

const SLOT: u64 = 1;
const PASS: u64 = 1 << 32;
const SHUT: u64 = 1 << 63;

#[derive(Debug)]
pub(super) struct Turnstile(AtomicU64);

/// What a turnstile held as it was shut.
#[derive(Clone, Copy, Debug)]
pub(super) struct Counts {
    /// From then on this can only fall.
    pub(super) running: u32,
    pub(super) unused_passes: u32,
}

impl Turnstile {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Takes a pass if it `needs_pass`, and a slot if there is a most of them. It takes both or neither.
    #[inline]
    pub(super) fn enter(&self, needs_pass: bool, most_slots: Option<u32>) -> bool {
        let pass = if needs_pass { PASS } else { 0 };
        let (slot, most) = most_slots.map_or((0, u32::MAX), |most| (SLOT, most));
        let enter = |word: u64| {
            (word < SHUT && word >= pass && (word as u32) < most).then(|| word - pass + slot)
        };
        self.0.fetch_update(AcqRel, Acquire, enter).is_ok()
    }

    /// Gives a slot back, and says whether the line must be told.
    #[inline]
    pub(super) fn leave(&self) -> bool {
        self.0.fetch_sub(SLOT, AcqRel) >= SHUT
    }

    /// Shuts it, and takes its passes back. This and the rest are for the holder of the line's lock.
    pub(super) fn shut(&self) -> Counts {
        let (Ok(word) | Err(word)) =
            self.0.fetch_update(AcqRel, Acquire, |word| Some(word % PASS + SHUT));
        Counts { running: word as u32, unused_passes: (word % SHUT / PASS) as u32 }
    }

    pub(super) fn take_slot(&self) {
        self.0.fetch_add(SLOT, AcqRel);
    }

    /// Opens it again, with so many passes. They are fewer than 2^31.
    pub(super) fn open(&self, passes: u32) {
        self.0.fetch_sub(SHUT - u64::from(passes) * PASS, AcqRel);
    }
}
