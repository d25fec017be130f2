//! The jobs that a worker holds, each from its claim until the store has its settlement.
//!
//! ```text
//!  claim ─▶ parked ─▶ running ─▶ cancelling
//!              │         │           │
//!              └─────────┴───────────┴─▶ ended ─▶ settled
//! ```

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{GiveUp, Handled, Outcome};

use super::room::Room;
use super::timing::Timing;
use super::{Assignment, News, Order, Settings};
use crate::FailedAttempt;
use crate::limits::{BATCH, SETTLEMENT_BYTES};
use crate::store::{Action, Lease, Quota, Settlement, Standing};

pub(super) struct Holdings<E> {
    /// By the number of each claim, since one job may be claimed twice.
    held: BTreeMap<u64, Held>,
    /// Those that wait to start, for a longer lease or for an earlier run of the job to end.
    parked: Vec<Assignment>,
    /// The claim whose task is alive, for each job that has one.
    tasks: HashMap<Arc<str>, u64>,
    unsettled: VecDeque<Unsettled<E>>,
    room: Room,
    keep_done: Duration,
    /// When the last lease of all ends.
    last_expiry: Instant,
    pub(super) orders: Vec<Order<E>>,
}

struct Held {
    lease: Lease,
    key: Arc<str>,
    attempt: u32,
    /// No later than the lease's real end; `None` once the store has said that it is stale.
    expires: Option<Instant>,
    standing: Standing,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Parked,
    Running,
    /// A handler stops only at an `.await`, so it keeps its place and its lease until then.
    Cancelling,
    Ended,
}

struct Unsettled<E> {
    number: u64,
    settlement: Settlement,
    give_up: Option<GiveUp<E>>,
}

impl<E> Holdings<E> {
    pub(super) fn new(settings: &Settings, now: Instant) -> Self {
        Self {
            held: BTreeMap::new(),
            parked: Vec::new(),
            tasks: HashMap::new(),
            unsettled: VecDeque::new(),
            room: Room::new(settings.concurrency),
            keep_done: settings.keep_done,
            last_expiry: now,
            orders: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn tasks(&self) -> usize {
        self.tasks.len()
    }

    pub(super) fn unsettled(&self) -> usize {
        self.unsettled.len()
    }

    pub(super) fn has_live_lease(&self, now: Instant) -> bool {
        !self.is_empty() && now < self.last_expiry
    }

    /// Whether a job came too late to start. A claim might take it a second time.
    pub(super) fn awaits_renewal(&self) -> bool {
        self.parked.iter().any(|parked| !self.tasks.contains_key(&parked.job.id))
    }

    pub(super) fn quota(&self) -> Quota {
        self.room.quota()
    }

    pub(super) fn park(&mut self, assignment: Assignment, token: i64, expires: Instant) {
        let (number, standing) = (assignment.number, assignment.job.standing);
        let lease = Lease { id: assignment.job.id.clone(), token };
        let (key, attempt) = (assignment.job.key.clone(), assignment.state.attempt());
        let held =
            Held { lease, key, attempt, expires: Some(expires), standing, stage: Stage::Parked };
        self.held.insert(number, held);
        self.last_expiry = self.last_expiry.max(expires);
        self.room.enter(standing);
        self.parked.push(assignment);
    }

    /// Starts the parked jobs that may start.
    pub(super) fn start(&mut self, timing: &Timing, now: Instant) {
        for assignment in std::mem::take(&mut self.parked) {
            let (number, id) = (assignment.number, &assignment.job.id);
            let Some(held) = self.held.get_mut(&number) else { continue };
            match (held.expires, self.tasks.get(id)) {
                (None, _) => self.end(number, Action::HandBack, None),
                (Some(expires), None) if timing.may_start(expires - now) => {
                    held.stage = Stage::Running;
                    self.tasks.insert(id.clone(), number);
                    self.orders.push(Order::Start(assignment));
                }
                (Some(_), earlier) => {
                    if let Some(&earlier) = earlier {
                        self.cancel(earlier);
                    }
                    self.parked.push(assignment);
                }
            }
        }
    }

    pub(super) fn hand_back_parked(&mut self) {
        for Assignment { number, .. } in std::mem::take(&mut self.parked) {
            self.end(number, Action::HandBack, None);
        }
    }

    pub(super) fn cancel_all(&mut self) {
        self.numbers(|held| held.stage == Stage::Running).into_iter().for_each(|n| self.cancel(n));
    }

    pub(super) fn cancel_expiring(&mut self, timing: &Timing, now: Instant) {
        let is_expiring = |held: &Held| {
            held.stage == Stage::Running
                && held.expires.is_some_and(|end| timing.must_cancel(end - now))
        };
        self.numbers(is_expiring).into_iter().for_each(|number| self.cancel(number));
    }

    /// Stops waiting for handlers that do not heed their cancellation.
    pub(super) fn abandon_cancelling(&mut self) {
        for number in self.numbers(|held| held.stage == Stage::Cancelling) {
            self.end(number, Action::HandBack, None);
        }
    }

    /// Whether a claim's task is alive, and has not been told to stop.
    pub(super) fn is_running(&self, number: u64) -> bool {
        self.held.get(&number).is_some_and(|held| held.stage == Stage::Running)
    }

    /// The key of a claim that is still held.
    pub(super) fn key_of(&self, number: u64) -> Option<Arc<str>> {
        self.held.get(&number).map(|held| held.key.clone())
    }

    /// A task has ended: with no outcome, if it was cut short.
    pub(super) fn task_ended(&mut self, number: u64, outcome: Option<Outcome<E>>) {
        let Some(held) = self.held.get(&number).filter(|held| held.stage != Stage::Ended) else {
            return;
        };
        let Some(Outcome { handled, error, .. }) = outcome else {
            return self.end(number, Action::HandBack, None);
        };
        self.room.note_finished(held.standing);
        let (attempt, keep) = (held.attempt, self.keep_done);
        match handled {
            Handled::Done if keep.is_zero() => self.end(number, Action::Done, None),
            Handled::Done => self.end(number, Action::Keep { attempts: attempt, keep }, None),
            Handled::Retry { wait, state } => {
                let (state, failure) =
                    (state.to_stored(), FailedAttempt::to_stored(attempt, &error));
                self.end(number, Action::Retry { wait, state, failure }, None);
            }
            Handled::GiveUp(give_up) => {
                let (GiveUp { attempts, reason, .. }, error) = (&give_up, give_up.text.clone());
                let failure = FailedAttempt::to_stored(attempt, &error);
                let action = Action::Bury { attempts: *attempts, reason: *reason, error, failure };
                self.end(number, action, Some(give_up));
            }
        }
    }

    /// Drops a running job with no settlement, so that its lease runs out and counts as lost.
    pub(super) fn forget(&mut self, number: u64) {
        if let Some(Held { lease, standing, .. }) = self.held.remove(&number) {
            self.tasks.remove(&lease.id);
            self.room.leave(standing);
        }
    }

    /// The leases that are most in need of renewal, at most a batch of them, and their numbers.
    pub(super) fn to_renew(&self, timing: &Timing, now: Instant) -> (Vec<u64>, Vec<Lease>) {
        let due = self.held.iter().filter_map(|(&number, held)| {
            let expires = held.expires.filter(|&end| timing.should_renew(end - now))?;
            Some((expires, number, &held.lease))
        });
        let mut due: Vec<_> = due.collect();
        if due.len() > BATCH {
            due.select_nth_unstable_by_key(BATCH, |&(expires, number, _)| (expires, number));
            due.truncate(BATCH);
        }
        due.into_iter().map(|(_, number, lease)| (number, lease.clone())).unzip()
    }

    pub(super) fn renewed(&mut self, numbers: &[u64], stale: &[usize], until: Instant) {
        for (index, &number) in numbers.iter().enumerate() {
            let Some(held) = self.held.get_mut(&number) else { continue };
            if stale.binary_search(&index).is_ok() {
                held.expires = None;
                self.cancel(number);
            } else {
                held.expires = held.expires.map(|expires| expires.max(until));
                self.last_expiry = self.last_expiry.max(until);
            }
        }
    }

    /// The oldest settlements, as many as fit in a turn. Until they are settled, what this gives
    /// can only grow at its end, which is how a store knows those that it has seen before.
    pub(super) fn to_settle(&self) -> Vec<Settlement> {
        let mut bytes = 0;
        let fits = |settlement: &&Settlement| {
            let fits = bytes < SETTLEMENT_BYTES;
            bytes += settlement.bytes();
            fits
        };
        let oldest = self.unsettled.iter().take(BATCH).map(|unsettled| &unsettled.settlement);
        oldest.take_while(fits).cloned().collect()
    }

    pub(super) fn settled(&mut self, count: usize, stale: &[usize]) {
        for (index, unsettled) in self.unsettled.drain(..count).enumerate() {
            let Unsettled { number, settlement: Settlement { lease, .. }, give_up } = unsettled;
            let key = self.held.remove(&number).map(|held| held.key).unwrap_or_default();
            if stale.binary_search(&index).is_ok() {
                let id = lease.id;
                let warning = format!("the lease of job {id:?} was lost, so the job may run twice");
                self.orders.push(Order::Warn(warning));
            } else if let Some(give_up) = give_up {
                self.orders.push(Order::Report(News::Buried { id: lease.id, key, give_up }));
            }
        }
    }

    fn numbers(&self, which: impl Fn(&Held) -> bool) -> Vec<u64> {
        self.held.iter().filter(|(_, held)| which(held)).map(|(&number, _)| number).collect()
    }

    fn cancel(&mut self, number: u64) {
        if let Some(held) = self.held.get_mut(&number).filter(|held| held.stage == Stage::Running) {
            held.stage = Stage::Cancelling;
            self.orders.push(Order::Cancel(number));
        }
    }

    fn end(&mut self, number: u64, action: Action, give_up: Option<GiveUp<E>>) {
        let Some(held) = self.held.get_mut(&number) else { return };
        if std::mem::replace(&mut held.stage, Stage::Ended) != Stage::Parked {
            self.tasks.remove(&held.lease.id);
        }
        self.room.leave(held.standing);
        let settlement = Settlement { lease: held.lease.clone(), action };
        self.unsettled.push_back(Unsettled { number, settlement, give_up });
    }
}
