//! The user's command as a process, for `run` and `queue work`.
//!
//! | File | Job |
//! |---|---|
//! | `program` | finds and starts it, as `env` would |
//! | `tree` | finds and ends all that it has started |
//! | `watchdog` | a second process, which ends the tree if this one is killed |
//! | `tap` | reads its output |

mod program;
mod status;
mod tap;
mod tree;
pub(crate) mod watchdog;

use std::io;
use std::time::Duration;

pub(crate) use program::Program;
pub(crate) use status::Status;
pub(crate) use tap::Tap;
use tokio::process::{ChildStderr, ChildStdout, Command};
use tree::Tree;
pub(crate) use tree::{GRACE, Group, LONGEST_END, Recipient};
use watchdog::Watchdog;

use crate::output::stderr;

/// A running command.
///
/// Dropping it ends it with all that it has started, and blocks until they are gone. A timeout
/// drops an attempt and then lets the next begin, perhaps in another worker, so only a drop that
/// waits can keep the two apart. That needs a runtime with several threads.
pub(crate) struct Child<'a> {
    process: tokio::process::Child,
    tree: Tree,
    watchdog: &'a Watchdog,
    grace: &'a (dyn Fn() -> Duration + Sync),
}

impl<'a> Child<'a> {
    /// `prepare` sets the command's environment and streams. It may be called twice.
    pub(crate) fn start(
        program: &Program,
        attempt: u32,
        group: Group,
        watchdog: &'a Watchdog,
        prepare: impl Fn(&mut Command) -> io::Result<()>,
    ) -> io::Result<Self> {
        let mut tree = Tree::new();
        // This process may be killed before it has learnt the command's id.
        watchdog.watch(&tree);
        let started = program.spawn(|command| {
            command.env("BACKOFF_ATTEMPT", attempt.to_string());
            tree.enrol(command, group);
            prepare(command)
        });
        let process = started.inspect_err(|_| watchdog.forget(&tree))?;
        tree.root = process.id().map(|id| Recipient { id, group });
        watchdog.watch(&tree);
        Ok(Self { process, tree, watchdog, grace: &|| GRACE })
    }

    /// `grace` is asked, as the command is ended, how long it may have after SIGTERM.
    pub(crate) fn set_grace(&mut self, grace: &'a (dyn Fn() -> Duration + Sync)) {
        self.grace = grace;
    }

    pub(crate) fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.process.stdout.take()
    }

    pub(crate) fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.process.stderr.take()
    }

    /// A child has an id only until it is reaped, so the id cannot be another process's.
    pub(crate) fn recipient(&self) -> Option<Recipient> {
        self.process.id().and(self.tree.root)
    }

    /// Waits for the command itself. What it leaves running may be a server that it was meant to
    /// start, so that is not ended. After a failure it is warned of, as a retry would run beside it.
    pub(crate) async fn finish(mut self) -> io::Result<Status> {
        let status = Status(self.process.wait().await?);
        if !status.is_success() {
            self.tree.warn_of_leftovers();
        }
        Ok(status)
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        if self.process.id().is_some() {
            // The command may have been stuck on the same stream as our messages are.
            stderr::hurry();
            let reap = || drop(self.process.try_wait());
            tokio::task::block_in_place(|| self.tree.end((self.grace)(), reap));
        }
        self.watchdog.forget(&self.tree);
    }
}
