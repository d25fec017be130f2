//! The retries, recoveries and give-ups under one name.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::event::Event;
use crate::reason::Reason;

/// A name's running counts. A first-try success touches none.
#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub(super) retries: AtomicU64,
    pub(super) recovered: AtomicU64,
    pub(super) give_ups: [AtomicU64; Reason::ALL.len()],
}

impl Counts {
    #[inline]
    pub(crate) fn decided(&self, event: &Event<'_>) {
        let count = match event {
            Event::Retry(_) => &self.retries,
            Event::GiveUp(event) => &self.give_ups[event.reason as usize],
        };
        count.fetch_add(1, Relaxed);
    }

    pub(crate) fn recovered(&self) {
        self.recovered.fetch_add(1, Relaxed);
    }
}
