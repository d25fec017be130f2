//! A command and all that it has started, and how they are ended.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(all(unix, not(target_os = "linux")), path = "unix.rs")]
#[cfg(unix)]
mod members;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::output::{self, Level};
use crate::signals::Signal;

/// The time between SIGTERM and SIGKILL, unless a lease allows less.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// How long a process has to go after SIGKILL.
const TIME_TO_DIE: Duration = Duration::from_secs(2);
/// The longest that it takes to end a tree.
pub(crate) const LONGEST_END: Duration = GRACE.saturating_add(TIME_TO_DIE);

/// Holds the marks of the attempts that a process descends from: several, if `backoff` is nested.
const MARKS: &str = "BACKOFF_MARKS";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tree {
    /// Unique text in the command's environment. It identifies a descendant that has left the
    /// group and lost its parent.
    pub(super) mark: String,
    /// The command, once it has started.
    pub(super) root: Option<Recipient>,
}

/// The process group that a command runs in.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Group {
    /// It can be signalled with what it starts, but gets no Ctrl-C and cannot prompt.
    Own,
    /// It can use the terminal, but a signal reaches only the command itself.
    Ours,
}

/// Where to send signals: to a process, or to the group that it leads.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Recipient {
    pub(super) id: u32,
    pub(crate) group: Group,
}

impl Tree {
    pub(super) fn new() -> Self {
        Self { mark: uuid::Uuid::new_v4().simple().to_string(), root: None }
    }

    /// Makes the process that `command` starts the root of this tree.
    pub(super) fn enrol(&self, command: &mut Command, group: Group) {
        let outer = std::env::var(MARKS).unwrap_or_default();
        command.env(MARKS, format!("{outer} {}", self.mark).trim_start());
        if group == Group::Own {
            #[cfg(unix)]
            command.process_group(0);
            #[cfg(windows)]
            command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        }
    }
}

#[cfg(unix)]
impl Tree {
    /// Sends SIGTERM and then SIGKILL, and returns once all have gone or the rest are warned of.
    /// The root's parent gives a way to `reap` it, since until then it may seem to be alive.
    pub(super) fn end(&self, grace: Duration, mut reap: impl FnMut()) {
        let mut members = members::Members::of(self);
        members.send(Signal::TERMINATE);
        // A stopped process heeds nothing but SIGKILL.
        members.send(Signal::CONTINUE);
        let mut are_gone = |members: &mut members::Members| {
            reap();
            members.are_gone()
        };
        if holds_within(grace, || are_gone(&mut members)) {
            return;
        }
        members.search();
        let are_killed = holds_within(TIME_TO_DIE, || {
            members.send(Signal::KILL);
            are_gone(&mut members)
        });
        match are_killed {
            true => warn(&format!("the command was killed, as it outlasted SIGTERM by {grace:?}")),
            false => warn(&format!("cannot kill {members}, so a retry may run beside it")),
        }
    }

    pub(super) fn warn_of_leftovers(&self) {
        // One system call settles the usual case. What has left the group has done so to live on.
        if self.root.is_some_and(|root| root.group == Group::Own && !root.exists()) {
            return;
        }
        let mut members = members::Members::of(self);
        if !members.are_gone() {
            warn(&format!("the command failed and left {members} running, beside any retry"));
        }
    }
}

#[cfg(unix)]
fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let began = std::time::Instant::now();
    while !condition() {
        if began.elapsed() >= limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

#[cfg(windows)]
pub(super) const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

#[cfg(windows)]
impl Tree {
    /// Windows has no SIGTERM, so this kills at once.
    pub(super) fn end(&self, _: Duration, mut reap: impl FnMut()) {
        let Some(Recipient { id, .. }) = self.root else { return };
        let mut kill = std::process::Command::new("taskkill");
        let killed = kill.args(["/F", "/T", "/PID", &id.to_string()]).output();
        if !killed.is_ok_and(|killed| killed.status.success()) {
            warn(&format!("cannot kill all of process {id}, so a retry may run beside it"));
        }
        reap();
    }

    /// Windows does not say what a process that has ended had started.
    pub(super) fn warn_of_leftovers(&self) {}
}

fn warn(message: &str) {
    output::tell(Level::Warning, message);
}

impl Recipient {
    /// The process, without the rest of its group.
    pub(crate) fn alone(self) -> Self {
        Self { group: Group::Ours, ..self }
    }

    #[cfg(windows)]
    pub(crate) fn send(self, _: Signal) {}
}

#[cfg(unix)]
impl Recipient {
    pub(crate) fn send(self, signal: Signal) {
        use rustix::process::{kill_process, kill_process_group};

        let signal = rustix::process::Signal::from_named_raw(signal.0);
        let _ = self.pid().zip(signal).map(|(id, signal)| match self.group {
            Group::Own => kill_process_group(id, signal),
            Group::Ours => kill_process(id, signal),
        });
    }

    fn exists(self) -> bool {
        use rustix::process::{test_kill_process, test_kill_process_group};

        let tested = self.pid().map(|id| match self.group {
            Group::Own => test_kill_process_group(id),
            Group::Ours => test_kill_process(id),
        });
        tested.is_some_and(|tested| tested != Err(rustix::io::Errno::SRCH))
    }

    fn pid(self) -> Option<rustix::process::Pid> {
        self.id.try_into().ok().and_then(rustix::process::Pid::from_raw)
    }
}
