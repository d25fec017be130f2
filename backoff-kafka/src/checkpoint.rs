//! What is committed for a partition.
//!
//! While a record is being retried, the offset is that record's own and the metadata is
//! `backoff STATE DUE`: its retry state, and when its wait ends in milliseconds from 1970.
//! A count of lost owners follows as ` lost=N`, behind a blank state if there is no retry.
//! With neither, the metadata is empty.

use std::time::Duration;

use backoff_core::__private::consumers::StateError;
use backoff_core::machine::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    /// The next record to handle.
    pub(crate) offset: i64,
    pub(crate) retry: Option<Retry>,
    /// The owners in a row that were lost while they worked from here, counting one that is working now.
    pub(crate) lost: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Retry {
    pub(crate) state: State,
    /// On the wall clock.
    pub(crate) due: Duration,
}

impl Checkpoint {
    pub(crate) fn at(offset: i64) -> Self {
        Self { offset, retry: None, lost: 0 }
    }

    pub(crate) fn metadata(&self) -> Option<String> {
        let Retry { state, due } = self.retry.or((self.lost > 0).then(Retry::default))?;
        let due = u64::try_from(due.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        let retry = format!("backoff {} {due}", state.to_stored());
        Some(if self.lost == 0 { retry } else { format!("{retry} lost={}", self.lost) })
    }

    /// Metadata that another kind of consumer left is no error, and holds no retry.
    pub(crate) fn read(offset: i64, metadata: &str) -> Result<Self, StateError> {
        let Some(ours) = metadata.strip_prefix("backoff ") else { return Ok(Self::at(offset)) };
        let (state, rest) = ours.split_once(' ').unwrap_or((ours, ""));
        let (due, lost) = rest.split_once(" lost=").unwrap_or((rest, "0"));
        let state = State::from_stored(state.as_bytes())?;
        let due = Duration::from_millis(due.parse().map_err(|_| StateError::Malformed)?);
        let retry = Some(Retry { state, due }).filter(|retry| *retry != Retry::default());
        Ok(Self { offset, retry, lost: lost.parse().map_err(|_| StateError::Malformed)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_of_format_1_reads_and_writes_as_it_always_has() {
        let retry = Retry { state: State::after_attempts(2), due: Duration::from_millis(1500) };
        let (checkpoint, text) =
            (Checkpoint { offset: 7, retry: Some(retry), lost: 0 }, "backoff v1;retries=2 1500");
        assert_eq!(checkpoint.metadata().as_deref(), Some(text));
        assert_eq!(Checkpoint::read(7, text), Ok(checkpoint));
    }

    #[test]
    fn a_count_of_lost_owners_stands_with_a_retry_or_without() {
        let retry = Retry { state: State::after_attempts(2), due: Duration::from_millis(1500) };
        for (retry, text) in [
            (None, "backoff v1;retries=0 0 lost=3"),
            (Some(retry), "backoff v1;retries=2 1500 lost=3"),
        ] {
            let checkpoint = Checkpoint { offset: 7, retry, lost: 3 };
            assert_eq!(checkpoint.metadata().as_deref(), Some(text));
            assert_eq!(Checkpoint::read(7, text), Ok(checkpoint));
        }
    }

    #[test]
    fn foreign_malformed_and_newer_metadata_are_told_apart() {
        assert_eq!(Checkpoint::read(7, "AgAAAYs="), Ok(Checkpoint::at(7)));
        assert_eq!(Checkpoint::read(7, "backoff v1;retries=2 soon"), Err(StateError::Malformed));
        assert_eq!(Checkpoint::read(7, "backoff v2;anything"), Err(StateError::Newer(2)));
    }
}
