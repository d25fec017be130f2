//! Gives every attempt the same standard input, whole.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom};
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::{Mutex, mpsc};

use crate::stdin;

/// The most of a pipe that is kept for a later attempt.
pub(super) const MOST_KEPT_MIB: usize = 64;
const CHUNK_BYTES: usize = 64 << 10;

pub(super) enum Input {
    /// A terminal, or a device such as `/dev/null`, which each attempt reads for itself.
    Device,
    /// Each attempt starts where the first did.
    File {
        file: File,
        start: u64,
    },
    Pipe(Pipe),
}

/// It is read only as fast as the command reads, so one that never ends holds up no attempt.
pub(super) struct Pipe {
    stream: Mutex<Stream>,
    is_whole: Cell<bool>,
}

struct Stream {
    kept: Vec<u8>,
    rest: mpsc::Receiver<io::Result<Vec<u8>>>,
}

impl Input {
    pub(super) fn new() -> io::Result<Self> {
        if let Some((file, start)) = stdin::regular_file() {
            return Ok(Self::File { file, start });
        }
        let input = stdin::handle()?;
        if is_device(&input) {
            return Ok(Self::Device);
        }
        let (chunks, rest) = mpsc::channel(1);
        // A read cannot be cancelled, so it gets a thread that nothing waits for.
        std::thread::Builder::new().spawn(move || read(input, &chunks))?;
        let stream = Mutex::new(Stream { kept: Vec::new(), rest });
        Ok(Self::Pipe(Pipe { stream, is_whole: Cell::new(true) }))
    }

    /// The standard input of an attempt.
    pub(super) fn open(&self, attempt: u32) -> io::Result<Stdio> {
        match self {
            Self::File { file, start } if attempt > 1 => {
                // Something that an earlier attempt left running may still be reading. On Linux, a file
                // that is opened anew has a position of its own.
                let mut file = File::open("/dev/stdin").or_else(|_| file.try_clone())?;
                file.seek(SeekFrom::Start(*start))?;
                Ok(file.into())
            }
            Self::File { .. } | Self::Device => Ok(Stdio::inherit()),
            Self::Pipe(_) => Ok(Stdio::piped()),
        }
    }

    /// Whether another attempt could be given all that the last one was.
    pub(super) fn can_repeat(&self) -> bool {
        !matches!(self, Self::Pipe(pipe) if !pipe.is_whole.get())
    }

    /// Writes what earlier attempts were given, and then the rest as it arrives. A failure to write
    /// means only that the command has stopped reading.
    pub(super) async fn feed(&self, command: &mut ChildStdin) -> io::Result<()> {
        let Self::Pipe(Pipe { stream, is_whole }) = self else { return Ok(()) };
        let Stream { kept, rest } = &mut *stream.lock().await;
        let mut written = command.write_all(kept).await;
        while written.is_ok()
            && let Some(chunk) = rest.recv().await
        {
            let chunk = chunk?;
            if is_whole.get() && kept.len() + chunk.len() <= MOST_KEPT_MIB << 20 {
                kept.extend(&chunk);
            } else {
                is_whole.set(false);
                *kept = Vec::new();
            }
            written = command.write_all(&chunk).await;
        }
        Ok(())
    }
}

fn is_device(input: &File) -> bool {
    #[cfg(unix)]
    if let Ok(metadata) = input.metadata() {
        return std::os::unix::fs::FileTypeExt::is_char_device(&metadata.file_type());
    }
    input.is_terminal()
}

fn read(mut input: File, chunks: &mpsc::Sender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let chunk = match input.read(&mut buffer) {
            Ok(0) => return,
            Ok(length) => Ok(buffer[..length].to_vec()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => Err(io::Error::other(format!("cannot read standard input: {error}"))),
        };
        let has_failed = chunk.is_err();
        if chunks.blocking_send(chunk).is_err() || has_failed {
            return;
        }
    }
}
