//! Standard output and error as they were inherited, for passing a command's bytes on.

use std::fs::File;
use std::io::{self, Write};

/// Writing to one is unbuffered, and waits even if another program has made it non-blocking.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Output,
    Error,
}

/// Whether `stream` is a terminal, or a device such as `/dev/null`.
pub(crate) fn is_device(stream: &File) -> bool {
    #[cfg(unix)]
    if let Ok(metadata) = stream.metadata() {
        return std::os::unix::fs::FileTypeExt::is_char_device(&metadata.file_type());
    }
    io::IsTerminal::is_terminal(stream)
}

#[cfg(unix)]
impl Stream {
    /// Another handle to it.
    pub(crate) fn handle(self) -> io::Result<File> {
        self.descriptor().try_clone_to_owned().map(File::from)
    }

    /// Whether it is a pipe or a socket whose reader has gone.
    pub(crate) fn is_broken(self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        use rustix::fs::{FileType, fstat};

        let mut stream = [PollFd::from_borrowed_fd(self.descriptor(), PollFlags::OUT)];
        let _ = rustix::io::retry_on_intr(|| poll(&mut stream, Some(&Timespec::default())));
        let kind = || fstat(self.descriptor()).map(|it| FileType::from_raw_mode(it.st_mode));
        stream[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
            && matches!(kind(), Ok(FileType::Fifo | FileType::Socket))
    }

    fn descriptor(self) -> std::os::fd::BorrowedFd<'static> {
        match self {
            Self::Output => rustix::stdio::stdout(),
            Self::Error => rustix::stdio::stderr(),
        }
    }

    fn write_some(self, bytes: &[u8]) -> io::Result<usize> {
        use rustix::event::{PollFd, PollFlags, poll};

        loop {
            match rustix::io::write(self.descriptor(), bytes) {
                Err(rustix::io::Errno::AGAIN) => {
                    poll(&mut [PollFd::from_borrowed_fd(self.descriptor(), PollFlags::OUT)], None)?
                }
                written => return Ok(written?),
            };
        }
    }
}

#[cfg(windows)]
impl Stream {
    /// Another handle to it.
    pub(crate) fn handle(self) -> io::Result<File> {
        use std::os::windows::io::AsHandle;

        match self {
            Self::Output => io::stdout().as_handle().try_clone_to_owned().map(File::from),
            Self::Error => io::stderr().as_handle().try_clone_to_owned().map(File::from),
        }
    }

    /// Windows tells of a reader that has gone only by failing a write.
    pub(crate) fn is_broken(self) -> bool {
        false
    }

    fn write_some(self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Output => self.handle()?.write(bytes),
            // It may be a console, for which the text has to be converted.
            Self::Error => io::stderr().write(bytes),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_some(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
