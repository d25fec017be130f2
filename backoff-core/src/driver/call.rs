//! One call in progress.

use std::fmt::{Debug, Display};
use std::pin::Pin;
use std::time::Duration;

use super::origin::Needs;
use super::timer::{Limited, Pause, Wait};
use super::{Clock, Origin};
use crate::machine::{Failure, Randomness, State};
use crate::{GiveUpEvent, RetryEvent, testing};

/// The retry state of one call: a null pointer until it fails, or its policy needs the clock.
#[derive(Debug)]
pub struct Call(Option<Box<Active>>);

#[derive(Debug)]
struct Active {
    state: State,
    randomness: Randomness,
    clock: Clock,
    /// Waits that a test scope skipped. They count as time, so that a deadline still arrives.
    skipped: Duration,
    /// `None` if the first attempt's policy did not need the time.
    attempt_began: Option<Duration>,
    timeout: Option<Duration>,
    timed_out: bool,
    /// The wait that has been decided on. `None` if it is to be skipped.
    wait: Option<Duration>,
}

/// What follows a failure, as the hooks are told it.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Verdict<'a> {
    Retry(RetryEvent<'a>),
    GiveUp(GiveUpEvent<'a>),
}

/// An error, by whichever formatting trait its type is known to have.
#[derive(Clone, Copy)]
#[allow(missing_docs, missing_debug_implementations)]
pub enum ErrorText<'a> {
    Display(&'a dyn Display),
    Debug(&'a dyn Debug),
    None,
}

impl ErrorText<'_> {
    /// The text, if there is one.
    pub fn render(self) -> Option<String> {
        match self {
            Self::Display(error) => Some(error.to_string()),
            Self::Debug(error) => Some(format!("{error:?}")),
            Self::None => None,
        }
    }
}

impl Call {
    /// Begins a call whose policy needs nothing before the first attempt.
    #[inline]
    pub const fn idle() -> Self {
        Self(None)
    }

    /// Begins a call whose policy is known only at run time.
    #[inline]
    pub fn start(origin: Origin<'_>) -> Self {
        if origin.is_idle() { Self::idle() } else { Self::start_eagerly(origin).0 }
    }

    #[inline(never)]
    pub(super) fn start_eagerly(origin: Origin<'_>) -> (Self, Needs) {
        let (needs, timeout) = origin.begin();
        if needs != Needs::Clock {
            return (Self::idle(), needs);
        }
        let mut active = Active::new(origin.clock);
        active.attempt_began = Some(active.now());
        active.timeout = timeout;
        (Self(Some(active)), needs)
    }

    /// Makes this call's jitter repeatable, from its first failure.
    pub(crate) fn seed(&mut self, clock: Clock, seed: u64) {
        self.0.get_or_insert_with(|| Active::new(clock)).randomness = Randomness::seeded(seed);
    }

    /// Records a failed attempt. After [`Verdict::Retry`], `sleep` or `wait`.
    #[cold]
    #[inline(never)]
    pub fn fail<'a>(
        &mut self,
        origin: Origin<'a>,
        retryable: bool,
        retry_after: Option<Duration>,
        error: ErrorText<'_>,
    ) -> Verdict<'a> {
        let active = &mut **self.0.get_or_insert_with(|| Active::new(origin.clock));
        let now = active.now();
        let failure = Failure::at(now)
            .ran_for(now.saturating_sub(active.attempt_began.unwrap_or(now)))
            .retryable(retryable)
            .retry_after(retry_after)
            .timed_out(std::mem::take(&mut active.timed_out));
        let ruling;
        (ruling, active.timeout) =
            origin.decide(&mut active.state, failure, now, &mut active.randomness);
        let verdict = origin.report(ruling, None, error);

        if let Verdict::Retry(RetryEvent { wait, .. }) = verdict {
            active.wait = Some(wait);
            if let Some(scope) = testing::current() {
                scope.record(wait);
                active.skipped = active.skipped.saturating_add(wait);
                active.wait = None;
            }
        }
        verdict
    }

    /// Waits, blocking the thread, and begins the next attempt.
    #[cold]
    pub fn sleep(&mut self, sleep: impl FnOnce(Duration)) {
        if let Some(wait) = self.decided_wait() {
            sleep(wait);
        }
        self.resume();
    }

    /// Waits, and begins the next attempt.
    #[cold]
    #[inline(never)]
    pub fn wait<T: IntoFuture>(self, sleep: impl FnOnce(Duration) -> T) -> Wait<T::IntoFuture> {
        let pause = match self.decided_wait() {
            Some(wait) if !wait.is_zero() => Pause::Timer(Box::pin(sleep(wait).into_future())),
            _ => Pause::Yield,
        };
        Wait::new(self, pause)
    }

    /// Begins the next attempt.
    #[cold]
    #[inline(never)]
    pub(super) fn resume(&mut self) {
        if let Some(active) = &mut self.0 {
            active.attempt_began = Some(active.now());
        }
    }

    /// Starts the timer of the next attempt, if the policy has a `timeout`.
    #[inline]
    pub fn timer<T: IntoFuture>(
        &self,
        sleep: impl FnOnce(Duration) -> T,
    ) -> Option<Pin<Box<T::IntoFuture>>> {
        Some(Box::pin(sleep(self.0.as_ref()?.timeout?).into_future()))
    }

    /// Races an attempt with its timer. The future gives `None` if the timer wins.
    #[inline]
    pub fn limit<'a, A, T>(
        &'a mut self,
        attempt: Pin<&'a mut A>,
        timer: Option<Pin<Box<T>>>,
    ) -> Limited<'a, A, T> {
        Limited { attempt, timer: timer.zip(self.0.as_mut().map(|active| &mut active.timed_out)) }
    }

    fn decided_wait(&self) -> Option<Duration> {
        self.0.as_ref()?.wait
    }
}

impl Active {
    fn new(clock: Clock) -> Box<Self> {
        Box::new(Self {
            state: State::new(),
            randomness: testing::current().and_then(|scope| scope.randomness()).unwrap_or_default(),
            clock,
            skipped: Duration::ZERO,
            attempt_began: None,
            timeout: None,
            timed_out: false,
            wait: None,
        })
    }

    fn now(&self) -> Duration {
        self.clock.now().saturating_add(self.skipped)
    }
}
