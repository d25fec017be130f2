//! The last option, which gives a result where a call would return an error.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::future::POLLED_AFTER_END;
use super::{Async, Blocking, Hooks, Keep, Retry, RetryFuture, Timer, Until};
use crate::call::PolicyOrName;
use crate::event::GiveUpEvent;

/// A [`Retry`] that has a fallback, and is ready to run.
#[derive(Debug)]
#[must_use = "call `run`, or await an async one, to start the operation"]
pub struct Fallback<R, G> {
    retry: R,
    fallback: G,
}

/// The closure of `fallback_with`, which is told why the call gave up.
#[derive(Debug)]
pub struct WithEvent<G>(G);

/// The closure of `fallback` or of `fallback_with`.
pub trait FallbackFn<E> {
    type Output;
    fn call(self, error: E, event: &GiveUpEvent<'_>) -> Self::Output;
}

impl<E, G: FnOnce(E) -> R, R> FallbackFn<E> for G {
    type Output = R;

    fn call(self, error: E, _: &GiveUpEvent<'_>) -> R {
        self(error)
    }
}

impl<E, G: FnOnce(E, &GiveUpEvent<'_>) -> R, R> FallbackFn<E> for WithEvent<G> {
    type Output = R;

    fn call(self, error: E, event: &GiveUpEvent<'_>) -> R {
        (self.0)(error, event)
    }
}

impl<P, F: FnMut() -> Result<T, E>, T, E, H, S, U, K> Retry<P, Blocking<F>, H, S, U, K> {
    /// Lets `f` give the result when the call would return an error. This is the last option.
    ///
    /// ```
    /// let policy: backoff_core::Policy = "max = 0".parse()?;
    /// let price = backoff_core::retry(policy, || Err("down")).fallback(|_| Ok(100)).run();
    /// assert_eq!(price, Ok(100));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn fallback<G: FnOnce(E) -> Result<T, E>>(self, f: G) -> Fallback<Self, G> {
        Fallback { retry: self, fallback: f }
    }

    /// Like `fallback`, and `f` is told why the call gave up.
    ///
    /// ```
    /// use backoff_core::{Policy, Reason, retry};
    ///
    /// let price = retry("max = 0".parse::<Policy>()?, || Err("down"))
    ///     .fallback_with(|error, event| match event.reason() {
    ///         Reason::NotRetryable => Err(error),
    ///         _ => Ok(100),
    ///     })
    ///     .run();
    /// assert_eq!(price, Ok(100));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn fallback_with<G>(self, f: G) -> Fallback<Self, WithEvent<G>>
    where
        G: FnOnce(E, &GiveUpEvent<'_>) -> Result<T, E>,
    {
        Fallback { retry: self, fallback: WithEvent(f) }
    }
}

impl<P, F, A, T, E, H, S, U, K> Retry<P, Async<F>, H, S, U, K>
where
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
{
    /// Lets the future that `f` makes give the result when the call would return an error. This
    /// is the last option.
    pub fn fallback<G, B>(self, f: G) -> Fallback<Self, G>
    where
        G: FnOnce(E) -> B,
        B: Future<Output = Result<T, E>>,
    {
        Fallback { retry: self, fallback: f }
    }

    /// Like `fallback`, and `f` is told why the call gave up. The future cannot borrow the event, so
    /// read that first.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use backoff_core::{Policy, retry_async};
    ///
    /// let page = retry_async(Policy::default(), || async { Err("down") })
    ///     .fallback_with(|_error, event| {
    ///         let attempts = event.attempt();
    ///         async move { Ok(format!("no luck in {attempts} attempts")) }
    ///     })
    ///     .await;
    /// assert_eq!(page.as_deref(), Ok("no luck in 4 attempts"));
    /// # }
    /// ```
    pub fn fallback_with<G, B>(self, f: G) -> Fallback<Self, WithEvent<G>>
    where
        G: FnOnce(E, &GiveUpEvent<'_>) -> B,
        B: Future<Output = Result<T, E>>,
    {
        Fallback { retry: self, fallback: WithEvent(f) }
    }
}

impl<P, F, T, E, H, S, U, K, G> Fallback<Retry<P, Blocking<F>, H, S, U, K>, G>
where
    P: PolicyOrName,
    F: FnMut() -> Result<T, E>,
    H: Hooks<E>,
    S: Timer<Blocking<F>, Sleep = ()>,
    U: Until<T>,
    K: Keep<T, E>,
    G: FallbackFn<E, Output = Result<T, E>>,
{
    /// Calls the operation until it succeeds or the policy stops, and then the fallback.
    ///
    /// # Errors
    ///
    /// The fallback's.
    pub fn run(self) -> Result<T, E> {
        let Retry { policy, operation, hooks, sleep, until, kept } = self.retry;
        let retry = Retry { policy: &policy, operation, hooks, sleep, until, kept };
        retry.run_to_end().or_else(|(error, event)| {
            self.fallback.call(error, &GiveUpEvent { policy: policy.choice().name(), ..event })
        })
    }
}

impl<P, F, A, T, E, H, S, U, K, G, B> Fallback<Retry<P, Async<F>, H, S, U, K>, G>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture>,
    U: Until<T>,
    K: Keep<T, E>,
    G: FallbackFn<E, Output = B>,
    B: Future<Output = Result<T, E>>,
{
    /// The future of the call and its fallback, for a function that takes a `Future`. To await it,
    /// leave this out.
    ///
    /// # Errors
    ///
    /// The fallback's.
    pub fn run(self) -> impl Future<Output = Result<T, E>> {
        self.into_future()
    }
}

impl<R, G, B, T, E> IntoFuture for Fallback<R, G>
where
    R: IntoFuture<Output = Result<T, E>>,
    G: FallbackFn<E, Output = B>,
    FallbackFuture<R::IntoFuture, G, B>: Future<Output = Result<T, E>>,
{
    type Output = Result<T, E>;
    type IntoFuture = FallbackFuture<R::IntoFuture, G, B>;

    fn into_future(self) -> Self::IntoFuture {
        let (call, fallback) = (self.retry.into_future(), Some(self.fallback));
        FallbackFuture { stage: Stage::Retrying { call, fallback } }
    }
}

pin_project! {
    /// The future of an async [`Fallback`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct FallbackFuture<C, G, B> {
        #[pin]
        stage: Stage<C, G, B>,
    }
}

pin_project! {
    #[project = StageRef]
    enum Stage<C, G, B> {
        Retrying { #[pin] call: C, fallback: Option<G> },
        FallingBack { #[pin] future: B },
        Ended,
    }
}

impl<P, F, A, T, E, H, S, U, K, W, G, B> Future
    for FallbackFuture<RetryFuture<Retry<P, Async<F>, H, S, U, K>, A, W>, G, B>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture<IntoFuture = W>>,
    U: Until<T>,
    K: Keep<T, E>,
    W: Future,
    G: FallbackFn<E, Output = B>,
    B: Future<Output = Result<T, E>>,
{
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut stage = self.project().stage;
        let result = loop {
            match stage.as_mut().project() {
                StageRef::Retrying { call, fallback } => {
                    // The name is copied, since the call lets go of all it holds before the fallback runs.
                    let end = ready!(call.poll_and(cx, |end, policy| {
                        end.map_err(|gave_up| (gave_up, policy.choice().name().map(String::from)))
                    }));
                    let ((error, event), name) = match end {
                        Ok(value) => break Ok(value),
                        Err(gave_up) => gave_up,
                    };
                    let fallback = fallback.take().expect("a call ends once");
                    let future =
                        fallback.call(error, &GiveUpEvent { policy: name.as_deref(), ..event });
                    stage.set(Stage::FallingBack { future });
                }
                StageRef::FallingBack { future } => break ready!(future.poll(cx)),
                StageRef::Ended => panic!("{POLLED_AFTER_END}"),
            }
        };
        stage.set(Stage::Ended);
        Poll::Ready(result)
    }
}

impl<C, G, B> fmt::Debug for FallbackFuture<C, G, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FallbackFuture").finish_non_exhaustive()
    }
}
