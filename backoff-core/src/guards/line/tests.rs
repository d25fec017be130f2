//! Runs a line under random calls, outcomes, drops and delays, and checks what must always hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Wake;

use proptest::prelude::*;

use super::*;

const PROBE: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

struct Waiter {
    place: Place,
    wakes: Arc<Wakes>,
    timer: Option<Duration>,
}

struct Running {
    ticket: Ticket,
    probe: Option<(ProbeId, Duration)>,
    /// The openings and closings that there had been when it began.
    changes: u32,
}

struct World {
    line: Line,
    now: Duration,
    randomness: Randomness,
    waiters: Vec<Waiter>,
    running: Vec<Running>,
    changes: u32,
    asks: usize,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Arrive { can_wait: bool },
    Answer { which: usize, is_up: bool, is_first: bool },
    DropAttempt(usize),
    DropWaiter(usize),
    RunOutOfTime(usize),
    Pass(Duration),
    Swap,
    RemoveBreaker,
}

fn breaker() -> Breaker {
    Breaker::default().with_after(2).with_probe(PROBE)
}

impl World {
    fn new(seed: u64) -> Self {
        let (line, now, waiters, running, changes, asks) = Default::default();
        Self { line, now, randomness: Randomness::seeded(seed), waiters, running, changes, asks }
    }

    fn ask(&mut self, place: Option<Place>, can_wait: bool) {
        let (wakes, was_open) = (Arc::<Wakes>::default(), self.line.circuit.is_open());
        let asker = Asker { place, waker: can_wait.then(|| Arc::clone(&wakes).into()) };
        let (ticket, changes) = (Ticket::now(), self.changes);
        self.asks += 1;
        match self.line.ask(breaker(), asker, self.now, &mut self.randomness) {
            Answer::Go => {
                assert!(!was_open, "an attempt passed an open breaker");
                self.running.push(Running { ticket, probe: None, changes });
            }
            Answer::Probe(id) => {
                let is_live = |attempt: &Running| {
                    attempt.changes == changes
                        && attempt.probe.is_some_and(|(_, sent)| self.now < sent + LEASE)
                };
                assert!(!self.running.iter().any(is_live), "two probes are live");
                self.running.push(Running { ticket, probe: Some((id, self.now)), changes });
            }
            Answer::Wait { place: given, timer } => {
                assert!(can_wait && (was_open || place.is_some()), "a new attempt was paced");
                self.waiters.push(Waiter {
                    place: given,
                    wakes,
                    timer: timer.map(|wait| self.now + wait),
                });
            }
            Answer::Refused { .. } => assert!(was_open && !can_wait, "pacing refused a call"),
        }
    }

    fn answer(&mut self, attempt: Running, is_up: bool, is_first: bool) {
        let was_open = self.line.circuit.is_open();
        let change = match is_up {
            true => self.line.up(attempt.ticket, self.now),
            false => self.line.down(
                breaker(),
                (attempt.ticket, is_first),
                self.now,
                &mut self.randomness,
            ),
        };
        let is_current = attempt.changes == self.changes;
        assert_eq!(matches!(change, Some(Change::Closed { .. })), is_current && was_open && is_up);
        assert!(change.is_none() || is_current && (is_up || is_first));
        self.changes += u32::from(change.is_some());
        self.end(attempt);
    }

    fn end(&mut self, attempt: Running) {
        attempt.probe.into_iter().for_each(|(id, _)| self.line.end_probe(id));
    }

    /// Lets each waiter that has been woken, or whose timer has run out, ask again.
    fn settle(&mut self) {
        loop {
            self.line.to_wake.drain(..).for_each(Waker::wake);
            let is_due = |waiter: &Waiter| {
                waiter.wakes.0.load(Relaxed) > 0 || waiter.timer.is_some_and(|at| at <= self.now)
            };
            let Some(index) = self.waiters.iter().position(is_due) else { break };
            let waiter = self.waiters.remove(index);
            assert!(waiter.wakes.0.load(Relaxed) <= 1, "a waiter was woken twice");
            self.ask(Some(waiter.place), true);
        }
        assert_eq!(self.line.len(), self.waiters.len(), "the line and its waiters disagree");
        let first = self.waiters.iter().min_by_key(|waiter| waiter.place);
        assert!(first.is_none_or(|first| first.timer.is_some()), "nobody will ever move the line");
    }

    fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(next) =
            self.waiters.iter().filter_map(|waiter| waiter.timer).min().filter(|&at| at <= end)
        {
            self.now = next;
            self.settle();
        }
        self.now = end;
    }

    fn take(&mut self, step: Step) {
        fn pick<T>(all: &mut Vec<T>, which: usize) -> Option<T> {
            which.checked_rem(all.len()).map(|index| all.remove(index))
        }
        match step {
            Step::Arrive { can_wait } => self.ask(None, can_wait),
            Step::Answer { which, is_up, is_first } => {
                pick(&mut self.running, which)
                    .into_iter()
                    .for_each(|attempt| self.answer(attempt, is_up, is_first));
            }
            Step::DropAttempt(which) => {
                pick(&mut self.running, which).into_iter().for_each(|attempt| self.end(attempt))
            }
            Step::DropWaiter(which) => {
                pick(&mut self.waiters, which)
                    .into_iter()
                    .for_each(|waiter| self.line.leave(waiter.place));
            }
            Step::RunOutOfTime(which) => {
                pick(&mut self.waiters, which)
                    .into_iter()
                    .for_each(|waiter| self.ask(Some(waiter.place), false));
            }
            Step::Pass(time) => self.pass(time),
            Step::Swap => self.line.wake_all(),
            Step::RemoveBreaker => {
                self.line.free();
                self.changes += 1;
            }
        }
        self.settle();
    }

    fn open(&mut self) {
        for _ in 0..2 {
            self.take(Step::Arrive { can_wait: true });
            self.take(Step::Answer { which: 0, is_up: false, is_first: true });
        }
    }

    /// Whatever is running hangs for ever, and from now on every attempt succeeds.
    fn recover(&mut self, within: Duration) {
        let (hanging, end) = (self.running.len(), self.now + within);
        self.take(Step::Arrive { can_wait: true });
        while self.now < end && self.waiters.len() + self.running.len() > hanging {
            while self.running.len() > hanging {
                self.take(Step::Answer { which: hanging, is_up: true, is_first: true });
            }
            self.pass(Duration::from_millis(50));
        }
        assert!(self.waiters.is_empty() && !self.line.circuit.is_open(), "it never recovered");
    }
}

fn step() -> impl Strategy<Value = Step> {
    let answer = (any::<usize>(), prop::bool::weighted(0.15), prop::bool::weighted(0.8));
    prop_oneof![
        20 => prop::bool::weighted(0.9).prop_map(|can_wait| Step::Arrive { can_wait }),
        12 => answer.prop_map(|(which, is_up, is_first)| Step::Answer { which, is_up, is_first }),
        2 => any::<usize>().prop_map(Step::DropAttempt),
        2 => any::<usize>().prop_map(Step::DropWaiter),
        2 => any::<usize>().prop_map(Step::RunOutOfTime),
        8 => (0..3000_u64).prop_map(|millis| Step::Pass(Duration::from_millis(millis))),
        1 => prop::sample::select(&[Step::Swap, Step::Swap, Step::RemoveBreaker][..]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn its_invariants_hold_and_it_always_recovers(seed: u64, steps in prop::collection::vec(step(), 0..200)) {
        let mut world = World::new(seed);
        steps.into_iter().for_each(|step| world.take(step));
        world.recover(Duration::from_secs(120));
    }
}

#[test]
fn each_call_asks_a_few_times_however_long_the_line_is() {
    let mut world = World::new(1);
    world.open();
    (0..1000).for_each(|_| world.take(Step::Arrive { can_wait: true }));
    world.recover(Duration::from_secs(60));
    assert!(world.asks <= 3 * 1003, "{}", world.asks);
}

#[test]
fn a_call_past_the_limit_of_the_line_is_refused() {
    let mut world = World::new(1);
    world.open();
    let mut join = || {
        let asker = Asker { place: None, waker: Some(Waker::noop().clone()) };
        world.line.ask(breaker(), asker, world.now, &mut world.randomness)
    };
    assert!((0..MAX_IN_LINE).all(|_| matches!(join(), Answer::Wait { .. })));
    assert!(matches!(join(), Answer::Refused { .. }));
}
