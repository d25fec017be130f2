//! The time limit on one attempt.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use super::{Call, Origin, Verdict};
use crate::error_text::ErrorText;
use crate::guards::Ticket;
use crate::machine::{Decision, Failure};
use crate::telemetry;
use crate::timer::{self, Sleep};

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

/// An attempt's timer, if it has one. It is boxed, to keep the caller's future small.
type Alarm<T> = Option<Pin<Box<T>>>;

impl Call {
    /// Starts the timer of the attempt that has been admitted.
    #[inline]
    pub fn alarm<T: IntoFuture>(&self, sleep: impl FnOnce(Duration) -> T) -> Alarm<T::IntoFuture> {
        Some(Box::pin(sleep(self.begun()?.timeout?).into_future()))
    }

    /// Races an attempt with its timer. If the timer wins, `ends` says whether that ends the attempt,
    /// and the future then gives `None`.
    #[inline]
    pub fn limit<'a, A, T, F: Fn(&mut Call) -> bool>(
        &'a mut self,
        attempt: Pin<&'a mut A>,
        alarm: Alarm<T>,
        ends: F,
    ) -> Limited<'a, A, T, F> {
        Limited { call: self, attempt, alarm, ends }
    }

    /// Whether the attempt that has been admitted has a timeout, or means something to the calls inside it.
    #[inline(always)]
    pub fn must_watch(&self) -> bool {
        self.begun().is_some_and(|begun| begun.timeout.is_some() || begun.marked_attempt.is_some())
    }

    /// Like [`limit`](Self::limit) on the default timer, for a caller that seldom [must](Self::must_watch).
    /// The attempt is boxed, to keep that caller's future small.
    #[cold]
    pub fn watch<A: Future, F: Fn(&mut Call) -> bool>(
        &mut self,
        attempt: A,
        ends: F,
    ) -> Watched<'_, A, F> {
        let alarm = self.alarm(timer::sleep);
        Watched { ours: AssertUnwindSafe((self, alarm)), attempt: Box::pin(attempt), ends }
    }

    /// Polls the race that [`limit`](Self::limit) makes.
    #[inline]
    pub(crate) fn poll_limited<A: Future, T: Future + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        attempt: Pin<&mut A>,
        alarm: &mut Option<T>,
        ends: impl FnOnce(&mut Call) -> bool,
    ) -> Poll<Option<A::Output>> {
        // The timer is asked first: a busy attempt can use up tokio's cooperative budget, after
        // which every timer says "pending". An attempt that is ready still wins a tie.
        let expired = alarm.as_mut().is_some_and(|timer| Pin::new(timer).poll(cx).is_ready());
        let polled = {
            let _marked = self.enter();
            attempt.poll(cx)
        };
        if let (true, Poll::Pending, Some(progress)) = (expired, &polled, self.begun_mut()) {
            (progress.timed_out, *alarm) = (true, None);
            if ends(self) {
                return Poll::Ready(None);
            }
        }
        polled.map(Some)
    }

    /// For an attempt that has run past its timeout, in a call that can make no error of that. If a
    /// retry may follow, this records and reports the failure, and the attempt is to be dropped.
    /// Otherwise the attempt goes on, since only it can give the call a result.
    ///
    /// A call that `has_when` retries only the errors that it has been shown, as when a second attempt
    /// would charge a card twice. So its attempt always goes on.
    #[cold]
    pub fn abandon(&mut self, origin: &Origin<'_>, has_when: bool) -> bool {
        let progress = self.progress(origin.kind);
        if !has_when {
            let running = (progress.last_failed, progress.marked_attempt.clone());
            let has_breaker = progress.attempt.ticket.is_some();
            let decision = progress.decide(origin, Verdict::new(true, true), Failure::at);
            if let Decision::Wait(_) = decision {
                progress.announce(origin, decision, ErrorText::Display(&TimedOut));
                return true;
            }
            (progress.last_failed, progress.marked_attempt) = running;
            // The breaker has heard of the timeout, and must hear of a late success too.
            progress.attempt.ticket = has_breaker.then(Ticket::now);
        }
        progress.timed_out = false;
        telemetry::warn_of_overrun(origin.function);
        false
    }
}

/// An attempt, racing its timeout if it has one.
#[derive(Debug)]
pub struct Limited<'a, A, T, F> {
    call: &'a mut Call,
    attempt: Pin<&'a mut A>,
    alarm: Alarm<T>,
    ends: F,
}

impl<A: Future, T: Future, F: Fn(&mut Call) -> bool + Unpin> Future for Limited<'_, A, T, F> {
    type Output = Option<A::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { call, attempt, alarm, ends } = self.get_mut();
        call.poll_limited(cx, attempt.as_mut(), alarm, &*ends)
    }
}

/// The future of [`Call::watch`].
#[derive(Debug)]
pub struct Watched<'a, A, F> {
    /// A panic cannot leave these in a state that their owner could see.
    ours: AssertUnwindSafe<(&'a mut Call, Alarm<Sleep>)>,
    attempt: Pin<Box<A>>,
    ends: F,
}

impl<A: Future, F: Fn(&mut Call) -> bool + Unpin> Future for Watched<'_, A, F> {
    type Output = Option<A::Output>;

    #[cold]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { ours: AssertUnwindSafe((call, alarm)), attempt, ends } = self.get_mut();
        call.poll_limited(cx, attempt.as_mut(), alarm, &*ends)
    }
}
