//! Runs a line under random calls, outcomes, drops and delays, and checks what must always hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;

use super::*;
use crate::destination::Failed;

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
    woken: Arc<Woken>,
    timer: Duration,
}

#[derive(Default)]
struct World {
    line: Line,
    now: Duration,
    waiting: Vec<Waiting>,
    running: Vec<(Number, Start)>,
    asks: usize,
}

fn breaker() -> Breaker {
    Breaker::default().with_after(2).with_probe(PROBE)
}

impl World {
    fn ask(&mut self, number: Number, rank: Rank, waits: Waits) {
        let (woken, now) = (Arc::<Woken>::default(), self.line.time(self.now));
        let (was_open, was_waiting) =
            (self.line.is_open(), self.line.waiting.contains_key(&number));
        let asker = Asker { rank, waits, may_last: false, waker: &Arc::clone(&woken).into() };
        self.asks += 1;
        match self.line.ask(number, asker, breaker(), now) {
            Admission::Go(start) => {
                assert_eq!(start.is_probe, was_open);
                let opened = self.line.destination.changed_at();
                let is_live = |(_, probe): &(Number, Start)| {
                    probe.is_probe && probe.at > opened && now < probe.at + LEASE
                };
                assert!(!was_open || !self.running.iter().any(is_live), "two probes are live");
                self.running.push((number, start));
            }
            Admission::Wait(wait) => {
                assert!(
                    waits != Waits::Never && (was_open || was_waiting),
                    "a new attempt was paced"
                );
                self.waiting.push(Waiting { number, rank, woken, timer: self.now + wait });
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
        let change = self
            .line
            .witness(&Evidence { began: start.at, breaker: Some(breaker()), sign }, now)
            .change;
        assert_eq!(matches!(change, Some(Change::Closed { .. })), is_current && was_open && is_up);
        self.line.release(number);
    }

    /// Lets each call that has been woken, or whose timer has run out, ask again.
    fn settle(&mut self) {
        for _ in 0..100_000 {
            self.line.to_wake.drain(..).for_each(Waker::wake);
            let is_ready = |call: &Waiting| call.woken.0.load(Relaxed) || call.timer <= self.now;
            let Some(ready) = self.waiting.iter().position(is_ready) else {
                return assert_eq!(self.line.len(), self.waiting.len());
            };
            let Waiting { number, rank, .. } = self.waiting.swap_remove(ready);
            self.ask(number, rank, Waits::Always);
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
                assert!(next - self.now <= 2 * PROBE, "nobody has the timer for the next turn");
                self.now = next;
            }
        }
        panic!("the line does not drain");
    }
}

#[test]
fn no_order_of_events_sends_two_probes_or_strands_a_call() {
    for seed in 0..500 {
        let (mut world, mut random) = (World::default(), fastrand::Rng::with_seed(seed));
        for _ in 0..200 {
            let rank = [Rank::Untried, Rank::Tried, Rank::Unrepeatable][random.usize(..3)];
            let (running, waiting) = (world.running.len(), world.waiting.len());
            match random.u8(..20) {
                0..6 => world.arrive(rank, Waits::Always),
                6 => world.arrive(rank, Waits::Never),
                7..13 if running > 0 => {
                    let attempt = world.running.swap_remove(random.usize(..running));
                    world.answer(attempt, random.u8(..5) == 0);
                }
                13 if running > 0 => {
                    world.line.release(world.running.swap_remove(random.usize(..running)).0)
                }
                14 if waiting > 0 => {
                    world.line.release(world.waiting.swap_remove(random.usize(..waiting)).number)
                }
                15 => world.line.wake_all(),
                _ => world.now += Duration::from_millis(random.u64(..3000)),
            }
            world.settle();
        }
        world.recover();
    }
}

#[test]
fn a_call_asks_a_few_times_however_long_the_line_is() {
    let mut world = World::default();
    for _ in 0..2 {
        world.arrive(Rank::Untried, Waits::Always);
    }
    std::mem::take(&mut world.running).into_iter().for_each(|attempt| world.answer(attempt, false));
    (0..2000).for_each(|_| world.arrive(Rank::Untried, Waits::Always));
    world.recover();
    assert!(world.asks < 4 * 2000, "{}", world.asks);
}
