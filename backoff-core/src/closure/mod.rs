//! Retrying a closure, where an attribute does not fit.
//!
//! [`retry`] and [`retry_async`] start a [`Retry`], which takes the attribute's options as methods.
//! The other items here name its type; code seldom needs to.

mod hooks;
mod operation;
mod run;

use std::fmt::{self, Display};
use std::time::Duration;

pub use hooks::Hooks;
pub use operation::{Async, Blocking, DefaultSleep, Operation, Timer};
pub use run::Fallback;

use crate::{GiveUpEvent, PolicyOrName, RetryEvent};

/// Retries a blocking closure, under a policy or the name of one.
///
/// ```
/// use backoff_core::{Policy, retry};
/// use std::io::{Error, ErrorKind};
///
/// let policy: Policy = r#"fixed(delay = "1ms"), max = 5"#.parse()?;
/// let mut replies = [Err(ErrorKind::Interrupted), Ok(7)].into_iter();
///
/// let reply = retry(&policy, || replies.next().unwrap().map_err(Error::from))
///     .when(|error| error.kind() == ErrorKind::Interrupted)
///     .run()?;
/// assert_eq!(reply, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn retry<P, F, T, E>(policy: P, operation: F) -> Retry<P, Blocking<F>>
where
    P: PolicyOrName,
    F: FnMut() -> Result<T, E>,
{
    Retry { policy, operation: Blocking(operation), hooks: (), sleep: DefaultSleep(()) }
}

/// Retries the futures that a closure makes, under a policy or the name of one.
///
/// Dropping the future cancels the attempt or the wait. Each attempt's future cannot borrow
/// mutably from the closure; use the attribute for that.
///
/// ```
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), backoff_core::PolicyError> {
/// use backoff_core::{Policy, retry_async};
///
/// async fn never_answers() -> Result<String, &'static str> {
///     std::future::pending().await
/// }
///
/// let policy: Policy = r#"max = 2, timeout = "1s""#.parse()?;
/// let reply = retry_async(&policy, never_answers).on_timeout(|| "too slow").run().await;
/// assert_eq!(reply, Err("too slow"));
/// # Ok(())
/// # }
/// ```
#[inline]
pub fn retry_async<P, F, A, T, E>(policy: P, operation: F) -> Retry<P, Async<F>>
where
    P: PolicyOrName,
    F: FnMut() -> A,
    A: Future<Output = Result<T, E>>,
{
    Retry { policy, operation: Async(operation), hooks: (), sleep: DefaultSleep(()) }
}

/// An operation, its policy and its options. Nothing happens until `run`.
///
/// An option given twice applies twice: both `when`s must hold, and both `on_retry`s are called.
#[must_use = "call `run` to start the operation"]
pub struct Retry<P, O, H = (), S = DefaultSleep> {
    policy: P,
    operation: O,
    hooks: H,
    sleep: S,
}

impl<P, O: Operation, H: Hooks<O::Error>, S> Retry<P, O, H, S> {
    /// Retries only the errors for which `f` holds. By default all are retried.
    pub fn when<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S>
    where
        F: FnMut(&O::Error) -> bool,
    {
        self.with(hooks::When(f))
    }

    /// Lets an error carry a server's hint. The wait is never shorter than the hint, and a hint
    /// past `max_retry_after` or the deadline stops the call at once.
    pub fn retry_after<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S>
    where
        F: FnMut(&O::Error) -> Option<Duration>,
    {
        self.with(hooks::RetryAfter(f))
    }

    /// Calls `f` before each wait.
    pub fn on_retry<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S>
    where
        F: FnMut(&O::Error, &RetryEvent<'_>),
    {
        self.with(hooks::OnRetry(f))
    }

    /// Calls `f` when the last attempt has failed, before any fallback.
    pub fn on_give_up<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S>
    where
        F: FnMut(&O::Error, &GiveUpEvent<'_>),
    {
        self.with(hooks::OnGiveUp(f))
    }

    /// Puts the error's text in `tracing` events.
    ///
    /// The attribute does this unasked. A generic function cannot, without demanding `Display` of
    /// every error type.
    pub fn trace_errors(self) -> Retry<P, O, impl Hooks<O::Error>, S>
    where
        O::Error: Display,
    {
        self.with(hooks::TraceErrors)
    }

    /// Makes the jitter repeatable.
    pub fn seed(self, seed: u64) -> Retry<P, O, impl Hooks<O::Error>, S> {
        self.with(hooks::Seed(Some(seed)))
    }

    fn with<N>(self, hook: N) -> Retry<P, O, (H, N), S> {
        let Self { policy, operation, hooks, sleep } = self;
        Retry { policy, operation, hooks: (hooks, hook), sleep }
    }
}

impl<P, F, H, S> Retry<P, Blocking<F>, H, S> {
    /// Waits with `sleep` instead of `std::thread::sleep`.
    pub fn sleep<N: FnMut(Duration)>(self, sleep: N) -> Retry<P, Blocking<F>, H, N> {
        self.sleeping_with(sleep)
    }
}

impl<P, F, H, S> Retry<P, Async<F>, H, S> {
    /// Waits, and times attempts out, with another runtime's timer instead of tokio's.
    pub fn sleep<N, W>(self, sleep: N) -> Retry<P, Async<F>, H, N>
    where
        N: FnMut(Duration) -> W,
        W: IntoFuture,
    {
        self.sleeping_with(sleep)
    }

    /// Gives the error for an attempt that timed out. The policy's `timeout` applies only with this.
    pub fn on_timeout<N, E>(self, f: N) -> Retry<P, Async<F>, impl Hooks<E>, S>
    where
        Async<F>: Operation<Error = E>,
        H: Hooks<E>,
        N: FnMut() -> E,
    {
        self.with(hooks::OnTimeout(f))
    }
}

impl<P, O, H, S> Retry<P, O, H, S> {
    fn sleeping_with<N>(self, sleep: N) -> Retry<P, O, H, N> {
        Retry { policy: self.policy, operation: self.operation, hooks: self.hooks, sleep }
    }
}

impl<P: PolicyOrName, O, H, S> fmt::Debug for Retry<P, O, H, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.policy.choice()).finish_non_exhaustive()
    }
}
