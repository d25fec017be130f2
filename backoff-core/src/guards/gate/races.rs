//! Every interleaving of a few threads at one gate. `.ci/run` builds these with `--cfg loom`.

use std::sync::atomic::AtomicU32;
use std::task::Wake;

use loom::thread;

use super::*;
use crate::destination::Failed;
use crate::guards::{Rank, Waits};
use crate::policy::Breaker;
use crate::policy::Throttle;

/// By then a probe is due.
const LATER: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// A call that has asked once.
struct Asked {
    permit: Option<Permit>,
    place: Option<Place>,
    wakes: Arc<Wakes>,
}

fn breaker() -> Rules {
    Rules { breaker: Some(Breaker::default().with_after(1)), throttle: None }
}

fn open_gate() -> Arc<Gate> {
    let (gate, down) = (Gate::new(&Totals::new("test")), Some(Sign::Down(Failed::default())));
    gate.witness(&Permit::default(), (down, Load::default()), breaker(), Duration::ZERO);
    gate
}

fn ask(gate: &Arc<Gate>) -> Asked {
    ask_under(gate, breaker())
}

/// As a call does: at the turnstile, and else at the line.
fn take_turn(gate: &Arc<Gate>, throttle: Throttle) -> Asked {
    let permit = match throttle.concurrency() {
        Some(most) => gate
            .take_slot(most, throttle.rate().is_some())
            .map(|slot| Permit { slot: Some(slot), ..Permit::default() }),
        None => gate.take_pass().then(Permit::default),
    };
    match permit {
        Some(permit) => Asked { permit: Some(permit), place: None, wakes: Arc::default() },
        None => ask_under(gate, Rules { breaker: None, throttle: Some(throttle) }),
    }
}

fn ask_under(gate: &Arc<Gate>, rules: Rules) -> Asked {
    let (wakes, mut place) = (Arc::<Wakes>::default(), None);
    let waker = &Arc::clone(&wakes).into();
    match gate.ask(&mut place, Asker::new(Rank::Untried, Waits::Always, waker), rules, LATER).0 {
        Admission::Go(permit) => Asked { permit: Some(permit), place, wakes },
        _ => Asked { permit: None, place, wakes },
    }
}

fn spawn<R: 'static>(
    gate: &Arc<Gate>,
    f: impl FnOnce(&Arc<Gate>) -> R + 'static,
) -> thread::JoinHandle<R> {
    let gate = Arc::clone(gate);
    thread::spawn(move || f(&gate))
}

impl Asked {
    fn wakes(&self) -> u32 {
        self.wakes.0.load(Relaxed)
    }
}

#[test]
fn one_of_three_is_the_probe() {
    loom::model(|| {
        let gate = open_gate();
        let asked = [(); 3].map(|()| spawn(&gate, ask)).map(|thread| thread.join().unwrap());
        assert_eq!(asked.iter().filter(|call| call.permit.is_some()).count(), 1);
        assert_eq!(gate.totals.in_line.load(Relaxed), 2);
    });
}

#[test]
fn a_call_that_comes_as_it_closes_goes_or_is_woken_once() {
    loom::model(|| {
        let gate = open_gate();
        let probe = ask(&gate).permit.unwrap();
        let closer = spawn(&gate, move |gate| {
            gate.witness(&probe, (Some(Sign::Up), Load::default()), breaker(), LATER)
        });
        let call = gate.is_open().then(|| ask(&gate));
        closer.join().unwrap();
        assert!(call.is_none_or(|call| call.wakes() == u32::from(call.permit.is_none())));
        assert!(!gate.is_open() && gate.totals.open.load(Relaxed) == 0);
    });
}

#[test]
fn when_the_first_is_dropped_as_it_is_woken_the_second_is_woken_once() {
    loom::model(|| {
        let gate = open_gate();
        let [probe, first, second] = [(); 3].map(|()| ask(&gate));
        let threads =
            [probe, first].map(|call| spawn(&gate, move |_| drop((call.permit, call.place))));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((second.wakes(), gate.totals.in_line.load(Relaxed)), (1, 1));
    });
}

#[test]
fn a_call_that_comes_as_the_breaker_is_removed_is_not_left_behind() {
    loom::model(|| {
        let gate = open_gate();
        let _probe = ask(&gate);
        let remover = spawn(&gate, |gate| gate.follow_swap(Flags::BREAKER));
        let call = ask(&gate);
        remover.join().unwrap();
        assert_eq!(call.wakes(), u32::from(call.permit.is_none()));
    });
}

#[test]
fn a_call_that_comes_as_the_last_slot_is_given_back_goes_or_is_woken_once() {
    loom::model(|| {
        let (gate, throttle) =
            (Gate::new(&Totals::new("test")), Throttle::default().with_concurrency(1));
        let first = take_turn(&gate, throttle).permit.unwrap();
        let ender = spawn(&gate, move |_| drop(first));
        let call = take_turn(&gate, throttle);
        ender.join().unwrap();
        assert_eq!(call.wakes(), u32::from(call.permit.is_none()));
    });
}

#[test]
fn the_last_turn_of_a_burst_goes_to_one_of_two() {
    let mut model = loom::model::Builder::new();
    model.max_branches = 10_000;
    model.check(|| {
        let gate = Gate::new(&Totals::new("test"));
        let throttle = Throttle::default().with_rate(1, LATER).with_burst(16);
        (0..15).for_each(|_| assert!(take_turn(&gate, throttle).permit.is_some()));
        let threads = [(); 2].map(|()| spawn(&gate, move |gate| take_turn(gate, throttle)));
        let asked = threads.map(|thread| thread.join().unwrap());
        assert_eq!(asked.iter().filter(|call| call.permit.is_some()).count(), 1);
    });
}
