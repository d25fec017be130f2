//! The processes of a tree where there is no `/proc`: those of its root's group.

use std::fmt;

use super::{Recipient, Tree};
use crate::signals::Signal;

pub(super) struct Members(Option<Recipient>);

impl Members {
    pub(super) fn of(tree: &Tree) -> Self {
        Self(tree.root)
    }

    pub(super) fn send(&self, signal: Signal) {
        self.0.into_iter().for_each(|root| root.send(signal));
    }

    pub(super) fn are_gone(&mut self) -> bool {
        !self.0.is_some_and(Recipient::exists)
    }

    /// A group takes in its new members by itself.
    pub(super) fn search(&mut self) {}
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |root| write!(f, "the process group of {}", root.id))
    }
}
