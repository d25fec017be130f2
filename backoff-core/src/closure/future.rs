//! The loop of an async closure. It is a future written by hand, since `IntoFuture` must name it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::steps::End;
use super::{Async, Hooks, Keep, Retry, Timer, Until};
use crate::call::{Alarm, Call, PolicyOrName, Wait};

pin_project! {
    /// The future of an async [`Retry`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct RetryFuture<R, A, W> {
        #[pin]
        stage: Stage<A, W>,
        call: Call,
        // `None` once the call has ended, so that what the closures hold is let go.
        retry: Option<R>,
    }
}

pin_project! {
    #[project = StageRef]
    enum Stage<A, W> {
        Admit,
        Attempt { #[pin] attempt: A, alarm: Alarm<W> },
        Wait { wait: Wait<W> },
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
    K: Keep<Result<T, E>>,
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
    K: Keep<Result<T, E>>,
{
    type Output = Result<T, E>;
    type IntoFuture = RetryFuture<Self, A, <S::Sleep as IntoFuture>::IntoFuture>;

    #[inline]
    fn into_future(self) -> Self::IntoFuture {
        RetryFuture { stage: Stage::Admit, call: Call::new(), retry: Some(self) }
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
    K: Keep<Result<T, E>>,
    W: Future,
{
    /// Polls the call, and gives what `finish` makes of its end and its policy.
    #[inline]
    pub(super) fn poll_and<R>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        finish: impl FnOnce(End<T, E>, &P) -> R,
    ) -> Poll<R> {
        let this = self.project();
        let (mut stage, call) = (this.stage, this.call);
        let retry = this.retry.as_mut().expect("a retry's future was polled after it had ended");
        let end = loop {
            match stage.as_mut().project() {
                StageRef::Admit => {
                    call.admit_if_needed(&Retry::<P, Async<F>, H, S, U, K>::origin(&retry.policy));
                    let sleep = |timeout| retry.sleep.sleep(timeout);
                    let alarm = if H::CAN_TIME_OUT { call.alarm(sleep) } else { None };
                    stage.set(Stage::Attempt { attempt: (retry.operation.0)(), alarm });
                }
                StageRef::Attempt { attempt, alarm } => {
                    let outcome = match H::CAN_TIME_OUT {
                        true => ready!(call.poll_limited(cx, attempt, alarm)),
                        false => Some(ready!(attempt.poll(cx))),
                    };
                    stage.set(Stage::Admit);
                    let Some(outcome) = outcome.or_else(|| retry.hooks.timeout_error().map(Err))
                    else {
                        unreachable!("only a call with `on_timeout` has an alarm")
                    };
                    let failed = match retry.check(call, outcome) {
                        Ok(value) => break Ok(value),
                        Err(failed) => failed,
                    };
                    if let Some(end) = retry.fail(call, failed) {
                        break end;
                    }
                    stage.set(Stage::Wait { wait: call.wait(|wait| retry.sleep.sleep(wait)) });
                }
                StageRef::Wait { wait } => {
                    let waited = ready!(wait.poll_unless(cx, |cx| retry.hooks.is_cancelled(cx)));
                    stage.set(Stage::Admit);
                    if let Some(end) = retry.end_wait(call, waited) {
                        break end;
                    }
                }
            }
        };
        let finished = finish(end, &retry.policy);
        *this.retry = None;
        Poll::Ready(finished)
    }
}

impl<P, F, A, T, E, H, S, U, K, W> Future for RetryFuture<Retry<P, Async<F>, H, S, U, K>, A, W>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture<IntoFuture = W>>,
    U: Until<T>,
    K: Keep<Result<T, E>>,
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
