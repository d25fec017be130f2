//! Sorts Redis's errors into our kinds.

use redis::RedisError;

use crate::{Error, ErrorKind};

pub(super) fn explain(error: &RedisError) -> Error {
    let kind = match (error.code(), error.kind()) {
        (Some("BACKOFF_FORMAT"), _) => return other_format(error.detail().unwrap_or_default()),
        (Some("OOM"), _) => {
            let message =
                "the server is at its `maxmemory`; run workers, purge dead letters or raise it";
            return Error::new(ErrorKind::Full, message);
        }
        (Some("MISCONF"), _) => {
            let message = "the server takes no writes until it can save again; \
                its disk may be full, and its log says why";
            return Error::new(ErrorKind::Full, message);
        }
        (_, redis::ErrorKind::AuthenticationFailed) => {
            let message = "the server refused the URL's user or password, or takes none";
            return Error::new(ErrorKind::Denied, message);
        }
        (Some("NOAUTH" | "NOPERM" | "WRONGPASS"), _) => ErrorKind::Denied,
        (Some("ERR"), _) if error.detail().is_some_and(is_refusal_in_script) => ErrorKind::Denied,
        _ if is_crowded(error) => ErrorKind::Unavailable,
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

/// For a queue whose key `format` has this text.
pub(super) fn other_format(text: &str) -> Error {
    match (text, text.parse()) {
        // An upgrade has begun, and has not ended.
        ("+3", _) => Error::other_format(2),
        (_, Ok(format @ 1..)) => Error::other_format(format),
        _ => Error::newer_format("unknown"),
    }
}

/// Whether the server has turned the connection away, for having too many.
pub(super) fn is_crowded(error: &RedisError) -> bool {
    error.detail().is_some_and(|detail| detail.starts_with("max number of clients"))
}

/// Inside a script an ACL's refusal has no code of its own. These are the words of 7.0, and of later.
fn is_refusal_in_script(detail: &str) -> bool {
    ["The user executing the script", "ACL failure in script"]
        .iter()
        .any(|it| detail.starts_with(it))
}
