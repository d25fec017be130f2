//! One run of the outage: every call, event by event, and the server that answers them.
//!
//! The server first hangs for a second, and then the requests that it holds all fail at once: this
//! is what puts clients in step. It refuses the rest until it is back. When up, it refuses what would
//! queue for over 100 ms, and a refusal costs it a tenth of a success: so a storm can sustain itself.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use backoff_core::__private::cli::Admission;
use backoff_core::Policy;

use super::outage::{Outage, WINDOW};
use super::process::{Failed, Fleet, MILLISECOND, SECOND, Time, TimedAttempt, time};

const HANG: Time = SECOND;
const LONGEST_QUEUE: Time = 100 * MILLISECOND;
/// No call begins in the run's last second, so that those which need no retry all finish.
const COOLDOWN: Time = SECOND;

struct Call {
    began: Time,
    attempt: TimedAttempt,
    /// When it asks its breaker again, if it is in line and is not woken first.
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

pub(super) struct Trial<'a> {
    model: &'a Outage,
    timeout: Time,
    has_breaker: bool,
    fleet: Fleet<'a>,
    /// The calls that have not ended, and the places among them that are free again.
    calls: Vec<Call>,
    free: Vec<u32>,
    events: BinaryHeap<Reverse<(Time, u32, Event)>>,
    woken: (mpsc::Sender<u32>, mpsc::Receiver<u32>),
    /// When the server will have got through the work that it has taken on.
    busy_until: Time,
    /// The requests sent in each window.
    pub(super) requests: Vec<u64>,
    pub(super) successes: u64,
    pub(super) give_ups: u64,
    pub(super) longest_call: Time,
    pub(super) last_refusal: Time,
}

impl<'a> Trial<'a> {
    pub(super) fn new(model: &'a Outage, policy: &Policy, fleet: Fleet<'a>) -> Self {
        Self {
            model,
            // Time must move on, however short the timeout.
            timeout: policy.timeout().map_or(Time::MAX, time).max(MILLISECOND),
            has_breaker: policy.breaker().is_some(),
            fleet,
            calls: Vec::new(),
            free: Vec::new(),
            events: BinaryHeap::new(),
            woken: mpsc::channel(),
            busy_until: 0,
            requests: vec![0; ((model.end() + COOLDOWN) / WINDOW) as usize],
            successes: 0,
            give_ups: 0,
            longest_call: 0,
            last_refusal: 0,
        }
    }

    pub(super) fn run(mut self, mut advance: impl FnMut(f64)) -> Self {
        let (clients, seconds) = (u64::from(self.model.clients), self.model.end() / SECOND);
        for second in 0..seconds {
            for client in 0..clients {
                let now = second * SECOND + client * SECOND / clients;
                self.run_until(now);
                let attempt =
                    TimedAttempt::in_process((client % u64::from(self.model.processes)) as usize);
                let call = Call { began: now, attempt, asks_at: None };
                let index = self.free.pop().unwrap_or(self.calls.len() as u32);
                match self.calls.get_mut(index as usize) {
                    Some(place) => *place = call,
                    None => self.calls.push(call),
                }
                self.handle(now, index, Event::IsDue);
            }
            advance(1.0 / seconds as f64);
        }
        self.run_until(self.model.end() + COOLDOWN);
        self
    }

    fn run_until(&mut self, end: Time) {
        while let Some(&Reverse((now, index, event))) =
            self.events.peek().filter(|next| next.0.0 < end)
        {
            self.events.pop();
            self.handle(now, index, event);
        }
    }

    fn handle(&mut self, now: Time, index: u32, event: Event) {
        let call = &mut self.calls[index as usize];
        match event {
            Event::AsksAgain if call.asks_at != Some(now) => {}
            Event::IsDue | Event::AsksAgain => self.ask(now, index),
            Event::Fails(failed) => match self.fleet.fail(&mut call.attempt, now, failed) {
                Some(at) => self.events.push(Reverse((at, index, Event::IsDue))),
                None => self.give_up(index),
            },
            Event::Succeeds => {
                self.fleet.succeed(&mut call.attempt, now);
                self.free.push(index);
            }
        }
        while self.has_breaker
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
            self.has_breaker.then(|| Waker::from(Arc::new(Woken(index, self.woken.0.clone()))));
        call.asks_at = None;
        match self.fleet.admit(&mut call.attempt, now, waker.as_ref()) {
            Admission::Go(()) => self.send(now, index),
            Admission::Wait(wait) => {
                let at = call.asks_at.insert(now.saturating_add(time(wait)));
                self.events.push(Reverse((*at, index, Event::AsksAgain)));
            }
            Admission::Refused(_) => self.give_up(index),
        }
    }

    fn give_up(&mut self, index: u32) {
        self.give_ups += 1;
        self.free.push(index);
    }

    fn send(&mut self, now: Time, index: u32) {
        self.requests[(now / WINDOW) as usize] += 1;
        let (served, replied) = self.serve(now);
        let answered = replied + self.fleet.leg() + self.fleet.leg();
        let call = &mut self.calls[index as usize];
        if answered - now > self.timeout {
            self.events.push(Reverse((now + self.timeout, index, Event::Fails(Failed::TimedOut))));
        } else if !served || self.fleet.happens(self.model.flaky) {
            self.events.push(Reverse((answered, index, Event::Fails(Failed::Down))));
        } else {
            self.successes += 1;
            self.longest_call = self.longest_call.max(answered - call.began);
            match self.has_breaker {
                true => self.events.push(Reverse((answered, index, Event::Succeeds))),
                false => self.free.push(index),
            }
        }
    }

    /// Whether the server takes a request that is sent now, and when it replies.
    fn serve(&mut self, now: Time) -> (bool, Time) {
        let down = self.model.down();
        if down.contains(&now) {
            return (false, now.max(down.end.min(down.start + HANG)));
        }
        let cost = SECOND as f64 / (f64::from(self.model.clients) * self.model.capacity);
        let starts = self.busy_until.max(now);
        if starts - now <= LONGEST_QUEUE {
            self.busy_until = starts + cost as Time;
            return (true, starts);
        }
        // Past twice the queue, the network drops requests before they cost anything.
        self.busy_until = (starts + (cost / 10.0) as Time).min(starts.max(now + 2 * LONGEST_QUEUE));
        self.last_refusal = now;
        (false, now)
    }
}
