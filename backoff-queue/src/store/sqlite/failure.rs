//! Sorts SQLite's errors into our kinds.

use rusqlite::ErrorCode;

use crate::{Error, ErrorKind};

/// Keeps rusqlite's types out of our public `From` impls.
pub(super) struct Failed(pub(super) Error);

pub(super) fn not_ours() -> Failed {
    let message =
        "this is not a queue database, and was left as it is; give the queue its own file";
    Failed(Error::new(ErrorKind::Unsupported, message))
}

impl From<rusqlite::Error> for Failed {
    fn from(error: rusqlite::Error) -> Self {
        let (kind, advice) = match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => return not_ours(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                (ErrorKind::Unavailable, "")
            }
            Some(ErrorCode::DiskFull) => (ErrorKind::Full, ""),
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => (ErrorKind::Denied, ""),
            Some(ErrorCode::CannotOpen) => {
                let message = "cannot open the file; its folder must exist, and be writable";
                return Self(Error::new(ErrorKind::Other, message));
            }
            Some(ErrorCode::SystemIoFailure) => (ErrorKind::Other, "; is the disk full?"),
            _ => (ErrorKind::Other, ""),
        };
        Self(Error::new(kind, format!("{error}{advice}")))
    }
}
