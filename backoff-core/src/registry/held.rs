//! The names that consumers and HTTP clients hold for as long as they exist.

use std::sync::{Arc, Mutex, PoisonError, Weak};

static HELD: Mutex<Vec<Weak<Held>>> = Mutex::new(Vec::new());

/// Until it is dropped, no swap takes its name away.
#[derive(Debug)]
pub struct Held {
    pub(super) function: &'static str,
    pub(super) name: String,
}

pub(crate) fn hold(function: &'static str, name: &str) -> Arc<Held> {
    let held = Arc::new(Held { function, name: name.into() });
    let mut all = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    // A program may make a client for each request, so the list is swept only as it would grow.
    if all.len() == all.capacity() {
        all.retain(|held| held.strong_count() > 0);
    }
    all.push(Arc::downgrade(&held));
    held
}

pub(super) fn all() -> Vec<Arc<Held>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
}
