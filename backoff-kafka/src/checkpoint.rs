//! What is committed for a partition.
//!
//! While a record is being retried, the offset is that record's own and the metadata is
//! `backoff STATE DUE`: its retry state, and when its wait ends in milliseconds from 1970.
//! Otherwise the metadata is empty.

use std::time::Duration;

use backoff_core::__private::consumers::StateError;
use backoff_core::machine::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    /// The next record to handle.
    pub(crate) offset: i64,
    pub(crate) retry: Option<Retry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Retry {
    pub(crate) state: State,
    /// On the wall clock.
    pub(crate) due: Duration,
}

impl Checkpoint {
    pub(crate) fn metadata(&self) -> Option<String> {
        let Retry { state, due } = self.retry?;
        let due = u64::try_from(due.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        Some(format!("backoff {} {due}", state.to_stored()))
    }

    /// Metadata that another kind of consumer left is no error, and holds no retry.
    pub(crate) fn read(offset: i64, metadata: &str) -> Result<Self, StateError> {
        let read_retry = |ours: &str| {
            let (state, due) = ours.split_once(' ').unwrap_or((ours, ""));
            let state = State::from_stored(state.as_bytes())?;
            let due = Duration::from_millis(due.parse().map_err(|_| StateError::Malformed)?);
            Ok(Retry { state, due })
        };
        Ok(Self { offset, retry: metadata.strip_prefix("backoff ").map(read_retry).transpose()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_of_format_1_reads_and_writes_as_it_always_has() {
        let retry = Retry { state: State::after_attempts(2), due: Duration::from_millis(1500) };
        let (checkpoint, text) =
            (Checkpoint { offset: 7, retry: Some(retry) }, "backoff v1;retries=2 1500");
        assert_eq!(checkpoint.metadata().as_deref(), Some(text));
        assert_eq!(Checkpoint::read(7, text), Ok(checkpoint));
    }

    #[test]
    fn foreign_malformed_and_newer_metadata_are_told_apart() {
        assert_eq!(Checkpoint::read(7, "AgAAAYs="), Ok(Checkpoint { offset: 7, retry: None }));
        assert_eq!(Checkpoint::read(7, "backoff v1;retries=2 soon"), Err(StateError::Malformed));
        assert_eq!(Checkpoint::read(7, "backoff v2;anything"), Err(StateError::Newer(2)));
    }
}
