//! Tells a bad record from an outage.
//!
//! A partition runs on to its next bad record and rests there, so a few of those are soon all that is
//! attempted. Their retries must not pass for an outage. A record is a *suspect* once the destination
//! has answered an attempt that began after the record first failed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use backoff_core::__private::consumers::Position;

/// First failures are numbered from 1, and these are such numbers.
#[derive(Debug, Default)]
pub(crate) struct Suspects {
    latest: AtomicU64,
    /// The last after which an attempt began that was answered.
    outlived: AtomicU64,
    /// The last before the breaker closed. Up to here, the outage explains them.
    explained: AtomicU64,
}

/// The number of a record's first failure, if it has had one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FirstFailure(Option<u64>);

/// The latest first failure when an attempt began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Began(u64);

impl Suspects {
    pub(crate) fn begin(&self, first: &mut FirstFailure) -> (Position, Began) {
        first.0.take_if(|first| *first <= self.explained.load(Relaxed));
        let is_suspect = first.0.is_some_and(|first| first <= self.outlived.load(Relaxed));
        let position = if is_suspect { Position::Suspect } else { Position::Blocking };
        (position, Began(self.latest.load(Relaxed)))
    }

    pub(crate) fn failed(&self, first: &mut FirstFailure) {
        first.0.get_or_insert_with(|| self.latest.fetch_add(1, Relaxed) + 1);
    }

    pub(crate) fn answered(&self, Began(latest): Began, was_probe: bool) {
        if was_probe {
            self.explained.fetch_max(self.latest.load(Relaxed), Relaxed);
        }
        if latest > self.outlived.load(Relaxed) {
            self.outlived.fetch_max(latest, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_to_a_later_attempt_makes_a_suspect_and_a_closing_clears_it() {
        let (suspects, mut record) = (Suspects::default(), FirstFailure::default());
        let another = || suspects.begin(&mut FirstFailure::default()).1;
        let earlier = another();
        suspects.failed(&mut record);
        suspects.answered(earlier, false);
        assert_eq!(suspects.begin(&mut record).0, Position::Blocking);
        suspects.answered(another(), false);
        assert_eq!(suspects.begin(&mut record).0, Position::Suspect);
        suspects.answered(another(), true);
        assert_eq!(suspects.begin(&mut record).0, Position::Blocking);
    }
}
