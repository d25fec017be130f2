//! Enforces a destination's allowance in one process, and holds those who wait. It takes no lock.
//!
//! While the breaker is open, those in line wait to be a probe: `probes`. Otherwise they wait for their
//! turns: `turns`. No thread tends either. The first of each, its *keeper*, has the timer. The others
//! sleep until they are woken, so each is woken a few times however long the line is.

mod clock;
mod probes;
mod turns;

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use self::clock::SteadyClock;
use self::probes::Probes;
use self::turns::{Hold, Turns};
use super::admission::{Admission, Asker, BreakerOpen, Rank, Waits};
use super::held_up::HeldUp;
use crate::destination::{
    Allowance, BreakerChange, Changes, Destination, Evidence, Load, Probing, Rules, Sign, Witnessed,
};
use crate::policy::Flags;
use crate::reason::Reason;

/// A keeper may be a future that nobody polls. So the others ask again unwoken, after as long as they
/// have waited, within these bounds.
const UNWOKEN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

/// Names a call while it waits, and then while it is a probe. The lowest came first.
pub(super) type Number = u64;

/// One asking, by the call with this number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Question<'a> {
    pub(super) number: Number,
    pub(super) asker: Asker<'a>,
    pub(super) rules: Rules,
    /// How many attempts hold a slot.
    pub(super) running: u32,
    pub(super) now: Duration,
}

/// An attempt that the line lets go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Start {
    pub(super) at: Duration,
    /// If so, it holds up the next probe until its number is released.
    pub(super) is_probe: bool,
    /// Whether it is to be counted among those that are running.
    pub(super) takes_slot: bool,
    /// As in [`Load`].
    pub(super) crowd: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Line {
    destination: Destination,
    clock: SteadyClock,
    numbers_given: Number,
    waiting: BTreeMap<Number, Waiter>,
    probes: Probes,
    turns: Turns,
    /// When the line began to grow, and how many have joined since.
    growth: (Duration, u64),
    /// How long the breaker was open in all, up to its last closing.
    earlier_outages: Duration,
    /// What the owner is to wake, once it has let go of its lock.
    pub(super) to_wake: Vec<Waker>,
}

#[derive(Debug)]
struct Waiter {
    rank: Rank,
    goes_first: bool,
    since: Duration,
    /// From when its `Caller` has too little time left for an attempt.
    is_late_from: Duration,
    /// It is taken out to be woken, so nobody is woken twice for one wait.
    waker: Option<Waker>,
}

impl Line {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn is_open(&self) -> bool {
        self.destination.is_open()
    }

    /// Whether the destination has asked all attempts to stay away at `now`.
    #[cfg(feature = "tokio")]
    pub(super) fn is_paused(&self, now: Duration) -> bool {
        self.allowance(Rules::default(), now).not_before > now
    }

    /// Whether no attempt need ask it, but for a written limit, or tell it of a success.
    pub(super) fn is_calm(&self) -> bool {
        self.waiting.is_empty() && self.destination.has_nothing_to_remember(self.clock.latest())
    }

    pub(super) fn new_number(&mut self) -> Number {
        self.numbers_given += 1;
        self.numbers_given
    }

    /// The time on the line's own clock, which its other methods take.
    pub(super) fn time(&mut self, now: Duration) -> Duration {
        self.clock.read(now)
    }

    /// The time on a clock that runs only while the breaker is open.
    pub(super) fn time_open(&self, now: Duration) -> Duration {
        let present = self.is_open().then(|| now.saturating_sub(self.destination.changed_at()));
        self.earlier_outages.saturating_add(present.unwrap_or_default())
    }

    /// Makes the changes that come with time alone. It is called before each asking.
    pub(super) fn catch_up(&mut self, rules: Rules, now: Duration) -> Changes {
        self.destination.follow(rules);
        let is_free = self.waiting.is_empty() && self.destination.has_outlived_limit(now);
        let throttle = is_free.then(|| self.destination.forget_limit(now)).flatten();
        // A call with no timeout may be a stream that is healthy for as long as it lasts. So if its
        // probe outlasts the lease, that counts as an answer.
        let probing = self.is_open().then(|| self.allowance(rules, now).probing).flatten();
        let breaker = probing.and_then(|it| self.probes.lasting(it, now)).and_then(|began| {
            let evidence = Evidence { began, rules, sign: Some(Sign::Up), load: Load::default() };
            self.witness(&evidence, now).changes.breaker
        });
        Changes { breaker, throttle }
    }

    pub(super) fn ask(&mut self, question: Question<'_>) -> Admission<Start> {
        let allowance = self.allowance(question.rules, question.now);
        let answer = match allowance.probing {
            Some(probing) => self.ask_to_probe(question, &allowance, probing),
            None => self.ask_for_turn(question, &allowance),
        };
        match answer {
            Admission::Wait(_) | Admission::Behind(_) => self.wake_keepers(),
            Admission::Go(_) | Admission::Refused(_) => self.leave(question.number),
        }
        answer
    }

    fn ask_to_probe(
        &mut self,
        question: Question<'_>,
        allowance: &Allowance,
        probing: Probing,
    ) -> Admission<Start> {
        let Question { number, asker, running, now, .. } = question;
        let can_wait = matches!(asker.waits, Waits::Always | Waits::WhileOpen);
        self.join(question);
        let chosen = self.probes.choose((asker.rank, number), can_wait, probing, now);
        self.wake(chosen.filter(|&chosen| chosen != number));
        let mut wait = self.probes.next(probing).saturating_sub(now);
        if self.probes.chosen() == Some(number) {
            let for_probe = Allowance { spacing: Duration::ZERO, ..*allowance };
            match self.turns.wait_for_room(&for_probe, running, now) {
                None => {
                    self.probes.begin(number, asker.may_last, now);
                    let start = self.take_turn(question, &for_probe);
                    return Admission::Go(Start { is_probe: true, crowd: None, ..start });
                }
                Some(Hold::Time(left)) => wait = left,
                Some(_) => wait = self.unwoken(number, now),
            }
        } else if can_wait && !self.probes.takes_timer(number) {
            wait = self.unwoken(number, now);
        }
        match asker.waits {
            Waits::Always | Waits::WhileOpen => {
                self.turns.leave(number);
                Admission::Wait(wait)
            }
            Waits::Never => Admission::Refused(BreakerOpen::new(Reason::BreakerOpen, wait)),
            Waits::Insists if question.rules.throttle.is_none() => {
                Admission::Go(Start { at: now, ..Start::default() })
            }
            Waits::Insists => self.ask_for_turn(question, allowance),
        }
    }

    /// With no throttle only those that have waited are paced, and that never refuses one.
    fn ask_for_turn(&mut self, question: Question<'_>, allowance: &Allowance) -> Admission<Start> {
        let Question { number, asker, rules, running, now } = question;
        if rules.throttle.is_none() && !self.waiting.contains_key(&number) {
            return Admission::Go(Start { at: now, ..Start::default() });
        }
        let room = self.turns.wait_for_room(allowance, running, now);
        if room.is_none() && self.waiting.is_empty() {
            return Admission::Go(self.take_turn(question, allowance));
        }

        let is_new = !self.waiting.contains_key(&number);
        self.join(question);
        self.probes.leave(number, self.waiting[&number].rank);
        if room.is_none() && self.turns.is_stalled(number, now) {
            // Those that are still polled take their places again.
            self.turns.clear();
            self.wake_all();
            self.join(question);
        }
        self.turns.join(number, self.waiting[&number].goes_first);
        let hold = self.turns.hold(number, room, is_new, now);
        let paused_for = allowance.not_before.saturating_sub(now);
        let is_out_of_time = asker.time_left.is_some_and(|left| left <= paused_for);
        match hold {
            None if self.is_passed_over(number, now) => {}
            None => return Admission::Go(self.take_turn(question, allowance)),
            Some(_) if rules.throttle.is_none() && asker.waits != Waits::Always => {
                return Admission::Go(self.take_turn(question, allowance));
            }
            Some(_) if rules.throttle.is_some() && is_out_of_time => {}
            Some(Hold::Time(wait)) => return Admission::Wait(wait),
            Some(Hold::SlowKeeper(wait)) => return Admission::Behind(wait.min(UNWOKEN.0)),
            Some(Hold::Others) => return Admission::Behind(self.unwoken(number, now)),
        }
        self.destination.note_lost_call();
        let next_turn = self.turns.next(allowance).saturating_sub(now);
        Admission::Refused(BreakerOpen::new(Reason::Throttled, next_turn))
    }

    /// In a line that is too long for its callers, each would come to the front with no time left, and
    /// none would be served. So one that is late gives its turn to one that is not.
    fn is_passed_over(&self, number: Number, now: Duration) -> bool {
        let is_late = |waiter: &Waiter| waiter.is_late_from <= now;
        is_late(&self.waiting[&number]) && !self.waiting.values().next_back().is_some_and(is_late)
    }

    fn take_turn(&mut self, question: Question<'_>, allowance: &Allowance) -> Start {
        let Question { number, asker, rules, running, now } = question;
        if asker.only_looks && !self.is_open() {
            return Start { at: now, ..Start::default() };
        }
        self.turns.take(number, allowance, now);
        let has_limit = self.destination.learned(now).is_some();
        let takes_slot = rules.throttle.is_some() && (has_limit || allowance.at_once.is_some());
        let crowd = has_limit.then_some(if takes_slot { running.saturating_add(1) } else { 0 });
        Start { at: now, is_probe: false, takes_slot, crowd }
    }

    /// Counts so many attempts, which have begun without asking, against the written rate.
    pub(super) fn note_unasked(&mut self, attempts: u32) {
        self.turns.note_unasked(attempts);
    }

    /// How many more attempts may begin without asking, whenever they come.
    pub(super) fn spare_turns(&self, rules: Rules, now: Duration) -> u32 {
        if self.is_calm() { self.turns.spare(&self.allowance(rules, now), now) } else { 0 }
    }

    pub(super) fn witness(&mut self, evidence: &Evidence, now: Duration) -> Witnessed {
        let witnessed = self.destination.witness(evidence, now);
        match witnessed.changes.breaker {
            Some(BreakerChange::Opened { .. }) => self.begin_outage(evidence.rules, now),
            Some(BreakerChange::Closed { open_for }) => self.end_outage(open_for, now),
            None => {}
        }
        if evidence.load.is_busy {
            self.turns.note_refusal(evidence.began, evidence.load.retries > 0);
        }
        if self.is_calm() {
            self.destination = Destination::default();
        } else if !self.waiting.is_empty() {
            self.turns.hasten(&self.allowance(evidence.rules, now));
            self.wake_keepers();
        }
        witnessed
    }

    fn begin_outage(&mut self, rules: Rules, now: Duration) {
        if self.waiting.is_empty() {
            self.growth = (now, 0);
        }
        self.turns.clear();
        self.probes.reset(now, self.waiting.iter().map(|(&number, waiter)| (waiter.rank, number)));
        if rules.throttle.is_some() {
            // Their `wait` has only now begun to run.
            self.wake_all();
        }
    }

    fn end_outage(&mut self, open_for: Duration, now: Duration) {
        self.earlier_outages = self.earlier_outages.saturating_add(open_for);
        self.probes.reset(now, std::iter::empty());
        if !self.waiting.is_empty() {
            self.destination.begin_draining(self.growth.1, now - self.growth.0, now);
        }
        self.turns
            .restart(self.waiting.iter().map(|(&number, waiter)| (number, waiter.goes_first)));
    }

    /// Takes a call out of the line, or ends its probe.
    pub(super) fn release(&mut self, number: Number) {
        self.probes.end(number);
        self.leave(number);
    }

    /// Lets whoever waits for a slot ask again.
    pub(super) fn note_free_slot(&mut self) {
        self.turns.note_free_slot();
        self.wake(self.probes.chosen());
        self.wake_keepers();
    }

    /// Has every call ask again.
    pub(super) fn wake_all(&mut self) {
        self.to_wake.extend(self.waiting.values_mut().filter_map(|waiter| waiter.waker.take()));
    }

    /// Forgets what was learnt under the breaker or the throttle, if the policy has `lost` that.
    pub(super) fn forget(&mut self, lost: Flags) {
        if lost.has(Flags::BREAKER) {
            self.destination.forget_outage();
            self.probes = Probes::default();
        }
        if lost.has(Flags::THROTTLE) {
            self.destination.forget_limit(self.clock.latest());
        }
        self.wake_all();
    }

    /// What holds its calls up, if anything does. `now` is on the caller's clock.
    pub(super) fn held_up(&self, now: Duration) -> Option<HeldUp> {
        let now = self.clock.peek(now);
        let slowed_at = self.destination.slowed_at();
        let is_forgotten = self.waiting.is_empty() && self.destination.has_outlived_limit(now);
        let slowed_at = slowed_at.filter(|_| !is_forgotten);
        let (reason, since) = match slowed_at {
            _ if self.is_open() => (Reason::BreakerOpen, self.destination.changed_at()),
            Some(since) => (Reason::Throttled, since),
            None => (Reason::Throttled, (!self.waiting.is_empty()).then_some(self.growth.0)?),
        };
        let (rate, concurrency) = self.destination.learned(now).filter(|_| !is_forgotten).unzip();
        let paused_until = self.allowance(Rules::default(), now).not_before;
        Some(HeldUp {
            key: None,
            reason,
            held_for: now.saturating_sub(since),
            paused_for: paused_until.saturating_sub(now),
            rate,
            concurrency: concurrency.flatten(),
            calls_in_line: self.len(),
        })
    }

    fn allowance(&self, rules: Rules, now: Duration) -> Allowance {
        self.destination.allowance(rules, self.probes.last_start(), now)
    }

    fn join(&mut self, Question { number, asker, rules, now, .. }: Question<'_>) {
        if self.waiting.is_empty() && !self.is_open() {
            self.growth = (now, 0);
        }
        let waiter = self.waiting.entry(number).or_insert_with(|| {
            self.growth.1 += 1;
            let is_throttled = rules.throttle.is_some();
            let in_time_for = asker.in_time_for.filter(|_| is_throttled);
            Waiter {
                rank: asker.rank,
                goes_first: is_throttled && asker.is_retry,
                since: now,
                is_late_from: in_time_for.map_or(Duration::MAX, |time| now.saturating_add(time)),
                waker: None,
            }
        });
        waiter.waker = Some(asker.waker.clone());
        if self.destination.is_open() {
            self.probes.join(number, waiter.rank);
        }
    }

    fn leave(&mut self, number: Number) {
        if let Some(waiter) = self.waiting.remove(&number) {
            self.probes.leave(number, waiter.rank);
            self.turns.leave(number);
        }
        if self.waiting.is_empty() {
            self.destination.end_draining();
        }
        self.wake_keepers();
    }

    fn unwoken(&self, number: Number, now: Duration) -> Duration {
        now.saturating_sub(self.waiting[&number].since).clamp(UNWOKEN.0, UNWOKEN.1)
    }

    /// Wakes each keeper that has no timer, or one that is out of date.
    fn wake_keepers(&mut self) {
        for keeper in [self.probes.keeper_to_wake(), self.turns.keeper_to_wake()] {
            self.wake(keeper);
        }
    }

    fn wake(&mut self, number: Option<Number>) {
        let waiter = number.and_then(|number| self.waiting.get_mut(&number));
        self.to_wake.extend(waiter.and_then(|waiter| waiter.waker.take()));
    }
}

#[cfg(test)]
mod tests;
