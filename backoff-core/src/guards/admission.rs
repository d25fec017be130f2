//! The question that an attempt puts to its destination, and the answer.

use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

/// Whether an attempt may begin. Every layer that is asked answers with this, and adds to `Go` what
/// the attempt must hold.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Admission<T> {
    /// It may.
    Go(T),
    /// Ask again when woken, or after this long.
    Wait(Duration),
    /// The call is to end, with an error that is made from this.
    Refused(BreakerOpen),
}

impl<T> Admission<T> {
    /// Changes what `Go` holds.
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Admission<U> {
        match self {
            Self::Go(held) => Admission::Go(f(held)),
            Self::Wait(wait) => Admission::Wait(wait),
            Self::Refused(open) => Admission::Refused(open),
        }
    }
}

/// A call or a message that wants to make an attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Asker<'a> {
    pub(crate) rank: Rank,
    pub(crate) waits: Waits,
    /// Whether nothing will end its attempt if that hangs, and it may be a stream that is meant to last.
    pub(crate) may_last: bool,
    /// Woken when it should ask again.
    pub(crate) waker: &'a Waker,
}

/// How good a probe it would make, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// Nothing suggests that it is a bad call.
    Untried,
    Tried,
    /// A stored message that has been tried. Its probes are slowed.
    #[cfg_attr(not(feature = "tokio"), allow(dead_code))]
    TriedMessage,
    /// It would be lost if it failed.
    Unrepeatable,
}

/// What it will wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Waits {
    /// The breaker, and then its turn as the line drains.
    Always,
    /// Only the breaker.
    WhileOpen,
    /// Nothing. An open breaker refuses it.
    Never,
    /// Nothing, and it goes even through an open breaker.
    Insists,
}

/// A breaker has refused a call, which could wait no longer for its destination.
///
/// Under the attribute, an error type with `From<BreakerOpen>` needs no `on_open`. `io::Error`,
/// `anyhow::Error` and boxed errors have it.
///
/// ```
/// use backoff_core::BreakerOpen;
///
/// let error = std::io::Error::from(BreakerOpen::default());
/// assert!(error.get_ref().is_some_and(|inner| inner.is::<BreakerOpen>()));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BreakerOpen {
    pub(super) next_probe: Duration,
}

impl BreakerOpen {
    /// The time until another probe may go. It suits a `Retry-After` for your own caller.
    pub fn next_probe(&self) -> Duration {
        self.next_probe
    }
}

impl fmt::Display for BreakerOpen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the destination is down, so its breaker refused the call")
    }
}

impl std::error::Error for BreakerOpen {}

impl From<BreakerOpen> for io::Error {
    fn from(open: BreakerOpen) -> Self {
        Self::other(open)
    }
}
