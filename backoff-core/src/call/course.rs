//! The rules of one call, with no I/O: when it waits for its destination, and what a failure costs it.
//!
//! A [`Course`] is told the policy, the guards and the time. [`Call`](super::Call) finds those for a real
//! call, and the simulator brings its own.

use std::sync::Arc;
use std::time::Duration;

use super::visit::{Asking, Patience, Visit};
use crate::destination::{Changes, Failed, Load, Rules, Sign};
use crate::guards::{Admission, Asker, BreakerOpen, Gate, Guarded, Permit, Rank};
use crate::machine::{Decision, Excuse, Failure, Randomness, State};
use crate::policy::{Flags, Policy};
use crate::reason::Reason;

/// One call's count, and its time in line.
#[derive(Debug, Default)]
pub struct Course {
    pub(crate) state: State,
    /// Whether the call has added its share to the budget.
    has_earned: bool,
    visit: Option<Box<Visit>>,
}

/// What a failure says of the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shows {
    /// That it is down.
    Down,
    /// That it is up, since it has answered.
    Up,
    /// The fault was our own side's.
    Nothing,
}

impl Course {
    /// That of a call which has had an attempt, and is now at `state`.
    pub(crate) fn resuming(state: State) -> Self {
        Self { state, has_earned: true, visit: None }
    }

    /// Asks whether the next attempt may begin. `asking` is called only if the destination has been
    /// failing or has a written limit, and gives `None` for an attempt that goes whatever it allows.
    pub fn admit<'a>(
        &mut self,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        asking: impl FnOnce(&Arc<Gate>) -> Option<Asking<'a>>,
    ) -> (Admission<Permit>, Changes) {
        let gate = guarded.and_then(|guarded| match policy.flags.has(Flags::LIMIT) {
            true => Some(guarded.gate()),
            false => guarded.troubled(policy.flags),
        });
        let go = |permit| (Admission::Go(permit), Changes::default());
        let answer = match gate.as_ref().filter(|_| policy.flags.has(Flags::LINE)) {
            None => go(Permit::default()),
            Some(gate) => match asking(gate) {
                Some(asking) => self.ask(policy, gate, asking),
                None => go(Permit::unasked(Duration::ZERO)),
            },
        };
        if answer.0.wait().is_none() {
            self.visit.iter_mut().for_each(|visit| visit.end_wait());
        }
        if matches!(answer.0, Admission::Go(_))
            && !std::mem::replace(&mut self.has_earned, true)
            && let Some((budget, gate)) = policy.budget.zip(gate)
        {
            gate.bucket.deposit(budget);
        }
        answer
    }

    fn ask(
        &mut self,
        policy: &Policy,
        gate: &Arc<Gate>,
        asking: Asking<'_>,
    ) -> (Admission<Permit>, Changes) {
        let Asking { now, can_be_refused, is_repeatable, is_timed, is_inside_probe, .. } = asking;
        let to_deadline = self.state.time_to_deadline(policy, now);
        let visit = Visit::at(&mut self.visit, gate);
        let rank = match visit.id {
            _ if !is_repeatable || policy.max == Some(0) => Rank::Unrepeatable,
            Some(_) => Rank::Tried,
            None => Rank::Untried,
        };
        let Patience { waits, looks_after } = visit.patience(policy, &asking, to_deadline);
        let time_left = can_be_refused.then_some(to_deadline.min(asking.time_left));
        let has_caller = can_be_refused && asking.time_left != Duration::MAX;
        let asker = Asker {
            may_last: !is_timed,
            is_retry: self.state.attempt() > 1 || visit.id.is_some() || asking.is_inside_attempt,
            time_left,
            in_time_for: has_caller.then(|| visit.callers_time_to_spare(policy, asking.time_left)),
            ..Asker::new(rank, waits, asking.waker)
        };

        let (answer, changes) = gate.ask(&mut visit.place, asker, Rules::of(policy), now);
        let is_for_breaker = policy.throttle.is_none() || gate.is_open();
        visit.was_held |= answer.wait().is_some() && is_for_breaker && !is_inside_probe;
        let looks_after = looks_after.filter(|_| is_for_breaker).or(time_left);
        let answer = answer.within(looks_after.unwrap_or(Duration::MAX));
        let mark = |permit: Permit| match is_inside_probe {
            true => permit.past_breaker(Duration::ZERO),
            false => permit,
        };
        (answer.map(mark), changes)
    }

    /// Gives up the call's place in line. Its `wait` runs on.
    pub(crate) fn leave_line(&mut self) {
        self.visit.iter_mut().for_each(|visit| visit.place = None);
    }

    /// The same, for a call that ends there. It gives what the call's error is made from.
    pub(crate) fn give_up_place(&mut self, policy: &Policy) -> BreakerOpen {
        self.leave_line();
        let is_open = self.visit.as_ref().is_some_and(|visit| visit.gate.is_open());
        let is_throttled = policy.throttle.is_some() && !is_open;
        let reason = if is_throttled { Reason::Throttled } else { Reason::BreakerOpen };
        BreakerOpen::new(reason, Duration::ZERO)
    }

    /// Tells the destination that it has answered the attempt with this permit.
    pub fn succeed(
        &mut self,
        permit: &Permit,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        now: impl FnOnce() -> Duration,
    ) -> Changes {
        self.visit = None;
        let Some((guarded, gate)) = guarded.and_then(|it| Some((it, it.troubled(policy.flags)?)))
        else {
            return Changes::default();
        };
        let shown = (Some(Sign::Up), Load::default().of_attempt(self.state.attempt()));
        let witness = || gate.witness(permit, shown, Rules::of(policy), now()).changes;
        let changes = (!gate.is_calm()).then(witness).unwrap_or_default();
        if gate.is_calm() && !policy.flags.has(Flags::LIMIT) {
            drop(gate);
            guarded.tidy();
        }
        changes
    }

    /// Tells the destination of a failure, and decides what follows it.
    #[inline]
    pub fn fail(
        &mut self,
        shown: (&Permit, Shows),
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        mut failure: Failure<'_>,
        randomness: &mut Randomness,
    ) -> (Decision, Changes) {
        let (now, mut changes) = (failure.now, Changes::default());
        if let Some(guarded) = guarded.filter(|_| policy.flags.has(Flags::LINE)) {
            let excused;
            (excused, changes) =
                self.tell_of_failure(shown, policy, guarded, &mut failure, randomness);
            if let Some(decision) = excused {
                return (decision, changes);
            }
        }
        (self.decide(policy, guarded, failure, now, randomness), changes)
    }

    /// Gives a decision if the breaker puts the failure down to an outage. It may veto a retry instead.
    fn tell_of_failure(
        &mut self,
        (permit, shows): (&Permit, Shows),
        policy: &Policy,
        guarded: Guarded<'_>,
        failure: &mut Failure<'_>,
        randomness: &mut Randomness,
    ) -> (Option<Decision>, Changes) {
        self.visit.take_if(|_| failure.starts_afresh(policy));
        let gate = guarded.gate();
        let visit = Visit::at(&mut self.visit, &gate);
        let wait_left = policy.breaker.map_or(Duration::ZERO, |it| visit.wait_left(policy, it));
        let could_wait = failure.retryable
            && failure.veto.is_none()
            && policy.max != Some(0)
            && permit.was_asked_for()
            && !failure.starts_afresh(policy)
            && wait_left > failure.retry_after.unwrap_or_default();
        let sign = match shows {
            // An attempt that outlived its `Caller` says only that the caller was in a hurry.
            _ if failure.callers_time == Some(Duration::ZERO) => None,
            Shows::Nothing => None,
            Shows::Up if !failure.timed_out => Some(Sign::Up),
            Shows::Up | Shows::Down => Some(Sign::Down(Failed {
                id: *visit.id.get_or_insert_with(|| gate.new_id()),
                is_probe: permit.is_probe() && could_wait,
                last_of: self.state.attempts_if_last(policy).filter(|_| could_wait),
                blocks_others: false,
            })),
        };
        let load = Load::of_failure(failure.busy, failure.retry_after, policy);
        let load = load.of_attempt(self.state.attempt());
        let witnessed = gate.witness(permit, (sign, load), Rules::of(policy), failure.now);

        let is_down = matches!(sign, Some(Sign::Down(_)));
        let is_mistimed = std::mem::take(&mut visit.was_held) && is_down && could_wait;
        if witnessed.is_spared || is_mistimed {
            // This wait is the outage's too, so it comes out of `wait`.
            let wait = self.state.excuse(Excuse::Outage, policy, failure, randomness);
            let wait = wait.map(|wait| wait.min(wait_left)).inspect(|wait| visit.waited += *wait);
            return (Some(wait.map_or_else(Decision::Stop, Decision::Wait)), witnessed.changes);
        }
        let has_used_wait =
            policy.breaker.is_some_and(|it| it.wait().is_some()) && wait_left.is_zero();
        if (visit.is_on_last_attempt || has_used_wait) && gate.is_open() {
            failure.veto = failure.veto.or(Some(Reason::BreakerOpen));
        }
        (None, witnessed.changes)
    }

    /// Spends an attempt, and a token. `now` is on the clock of the guards, which a stored message's
    /// `failure` is not.
    #[inline]
    pub(crate) fn decide(
        &mut self,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        failure: Failure<'_>,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Decision {
        self.has_earned = true;
        let pays = failure.retryable && failure.budget(policy).is_some();
        match guarded.filter(|_| pays).map(Guarded::gate) {
            None => self.state.decide_on(policy, &failure, randomness),
            Some(gate) => {
                self.state.decide(policy, failure.paying_from(&gate.bucket, now), randomness)
            }
        }
    }
}
