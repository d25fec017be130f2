//! Reads a command's output to its end, though a process that it left behind may hold the pipe open.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

/// How long the pipe may take to close after the command's end, as when a `tee` stands between.
const LINGER: Duration = Duration::from_millis(100);
/// No pipe holds more, so anything past this was written after the command's end.
const PIPE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) struct Tap<P> {
    pipe: P,
    buffer: Vec<u8>,
    stage: Stage,
}

enum Stage {
    Running(oneshot::Receiver<()>),
    Ended { deadline: Instant, bytes_since: usize },
    Closed,
}

impl<P: AsyncRead + Unpin> Tap<P> {
    /// The caller drops the sender when the command has ended.
    pub(crate) fn new(pipe: P) -> (Self, oneshot::Sender<()>) {
        let (running, ended) = oneshot::channel();
        (
            Self { pipe, buffer: Vec::with_capacity(CHUNK_BYTES), stage: Stage::Running(ended) },
            running,
        )
    }

    /// The next of the command's output. While the command runs, none is read until `ready`, so a
    /// slow reader slows the command. Nothing holds up what is left at its end.
    pub(crate) async fn next(&mut self, ready: impl Future) -> Option<&[u8]> {
        self.buffer.clear();
        let mut read = None;
        if let Stage::Running(ended) = &mut self.stage {
            tokio::select! {
                length = async { ready.await; self.pipe.read_buf(&mut self.buffer).await } => read = Some(length),
                _ = ended => self.stage = Stage::Ended { deadline: Instant::now() + LINGER, bytes_since: 0 },
            }
        }
        if let Stage::Ended { deadline, bytes_since } = &mut self.stage {
            if *bytes_since >= PIPE_BYTES {
                return None;
            }
            // What is already in the pipe is read even after the deadline.
            read = Some(timeout_at(*deadline, self.pipe.read_buf(&mut self.buffer)).await.ok()?);
            *bytes_since += self.buffer.len();
        }
        if let Some(Ok(1..)) = read {
            return Some(&self.buffer);
        }
        self.stage = Stage::Closed;
        None
    }

    /// The pipe, if a process that the command left behind can still write to it.
    pub(crate) fn into_rest(self) -> Option<P> {
        (!matches!(self.stage, Stage::Closed)).then_some(self.pipe)
    }
}
