//! The loop of an async closure. It is a future written by hand, since `IntoFuture` must name it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::steps::End;
use super::{Async, Hooks, Keep, Retry, Timer, Until};
use crate::call::{Call, PolicyOrName, Wait};

pin_project! {
    /// The future of an async [`Retry`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct RetryFuture<R, A, W> {
        // The attempt that is running, if one is.
        #[pin]
        attempt: Option<A>,
        // That attempt's timeout, or else the wait before the next.
        timer: Option<Wait<W>>,
        call: Call,
        // Worked out as the future is made, where the compiler can still see that a name is constant.
        name_hash: u64,
        // `None` once the call has ended, so that what the closures hold is let go.
        retry: Option<R>,
    }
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
        let name_hash = self.origin().name_hash();
        RetryFuture { attempt: None, timer: None, call: Call::new(), name_hash, retry: Some(self) }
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
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        finish: impl FnOnce(End<T, E>, &P) -> R,
    ) -> Poll<R> {
        let this = self.as_mut().project();
        let retry = this.retry.as_ref().expect(POLLED_AFTER_END);
        if !this.call.is_fresh()
            || this.attempt.is_none()
                && !retry.origin().is_free_by_hash(*this.name_hash)
                && this.call.needs_admission(|| retry.origin().pass_by_hash(*this.name_hash))
        {
            return self.poll_retries(cx, None, finish);
        }
        // This attempt has no timeout, and means nothing to the calls inside it.
        let mut this = self.as_mut().project();
        let retry = this.retry.as_mut().expect(POLLED_AFTER_END);
        let outcome = ready!(Self::running(retry, this.attempt.as_mut()).poll(cx));
        this.attempt.set(None);
        match retry.check(this.call, outcome) {
            Ok(value) => Poll::Ready(self.end(Ok(value), finish)),
            Err(failed) => self.poll_retries(cx, Some(failed), finish),
        }
    }

    /// Goes on from an attempt that has `failed`, or else from wherever the call has got to. It is out
    /// of line, so that a first-try success does not pay for its registers.
    #[cold]
    #[inline(never)]
    fn poll_retries<R>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut failed: Option<Result<T, E>>,
        finish: impl FnOnce(End<T, E>, &P) -> R,
    ) -> Poll<R> {
        let end = loop {
            let mut this = self.as_mut().project();
            let retry = this.retry.as_mut().expect(POLLED_AFTER_END);
            if let Some(failed) = failed.take() {
                if let Some(end) = retry.fail(this.call, failed) {
                    break end;
                }
                *this.timer = Some(this.call.wait(|wait| retry.sleep.sleep(wait)));
            }
            if this.attempt.is_none() {
                if let Some(wait) = this.timer {
                    let waited = ready!(wait.poll_unless(cx, |cx| retry.hooks.is_cancelled(cx)));
                    *this.timer = None;
                    if let Some(end) = retry.end_wait(this.call, waited) {
                        break end;
                    }
                }
                if let Some(end) = ready!(Self::poll_admission(retry, this.call, cx)) {
                    break end;
                }
                *this.timer = this.call.alarm(|timeout| retry.sleep.sleep(timeout)).map(Wait::from);
            }
            let attempt = {
                let _marked = this.call.enter();
                Self::running(retry, this.attempt.as_mut())
            };
            let ends = |call: &mut Call| retry.ends_overdue(call);
            let finished = ready!(this.call.poll_limited(cx, attempt, this.timer, ends));
            *this.timer = None;
            this.attempt.set(None);
            match finished.or_else(|| retry.hooks.timeout_error().map(Err)) {
                Some(outcome) => match retry.check(this.call, outcome) {
                    Ok(value) => break Ok(value),
                    Err(outcome) => failed = Some(outcome),
                },
                // The attempt was abandoned, which has recorded its failure.
                None => *this.timer = Some(this.call.wait(|wait| retry.sleep.sleep(wait))),
            }
        };
        Poll::Ready(self.end(end, finish))
    }

    /// Has the next attempt admitted, which may take waits in line, or end the call.
    fn poll_admission(
        retry: &mut Retry<P, Async<F>, H, S, U, K>,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Option<End<T, E>>> {
        while call.has_line_wait() || call.admit(&retry.origin()) {
            let waited = ready!(call.poll_line(cx, |cx| retry.hooks.is_cancelled(cx)));
            if let Some(end) = retry.end_wait(call, waited) {
                return Poll::Ready(Some(end));
            }
        }
        Poll::Ready(retry.end_admission(call))
    }

    /// The attempt that is running. If none is, this begins the one that has been admitted.
    #[inline(always)]
    fn running<'a>(
        retry: &mut Retry<P, Async<F>, H, S, U, K>,
        mut attempt: Pin<&'a mut Option<A>>,
    ) -> Pin<&'a mut A> {
        if attempt.is_none() {
            attempt.set(Some((retry.operation.0)()));
        }
        attempt.as_pin_mut().expect("it has just been set")
    }

    #[inline]
    fn end<R>(self: Pin<&mut Self>, end: End<T, E>, finish: impl FnOnce(End<T, E>, &P) -> R) -> R {
        finish(end, &self.project().retry.take().expect(POLLED_AFTER_END).policy)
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
