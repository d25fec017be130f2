//! Takes many calls through their waits and attempts, event by event, against any server.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use backoff_core::__private::cli::Admission;
use backoff_core::Policy;

use super::process::{Failed, Fleet, MILLISECOND, Time, TimedAttempt, time};

/// What the calls are made to.
pub(super) trait Server {
    /// When the reply comes to a request that is sent now, and how it fails if it does.
    fn answer(&mut self, now: Time, fleet: &mut Fleet<'_>) -> (Time, Option<Failed>);

    /// Hears that a call has ended, and says whether its client makes another at once.
    fn ended(&mut self, end: End) -> bool;
}

/// How a call has ended.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) has_succeeded: bool,
    pub(super) began: Time,
    pub(super) at: Time,
    pub(super) process: usize,
}

struct Call {
    began: Time,
    attempt: TimedAttempt,
    /// When it asks its destination again, if it is in line and is not woken first.
    asks_at: Option<Time>,
}

/// What happens next to a call. An outcome is recorded when it happens, since the guards must see
/// them in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    IsDue,
    Fails(Failed),
    Succeeds,
    AsksAgain,
}

/// The waker of one call in line.
struct Woken(u32, mpsc::Sender<u32>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        // Lines are still being emptied while a finished trial is dropped.
        let _ = self.1.send(self.0);
    }
}

pub(super) struct Clients<'a, S> {
    pub(super) server: S,
    pub(super) fleet: Fleet<'a>,
    timeout: Time,
    has_line: bool,
    /// The calls that have not ended, and the places among them that are free again.
    calls: Vec<Call>,
    free: Vec<u32>,
    events: BinaryHeap<Reverse<(Time, u32, Event)>>,
    woken: (mpsc::Sender<u32>, mpsc::Receiver<u32>),
}

impl<'a, S: Server> Clients<'a, S> {
    pub(super) fn new(server: S, policy: &Policy, fleet: Fleet<'a>) -> Self {
        Self {
            server,
            fleet,
            // Time must move on, however short the timeout.
            timeout: policy.timeout().map_or(Time::MAX, time).max(MILLISECOND),
            has_line: policy.breaker().is_some() || policy.throttle().is_some(),
            calls: Vec::new(),
            free: Vec::new(),
            events: BinaryHeap::new(),
            woken: mpsc::channel(),
        }
    }

    /// Runs up to `now`, and then begins a call in this process.
    pub(super) fn begin(&mut self, now: Time, process: usize) {
        self.run_until(now);
        let index = self.add(now, process);
        self.handle(now, index, Event::IsDue);
    }

    /// Runs up to `end`, and says whether any call has yet to end.
    pub(super) fn run_until(&mut self, end: Time) -> bool {
        while let Some(&Reverse((now, index, event))) =
            self.events.peek().filter(|next| next.0.0 < end)
        {
            self.events.pop();
            self.handle(now, index, event);
        }
        self.free.len() < self.calls.len()
    }

    fn add(&mut self, now: Time, process: usize) -> u32 {
        let call = Call { began: now, attempt: TimedAttempt::in_process(process), asks_at: None };
        let index = self.free.pop().unwrap_or(self.calls.len() as u32);
        match self.calls.get_mut(index as usize) {
            Some(place) => *place = call,
            None => self.calls.push(call),
        }
        index
    }

    fn handle(&mut self, now: Time, index: u32, event: Event) {
        let call = &mut self.calls[index as usize];
        match event {
            Event::AsksAgain if call.asks_at != Some(now) => {}
            Event::IsDue | Event::AsksAgain => self.ask(now, index),
            Event::Fails(failed) => match self.fleet.fail(&mut call.attempt, now, failed) {
                Some(at) => self.events.push(Reverse((at, index, Event::IsDue))),
                None => self.end(now, index, false),
            },
            Event::Succeeds => {
                self.fleet.succeed(&mut call.attempt, now);
                self.end(now, index, true);
            }
        }
        while self.has_line
            && let Ok(woken) = self.woken.1.try_recv()
        {
            if self.calls[woken as usize].asks_at.is_some() {
                self.ask(now, woken);
            }
        }
    }

    fn ask(&mut self, now: Time, index: u32) {
        let call = &mut self.calls[index as usize];
        let waker =
            self.has_line.then(|| Waker::from(Arc::new(Woken(index, self.woken.0.clone()))));
        call.asks_at = None;
        match self.fleet.admit(&mut call.attempt, now, waker.as_ref()) {
            Admission::Go(()) => self.send(now, index),
            Admission::Wait(wait) | Admission::Behind(wait) => {
                let at = call.asks_at.insert(now.saturating_add(time(wait)));
                self.events.push(Reverse((*at, index, Event::AsksAgain)));
            }
            Admission::Refused(_) => self.end(now, index, false),
        }
    }

    fn send(&mut self, now: Time, index: u32) {
        let (at, event) = match self.server.answer(now, &mut self.fleet) {
            (at, _) if at - now > self.timeout => {
                (now + self.timeout, Event::Fails(Failed::TimedOut))
            }
            (at, failed) => (at, failed.map_or(Event::Succeeds, Event::Fails)),
        };
        self.events.push(Reverse((at, index, event)));
    }

    fn end(&mut self, at: Time, index: u32, has_succeeded: bool) {
        let Call { began, ref attempt, .. } = self.calls[index as usize];
        let process = attempt.process;
        self.free.push(index);
        if self.server.ended(End { has_succeeded, began, at, process }) {
            let next = self.add(at, process);
            self.events.push(Reverse((at, next, Event::IsDue)));
        }
    }
}
