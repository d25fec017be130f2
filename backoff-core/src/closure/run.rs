//! The two loops of the closure API.

use std::any::type_name;
use std::pin::pin;

use super::{Async, Blocking, Hooks, Retry, Timer};
use crate::PolicyOrName;
use crate::driver::{Call, Clock, ErrorText, Origin, Step, Stepped, Verdict, drive};

impl<P, F, T, E, H, S> Retry<P, Blocking<F>, H, S>
where
    P: PolicyOrName,
    F: FnMut() -> Result<T, E>,
    H: Hooks<E>,
    S: Timer<Blocking<F>, Sleep = ()>,
{
    /// Calls the operation until it succeeds or the policy stops.
    ///
    /// # Errors
    ///
    /// The last attempt's error, unchanged.
    #[inline]
    pub fn run(mut self) -> Result<T, E> {
        let idle = origin::<F>(&self.policy, Clock::Blocking, false).is_idle();
        drive(
            idle,
            #[inline(always)]
            move |step| {
                let origin = || origin::<F>(&self.policy, Clock::Blocking, false);
                match step {
                    Step::Attempt => Stepped::Attempted((self.operation.0)()),
                    Step::Start => Stepped::Started(Call::start(origin())),
                    Step::Recover(call, error) => {
                        if !should_retry(call, origin(), &mut self.hooks, error) {
                            return Stepped::GaveUp;
                        }
                        call.sleep(|wait| self.sleep.sleep(wait));
                        Stepped::Waited
                    }
                }
            },
        )
    }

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
}

impl<P, F, A, T, E, H, S> Retry<P, Async<F>, H, S>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture>,
{
    /// Runs the operation until it succeeds or the policy stops.
    ///
    /// # Errors
    ///
    /// The last attempt's error, unchanged.
    #[inline]
    #[allow(clippy::manual_async_fn)] // An `async fn` would hold a second copy of `self`.
    pub fn run(mut self) -> impl Future<Output = Result<T, E>> {
        async move {
            let mut call = Call::start(origin::<F>(&self.policy, Clock::Async, H::CAN_TIME_OUT));
            loop {
                // The error must be gone before the wait, or it would have to be `Send`.
                {
                    let outcome = if H::CAN_TIME_OUT {
                        let timer = call.timer(|timeout| self.sleep.sleep(timeout));
                        let attempt = pin!((self.operation.0)());
                        call.limit(attempt, timer).await
                    } else {
                        Some((self.operation.0)().await)
                    };
                    let error = match outcome {
                        Some(Ok(value)) => return Ok(value),
                        Some(Err(error)) => Some(error),
                        None => self.hooks.timeout_error(),
                    };
                    let origin = origin::<F>(&self.policy, Clock::Async, H::CAN_TIME_OUT);
                    if let Some(error) = error
                        && !should_retry(&mut call, origin, &mut self.hooks, &error)
                    {
                        return Err(error);
                    }
                }
                call = call.wait(|wait| self.sleep.sleep(wait)).await;
            }
        }
    }

    /// Lets the future that `f` makes give the result when the call would return an error. This
    /// is the last option.
    pub fn fallback<G, B>(self, f: G) -> Fallback<Self, G>
    where
        G: FnOnce(E) -> B,
        B: Future<Output = Result<T, E>>,
    {
        Fallback { retry: self, fallback: f }
    }
}

/// A [`Retry`] that has a fallback, and is ready to run.
#[derive(Debug)]
#[must_use = "call `run` to start the operation"]
pub struct Fallback<R, G> {
    retry: R,
    fallback: G,
}

impl<P, F, T, E, H, S, G> Fallback<Retry<P, Blocking<F>, H, S>, G>
where
    P: PolicyOrName,
    F: FnMut() -> Result<T, E>,
    H: Hooks<E>,
    S: Timer<Blocking<F>, Sleep = ()>,
    G: FnOnce(E) -> Result<T, E>,
{
    /// Calls the operation until it succeeds or the policy stops, and then the fallback.
    ///
    /// # Errors
    ///
    /// The fallback's.
    pub fn run(self) -> Result<T, E> {
        self.retry.run().or_else(self.fallback)
    }
}

impl<P, F, A, T, E, H, S, G, B> Fallback<Retry<P, Async<F>, H, S>, G>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
    H: Hooks<E>,
    S: Timer<Async<F>, Sleep: IntoFuture>,
    G: FnOnce(E) -> B,
    B: Future<Output = Result<T, E>>,
{
    /// Runs the operation until it succeeds or the policy stops, and then the fallback.
    ///
    /// # Errors
    ///
    /// The fallback's.
    pub async fn run(self) -> Result<T, E> {
        let fallback = match self.retry.run().await {
            Ok(value) => return Ok(value),
            Err(error) => (self.fallback)(error),
        };
        fallback.await
    }
}

/// A closure's type is named after the function that it is written in.
#[inline]
fn origin<F>(policy: &impl PolicyOrName, clock: Clock, can_time_out: bool) -> Origin<'_> {
    let choice = Some(policy.choice());
    Origin { function: type_name::<F>(), choice, site: None, clock, can_time_out }
}

#[cold]
fn should_retry<E>(
    call: &mut Call,
    origin: Origin<'_>,
    hooks: &mut impl Hooks<E>,
    error: &E,
) -> bool {
    if let Some(seed) = hooks.take_seed() {
        call.seed(origin.clock, seed);
    }
    let retryable = hooks.when(error);
    let hint = if retryable { hooks.retry_after(error) } else { None };
    let verdict = call.fail(origin, retryable, hint, hooks.text(error).unwrap_or(ErrorText::None));
    hooks.tell(error, &verdict);
    matches!(verdict, Verdict::Retry(_))
}
