//! Holds an attempt's standard output back until it is known whether another attempt follows.

use std::cell::RefCell;
use std::io::{self, Cursor, ErrorKind, Read, Seek, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use same_file::Handle;
use tempfile::SpooledTempFile;
use tokio::process::ChildStdout;
use tokio::sync::oneshot;
use tokio::task::{self, JoinHandle};

use crate::child::Tap;
use crate::output::stderr;
use crate::output::stream::{Stream, is_device};

/// More than this goes to a temporary file.
const MEMORY_BYTES: usize = 1 << 20;
/// The most that is held back from a pipe. Output with no end would otherwise fill the disk, while
/// a reader such as `head` waited for its first line.
const MOST_FOR_PIPE_GIB: u64 = 1;

static WRITTEN: AtomicU64 = AtomicU64::new(0);

pub(super) struct Spool {
    /// The most bytes to hold, or `None` if output passes straight through.
    limit: Option<u64>,
    attempt: RefCell<Option<Attempt>>,
}

struct Attempt {
    running: oneshot::Sender<()>,
    fate: Arc<OnceLock<Fate>>,
    collected: JoinHandle<io::Result<Held>>,
}

/// Whether an attempt's output may leave before its end. The first to ask decides.
enum Fate {
    /// It may not, since a retry is being considered.
    Held,
    /// It has begun to, for this reason, so no attempt may follow.
    Released(String),
}

struct Held {
    file: SpooledTempFile,
    length: u64,
    /// What follows, if the file could take no more.
    overflow: Vec<u8>,
    /// The pipe, if a process that the attempt left behind still has it.
    rest: Option<ChildStdout>,
}

impl Spool {
    pub(super) fn new(is_streamed: bool) -> Self {
        // Where both streams lead to one place, the output of every attempt ends up there anyway.
        let is_one_place = matches!((Handle::stdout(), Handle::stderr()), (Ok(a), Ok(b)) if a == b);
        let output = Stream::Output.handle().ok();
        let output = output.filter(|it| !is_streamed && !is_one_place && !is_device(it));
        let limit = output.map(|output| match crate::stdin::is_regular(&output) {
            true => u64::MAX,
            false => MOST_FOR_PIPE_GIB << 30,
        });
        Self { limit, attempt: RefCell::new(None) }
    }

    pub(super) fn stdio(&self) -> Stdio {
        if self.limit.is_some() { Stdio::piped() } else { Stdio::inherit() }
    }

    /// A task reads the pipe, so that it is still read while a timeout ends the command.
    pub(super) fn collect(&self, pipe: Option<ChildStdout>) {
        self.attempt.replace(pipe.zip(self.limit).map(|(pipe, limit)| {
            let ((tap, running), fate) = (Tap::new(pipe), Arc::new(OnceLock::new()));
            let collected = tokio::spawn(collect(tap, limit, fate.clone()));
            Attempt { running, fate, collected }
        }));
    }

    /// Why the last attempt's output could not be held back, if it could not.
    pub(super) fn released(&self) -> Option<String> {
        match self.attempt.borrow().as_ref()?.fate.get_or_init(|| Fate::Held) {
            Fate::Held => None,
            Fate::Released(reason) => Some(reason.clone()),
        }
    }

    /// Sends the output of an attempt that will be retried to standard error.
    pub(super) fn divert(&self) {
        let collected = || tokio::runtime::Handle::current().block_on(self.finish());
        if let Some(Ok(mut held)) = task::block_in_place(collected) {
            let memory = held.length.min(MEMORY_BYTES as u64) as usize + held.overflow.len();
            forward(held.rest.take(), Stream::Error);
            held.into_reader().into_iter().for_each(|it| stderr::send_from(it, memory));
        }
    }

    /// Sends the last attempt's output to standard output.
    pub(super) async fn deliver(&self) -> io::Result<()> {
        let Some(held) = self.finish().await else { return Ok(()) };
        let mut held = held?;
        let rest = held.rest.take();
        held.write_out().await?;
        forward(rest, Stream::Output);
        Ok(())
    }

    async fn finish(&self) -> Option<io::Result<Held>> {
        let Attempt { running, collected, .. } = self.attempt.take()?;
        drop(running);
        Some(collected.await.unwrap_or_else(|error| Err(error.into())))
    }
}

/// A failure closes the pipe, so the command learns of it as it would with nothing in between.
async fn collect(
    mut tap: Tap<ChildStdout>,
    limit: u64,
    fate: Arc<OnceLock<Fate>>,
) -> io::Result<Held> {
    let mut held = Held::new();
    while let Some(bytes) = tap.next(async {}).await {
        if Stream::Output.is_broken() {
            return Err(ErrorKind::BrokenPipe.into());
        }
        if let Err(error) = held.push(bytes, limit) {
            fate.get_or_init(|| Fate::Released(error.to_string()));
        }
        if let Some(Fate::Released(_)) = fate.get() {
            std::mem::replace(&mut held, Held::new()).write_out().await?;
        }
    }
    Ok(Held { rest: tap.into_rest(), ..held })
}

impl Held {
    fn new() -> Self {
        Self {
            file: SpooledTempFile::new(MEMORY_BYTES),
            length: 0,
            overflow: Vec::new(),
            rest: None,
        }
    }

    /// Keeps the bytes even if it fails, which means that it should be given no more.
    fn push(&mut self, bytes: &[u8], limit: u64) -> io::Result<()> {
        let length = self.length + bytes.len() as u64;
        let stored = match length <= limit && self.overflow.is_empty() {
            true => self.file.write_all(bytes),
            false => Err(io::Error::other(format!("it is over {MOST_FOR_PIPE_GIB} GiB"))),
        };
        match stored {
            Ok(()) => self.length = length,
            Err(_) => self.overflow.extend(bytes),
        }
        stored
    }

    fn into_reader(mut self) -> io::Result<impl Read + Send> {
        self.file.rewind()?;
        let bytes = self.file.take(self.length).chain(Cursor::new(self.overflow));
        Ok(io::BufReader::with_capacity(64 << 10, bytes))
    }

    async fn write_out(self) -> io::Result<()> {
        let write = || io::copy(&mut self.into_reader()?, &mut CountedOutput).map(drop);
        task::spawn_blocking(write).await?
    }
}

/// How many bytes standard output has taken.
pub(super) fn written() -> u64 {
    WRITTEN.load(Ordering::Relaxed)
}

struct CountedOutput;

impl Write for CountedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = Stream::Output.write(bytes)?;
        WRITTEN.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Leaves `cat` to pass on what a process that was left behind writes. That may be a server which
/// outlives us, and a closed pipe would kill it.
fn forward(pipe: Option<ChildStdout>, to: Stream) {
    if let Some(Ok(pipe)) = pipe.map(TryInto::<Stdio>::try_into)
        && let Ok(to) = to.handle()
    {
        let _ = tokio::process::Command::new("cat")
            .stdin(pipe)
            .stdout(to)
            .stderr(Stdio::null())
            .spawn();
    }
}
