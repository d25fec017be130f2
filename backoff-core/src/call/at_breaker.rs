//! A real call at its breaker: it reads the clock, sleeps in line and reports.

use std::future::{pending, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{fmt, io};

use super::wait::block_unless;
use super::{Admission, Asking, Attempt, Call, Origin, Progress, Stopwatch, Waited, nested};
use crate::error_text::ErrorText;
use crate::event::GiveUpEvent;
use crate::guards::Guarded;
use crate::machine::Randomness;
use crate::policy::Policy;
use crate::reason::Reason;
use crate::timer::{self, Sleep};

/// A breaker has refused a call, which could wait no longer for its destination.
///
/// Under the attribute, an error type with `From<BreakerOpen>` needs no `on_open`. `io::Error`, `anyhow::Error` and boxed errors have it.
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

/// What a call has been told by a breaker that did not let it go.
#[derive(Debug, Default)]
pub(super) struct AtBreaker {
    wait: Option<LineWait>,
    refusal: Option<BreakerOpen>,
    /// `cancel` has ended a wait, when the call had no error to return.
    pub(super) is_cancelled: bool,
}

/// One wait in line. It is on our own timer, since a user's blocking `sleep` could not be ended early.
#[derive(Debug)]
struct LineWait {
    bell: Arc<Bell>,
    /// `None` if a test scope skips it.
    length: Option<Duration>,
    /// From the first poll on.
    timer: Option<AssertUnwindSafe<Pin<Box<Sleep>>>>,
}

/// The waker that the line holds. It passes the news on to whichever thread or task is waiting.
#[derive(Debug, Default)]
struct Bell(Mutex<Listener>);

#[derive(Debug, Default)]
enum Listener {
    #[default]
    Nobody,
    Waiting(Waker),
    Rung,
}

impl Bell {
    fn replace(&self, listener: Listener) -> Listener {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), listener)
    }

    /// It says so once.
    fn has_rung(&self, cx: &Context<'_>) -> bool {
        matches!(self.replace(Listener::Waiting(cx.waker().clone())), Listener::Rung)
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if let Listener::Waiting(waker) = self.replace(Listener::Rung) {
            waker.wake();
        }
    }
}

impl AtBreaker {
    /// Asks the breaker, and keeps an answer that is not "go". It says whether the attempt may begin.
    pub(super) fn ask(
        &mut self,
        origin: &Origin<'_>,
        (policy, guarded): (&Policy, Option<Guarded<'_>>),
        (attempt, stopwatch, randomness): (&mut Attempt, &mut Stopwatch, &mut Randomness),
    ) -> bool {
        (self.wait, self.refusal) = (None, None);
        if self.is_cancelled && origin.can_be_refused {
            self.refusal = Some(BreakerOpen::default());
            return false;
        }
        if guarded.is_some_and(nested::is_inside_probe) {
            attempt.end_claim();
            return true;
        }
        let bell = Arc::<Bell>::default();
        let asking = Asking {
            now: stopwatch.now(),
            time_left: match self.is_cancelled {
                true => Duration::ZERO,
                false => origin.callers_time().unwrap_or(Duration::MAX),
            },
            can_be_refused: origin.can_be_refused,
            waker: &Waker::from(Arc::clone(&bell)),
        };
        match attempt.ask(policy, guarded, asking, randomness) {
            Admission::Go => return true,
            Admission::Wait(length) => {
                self.wait =
                    Some(LineWait { bell, length: stopwatch.begin_wait(length), timer: None });
            }
            Admission::Refused(open) => self.refusal = Some(open),
        }
        false
    }
}

impl Call {
    /// Whether the last admission left a wait in line to be made.
    #[inline]
    pub(crate) fn has_line_wait(&self) -> bool {
        self.begun().is_some_and(Progress::has_line_wait)
    }

    /// Makes that wait. A panic cannot leave the call in a state that its owner could see.
    #[cold]
    pub fn wait_in_line(&mut self) -> impl Future<Output = Waited> {
        AssertUnwindSafe(poll_fn(|cx| self.poll_line(cx, |_| false)))
    }

    /// The same, but only until `signal` is ready.
    #[cold]
    pub async fn wait_in_line_unless(&mut self, signal: impl Future) -> Waited {
        let mut signal = pin!(signal);
        poll_fn(|cx| self.poll_line(cx, |cx| signal.as_mut().poll(cx).is_ready())).await
    }

    pub(crate) fn poll_line(
        &mut self,
        cx: &mut Context<'_>,
        is_cancelled: impl FnOnce(&mut Context<'_>) -> bool,
    ) -> Poll<Waited> {
        let Some(at) = self.at_breaker() else { return Poll::Ready(Waited::InFull) };
        let waited = match &mut at.wait {
            _ if is_cancelled(cx) => Waited::Cancelled,
            Some(LineWait { bell, length: Some(length), timer }) if !bell.has_rung(cx) => {
                let timer =
                    timer.get_or_insert_with(|| AssertUnwindSafe(Box::pin(timer::sleep(*length))));
                std::task::ready!(timer.as_mut().poll(cx));
                Waited::InFull
            }
            // A wait that is skipped still lets other tasks run, since one of them may be the probe.
            Some(LineWait { bell, length: length @ None, .. }) => {
                *length = Some(Duration::ZERO);
                bell.replace(Listener::Rung);
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            _ => Waited::InFull,
        };
        (at.wait, at.is_cancelled) = (None, waited == Waited::Cancelled);
        Poll::Ready(waited)
    }

    /// Makes the wait in line, blocking the thread.
    #[cold]
    pub fn sleep_in_line(&mut self) -> Waited {
        self.sleep_in_line_unless(pending::<()>())
    }

    /// The same, but only until `signal` is ready.
    #[cold]
    pub fn sleep_in_line_unless(&mut self, signal: impl Future) -> Waited {
        let Some(at) = self.at_breaker() else { return Waited::InFull };
        let Some(LineWait { bell, length, .. }) = at.wait.take() else { return Waited::InFull };
        let mut signal = pin!(signal);
        let _ = block_unless(length.unwrap_or_default(), |cx| {
            at.is_cancelled = signal.as_mut().poll(cx).is_ready();
            at.is_cancelled || bell.has_rung(cx)
        });
        if at.is_cancelled { Waited::Cancelled } else { Waited::InFull }
    }

    /// Ends a wait after which the call has no error to return. If it was cancelled, the next attempt
    /// is the last.
    pub fn end_wait_without_error(&mut self, waited: Waited) {
        if let (Waited::Cancelled, Some(progress)) = (waited, self.begun_mut()) {
            progress.at_breaker.get_or_insert_default().is_cancelled = true;
        }
    }

    /// Leaves the line until the next admission, for a wait that has been dropped.
    pub(crate) fn step_aside(&mut self) {
        self.begun().into_iter().for_each(|progress| progress.attempt.step_aside());
    }

    /// Why the last admission did not let the attempt go, if it will not.
    #[inline]
    pub fn refusal(&self) -> Option<BreakerOpen> {
        self.begun()?.at_breaker.as_ref()?.refusal
    }

    /// Reports that the call ends with the error that was made of its [`refusal`](Self::refusal).
    #[cold]
    pub fn refuse<'a>(&mut self, origin: &Origin<'a>, error: ErrorText<'_>) -> GiveUpEvent<'a> {
        let at = self.progress(origin.kind).at_breaker.take();
        let is_cancelled = at.is_some_and(|at| at.is_cancelled);
        self.give_up(
            origin,
            if is_cancelled { Reason::Cancelled } else { Reason::BreakerOpen },
            error,
        )
    }

    fn at_breaker(&mut self) -> Option<&mut AtBreaker> {
        self.begun_mut()?.at_breaker.as_deref_mut()
    }
}

impl Progress {
    #[inline]
    pub(super) fn has_line_wait(&self) -> bool {
        self.at_breaker.as_ref().is_some_and(|at| at.wait.is_some())
    }
}
