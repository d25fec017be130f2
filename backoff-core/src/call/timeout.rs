//! The time limit on one attempt.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use super::Call;

/// An attempt ran past its `timeout`.
///
/// An error type with `From<TimedOut>` needs no `on_timeout`. `io::Error`, `anyhow::Error` and
/// boxed errors have it.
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

    /// Races an attempt with its timer. The future gives `None` if the timer wins.
    #[inline]
    pub fn limit<'a, A, T>(
        &'a mut self,
        attempt: Pin<&'a mut A>,
        alarm: Alarm<T>,
    ) -> Limited<'a, A, T> {
        Limited { call: self, attempt, alarm }
    }

    /// Polls the race that [`limit`](Self::limit) makes.
    #[inline]
    pub(crate) fn poll_limited<A: Future, T: Future + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        attempt: Pin<&mut A>,
        alarm: &mut Option<T>,
    ) -> Poll<Option<A::Output>> {
        // The timer is asked first: a busy attempt can use up tokio's cooperative budget, after
        // which every timer says "pending". An attempt that is ready still wins a tie.
        let expired = alarm.as_mut().is_some_and(|timer| Pin::new(timer).poll(cx).is_ready());
        let _marked = self.enter();
        match (attempt.poll(cx), self.begun_mut()) {
            (Poll::Ready(outcome), _) => Poll::Ready(Some(outcome)),
            (Poll::Pending, Some(progress)) if expired => {
                progress.timed_out = true;
                Poll::Ready(None)
            }
            (Poll::Pending, _) => Poll::Pending,
        }
    }
}

/// An attempt, racing its timeout if it has one.
#[derive(Debug)]
pub struct Limited<'a, A, T> {
    call: &'a mut Call,
    attempt: Pin<&'a mut A>,
    alarm: Alarm<T>,
}

impl<A: Future, T: Future> Future for Limited<'_, A, T> {
    type Output = Option<A::Output>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { call, attempt, alarm } = self.get_mut();
        call.poll_limited(cx, attempt.as_mut(), alarm)
    }
}
