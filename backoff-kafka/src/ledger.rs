//! One partition's progress under one assignment: what a record resumes from, what may be
//! committed, and when fetching should pause. It does no I/O, and is told the wall clock.

use std::time::Duration;

use crate::checkpoint::{Checkpoint, Retry};
use crate::probation::{Precaution, Probation};

/// Fetching resumes this long before a wait ends, so that the next records are there in time.
const LEAD: Duration = Duration::from_millis(500);
/// A pause drops what has been prefetched, so it is not worth making for less than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Fetching pauses behind a record that has taken this long, for whatever reason.
const STUCK: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// How far the records have really got. Its count of lost owners is left to `probation`.
    reached: Option<Checkpoint>,
    /// What the broker is known to hold.
    committed: Option<Checkpoint>,
    /// Whether a commit that was not confirmed may have replaced that.
    is_in_doubt: bool,
    /// The record that has been taken and has not passed.
    held: Option<Held>,
    probation: Probation,
    /// Whether the topic has been deleted, so that these offsets must never be committed.
    pub(crate) is_abandoned: bool,
}

/// How a record begins.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Afresh(Precaution),
    /// From the retry that an earlier owner left for it.
    Resuming(Box<Retry>),
}

#[derive(Debug, Default)]
struct Held {
    /// When `wants_pause` first saw it, which spares each record a reading of the clock.
    since: Option<Duration>,
    /// When its latest wait ends, if that wait is worth a pause.
    long_wait_ends: Option<Duration>,
}

impl Ledger {
    pub(crate) fn resuming(committed: Option<Checkpoint>) -> Self {
        let probation = committed.map(|it| Probation::new(it.lost, it.offset)).unwrap_or_default();
        Self { reached: committed, committed, probation, ..Self::default() }
    }

    /// For a group that is sent to the partition's `end` if it has no commit. Until it has one, a
    /// crash would skip whatever has arrived since.
    pub(crate) fn anchoring(self, end: Option<i64>) -> Self {
        Self { reached: self.reached.or(end.map(Checkpoint::at)), ..self }
    }

    /// The partition's next record has been taken.
    pub(crate) fn begin(&mut self, offset: i64, now: impl FnOnce() -> Duration) -> Start {
        self.held = Some(Held::default());
        // The record that failed may since have been compacted away, and this is then another.
        match self.reached.filter(|reached| reached.offset == offset).and_then(|own| own.retry) {
            Some(retry) => {
                self.fail(offset, retry, now());
                Start::Resuming(Box::new(retry))
            }
            None => {
                self.reached = Some(Checkpoint::at(offset));
                Start::Afresh(self.attempt(offset))
            }
        }
    }

    /// An attempt at the record that is held is to begin.
    pub(crate) fn attempt(&mut self, offset: i64) -> Precaution {
        self.probation.attempt(offset)
    }

    /// Every other handler has stopped for the record that is held.
    pub(crate) fn isolate(&mut self) {
        self.probation.isolate();
    }

    /// An attempt has returned with a failure, whatever is to become of the record.
    pub(crate) fn attempt_failed(&mut self) {
        self.probation.returned();
        self.probation.rest();
    }

    /// The partition is being given up in good order.
    pub(crate) fn release(&mut self) {
        self.probation.rest();
        if self.held.is_none() {
            self.probation.retire();
        }
    }

    /// All before `position` has been taken, or is no record of ours: the markers of transactions,
    /// and what they aborted.
    pub(crate) fn catch_up(&mut self, position: i64) {
        if self.held.is_some() {
            return;
        }
        self.probation.rest();
        if self.reached.is_none_or(|reached| reached.offset < position) {
            self.reached = Some(Checkpoint::at(position));
        }
    }

    pub(crate) fn fail(&mut self, offset: i64, retry: Retry, now: Duration) {
        self.reached = Some(Checkpoint { retry: Some(retry), ..Checkpoint::at(offset) });
        let is_long = retry.due.saturating_sub(now) >= SHORTEST_PAUSE + LEAD;
        self.held.get_or_insert_default().long_wait_ends = is_long.then_some(retry.due);
    }

    /// The record is done, or its dead letter is stored.
    pub(crate) fn pass(&mut self, offset: i64) {
        self.reached = Some(Checkpoint::at(offset.saturating_add(1)));
        self.held = None;
        self.probation.returned();
    }

    pub(crate) fn uncommitted(&self) -> Option<Checkpoint> {
        let reached = self.reached.filter(|_| !self.is_abandoned)?;
        let reached = Checkpoint { lost: self.probation.count(reached.offset), ..reached };
        Some(reached).filter(|&reached| self.is_in_doubt || Some(reached) != self.committed)
    }

    pub(crate) fn has_commit(&self) -> bool {
        self.committed.is_some() && !self.is_abandoned
    }

    pub(crate) fn tick(&mut self, now: Duration) {
        self.probation.tick(now);
    }

    pub(crate) fn confirm(&mut self, committed: Checkpoint) {
        (self.committed, self.is_in_doubt) = (Some(committed), false);
    }

    /// A commit has failed, though the broker may have stored it.
    pub(crate) fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    /// Prefetched records pin whole fetch responses, so a partition that waits must stop fetching.
    pub(crate) fn wants_pause(&mut self, now: Duration) -> bool {
        let Some(held) = &mut self.held else { return false };
        let since = *held.since.get_or_insert(now);
        match held.long_wait_ends {
            Some(due) => now + LEAD < due || now.saturating_sub(due) >= STUCK,
            // Short waits add up. Resuming ahead of each would only churn.
            None => now.saturating_sub(since) >= STUCK,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use backoff_core::machine::State;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn retry(attempts: u32, due: u32) -> Retry {
        Retry { state: State::after_attempts(attempts), due: MS * due }
    }

    #[test]
    fn a_long_wait_pauses_until_shortly_before_its_end() {
        let mut ledger = Ledger::default();
        ledger.fail(3, retry(1, 10_000), Duration::ZERO);
        assert_eq!([0, 9_499, 9_500].map(|now| ledger.wants_pause(MS * now)), [true, true, false]);
    }

    #[test]
    fn short_waits_pause_only_once_they_add_up_and_until_the_record_passes() {
        let mut ledger = Ledger::default();
        let paused_at = (0..).find(|&tenth| {
            ledger.fail(3, retry(tenth, 100 * tenth + 100), MS * 100 * tenth);
            ledger.wants_pause(MS * 100 * tenth)
        });
        assert_eq!(paused_at, Some(50));
        ledger.pass(3);
        assert!(!ledger.wants_pause(MS * 5_100));
    }

    #[test]
    fn a_slow_handler_or_dead_letter_pauses_too_even_after_a_long_wait() {
        let mut ledger = Ledger::default();
        ledger.begin(3, || Duration::ZERO);
        assert_eq!([0, 4_999, 5_000].map(|now| ledger.wants_pause(MS * now)), [false, false, true]);
        ledger.fail(3, retry(1, 10_000), MS * 5_000);
        assert_eq!([14_999, 15_000].map(|now| ledger.wants_pause(MS * now)), [false, true]);
    }

    #[test]
    fn a_commit_in_doubt_is_overwritten_even_by_what_was_confirmed_before() {
        let mut ledger = Ledger::default();
        ledger.pass(3);
        ledger.confirm(Checkpoint::at(4));
        assert_eq!(ledger.uncommitted(), None);
        ledger.doubt();
        assert_eq!(ledger.uncommitted(), Some(Checkpoint::at(4)));
    }

    #[test]
    fn markers_are_committed_only_behind_a_record_that_has_passed() {
        let (mut ledger, reached) =
            (Ledger::default(), |ledger: &Ledger| Some(ledger.uncommitted()?.offset));
        ledger.begin(3, || MS);
        ledger.catch_up(4);
        assert_eq!(reached(&ledger), Some(3));
        ledger.pass(3);
        assert_eq!(
            [2, 6].map(|position| (ledger.catch_up(position), reached(&ledger)).1),
            [Some(4), Some(6)]
        );
    }

    #[test]
    fn from_the_end_the_first_record_alone_waits_for_a_commit_of_its_own_offset() {
        let mut ledger = Ledger::default().anchoring(Some(9));
        assert_eq!(ledger.uncommitted(), Some(Checkpoint::at(9)));
        assert_eq!(ledger.begin(7, || MS), Start::Afresh(Precaution::Commit));
        assert_eq!(ledger.uncommitted(), Some(Checkpoint { lost: 1, ..Checkpoint::at(7) }));
        ledger.pass(7);
        assert_eq!(ledger.begin(8, || MS), Start::Afresh(Precaution::None));
    }

    #[derive(Clone, Copy, Debug)]
    enum Step {
        Succeed,
        Fail,
        Commit {
            stored: bool,
            answered: bool,
        },
        /// A crash or a rebalance: a new owner starts from what the broker holds.
        Reassign,
        /// Compaction removes the record at the committed offset, and then a new owner starts.
        Compact,
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let commit =
            any::<(bool, bool)>().prop_map(|(stored, answered)| Step::Commit { stored, answered });
        let step = prop_oneof![
            3 => Just(Step::Succeed), 3 => Just(Step::Fail), 4 => commit,
            2 => Just(Step::Reassign), 1 => Just(Step::Compact),
        ];
        prop::collection::vec(step, 0..200)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_record_is_skipped_and_each_resumes_its_own_committed_count(
            mut log in prop::collection::btree_set(0i64..100, 1..40),
            steps in steps(),
        ) {
            // What the broker holds, and what it should be taken to mean.
            let (mut broker, mut meant) = (None::<(i64, String)>, None::<(i64, u32)>);
            let (mut ledger, mut position, mut done) = (Ledger::default(), 0, BTreeSet::new());
            let (mut current, mut last_failure) = (None::<(i64, u32)>, None);
            for step in steps {
                if let (None, Some(&offset)) = (current, log.range(position..).next()) {
                    let failed = match ledger.begin(offset, || MS) {
                        Start::Resuming(retry) => retry.state.attempt() - 1,
                        _ => 0,
                    };
                    let resumed = last_failure.filter(|&(at, _)| at == offset);
                    prop_assert_eq!(failed, resumed.map_or(0, |(_, failed)| failed));
                    (current, position) = (Some((offset, failed)), offset + 1);
                }
                match (step, current) {
                    (Step::Succeed, Some((offset, _))) => {
                        ledger.pass(offset);
                        done.insert(offset);
                        (current, last_failure) = (None, None);
                        prop_assert!(!ledger.wants_pause(MS));
                    }
                    (Step::Fail, Some((offset, failed))) => {
                        ledger.fail(offset, retry(failed + 1, 5_000), MS);
                        current = Some((offset, failed + 1));
                        last_failure = current;
                    }
                    (Step::Commit { stored: true, answered }, _) => {
                        ledger.catch_up(position);
                        if let Some(checkpoint) = ledger.uncommitted() {
                            broker = Some((checkpoint.offset, checkpoint.metadata().unwrap_or_default()));
                            meant = last_failure;
                            if answered {
                                ledger.confirm(checkpoint);
                            }
                            prop_assert_eq!(ledger.uncommitted().is_none(), answered);
                        }
                    }
                    (Step::Reassign | Step::Compact, _) => {
                        position = broker.as_ref().map_or(0, |(offset, _)| *offset);
                        if matches!(step, Step::Compact) {
                            log.remove(&position);
                        }
                        let read = broker.as_ref().map(|(offset, text)| Checkpoint::read(*offset, text));
                        ledger = Ledger::resuming(read.map(Result::unwrap));
                        (current, last_failure) = (None, meant);
                    }
                    _ => {}
                }
                let committed = broker.as_ref().map_or(0, |(offset, _)| *offset);
                prop_assert!(log.range(..committed).all(|offset| done.contains(offset)));
            }
        }
    }
}
