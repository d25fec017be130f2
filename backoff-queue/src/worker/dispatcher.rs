//! A worker's thread. It takes turns with the store, each of which renews leases, settles what has
//! finished and claims as many jobs as there is room for.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use backoff_core::__private::consumers::{GiveUp, Handled, Reconnect, StateError, warn};
use backoff_core::machine::State;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;
use uuid::Uuid;

use super::task::{StoreClock, Tasks};
use crate::limits::BATCH;
use crate::store::{Action, Claimed, Lease, SUSPECT, Store, Turn, Wake, Worked};
use crate::{Error, ErrorKind};

/// The longest that a worker with room goes without asking, in case a hint was missed.
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub(super) lease: Duration,
    pub(super) until_empty: bool,
}

pub(super) enum Event<E> {
    /// A task has ended; with no outcome if it panicked outside the handler.
    Ended(u64, Option<Handled<E>>),
    Cancelled(u64),
    Wake,
    /// Take no more jobs, and give the running ones this long.
    Stop(Duration),
}

/// What goes back to the user's runtime.
pub(super) enum Report<E> {
    Buried(Arc<str>, GiveUp<E>),
    Stopped(Result<(), Error>),
}

pub(super) struct Dispatcher<T, E> {
    store: Box<dyn Store>,
    options: Options,
    tasks: Tasks<T, E>,
    reports: UnboundedSender<Report<E>>,
    running: HashMap<u64, Running>,
    last_key: u64,
    /// The keys of running jobs whose leases the next turns will extend.
    renewals: Vec<u64>,
    unsettled: VecDeque<Settlement<E>>,
    renew_at: Instant,
    claim_at: Instant,
    /// The end of the wait after a failed turn.
    reconnect_at: Instant,
    reconnect: Reconnect,
    /// The end of the grace period, once stopping.
    stop_at: Option<Instant>,
    /// Why the worker is stopping, if it was not asked to.
    failure: Option<Error>,
}

struct Running {
    lease: Lease,
    /// No later than the lease's real end.
    expires: Instant,
    suspect: bool,
    task: AbortHandle,
}

struct Settlement<E> {
    lease: Lease,
    action: Action,
    give_up: Option<GiveUp<E>>,
}

impl<T: DeserializeOwned + Send + 'static, E: Display + Send + 'static> Dispatcher<T, E> {
    pub(super) fn new(
        store: Box<dyn Store>,
        options: Options,
        tasks: Tasks<T, E>,
        reports: UnboundedSender<Report<E>>,
    ) -> Self {
        let now = Instant::now();
        Self {
            store,
            options,
            tasks,
            reports,
            running: HashMap::new(),
            last_key: 0,
            renewals: Vec::new(),
            unsettled: VecDeque::new(),
            renew_at: now,
            claim_at: now,
            reconnect_at: now,
            reconnect: Reconnect::default(),
            stop_at: None,
            failure: None,
        }
    }

    pub(super) fn run(mut self, events: &mpsc::Receiver<Event<E>>) {
        let sender = self.tasks.events.clone();
        let wake: Arc<Wake> = Arc::new(move || drop(sender.send(Event::Wake)));
        self.store.listen(Arc::downgrade(&wake));

        let outcome = self.work(events);
        self.running.values().for_each(|job| job.task.abort());
        // The connection closes first, so that the caller finds the store as it will stay.
        drop(self.store);
        let _ = self.reports.send(Report::Stopped(outcome));
    }

    fn work(&mut self, events: &mpsc::Receiver<Event<E>>) -> Result<(), Error> {
        while self.stop_at.is_none() || !self.running.is_empty() || !self.unsettled.is_empty() {
            let wait = self.next_deadline().saturating_duration_since(Instant::now());
            for event in events.recv_timeout(wait).into_iter().chain(events.try_iter()) {
                self.receive(event);
            }

            let now = Instant::now();
            let out_of_grace = self.stop_at.is_some_and(|stop_at| now >= stop_at);
            if out_of_grace {
                self.hand_back(|_| true);
            }
            if now >= self.renew_at {
                self.renewals = self.running.keys().copied().collect();
                self.renew_at = now + self.options.lease / 3;
            }
            if self.next_turn().is_none_or(|turn| now < turn && !out_of_grace) {
                continue;
            }

            use ErrorKind::{Denied, NewerFormat, Unsupported};
            match self.take_turn() {
                Ok(()) => self.reconnect.succeeded(),
                Err(error) if out_of_grace => return Err(error),
                Err(error) if matches!(error.kind(), Denied | NewerFormat | Unsupported) => {
                    return Err(error);
                }
                Err(error) => {
                    let now = Instant::now();
                    self.reconnect_at =
                        now + self.reconnect.failed(&error).min(self.options.lease / 3);
                    // The store may be up for others, who are now free to claim these.
                    self.hand_back(|job| job.expires <= now);
                }
            }
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    fn room(&self) -> usize {
        // A suspect is claimed only when nothing else runs, so it is the first if it is there.
        let alone = self.running.len() == 1 && self.running.values().all(|job| job.suspect);
        match self.stop_at {
            None if !alone => self.tasks.handler.concurrency - self.running.len(),
            _ => 0,
        }
    }

    fn next_turn(&self) -> Option<Instant> {
        if self.renewals.is_empty() && self.unsettled.is_empty() {
            (self.room() > 0).then(|| self.claim_at.max(self.reconnect_at))
        } else {
            Some(self.reconnect_at)
        }
    }

    fn next_deadline(&self) -> Instant {
        [self.next_turn(), self.stop_at].into_iter().flatten().fold(self.renew_at, Instant::min)
    }

    fn receive(&mut self, event: Event<E>) {
        match event {
            Event::Wake => self.claim_at = Instant::now(),
            Event::Stop(grace) => self.stop(grace),
            // We forget a task before we cancel it, so the runtime is shutting down.
            Event::Cancelled(key) if self.running.contains_key(&key) => self.stop(Duration::ZERO),
            Event::Cancelled(_) => {}
            Event::Ended(key, outcome) => {
                // With no outcome the lease is left to run out, and counts as lost.
                let (Some(Running { lease, .. }), Some(outcome)) =
                    (self.running.remove(&key), outcome)
                else {
                    return;
                };
                let (action, give_up) = match outcome {
                    Handled::Done => (Action::Done, None),
                    Handled::Retry { wait, state } => {
                        (Action::Retry { wait, state: state.to_stored() }, None)
                    }
                    Handled::GiveUp(it) => {
                        let (attempts, reason, error) = (it.attempts, it.reason, it.text.clone());
                        (Action::Bury { attempts, reason, error }, Some(it))
                    }
                };
                self.unsettled.push_back(Settlement { lease, action, give_up });
            }
        }
    }

    fn stop(&mut self, grace: Duration) {
        let stop_at = Instant::now() + grace;
        self.stop_at = Some(self.stop_at.map_or(stop_at, |earlier| earlier.min(stop_at)));
    }

    /// Cancels the handlers of some jobs, and has those made due again at no cost.
    fn hand_back(&mut self, which: impl Fn(&Running) -> bool) {
        for (_, Running { lease, task, .. }) in self.running.extract_if(|_, job| which(job)) {
            task.abort();
            self.unsettled.push_back(Settlement { lease, action: Action::HandBack, give_up: None });
        }
    }

    /// On an error nothing here has changed, and the next turn says it all again.
    fn take_turn(&mut self) -> Result<(), Error> {
        self.renewals.retain(|key| self.running.contains_key(key));
        let renewing = self.renewals.len().min(BATCH);
        let settling = self.unsettled.len().min(BATCH - renewing);
        let renewals =
            self.renewals[..renewing].iter().map(|key| (&self.running[key].lease, &Action::Extend));
        let settlements = self.unsettled.range(..settling).map(|it| (&it.lease, &it.action));
        let actions: Vec<_> = renewals.chain(settlements).collect();
        // A claim could otherwise take back one of our own jobs that is still to be settled.
        let caught_up = actions.len() == self.renewals.len() + self.unsettled.len();
        let turn = Turn {
            actions: &actions,
            limit: if caught_up { self.room().min(BATCH) } else { 0 },
            idle: self.running.is_empty(),
            token: Uuid::new_v4().as_u64_pair().1 as i64,
            lease: self.options.lease,
        };

        let (token, expires) = (turn.token, Instant::now() + turn.lease);
        let Worked { stale, claimed, blocked, now, next_in } = self.store.work(&turn)?;
        let clock = StoreClock { said: now, heard: Instant::now() };
        self.conclude(renewing, settling, &stale, expires);
        claimed.into_iter().for_each(|job| self.start(job, token, expires, clock));

        // A suspect that is in the way can be claimed only after a task ends, which brings a turn.
        self.claim_at = clock.heard + next_in.filter(|_| !blocked).map_or(POLL, |it| it.min(POLL));
        if self.options.until_empty && next_in.is_none() {
            self.stop(self.tasks.handler.grace);
        }
        Ok(())
    }

    /// Acts on the store's answers to the renewals and settlements of a turn.
    fn conclude(&mut self, renewed: usize, settled: usize, stale: &[usize], expires: Instant) {
        let is_current = |index, Lease { id, .. }: &Lease| {
            let current = stale.binary_search(&index).is_err();
            if !current {
                warn(&format_args!("the lease of job {id:?} was lost, so the job may run twice"));
            }
            current
        };
        for (index, key) in self.renewals.drain(..renewed).enumerate() {
            match self.running.get_mut(&key) {
                Some(job) if is_current(index, &job.lease) => job.expires = expires,
                _ => self.running.remove(&key).into_iter().for_each(|job| job.task.abort()),
            }
        }
        for (index, Settlement { lease, give_up, .. }) in
            (renewed..).zip(self.unsettled.drain(..settled))
        {
            if let (true, Some(give_up)) = (is_current(index, &lease), give_up) {
                let _ = self.reports.send(Report::Buried(lease.id, give_up));
            }
        }
    }

    fn start(&mut self, job: Claimed, token: i64, expires: Instant, clock: StoreClock) {
        let lease = Lease { id: job.id.clone(), token };
        let state = match job.state.as_deref().map_or(Ok(State::new()), State::from_stored) {
            Ok(state) => state,
            Err(error @ StateError::Malformed) => {
                warn(&format_args!("job {:?} starts afresh: {error}", job.id));
                State::new()
            }
            Err(error @ StateError::Newer(_)) => {
                let message = format!("job {:?}: {error}", job.id);
                self.failure = Some(Error::new(ErrorKind::NewerFormat, message));
                self.unsettled.push_back(Settlement {
                    lease,
                    action: Action::HandBack,
                    give_up: None,
                });
                return self.stop(self.tasks.handler.grace);
            }
        };
        self.last_key += 1;
        let suspect = SUSPECT.contains(&job.lost);
        let task = self.tasks.spawn(self.last_key, job, state, clock);
        self.running.insert(self.last_key, Running { lease, expires, suspect, task });
    }
}
