//! Gives every attempt the same standard input, and leaves what none has read for the next program.

mod pipe;
mod source;

use std::fs::File;
use std::io::{self, PipeWriter, Seek, SeekFrom};
use std::process::Stdio;

pub(super) use pipe::MOST_KEPT_MIB;
use pipe::{Feed, Pipe};

use crate::output::stream::is_device;
use crate::stdin;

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

/// The standard input of one attempt. Dropping it moves ours past what the attempt has read.
pub(super) enum Reading<'a> {
    Inherited,
    Reopened { ours: &'a File, theirs: File },
    Fed(Feed<'a>),
}

impl Input {
    pub(super) fn new() -> io::Result<Self> {
        if let Some((file, start)) = stdin::regular_file() {
            return Ok(Self::File { file, start });
        }
        let input = stdin::handle()?;
        Ok(if is_device(&input) { Self::Device } else { Self::Pipe(Pipe::new(input)?) })
    }

    pub(super) fn open(&self, attempt: u32) -> io::Result<Reading<'_>> {
        match self {
            Self::File { file, start } if attempt > 1 => {
                // Something that an earlier attempt left running may still be reading. On Linux, a file
                // that is opened anew has a position of its own.
                let mut theirs = File::open("/dev/stdin").or_else(|_| file.try_clone())?;
                theirs.seek(SeekFrom::Start(*start))?;
                Ok(Reading::Reopened { ours: file, theirs })
            }
            Self::File { .. } | Self::Device => Ok(Reading::Inherited),
            Self::Pipe(pipe) => pipe.open().map(Reading::Fed),
        }
    }

    /// Whether another attempt could be given all that the last one was.
    pub(super) fn can_repeat(&self) -> bool {
        !matches!(self, Self::Pipe(pipe) if !pipe.is_whole())
    }

    /// How many bytes were taken from a pipe, and read by no attempt.
    pub(super) fn lost(&self) -> u64 {
        if let Self::Pipe(pipe) = self { pipe.lost() } else { 0 }
    }
}

impl Reading<'_> {
    pub(super) fn stdio(&self) -> io::Result<Stdio> {
        match self {
            Self::Inherited => Ok(Stdio::inherit()),
            Self::Reopened { theirs, .. } => theirs.try_clone().map(Stdio::from),
            Self::Fed(feed) => feed.reader.try_clone().map(Stdio::from),
        }
    }

    /// Another handle to the pipe that [`Self::feed`] writes to, if there is one.
    pub(super) fn writer(&self) -> io::Result<Option<PipeWriter>> {
        if let Self::Fed(feed) = self { feed.writer() } else { Ok(None) }
    }

    /// Returns once the command has been given all of its input.
    pub(super) async fn feed(&mut self) -> io::Result<()> {
        if let Self::Fed(feed) = self { feed.run().await } else { Ok(()) }
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if let Self::Reopened { ours, theirs } = self
            && let (Ok(earlier), Ok(position)) = (ours.stream_position(), theirs.stream_position())
        {
            let _ = ours.seek(SeekFrom::Start(earlier.max(position)));
        }
    }
}
