//! A call's two waits, in a task or a thread: the one after a failure, and the one in line at its destination.
//!
//! `cancel` gives a *signal*, a future that ends either wait. A signal that has come always wins, even
//! over a wait of zero or one that a test scope skips.

use std::future::poll_fn;
use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::{Duration, Instant};

use super::{Attempt, Call, Course, Origin};
use crate::guards::{Admission, BreakerOpen};
use crate::timer;

/// A call may make no more attempts.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    /// What the call's error is made from, unless it is cancelled and has kept its last one.
    pub open: BreakerOpen,
    /// Whether it is `cancel` that has ended it.
    pub is_cancelled: bool,
}

impl Call {
    /// Makes the wait that [`fail`](Self::fail) has decided on.
    #[cold]
    pub fn wait<T: IntoFuture>(&self, sleep: impl FnOnce(Duration) -> T) -> Wait<T::IntoFuture> {
        match self.decided_wait().filter(|wait| !wait.is_zero()) {
            Some(wait) => Wait::Timer(Box::pin(sleep(wait).into_future())),
            None => Wait::Yield,
        }
    }

    /// The same, but only until `signal` is ready.
    pub async fn wait_unless<T: IntoFuture>(
        &mut self,
        sleep: impl FnOnce(Duration) -> T,
        signal: impl Future,
    ) {
        let (mut wait, mut signal) = (self.wait(sleep), pin!(signal));
        poll_fn(|cx| self.poll_wait(cx, &mut wait, |cx| signal.as_mut().poll(cx).is_ready())).await;
    }

    pub(crate) fn poll_wait<T: Future>(
        &mut self,
        cx: &mut Context<'_>,
        wait: &mut Wait<T>,
        has_signal: impl FnOnce(&mut Context<'_>) -> bool,
    ) -> Poll<()> {
        if self.note_signal(has_signal(cx)) { Poll::Ready(()) } else { Pin::new(wait).poll(cx) }
    }

    /// [`wait`](Self::wait), blocking the thread.
    #[cold]
    pub fn sleep(&self, sleep: impl FnOnce(Duration)) {
        if let Some(wait) = self.decided_wait() {
            sleep(wait);
        }
    }

    /// [`wait_unless`](Self::wait_unless), blocking the thread.
    pub fn sleep_unless(&mut self, signal: impl Future) {
        let (wait, began, mut signal) =
            (self.decided_wait().unwrap_or_default(), Instant::now(), pin!(signal));
        let (waker, park) = parker();
        while !self.note_signal(signal.as_mut().poll(&mut Context::from_waker(&waker)).is_ready())
            && let Some(left) = wait.checked_sub(began.elapsed()).filter(|left| !left.is_zero())
        {
            park(left);
        }
    }

    /// Gives the next attempt once its destination lets it go. `signal` is polled only if there is a wait.
    pub fn admit<'a>(
        &mut self,
        origin: impl Fn() -> Origin<'a>,
        signal: impl Future,
    ) -> impl Future<Output = Result<Attempt, Refusal>> {
        // A panic cannot leave the call in a state that its owner could see.
        AssertUnwindSafe(async move {
            let mut signal = pin!(signal);
            poll_fn(|cx| self.poll_admit(cx, &origin(), |cx| signal.as_mut().poll(cx).is_ready()))
                .await
        })
    }

    /// Polls the admission that [`admit`](Self::admit) makes.
    #[cold]
    pub fn poll_admit(
        &mut self,
        cx: &mut Context<'_>,
        origin: &Origin<'_>,
        mut has_signal: impl FnMut(&mut Context<'_>) -> bool,
    ) -> Poll<Result<Attempt, Refusal>> {
        if let Some(attempt) = self.unasked(origin) {
            return Poll::Ready(Ok(attempt));
        }
        loop {
            let was_waiting =
                self.0.as_mut().is_some_and(|progress| progress.line_timer.take().is_some());
            let wait = match self.take_turn(origin, cx, was_waiting, &mut has_signal) {
                Break(end) => return Poll::Ready(end),
                Continue(wait) => wait,
            };
            let timer = Box::pin(timer::sleep(wait.unwrap_or_default()));
            let timer = self.progress(origin.kind, Course::default).line_timer.insert(timer);
            if wait.is_none() {
                // A wait that a test scope skips still lets other tasks run, since one may be the probe.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            ready!(timer.as_mut().poll(cx));
        }
    }

    /// [`admit`](Self::admit), blocking the thread.
    #[cold]
    pub fn admit_blocking(
        &mut self,
        origin: &Origin<'_>,
        signal: impl Future,
    ) -> Result<Attempt, Refusal> {
        if let Some(attempt) = self.unasked(origin) {
            return Ok(attempt);
        }
        // Most attempts go at once, and so need no waker.
        if let Admission::Go(attempt) = self.ask(origin, Some(Waker::noop())) {
            return Ok(attempt);
        }
        let ((waker, park), mut signal) = (parker(), pin!(signal));
        let mut has_signal = |cx: &mut Context<'_>| signal.as_mut().poll(cx).is_ready();
        let mut was_waiting = false;
        loop {
            match self.take_turn(
                origin,
                &mut Context::from_waker(&waker),
                was_waiting,
                &mut has_signal,
            ) {
                Break(end) => return end,
                Continue(wait) => park(wait.unwrap_or_default()),
            }
            was_waiting = true;
        }
    }

    /// Asks, and ends the admission or gives the time to wait before asking again. That is `None` if a test
    /// scope skips it. The wait is on our own timer, since a user's blocking `sleep` could not be ended early.
    fn take_turn(
        &mut self,
        origin: &Origin<'_>,
        cx: &mut Context<'_>,
        was_waiting: bool,
        has_signal: &mut impl FnMut(&mut Context<'_>) -> bool,
    ) -> ControlFlow<Result<Attempt, Refusal>, Option<Duration>> {
        // A signal that has come must not be polled again.
        let is_cancelled = |call: &Self| call.0.as_ref().is_some_and(|it| it.is_cancelled);
        self.note_signal(was_waiting && !is_cancelled(self) && has_signal(cx));
        let answer = self.ask(origin, Some(cx.waker()));
        if answer.wait().is_some()
            && !was_waiting
            && !is_cancelled(self)
            && self.note_signal(has_signal(cx))
        {
            return self.take_turn(origin, cx, false, has_signal);
        }
        let progress = self.progress(origin.kind, Course::default);
        match answer {
            Admission::Go(attempt) => Break(Ok(attempt)),
            Admission::Refused(open) => {
                Break(Err(Refusal { open, is_cancelled: progress.is_cancelled }))
            }
            Admission::Wait(wait) => Continue(progress.stopwatch.begin_wait(wait)),
            Admission::Behind(wait) => Continue(Some(wait)),
        }
    }

    fn decided_wait(&self) -> Option<Duration> {
        self.0.as_ref()?.wait
    }

    /// Gives `has_come` back.
    fn note_signal(&mut self, has_come: bool) -> bool {
        self.0.iter_mut().for_each(|progress| progress.is_cancelled |= has_come);
        has_come
    }
}

/// The future of a wait. Its timer is boxed, to keep the caller's future small.
#[derive(Debug)]
pub enum Wait<T> {
    Timer(Pin<Box<T>>),
    /// A wait of zero. A timer would round it up, and no pause at all would starve other tasks.
    Yield,
    Done,
}

impl<T: Future> Future for Wait<T> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match &mut *self {
            Self::Timer(timer) => timer.as_mut().poll(cx).map(drop),
            Self::Yield => {
                *self = Self::Done;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Self::Done => Poll::Ready(()),
        }
    }
}

/// A waker, and a function that blocks the thread for a time or until that is woken.
fn parker() -> (Waker, impl Fn(Duration)) {
    struct Unparker(SyncSender<()>);

    impl Wake for Unparker {
        fn wake(self: Arc<Self>) {
            // If the channel is full, the thread has a wake coming already.
            let _ = self.0.try_send(());
        }
    }

    let (wake, woken) = sync_channel(1);
    (Arc::new(Unparker(wake)).into(), move |time| _ = woken.recv_timeout(time))
}
