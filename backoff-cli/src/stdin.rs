//! Standard input, as a file.

use std::fs::File;
use std::io::{self, Seek};

/// Another handle to standard input, which shares its position.
pub(crate) fn handle() -> io::Result<File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    handle.map(File::from)
}

/// That handle and its position, if it is a regular file.
pub(crate) fn regular_file() -> Option<(File, u64)> {
    let mut file = handle().ok()?;
    let start = file.stream_position().ok()?;
    file.metadata().ok()?.is_file().then_some((file, start))
}
