//! How a line has grown since it was last empty.

use std::time::Duration;

/// A batch has all joined by then, so later growth shows that calls come faster than their turns.
const SETTLING: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Growth {
    pub(super) began: Duration,
    pub(super) joined: u64,
    /// Its length when it had last grown by a quarter.
    mark: usize,
}

impl Growth {
    pub(super) fn since(began: Duration) -> Self {
        Self { began, ..Self::default() }
    }

    /// Takes in the line's length, and says whether it has grown by another quarter, long after it began.
    pub(super) fn goes_on(&mut self, length: usize, now: Duration) -> bool {
        let has_grown = length > self.mark + self.mark / 4;
        if has_grown {
            self.mark = length;
        }
        has_grown && now.saturating_sub(self.began) > SETTLING
    }
}
