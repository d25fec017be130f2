//! A destination's whole answer, as plain data.

use std::time::Duration;

/// What may be sent to a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// No attempt begins before this time.
    pub not_before: Duration,
    /// The time from the start of one attempt to that of the next, as learnt. It changes with each
    /// outcome, and a probe need not keep to it.
    pub spacing: Duration,
    /// The same, as written in the policy. Every attempt keeps to it.
    pub written_spacing: Duration,
    /// How many turns may be saved up in a quiet time, and then taken together.
    pub burst: u32,
    /// The most attempts that may be running.
    pub at_once: Option<u32>,
    /// If only probes may go. They go one at a time.
    pub probing: Option<Probing>,
}

/// When a probe may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probing {
    /// The earliest time for the first.
    pub not_before: Duration,
    /// The least time from the start of one to the start of the next.
    pub spacing: Duration,
    /// The spacing for a stored message that has been tried before. It can wait for days, so its
    /// probes slow down as an outage goes on.
    pub slowed_spacing: Duration,
    /// A probe that has run for this long is taken to hang, and no longer holds up the next.
    pub lease: Duration,
}
