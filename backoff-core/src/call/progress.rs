//! All that a call keeps once it has failed, met an open breaker, or had to note the time.

use std::sync::Arc;
use std::time::Duration;

use super::at_breaker::AtBreaker;
use super::{Attempt, Origin, Stopwatch, nested};
use crate::error_text::ErrorText;
use crate::event::Event;
use crate::guards::{Guarded, Ticket};
use crate::kind::Kind;
use crate::machine::{Decision, Failure, Randomness};
use crate::policy::{Flags, Policy};
use crate::reason::Reason;
use crate::registry::{Cell, Follower};
use crate::testing;

/// What a call's options make of an error. It is one byte, so that passing it takes one register.
#[derive(Clone, Copy, Debug)]
pub struct Verdict(u8);

impl Verdict {
    /// The answers of `when` and of `down_when`.
    #[inline]
    pub const fn new(is_retryable: bool, is_down: bool) -> Self {
        Self(is_retryable as u8 | (is_down as u8) << 1)
    }

    pub(super) fn is_retryable(self) -> bool {
        self.0 & 1 != 0
    }

    fn is_down(self) -> bool {
        self.0 & 2 != 0
    }
}

#[derive(Debug)]
pub(super) struct Progress {
    pub(super) attempt: Attempt,
    pub(super) randomness: Randomness,
    pub(super) stopwatch: Stopwatch,
    /// From the first failure on, if the policy's name has a cell.
    follower: Option<Follower>,
    /// The time allowed to the attempt that is running or comes next.
    pub(super) timeout: Option<Duration>,
    /// Whether the attempt ran past it.
    pub(super) timed_out: bool,
    /// For how long that attempt forbids the calls inside it to retry.
    pub(super) forbids_inner_for: Option<Duration>,
    /// While an attempt runs that means something to the calls inside it.
    pub(super) marked_attempt: Option<Arc<()>>,
    /// The number of the last attempt that failed.
    pub(super) last_failed: u32,
    /// The wait that has been decided on. `None` if a test scope skips it.
    pub(super) wait: Option<Duration>,
    pub(super) at_breaker: Option<Box<AtBreaker>>,
}

impl Progress {
    /// `ticket` is that of a first attempt which has gone through a closed breaker.
    #[inline(never)]
    pub(super) fn new(kind: Kind, ticket: Option<Ticket>) -> Box<Self> {
        let scope = testing::current().filter(|_| kind != Kind::Message);
        Box::new(Self {
            attempt: Attempt::with_ticket(ticket),
            randomness: scope.and_then(|scope| scope.randomness()).unwrap_or_default(),
            stopwatch: Stopwatch::new(kind.clock()),
            follower: None,
            timeout: None,
            timed_out: false,
            forbids_inner_for: None,
            marked_attempt: None,
            last_failed: 0,
            wait: None,
            at_breaker: None,
        })
    }

    pub(super) fn cell(&self) -> Option<&'static Cell> {
        self.follower.as_ref().map(Follower::cell)
    }

    /// Like [`admit`](Self::admit), for a call that has found its policy without a follower.
    pub(super) fn admit_first(
        &mut self,
        origin: &Origin<'_>,
        (policy, guarded): (&Policy, Option<Guarded<'_>>),
        may_ask: bool,
    ) -> bool {
        if may_ask && self.attempt.must_ask(policy, guarded) {
            let parts = (&mut self.attempt, &mut self.stopwatch, &mut self.randomness);
            if !self.at_breaker.get_or_insert_default().ask(origin, (policy, guarded), parts) {
                return self.has_line_wait();
            }
        }
        self.attempt.admit(policy, guarded);
        self.begin_attempt(origin, true);
        false
    }

    /// Lets the attempt begin, or says that it must wait in line.
    pub(super) fn admit(&mut self, origin: &Origin<'_>, may_ask: bool) -> bool {
        self.stopwatch.end_wait();
        // Under a name, a swap may add `reset_after` while the attempt runs.
        let mut is_timed = origin.name.is_some();
        if origin.retry_needs_admission(self.cell()) || self.at_breaker.is_some() {
            let goes = origin.with_policy(origin.follow(&mut self.follower), |policy, guarded| {
                if !may_ask {
                    self.attempt.end_claim();
                } else if self.attempt.must_ask(policy, guarded) {
                    // The line may be long, and a swap in that time must reach a first attempt.
                    self.timeout = origin.timeout(policy);
                    let parts = (&mut self.attempt, &mut self.stopwatch, &mut self.randomness);
                    if !self.at_breaker.get_or_insert_default().ask(
                        origin,
                        (policy, guarded),
                        parts,
                    ) {
                        return false;
                    }
                }
                self.attempt.admit(policy, guarded);
                is_timed |= policy.flags.has(Flags::CLOCK);
                true
            });
            if !goes {
                return self.has_line_wait();
            }
        }
        self.begin_attempt(origin, is_timed);
        false
    }

    #[inline(always)]
    fn begin_attempt(&mut self, origin: &Origin<'_>, is_timed: bool) {
        if let Some(timeout) = &mut self.timeout {
            *timeout = origin.cut_to_caller(*timeout);
        }
        self.stopwatch.begin_attempt(is_timed);
        self.prepare_mark();
    }

    pub(super) fn succeed(&mut self, origin: &Origin<'_>) {
        if self.last_failed > 0 || self.attempt.state().attempt() > 1 {
            self.cell()
                .or_else(|| origin.find_cell())
                .into_iter()
                .for_each(|cell| cell.counts.recovered());
        }
        self.tell_breaker_of_answer(origin);
    }

    pub(super) fn tell_breaker_of_answer(&mut self, origin: &Origin<'_>) {
        if self.attempt.ticket.is_some() && origin.kind != Kind::Message {
            let change = origin.read(|_, guarded| {
                let guarded = guarded.filter(|guarded| !guarded.is_calm());
                let now = guarded.map(|_| self.stopwatch.now()).unwrap_or_default();
                self.attempt.witness_success(guarded, now)
            });
            origin.report_change(change);
        }
    }

    /// `failure` is given the time, which is zero if the policy has no use for it.
    #[inline]
    pub(super) fn decide<'f>(
        &mut self,
        origin: &Origin<'_>,
        verdict: Verdict,
        failure: impl FnOnce(Duration) -> Failure<'f>,
    ) -> Decision {
        (self.last_failed, self.marked_attempt) = (self.attempt.state().attempt(), None);
        origin.with_policy(origin.follow(&mut self.follower), |policy, guarded| {
            let (ran_for, now) = match policy.flags {
                Flags::NONE => Default::default(),
                _ => (self.stopwatch.attempt_time(), self.stopwatch.now()),
            };
            let mut failure = failure(now)
                .ran_for(ran_for)
                .timed_out(std::mem::take(&mut self.timed_out))
                .callers_time(origin.callers_time());
            failure.of_loop = origin.kind == Kind::Loop;
            if nested::may_be_inside() || policy.flags.has(Flags::BREAKER) {
                let (attempt, randomness) = (&mut self.attempt, &mut self.randomness);
                let failed = (&mut failure, verdict);
                consult_others(origin, (policy, guarded), attempt, failed, now, randomness);
            }
            if self.at_breaker.as_ref().is_some_and(|at| at.is_cancelled) {
                failure.veto = Some(Reason::Cancelled);
            }
            let decision = self.attempt.fail(policy, guarded, &failure, now, &mut self.randomness);
            self.timeout = origin.timeout(policy);
            self.forbids_inner_for = match policy.inner_retries {
                true => None,
                false => Some(policy.reset_after.unwrap_or(Duration::MAX)),
            };
            decision
        })
    }

    /// Reports what has been decided, and begins the wait if there is one.
    #[inline]
    pub(super) fn announce<'a>(
        &mut self,
        origin: &Origin<'a>,
        decision: Decision,
        error: ErrorText<'_>,
    ) -> Event<'a> {
        let event = origin.event(self.last_failed, None, decision);
        origin.report(self.cell(), &event, error);
        if let Decision::Wait(wait) = decision {
            self.wait = self.stopwatch.begin_wait(wait);
        }
        event
    }
}

/// Tells the breaker of a failure. That, or an outer call, may veto a retry.
#[cold]
#[inline(never)]
fn consult_others(
    origin: &Origin<'_>,
    (policy, guarded): (&Policy, Option<Guarded<'_>>),
    attempt: &mut Attempt,
    (failure, verdict): (&mut Failure<'_>, Verdict),
    now: Duration,
    randomness: &mut Randomness,
) {
    if origin.kind != Kind::Message {
        failure.veto = failure.veto.or(nested::forbids_retries().then_some(Reason::CallerRetries));
        let is_down = verdict.is_down();
        let change = attempt.witness_failure(policy, guarded, failure, is_down, now, randomness);
        origin.report_change(change);
    }
}
