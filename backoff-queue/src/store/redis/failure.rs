//! Sorts Redis's errors into our kinds.

use redis::RedisError;

use crate::{Error, ErrorKind};

pub(super) fn explain(error: &RedisError) -> Error {
    let kind = match (error.code(), error.kind()) {
        (Some("BACKOFF_FORMAT"), _) => {
            return Error::newer_format(error.detail().unwrap_or_default());
        }
        (Some("OOM"), _) => {
            let message =
                "the server is at its `maxmemory`; run workers, purge dead letters or raise it";
            return Error::new(ErrorKind::Full, message);
        }
        (Some("NOAUTH" | "NOPERM" | "WRONGPASS"), _)
        | (_, redis::ErrorKind::AuthenticationFailed) => ErrorKind::Denied,
        // The server is starting, busy, no longer the master, or giving the slot to another.
        (
            Some(
                "LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "NOREPLICAS" | "MOVED" | "ASK"
                | "TRYAGAIN" | "CLUSTERDOWN",
            ),
            _,
        )
        | (_, redis::ErrorKind::Io) => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    };
    match error.is_timeout() {
        true => Error::new(kind, "no reply in time"),
        false => Error::new(kind, error.to_string().replace(char::is_control, " ")),
    }
}
