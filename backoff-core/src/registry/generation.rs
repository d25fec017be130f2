//! Tells an attribute that what it remembers of its policy may be out of date.

use std::sync::atomic::{AtomicUsize, Ordering};

/// The low byte is always zero, so that a site can keep a generation and its flags in one word.
static GENERATION: AtomicUsize = AtomicUsize::new(0);
static OVERRIDES: AtomicUsize = AtomicUsize::new(0);

/// A number that changes after anything that can change a name's policy. It starts at zero.
#[inline]
pub(crate) fn current() -> usize {
    GENERATION.load(Ordering::Acquire)
}

pub(super) fn advance() {
    GENERATION.fetch_add(1 << u8::BITS, Ordering::AcqRel);
}

/// While one of these exists, some thread may see policies and guards that are not the registry's.
#[derive(Debug)]
pub(crate) struct Override(());

impl Override {
    pub(crate) fn new() -> Self {
        OVERRIDES.fetch_add(1, Ordering::SeqCst);
        advance();
        Self(())
    }

    #[inline]
    pub(crate) fn exists() -> bool {
        OVERRIDES.load(Ordering::SeqCst) != 0
    }
}

impl Drop for Override {
    fn drop(&mut self) {
        OVERRIDES.fetch_sub(1, Ordering::SeqCst);
    }
}
