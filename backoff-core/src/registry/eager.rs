//! Tells, without a lookup, that a name's policy needs no work before a first attempt.
//!
//! An attribute remembers this in its static. A name chosen at run time has none, so it is hashed
//! into a table of flags. Sharing a flag with an eager policy costs a lookup, and nothing else.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::Policies;

const SLOTS: usize = 4096;
static EAGER: [AtomicBool; SLOTS] = [const { AtomicBool::new(false) }; SLOTS];

#[inline]
pub(crate) fn may_be_eager(name: &str) -> bool {
    EAGER[slot(name)].load(Relaxed)
}

/// Hands `policies` to `store`, and sets the flags for them.
pub(super) fn flag_and_store(policies: Policies, store: impl FnOnce(Policies)) {
    let mut flags = [policies.over_defaults().is_some_and(|all| all.is_eager()); SLOTS];
    for (name, (_, policy)) in &policies.by_name {
        flags[slot(name)] |= policy.eager;
    }
    // Two installs at once must not leave one's policies under the other's flags.
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
    store(policies);
    EAGER.iter().zip(flags).for_each(|(slot, eager)| slot.store(eager, Relaxed));
}

/// A hash that ignores what names ignore, and is simple enough to be folded away for a literal.
#[inline]
fn slot(name: &str) -> usize {
    let canonical = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    name.bytes().fold(0, |hash: usize, byte| hash.wrapping_mul(31) ^ usize::from(canonical(byte)))
        % SLOTS
}
