//! One call in progress. Every way of retrying is a loop round a [`Call`], and holds no rule of its own.

mod attempt;
pub(crate) mod caller;
mod choice;
mod course;
pub(crate) mod nested;
mod origin;
mod report;
mod seldom;
mod shortcut;
mod stopwatch;
mod unusual;
mod visit;
pub(crate) mod wait;

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::Waker;
use std::time::Duration;

pub(crate) use attempt::Alarm;
pub use attempt::{Attempt, TimedOut};
pub(crate) use choice::Choice;
pub use choice::{Chosen, PolicyOrName};
pub use course::{Course, Shows};
pub use origin::Origin;
pub use visit::Asking;
pub(crate) use visit::default_wait;
pub use wait::Refusal;

use self::attempt::{Stage, Tracked};
use self::nested::{Marker, Vacancy};
use self::seldom::Seldom;
use self::stopwatch::Stopwatch;
use crate::error_text::ErrorText;
use crate::event::{Event, GiveUpEvent};
use crate::guards::{Admission, Permit};
use crate::kind::Kind;
use crate::machine::{Decision, Failure, Randomness};
use crate::policy::Flags;
use crate::reason::Reason;
use crate::registry::{Follower, generation};
use crate::testing;
use crate::timer::Sleep;

/// One call's count and waits. It is used in this order:
///
/// 1. [`Origin::shortcut`] gives the first [`Attempt`] if there is nothing to wait for, which is the one
///    check that a healthy call makes. Otherwise [`admit`](Self::admit) gives it, after any wait in
///    line, or else a [`Refusal`] for [`give_up`](Self::give_up).
/// 2. The work runs inside the attempt.
/// 3. [`succeed`](Self::succeed) or [`fail`](Self::fail) consumes the attempt.
/// 4. If that failure is to be retried, [`wait`](Self::wait) and go on with `admit`.
///
/// It holds nothing until it leaves the shortcut.
#[derive(Debug)]
pub struct Call(Seldom<Progress>);

// Only its timer is not, and no other value can see that.
impl UnwindSafe for Call {}
impl RefUnwindSafe for Call {}

#[derive(Debug)]
struct Progress {
    course: Course,
    /// From the first failure on, or the first attempt that is timed. A test scope seeds calls in that order.
    randomness: Option<Randomness>,
    stopwatch: Stopwatch,
    /// From the first failure on, if the policy's name has a cell.
    follower: Option<Follower>,
    /// The number of the last attempt that failed.
    last_failed: u32,
    /// Whether the policy, at that failure, needed nothing done before a retry.
    retries_plainly: bool,
    /// The wait that has been decided on. `None` if a test scope skips it.
    wait: Option<Duration>,
    /// While the call waits in line.
    line_timer: Alarm<Sleep>,
    /// The same, if it is inside an attempt that has given up its slot.
    vacancy: Option<Vacancy>,
    /// Whether `cancel` has ended a wait.
    is_cancelled: bool,
}

/// What a call's options make of a failure.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// Whether another attempt could help.
    pub is_retryable: bool,
    /// What the breaker is to make of it.
    pub shows: Shows,
    /// Whether the destination has said "slow down".
    pub is_busy: bool,
    /// The server's hint.
    pub retry_after: Option<Duration>,
    /// Whether that hint is only worked out from a rate limit. If so, it never ends the call.
    pub hint_is_estimate: bool,
    /// Why there may be no retry, whatever the policy allows.
    pub veto: Option<Reason>,
}

impl Verdict {
    /// That of a value which `until` has refused.
    pub const ON_VALUE: Self = Self::new(true, false, None).busy(false);

    /// The answers of `when`, `down_when` and `retry_after`.
    pub const fn new(is_retryable: bool, is_down: bool, retry_after: Option<Duration>) -> Self {
        let shows = if is_down { Shows::Down } else { Shows::Up };
        let is_busy = is_retryable;
        Self { is_retryable, shows, is_busy, retry_after, hint_is_estimate: false, veto: None }
    }

    /// The same, with the answer of `busy_when`.
    pub const fn busy(self, is_busy: bool) -> Self {
        Self { is_busy, ..self }
    }
}

impl Call {
    /// A call that has made no attempt.
    #[inline]
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(Seldom::NONE)
    }

    /// The number of the attempt that is running or comes next, from 1.
    #[inline]
    pub fn attempt(&self) -> u32 {
        self.0.as_ref().map_or(1, |progress| progress.course.state.attempt())
    }

    /// The next attempt, if it has nothing to ask: a plain retry, which saves a quarter of a failure's cost,
    /// or a first attempt well within a written `concurrency`.
    #[inline]
    fn unasked(&mut self, origin: &Origin<'_>) -> Option<Attempt> {
        let Some(progress) = self.0.as_mut() else { return origin.attempt_in_slot() };
        if !progress.retries_plainly || progress.is_cancelled {
            return None;
        }
        if progress
            .follower
            .as_ref()
            .is_some_and(|name| name.cell().flags().with(Flags::NO_CALLER, false) != Flags::NONE)
        {
            return None;
        }
        // Under a name, a swap may add `reset_after` while the retry runs.
        progress.stopwatch.end_wait(origin.name.is_some());
        Some(Attempt::PLAIN)
    }

    /// Asks once whether the next attempt may begin. [`admit`](Self::admit) does the waiting. With no
    /// `waker`, the attempt goes whatever its destination allows.
    fn ask(&mut self, origin: &Origin<'_>, waker: Option<&Waker>) -> Admission<Attempt> {
        let Progress {
            course,
            randomness,
            stopwatch,
            follower,
            last_failed,
            is_cancelled,
            vacancy,
            ..
        } = self.progress(origin.kind, Course::default);
        stopwatch.end_wait(origin.name.is_some() && *last_failed > 0);
        *vacancy = None;
        let generation = generation::current();
        if *is_cancelled && (origin.can_be_refused || origin.keeps_error) {
            return Admission::Refused(origin.read(|policy, _| course.give_up_place(policy)));
        }
        let (answer, changes) = origin.read_through(follower, |policy, guarded| {
            let timeout = origin.timeout(policy);
            if policy.flags.has(Flags::THROTTLE) {
                stopwatch.keep_up_with_scope();
            }
            let (answer, changes) = course.admit(policy, guarded, |gate| {
                let waker = waker?;
                *vacancy = nested::give_up_slot(gate);
                Some(Asking {
                    waker,
                    is_inside_attempt: vacancy.is_some(),
                    is_inside_probe: nested::is_inside_probe(gate),
                    now: stopwatch.now(),
                    time_left: match is_cancelled {
                        true => Duration::ZERO,
                        false => origin.callers_time().unwrap_or(Duration::MAX),
                    },
                    can_be_refused: origin.can_be_refused,
                    is_repeatable: origin.is_repeatable && !nested::forbids_retries(),
                    is_timed: timeout.is_some(),
                })
            });
            let attempt = |permit: Permit| {
                let is_retry = *last_failed > 0;
                let forbids_retries = is_retry && !policy.inner_retries;
                let marker = Marker::new(&permit, forbids_retries, policy.reset_after);
                let is_clocked = policy.flags.has(Flags::CLOCK);
                if !(is_clocked || timeout.is_some() || marker.is_some() || permit.says_anything())
                {
                    return Attempt::PLAIN;
                }
                if is_clocked || timeout.is_some() {
                    *randomness = randomness.take().or_else(|| seeded_by_scope(origin.kind));
                }
                let began = is_clocked.then(|| stopwatch.instant());
                Attempt::holding(Tracked {
                    permit,
                    marker,
                    ..Tracked::timed(origin, began, timeout)
                })
            };
            (answer.map(attempt), changes)
        });
        waker.inspect(|waker| generation::wake_if_changed(generation, waker));
        vacancy.take_if(|_| answer.wait().is_none());
        origin.report_changes(changes);
        answer
    }

    /// Records that the attempt succeeded.
    #[inline(always)]
    pub fn succeed<'a>(&mut self, attempt: Attempt, origin: impl Fn() -> Origin<'a>) {
        if attempt.is_free {
            // It holds nothing, which the compiler cannot see.
            std::mem::forget(attempt);
        } else if self.0.is_some() || !origin().is_still_calm() {
            self.record_success(attempt, &origin());
        }
    }

    #[cold]
    fn record_success(&mut self, attempt: Attempt, origin: &Origin<'_>) {
        let has_failed =
            |progress: &Progress| progress.last_failed > 0 || progress.course.state.attempt() > 1;
        if self.0.as_deref().is_some_and(has_failed) {
            origin.find_cell().into_iter().for_each(|cell| cell.counts.recovered());
        }
        self.tell_of_answer(attempt.permit(), origin);
        attempt.end();
    }

    fn tell_of_answer(&mut self, permit: &Permit, origin: &Origin<'_>) {
        let mut fresh = Course::default();
        let (course, stopwatch) = match self.0.as_deref_mut() {
            Some(Progress { course, stopwatch, .. }) => (course, &*stopwatch),
            None => (&mut fresh, &Stopwatch::new(origin.kind.clock())),
        };
        let changes = origin
            .read(|policy, guarded| course.succeed(permit, policy, guarded, || stopwatch.now()));
        origin.report_changes(changes);
    }

    /// Records and reports that the attempt failed. After [`Event::Retry`], wait.
    #[cold]
    pub fn fail<'a>(
        &mut self,
        attempt: Attempt,
        origin: &Origin<'a>,
        verdict: Verdict,
        error: ErrorText<'_>,
    ) -> Event<'a> {
        let decision = self.decide(&attempt, origin, verdict);
        attempt.end();
        self.announce(origin, decision, error)
    }

    #[inline]
    fn decide(&mut self, attempt: &Attempt, origin: &Origin<'_>, verdict: Verdict) -> Decision {
        let Progress {
            course,
            randomness,
            stopwatch,
            follower,
            is_cancelled,
            last_failed,
            retries_plainly,
            ..
        } = self.progress(origin.kind, || Course::resuming(Default::default()));
        *last_failed = course.state.attempt();
        origin.follow(follower);
        let (decision, changes) = origin.read_through(follower, |policy, guarded| {
            *retries_plainly =
                policy.flags == Flags::NONE && policy.inner_retries && attempt.timeout().is_none();
            let mut failure = match policy.flags {
                Flags::NONE => Failure::at(Duration::ZERO),
                _ => Failure::at(stopwatch.now()).ran_for(stopwatch.time_of(attempt)),
            };
            failure = failure
                .retryable(verdict.is_retryable)
                .busy(verdict.is_busy)
                .retry_after(verdict.retry_after)
                .timed_out(attempt.has_timed_out())
                .callers_time(origin.callers_time());
            (failure.hint_is_estimate, failure.of_loop) =
                (verdict.hint_is_estimate, origin.kind == Kind::Loop);
            failure.veto = match is_cancelled {
                true => Some(Reason::Cancelled),
                false => verdict
                    .veto
                    .or_else(|| nested::forbids_retries().then_some(Reason::CallerRetries)),
            };
            let randomness =
                randomness.get_or_insert_with(|| seeded_by_scope(origin.kind).unwrap_or_default());
            course.fail((attempt.permit(), verdict.shows), policy, guarded, failure, randomness)
        });
        origin.report_changes(changes);
        decision
    }

    /// Reports what has been decided, and begins the wait if there is one.
    #[inline]
    fn announce<'a>(
        &mut self,
        origin: &Origin<'a>,
        decision: Decision,
        error: ErrorText<'_>,
    ) -> Event<'a> {
        let progress = self.progress(origin.kind, Course::default);
        let event = origin.event(progress.last_failed, None, decision);
        let cell = progress.follower.as_ref().map(Follower::cell).or_else(|| origin.find_cell());
        origin.report(cell, &event, error);
        if let Decision::Wait(wait) = decision {
            progress.wait = progress.stopwatch.begin_wait(wait);
        }
        event
    }

    /// Reports that the call ends between two attempts.
    pub fn give_up<'a>(
        &mut self,
        refusal: Refusal,
        origin: &Origin<'a>,
        error: ErrorText<'_>,
    ) -> GiveUpEvent<'a> {
        let reason = if refusal.is_cancelled { Reason::Cancelled } else { refusal.open.reason() };
        match self.announce(origin, Decision::Stop(reason), error) {
            Event::GiveUp(event) => event,
            Event::Retry(_) => unreachable!("the decision was to stop"),
        }
    }

    /// `course` is that of a call which has not needed one so far.
    fn progress(&mut self, kind: Kind, course: impl FnOnce() -> Course) -> &mut Progress {
        self.0.get_or_insert_with(|| {
            Box::new(Progress {
                course: course(),
                randomness: None,
                stopwatch: Stopwatch::new(kind.clock()),
                follower: None,
                last_failed: 0,
                retries_plainly: false,
                wait: None,
                line_timer: None,
                vacancy: None,
                is_cancelled: false,
            })
        })
    }
}

fn seeded_by_scope(kind: Kind) -> Option<Randomness> {
    testing::current().filter(|_| kind != Kind::Message)?.randomness()
}
