//! The options that need the type of an attempt's value, which [`Hooks`](super::Hooks) do not know.

use std::fmt;

/// The `until` options that have been given to a [`Retry`](super::Retry). This trait is sealed.
pub trait Until<T>: Condition<T> {}

impl<T, C: Condition<T>> Until<T> for C {}

pub trait Condition<T> {
    fn holds(&mut self, value: &T) -> bool;
}

impl<T> Condition<T> for () {
    #[inline]
    fn holds(&mut self, _: &T) -> bool {
        true
    }
}

impl<T, C: Condition<T>, F: FnMut(&T) -> bool> Condition<T> for (C, F) {
    #[inline]
    fn holds(&mut self, value: &T) -> bool {
        self.0.holds(value) && (self.1)(value)
    }
}

/// Holds a failed attempt's outcome through a wait, for a [`Retry`](super::Retry) that has `cancel`.
///
/// One that has not drops the outcome, and so is `Send` even if its error is not.
pub struct Kept<T, E>(pub(super) Option<Result<T, E>>);

impl<T, E> fmt::Debug for Kept<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kept").finish_non_exhaustive()
    }
}

/// `()`, or [`Kept`]. This trait is sealed.
pub trait Keep<T, E>: Slot<T, E> {}

impl<T, E, S: Slot<T, E>> Keep<T, E> for S {}

pub trait Slot<T, E> {
    const CAN_CANCEL: bool;

    fn keep(&mut self, outcome: Result<T, E>);
    fn take(&mut self) -> Option<Result<T, E>>;
    fn has_outcome(&self) -> bool;
}

impl<T, E> Slot<T, E> for () {
    const CAN_CANCEL: bool = false;

    fn keep(&mut self, _: Result<T, E>) {}
    fn take(&mut self) -> Option<Result<T, E>> {
        None
    }
    fn has_outcome(&self) -> bool {
        false
    }
}

impl<T, E> Slot<T, E> for Kept<T, E> {
    const CAN_CANCEL: bool = true;

    fn keep(&mut self, outcome: Result<T, E>) {
        self.0 = Some(outcome);
    }
    fn take(&mut self) -> Option<Result<T, E>> {
        self.0.take()
    }
    fn has_outcome(&self) -> bool {
        self.0.is_some()
    }
}
