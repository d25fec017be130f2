//! What a request's handler knows of its own caller.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::nested::{self, Mark};
use crate::clock::Clock;

/// The deadline of whoever is waiting for the code that runs inside it.
///
/// Inside, no call begins a wait that would end past the deadline, and a `timeout` is cut to it.
/// A call that stops for this has the reason [`DeadlineExceeded`](crate::Reason::DeadlineExceeded).
/// It adds no timeout where there is none. A first attempt is always made, though a timeout that
/// is cut to zero ends it as soon as it would wait.
///
/// ```
/// use backoff_core::{Caller, Policy, retry};
/// use std::time::Duration;
///
/// let patient: Policy = r#"fixed(delay = "1h"), max = 9"#.parse()?;
/// let caller = Caller::new().deadline(Duration::from_secs(2));
///
/// // The hour's wait would end too late, so the error comes back at once.
/// assert_eq!(caller.run(|| retry(&patient, || Err::<(), _>("busy")).run()), Err("busy"));
/// # Ok::<(), backoff_core::PolicyError>(())
/// ```
///
/// An inner `Caller` can only shorten the deadline. A spawned thread or task is outside until it is
/// wrapped, for which there is [`current`](Self::current). A message's handler is never inside.
#[derive(Clone, Debug, Default)]
#[must_use = "a `Caller` applies only to what it runs"]
pub struct Caller {
    /// On the async clock, so that a paused runtime pauses it too.
    deadline: Option<Duration>,
    /// The attempts that it was taken inside.
    marks: Vec<Mark>,
}

impl Caller {
    /// A caller that will wait for ever.
    pub fn new() -> Self {
        Self::default()
    }

    /// The caller that this code is inside, to pass on to a thread, a task or another server. It
    /// also carries an attempt's `inner_retries = false`, or its being a breaker's probe, until that
    /// attempt ends.
    ///
    /// ```
    /// use backoff_core::Caller;
    /// use std::{thread, time::Duration};
    ///
    /// Caller::new().deadline(Duration::from_secs(60)).run(|| {
    ///     let caller = Caller::current();
    ///     let worker = thread::spawn(move || caller.run(|| Caller::current().time_left()));
    ///     assert!(worker.join().unwrap().is_some());
    /// });
    /// assert_eq!(Caller::current().time_left(), None);
    /// ```
    pub fn current() -> Self {
        Self { deadline: current_deadline(), marks: nested::current() }
    }

    /// Sets the deadline to this long from now, unless it is sooner already.
    pub fn deadline(self, from_now: Duration) -> Self {
        Self {
            deadline: sooner(self.deadline, Some(Clock::Async.now().saturating_add(from_now))),
            ..self
        }
    }

    /// The time until the deadline, which is zero once that has passed. `None` if there is none.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.deadline?.saturating_sub(Clock::Async.now()))
    }

    /// Runs a closure inside the caller.
    ///
    /// It applies to the thread, so to every task that the closure polls there. To put one task
    /// inside, use [`run_async`](Self::run_async).
    pub fn run<R>(&self, f: impl FnOnce() -> R) -> R {
        let _marked = nested::enter(self.marks.iter().cloned());
        self.inside().enter(f)
    }

    /// Runs a future inside the caller, on whichever thread polls it.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// use backoff_core::{Caller, Policy, retry_async};
    /// use std::time::Duration;
    ///
    /// let policy: Policy = r#"fixed(delay = "2s"), max = 9"#.parse().unwrap();
    /// let began = tokio::time::Instant::now();
    /// let call = retry_async(policy, || async { Err::<(), _>("busy") });
    ///
    /// assert_eq!(Caller::new().deadline(Duration::from_secs(5)).run_async(call).await, Err("busy"));
    /// assert_eq!(began.elapsed().as_secs(), 4);
    /// # }
    /// ```
    pub fn run_async<F: IntoFuture>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        InCaller::new(self.clone(), Box::pin(future.into_future()))
    }

    fn inside(&self) -> Inside {
        let skipped = skipped();
        Inside { deadline: self.deadline.map(|deadline| deadline.saturating_add(skipped)), skipped }
    }
}

/// The same caller, inside which calls make one attempt each for as long as `request` exists.
pub fn on_a_retry(mut caller: Caller, request: &Arc<()>) -> Caller {
    caller.marks.push(Mark::of_remote_retry(request));
    caller
}

pin_project! {
    /// A future that runs inside a [`Caller`].
    pub struct InCaller<F> {
        inside: Inside,
        marks: Vec<Mark>,
        #[pin]
        future: F,
    }
}

impl<F> InCaller<F> {
    /// Like [`Caller::run_async`], with no box.
    pub fn new(caller: Caller, future: F) -> Self {
        Self { inside: caller.inside(), marks: caller.marks, future }
    }
}

impl<F: Future> Future for InCaller<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _marked = nested::enter(this.marks.iter().cloned());
        this.inside.enter(|| this.future.poll(cx))
    }
}

/// The caller that a thread is inside.
#[derive(Clone, Copy)]
struct Inside {
    /// On a clock that is `skipped` ahead of the real one.
    deadline: Option<Duration>,
    /// The time that a test scope has skipped. Waits that overlap count once.
    skipped: Duration,
}

impl Inside {
    fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        let outer = INSIDE.get();
        let (deadline, skipped) =
            (sooner(self.deadline, outer.deadline), self.skipped.max(outer.skipped));
        let _leave = Leave(INSIDE.replace(Self { deadline, skipped }));
        let result = f();
        self.skipped = INSIDE.get().skipped;
        result
    }
}

const OUTSIDE: Inside = Inside { deadline: None, skipped: Duration::ZERO };

thread_local! {
    static INSIDE: Cell<Inside> = const { Cell::new(OUTSIDE) };
}

/// Puts the outer caller back, even after a panic.
struct Leave(Inside);

impl Drop for Leave {
    fn drop(&mut self) {
        skip_to(INSIDE.replace(self.0).skipped);
    }
}

/// Runs `f` outside any caller.
#[cfg(feature = "tokio")]
pub(crate) fn outside<R>(f: impl FnOnce() -> R) -> R {
    let _leave = Leave(INSIDE.replace(OUTSIDE));
    nested::outside(f)
}

#[inline]
fn current_deadline() -> Option<Duration> {
    let Inside { deadline, skipped } = INSIDE.get();
    Some(deadline?.saturating_sub(skipped))
}

/// The time that is left to the caller that the thread is inside.
#[inline]
pub(super) fn time_left() -> Option<Duration> {
    Some(current_deadline()?.saturating_sub(Clock::Async.now()))
}

pub(super) fn skipped() -> Duration {
    INSIDE.get().skipped
}

/// Moves the caller's clock on to the end of a wait that a test scope skipped.
pub(super) fn skip_to(skipped: Duration) {
    let inside = INSIDE.get();
    if inside.deadline.is_some() {
        INSIDE.set(Inside { skipped: skipped.max(inside.skipped), ..inside });
    }
}

fn sooner(a: Option<Duration>, b: Option<Duration>) -> Option<Duration> {
    a.into_iter().chain(b).min()
}
