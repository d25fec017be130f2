//! How many more jobs a worker may take, and how many of them may be suspects.

use crate::limits::BATCH;
use crate::store::{Quota, Standing};

pub(super) struct Room {
    concurrency: usize,
    /// The jobs that take up a place, and of those the suspect and the isolated.
    jobs: usize,
    suspects: usize,
    isolated: usize,
    /// The suspects that have finished an attempt in this worker, and so did not kill it.
    cleared: usize,
}

impl Room {
    pub(super) fn new(concurrency: usize) -> Self {
        Self { concurrency, jobs: 0, suspects: 0, isolated: 0, cleared: 0 }
    }

    pub(super) fn enter(&mut self, standing: Standing) {
        self.jobs += 1;
        self.suspects += usize::from(standing == Standing::Suspect);
        self.isolated += usize::from(standing == Standing::Isolated);
    }

    pub(super) fn leave(&mut self, standing: Standing) {
        self.jobs -= 1;
        self.suspects -= usize::from(standing == Standing::Suspect);
        self.isolated -= usize::from(standing == Standing::Isolated);
    }

    pub(super) fn note_finished(&mut self, standing: Standing) {
        self.cleared = self.cleared.saturating_add(usize::from(standing == Standing::Suspect));
    }

    /// A worker tries one suspect first, since a crash at its start would isolate all that it took.
    /// Each that is cleared lets in seven more, up to a quarter of the places.
    pub(super) fn quota(&self) -> Quota {
        let most_suspects = self.cleared.saturating_mul(7).saturating_add(1);
        let most_suspects = most_suspects.min(self.concurrency.div_ceil(4));
        Quota {
            jobs: if self.isolated > 0 { 0 } else { (self.concurrency - self.jobs).min(BATCH) },
            suspects: most_suspects - self.suspects,
            idle: self.jobs == 0,
        }
    }
}
