//! A feed's warnings of its stream, and how seldom they come.

use std::time::{Duration, Instant};

use backoff_core::__private::consumers::warn;

/// The least time between two warnings of trimming, and how long a backlog lasts before its warning.
const QUIET: Duration = Duration::from_secs(10);

pub(super) struct Warnings {
    stream: String,
    /// The entries that have been trimmed since the last warning of that, and when the next may come.
    trimmed: u64,
    quiet_until: Instant,
    backlog: Backlog,
}

enum Backlog {
    Clear,
    Since(Instant),
    Reported,
}

impl Warnings {
    pub(super) fn new(stream: String) -> Self {
        Self { stream, trimmed: 0, quiet_until: Instant::now(), backlog: Backlog::Clear }
    }

    pub(super) fn trimmed(&mut self, entries: u64) {
        self.trimmed += entries;
        if Instant::now() >= self.quiet_until {
            self.report_trimmed();
        }
    }

    pub(super) fn report_trimmed(&mut self) {
        let (stream, lost) = (&self.stream, std::mem::take(&mut self.trimmed));
        if lost > 0 {
            warn(&format_args!(
                "entries of {stream} were trimmed or deleted before they were known to be stored: {lost}"
            ));
            self.quiet_until = Instant::now() + QUIET;
        }
    }

    pub(super) fn backlog(&mut self, queue: &str, due: u64) {
        match self.backlog {
            Backlog::Clear => self.backlog = Backlog::Since(Instant::now()),
            Backlog::Since(start) if start.elapsed() >= QUIET => {
                let stream = &self.stream;
                warn(&format_args!(
                    "{stream} is not being read, since the queue {queue} has {due} due jobs, which is the feed's `backlog`"
                ));
                self.backlog = Backlog::Reported;
            }
            Backlog::Since(_) | Backlog::Reported => {}
        }
    }

    pub(super) fn no_backlog(&mut self) {
        self.backlog = Backlog::Clear;
    }
}
