//! The steps that only one kind of call takes.

use std::time::Duration;

use super::{Attempt, Call, Course, Origin, TimedOut, Verdict};
use crate::destination::{Load, Rules};
use crate::error_text::ErrorText;
use crate::guards::{Admission, Permit};
use crate::kind::Kind;
use crate::machine::{Decision, Randomness, State};
use crate::telemetry;

impl Call {
    /// For an attempt that has run past its timeout, in a call that can make no error of that. If a
    /// retry may follow, this records and reports the failure, and the attempt is to be dropped.
    /// Otherwise the attempt goes on, since only it can give the call a result.
    ///
    /// A call that `has_when` retries only the errors that it has been shown, as when a second attempt
    /// would charge a card twice. So its attempt always goes on.
    pub fn abandon(&mut self, attempt: &mut Attempt, origin: &Origin<'_>, has_when: bool) -> bool {
        if !has_when {
            let last_failed = self.progress(origin.kind, Course::default).last_failed;
            let decision = self.decide(attempt, origin, Verdict::new(true, true, None).busy(false));
            if let Decision::Wait(_) = decision {
                self.announce(origin, decision, ErrorText::Display(&TimedOut));
                return true;
            }
            self.progress(origin.kind, Course::default).last_failed = last_failed;
            // The breaker has heard of the timeout, and must hear of a late success too.
            let permit = &mut attempt.track().permit;
            let slot = std::mem::replace(permit, Permit::unasked(Duration::ZERO)).slot;
            permit.slot = slot;
        }
        attempt.track().stage = super::Stage::Running;
        telemetry::warn_of_overrun(origin.function);
        false
    }

    /// Takes an HTTP attempt that has just ended from one destination to another, where it was redirected.
    /// Its outcome then counts there, and so does the call's next wait at a breaker.
    pub fn redirect(
        &mut self,
        attempt: &mut Attempt,
        (from, has_answered): (&Origin<'_>, bool),
        to: &Origin<'_>,
    ) {
        let permit =
            std::mem::replace(&mut attempt.track().permit, Permit::unasked(Duration::ZERO));
        if has_answered {
            self.tell_of_answer(&permit, from);
        }
        if self.attempt() == 1 {
            // A fresh course earns the call's share of the budget there.
            drop(to.read(|policy, guarded| Course::default().admit(policy, guarded, |_| None)));
        }
    }

    /// Stops all attempts at the destination for so long, if the policy has a throttle. It is for an HTTP
    /// reply which says that nothing is left of a rate limit.
    pub fn pause(&mut self, origin: &Origin<'_>, pause: Duration) {
        let now = self.progress(origin.kind, Course::default).stopwatch.now();
        let changes = origin.read(|policy, guarded| {
            let gate = guarded.filter(|_| policy.throttle.is_some())?.gate();
            let load = Load::pausing(pause, policy);
            Some(gate.witness(&Permit::default(), (None, load), Rules::of(policy), now).changes)
        });
        origin.report_changes(changes.unwrap_or_default());
    }

    /// Makes the call's jitter repeatable from here on.
    pub(crate) fn seed(&mut self, kind: Kind, seed: u64) {
        self.progress(kind, || Course::resuming(State::new())).randomness =
            Some(Randomness::seeded(seed));
    }

    /// An attempt that goes whatever its destination allows.
    fn admit_unasked(&mut self, origin: &Origin<'_>) -> Attempt {
        match self.ask(origin, None) {
            Admission::Go(attempt) => attempt,
            _ => Attempt::PLAIN,
        }
    }
}

/// What a `Backoff` needs, since it may learn of an attempt only when that is over.
impl Call {
    /// Whether it has only ever taken the shortcut.
    pub(crate) fn is_fresh(&self) -> bool {
        self.0.is_none()
    }

    /// The time on the call's own clock.
    pub(crate) fn now(&self, kind: Kind) -> Duration {
        self.0.as_ref().map_or_else(|| kind.clock().now(), |progress| progress.stopwatch.own_now())
    }

    /// An attempt that began at this time without asking.
    pub(crate) fn admit_late(&mut self, origin: &Origin<'_>, began: Duration) -> Attempt {
        if let Some(free) = origin.shortcut().filter(|first| first.is_free && self.is_fresh()) {
            return free;
        }
        let mut attempt = self.admit_unasked(origin);
        attempt.track().permit = Permit::unasked(self.now(origin.kind).saturating_sub(began));
        self.move_start(&mut attempt, began);
        attempt
    }

    /// Says when the attempt really began.
    pub(crate) fn move_start(&self, attempt: &mut Attempt, began: Duration) {
        if let (Some(progress), Some(tracked)) = (&*self.0, &mut *attempt.tracked) {
            tracked.began = tracked.began.and_then(|_| progress.stopwatch.instant_of(began));
        }
    }

    /// Leaves the line until the next admission, for a wait that has been dropped.
    pub(crate) fn leave_line(&mut self) {
        if let Some(progress) = &mut *self.0 {
            progress.course.leave_line();
            progress.line_timer = None;
        }
    }
}

/// What a message needs, since its state, its wait and its breaker are its consumer's to keep.
#[cfg(feature = "tokio")]
impl Call {
    pub(crate) fn resuming(origin: &Origin<'_>, state: State) -> (Self, Attempt) {
        let mut call = Self::new();
        if state != State::new() {
            call.progress(origin.kind, || Course::resuming(state));
        }
        let first = call.0.is_none().then(|| origin.timed_shortcut()).flatten();
        let attempt = first.unwrap_or_else(|| call.admit_unasked(origin));
        (call, attempt)
    }

    /// Records that the attempt failed, and gives the state to store. It reports nothing.
    pub(crate) fn fail_message(
        mut self,
        attempt: Attempt,
        origin: &Origin<'_>,
        failure: crate::machine::Failure<'_>,
        excuse: Option<crate::machine::Excuse>,
    ) -> (Decision, State) {
        let super::Progress { course, randomness, stopwatch, .. } =
            self.progress(origin.kind, Course::default);
        let failure = failure
            .of_message()
            .ran_for(stopwatch.time_of(&attempt))
            .timed_out(attempt.has_timed_out());
        let randomness = randomness.get_or_insert_default();
        let decision = origin.read(|policy, guarded| match excuse {
            None => course.decide(policy, guarded, failure, stopwatch.now(), randomness),
            Some(excuse) => {
                let wait = course.state.excuse(excuse, policy, &failure, randomness);
                wait.map_or_else(Decision::Stop, Decision::Wait)
            }
        });
        (decision, course.state)
    }
}
