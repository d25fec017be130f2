//! Stands in for the two witnesses of a writer, where the system is not Linux.

use std::path::Path;

pub(super) enum Writes {}

impl Writes {
    pub(super) fn watch(_: &Path) -> Option<Self> {
        None
    }

    pub(super) fn is_unfinished(&mut self) -> bool {
        match *self {}
    }
}

pub(super) fn writer_of(_: &Path) -> Option<u32> {
    None
}
