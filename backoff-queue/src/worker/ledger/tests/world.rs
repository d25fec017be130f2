//! Workers, their links and a store, on a virtual clock. It checks as it goes what must always hold.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{GiveUp, Handled, Handler, Outcome, Release};
use backoff_core::Policy;
use backoff_core::machine::State;
use fastrand::Rng;

use super::ms;
use crate::limits::{BATCH, CALL_TIMEOUT};
use crate::store::engine::Stage;
use crate::store::engine::tests::Model;
use crate::store::{Renewal, Row, SLACK, Standing, Turn, duration};
use crate::worker::ledger::{
    Assignment, Ending, Event, Failure, Ledger, News, Order, Route, Settings,
};
use crate::{Error, ErrorKind, HandlerError, Reason};

/// What each attempt at a job does.
#[derive(Clone, Copy, Default)]
pub(super) struct Script {
    pub(super) takes: Duration,
    /// How long it goes on once it is cancelled.
    pub(super) deaf_for: Duration,
    pub(super) fate: Fate,
    pub(super) key: &'static str,
    pub(super) order: Option<&'static str>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    #[default]
    Succeeds,
    FailsOnce,
    IsGivenUp,
    IsGivenUpOnce,
    KillsWorker,
    /// It calls the server, under the policy.
    Calls,
}

#[derive(Clone)]
pub(super) enum Link {
    /// Each way takes so many milliseconds, and so many in a hundred messages are lost.
    Up {
        delay: RangeInclusive<u64>,
        loss: u8,
    },
    /// It carries turns, and refuses a second connection.
    Crowded,
    /// It carries turns, and nothing comes back on a second connection.
    HalfSilent,
    Refusing,
    Silent,
}

pub(super) const SOUND: Link = Link::Up { delay: 1..=1, loss: 0 };

pub(super) struct Worker {
    /// `None` once it has exited or been killed.
    ledger: Option<Ledger<String>>,
    pub(super) link: Link,
    pub(super) exit: Option<(Duration, Result<(), Error>)>,
    pub(super) turns: u64,
    pub(super) tasks: BTreeMap<u64, Task>,
}

pub(super) struct Task {
    id: Arc<str>,
    token: i64,
    pub(super) cancelled: bool,
}

enum Happening {
    Tell(Event<String>),
    TurnArrives(Turn),
    RenewalArrives(Renewal, Route),
    TaskEnds(u64, Ending<String>),
    TaskKills(u64),
}

/// Says whether it takes a request for a key, at a time.
type Server = Box<dyn FnMut(&str, Duration) -> bool>;

fn handler(policy: Policy) -> Handler<bool, String> {
    Handler::new(policy, |is_taken| ready(if is_taken { Ok(()) } else { Err(String::new()) }))
}

pub(super) struct World {
    pub(super) now: Duration,
    pub(super) random: Rng,
    pub(super) store: Model,
    pub(super) workers: Vec<Worker>,
    pub(super) settings: Settings,
    /// The job of each attempt that has begun, and of each burial that was reported.
    pub(super) started: Vec<Arc<str>>,
    pub(super) reported: Vec<Arc<str>>,
    scripts: HashMap<Arc<str>, Script>,
    /// The ids of the ordered jobs, in the order of their pushes.
    sequence: Vec<Arc<str>>,
    /// Its message is whether the server takes the request.
    handler: Handler<bool, String>,
    server: Server,
    /// By time, and then in the order that they were planned; each with its worker.
    agenda: BTreeMap<(Duration, u64), (usize, Happening)>,
    planned: u64,
    epoch: Instant,
}

impl World {
    pub(super) fn new(seed: u64, lease: Duration, concurrency: usize) -> Self {
        Self {
            now: Duration::ZERO,
            random: Rng::with_seed(seed),
            store: Model::default(),
            workers: Vec::new(),
            settings: Settings {
                lease,
                concurrency,
                per_key: 4,
                keep_done: Duration::ZERO,
                passes_dead_letters: false,
                grace: ms(20_000),
                until_empty: false,
            },
            started: Vec::new(),
            reported: Vec::new(),
            scripts: HashMap::new(),
            sequence: Vec::new(),
            handler: handler(Policy::default()),
            server: Box::new(|_, _| true),
            agenda: BTreeMap::new(),
            planned: 0,
            epoch: Instant::now(),
        }
    }

    pub(super) fn push(&mut self, id: impl ToString, script: Script) {
        let (key, ordered_by) = (Some(script.key.into()), script.order.map(Into::into));
        // Each push has a time of its own.
        self.now += Duration::from_micros(script.order.is_some().into());
        let rows = [Row { id: id.to_string(), key, ordered_by, ..Row::default() }];
        let Ok(_) = self.store.engine(usize::MAX, self.now).push(&rows);
        self.sequence.extend(script.order.map(|_| id.to_string().into()));
        self.scripts.insert(id.to_string().into(), script);
    }

    pub(super) fn follow(
        &mut self,
        policy: &str,
        server: impl FnMut(&str, Duration) -> bool + 'static,
    ) {
        (self.handler, self.server) = (handler(policy.parse().unwrap()), Box::new(server));
    }

    pub(super) fn lease_end(&self, id: &str) -> Option<Duration> {
        let Stage::Running { until } = self.store.jobs.get(id)?.stage else { return None };
        Some(duration(until - SLACK))
    }

    pub(super) fn hire(&mut self) -> usize {
        let ledger = Some(Ledger::new(self.settings, self.random.i64(..), self.epoch + self.now));
        let tasks = BTreeMap::new();
        self.workers.push(Worker { ledger, link: SOUND, exit: None, turns: 0, tasks });
        self.workers.len() - 1
    }

    pub(super) fn kill(&mut self, worker: usize) {
        self.workers[worker].ledger = None;
        self.workers[worker].tasks.clear();
    }

    pub(super) fn is_alive(&self, worker: usize) -> bool {
        self.workers[worker].ledger.is_some()
    }

    pub(super) fn tell(&mut self, worker: usize, event: Event<String>) {
        self.plan(Duration::ZERO, worker, Happening::Tell(event));
    }

    pub(super) fn run_for(&mut self, time: Duration) {
        self.run_until(time, |_| false);
    }

    /// Returns whether `condition` came to hold within `limit`.
    pub(super) fn run_until(&mut self, limit: Duration, condition: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + limit;
        for _ in 0..5_000_000 {
            if condition(self) {
                return true;
            }
            let deadline = |(index, worker): (usize, &Worker)| {
                Some((worker.ledger.as_ref()?.next_deadline()? - self.epoch, Some(index)))
            };
            let planned = self.agenda.first_key_value().map(|(&(at, _), _)| (at, None));
            let next = self.workers.iter().enumerate().filter_map(deadline).chain(planned).min();
            let next = next.filter(|&(at, _)| at <= end);
            self.now = self.now.max(next.map_or(end, |(at, _)| at));
            self.check_leases();
            match next {
                None => return false,
                Some((_, Some(worker))) => self.step(worker, None),
                Some((_, None)) => {
                    let (_, (worker, happening)) = self.agenda.pop_first().unwrap();
                    self.happen(worker, happening);
                }
            }
        }
        panic!("a worker is spinning at {:?}", self.now)
    }

    /// No handler is left to run past its lease, so no two workers run one job unaware.
    fn check_leases(&self) {
        for task in self.workers.iter().flat_map(|worker| worker.tasks.values()) {
            let is_held =
                self.store.jobs.get(&task.id).is_some_and(|job| job.token == Some(task.token));
            let is_leased = is_held && self.lease_end(&task.id) > Some(self.now);
            assert!(task.cancelled || is_leased, "{} runs unleased at {:?}", task.id, self.now);
        }
    }

    /// A claimed job is within its key's limit. No other of its sequence is claimed, and none that was pushed
    /// before it is left, but for dead letters that have been passed since it was first claimed or before.
    fn check_claim(&self, id: &Arc<str>) {
        let (jobs, Script { key, order, .. }) = (&self.store.jobs, self.scripts[id]);
        let running =
            || jobs.values().filter(|job| *job.key == *key && self.lease_end(&job.id).is_some());
        assert!(
            key.is_empty() || running().count() <= self.settings.per_key as usize,
            "{key} is over its limit"
        );
        let place = self.sequence.iter().position(|other| other == id);
        let is_pinned = jobs[id].order.as_ref().is_some_and(|order| order.place < 0);
        for (index, other) in self.sequence.iter().enumerate().filter(|(_, other)| *other != id) {
            let Some(job) = jobs.get(other).filter(|_| self.scripts[other].order == order) else {
                continue;
            };
            let may_be_passed = self.settings.passes_dead_letters && (job.is_dead() || is_pinned);
            assert!(
                job.token.is_none() && (Some(index) > place || may_be_passed),
                "{id} overtakes {other}"
            );
        }
    }

    fn happen(&mut self, worker: usize, happening: Happening) {
        match happening {
            Happening::Tell(event) => self.step(worker, Some(event)),
            Happening::TurnArrives(turn) => {
                let Ok(worked) = self.store.engine(worker, self.now).work(&turn);
                worked.claimed.iter().for_each(|job| self.check_claim(&job.id));
                self.reply(worker, worked, Event::TurnAnswered);
            }
            Happening::RenewalArrives(renewal, route) => {
                let Ok(stale) = self.store.engine(worker, self.now).renew(&renewal);
                self.reply(worker, stale, renewal_answer(route));
            }
            Happening::TaskEnds(number, ending) => {
                if self.workers[worker].tasks.remove(&number).is_some() {
                    self.step(worker, Some(Event::Ended(number, ending)));
                }
            }
            Happening::TaskKills(number) => {
                if self.workers[worker].tasks.contains_key(&number) {
                    self.kill(worker);
                }
            }
        }
    }

    fn step(&mut self, index: usize, event: Option<Event<String>>) {
        let (worker, now) = (&mut self.workers[index], self.epoch + self.now);
        let Some(ledger) = &mut worker.ledger else { return };
        ledger.follow(self.handler.written_limits());
        for order in ledger.step(event, now) {
            self.obey(index, order);
        }
    }

    fn obey(&mut self, index: usize, order: Order<String>) {
        let worker = &mut self.workers[index];
        match order {
            Order::Start(assignment) => self.start(index, assignment),
            Order::Cancel(number) => {
                let task = worker.tasks.get_mut(&number).expect("no such task");
                task.cancelled = true;
                let deaf_for = self.scripts[&task.id].deaf_for;
                self.plan(deaf_for, index, Happening::TaskEnds(number, Ending::Dropped));
            }
            Order::Turn(turn) => {
                assert!(turn.settlements.len().max(turn.quota.jobs) <= BATCH);
                worker.turns += 1;
                self.request(index, Happening::TurnArrives(turn), Event::TurnAnswered);
            }
            Order::Renew(_, Route::Own) if matches!(worker.link, Link::Crowded) => {
                self.fail(index, ms(1), renewal_answer(Route::Own));
            }
            Order::Renew(_, Route::Own) if matches!(worker.link, Link::HalfSilent) => {
                self.fail(index, CALL_TIMEOUT, renewal_answer(Route::Own));
            }
            Order::Renew(renewal, route) => {
                assert!(renewal.leases.len() <= BATCH);
                self.request(
                    index,
                    Happening::RenewalArrives(renewal, route),
                    renewal_answer(route),
                );
            }
            Order::Report(News::Buried { id, .. }) => self.reported.push(id),
            Order::Report(News::Destination(..)) | Order::Warn(_) => {}
            Order::Exit(outcome) => {
                worker.exit = Some((self.now, outcome));
                self.kill(index);
            }
        }
    }

    fn start(
        &mut self,
        index: usize,
        Assignment { number, job, state, destination, clock }: Assignment,
    ) {
        let (tasks, script) = (&mut self.workers[index].tasks, self.scripts[&job.id]);
        assert!(tasks.len() < self.settings.concurrency);
        assert!(tasks.values().all(|task| task.id != job.id), "{} runs twice at once", job.id);
        let token = self.store.jobs[&job.id].token.expect("it is not claimed");
        tasks.insert(number, Task { id: job.id.clone(), token, cancelled: false });
        self.started.push(job.id.clone());

        let give_up = |reason| Handled::GiveUp(GiveUp::new(1, reason, HandlerError::TimedOut));
        let (takes, outcome) = match script.fate {
            _ if job.standing == Standing::Condemned => (ms(0), give_up(Reason::WorkerLost)),
            Fate::KillsWorker => {
                return self.plan(script.takes, index, Happening::TaskKills(number));
            }
            Fate::Calls => {
                let (key, end) =
                    (Some(&*job.key).filter(|key| !key.is_empty()), self.now + script.takes);
                let (is_probe, crowd, paused_for) = (job.is_probe, job.crowd, job.paused_for);
                let release =
                    Release { key, at: clock.said, is_probe, crowd, paused_for, destination };
                let is_taken = (self.server)(&job.key, self.now);
                let outcome = at_once(self.handler.attempt_released(
                    release,
                    &job.id,
                    is_taken,
                    state,
                    || end,
                ));
                return self.plan(
                    script.takes,
                    index,
                    Happening::TaskEnds(number, Ending::Finished(outcome)),
                );
            }
            Fate::IsGivenUpOnce if !self.store.dead.contains_key(&job.id) => {
                (script.takes, give_up(Reason::NotRetryable))
            }
            Fate::IsGivenUp => (script.takes, give_up(Reason::NotRetryable)),
            Fate::FailsOnce if state.attempt() == 1 => {
                (script.takes, Handled::Retry { wait: ms(300), state: State::after_attempts(1) })
            }
            Fate::FailsOnce | Fate::IsGivenUpOnce | Fate::Succeeds => (script.takes, Handled::Done),
        };
        self.plan(takes, index, Happening::TaskEnds(number, Ending::Finished(outcome.into())));
    }

    fn request<R>(&mut self, worker: usize, arrival: Happening, answer: Answer<R>) {
        match self.cross(worker) {
            Ok(delay) => self.plan(delay, worker, arrival),
            Err(noticed_after) => self.fail(worker, noticed_after, answer),
        }
    }

    fn reply<R>(&mut self, worker: usize, reply: R, answer: Answer<R>) {
        match self.cross(worker) {
            Ok(delay) => self.plan(delay, worker, Happening::Tell(answer(Ok(reply)))),
            Err(noticed_after) => self.fail(worker, noticed_after, answer),
        }
    }

    /// How long a message takes to cross a worker's link, or its loss to be noticed.
    fn cross(&mut self, worker: usize) -> Result<Duration, Duration> {
        match self.workers[worker].link.clone() {
            Link::Up { loss, .. } if self.random.u8(..100) < loss => Err(CALL_TIMEOUT),
            Link::Up { delay, .. } => Ok(ms(self.random.u64(delay))),
            Link::Crowded | Link::HalfSilent => Ok(ms(1)),
            Link::Refusing => Err(ms(1)),
            Link::Silent => Err(CALL_TIMEOUT),
        }
    }

    fn fail<R>(&mut self, worker: usize, after: Duration, answer: Answer<R>) {
        let (error, wait) =
            (Error::new(ErrorKind::Unavailable, "down"), ms(self.random.u64(50..2000)));
        self.plan(after, worker, Happening::Tell(answer(Err(Failure { error, wait }))));
    }

    fn plan(&mut self, after: Duration, worker: usize, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + after, self.planned), (worker, happening));
    }
}

fn at_once(attempt: impl Future<Output = Outcome<String>>) -> Outcome<String> {
    let Poll::Ready(outcome) = pin!(attempt).poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("it waits")
    };
    outcome
}

type Answer<R> = fn(Result<R, Failure>) -> Event<String>;

fn renewal_answer(route: Route) -> Answer<Vec<usize>> {
    match route {
        Route::Own => |answer| Event::RenewalAnswered(Route::Own, answer),
        Route::WithTurns => |answer| Event::RenewalAnswered(Route::WithTurns, answer),
    }
}
