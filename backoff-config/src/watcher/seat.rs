//! A process has one set of policies, so of its watchers only the latest may install.
//!
//! Otherwise a change to one file would silently undo another's policies, or its incident switch.

use std::sync::{Arc, Mutex};

use crate::Error;
use crate::lock::lock;

/// The name of each living watcher's source, the latest last.
static SEATS: Mutex<Vec<Arc<String>>> = Mutex::new(Vec::new());

/// A watcher's place in that list, which it knows by its address.
pub(super) struct Seat(Arc<String>);

impl Seat {
    /// Makes a watcher's first install, and takes over from the other watchers if that succeeds.
    pub(super) fn take<T>(
        source: &str,
        install: impl FnOnce() -> Result<T, Error>,
    ) -> Result<(Self, T), Error> {
        let mut seats = lock(&SEATS);
        let installed = install()?;
        let name = Arc::new(source.into());
        seats.push(Arc::clone(&name));
        Ok((Self(name), installed))
    }

    /// Installs, unless a later watcher has taken over. None can do so meanwhile.
    pub(super) fn while_latest<T>(
        &self,
        install: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let seats = lock(&SEATS);
        match seats.last().filter(|latest| !Arc::ptr_eq(latest, &self.0)) {
            None => install(),
            Some(latest) => Err(Error::unplaced(
                &self.0.as_str().into(),
                format!(
                    "a process has one set of policies, and a later watcher, of {latest}, has taken \
                     it over; drop one of the two",
                ),
            )),
        }
    }

    pub(super) fn leave(&self) {
        lock(&SEATS).retain(|seat| !Arc::ptr_eq(seat, &self.0));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}
