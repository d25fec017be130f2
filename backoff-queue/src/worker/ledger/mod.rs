//! Every decision of a worker. It does no I/O and reads no clock: it is told of each [`Event`] and
//! of the time, and gives [`Order`]s.
//!
//! A turn and a renewal may be on their way at once, and neither waits for the other. Whatever
//! depends on time alone, such as cancelling a handler or giving up a shutdown, waits for neither.

mod destinations;
mod holdings;
mod messages;
mod renewals;
mod room;
mod shutdown;
#[cfg(test)]
mod tests;
mod timing;

use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{Allowance, StateError};
use backoff_core::machine::State;
use destinations::Destinations;
use holdings::Holdings;
pub(super) use messages::{Assignment, Ending, Event, Failure, News, Order, StoreClock, is_fatal};
pub(super) use renewals::Route;
use renewals::Routes;
use shutdown::{Progress, Shutdown};
use timing::Timing;

use crate::limits::BATCH;
use crate::store::{Claimed, Quota, Renewal, Turn, Worked, Written, micros};
use crate::{Error, ErrorKind};

/// The longest that a worker with room goes without asking, in case a hint was missed.
const POLL: Duration = Duration::from_millis(250);
/// For this long after an outage, a lease that has ended is put down to the outage. By then the
/// worker that held it has had time to reconnect.
const AFTERMATH: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) lease: Duration,
    pub(super) concurrency: usize,
    pub(super) per_key: u32,
    pub(super) keep_done: Duration,
    pub(super) passes_dead_letters: bool,
    pub(super) grace: Duration,
    pub(super) until_empty: bool,
}

pub(super) struct Ledger<E> {
    settings: Settings,
    timing: Timing,
    holdings: Holdings<E>,
    destinations: Destinations,
    throttle: Written,
    clock: StoreClock,
    /// With how many settlements it carries.
    turn: Option<Sent<usize>>,
    /// Whether a turn that was never answered may have claimed jobs. The next hands them back.
    unheard_claim: bool,
    routes: Routes,
    /// The number of the last turn, and of the last that was answered.
    turns: (u64, u64),
    /// The token of the last turn, and the number of the last claim.
    token: i64,
    number: u64,
    /// When to ask for jobs next. `None` if the answer to a turn is to say.
    claim_at: Option<Instant>,
    /// The end of the wait after a failed turn.
    turn_at: Instant,
    gathering: Option<Gathering>,
    /// When leases are next looked over.
    sweep_at: Instant,
    /// Why the last turn failed, if it did.
    outage: Option<Error>,
    aftermath_end: Instant,
    shutdown: Option<Shutdown>,
    /// Why the worker is stopping, if it was not asked to.
    failure: Option<Error>,
}

/// A call that has not been answered.
struct Sent<T> {
    at: Instant,
    span: Duration,
    content: T,
}

/// After jobs start, the next turn waits a moment for them. If they are quick it settles them all,
/// and one full turn costs the store less than two that are half full.
struct Gathering {
    until: Instant,
    /// It ends early when the tasks are down to this many, as there were before.
    tasks: usize,
}

impl<E> Ledger<E> {
    /// Tokens count up from `token`, which must be random.
    pub(super) fn new(settings: Settings, token: i64, now: Instant) -> Self {
        Self {
            settings,
            timing: Timing::new(settings.lease),
            holdings: Holdings::new(&settings, now),
            destinations: Destinations::default(),
            throttle: Written::NONE,
            clock: StoreClock { said: Duration::ZERO, heard: now },
            turn: None,
            unheard_claim: false,
            routes: Routes::new(now),
            turns: (0, 0),
            token,
            number: 0,
            claim_at: Some(now),
            turn_at: now,
            gathering: None,
            sweep_at: now,
            outage: None,
            aftermath_end: now,
            shutdown: None,
            failure: None,
        }
    }

    /// Takes in the limits that are written in the policy, which may have been swapped.
    pub(super) fn follow(&mut self, Allowance { written_spacing, burst, at_once, .. }: Allowance) {
        // A whole burst must be paid for at a time that a store can hold.
        const LONGEST: i64 = 1 << 50;
        let spacing = micros(written_spacing).min(LONGEST);
        let burst = i64::from(burst).min(LONGEST / spacing.max(120_000_000)) as u32;
        self.throttle = Written { spacing, burst, at_once: at_once.unwrap_or(u32::MAX) };
    }

    /// Takes in what has happened since the last step, and says what to do about it.
    pub(super) fn step(
        &mut self,
        events: impl IntoIterator<Item = Event<E>>,
        now: Instant,
    ) -> Vec<Order<E>> {
        let fatal = events.into_iter().find_map(|event| self.receive(event, now).err());
        match fatal.map(Err).or_else(|| self.wind_down(now)) {
            Some(outcome) => self.order(Order::Exit(outcome)),
            None => self.advance(now),
        }
        std::mem::take(&mut self.holdings.orders)
    }

    /// When a step is needed even if nothing happens.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let sweep = (!self.holdings.is_empty()).then_some(self.sweep_at);
        let gathering = self.gathering.as_ref().map(|gathering| gathering.until);
        let shutdown = self.shutdown.as_ref().map(Shutdown::next_deadline);
        [self.next_turn(), gathering, sweep, shutdown].into_iter().flatten().min()
    }

    /// How many wakes and ends of tasks can be left for a later step.
    pub(super) fn patience(&self) -> usize {
        match (&self.turn, &self.gathering) {
            (Some(_), _) => usize::MAX,
            (None, Some(gathering)) => self.holdings.tasks().saturating_sub(gathering.tasks + 1),
            (None, None) => 0,
        }
    }

    /// Whether any call is on its way.
    pub(super) fn is_calling(&self) -> bool {
        self.turn.is_some() || self.routes.is_calling()
    }

    fn receive(&mut self, event: Event<E>, now: Instant) -> Result<(), Error> {
        match event {
            Event::Ended(number, Ending::Finished(outcome)) => {
                if let Some(evidence) = outcome.evidence
                    && let Some(key) = self.holdings.key_of(number)
                {
                    self.destinations.witness(key, evidence, self.clock.at(now));
                }
                self.holdings.task_ended(number, Some(outcome));
            }
            Event::Ended(number, Ending::Panicked) if self.holdings.is_running(number) => {
                self.holdings.forget(number);
            }
            Event::Ended(number, Ending::Dropped | Ending::Panicked) => {
                if self.holdings.is_running(number) {
                    self.stop(Duration::ZERO, now);
                }
                self.holdings.task_ended(number, None);
            }
            Event::Wake => self.claim_at = Some(now),
            Event::Stop(grace) => self.stop(grace, now),
            Event::TurnAnswered(answer) => match (self.turn.take(), answer) {
                (Some(sent), Ok(worked)) => self.turn_answered(&sent, worked, now),
                (None, Ok(_)) => {}
                (_, Err(failure)) => {
                    self.destinations.unanswered();
                    (self.turn_at, self.claim_at) = (self.next_try(failure.wait, now), Some(now));
                    self.outage = Some(failure.error);
                }
            },
            Event::RenewalAnswered(route, answer) => match (self.routes.answered(route), answer) {
                (Some(Sent { at, span, content: numbers }), Ok(stale)) => {
                    self.timing.note_answer(now - at);
                    self.holdings.renewed(&numbers, &stale, at + span);
                    if numbers.len() == BATCH {
                        self.sweep_at = now;
                    }
                }
                (None, Ok(_)) => {}
                (_, Err(failure)) => {
                    match route {
                        // The other route is tried at once.
                        Route::Own => self.sweep_at = now,
                        Route::WithTurns if is_fatal(&failure.error) => return Err(failure.error),
                        Route::WithTurns => {}
                    }
                    self.routes.rest(route, self.next_try(failure.wait, now));
                }
            },
            Event::Broken(error) => return Err(error),
        }
        Ok(())
    }

    fn turn_answered(&mut self, sent: &Sent<usize>, worked: Worked, now: Instant) {
        let Worked { stale, conflicts, claimed, blocked, now: said, next_in, was_stalled, .. } =
            worked;
        (self.unheard_claim, self.turns.1) = (false, self.turns.0);
        if self.outage.take().is_some() || was_stalled {
            self.aftermath_end = now + AFTERMATH;
        }
        self.timing.note_answer(now - sent.at);
        self.holdings.settled(sent.content, &stale);
        for (key, changes) in self.destinations.answered(conflicts) {
            self.order(Order::Report(News::Destination(key, changes)));
        }

        let (expires, clock) = (sent.at + sent.span, StoreClock { said, heard: now });
        self.clock = clock;
        if !claimed.is_empty() && !self.timing.may_start(expires - now) {
            self.sweep_at = now;
        }
        for job in claimed {
            self.number += 1;
            self.destinations.learn(&job.key, job.destination.clone());
            let (state, destination) =
                (self.read_state(&job, now), self.destinations.destination(&job.key));
            let assignment = Assignment { number: self.number, job, state, destination, clock };
            self.holdings.park(assignment, self.token, expires);
        }

        // What blocks a claim goes when a task ends, and that brings a turn.
        let wait = next_in.filter(|_| !blocked).map_or(POLL, |next_in| next_in.min(POLL));
        self.claim_at.get_or_insert(now + wait);
        if self.settings.until_empty && next_in.is_none() {
            self.stop(self.settings.grace, now);
        }
    }

    fn read_state(&mut self, Claimed { id, state, .. }: &Claimed, now: Instant) -> State {
        state.as_deref().map_or(Ok(State::new()), State::from_stored).unwrap_or_else(|error| {
            match error {
                StateError::Malformed => {
                    self.order(Order::Warn(format!("job {id:?} starts afresh: {error}")));
                }
                // A worker that is stopping starts nothing, so the job goes back as it was.
                StateError::Newer(_) => {
                    let message = format!("job {id:?}: {error}");
                    self.failure = Some(Error::new(ErrorKind::NewerFormat, message));
                    self.stop(self.settings.grace, now);
                }
            }
            State::new()
        })
    }

    /// When to call again after a failure.
    fn next_try(&self, wait: Duration, now: Instant) -> Instant {
        let for_leases = self.holdings.has_live_lease(now).then(|| self.timing.longest_wait());
        let for_shutdown = self.shutdown.is_some().then_some(POLL);
        now + [for_leases, for_shutdown].into_iter().flatten().fold(wait, Duration::min)
    }

    fn stop(&mut self, grace: Duration, now: Instant) {
        self.shutdown.get_or_insert(Shutdown::new(now + grace)).hasten(now + grace);
        self.turn_at = self.turn_at.min(now + POLL);
    }

    /// How the worker ends, if it is time.
    fn wind_down(&mut self, now: Instant) -> Option<Result<(), Error>> {
        let may_hold_more = self.turn.is_some() || self.unheard_claim;
        match self.shutdown.as_mut()?.advance(&mut self.holdings, may_hold_more, now) {
            Progress::Going => None,
            Progress::Over => Some(self.failure.take().map_or(Ok(()), Err)),
            Progress::OutOfTime => {
                let silence = || Error::new(ErrorKind::Unavailable, "no reply in time");
                let error = self.outage.take().unwrap_or_else(silence);
                Some(Err(error.at("the store did not take back the worker's jobs")))
            }
        }
    }

    fn advance(&mut self, now: Instant) {
        if now >= self.sweep_at {
            self.sweep(now);
        }
        let tasks = self.holdings.tasks();
        self.holdings.start(&self.timing, now);
        if self.holdings.tasks() > tasks {
            self.gathering = Some(Gathering { until: now + self.timing.gathering(), tasks });
        } else {
            self.gathering.take_if(|gathering| now >= gathering.until || tasks <= gathering.tasks);
        }
        if self.next_turn().is_some_and(|due| now >= due) {
            self.take_turn(now);
        }
    }

    fn sweep(&mut self, now: Instant) {
        self.sweep_at = now + self.timing.tick();
        self.holdings.cancel_expiring(&self.timing, now);
        if let Some(route) = self.routes.choose(&self.timing, now) {
            let ((numbers, leases), span) =
                (self.holdings.to_renew(&self.timing, now), self.timing.span());
            if !leases.is_empty() {
                self.routes.send(route, Sent { at: now, span, content: numbers });
                self.order(Order::Renew(Renewal { leases, span }, route));
            }
        }
    }

    fn quota(&self) -> Quota {
        match self.shutdown.is_some() || self.holdings.awaits_renewal() {
            true => Quota::default(),
            false => self.holdings.quota(),
        }
    }

    fn next_turn(&self) -> Option<Instant> {
        match self.turn {
            Some(_) => None,
            None if self.gathering.is_some() => None,
            None if self.holdings.unsettled() > 0 || self.unheard_claim => Some(self.turn_at),
            None if self.destinations.has_unsent() && self.shutdown.is_none() => Some(self.turn_at),
            None => self.claim_at.filter(|_| self.quota().jobs > 0).map(|at| at.max(self.turn_at)),
        }
    }

    fn take_turn(&mut self, now: Instant) {
        let (settlements, span) = (self.holdings.to_settle(), self.timing.span());
        // A claim could otherwise take back one of our own jobs that is still to be settled.
        let caught_up = settlements.len() == self.holdings.unsettled();
        let quota = if caught_up { self.quota() } else { Quota::default() };
        (self.token, self.claim_at) = (self.token.wrapping_add(1), None);
        self.turn = Some(Sent { at: now, span, content: settlements.len() });
        // A worker that is stopping makes one try at handing back what it has not heard of.
        self.unheard_claim = self.shutdown.is_none() && (self.unheard_claim || quota.jobs > 0);
        let counts_losses = self.outage.is_none() && now >= self.aftermath_end;
        self.turns.0 += 1;
        let turn = Turn {
            number: self.turns.0,
            answered: self.turns.1,
            destinations: self.destinations.send(self.clock.at(now)),
            settlements,
            quota,
            per_key: self.settings.per_key,
            throttle: self.throttle,
            passes_dead_letters: self.settings.passes_dead_letters,
            until_empty: self.settings.until_empty,
            token: self.token,
            span,
            counts_losses,
        };
        self.order(Order::Turn(turn));
    }

    fn order(&mut self, order: Order<E>) {
        self.holdings.orders.push(order);
    }
}
