//! The time, as the state machine wants it.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Which clock a call reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Clock {
    /// The system's monotonic clock.
    Blocking,
    /// tokio's, which a test can pause. Outside a runtime it is the system's.
    Async,
}

impl Clock {
    pub(crate) fn now(self) -> Duration {
        /// A paused clock can stand before the epoch, so the epoch is not zero.
        const AT_EPOCH: Duration = Duration::from_secs(1 << 30);
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

        let now = self.instant();
        match now.checked_duration_since(*EPOCH) {
            Some(after) => AT_EPOCH.saturating_add(after),
            None => AT_EPOCH.saturating_sub(EPOCH.duration_since(now)),
        }
    }

    /// Costs a third of [`now`](Self::now), for a time that may never be needed.
    pub(crate) fn instant(self) -> Instant {
        #[cfg(all(test, feature = "tokio"))]
        crate::first_try::CLOCK_READS.with(|reads| reads.set(reads.get() + 1));
        match self {
            #[cfg(feature = "tokio")]
            Self::Async => tokio::time::Instant::now().into_std(),
            _ => Instant::now(),
        }
    }
}
