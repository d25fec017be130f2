//! The loop of an async closure. It is a future written by hand, since `IntoFuture` must name it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::steps::End;
use super::{Async, Hooks, Keep, Retry, Timer, Until};
use crate::call::wait::Wait;
use crate::call::{Alarm, Attempt, Call, PolicyOrName};

pin_project! {
    /// The future of an async [`Retry`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct RetryFuture<R, A, W> {
        // The work of the attempt that is running, if one is.
        #[pin]
        work: Option<A>,
        stage: Stage<W>,
        call: Call,
        // `None` once the call has ended, so that what the closures hold is let go.
        retry: Option<R>,
    }
}

enum Stage<W> {
    Unpolled,
    Admitting,
    Running(Attempt, Alarm<W>),
    Waiting(Wait<W>),
}

impl<P, F, A, T, E, H, S, U, K> Retry<P, Async<F>, H, S, U, K>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture>,
    U: Until<T>,
    K: Keep<T, E>,
{
    /// The future of the call, for a function that takes a `Future`. To await it, leave this out.
    ///
    /// # Errors
    ///
    /// The last attempt's error, unchanged.
    #[inline]
    pub fn run(self) -> impl Future<Output = Result<T, E>> {
        self.into_future()
    }

    fn poll_admit(
        &mut self,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Attempt, End<T, E>>> {
        let key = self.hooks.key().copied();
        let origin = Self::origin_of(&self.policy, key.as_ref(), self.kept.has_outcome());
        let admitted = ready!(call.poll_admit(cx, &origin, |cx| self.hooks.is_cancelled(cx)));
        Poll::Ready(self.end_admission(call, admitted))
    }
}

impl<P, F, A, T, E, H, S, U, K> IntoFuture for Retry<P, Async<F>, H, S, U, K>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture>,
    U: Until<T>,
    K: Keep<T, E>,
{
    type Output = Result<T, E>;
    type IntoFuture = RetryFuture<Self, A, <S::Sleep as IntoFuture>::IntoFuture>;

    #[inline]
    fn into_future(self) -> Self::IntoFuture {
        RetryFuture { work: None, stage: Stage::Unpolled, call: Call::new(), retry: Some(self) }
    }
}

impl<P, F, A, T, E, H, S, U, K, W> RetryFuture<Retry<P, Async<F>, H, S, U, K>, A, W>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture<IntoFuture = W>>,
    U: Until<T>,
    K: Keep<T, E>,
    W: Future,
{
    /// Polls the call, and gives what `finish` makes of its end and its policy.
    #[inline]
    pub(super) fn poll_and<R>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        finish: impl FnOnce(End<T, E>, &P) -> R,
    ) -> Poll<R> {
        let mut this = self.project();
        let (retry, call) = (this.retry.as_mut().expect(POLLED_AFTER_END), this.call);
        let end = loop {
            *this.stage = match this.stage {
                Stage::Unpolled => retry
                    .origin()
                    .shortcut()
                    .map_or(Stage::Admitting, |first| Stage::Running(first, None)),
                Stage::Admitting => match ready!(retry.poll_admit(call, cx)) {
                    Ok(attempt) => {
                        let alarm = attempt.alarm(|timeout| retry.sleep.sleep(timeout));
                        Stage::Running(attempt, alarm)
                    }
                    Err(end) => break end,
                },
                Stage::Running(attempt, alarm) => {
                    if this.work.is_none() {
                        let _inside = attempt.enter();
                        this.work.set(Some((retry.operation.0)()));
                    }
                    let work = this.work.as_mut().as_pin_mut().expect("it has just been set");
                    let ends = |attempt: &mut Attempt| retry.ends_overdue(call, attempt);
                    let finished = ready!(attempt.poll_race(cx, work, alarm, ends));
                    this.work.set(None);
                    let attempt = std::mem::replace(attempt, Attempt::FREE);
                    // With no outcome the attempt was abandoned, which has recorded its failure.
                    let outcome = finished.or_else(|| retry.hooks.timeout_error().map(Err));
                    if let Some(end) =
                        outcome.and_then(|outcome| retry.finish(call, attempt, outcome))
                    {
                        break end;
                    }
                    Stage::Waiting(call.wait(|wait| retry.sleep.sleep(wait)))
                }
                Stage::Waiting(wait) => {
                    ready!(call.poll_wait(cx, wait, |cx| retry.hooks.is_cancelled(cx)));
                    retry.hooks.end_wait();
                    Stage::Admitting
                }
            };
        };
        Poll::Ready(finish(end, &this.retry.take().expect(POLLED_AFTER_END).policy))
    }
}

pub(super) const POLLED_AFTER_END: &str = "a retry's future was polled after it had ended";

impl<P, F, A, T, E, H, S, U, K, W> Future for RetryFuture<Retry<P, Async<F>, H, S, U, K>, A, W>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture<IntoFuture = W>>,
    U: Until<T>,
    K: Keep<T, E>,
    W: Future,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_and(cx, |end, _| end.map_err(|(error, _)| error))
    }
}

impl<R: fmt::Debug, A, W> fmt::Debug for RetryFuture<R, A, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryFuture").field("retry", &self.retry).finish_non_exhaustive()
    }
}
