//! The user's command as a process, for `run` and `queue work`.

use std::ffi::OsString;
use std::process::ExitStatus;
use std::{fmt, io};

use tokio::process::{ChildStderr, ChildStdin, Command};

use crate::exit::{Outcome, Stop};
use crate::signals::Signal;

pub(crate) struct Program {
    pub(crate) name: OsString,
    arguments: Vec<OsString>,
}

impl Program {
    /// Looks the program up now, so that a typo shows before the first attempt does.
    pub(crate) fn find(words: &[OsString]) -> Outcome<Self> {
        let mut words = words.iter().cloned();
        let name = words.next().unwrap_or_default();
        if which::which(&name).is_err() {
            let stop = Stop::Failure(format!("cannot run {name:?}: no such executable file"));
            return Err(match name.to_string_lossy().contains(' ') {
                true => stop.note("no shell reads COMMAND; for one, write `-- sh -c '…'`"),
                false => stop,
            });
        }
        Ok(Self { name, arguments: words.collect() })
    }

    pub(crate) fn command(&self, attempt: u32) -> Command {
        let mut command = Command::new(&self.name);
        command.args(&self.arguments).env("BACKOFF_ATTEMPT", attempt.to_string());
        command
    }
}

/// The process group that a child runs in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Group {
    /// It can be signalled and killed with all that it starts, but gets no Ctrl-C and cannot prompt.
    Own,
    /// It can use the terminal, but only the child itself can be signalled and killed.
    Ours,
}

/// A running command. Dropping it kills it.
pub(crate) struct Child {
    process: tokio::process::Child,
    group: Group,
}

/// Where to send the signals for a child. It is good only until that has finished or been dropped.
#[derive(Clone, Copy)]
pub(crate) struct Recipient {
    id: u32,
    pub(crate) group: Group,
}

impl Child {
    pub(crate) fn start(mut command: Command, group: Group) -> io::Result<Self> {
        if group == Group::Own {
            #[cfg(unix)]
            command.process_group(0);
            #[cfg(windows)]
            command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        }
        Ok(Self { process: command.kill_on_drop(true).spawn()?, group })
    }

    pub(crate) fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.process.stderr.take()
    }

    /// A child has an id only until it is reaped, so the id cannot be another process's.
    pub(crate) fn recipient(&self) -> Option<Recipient> {
        Some(Recipient { id: self.process.id()?, group: self.group })
    }

    /// Waits for its end. If its standard input is a pipe, `feed` writes to that meanwhile. Should
    /// `feed` fail, the child is killed before the pipe closes, so it never takes a part for the whole.
    pub(crate) async fn finish(
        mut self,
        feed: impl AsyncFnOnce(&mut ChildStdin) -> io::Result<()>,
    ) -> io::Result<Status> {
        // Declared before the child's new home, so that it is dropped after it.
        let mut stdin = self.process.stdin.take();
        let mut child = self;
        let feeding = async {
            if let Some(pipe) = &mut stdin {
                feed(pipe).await?;
                stdin = None;
            }
            std::future::pending().await
        };
        tokio::select! {
            status = child.process.wait() => status.map(Status),
            failed = feeding => failed,
        }
    }
}

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

impl Drop for Child {
    fn drop(&mut self) {
        self.recipient().into_iter().for_each(|recipient| recipient.send(Signal::KILL));
    }
}

impl Recipient {
    /// The child, without the rest of its group.
    pub(crate) fn alone(self) -> Self {
        Self { group: Group::Ours, ..self }
    }

    /// On Windows it does nothing.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(crate) fn send(self, signal: Signal) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, kill_process, kill_process_group};

            let id = self.id.try_into().ok().and_then(Pid::from_raw);
            let _ =
                id.zip(rustix::process::Signal::from_named_raw(signal.0)).map(|(id, signal)| {
                    match self.group {
                        Group::Own => kill_process_group(id, signal),
                        Group::Ours => kill_process(id, signal),
                    }
                });
        }
    }
}

/// How a command ended.
#[derive(Clone, Copy)]
pub(crate) struct Status(ExitStatus);

impl Status {
    pub(crate) fn is_success(self) -> bool {
        self.0.success()
    }

    /// The signal that ended it, if one did.
    pub(crate) fn signal(self) -> Option<Signal> {
        #[cfg(unix)]
        return std::os::unix::process::ExitStatusExt::signal(&self.0).map(Signal);
        #[cfg(not(unix))]
        None
    }

    /// The number that a shell would give.
    pub(crate) fn number(self) -> u8 {
        let own = self.0.code().map(|code| code.try_into().unwrap_or(u8::MAX));
        own.or(self.signal().map(Signal::exit_status)).unwrap_or(u8::MAX)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.code() {
            Some(code) => write!(f, "exit status {code}"),
            None => self.0.fmt(f),
        }
    }
}
