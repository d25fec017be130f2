//! The names that message consumers are using.
//!
//! A swap that dropped one would put its consumer on the default policy, whose three quick retries
//! would turn a backlog into dead letters. So it is refused, as it is for an attribute's name.

use std::sync::{Arc, Mutex, PoisonError, Weak};

static HELD: Mutex<Vec<Weak<Held>>> = Mutex::new(Vec::new());

/// Keeps a name in use until it is dropped.
pub(crate) struct Held {
    pub(super) function: &'static str,
    pub(super) name: String,
}

#[cfg(feature = "tokio")]
pub(crate) fn hold(function: &'static str, name: &str) -> Arc<Held> {
    let held = Arc::new(Held { function, name: name.into() });
    let mut all = HELD.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|held| held.strong_count() > 0);
    all.push(Arc::downgrade(&held));
    held
}

pub(super) fn all() -> Vec<Arc<Held>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
}
