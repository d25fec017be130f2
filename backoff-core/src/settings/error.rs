//! Why a policy was refused.

use alloc::{format, string::String, vec::Vec};
use core::fmt;

/// A policy that is misspelt, out of range or contradictory.
///
/// Its text has a line for each problem, up to twenty, which says what to write instead.
///
/// ```
/// let error = r#"linear(base = "50")"#.parse::<backoff_core::Policy>().unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     r#"column 15: `base` is "50", which has no unit; write "50ms" or "50s""#,
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError {
    message: String,
}

impl PolicyError {
    pub(crate) fn new(message: String) -> Self {
        Self { message }
    }

    pub(crate) fn listing(problems: impl ExactSizeIterator<Item = String>) -> Self {
        const MAX_LISTED: usize = 20;
        let unlisted = problems.len().saturating_sub(MAX_LISTED);
        let mut lines: Vec<_> = problems.take(MAX_LISTED).collect();
        if unlisted > 0 {
            lines.push(format!("and {unlisted} more"));
        }
        Self::new(lines.join("\n"))
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl core::error::Error for PolicyError {}
