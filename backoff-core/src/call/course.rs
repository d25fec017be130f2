//! The rules of one call, with no I/O: when it waits for its destination, and what a failure costs it.
//!
//! A [`Course`] is told the policy, the guards and the time. [`Call`](super::Call) finds those for a real
//! call, and the simulator brings its own.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::destination::{Change, Failed, Sign};
use crate::guards::{Admission, Asker, Gate, Guarded, Permit, Place, Rank, Waits};
use crate::machine::{Decision, Excuse, Failure, Randomness, State};
use crate::policy::{Breaker, Policy};
use crate::reason::Reason;

/// A call whose `Caller` is nearly out of time asks again no more often than this.
const SOONEST: Duration = Duration::from_millis(10);

/// One call's count, and its time at a breaker.
#[derive(Debug, Default)]
pub struct Course {
    pub(crate) state: State,
    /// Whether the call has added its share to the budget.
    has_earned: bool,
    visit: Option<Box<Visit>>,
}

/// What a call keeps once it has failed under a breaker, or found one open.
#[derive(Debug)]
struct Visit {
    /// While this is held, the destination's key is not forgotten.
    gate: Arc<Gate>,
    /// What the destination knows the call by, once it has failed there.
    id: Option<u32>,
    place: Option<Place>,
    /// What it has used of `wait`.
    waited: Duration,
    /// When it last asked, if it was told to wait.
    asked_at: Option<Duration>,
    /// The longest that `wait` has been by default. A swap never shortens it, or a whole line would go at once.
    default_wait: Duration,
    /// Whether its attempt has waited in line. The breaker has then chosen its time, as for a probe.
    was_held: bool,
    /// Whether it could wait no longer, and was let through only for want of an error.
    is_on_last_attempt: bool,
}

/// What is true of a call as it asks to make an attempt.
#[derive(Clone, Copy, Debug)]
pub struct Asking<'a> {
    /// On the clock of the guards.
    pub now: Duration,
    /// The most that anything but its policy lets it wait.
    pub time_left: Duration,
    /// Whether it can make an error without an attempt. If not, it makes one last attempt instead.
    pub can_be_refused: bool,
    /// Whether it could be sent again after a failure, if its policy allowed.
    pub is_repeatable: bool,
    /// Whether its attempt has a timeout.
    pub is_timed: bool,
    /// Woken when it should ask again.
    pub waker: &'a Waker,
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

/// The default of a breaker's `wait`: as long as the policy's own waits could take.
pub(crate) fn default_wait(policy: &Policy) -> Duration {
    State::new().longest_waits_left(policy)
}

impl Course {
    /// That of a call which has had an attempt, and is now at `state`.
    pub(crate) fn resuming(state: State) -> Self {
        Self { state, has_earned: true, visit: None }
    }

    /// Asks whether the next attempt may begin. `asking` is called only if the destination has been
    /// failing, and gives `None` for an attempt that goes whatever the breaker says.
    pub fn admit<'a>(
        &mut self,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        asking: impl FnOnce(&Arc<Gate>) -> Option<Asking<'a>>,
    ) -> (Admission<Permit>, Option<Change>) {
        let gate = guarded.and_then(|guarded| guarded.troubled(policy.flags));
        let answer = match policy.breaker.zip(gate.as_ref()) {
            None => (Admission::Go(Permit::default()), None),
            Some((breaker, gate)) => match asking(gate) {
                Some(asking) => self.ask(policy, breaker, gate, asking),
                None => (Admission::Go(Permit::unasked(Duration::ZERO)), None),
            },
        };
        if !matches!(answer.0, Admission::Wait(_)) {
            self.leave_line();
            self.visit.iter_mut().for_each(|visit| visit.asked_at = None);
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
        breaker: Breaker,
        gate: &Arc<Gate>,
        Asking { now, time_left, can_be_refused, is_repeatable, is_timed, waker }: Asking<'_>,
    ) -> (Admission<Permit>, Option<Change>) {
        let rank = match self.visit.as_ref().and_then(|visit| visit.id) {
            _ if !is_repeatable || policy.max == Some(0) => Rank::Unrepeatable,
            Some(_) => Rank::Tried,
            None => Rank::Untried,
        };
        let to_deadline = self.state.time_to_deadline(policy, now);
        let time_left_in_all = to_deadline.min(time_left);
        let visit = Visit::at(&mut self.visit, gate);
        visit.waited += visit.asked_at.map_or(Duration::ZERO, |then| now.saturating_sub(then));
        let left = visit.wait_left(policy, breaker).min(time_left_in_all);
        let spare = visit.time_to_spare(policy, time_left, to_deadline);
        // Only a written `wait`, a deadline or a `Caller` ends a call. After the default `wait` it goes
        // on as if there were no breaker.
        let must_end = time_left_in_all.is_zero() || breaker.wait().is_some();
        let waits = match (left.is_zero(), spare.is_zero()) {
            (false, false) => Waits::Always,
            (false, true) => Waits::WhileOpen,
            (true, _) if must_end && can_be_refused => Waits::Never,
            (true, _) => Waits::Insists,
        };
        visit.is_on_last_attempt = waits == Waits::Insists && must_end;
        visit.asked_at = Some(now);

        let asker = Asker { rank, waits, may_last: !is_timed, waker };
        match gate.ask(&mut visit.place, asker, breaker, now) {
            (Admission::Wait(wait), change) => {
                visit.was_held = true;
                // A closing wakes only the first in line, so one with no time to spare looks for it.
                let look =
                    if spare.is_zero() { (time_left_in_all / 2).max(SOONEST) } else { spare };
                (Admission::Wait(wait.min(look).min(left)), change)
            }
            other => other,
        }
    }

    /// Gives up the call's place in line. Its `wait` runs on.
    pub(crate) fn leave_line(&mut self) {
        self.visit.iter_mut().for_each(|visit| visit.place = None);
    }

    /// Tells the destination that it has answered the attempt with this permit.
    pub fn succeed(
        &mut self,
        permit: &Permit,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        now: impl FnOnce() -> Duration,
    ) -> Option<Change> {
        self.visit = None;
        let (guarded, gate) =
            guarded.and_then(|guarded| Some((guarded, guarded.troubled(policy.flags)?)))?;
        let witness = || gate.witness(permit, Sign::Up, policy.breaker, now()).change;
        let change = (!gate.is_calm()).then(witness).flatten();
        if gate.is_calm() {
            drop(gate);
            guarded.tidy();
        }
        change
    }

    /// Tells the destination of a failure, and decides what follows it.
    #[inline]
    pub fn fail(
        &mut self,
        (permit, shows): (&Permit, Shows),
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        mut failure: Failure<'_>,
        randomness: &mut Randomness,
    ) -> (Decision, Option<Change>) {
        let (now, mut change) = (failure.now, None);
        if let Some((breaker, guarded)) = policy.breaker.zip(guarded) {
            self.visit.take_if(|_| failure.starts_afresh(policy));
            let gate = guarded.gate();
            let visit = Visit::at(&mut self.visit, &gate);
            let wait_left = visit.wait_left(policy, breaker);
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
            let witnessed =
                sign.map(|sign| gate.witness(permit, sign, Some(breaker), now)).unwrap_or_default();
            change = witnessed.change;
            let is_down = matches!(sign, Some(Sign::Down(_)));
            let is_mistimed = std::mem::take(&mut visit.was_held) && is_down && could_wait;
            if witnessed.is_spared || is_mistimed {
                // This wait is the outage's too, so it comes out of `wait`.
                let wait = self.state.excuse(Excuse::Outage, policy, &failure, randomness);
                let wait =
                    wait.map(|wait| wait.min(wait_left)).inspect(|wait| visit.waited += *wait);
                return (wait.map_or_else(Decision::Stop, Decision::Wait), change);
            }
            let is_out_of_time =
                visit.is_on_last_attempt || breaker.wait().is_some() && wait_left.is_zero();
            if is_out_of_time && gate.is_open() {
                failure.veto = failure.veto.or(Some(Reason::BreakerOpen));
            }
        }
        (self.decide(policy, guarded, failure, now, randomness), change)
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
        match guarded.filter(|_| policy.budget.is_some() && failure.retryable).map(Guarded::gate) {
            None => self.state.decide_on(policy, &failure, randomness),
            Some(gate) => {
                self.state.decide(policy, failure.paying_from(&gate.bucket, now), randomness)
            }
        }
    }
}

impl Visit {
    /// The call's visit, which is now to this gate. A redirect can take a call to another.
    fn at<'v>(visit: &'v mut Option<Box<Self>>, gate: &Arc<Gate>) -> &'v mut Self {
        let visit = visit.get_or_insert_with(|| {
            let (id, place, waited, asked_at, default_wait, was_held, is_on_last_attempt) =
                Default::default();
            let gate = Arc::clone(gate);
            Box::new(Self {
                gate,
                id,
                place,
                waited,
                asked_at,
                default_wait,
                was_held,
                is_on_last_attempt,
            })
        });
        if !Arc::ptr_eq(&visit.gate, gate) {
            (visit.gate, visit.id) = (Arc::clone(gate), None);
        }
        visit
    }

    fn wait_left(&mut self, policy: &Policy, breaker: Breaker) -> Duration {
        let wait = breaker.wait().unwrap_or_else(|| {
            self.default_wait = self.default_wait.max(default_wait(policy));
            self.default_wait
        });
        wait.saturating_sub(self.waited)
    }

    /// How much time pacing may still take. Of its `Caller`'s time the attempt needs its `timeout`, or half
    /// of what the call had if that is less. A quarter of the time to its deadline is kept for retries.
    fn time_to_spare(&self, policy: &Policy, callers: Duration, to_deadline: Duration) -> Duration {
        let half = callers.saturating_add(self.waited) / 2;
        let for_attempt = policy.timeout().map_or(half, |timeout| timeout.min(half));
        let for_retries = to_deadline.saturating_add(self.waited) / 4;
        callers.saturating_sub(for_attempt).min(to_deadline.saturating_sub(for_retries))
    }
}
