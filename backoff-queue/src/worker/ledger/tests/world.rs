//! Workers, their links and a store, on a virtual clock. It checks as it goes what must always hold.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{GiveUp, Handled};
use backoff_core::machine::State;
use fastrand::Rng;

use super::model::{Envelope, Model};
use super::ms;
use crate::limits::{BATCH, CALL_TIMEOUT};
use crate::store::{Renewal, Standing, Turn};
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
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    #[default]
    Succeeds,
    FailsOnce,
    IsGivenUp,
    KillsWorker,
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
    answered: u64,
    pub(super) tasks: BTreeMap<u64, Task>,
}

pub(super) struct Task {
    id: Arc<str>,
    token: i64,
    pub(super) cancelled: bool,
}

enum Happening {
    Tell(Event<String>),
    TurnArrives(Envelope, Turn),
    RenewalArrives(Renewal, Route),
    TaskEnds(u64, Ending<String>),
    TaskKills(u64),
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
                needs_format_2: false,
                grace: ms(20_000),
                until_empty: false,
            },
            started: Vec::new(),
            reported: Vec::new(),
            scripts: HashMap::new(),
            agenda: BTreeMap::new(),
            planned: 0,
            epoch: Instant::now(),
        }
    }

    pub(super) fn push(&mut self, id: impl ToString, script: Script) {
        self.store.push(&id.to_string(), self.now);
        self.scripts.insert(id.to_string().into(), script);
    }

    pub(super) fn hire(&mut self) -> usize {
        let ledger = Some(Ledger::new(self.settings, self.random.i64(..), self.epoch + self.now));
        let tasks = BTreeMap::new();
        self.workers.push(Worker { ledger, link: SOUND, exit: None, turns: 0, answered: 0, tasks });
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
            let stored = self.store.live.get(&task.id).filter(|job| job.token == Some(task.token));
            let is_leased = stored.is_some_and(|job| job.visible_at > self.now);
            assert!(task.cancelled || is_leased, "{} runs unleased at {:?}", task.id, self.now);
        }
    }

    fn happen(&mut self, worker: usize, happening: Happening) {
        match happening {
            Happening::Tell(event) => self.step(worker, Some(event)),
            Happening::TurnArrives(envelope, turn) => {
                let worked = self.store.work(envelope, &turn, self.now);
                self.reply(worker, worked, Event::TurnAnswered);
            }
            Happening::RenewalArrives(renewal, route) => {
                let stale = self.store.renew(&renewal, self.now);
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
        if let Some(Event::TurnAnswered(Ok(_))) = event {
            worker.answered = worker.turns;
        }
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
                let from =
                    Envelope { worker: index, number: worker.turns, answered: worker.answered };
                self.request(index, Happening::TurnArrives(from, turn), Event::TurnAnswered);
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
            Order::Report(News::Breaker(..)) | Order::Warn(_) => {}
            Order::Exit(outcome) => {
                worker.exit = Some((self.now, outcome));
                self.kill(index);
            }
        }
    }

    fn start(&mut self, index: usize, Assignment { number, job, state, .. }: Assignment) {
        let (tasks, script) = (&mut self.workers[index].tasks, self.scripts[&job.id]);
        assert!(tasks.len() < self.settings.concurrency);
        assert!(tasks.values().all(|task| task.id != job.id), "{} runs twice at once", job.id);
        let token = self.store.live[&job.id].token.expect("it is not claimed");
        tasks.insert(number, Task { id: job.id.clone(), token, cancelled: false });
        self.started.push(job.id);

        let give_up = |reason| Handled::GiveUp(GiveUp::new(1, reason, HandlerError::TimedOut));
        let (takes, outcome) = match script.fate {
            _ if job.standing == Standing::Condemned => (ms(0), give_up(Reason::WorkerLost)),
            Fate::KillsWorker => {
                return self.plan(script.takes, index, Happening::TaskKills(number));
            }
            Fate::IsGivenUp => (script.takes, give_up(Reason::NotRetryable)),
            Fate::FailsOnce if state.attempt() == 1 => {
                (script.takes, Handled::Retry { wait: ms(300), state: State::after_attempts(1) })
            }
            Fate::FailsOnce | Fate::Succeeds => (script.takes, Handled::Done),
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

type Answer<R> = fn(Result<R, Failure>) -> Event<String>;

fn renewal_answer(route: Route) -> Answer<Vec<usize>> {
    match route {
        Route::Own => |answer| Event::RenewalAnswered(Route::Own, answer),
        Route::WithTurns => |answer| Event::RenewalAnswered(Route::WithTurns, answer),
    }
}
