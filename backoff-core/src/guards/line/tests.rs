//! Runs a line under random calls, outcomes, drops and delays, and checks what must always hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;

use super::*;
use crate::destination::Failed;
use crate::policy::{Breaker, Throttle};

const PROBE: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct Waiting {
    number: Number,
    rank: Rank,
    waits: Waits,
    woken: Arc<Woken>,
    timer: Duration,
}

#[derive(Default)]
struct World {
    line: Line,
    rules: Rules,
    now: Duration,
    waiting: Vec<Waiting>,
    running: Vec<(Number, Start)>,
    /// When each attempt began.
    starts: Vec<Duration>,
    asks: usize,
}

fn with_breaker() -> World {
    let breaker = Some(Breaker::default().with_after(2).with_probe(PROBE));
    World { rules: Rules { breaker, throttle: None }, ..World::default() }
}

impl World {
    fn ask(&mut self, number: Number, rank: Rank, waits: Waits) {
        let (woken, now) = (Arc::<Woken>::default(), self.line.time(self.now));
        let (rules, waker) = (self.rules, Arc::clone(&woken).into());
        self.line.catch_up(rules, now);
        let (was_open, was_waiting) =
            (self.line.is_open(), self.line.waiting.contains_key(&number));
        let asker = Asker { is_retry: rank == Rank::Tried, ..Asker::new(rank, waits, &waker) };
        let running = self.running.iter().filter(|(_, start)| start.takes_slot).count() as u32;
        self.asks += 1;
        match self.line.ask(Question { number, asker, rules, running, now }) {
            Admission::Go(start) => {
                assert!(start.is_probe == was_open || waits == Waits::Insists);
                let opened = self.line.destination.changed_at();
                let is_live = |(_, probe): &(Number, Start)| {
                    probe.is_probe && probe.at > opened && now < probe.at + LEASE
                };
                assert!(
                    !start.is_probe || !self.running.iter().any(is_live),
                    "two probes are live"
                );
                self.running.push((number, start));
                self.starts.push(self.now);
                let most = rules.throttle.and_then(Throttle::concurrency).unwrap_or(u32::MAX);
                assert!(self.running.len() <= most as usize, "too many are running");
            }
            Admission::Wait(wait) | Admission::Behind(wait) => {
                let may_wait = waits != Waits::Never && (was_open || was_waiting);
                assert!(may_wait || rules.throttle.is_some(), "a new attempt was paced");
                self.waiting.push(Waiting { number, rank, waits, woken, timer: self.now + wait });
            }
            Admission::Refused(_) => {
                assert!(was_open && waits == Waits::Never, "pacing refused a call")
            }
        }
    }

    fn arrive(&mut self, rank: Rank, waits: Waits) {
        let number = self.line.new_number();
        self.ask(number, rank, waits);
    }

    fn answer(&mut self, (number, start): (Number, Start), is_up: bool) {
        let sign = if is_up {
            Sign::Up
        } else {
            Sign::Down(Failed { id: number as u32, ..Failed::default() })
        };
        let (was_open, is_current) =
            (self.line.is_open(), start.at > self.line.destination.changed_at());
        let now = self.line.time(self.now);
        let pause = if !is_up && number.is_multiple_of(7) { PROBE } else { Duration::ZERO };
        let load = Load { is_busy: !is_up, pause, crowd: start.crowd, retries: 0 };
        let evidence = Evidence { began: start.at, rules: self.rules, sign: Some(sign), load };
        let change = self.line.witness(&evidence, now).changes.breaker;
        assert_eq!(
            matches!(change, Some(BreakerChange::Closed { .. })),
            is_current && was_open && is_up
        );
        self.end(number);
    }

    /// Gives back all that an attempt held, which is no longer among those that are running.
    fn end(&mut self, number: Number) {
        self.line.release(number);
        self.line.note_free_slot();
    }

    /// Lets each call that has been woken, or whose timer has run out, ask again.
    fn settle(&mut self) {
        for _ in 0..100_000 {
            self.line.to_wake.drain(..).for_each(Waker::wake);
            let is_ready = |call: &Waiting| call.woken.0.load(Relaxed) || call.timer <= self.now;
            let Some(ready) = self.waiting.iter().position(is_ready) else {
                return assert_eq!(self.line.len(), self.waiting.len());
            };
            let Waiting { number, rank, waits, .. } = self.waiting.swap_remove(ready);
            self.ask(number, rank, waits);
        }
        panic!("the calls wake each other without end");
    }

    /// Answers every attempt with a success until the line is empty.
    fn recover(&mut self) {
        for _ in 0..100_000 {
            std::mem::take(&mut self.running)
                .into_iter()
                .for_each(|attempt| self.answer(attempt, true));
            self.settle();
            if self.running.is_empty() {
                let Some(next) = self.waiting.iter().map(|call| call.timer).min() else { return };
                let turn = self.line.turns.next(&self.line.allowance(self.rules, self.now));
                assert!(
                    next <= self.now.max(turn) + 2 * PROBE,
                    "nobody has the timer for the next turn"
                );
                self.now = next;
            }
        }
        panic!("the line does not drain");
    }
}

/// Runs random events, whose pauses are up to `longest`, and then lets the line drain.
fn shake(world: &mut World, random: &mut fastrand::Rng, longest: Duration) {
    for _ in 0..200 {
        let rank = [Rank::Untried, Rank::Tried, Rank::Unrepeatable][random.usize(..3)];
        let (running, waiting) = (world.running.len(), world.waiting.len());
        match random.u8(..21) {
            0..6 => world.arrive(rank, Waits::Always),
            6 => world.arrive(rank, Waits::Never),
            7..13 if running > 0 => {
                let attempt = world.running.swap_remove(random.usize(..running));
                let is_up = random.u8(..5) < if world.rules.throttle.is_some() { 3 } else { 1 };
                world.answer(attempt, is_up);
            }
            13 if running > 0 => {
                let dropped = world.running.swap_remove(random.usize(..running));
                world.end(dropped.0);
            }
            14 if waiting > 0 => {
                world.line.release(world.waiting.swap_remove(random.usize(..waiting)).number)
            }
            15 => world.line.wake_all(),
            16 => world.arrive(rank, Waits::Insists),
            _ => world.now += longest.mul_f64(random.f64()),
        }
        world.settle();
    }
    world.recover();
}

#[test]
fn no_order_of_events_sends_two_probes_or_strands_a_call() {
    for seed in 0..500 {
        shake(&mut with_breaker(), &mut fastrand::Rng::with_seed(seed), 3 * PROBE);
    }
}

#[test]
fn no_order_of_events_passes_a_written_limit_or_strands_a_call() {
    for seed in 0..1000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let interval = Duration::from_micros(10_f64.powf(2.0 + 6.0 * random.f64()) as u64);
        let burst = [1, 1, 3, 40][random.usize(..4)];
        let throttle = Throttle::default().with_rate(1, interval).with_burst(burst);
        let throttle = throttle.with_concurrency([None, Some(1), Some(5)][random.usize(..3)]);
        let mut world = if random.bool() { with_breaker() } else { World::default() };
        world.rules.throttle = Some(throttle);
        shake(&mut world, random, 4 * interval);

        // The next turn makes up for a late timer, where turns are close together.
        let grain = Duration::from_micros(if interval.as_millis() < 100 { 2005 } else { 5 });
        for (first, began) in world.starts.iter().enumerate() {
            for (attempts, last) in (1..).zip(&world.starts[first..]) {
                let least = interval * u32::saturating_sub(attempts, burst);
                assert!(*last - *began + grain >= least, "{seed}: {attempts} from {began:?}");
            }
        }
    }
}

#[test]
fn retries_go_first_but_cannot_starve_a_first_attempt() {
    let mut world = World::default();
    world.rules.throttle = Some(Throttle::default().with_concurrency(1));
    let ranks = [Rank::Untried; 4].into_iter().chain([Rank::Tried; 16]);
    ranks.for_each(|rank| world.arrive(rank, Waits::Always));
    let mut order = Vec::new();
    while let Some(attempt) = world.running.pop() {
        order.push(attempt.0);
        world.answer(attempt, true);
        world.settle();
    }
    assert_eq!(order, [1, 5, 6, 7, 8, 9, 10, 11, 2, 12, 13, 14, 15, 16, 17, 18, 3, 19, 20, 4]);
}

#[test]
fn a_call_asks_a_few_times_however_long_the_line_is() {
    let mut world = with_breaker();
    for _ in 0..2 {
        world.arrive(Rank::Untried, Waits::Always);
    }
    std::mem::take(&mut world.running).into_iter().for_each(|attempt| world.answer(attempt, false));
    (0..2000).for_each(|_| world.arrive(Rank::Untried, Waits::Always));
    world.recover();
    assert!(world.asks < 4 * 2000, "{}", world.asks);
}

#[test]
fn so_does_one_at_a_throttle() {
    let mut world = World::default();
    world.rules.throttle = Some(Throttle::default().with_rate(1000, PROBE).with_concurrency(4));
    (0..2000).for_each(|_| world.arrive(Rank::Untried, Waits::Always));
    world.recover();
    assert!(world.asks < 4 * 2000, "{}", world.asks);
}
