//! Feeds a pipe to each attempt from its start, through a pipe of the attempt's own.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};

use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, MutexGuard};

use super::source::Source;

/// The most of a pipe that is kept for a later attempt.
pub(crate) const MOST_KEPT_MIB: usize = 64;

/// It is read only as fast as the command reads, so one that never ends holds up no attempt.
pub(crate) struct Pipe {
    history: Mutex<History>,
    is_whole: Cell<bool>,
}

/// Its numbers are positions in the input.
struct History {
    source: Source,
    kept: Vec<u8>,
    /// The end of what the source has given.
    seen: u64,
    /// The end of what has left our standard input.
    taken: u64,
    /// The furthest that an attempt has read.
    read: u64,
    has_ended: bool,
}

/// One attempt's pipe.
pub(crate) struct Feed<'a> {
    pipe: &'a Pipe,
    history: MutexGuard<'a, History>,
    /// The command's end. Through it we see how much the command has left unread.
    pub(super) reader: PipeReader,
    writer: Option<Writer>,
    written: u64,
}

#[cfg(unix)]
type Writer = tokio::net::unix::pipe::Sender;
#[cfg(windows)]
type Writer = tokio::fs::File;

impl Pipe {
    pub(super) fn new(input: File) -> io::Result<Self> {
        let source = Source::new(input)?;
        let history =
            History { source, kept: Vec::new(), seen: 0, taken: 0, read: 0, has_ended: false };
        Ok(Self { history: Mutex::new(history), is_whole: Cell::new(true) })
    }

    pub(super) fn open(&self) -> io::Result<Feed<'_>> {
        let history = self.history.try_lock().map_err(io::Error::other)?;
        let (reader, writer) = io::pipe()?;
        #[cfg(unix)]
        let writer = Writer::from_owned_fd(writer.into())?;
        #[cfg(windows)]
        let writer = Writer::from_std(std::os::windows::io::OwnedHandle::from(writer).into());
        Ok(Feed { pipe: self, history, reader, writer: Some(writer), written: 0 })
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_whole.get()
    }

    pub(super) fn lost(&self) -> u64 {
        let history = self.history.try_lock();
        history.map_or(0, |it| it.source.read_ahead().saturating_sub(it.read))
    }
}

impl Feed<'_> {
    pub(super) fn writer(&self) -> io::Result<Option<PipeWriter>> {
        #[cfg(unix)]
        let clone = |writer| std::os::fd::AsFd::as_fd(writer).try_clone_to_owned();
        #[cfg(windows)]
        let clone = |writer| std::os::windows::io::AsHandle::as_handle(writer).try_clone_to_owned();
        Ok(self.writer.as_ref().map(clone).transpose()?.map(PipeWriter::from))
    }

    /// Writes what earlier attempts were given, and then the rest as it arrives. After a failure
    /// the pipe stays open, so that the command never takes a part for the whole.
    pub(super) async fn run(&mut self) -> io::Result<()> {
        let Self { pipe, history, reader, writer: Some(writer), written } = self else {
            return Ok(());
        };
        write(writer, &history.kept, written).await?;
        while !history.has_ended {
            // The source can show nothing new until its last copy is taken.
            if history.taken < history.seen {
                emptied(writer, reader).await?;
                history.note_read(*written)?;
            }
            let chunk = history.source.next().await?;
            history.has_ended = chunk.bytes.is_empty();
            history.seen += chunk.bytes.len() as u64;
            if !chunk.is_copy {
                history.taken = history.seen;
            }
            if history.seen <= (MOST_KEPT_MIB as u64) << 20 {
                history.kept.extend(&chunk.bytes);
            } else {
                pipe.is_whole.set(false);
                history.kept = Vec::new();
            }
            // A pipe of one page takes a turn of each process for every page. A wider one has to
            // be watched as it empties, which only a long chunk repays.
            #[cfg(target_os = "linux")]
            if chunk.is_copy {
                let _ = rustix::pipe::fcntl_setpipe_size(&*writer, chunk.bytes.len().div_ceil(16));
            }
            write(writer, &chunk.bytes, written).await?;
        }
        writer.flush().await?;
        self.writer = None;
        Ok(())
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        let _ = self.history.note_read(self.written.saturating_sub(unread(&self.reader)));
    }
}

impl History {
    fn note_read(&mut self, position: u64) -> io::Result<()> {
        self.read = self.read.max(position);
        let copied = self.read.saturating_sub(self.taken);
        self.taken += copied;
        self.source.take(copied)
    }
}

/// Keeps the count right if it is dropped half way, as `write_all` would not.
async fn write(writer: &mut Writer, mut bytes: &[u8], written: &mut u64) -> io::Result<()> {
    while !bytes.is_empty() {
        *written += writer.write_buf(&mut bytes).await? as u64;
    }
    Ok(())
}

#[cfg(unix)]
fn unread(reader: &PipeReader) -> u64 {
    rustix::io::ioctl_fionread(reader).unwrap_or(0)
}

#[cfg(windows)]
fn unread(_: &PipeReader) -> u64 {
    0
}

/// Waits until the command has read all that is in its pipe.
///
/// No event says that a pipe is empty, but a pipe of one page has room only when it is. A pipe
/// cannot shrink below what it holds, so until it can, this has to look again and again.
#[cfg(target_os = "linux")]
async fn emptied(writer: &Writer, reader: &PipeReader) -> io::Result<()> {
    use std::time::Duration;

    let mut pause = Duration::from_millis(1);
    loop {
        let _ = rustix::pipe::fcntl_setpipe_size(writer, 1);
        if unread(reader) == 0 {
            return Ok(());
        }
        let check =
            || if unread(reader) == 0 { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) };
        if writer.try_io(check).is_err() {
            tokio::time::timeout(pause, writer.writable()).await.unwrap_or(Ok(()))?;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }
}

/// Only Linux gives copies, so nothing waits for this.
#[cfg(not(target_os = "linux"))]
async fn emptied(_: &Writer, _: &PipeReader) -> io::Result<()> {
    Ok(())
}
