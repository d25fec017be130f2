//! Retrying a closure, where an attribute does not fit.
//!
//! [`retry`] and [`retry_async`] start a [`Retry`], which takes the attribute's options as methods.
//! The other items here name its type; code seldom needs to.

mod blocking;
mod cancel;
mod fallback;
mod future;
mod hooks;
mod operation;
mod steps;
mod values;

use std::error::Error;
use std::fmt::{self, Display};
use std::time::Duration;

pub use cancel::Signal;
use cancel::{Cancel, NotGiven};
pub use fallback::{Fallback, FallbackFuture, WithEvent};
pub use future::RetryFuture;
pub use hooks::Hooks;
pub use operation::{Async, Blocking, DefaultSleep, Operation, Returns, Timer};
pub use values::{Keep, Kept, Until};

use crate::call::PolicyOrName;
use crate::event::{GiveUpEvent, RetryEvent};
use crate::guards::BreakerOpen;
use crate::key::{AsKey, KeyText};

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
    Retry::new(policy, Blocking(operation))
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
/// let reply = retry_async(&policy, never_answers).on_timeout(|| "too slow").await;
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
    Retry::new(policy, Async(operation))
}

/// An operation, its policy and its options. Nothing happens until a blocking one is `run`, or an
/// async one is awaited.
///
/// An option given twice applies twice: both `when`s must hold, and both `on_retry`s are called.
#[must_use = "call `run`, or await an async one, to start the operation"]
pub struct Retry<P, O, H = (), S = DefaultSleep, U = (), K = ()> {
    policy: P,
    operation: O,
    hooks: H,
    sleep: S,
    until: U,
    kept: K,
}

impl<P, O: Operation, H: Hooks<O::Error>, S, U, K> Retry<P, O, H, S, U, K> {
    /// Retries only the errors for which `f` holds. By default all are retried.
    pub fn when<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(&O::Error) -> bool,
    {
        self.with(hooks::When(f))
    }

    /// Takes an `Ok` value for which `f` does not hold as a failed attempt. If the policy stops,
    /// that value is the result. The options that take an error are not called for it.
    ///
    /// ```
    /// let policy: backoff_core::Policy = r#"fixed(delay = "1ms"), max = 9"#.parse()?;
    /// let mut states = ["queued", "running", "done"].into_iter();
    ///
    /// let poll = || states.next().ok_or("no such job");
    /// assert_eq!(backoff_core::retry(policy, poll).until(|state| *state == "done").run(), Ok("done"));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn until<F>(self, f: F) -> Retry<P, O, H, S, impl Until<O::Value>, K>
    where
        O: Returns,
        U: Until<O::Value>,
        F: FnMut(&O::Value) -> bool,
    {
        let Self { policy, operation, hooks, sleep, until, kept } = self;
        Retry { policy, operation, hooks, sleep, until: (until, f), kept }
    }

    /// Lets an error carry a server's hint. The wait is never shorter than the hint, and a hint
    /// past `max_retry_after` or the deadline stops the call at once.
    pub fn retry_after<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(&O::Error) -> Option<Duration>,
    {
        self.with(hooks::RetryAfter(f))
    }

    /// Names the destination, such as a host or a merchant. Each key of a policy has its own
    /// breaker, throttle and budget.
    ///
    /// ```
    /// use backoff_core::{Policy, retry};
    ///
    /// let policy: Policy = r#"max = 0, breaker(after = 1, probe = "1h", wait = "0s")"#.parse()?;
    /// let call = |host: &str, reply| retry(&policy, || reply).key(host).on_open(|_| "refused").run();
    ///
    /// assert_eq!(call("a.example", Err("down")), Err("down"));
    /// assert_eq!(call("a.example", Ok(1)), Err("refused"));
    /// assert_eq!(call("b.example", Ok(1)), Ok(1));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    #[inline]
    pub fn key(self, key: impl AsKey) -> Retry<P, O, (H, KeyText), S, U, K> {
        self.with(KeyText::new(&key))
    }

    /// Says which errors show that the destination is down. By default they are those of
    /// [`when`](Self::when). To a breaker, any other error is an answer.
    pub fn down_when<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(&O::Error) -> bool,
    {
        self.with(hooks::DownWhen(f))
    }

    /// Says which errors mean "slow down" to a `throttle`. By default they are those of [`when`](Self::when).
    pub fn busy_when<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(&O::Error) -> bool,
    {
        self.with(hooks::BusyWhen(f))
    }

    /// Gives the error of a call that a breaker or a throttle refuses. Without this, a call that can wait
    /// no longer makes one last attempt at a breaker, and goes on waiting at a throttle.
    pub fn on_open<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(BreakerOpen) -> O::Error,
    {
        self.with(hooks::OnOpen(f))
    }

    /// Calls `f` before each wait.
    pub fn on_retry<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(&O::Error, &RetryEvent<'_>),
    {
        self.with(hooks::OnRetry(f))
    }

    /// Calls `f` when the last attempt has failed, before any fallback.
    pub fn on_give_up<F>(self, f: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        F: FnMut(&O::Error, &GiveUpEvent<'_>),
    {
        self.with(hooks::OnGiveUp(f))
    }

    /// Puts the error's text in `tracing` events.
    ///
    /// The attribute does this unasked. A generic function cannot, without demanding `Display` of
    /// every error type.
    pub fn trace_errors(self) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        O::Error: Display,
    {
        self.with(hooks::TraceErrors)
    }

    /// Like [`trace_errors`](Self::trace_errors), with the chain of causes that begins at
    /// `source(&error)`. anyhow's errors give theirs without this.
    ///
    /// ```
    /// use std::error::Error;
    ///
    /// let port = backoff_core::retry("config", || "8080".parse::<u16>()).causes(Error::source).run();
    /// assert_eq!(port, Ok(8080));
    /// ```
    pub fn causes<F>(self, source: F) -> Retry<P, O, impl Hooks<O::Error>, S, U, K>
    where
        O::Error: Display,
        F: Fn(&O::Error) -> Option<&(dyn Error + 'static)>,
    {
        self.with(hooks::Causes(source))
    }

    /// Makes the jitter repeatable.
    pub fn seed(self, seed: u64) -> Retry<P, O, impl Hooks<O::Error>, S, U, K> {
        self.with(hooks::Seed(Some(seed)))
    }
}

impl<P, F, H, S, U, K> Retry<P, Blocking<F>, H, S, U, K> {
    /// Waits with `sleep` instead of `std::thread::sleep`.
    pub fn sleep<N: FnMut(Duration)>(self, sleep: N) -> Retry<P, Blocking<F>, H, N, U, K>
    where
        K: NotGiven,
    {
        self.sleeping_with(sleep)
    }

    /// Ends a wait as soon as a future is ready. The call then gives up with its last error, for
    /// the reason [`Cancelled`](crate::Reason::Cancelled). An attempt is never interrupted.
    ///
    /// `signal` is that future, or a closure that makes one for each wait. It is polled on the
    /// waiting thread, with no runtime. Only with this option is the error kept through a wait. It
    /// cannot go with `sleep`.
    ///
    /// ```
    /// use backoff_core::{Policy, retry};
    ///
    /// let hourly: Policy = r#"fixed(delay = "1h")"#.parse()?;
    /// let shutdown = tokio_util::sync::CancellationToken::new();
    /// shutdown.cancel();
    ///
    /// let result = retry(hourly, || Err::<(), _>("down")).cancel(shutdown.cancelled()).run();
    /// assert_eq!(result, Err("down"));
    /// # Ok::<(), backoff_core::PolicyError>(())
    /// ```
    pub fn cancel<C, Form, T, E>(
        self,
        signal: C,
    ) -> Retry<P, Blocking<F>, impl Hooks<E>, S, U, Kept<T, E>>
    where
        Blocking<F>: Returns<Value = T, Error = E>,
        H: Hooks<E>,
        S: NotGiven,
        C: Signal<Form>,
    {
        self.with(Cancel::new(signal)).keeping()
    }
}

impl<P, F, H, S, U, K> Retry<P, Async<F>, H, S, U, K> {
    /// Waits, and times attempts out, with this timer in place of the default one.
    pub fn sleep<N, W>(self, sleep: N) -> Retry<P, Async<F>, H, N, U, K>
    where
        N: FnMut(Duration) -> W,
        W: IntoFuture,
    {
        self.sleeping_with(sleep)
    }

    /// Ends a wait as soon as a future is ready. The call then gives up with its last error, for
    /// the reason [`Cancelled`](crate::Reason::Cancelled). An attempt is never interrupted.
    ///
    /// `signal` is that future, or a closure that makes one for each wait. Only with this option is
    /// the error kept through a wait, so the call is `Send` only if its value and its error are.
    pub fn cancel<C, Form, T, E>(
        self,
        signal: C,
    ) -> Retry<P, Async<F>, impl Hooks<E>, S, U, Kept<T, E>>
    where
        Async<F>: Returns<Value = T, Error = E>,
        H: Hooks<E>,
        C: Signal<Form>,
    {
        self.with(Cancel::new(signal)).keeping()
    }

    /// Gives the error for an attempt that timed out.
    ///
    /// Without this, an attempt times out only if a retry may follow. The last one goes on, and so does
    /// each one under [`when`](Self::when), which has no error to judge.
    pub fn on_timeout<N, E>(self, f: N) -> Retry<P, Async<F>, impl Hooks<E>, S, U, K>
    where
        Async<F>: Operation<Error = E>,
        H: Hooks<E>,
        N: FnMut() -> E,
    {
        self.with(hooks::OnTimeout(f))
    }
}

impl<P, O> Retry<P, O> {
    #[inline]
    fn new(policy: P, operation: O) -> Self {
        Self { policy, operation, hooks: (), sleep: DefaultSleep(()), until: (), kept: () }
    }
}

impl<P, O, H, S, U, K> Retry<P, O, H, S, U, K> {
    fn with<N>(self, hook: N) -> Retry<P, O, (H, N), S, U, K> {
        let Self { policy, operation, hooks, sleep, until, kept } = self;
        Retry { policy, operation, hooks: (hooks, hook), sleep, until, kept }
    }

    fn sleeping_with<N>(self, sleep: N) -> Retry<P, O, H, N, U, K> {
        let Self { policy, operation, hooks, until, kept, .. } = self;
        Retry { policy, operation, hooks, sleep, until, kept }
    }

    fn keeping<T, E>(self) -> Retry<P, O, H, S, U, Kept<T, E>> {
        let Self { policy, operation, hooks, sleep, until, .. } = self;
        Retry { policy, operation, hooks, sleep, until, kept: Kept(None) }
    }
}

impl<P: PolicyOrName, O, H, S, U, K> fmt::Debug for Retry<P, O, H, S, U, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.policy.choice()).finish_non_exhaustive()
    }
}
