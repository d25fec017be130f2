//! The question that an attempt puts to its destination, and the answer.

use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use crate::reason::Reason;

/// Whether an attempt may begin. Every layer that is asked answers with this, and adds to `Go` what
/// the attempt must hold.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Admission<T> {
    /// It may.
    Go(T),
    /// Ask again when woken, or after this long.
    Wait(Duration),
    /// The same, but it waits for other attempts and not for a time, so a test scope cannot skip that.
    Behind(Duration),
    /// The call is to end, with an error that is made from this.
    Refused(BreakerOpen),
}

impl<T> Admission<T> {
    /// Changes what `Go` holds.
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Admission<U> {
        match self {
            Self::Go(held) => Admission::Go(f(held)),
            Self::Wait(wait) => Admission::Wait(wait),
            Self::Behind(wait) => Admission::Behind(wait),
            Self::Refused(open) => Admission::Refused(open),
        }
    }

    /// When to ask again at the latest, if it must wait.
    pub fn wait(&self) -> Option<Duration> {
        match *self {
            Self::Wait(wait) | Self::Behind(wait) => Some(wait),
            Self::Go(_) | Self::Refused(_) => None,
        }
    }

    /// The same answer, but with a wait of `longest` at most.
    pub(crate) fn within(self, longest: Duration) -> Self {
        match self {
            Self::Wait(wait) => Self::Wait(wait.min(longest)),
            Self::Behind(wait) => Self::Behind(wait.min(longest)),
            other => other,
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
    /// Whether it has failed before. At a throttle, retries go first.
    pub(crate) is_retry: bool,
    /// How long it can wait for a throttle. With `None`, it is never refused by one.
    pub(crate) time_left: Option<Duration>,
    /// How long it can wait, and still leave its attempt enough of its `Caller`'s time.
    pub(crate) in_time_for: Option<Duration>,
    /// Whether it only wants to know when a turn is free, and takes none unless it is the probe.
    pub(crate) only_looks: bool,
    /// Woken when it should ask again.
    pub(crate) waker: &'a Waker,
}

impl<'a> Asker<'a> {
    /// One that has no limit on its time.
    pub(crate) fn new(rank: Rank, waits: Waits, waker: &'a Waker) -> Self {
        let (may_last, is_retry, only_looks) = (false, false, false);
        Self {
            rank,
            waits,
            may_last,
            is_retry,
            time_left: None,
            in_time_for: None,
            only_looks,
            waker,
        }
    }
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

/// What it will wait for at a breaker. A throttle holds it whatever this says.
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

/// A breaker or a throttle has refused a call, which could wait no longer for its destination.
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
    next_probe: Duration,
    is_throttled: bool,
}

impl BreakerOpen {
    pub(crate) fn new(reason: Reason, next_probe: Duration) -> Self {
        Self { next_probe, is_throttled: reason == Reason::Throttled }
    }

    /// Which it was: [`Reason::BreakerOpen`] or [`Reason::Throttled`].
    pub fn reason(&self) -> Reason {
        if self.is_throttled { Reason::Throttled } else { Reason::BreakerOpen }
    }

    /// The time until another probe may go, or until a throttle's next turn. It suits a `Retry-After`
    /// for your own caller.
    pub fn next_probe(&self) -> Duration {
        self.next_probe
    }
}

impl fmt::Display for BreakerOpen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.is_throttled {
            true => "the destination is throttled, and the call could not wait for its turn",
            false => "the destination is down, so its breaker refused the call",
        })
    }
}

impl std::error::Error for BreakerOpen {}

impl From<BreakerOpen> for io::Error {
    fn from(open: BreakerOpen) -> Self {
        Self::other(open)
    }
}
