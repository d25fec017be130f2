//! The wait between two attempts, in a thread or a task, and what ends it early.

use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::Call;

/// How a wait that could be cancelled ended. A signal that has come always wins, even over a wait
/// of zero or one that a test scope skips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[allow(missing_docs)]
pub enum Waited {
    InFull,
    Cancelled,
}

impl Call {
    /// Makes the wait that has been decided on, blocking the thread.
    #[cold]
    pub fn sleep(&self, sleep: impl FnOnce(Duration)) {
        if let Some(wait) = self.decided_wait() {
            sleep(wait);
        }
    }

    /// Blocks the thread for the wait that has been decided on, or until `signal` is ready.
    #[cold]
    pub fn sleep_unless(&self, signal: impl Future) -> Waited {
        let mut signal = pin!(signal);
        block_unless(self.decided_wait().unwrap_or_default(), |cx| {
            signal.as_mut().poll(cx).is_ready()
        })
    }

    /// The wait that has been decided on, as a future.
    #[cold]
    #[inline(never)]
    pub fn wait<T: IntoFuture>(&self, sleep: impl FnOnce(Duration) -> T) -> Wait<T::IntoFuture> {
        match self.decided_wait().filter(|wait| !wait.is_zero()) {
            Some(wait) => Box::pin(sleep(wait).into_future()).into(),
            None => Wait(ManuallyDrop::new(Pause::Yield)),
        }
    }

    fn decided_wait(&self) -> Option<Duration> {
        self.begun()?.wait
    }
}

/// Blocks the thread for `wait`, or until `has_come`, which is asked at first and whenever it is woken.
pub(super) fn block_unless(
    wait: Duration,
    mut has_come: impl FnMut(&mut Context<'_>) -> bool,
) -> Waited {
    let (began, (wake, woken)) = (Instant::now(), sync_channel(1));
    let waker = Waker::from(Arc::new(Sleeper(wake)));
    while !has_come(&mut Context::from_waker(&waker)) {
        let left = wait.saturating_sub(began.elapsed());
        if left.is_zero() {
            return Waited::InFull;
        }
        let _ = woken.recv_timeout(left);
    }
    Waited::Cancelled
}

/// Wakes a thread that is in [`block_unless`].
struct Sleeper(SyncSender<()>);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        // If the channel is full, the thread has a wake coming already.
        let _ = self.0.try_send(());
    }
}

/// The future of a wait. Its timer is boxed, to keep the caller's future small.
///
/// The timer is dropped out of line. Inlined into the drop of the caller's future, it would make
/// that save registers even after a first-try success.
#[derive(Debug)]
pub struct Wait<T>(ManuallyDrop<Pause<T>>);

#[derive(Debug)]
enum Pause<T> {
    Timer(Pin<Box<T>>),
    /// A wait of zero. A timer would round it up, and no pause at all would starve other tasks.
    Yield,
    Done,
}

impl<T: Future> Wait<T> {
    /// Waits, but only until `signal` is ready.
    pub async fn unless(mut self, signal: impl Future) -> Waited {
        let mut signal = pin!(signal);
        poll_fn(|cx| self.poll_unless(cx, |cx| signal.as_mut().poll(cx).is_ready())).await
    }

    pub(crate) fn poll_unless(
        &mut self,
        cx: &mut Context<'_>,
        is_cancelled: impl FnOnce(&mut Context<'_>) -> bool,
    ) -> Poll<Waited> {
        if is_cancelled(cx) {
            return Poll::Ready(Waited::Cancelled);
        }
        Pin::new(self).poll(cx).map(|()| Waited::InFull)
    }
}

impl<T> From<Pin<Box<T>>> for Wait<T> {
    fn from(timer: Pin<Box<T>>) -> Self {
        Self(ManuallyDrop::new(Pause::Timer(timer)))
    }
}

impl<T: Future> Future for Wait<T> {
    type Output = ();

    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match &mut *self.0 {
            Pause::Timer(timer) => timer.as_mut().poll(cx).map(drop),
            pause @ Pause::Yield => {
                *pause = Pause::Done;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Pause::Done => Poll::Ready(()),
        }
    }
}

impl<T> Drop for Wait<T> {
    #[inline(never)]
    fn drop(&mut self) {
        *self.0 = Pause::Done;
    }
}
