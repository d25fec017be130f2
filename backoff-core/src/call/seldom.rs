//! A box that a healthy call does not have.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// An `Option<Box<T>>` that costs one inlined test to drop while it is empty. rustc's own drop is a call
/// that saves registers first, which doubled the cost of a first-try success.
#[derive(Debug)]
pub(super) struct Seldom<T>(ManuallyDrop<Option<Box<T>>>);

impl<T> Seldom<T> {
    pub(super) const NONE: Self = Self(ManuallyDrop::new(None));

    pub(super) fn new(value: T) -> Self {
        Self(ManuallyDrop::new(Some(Box::new(value))))
    }
}

impl<T> Drop for Seldom<T> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn drop_box<T>(_: Box<T>) {}

        if let Some(value) = self.0.take() {
            drop_box(value);
        }
    }
}

impl<T> Deref for Seldom<T> {
    type Target = Option<Box<T>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Seldom<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
