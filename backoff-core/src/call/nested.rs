//! `inner_retries = false`: while a call is on a retry, the calls inside it make one attempt each.
//!
//! The thread is marked only while that attempt's own code runs, which for a future is during a poll.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Call, Progress};
use crate::clock::Clock;

#[derive(Clone, Copy, Debug)]
struct Mark {
    /// When it is lifted, on the async clock.
    until: Duration,
    /// A blocking attempt may run a whole runtime, whose other tasks are not inside it.
    #[cfg(feature = "tokio")]
    task: Option<tokio::task::Id>,
}

thread_local! {
    static MARK: Cell<Option<Mark>> = const { Cell::new(None) };
}

/// Puts the outer mark back, even after a panic.
#[derive(Debug)]
pub struct Marked(Option<Mark>);

impl Drop for Marked {
    fn drop(&mut self) {
        MARK.set(self.0);
    }
}

/// Forbids retries on this thread until that time, or an outer mark's if that is later.
pub(super) fn forbid_until(until: Duration) -> Marked {
    let mark = Mark {
        until: own_mark().map_or(until, |outer| outer.until.max(until)),
        #[cfg(feature = "tokio")]
        task: tokio::task::try_id(),
    };
    Marked(MARK.replace(Some(mark)))
}

/// Lifts any mark.
#[cfg(feature = "tokio")]
pub(super) fn allow() -> Marked {
    Marked(MARK.take())
}

/// `false` is certain, and costs one load.
#[inline]
pub(super) fn may_be_forbidden() -> bool {
    MARK.get().is_some()
}

/// When retries are allowed again, if they are forbidden now.
pub(super) fn forbidden_until() -> Option<Duration> {
    own_mark().map(|mark| mark.until).filter(|&until| Clock::Async.now() < until)
}

fn own_mark() -> Option<Mark> {
    let mark = MARK.get()?;
    #[cfg(feature = "tokio")]
    if mark.task != tokio::task::try_id() {
        return None;
    }
    Some(mark)
}

impl Progress {
    #[cold]
    #[inline(never)]
    fn mark(&self) -> Marked {
        let limit = self.forbids_inner_for.unwrap_or_default();
        let left = limit.saturating_sub(self.stopwatch.attempt_time());
        forbid_until(Clock::Async.now().saturating_add(left))
    }
}

impl Call {
    /// Marks the thread, if the attempt is a retry whose policy says so.
    #[inline(always)]
    pub fn enter(&self) -> Option<Marked> {
        Some(self.forbidding()?.mark())
    }

    /// Whether [`enter`](Self::enter) would mark it.
    #[inline(always)]
    pub fn forbids_inner_retries(&self) -> bool {
        self.forbidding().is_some()
    }

    /// Runs an async attempt, and enters it for each poll. It is boxed, to keep the caller's future small.
    #[cold]
    pub fn run<A: Future>(&self, attempt: A) -> Running<'_, A> {
        Running { call: self, attempt: Box::pin(attempt) }
    }

    #[inline(always)]
    fn forbidding(&self) -> Option<&Progress> {
        self.begun().filter(|progress| progress.forbids_inner_for.is_some())
    }
}

/// The future of [`Call::run`].
#[derive(Debug)]
pub struct Running<'a, A> {
    call: &'a Call,
    attempt: Pin<Box<A>>,
}

impl<A: Future> Future for Running<'_, A> {
    type Output = A::Output;

    #[cold]
    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<A::Output> {
        let _marked = self.call.enter();
        self.attempt.as_mut().poll(cx)
    }
}
