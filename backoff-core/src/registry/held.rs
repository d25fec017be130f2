//! The names that consumers and HTTP clients hold for as long as they exist.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

static HELD: Mutex<Vec<Weak<Held>>> = Mutex::new(Vec::new());

static SWAPPING: Mutex<()> = Mutex::new(());

/// Until it is dropped, no swap takes its name away.
#[derive(Debug)]
pub struct Held {
    pub(super) function: &'static str,
    pub(super) name: String,
}

pub(crate) fn hold(function: &'static str, name: &str) -> Arc<Held> {
    let held = Arc::new(Held { function, name: name.into() });
    let _no_swap = exclude_new_holds();
    let mut all = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    // A program may make a client for each request, so the list is swept only as it would grow.
    if all.len() == all.capacity() {
        all.retain(|held| held.strong_count() > 0);
    }
    all.push(Arc::downgrade(&held));
    held
}

/// A swap has this from its check of the held names until it is done.
pub(super) fn exclude_new_holds() -> MutexGuard<'static, ()> {
    SWAPPING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn all() -> Vec<Arc<Held>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
}
