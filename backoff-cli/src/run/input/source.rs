//! Our standard input, when it is a pipe or a socket.
//!
//! A command shows what it wants only by reading it. So Linux is asked for a copy of what is
//! waiting, and the bytes are taken out only once the command has read the copy.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

const CHUNK_BYTES: usize = 64 << 10;
/// The most that Linux lets any user's pipe hold.
#[cfg(target_os = "linux")]
const BULK_BYTES: usize = 1 << 20;

pub(super) struct Source {
    input: Arc<File>,
    requests: mpsc::Sender<()>,
    chunks: tokio::sync::mpsc::Receiver<io::Result<Chunk>>,
    /// A request outlives the attempt that made it, and its answer goes to the next.
    is_asked: bool,
    read_ahead: Arc<AtomicU64>,
}

/// The next bytes of the input. There are none at its end.
pub(super) struct Chunk {
    pub(super) bytes: Vec<u8>,
    /// Whether the bytes are still in the input, for [`Source::take`].
    pub(super) is_copy: bool,
}

impl Source {
    pub(super) fn new(input: File) -> io::Result<Self> {
        let input = Arc::new(input);
        let ((requests, asked), (answers, chunks)) =
            (mpsc::channel(), tokio::sync::mpsc::channel(1));
        let read_ahead = Arc::new(AtomicU64::new(0));
        let source = Self { input, requests, chunks, is_asked: false, read_ahead };
        let (input, read_ahead) = (source.input.clone(), source.read_ahead.clone());
        let answer = move |()| {
            let chunk = wait(&input);
            if let Ok(Chunk { bytes, is_copy: false }) = &chunk {
                read_ahead.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            }
            answers.blocking_send(chunk)
        };
        // A read cannot be cancelled, so it gets a thread that nothing waits for.
        std::thread::Builder::new().spawn(move || asked.iter().try_for_each(answer))?;
        Ok(source)
    }

    /// How many bytes had to be taken to be seen, even those that no attempt has received.
    pub(super) fn read_ahead(&self) -> u64 {
        self.read_ahead.load(Ordering::Relaxed)
    }

    /// All of the last chunk must have been taken.
    pub(super) async fn next(&mut self) -> io::Result<Chunk> {
        if !std::mem::replace(&mut self.is_asked, true) {
            let _ = self.requests.send(());
        }
        let chunk = self.chunks.recv().await.unwrap_or_else(|| Err(ErrorKind::BrokenPipe.into()));
        self.is_asked = false;
        chunk.map_err(|error| io::Error::other(format!("cannot read standard input: {error}")))
    }

    /// Removes bytes that were copied.
    pub(super) fn take(&self, bytes: u64) -> io::Result<()> {
        // Another reader of the pipe may have taken them, and a read would then block.
        #[cfg(unix)]
        let bytes = bytes.min(rustix::io::ioctl_fionread(&self.input)?);
        io::copy(&mut (&*self.input).take(bytes), &mut io::sink()).map(drop)
    }
}

fn wait(input: &File) -> io::Result<Chunk> {
    loop {
        match copy_or_read(input) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // Another program has made the input non-blocking.
            #[cfg(unix)]
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                use rustix::event::{PollFd, PollFlags, poll};
                rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(input, PollFlags::IN)], None))?;
            }
            chunk => return chunk,
        }
    }
}

fn copy_or_read(mut input: &File) -> io::Result<Chunk> {
    let mut bytes = vec![0; CHUNK_BYTES];
    let copied = copy(input, &mut bytes)?;
    let length = copied.map_or_else(|| input.read(&mut bytes), Ok)?;
    bytes.truncate(length);
    Ok(Chunk { bytes, is_copy: copied.is_some() })
}

/// Reads without taking, if this kind of input allows that.
#[cfg(target_os = "linux")]
fn copy(input: &File, bytes: &mut Vec<u8>) -> io::Result<Option<usize>> {
    use std::os::unix::fs::FileTypeExt;

    use rustix::pipe::{SpliceFlags, fcntl_getpipe_size, fcntl_setpipe_size, tee};

    let kind = input.metadata()?.file_type();
    if kind.is_socket() {
        return Ok(Some(rustix::net::recv(input, &mut bytes[..], rustix::net::RecvFlags::PEEK)?.0));
    }
    let (mut reader, writer) = io::pipe()?;
    // Each copy costs a wait for the command to finish it, and can be no larger than either pipe.
    if rustix::io::ioctl_fionread(input).is_ok_and(|waiting| waiting >= CHUNK_BYTES as u64 / 2) {
        if fcntl_getpipe_size(input).is_ok_and(|size| size < BULK_BYTES) {
            let _ = fcntl_setpipe_size(input, BULK_BYTES);
        }
        let _ = fcntl_setpipe_size(&writer, BULK_BYTES);
    }
    match tee(input, &writer, BULK_BYTES, SpliceFlags::empty()) {
        Ok(length) => {
            *bytes = vec![0; length];
            reader.read_exact(bytes).map(|()| Some(length))
        }
        Err(error @ (rustix::io::Errno::AGAIN | rustix::io::Errno::INTR)) => Err(error.into()),
        // It is no pipe, or a sandbox forbids the call.
        Err(_) => Ok(None),
    }
}

#[cfg(not(target_os = "linux"))]
fn copy(_: &File, _: &mut Vec<u8>) -> io::Result<Option<usize>> {
    Ok(None)
}
