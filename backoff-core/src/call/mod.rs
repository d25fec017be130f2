//! One call in progress. Every way of retrying goes through here, and holds no rule of its own.
//!
//! A [`Call`] finds the policy, reads the clock and reports. The steps themselves are [`Attempt`]'s.

mod admission;
mod at_breaker;
mod attempt;
pub(crate) mod blocking;
pub(crate) mod caller;
mod choice;
pub(crate) mod nested;
mod origin;
mod progress;
mod request;
mod shortcut;
mod stopwatch;
mod timeout;
mod wait;

use std::mem::ManuallyDrop;
use std::time::Duration;

pub use admission::{Admission, Asking};
pub use at_breaker::BreakerOpen;
pub use attempt::Attempt;
pub(crate) use choice::Choice;
pub use choice::{Chosen, PolicyOrName};
pub use origin::Origin;
use progress::Progress;
pub use progress::Verdict;
pub use request::FailedRequest;
use stopwatch::Stopwatch;
pub use timeout::TimedOut;
pub(crate) use wait::Wait;
pub use wait::Waited;

use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent};
use crate::guards::Ticket;
use crate::kind::Kind;
#[cfg(feature = "tokio")]
use crate::machine::Decision;
use crate::machine::{Failure, Randomness, State};
use crate::policy::Flags;
use crate::reason::Reason;
use crate::registry::Override;

/// One call. It allocates nothing until it fails, meets an open breaker, or its policy needs the clock.
#[derive(Debug, Default)]
pub struct Call(ManuallyDrop<Stage>);

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Fresh,
    /// The guards have let the first attempt pass.
    Passed(Ticket),
    Begun(Box<Progress>),
}

impl Call {
    /// A call that has made no attempt.
    #[inline]
    pub const fn new() -> Self {
        Self(ManuallyDrop::new(Stage::Fresh))
    }

    /// A call whose first attempt has this ticket.
    #[inline]
    fn passed(ticket: Ticket) -> Self {
        Self(ManuallyDrop::new(Stage::Passed(ticket)))
    }

    /// For a first attempt that is not free. It takes the ticket that `pass` gives, or else says that
    /// the attempt must be [admitted](Self::admit).
    #[cold]
    #[inline(never)]
    #[must_use]
    pub fn needs_admission(&mut self, pass: impl Fn() -> Option<Ticket>) -> bool {
        let Some(ticket) = pass() else { return true };
        // The call is fresh, so there is nothing to drop.
        self.0 = ManuallyDrop::new(Stage::Passed(ticket));
        false
    }

    /// The number of the attempt that is running or comes next, from 1.
    #[inline]
    pub fn attempt(&self) -> u32 {
        self.begun().map_or(1, |progress| progress.attempt.state().attempt())
    }

    /// Lets the next attempt begin, if its breaker does. If this returns `true`, wait in line and
    /// call it again. After `false`, there may be a [`refusal`](Self::refusal).
    #[inline(never)]
    pub fn admit(&mut self, origin: &Origin<'_>) -> bool {
        match &mut *self.0 {
            Stage::Begun(progress) => progress.admit(origin, true),
            _ => self.begin(origin, Attempt::new(), true),
        }
    }

    /// Whether there has been no failure, no breaker and no attempt that had to be timed.
    #[inline]
    pub(crate) fn is_fresh(&self) -> bool {
        matches!(*self.0, Stage::Fresh)
    }

    /// Admits the attempt that the call begins with. It takes no `Follower`, whose count of
    /// references all threads would contend for.
    #[inline(never)]
    fn begin(&mut self, origin: &Origin<'_>, mut attempt: Attempt, may_ask: bool) -> bool {
        origin.prepare_shortcut();
        origin.note_use();
        origin.read(|policy, guarded| {
            let timeout = origin.timeout(policy);
            let is_plain = attempt.state() == State::new()
                && timeout.is_none()
                && !policy.flags.has(Flags::CLOCK)
                // A bare ticket is good only for the process's own breakers, and not a test scope's.
                && !(policy.breaker.is_some() && Override::exists())
                && !attempt.must_ask(policy, guarded);
            if is_plain {
                attempt.admit(policy, guarded);
                *self.0 = attempt.ticket.map_or(Stage::Fresh, Stage::Passed);
                return false;
            }
            let progress = self.progress(origin.kind);
            (progress.attempt, progress.timeout) = (attempt, timeout);
            progress.admit_first(origin, (policy, guarded), may_ask)
        })
    }

    /// Records that the attempt succeeded.
    #[inline(always)]
    pub fn succeed<'a>(&mut self, origin: impl FnOnce() -> Origin<'a>) {
        #[cold]
        fn less_often() {}

        if self.is_fresh() {
            return;
        }
        less_often();
        match &mut *self.0 {
            Stage::Passed(ticket) if !ticket.is_still_calm() => origin().witness_success(*ticket),
            Stage::Begun(progress) => progress.succeed(&origin()),
            _ => {}
        }
    }

    /// Records and reports that the attempt failed with an error. After [`Event::Retry`], wait.
    #[inline(never)]
    pub fn fail<'a>(
        &mut self,
        origin: &Origin<'a>,
        verdict: Verdict,
        retry_after: Option<Duration>,
        error: ErrorText<'_>,
    ) -> Event<'a> {
        let failure =
            |now| Failure::at(now).retryable(verdict.is_retryable()).retry_after(retry_after);
        self.fail_as(origin, verdict, failure, error)
    }

    #[inline(always)]
    fn fail_as<'a>(
        &mut self,
        origin: &Origin<'a>,
        verdict: Verdict,
        failure: impl FnOnce(Duration) -> Failure<'static>,
        error: ErrorText<'_>,
    ) -> Event<'a> {
        let progress = self.progress(origin.kind);
        let decision = progress.decide(origin, verdict, failure);
        progress.announce(origin, decision, error)
    }

    /// Like [`fail`](Self::fail), for an attempt whose value `until` refused. The destination has answered.
    #[cold]
    pub fn fail_on_value<'a>(&mut self, origin: &Origin<'a>) -> Event<'a> {
        self.fail(origin, Verdict::new(true, false), None, ErrorText::None)
    }

    /// Reports that the call ends because its wait was cancelled.
    #[cold]
    pub fn cancel<'a>(&mut self, origin: &Origin<'a>, error: ErrorText<'_>) -> GiveUpEvent<'a> {
        self.give_up(origin, Reason::Cancelled, error)
    }

    /// Ends the call between two attempts.
    fn give_up<'a>(
        &mut self,
        origin: &Origin<'a>,
        reason: Reason,
        error: ErrorText<'_>,
    ) -> GiveUpEvent<'a> {
        let progress = self.progress(origin.kind);
        progress.attempt.end_claim();
        let event = GiveUpEvent {
            attempt: progress.last_failed,
            policy: origin.name,
            message_id: None,
            reason,
        };
        origin.report(progress.cell().or_else(|| origin.find_cell()), &Event::GiveUp(event), error);
        event
    }

    /// Makes the call's jitter repeatable from here on.
    pub(crate) fn seed(&mut self, kind: Kind, seed: u64) {
        self.progress(kind).randomness = Randomness::seeded(seed);
    }

    #[inline]
    fn begun(&self) -> Option<&Progress> {
        match &*self.0 {
            Stage::Begun(progress) => Some(progress),
            _ => None,
        }
    }

    #[inline]
    fn begun_mut(&mut self) -> Option<&mut Progress> {
        match &mut *self.0 {
            Stage::Begun(progress) => Some(progress),
            _ => None,
        }
    }

    #[inline]
    fn progress(&mut self, kind: Kind) -> &mut Progress {
        if self.begun().is_none() {
            let ticket = if let Stage::Passed(ticket) = *self.0 { Some(ticket) } else { None };
            self.0 = ManuallyDrop::new(Stage::Begun(Progress::new(kind, ticket)));
        }
        self.begun_mut().expect("it has just begun")
    }
}

/// What a `Backoff` needs, since it learns of an attempt only when that is over.
impl Call {
    /// The time on the call's own clock.
    pub(crate) fn now(&self, kind: Kind) -> Duration {
        self.begun().map_or_else(|| kind.clock().now(), |progress| progress.stopwatch.now())
    }

    /// Admits an attempt that was made without asking the breaker, some time after `ticket` was taken.
    pub(crate) fn admit_unasked(&mut self, origin: &Origin<'_>, ticket: Ticket) {
        match &mut *self.0 {
            Stage::Begun(progress) => drop(progress.admit(origin, false)),
            _ if origin.is_free() => {}
            _ => drop(self.begin(origin, Attempt::new(), false)),
        }
        match &mut *self.0 {
            Stage::Begun(progress) => {
                progress.attempt.ticket = progress.attempt.ticket.and(Some(ticket))
            }
            Stage::Passed(taken) => *taken = ticket,
            Stage::Fresh => {}
        }
    }

    /// Whether the attempt that has been admitted has a breaker.
    pub(crate) fn has_ticket(&self) -> bool {
        matches!(*self.0, Stage::Passed(_))
            || self.begun().is_some_and(|begun| begun.attempt.ticket.is_some())
    }

    /// Whether it is that breaker's probe.
    pub(crate) fn is_probe(&self) -> bool {
        self.begun().is_some_and(|begun| begun.attempt.probe_of().is_some())
    }

    /// Prepares for an attempt that has been admitted to be admitted again, and earn nothing by it.
    pub(crate) fn readmit(&mut self, kind: Kind) {
        self.progress(kind).attempt.end_claim();
    }

    /// Says when the attempt that has been admitted began.
    pub(crate) fn attempt_began(&mut self, time: Duration) {
        if let Some(progress) = self.begun_mut() {
            progress.stopwatch.move_attempt(time);
        }
    }
}

/// What a message needs, since its state and its wait are a store's to keep. So is its breaker.
#[cfg(feature = "tokio")]
impl Call {
    pub(crate) fn resuming(origin: &Origin<'_>, state: State) -> Self {
        let mut call = Self::new();
        if state != State::new() || !origin.is_free() {
            call.begin(origin, Attempt::resuming(state), false);
        }
        call
    }

    /// Records that the attempt failed, and gives the state to store. It reports nothing.
    pub(crate) fn fail_message(
        mut self,
        origin: &Origin<'_>,
        failure: Failure<'_>,
        excuse: Option<crate::machine::Excuse>,
    ) -> (Decision, State) {
        let (progress, failure) = (self.progress(origin.kind), failure.of_message());
        let decision = match excuse {
            None => progress.decide(origin, Verdict::new(true, false), |_| failure),
            Some(excuse) => {
                let failure = failure.ran_for(progress.stopwatch.attempt_time());
                let (state, randomness) = (&mut progress.attempt.state, &mut progress.randomness);
                let wait =
                    origin.read(|policy, _| state.excuse(excuse, policy, &failure, randomness));
                wait.map_or_else(Decision::Stop, Decision::Wait)
            }
        };
        (decision, progress.attempt.state())
    }
}

/// The drop is out of line. Inlined, it would make the caller save registers on every call.
impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn drop_progress(_: Stage) {}

        if self.begun().is_some() {
            drop_progress(std::mem::take(&mut self.0));
        }
    }
}
