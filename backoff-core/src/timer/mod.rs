//! The timer of async calls, which works on any executor.

mod thread;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use thread::Alarm;

/// Waits on tokio's timer inside a tokio runtime, so that a paused clock applies, and on a thread of
/// our own anywhere else.
pub fn sleep(wait: Duration) -> Sleep {
    Sleep {
        #[cfg(feature = "tokio")]
        timer: match tokio_sleep(wait) {
            Some(sleep) => Timer::Tokio { sleep },
            None => Timer::Thread { alarm: Alarm::after(wait) },
        },
        #[cfg(not(feature = "tokio"))]
        timer: Alarm::after(wait),
    }
}

/// Waits on the real clock, even inside a tokio runtime that has no timer or a paused one.
#[cfg(feature = "tokio")]
pub async fn sleep_in_real_time(wait: Duration) {
    Alarm::after(wait).await;
}

pin_project_lite::pin_project! {
    /// The future of [`sleep`].
    #[derive(Debug)]
    pub struct Sleep {
        #[pin]
        timer: Timer,
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.project().timer.poll(cx)
    }
}

#[cfg(not(feature = "tokio"))]
type Timer = Alarm;

#[cfg(feature = "tokio")]
pin_project_lite::pin_project! {
    #[project = PinnedTimer]
    #[derive(Debug)]
    enum Timer {
        Tokio { #[pin] sleep: tokio::time::Sleep },
        Thread { #[pin] alarm: Alarm },
    }
}

#[cfg(feature = "tokio")]
impl Future for Timer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.project() {
            PinnedTimer::Tokio { sleep } => sleep.poll(cx),
            PinnedTimer::Thread { alarm } => alarm.poll(cx),
        }
    }
}

#[cfg(feature = "tokio")]
fn tokio_sleep(wait: Duration) -> Option<tokio::time::Sleep> {
    use std::cell::Cell;

    use tokio::runtime::{Handle, Id};

    thread_local! {
        /// The last runtime in which this thread has found no timer.
        static WITHOUT_TIMER: Cell<Option<Id>> = const { Cell::new(None) };
    }

    let runtime = Some(Handle::try_current().ok()?.id());
    if WITHOUT_TIMER.get() == runtime {
        return None;
    }
    // A runtime that was built without `enable_time` says so only by a panic, whose message is printed.
    let sleep = std::panic::catch_unwind(|| tokio::time::sleep(wait));
    sleep.inspect_err(|_| WITHOUT_TIMER.set(runtime)).ok()
}
