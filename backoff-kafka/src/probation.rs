//! Finds a record that kills its process, at no commit for each record of a healthy partition.
//!
//! Before its first attempt, a partition's new owner commits the count of lost owners as if it were
//! lost too. It takes that back when it stops in good order, or has lived for a while. So the count
//! grows only while owners die, and each owner commits more closely than the one before:
//!
//! | Owners lost | The next owner |
//! |---|---|
//! | 0 | commits before its first attempt |
//! | 1 | commits before every 250 attempts |
//! | 2 | commits before every attempt |
//! | 3 | runs the record at the commit with no other handler beside it |
//! | 4 | gives that record up |

use std::time::Duration;

/// How long a probation lasts once an attempt has returned. If it ends short of the record that
/// kills, the next one begins nearer to that record.
const TERM: Duration = Duration::from_secs(30);
const STRIDE: u32 = 250;
/// A higher count than this accuses one record, and says nothing of those after it.
const MOST_SHARED: u8 = 2;

/// What must come before an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precaution {
    None,
    Commit,
    /// A commit before and after, while no other handler runs.
    Isolate,
    GiveUp,
}

#[derive(Debug, Default)]
pub(crate) struct Probation {
    /// The owners that were lost in a row at `offset`.
    lost: u8,
    offset: i64,
    /// Whether a death now would count.
    is_working: bool,
    /// The attempts that may begin before the next commit.
    credit: u32,
    term: Term,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Term {
    #[default]
    NoAttemptHasReturned,
    /// The next `tick` begins it, which spares each record a reading of the clock.
    Beginning,
    Until(Duration),
    Served,
}

impl Probation {
    pub(crate) fn new(lost: u8, offset: i64) -> Self {
        Self { lost, offset, ..Self::default() }
    }

    /// The count to commit beside `offset`.
    pub(crate) fn count(&self, offset: i64) -> u8 {
        match self.term {
            Term::Served => 0,
            _ => self.lost_at(offset).saturating_add(self.is_working.into()),
        }
    }

    fn lost_at(&self, offset: i64) -> u8 {
        if offset == self.offset { self.lost } else { self.lost.min(MOST_SHARED) }
    }

    /// An attempt at the record at `offset` is to begin.
    pub(crate) fn attempt(&mut self, offset: i64) -> Precaution {
        if self.term == Term::Served {
            return Precaution::None;
        }
        let (precaution, credit) = match (self.lost_at(offset), self.credit) {
            (4.., _) => return Precaution::GiveUp,
            (3, _) => return Precaution::Isolate,
            (2, _) => (Precaution::Commit, 0),
            (1, 0) => (Precaution::Commit, STRIDE - 1),
            (0, 0) => (Precaution::Commit, u32::MAX),
            (_, credit) => (Precaution::None, credit - 1),
        };
        (self.is_working, self.credit) = (true, credit);
        precaution
    }

    /// The accused record has the process to itself. Until now, a death was another's doing.
    pub(crate) fn isolate(&mut self) {
        self.is_working = true;
    }

    /// The process has outlived an attempt.
    pub(crate) fn returned(&mut self) {
        self.lost = self.lost.min(MOST_SHARED);
        if self.term == Term::NoAttemptHasReturned {
            self.term = Term::Beginning;
        }
    }

    /// No attempt is running or about to, so a death now is not this partition's doing.
    pub(crate) fn rest(&mut self) {
        self.is_working = false;
        if self.lost > 0 {
            self.credit = 0;
        }
    }

    /// The owner stops in good order, between two records. If it has done any work, the run of deaths is over.
    pub(crate) fn retire(&mut self) {
        if self.term != Term::NoAttemptHasReturned {
            self.term = Term::Served;
        }
    }

    pub(crate) fn tick(&mut self, now: Duration) {
        self.term = match self.term {
            Term::Beginning => Term::Until(now + TERM),
            Term::Until(end) if now >= end => Term::Served,
            other => other,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs an owner from a commit until `killer`, and gives the last commit. `None` if it gave that record up.
    fn owner((mut offset, lost): (i64, u8), killer: i64) -> Option<(i64, u8)> {
        let (mut probation, mut commit) = (Probation::new(lost, offset), (offset, lost));
        loop {
            match probation.attempt(offset) {
                Precaution::None => {}
                Precaution::Commit => commit = (offset, probation.count(offset)),
                Precaution::Isolate => {
                    probation.isolate();
                    commit = (offset, probation.count(offset));
                }
                Precaution::GiveUp => return (offset != killer).then(|| panic!("{offset}")),
            }
            if offset == killer {
                return Some(commit);
            }
            probation.returned();
            offset += 1;
        }
    }

    #[test]
    fn four_deaths_find_the_record_however_far_it_is_from_the_commit() {
        let commits = std::iter::successors(owner((0, 0), 9_999), |&at| owner(at, 9_999));
        assert!(commits.eq([(0, 1), (9_750, 2), (9_999, 3), (9_999, 4)]));
    }

    #[test]
    fn only_the_record_at_the_commit_is_accused_and_only_until_it_returns() {
        assert_eq!(Probation::new(4, 7).attempt(8), Precaution::Commit);
        let mut probation = Probation::new(3, 7);
        assert_eq!((probation.attempt(7), probation.count(7)), (Precaution::Isolate, 3));
        probation.isolate();
        assert_eq!(probation.count(7), 4);
        probation.rest();
        assert_eq!(probation.count(7), 3);
        probation.returned();
        assert_eq!((probation.count(7), probation.attempt(7)), (2, Precaution::Commit));
    }

    #[test]
    fn an_owner_that_has_worked_and_stops_in_good_order_clears_the_count() {
        let mut probation = Probation::new(2, 7);
        probation.retire();
        assert_eq!(probation.count(7), 2);
        probation.attempt(7);
        probation.returned();
        probation.retire();
        assert_eq!(probation.count(8), 0);
    }

    #[test]
    fn a_term_runs_from_the_first_return_so_a_slow_killer_is_counted() {
        let mut probation = Probation::new(1, 7);
        probation.attempt(7);
        [Duration::ZERO, TERM * 9].into_iter().for_each(|now| probation.tick(now));
        assert_eq!(probation.count(7), 2);
        probation.returned();
        [TERM * 9, TERM * 10].into_iter().for_each(|now| probation.tick(now));
        assert_eq!((probation.count(8), probation.attempt(8)), (0, Precaution::None));
    }
}
