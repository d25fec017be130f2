//! Tells an attribute that what it remembers of its policy may be out of date.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

/// The low byte is always zero, so that a site can keep a generation and its flags in one word.
static GENERATION: AtomicUsize = AtomicUsize::new(0);
static OVERRIDES: AtomicUsize = AtomicUsize::new(0);

/// A number that changes after anything that can change a name's policy. It starts at zero.
#[inline]
pub(crate) fn current() -> usize {
    GENERATION.load(Ordering::Acquire)
}

/// Wakes an asker that has just joined a line, if its policy may have changed since the generation `read_in`.
/// A swap wakes the line itself, but may have done so between the reading and the joining.
pub(crate) fn wake_if_changed(read_in: usize, waker: &Waker) {
    if current() != read_in {
        waker.wake_by_ref();
    }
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
