//! One attempt, from its admission to its outcome.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::Origin;
use super::nested::{self, Lent, Marked, Marker, Vacancy};
use super::seldom::Seldom;
use crate::guards::Permit;
use crate::timer::{self, Sleep};

/// An attempt that may run. [`Call::succeed`](super::Call::succeed) or [`Call::fail`](super::Call::fail)
/// consumes it. Dropping it instead records nothing, and gives back any place that it held.
#[derive(Debug)]
pub struct Attempt {
    /// Whether it is a first attempt whose success nothing needs to hear of.
    pub(super) is_free: bool,
    pub(super) tracked: Seldom<Tracked>,
}

/// What an attempt holds.
#[derive(Debug, Default)]
pub(super) struct Tracked {
    pub(super) permit: Permit,
    /// On the call's clock, if the policy may have a use for it.
    pub(super) began: Option<Instant>,
    pub(super) timeout: Option<Duration>,
    pub(super) stage: Stage,
    /// If it means something to the calls inside it.
    pub(super) marker: Option<Marker>,
    pub(super) vacancy: Option<Vacancy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Unpolled,
    Running,
    TimedOut,
}

/// An attempt ran past its `timeout`.
///
/// Under the attribute, an error type with `From<TimedOut>` needs no `on_timeout`. `io::Error`,
/// `anyhow::Error` and boxed errors have it.
///
/// ```
/// let error = std::io::Error::from(backoff_core::TimedOut);
/// assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimedOut;

/// An attempt's timer, if it has one. It is boxed, to keep the caller's future small.
pub(crate) type Alarm<T> = Option<Pin<Box<T>>>;

impl Attempt {
    /// A first attempt under a policy that needs nothing of it.
    pub const FREE: Self = Self { is_free: true, tracked: Seldom::NONE };
    /// One that found its breaker calm, or a retry that has nothing else to hold.
    pub(super) const PLAIN: Self = Self { is_free: false, tracked: Seldom::NONE };

    pub(super) fn holding(tracked: Tracked) -> Self {
        Self { is_free: false, tracked: Seldom::new(tracked) }
    }

    /// The time that it is allowed.
    #[inline]
    pub fn timeout(&self) -> Option<Duration> {
        self.tracked()?.timeout
    }

    /// Whether it has run past that.
    pub fn has_timed_out(&self) -> bool {
        self.tracked().is_some_and(|tracked| tracked.stage == Stage::TimedOut)
    }

    /// Puts the thread inside the attempt, if that means anything to the calls there.
    #[inline]
    pub fn enter(&mut self) -> Option<Inside<'_>> {
        self.tracked.as_deref_mut().map(Tracked::enter)
    }

    /// Starts its timer.
    #[inline]
    pub fn alarm<T: IntoFuture>(&self, sleep: impl FnOnce(Duration) -> T) -> Alarm<T::IntoFuture> {
        Some(Box::pin(sleep(self.timeout()?).into_future()))
    }

    /// Runs `work` inside the attempt, and races it with the timer. If the timer wins, `ends` says
    /// whether that ends the attempt, and the future then gives `None`.
    #[inline]
    pub fn race<'a, W, T, F: FnMut(&mut Self) -> bool>(
        &'a mut self,
        work: Pin<&'a mut W>,
        alarm: Alarm<T>,
        ends: F,
    ) -> Race<'a, &'a mut W, T, F> {
        Race { work, ours: AssertUnwindSafe((self, alarm, ends)) }
    }

    /// Whether it holds anything. If not, its work can simply be awaited.
    #[inline]
    pub fn needs_race(&self) -> bool {
        self.tracked().is_some()
    }

    /// Like [`race`](Self::race) on the default timer, for a caller that seldom needs one. The work is
    /// boxed, to keep that caller's future small.
    #[cold]
    pub fn race_boxed<W, F: FnMut(&mut Self) -> bool>(
        &mut self,
        work: W,
        ends: F,
    ) -> Race<'_, Box<W>, Sleep, F> {
        let alarm = self.alarm(timer::sleep);
        Race { work: Box::pin(work), ours: AssertUnwindSafe((self, alarm, ends)) }
    }

    /// Polls the race that [`race`](Self::race) makes.
    #[inline]
    pub(crate) fn poll_race<W: Future + ?Sized, T: Future>(
        &mut self,
        cx: &mut Context<'_>,
        work: Pin<&mut W>,
        alarm: &mut Alarm<T>,
        ends: impl FnOnce(&mut Self) -> bool,
    ) -> Poll<Option<W::Output>> {
        let Some(tracked) = &mut *self.tracked else { return work.poll(cx).map(Some) };
        let mut has_rung = |cx: &mut Context<'_>| {
            alarm.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready())
        };
        // The timer is asked first: busy work can use up tokio's cooperative budget, after which every
        // timer says "pending". But work that is done at its first poll need never set the timer going.
        let is_first = std::mem::replace(&mut tracked.stage, Stage::Running) == Stage::Unpolled;
        let rang_before = !is_first && has_rung(cx);
        let polled = {
            let _inside = tracked.enter();
            work.poll(cx)
        };
        if polled.is_pending() && (rang_before || is_first && has_rung(cx)) {
            (tracked.stage, *alarm) = (Stage::TimedOut, None);
            if ends(self) {
                return Poll::Ready(None);
            }
        }
        polled.map(Some)
    }

    #[inline]
    pub(super) fn tracked(&self) -> Option<&Tracked> {
        self.tracked.as_deref()
    }

    /// What it holds, which may be nothing so far.
    pub(super) fn track(&mut self) -> &mut Tracked {
        self.is_free = false;
        self.tracked.get_or_insert_default()
    }

    /// Ends it, once its outcome is recorded.
    #[inline]
    pub(super) fn end(mut self) {
        if let Some(tracked) = self.tracked.as_deref_mut() {
            nested::hand_back(&mut tracked.permit.slot);
        }
    }

    pub(crate) fn permit(&self) -> &Permit {
        static WHILE_CALM: Permit = Permit::WHILE_CALM;
        self.tracked().map_or(&WHILE_CALM, |tracked| &tracked.permit)
    }
}

impl Tracked {
    /// What an attempt holds for its times. Its timeout ends no later than its `Caller`'s time does.
    #[inline]
    pub(super) fn timed(
        origin: &Origin<'_>,
        began: Option<Instant>,
        timeout: Option<Duration>,
    ) -> Self {
        let cut = |timeout| origin.callers_time().map_or(timeout, |left| left.min(timeout));
        Self { began, timeout: timeout.map(cut), ..Self::default() }
    }

    #[cold]
    fn enter(&mut self) -> Inside<'_> {
        Inside {
            _marked: self.marker.as_ref().map(Marker::enter),
            _slot: Lent::new(&mut self.permit.slot, &mut self.vacancy),
        }
    }
}

/// Keeps the thread inside an attempt until it is dropped.
#[derive(Debug)]
pub struct Inside<'a> {
    _marked: Option<Marked>,
    _slot: Option<Lent<'a>>,
}

/// The future of [`Attempt::race`]. `P` points to the work.
#[derive(Debug)]
pub struct Race<'a, P, T, F> {
    work: Pin<P>,
    /// A panic cannot leave these in a state that their owner could see.
    ours: AssertUnwindSafe<(&'a mut Attempt, Alarm<T>, F)>,
}

impl<P, T, F> Future for Race<'_, P, T, F>
where
    P: std::ops::DerefMut<Target: Future> + Unpin,
    T: Future,
    F: FnMut(&mut Attempt) -> bool + Unpin,
{
    type Output = Option<<P::Target as Future>::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { work, ours: AssertUnwindSafe((attempt, alarm, ends)) } = self.get_mut();
        attempt.poll_race(cx, work.as_mut(), alarm, ends)
    }
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the attempt timed out")
    }
}

impl std::error::Error for TimedOut {}

impl From<TimedOut> for io::Error {
    fn from(timed_out: TimedOut) -> Self {
        Self::new(io::ErrorKind::TimedOut, timed_out)
    }
}
