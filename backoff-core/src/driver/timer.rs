//! The futures of a wait and of a timeout. Timers are boxed, to keep the caller's future small.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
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

/// The wait between two attempts. It holds the call meanwhile, and gives it back resumed.
///
/// Its contents are dropped out of line. Inlined into the drop of the caller's future, they would
/// make it save registers even after a first-try success.
#[derive(Debug)]
pub struct Wait<T>(ManuallyDrop<Option<(Call, Pause<T>)>>);

#[derive(Debug)]
pub(super) enum Pause<T> {
    Timer(Pin<Box<T>>),
    /// A wait of zero. A timer would round it up, and no pause at all would starve other tasks.
    Yield,
    Done,
}

impl<T> Wait<T> {
    pub(super) fn new(call: Call, pause: Pause<T>) -> Self {
        Self(ManuallyDrop::new(Some((call, pause))))
    }
}

impl<T: Future> Future for Wait<T> {
    type Output = Call;

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Call> {
        match &mut *self.0 {
            Some((_, Pause::Timer(timer))) => drop(ready!(timer.as_mut().poll(cx))),
            Some((_, pause @ Pause::Yield)) => {
                *pause = Pause::Done;
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            _ => {}
        }
        let mut call = self.0.take().map_or(Call::idle(), |(call, _)| call);
        call.resume();
        Poll::Ready(call)
    }
}

impl<T> Drop for Wait<T> {
    #[inline(never)]
    fn drop(&mut self) {
        *self.0 = None;
    }
}

/// An attempt, racing its timeout if it has one.
#[derive(Debug)]
pub struct Limited<'a, A, T> {
    pub(crate) attempt: Pin<&'a mut A>,
    /// The timer, and the flag to set if it wins.
    pub(crate) timer: Option<(Pin<Box<T>>, &'a mut bool)>,
}

impl<A: Future, T: Future> Future for Limited<'_, A, T> {
    type Output = Option<A::Output>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The timer is asked first: a busy attempt can use up tokio's cooperative budget, after
        // which every timer says "pending". An attempt that is ready still wins a tie.
        let expired = self.timer.as_mut().is_some_and(|(it, _)| it.as_mut().poll(cx).is_ready());
        match (self.attempt.as_mut().poll(cx), &mut self.timer) {
            (Poll::Ready(outcome), _) => Poll::Ready(Some(outcome)),
            (Poll::Pending, Some((_, timed_out))) if expired => {
                **timed_out = true;
                Poll::Ready(None)
            }
            (Poll::Pending, _) => Poll::Pending,
        }
    }
}
