//! An attempt's dealings with its breaker, with no I/O: whether it may go, and what it showed.

use std::task::Waker;
use std::time::Duration;

use super::{Attempt, BreakerOpen};
use crate::guards::{Change, Claim, GateId, Guarded, Turn};
use crate::machine::{Failure, Randomness, State};
use crate::policy::{Breaker, Policy};
use crate::reason::Reason;

/// The first in line wakes the next, but it may be a future that nobody polls. So the others ask
/// again unwoken, after as long as they have waited, within these bounds.
const UNWOKEN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// A call whose `Caller` is nearly out of time asks again no more often than this.
const SOONEST: Duration = Duration::from_millis(10);

/// What a breaker says to a call that wants to make an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Admission {
    /// Admit the attempt.
    Go,
    /// Ask again when woken, or after this long.
    Wait(Duration),
    /// Give up, with an error made from this.
    Refused(BreakerOpen),
}

/// What is true of a call as it asks.
#[derive(Clone, Copy, Debug)]
pub struct Asking<'a> {
    /// On the clock of the guards.
    pub now: Duration,
    /// The most that anything but its policy lets it wait.
    pub time_left: Duration,
    /// Whether it can make an error without an attempt. If not, it makes one last attempt instead.
    pub can_be_refused: bool,
    /// Woken when it should ask again.
    pub waker: &'a Waker,
}

/// What a call keeps from the first time that it finds its breaker open.
#[derive(Debug)]
pub(super) struct Visit {
    claim: Option<Claim>,
    /// Its time in line, as of when it last asked.
    waited: Duration,
    /// When it last asked, if it was told to wait.
    asked_at: Option<Duration>,
    /// How far it had got when it first came, and the destination's hint at that time.
    came_with: (State, Duration),
    /// The default of `wait`: how long any policy since then could still have made it wait. It never
    /// shrinks, or a swap to `hold` would let a whole line go at once.
    default_wait: Duration,
    /// It could wait no longer, and has been let through for want of an error.
    is_on_last_attempt: bool,
}

impl Attempt {
    /// Whether the call must [`ask`](Self::ask) before it is admitted.
    #[inline]
    pub fn must_ask(&self, policy: &Policy, guarded: Option<Guarded<'_>>) -> bool {
        self.is_in_line() || policy.breaker.is_some() && guarded.is_some_and(Guarded::is_open)
    }

    /// Asks the breaker whether the next attempt may go.
    pub fn ask(
        &mut self,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        Asking { now, time_left, can_be_refused, waker }: Asking<'_>,
        randomness: &mut Randomness,
    ) -> Admission {
        let Some((breaker, guarded)) = policy.breaker.zip(guarded) else {
            self.visit = None;
            return Admission::Go;
        };
        let visit = self.visit.get_or_insert_with(|| Visit::new(self.state, guarded.hint()));
        visit.lengthen_default_wait(policy);
        visit.waited +=
            visit.asked_at.take().map_or(Duration::ZERO, |then| now.saturating_sub(then));
        let to_deadline = self.state.time_to_deadline(policy, now);
        let left = visit.patience(breaker).min(time_left).min(to_deadline);
        let spare = visit.time_to_spare(policy, time_left);

        let can_wait = !left.is_zero() && (!spare.is_zero() || guarded.is_open());
        let waker = can_wait.then(|| waker.clone());
        match guarded.ask(breaker, &mut visit.claim, waker, now, randomness) {
            Turn::Go => Admission::Go,
            Turn::Wait(timer) => {
                visit.asked_at = Some(now);
                let timer = timer.unwrap_or(visit.waited.clamp(UNWOKEN.0, UNWOKEN.1));
                // A closing wakes only the first in line, so one with no time to spare looks for it.
                let look = if spare.is_zero() { (time_left / 2).max(SOONEST) } else { spare };
                Admission::Wait(timer.min(look).min(left))
            }
            // It was to go out of turn, but the breaker has just opened again.
            Turn::Refused { .. } if !can_wait && !left.is_zero() => {
                visit.asked_at = Some(now);
                Admission::Wait(SOONEST.min(left))
            }
            Turn::Refused { next_probe } if can_be_refused => {
                self.visit = None;
                Admission::Refused(BreakerOpen { next_probe })
            }
            Turn::Refused { .. } => {
                visit.is_on_last_attempt = true;
                Admission::Go
            }
        }
    }

    /// Tells the breaker of a success.
    pub fn witness_success(
        &mut self,
        guarded: Option<Guarded<'_>>,
        now: Duration,
    ) -> Option<Change> {
        let change =
            self.ticket.take().zip(guarded).and_then(|(ticket, guarded)| guarded.up(ticket, now));
        self.visit = None;
        change
    }

    /// Tells the breaker of a failure, before [`fail`](Self::fail) decides on it. `is_down` is the
    /// call's own verdict on the error. If the call cannot wait for the breaker, `failure` becomes final.
    pub fn witness_failure(
        &mut self,
        policy: &Policy,
        guarded: Option<Guarded<'_>>,
        failure: &mut Failure<'_>,
        is_down: bool,
        now: Duration,
        randomness: &mut Randomness,
    ) -> Option<Change> {
        let (breaker, guarded) = policy.breaker.zip(guarded)?;
        let starts_afresh = failure.starts_afresh(policy);
        // An attempt that outlived its `Caller` says only that the caller was in a hurry.
        let ticket = self.ticket.take().filter(|_| failure.callers_time != Some(Duration::ZERO));
        let change = ticket.and_then(|ticket| match is_down || failure.timed_out {
            true => {
                let is_first = self.state.attempt() == 1 || starts_afresh;
                let change = guarded.down(breaker, (ticket, is_first), now, randomness);
                if let Some(hint) = failure.retry_after
                    && policy.max_retry_after().is_none_or(|longest| hint <= longest)
                {
                    guarded.note_hint(hint);
                }
                change
            }
            false => guarded.up(ticket, now),
        });
        self.end_claim();
        self.visit.take_if(|_| starts_afresh);

        let cannot_wait = match &self.visit {
            Some(visit) => visit.is_on_last_attempt || visit.patience(breaker).is_zero(),
            None => breaker.wait() == Some(Duration::ZERO),
        };
        if cannot_wait && guarded.is_open() {
            failure.veto = Some(Reason::BreakerOpen);
        }
        change
    }

    #[inline]
    pub(super) fn is_in_line(&self) -> bool {
        self.visit.as_ref().is_some_and(|visit| visit.asked_at.is_some())
    }

    /// The breaker whose probe it is.
    #[inline]
    pub(super) fn probe_of(&self) -> Option<GateId> {
        self.visit.as_ref()?.claim.as_ref()?.probe_of()
    }

    /// Leaves the line, but keeps the place for when the call asks again.
    pub(super) fn step_aside(&self) {
        let claim = self.visit.as_ref().and_then(|visit| visit.claim.as_ref());
        claim.filter(|_| self.is_in_line()).into_iter().for_each(Claim::release);
    }

    /// Leaves the line, or stops being the probe.
    pub(super) fn end_claim(&mut self) {
        if let Some(visit) = &mut self.visit {
            (visit.claim, visit.asked_at) = (None, None);
        }
    }
}

impl Visit {
    fn new(state: State, hint: Duration) -> Box<Self> {
        let (claim, waited, asked_at, default_wait, is_on_last_attempt) = Default::default();
        let came_with = (state, hint);
        Box::new(Self { claim, waited, asked_at, came_with, default_wait, is_on_last_attempt })
    }

    fn lengthen_default_wait(&mut self, policy: &Policy) {
        let (state, hint) = self.came_with;
        let hinted = hint.saturating_mul(state.retries_left(policy));
        self.default_wait = self.default_wait.max(state.longest_waits_left(policy)).max(hinted);
    }

    /// What is left of `wait`.
    fn patience(&self, breaker: Breaker) -> Duration {
        breaker.wait().unwrap_or(self.default_wait).saturating_sub(self.waited)
    }

    /// How much of its `Caller`'s time pacing may still take. The attempt needs the rest: its
    /// `timeout`, or half of what the call had if that is less.
    fn time_to_spare(&self, policy: &Policy, time_left: Duration) -> Duration {
        let half = time_left.saturating_add(self.waited) / 2;
        time_left.saturating_sub(policy.timeout().map_or(half, |timeout| timeout.min(half)))
    }
}
