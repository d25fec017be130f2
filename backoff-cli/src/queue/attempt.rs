//! One run of the user's command, for one job.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use backoff_core::__private::cli::without_secrets;
use backoff_queue::Job;
use tokio::process::ChildStderr;

use super::Payload;
use crate::child::watchdog::Watchdog;
use crate::child::{Child, Group, Program, Status, Tap};
use crate::output::stderr;

/// With the exit status, this fits the 1,000 characters that a dead letter keeps.
const SHOWN_BYTES: usize = 900;
/// Far more is kept, since a URL that was cut short could not be told from other text.
const TAIL_BYTES: usize = 64 << 10;

/// How a run ended. Its text is a failed job's error.
pub(super) struct Exit {
    pub(super) status: Status,
    tail: Vec<u8>,
}

/// Dropping the future ends the command, and whatever it has started.
pub(super) async fn run(
    program: &Program,
    watchdog: &Watchdog,
    queue: &str,
    job: &Job<Payload>,
    grace: &(dyn Fn() -> Duration + Sync),
) -> io::Result<Exit> {
    let input = input(job.payload())?;
    let mut child = Child::start(program, job.attempt(), Group::Own, watchdog, |command| {
        command.stdin(input.try_clone()?).stderr(Stdio::piped());
        command.env("BACKOFF_QUEUE", queue).env("BACKOFF_JOB_ID", job.id());
        // Set even for a job with no key, or the command might inherit one.
        command.env("BACKOFF_JOB_KEY", job.key().unwrap_or_default());
        Ok(())
    })?;
    child.set_grace(grace);
    drop(input);

    let (tap, running) = Tap::new(child.take_stderr().ok_or(io::ErrorKind::BrokenPipe)?);
    let tail = tokio::spawn(relay(tap));
    let status = child.finish().await?;
    drop(running);
    Ok(Exit { status, tail: tail.await? })
}

/// The payload is whole in a file before the command starts. A pipe would end early, and with no
/// error, if the worker died while writing to it.
fn input(payload: &Payload) -> io::Result<File> {
    let mut file = nameless_file()?;
    file.write_all(format!("{payload}\n").as_bytes())?;
    file.rewind()?;
    Ok(file)
}

fn nameless_file() -> io::Result<File> {
    // This needs no folder that can be written to, and keeps payloads off the disk.
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("payload", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status.fmt(f)?;
        let tail = String::from_utf8_lossy(&self.tail);
        let tail = without_secrets(tail.trim());
        let start = tail.len().saturating_sub(SHOWN_BYTES);
        match (start..=tail.len()).find_map(|start| tail.get(start..)).unwrap_or_default() {
            "" => Ok(()),
            text if start > 0 => write!(f, ": …{}", text.trim_start()),
            text => write!(f, ": {text}"),
        }
    }
}

/// Passes standard error through, and returns the end of it.
async fn relay(mut tap: Tap<ChildStderr>) -> Vec<u8> {
    let mut tail = Vec::new();
    while let Some(bytes) = tap.next(stderr::room()).await {
        stderr::send(bytes.to_vec());
        tail.extend(bytes);
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
    }
    if let Some(pipe) = tap.into_rest() {
        tokio::spawn(relay_leftovers(pipe));
    }
    tail
}

/// A closed pipe would kill the processes that the command has left running.
async fn relay_leftovers(pipe: ChildStderr) {
    let (mut tap, _running) = Tap::new(pipe);
    while let Some(bytes) = tap.next(stderr::room()).await {
        stderr::send(bytes.to_vec());
    }
}
