//! Follows a file by reading it on a timer.
//!
//! File system events would miss a swapped symbolic link and most network mounts, and timestamps
//! can be too coarse to tell two saves apart. The bytes themselves miss nothing. Events serve only to
//! tell whether a writer has finished.

mod seat;
mod settle;
mod shared;
mod switch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{fmt, thread};

use self::settle::INTERVAL;
use self::shared::Shared;
use crate::source::{PATIENCE, Reader};
use crate::{Error, Installed, Loader};

/// Keeps the installed policies in step with a file, from a thread of its own.
///
/// A saved change takes effect within a second. A bad, empty or missing file is reported once, to
/// [`on_reload`](Loader::on_reload) and the log, and the last good set stays. On Linux, so is a
/// file that a program has begun to write and has not closed, and it is installed once it is closed.
///
/// Dropping the watcher ends the watching, and leaves the policies installed.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("backoff.toml");
/// let (sender, reloads) = std::sync::mpsc::channel();
/// std::fs::write(&path, "policies.db.max = 5")?;
/// let _watcher = backoff_config::Loader::new(&path)
///     .on_reload(move |outcome| sender.send(outcome.is_ok()).unwrap())
///     .watch()?;
///
/// std::fs::write(&path, "policies.db.max = 1")?;
///
/// assert!(reloads.recv()?);
/// assert_eq!(backoff_core::installed("db").unwrap().max(), Some(1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a `Watcher` ends the watching; bind it to a name, and not to `_`"]
pub struct Watcher {
    shared: Arc<Shared>,
    /// Hands the thread its work. The thread wakes and ends when this is dropped.
    _alive: mpsc::Sender<Arc<Shared>>,
}

impl Loader {
    /// Installs the policies, and then follows the file until the [`Watcher`] is dropped.
    ///
    /// A loader made [from text](Self::from_text) has nothing to follow, but its watcher can still
    /// change the environment. A process has one set of policies, so an earlier watcher's changes
    /// are refused for as long as this one lives.
    ///
    /// To drop the watcher at once is a compiler warning, which is made an error here:
    ///
    /// ```compile_fail
    /// #![deny(unused_must_use)]
    /// fn main() -> Result<(), backoff_config::Error> {
    ///     backoff_config::Loader::new("backoff.toml").watch()?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`install`](Self::install), and if a thread cannot be started.
    pub fn watch(mut self) -> Result<Watcher, Error> {
        self.source.anchor()?;
        // The thread starts first, so that an error means that nothing was installed.
        let (alive, orders) = mpsc::channel();
        if self.source.can_change() {
            let thread = thread::Builder::new().name("backoff-config".into());
            thread.spawn(move || follow(&orders)).map_err(|error| {
                let message = format!("cannot start a thread to watch the file: {error}");
                Error::unplaced(&self.source.name, message)
            })?;
        }
        let reader = Reader::following(&self.source);
        let first = reader.read(PATIENCE);
        let read = Arc::new(move |patience| reader.read(patience));
        let shared = Arc::new(Shared::install_first(self, first, read)?);
        // This fails only where there is no thread.
        let _ = alive.send(Arc::clone(&shared));
        Ok(Watcher { shared, _alive: alive })
    }
}

impl Watcher {
    /// Switches to an environment now, and keeps to it through later reloads.
    ///
    /// This is the incident switch, so it takes effect from the last good contents, and waits for no
    /// reading or parsing of the file, which may be broken. It then gives the disk 50 ms to show a small file
    /// that was saved a moment ago. If there is one, it blocks for a fifth of a second to be sure
    /// that the save is complete, and installs that. Only a switch that the last good contents
    /// cannot serve waits for the file to be read.
    ///
    /// ```
    /// let text = "policies.db.max = 5\nenv.incident.all.max = 0";
    /// let watcher = backoff_config::Loader::from_text(text).watch()?;
    ///
    /// watcher.set_environment("incident")?;
    /// assert_eq!(watcher.environment().as_deref(), Some("incident"));
    /// assert_eq!(backoff_core::installed("db").unwrap().max(), Some(0));
    ///
    /// watcher.clear_environment()?;
    /// assert_eq!(backoff_core::installed("db").unwrap().max(), Some(5));
    /// # Ok::<(), backoff_config::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the environment is not declared, or lacks a name that a `#[retry]` needs. Nothing
    /// changes then.
    pub fn set_environment(&self, name: impl AsRef<str>) -> Result<Installed, Error> {
        self.shared.switch(Some(name.as_ref()))
    }

    /// Switches to no environment, as [`set_environment`](Self::set_environment) does to one.
    ///
    /// # Errors
    ///
    /// If a name that a `#[retry]` needs is defined only in environments. Nothing changes then.
    pub fn clear_environment(&self) -> Result<Installed, Error> {
        self.shared.switch(None)
    }

    /// The environment in force, spelt as the file declares it. While the chosen one has a
    /// `switch_to`, this is the one that it names.
    pub fn environment(&self) -> Option<String> {
        self.installed().environment().map(String::from)
    }

    /// The record of this watcher's latest install, which at first is the one by [`Loader::watch`].
    pub fn installed(&self) -> Installed {
        self.shared.installed()
    }

    /// Reads and installs the file now, changed or not. It waits only for a writer that has the file
    /// open, for up to two seconds.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("backoff.toml");
    /// std::fs::write(&path, "policies.db.max = 5")?;
    /// let watcher = backoff_config::Loader::new(&path).watch()?;
    ///
    /// std::fs::write(&path, "policies.db.max = 1")?;
    /// assert_eq!(watcher.reload()?.policies().get("db").unwrap().max(), Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Loader::install`]. The last good set stays then.
    pub fn reload(&self) -> Result<Installed, Error> {
        self.shared.report(self.shared.reload())
    }
}

impl Drop for Watcher {
    /// Nothing is installed once this returns. It does not join the thread, whose callback might
    /// be the caller, or be waiting for a lock that the caller holds.
    fn drop(&mut self) {
        self.shared.stop();
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher")
            .field("source", &self.shared.loader.source.name)
            .field("environment", &self.environment())
            .finish_non_exhaustive()
    }
}

/// The body of the thread.
fn follow(orders: &mpsc::Receiver<Arc<Shared>>) {
    let Ok(shared) = orders.recv() else { return };
    while let Err(RecvTimeoutError::Timeout) = orders.recv_timeout(INTERVAL) {
        // A `tracing` subscriber is the user's code too, and the panic hook has told of its panic.
        let _ = catch_unwind(AssertUnwindSafe(|| shared.poll().map(|it| shared.report(it))));
    }
}
