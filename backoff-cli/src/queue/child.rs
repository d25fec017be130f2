//! One run of the user's command.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, Write};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use backoff_queue::Job;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, Command};
use tokio::sync::watch;

use super::Payload;

/// With the exit status, this fits the 1,000 characters that a dead letter keeps.
const TAIL_BYTES: usize = 900;
/// How long to wait for the end of standard error, which a process left behind may hold open.
const LINGER: Duration = Duration::from_millis(100);

/// The command, and the queue that it works for.
pub(super) struct Program {
    pub(super) name: OsString,
    pub(super) arguments: Vec<OsString>,
    pub(super) queue: String,
}

/// How a run ended. Its text is a failed job's error.
pub(super) struct Exit {
    pub(super) status: ExitStatus,
    tail: Vec<u8>,
}

impl Program {
    /// Dropping the future kills the command, and whatever it has started.
    pub(super) async fn run(&self, job: &Job<Payload>) -> io::Result<Exit> {
        let mut command = Command::new(&self.name);
        command.args(&self.arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
        command.env("BACKOFF_QUEUE", &self.queue).env("BACKOFF_JOB_ID", job.id());
        command.env("BACKOFF_ATTEMPT", job.attempt().to_string());
        // Set even for a job with no key, or the command might inherit one.
        command.env("BACKOFF_JOB_KEY", job.key().unwrap_or_default());
        // In a group of its own it does not get the terminal's Ctrl-C, and can be killed whole.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        let mut group = Group(command.kill_on_drop(true).spawn()?);

        let (tail, written) = watch::channel(Vec::new());
        let relay = group.0.stderr.take().map(|stderr| tokio::spawn(relay(stderr, tail)));
        let stdin = group.0.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A command need not read its payload.
                let _ = stdin.write_all(format!("{}\n", job.payload()).as_bytes()).await;
            }
            std::future::pending().await
        };
        let status = tokio::select! {
            status = group.0.wait() => status?,
            never = feed => never,
        };
        if let Some(relay) = relay {
            let _ = tokio::time::timeout(LINGER, relay).await;
        }
        Ok(Exit { status, tail: written.borrow().clone() })
    }
}

impl Exit {
    /// Whether SIGINT or SIGTERM ended it.
    pub(super) fn was_interrupted(&self) -> bool {
        #[cfg(unix)]
        return {
            use rustix::process::Signal;
            let signal = std::os::unix::process::ExitStatusExt::signal(&self.status);
            [Signal::INT, Signal::TERM].iter().any(|it| signal == Some(it.as_raw()))
        };
        #[cfg(not(unix))]
        false
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status.code() {
            Some(code) => write!(f, "exit status {code}")?,
            None => self.status.fmt(f)?,
        }
        let tail = String::from_utf8_lossy(&self.tail);
        // The tail may begin in the middle of a character.
        match tail.trim_start_matches(char::REPLACEMENT_CHARACTER).trim() {
            "" => Ok(()),
            text if self.tail.len() == TAIL_BYTES => write!(f, ": …{text}"),
            text => write!(f, ": {text}"),
        }
    }
}

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// A child that leads a process group.
struct Group(tokio::process::Child);

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};

        // A child has an id only until it is reaped, so the id cannot be another process's by now.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Passes standard error through, and keeps the end of it.
async fn relay(mut stderr: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        let _ = io::stderr().write_all(&buffer[..length]);
        tail.send_modify(|tail| {
            tail.extend(&buffer[length.saturating_sub(TAIL_BYTES)..length]);
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        });
    }
}
