//! One call in progress. Every way of retrying goes through here, and holds no rule of its own.
//!
//! A [`Call`] finds the policy, reads the clock and reports. The steps themselves are [`Attempt`]'s.

mod attempt;
pub(crate) mod blocking;
pub(crate) mod caller;
mod choice;
mod origin;
mod shortcut;
mod stopwatch;
mod timeout;
mod wait;

use std::time::Duration;

pub use attempt::Attempt;
pub(crate) use choice::Choice;
pub use choice::{Chosen, PolicyOrName};
pub use origin::Origin;
use stopwatch::Stopwatch;
pub use timeout::TimedOut;
pub(crate) use wait::Wait;
pub use wait::Waited;

use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent};
use crate::kind::Kind;
use crate::machine::{Decision, Failure, Randomness, State};
use crate::policy::Flags;
use crate::reason::Reason;
use crate::registry::{Cell, Follower};
use crate::testing;

/// One call: a null pointer until it fails, or its policy needs the clock.
#[derive(Debug, Default)]
pub struct Call(Option<Box<Progress>>);

#[derive(Debug)]
struct Progress {
    attempt: Attempt,
    randomness: Randomness,
    stopwatch: Stopwatch,
    /// From the first failure on, if the policy's name has a cell.
    follower: Option<Follower>,
    /// The time allowed to the attempt that is running or comes next.
    timeout: Option<Duration>,
    /// Whether the attempt ran past it.
    timed_out: bool,
    /// The number of the last attempt that failed.
    last_failed: u32,
    /// The wait that has been decided on. `None` if a test scope skips it.
    wait: Option<Duration>,
}

impl Call {
    /// A call that has made no attempt.
    #[inline]
    pub const fn new() -> Self {
        Self(None)
    }

    /// The number of the attempt that is running or comes next, from 1.
    #[inline]
    pub fn attempt(&self) -> u32 {
        self.0.as_ref().map_or(1, |progress| progress.attempt.state().attempt())
    }

    /// Lets the next attempt begin. A first attempt may leave this out unless its origin
    /// [needs it](Origin::needs_admission).
    #[inline(never)]
    pub fn admit(&mut self, origin: &Origin<'_>) {
        match &mut self.0 {
            Some(progress) => progress.admit(origin),
            None => self.begin(origin, Attempt::new()),
        }
    }

    /// Whether there has been neither a failure nor an attempt that had to be timed.
    #[inline]
    pub(crate) fn is_fresh(&self) -> bool {
        self.0.is_none()
    }

    /// Admits the next attempt, unless it is a first one that can take the shortcut.
    pub(crate) fn admit_if_needed(&mut self, origin: &Origin<'_>) {
        if !self.is_fresh() || origin.needs_admission() {
            self.admit(origin);
        }
    }

    /// Admits the attempt that the call begins with. A first attempt allocates only if it must be
    /// timed. It takes no [`Follower`], whose count of references all threads would contend for.
    #[inline(never)]
    fn begin(&mut self, origin: &Origin<'_>, mut attempt: Attempt) {
        origin.prepare_shortcut();
        let installed = origin.find_cell().map(Cell::policy);
        origin.with_policy(
            installed.as_ref().and_then(|policy| policy.as_deref()),
            |policy, guards| {
                let (timeout, is_retry) = (origin.timeout(policy), attempt.state() != State::new());
                attempt.admit(policy, guards);
                if is_retry || timeout.is_some() || policy.flags.has(Flags::CLOCK) {
                    let progress = self.progress(origin.kind);
                    progress.attempt = attempt;
                    progress.timeout = timeout.map(|timeout| origin.cut_to_caller(timeout));
                    progress.stopwatch.begin_attempt(true);
                }
            },
        );
    }

    /// Records that the attempt succeeded.
    #[inline]
    pub fn succeed(&mut self) {
        if let Some(progress) = &mut self.0 {
            progress.attempt.succeed();
        }
    }

    /// Records and reports that the attempt failed with an error. After [`Event::Retry`], wait.
    #[inline(never)]
    pub fn fail<'a>(
        &mut self,
        origin: &Origin<'a>,
        retryable: bool,
        retry_after: Option<Duration>,
        error: ErrorText<'_>,
    ) -> Event<'a> {
        let failure = |now| Failure::at(now).retryable(retryable).retry_after(retry_after);
        let progress = self.progress(origin.kind);
        let decision = progress.decide(origin, failure);
        let event = origin.event(progress.last_failed, None, decision);
        origin.report(progress.cell(), &event, error);
        if let Decision::Wait(wait) = decision {
            progress.wait = progress.stopwatch.begin_wait(wait);
        }
        event
    }

    /// Like [`fail`](Self::fail), for an attempt whose value `until` refused.
    #[cold]
    pub fn fail_on_value<'a>(&mut self, origin: &Origin<'a>) -> Event<'a> {
        self.fail(origin, true, None, ErrorText::None)
    }

    /// Reports that the call ends because its wait was cancelled.
    #[cold]
    pub fn cancel<'a>(&mut self, origin: &Origin<'a>, error: ErrorText<'_>) -> GiveUpEvent<'a> {
        let progress = self.progress(origin.kind);
        let event = GiveUpEvent {
            attempt: progress.last_failed,
            policy: origin.name,
            message_id: None,
            reason: Reason::Cancelled,
        };
        origin.report(progress.cell(), &Event::GiveUp(event), error);
        event
    }

    /// Makes the call's jitter repeatable from here on.
    pub(crate) fn seed(&mut self, kind: Kind, seed: u64) {
        self.progress(kind).randomness = Randomness::seeded(seed);
    }

    #[inline]
    fn progress(&mut self, kind: Kind) -> &mut Progress {
        self.0.get_or_insert_with(|| Progress::new(kind))
    }
}

/// What a `Backoff` needs, since it learns of an attempt only when that is over.
impl Call {
    /// The time on the call's own clock.
    pub(crate) fn now(&self, kind: Kind) -> Duration {
        self.0.as_ref().map_or_else(|| kind.clock().now(), |progress| progress.stopwatch.now())
    }

    /// Says when the attempt that has been admitted began.
    pub(crate) fn attempt_began(&mut self, time: Duration) {
        if let Some(progress) = &mut self.0 {
            progress.stopwatch.move_attempt(time);
        }
    }
}

/// What a message needs, since its state and its wait are a store's to keep.
#[cfg(feature = "tokio")]
impl Call {
    pub(crate) fn resuming(origin: &Origin<'_>, state: State) -> Self {
        let mut call = Self::new();
        if state != State::new() || origin.needs_admission() {
            call.begin(origin, Attempt::resuming(state));
        }
        call
    }

    /// Records that the attempt failed, and gives the state to store. It reports nothing.
    pub(crate) fn fail_message(
        mut self,
        origin: &Origin<'_>,
        failure: Failure<'_>,
    ) -> (Decision, State) {
        let progress = self.progress(origin.kind);
        (progress.decide(origin, |_| failure.of_message()), progress.attempt.state())
    }
}

/// The drop is out of line. Inlined, it would make the caller save registers on every call.
impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn drop_progress(_: Box<Progress>) {}

        if let Some(progress) = self.0.take() {
            drop_progress(progress);
        }
    }
}

impl Progress {
    #[inline(never)]
    fn new(kind: Kind) -> Box<Self> {
        let scope = testing::current().filter(|_| kind != Kind::Message);
        Box::new(Self {
            attempt: Attempt::new(),
            randomness: scope.and_then(|scope| scope.randomness()).unwrap_or_default(),
            stopwatch: Stopwatch::new(kind.clock()),
            follower: None,
            timeout: None,
            timed_out: false,
            last_failed: 0,
            wait: None,
        })
    }

    fn cell(&self) -> Option<&'static Cell> {
        self.follower.as_ref().map(Follower::cell)
    }

    fn admit(&mut self, origin: &Origin<'_>) {
        self.stopwatch.end_wait();
        if let Some(timeout) = &mut self.timeout {
            *timeout = origin.cut_to_caller(*timeout);
        }
        // Under a name, a swap may add `reset_after` while the attempt runs.
        let mut is_timed = origin.name.is_some();
        if origin.retry_needs_admission(self.cell()) {
            origin.with_policy(origin.follow(&mut self.follower), |policy, guards| {
                self.attempt.admit(policy, guards);
                is_timed |= policy.flags.has(Flags::CLOCK);
            });
        }
        self.stopwatch.begin_attempt(is_timed);
    }

    /// `failure` is given the time, which is zero if the policy has no use for it.
    #[inline]
    fn decide<'f>(
        &mut self,
        origin: &Origin<'_>,
        failure: impl FnOnce(Duration) -> Failure<'f>,
    ) -> Decision {
        self.last_failed = self.attempt.state().attempt();
        origin.with_policy(origin.follow(&mut self.follower), |policy, guards| {
            let (ran_for, now) = match policy.flags {
                Flags::NONE => Default::default(),
                _ => (self.stopwatch.attempt_time(), self.stopwatch.now()),
            };
            let failure = failure(now)
                .ran_for(ran_for)
                .timed_out(std::mem::take(&mut self.timed_out))
                .callers_time(origin.callers_time());
            let decision = self.attempt.fail(policy, guards, failure, now, &mut self.randomness);
            self.timeout = origin.timeout(policy);
            decision
        })
    }
}
