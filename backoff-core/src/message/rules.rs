//! Four of a consumer's options in one value.

use std::fmt;
use std::time::Duration;

/// A consumer's `when`, `down_when`, `busy_when` and `retry_after` for errors of the type `E`, which its
/// option `rules` sets together. `backoff_http::HttpError::rules()` gives those of HTTP.
pub struct ErrorRules<E> {
    #[doc(hidden)]
    pub when: fn(&E) -> bool,
    #[doc(hidden)]
    pub down_when: fn(&E) -> bool,
    #[doc(hidden)]
    pub busy_when: fn(&E) -> bool,
    #[doc(hidden)]
    pub retry_after: fn(&E) -> Option<Duration>,
}

impl<E> fmt::Debug for ErrorRules<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ErrorRules").finish_non_exhaustive()
    }
}
