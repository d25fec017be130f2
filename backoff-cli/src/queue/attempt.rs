//! One run of the user's command, for one job.

use std::fmt;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use backoff_core::__private::cli::without_secrets;
use backoff_queue::Job;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin};
use tokio::sync::watch;

use super::Payload;
use crate::child::{Child, Group, Program, Status};

/// With the exit status, this fits the 1,000 characters that a dead letter keeps.
const SHOWN_BYTES: usize = 900;
/// Far more is kept, since a URL that was cut short could not be told from other text.
const TAIL_BYTES: usize = 64 << 10;
/// How long to wait for the end of standard error, which a process left behind may hold open.
const LINGER: Duration = Duration::from_millis(100);

/// How a run ended. Its text is a failed job's error.
pub(super) struct Exit {
    pub(super) status: Status,
    tail: Vec<u8>,
}

/// Dropping the future kills the command, and whatever it has started.
pub(super) async fn run(program: &Program, queue: &str, job: &Job<Payload>) -> io::Result<Exit> {
    let mut command = program.command(job.attempt());
    command.stdin(Stdio::piped()).stderr(Stdio::piped());
    command.env("BACKOFF_QUEUE", queue).env("BACKOFF_JOB_ID", job.id());
    // Set even for a job with no key, or the command might inherit one.
    command.env("BACKOFF_JOB_KEY", job.key().unwrap_or_default());
    let mut child = Child::start(command, Group::Own)?;

    let (tail, written) = watch::channel(Vec::new());
    let relay = child.take_stderr().map(|stderr| tokio::spawn(relay(stderr, tail)));
    let feed = async |stdin: &mut ChildStdin| {
        // A command need not read its payload.
        let _ = stdin.write_all(format!("{}\n", job.payload()).as_bytes()).await;
        Ok(())
    };
    let status = child.finish(feed).await?;
    if let Some(relay) = relay {
        let _ = tokio::time::timeout(LINGER, relay).await;
    }
    Ok(Exit { status, tail: written.borrow().clone() })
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
