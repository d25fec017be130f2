//! Locking that outlasts a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What this crate locks is whole at every point where a panic can happen, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
