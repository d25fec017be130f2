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
    let start = is_regular(&file).then(|| file.stream_position().ok())??;
    Some((file, start))
}

pub(crate) fn is_regular(file: &File) -> bool {
    // On Windows the metadata of a pipe is that of a file, and seeking it seems to succeed.
    #[cfg(windows)]
    if !winapi_util::file::typ(file).is_ok_and(|kind| kind.is_disk()) {
        return false;
    }
    file.metadata().is_ok_and(|metadata| metadata.is_file())
}
