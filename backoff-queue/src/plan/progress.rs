//! How far a plan has got, and which of its jobs it has missed.

use std::fmt;

use crate::store::Fate;

/// How far a [`Plan`](super::Plan) has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub(super) searched: u64,
    pub(super) left: u64,
    changed: u64,
    missed: Missed,
}

/// The jobs that a [`Plan`](super::Plan) was to change and did not, by why. It displays as "2 had gone, 1 was running".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Missed {
    gone: u64,
    running: u64,
    moved: u64,
    replaced: u64,
}

impl Progress {
    /// How many jobs were searched, to count those that match a filter.
    pub fn searched(&self) -> u64 {
        self.searched
    }

    /// How many have been changed.
    pub fn changed(&self) -> u64 {
        self.changed
    }

    /// Those that could not be changed when their turn came.
    pub fn missed(&self) -> Missed {
        self.missed
    }

    /// How many it has not yet come to, once it is being applied.
    pub fn left(&self) -> u64 {
        self.left
    }

    pub(super) fn note(&mut self, fate: Fate) {
        self.left -= 1;
        *match fate {
            Fate::Changed => &mut self.changed,
            Fate::Gone => &mut self.missed.gone,
            Fate::Running => &mut self.missed.running,
            Fate::Moved => &mut self.missed.moved,
            Fate::Replaced => &mut self.missed.replaced,
        } += 1;
    }
}

impl Missed {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.gone + self.running + self.moved + self.replaced
    }

    /// Those that had succeeded, or been cancelled or purged.
    pub fn gone(&self) -> u64 {
        self.gone
    }

    /// Those that a worker held.
    pub fn running(&self) -> u64 {
        self.running
    }

    /// Those that had died or been redriven since the count, or were never in the state that the change needs.
    pub fn moved(&self) -> u64 {
        self.moved
    }

    /// Those under whose ids other jobs had been pushed since the count.
    pub fn replaced(&self) -> u64 {
        self.replaced
    }
}

impl fmt::Display for Missed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.gone, "had", "gone"),
            (self.running, if self.running == 1 { "was" } else { "were" }, "running"),
            (self.moved, "had", "changed state"),
            (self.replaced, "had", "been replaced by a new push"),
        ];
        let parts = parts
            .into_iter()
            .filter(|part| part.0 > 0)
            .map(|(count, verb, why)| format!("{count} {verb} {why}"));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}
