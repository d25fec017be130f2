//! Runs one scenario through every way of calling, and insists that they agree.

mod ways;

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use backoff_core::testing::Scope;
use backoff_core::{Caller, GiveUpEvent, Policy, PolicyOrName, Reason, RetryEvent};
use tokio::time::Instant;
use ways::Way;

/// A scenario under this name also runs through attributes that write it.
pub(crate) const WRITTEN_NAME: &str = "written";

pub(crate) fn policy(text: &str) -> Policy {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn block_on_paused<F: Future>(future: F) -> F::Output {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(future)
}

/// What a scripted attempt fails with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// Retryable. The number tells one attempt's error from another's.
    Busy(u32),
    /// Retryable, with a server's hint.
    ComeBackIn(Duration),
    Fatal,
}

impl Fault {
    fn is_transient(&self) -> bool {
        *self != Self::Fatal
    }

    fn hint(&self) -> Option<Duration> {
        match *self {
            Self::ComeBackIn(hint) => Some(hint),
            _ => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

/// The script of a service that never recovers.
pub(crate) fn outage(call: u32) -> Result<u32, Fault> {
    Err(Fault::Busy(call))
}

/// The script of a job that is never ready: `until` refuses each of its values.
pub(crate) fn not_ready(call: u32) -> Result<u32, Fault> {
    Ok(NOT_READY + call)
}

const NOT_READY: u32 = 1_000_000;

fn is_ready(value: &u32) -> bool {
    *value < NOT_READY
}

/// All that a caller can see of one call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outcome {
    pub(crate) result: Result<u32, Fault>,
    pub(crate) calls: u32,
    pub(crate) told: Told,
    /// The waits that were begun, whether or not a hook was told.
    pub(crate) waits: Vec<Duration>,
}

impl Outcome {
    fn as_seen_by(&self, way: Way) -> Self {
        let mut seen = self.clone();
        if !way.has_hooks() {
            seen.told.waits.clear();
            seen.told.failures.iter_mut().for_each(|(.., name)| *name = None);
        }
        seen
    }

    fn has_refused_values(&self) -> bool {
        self.waits != self.told.waits || self.result.is_ok_and(|value| !is_ready(&value))
    }
}

/// What the hooks were told.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Told {
    pub(crate) waits: Vec<Duration>,
    pub(crate) reason: Option<Reason>,
    /// The error, the attempt and the policy's name, from both hooks in order.
    pub(crate) failures: Vec<(Fault, u32, Option<String>)>,
}

impl Told {
    fn retry(&mut self, fault: &Fault, event: &RetryEvent<'_>) {
        self.waits.push(event.wait());
        self.failures.push((*fault, event.attempt(), event.policy().map(Into::into)));
    }

    fn give_up(&mut self, fault: &Fault, event: &GiveUpEvent<'_>) {
        assert_eq!(self.reason.replace(event.reason()), None, "gave up twice");
        self.failures.push((*fault, event.attempt(), event.policy().map(Into::into)));
    }
}

/// Retries `script`, which is given the number of the call from 1, under the policy `text`.
pub(crate) fn run(text: &str, script: impl Fn(u32) -> Result<u32, Fault>) -> Outcome {
    run_with(|| policy(text), script)
}

/// Like [`run`]. `choose` is called afresh for each way of calling.
pub(crate) fn run_with<P: PolicyOrName>(
    choose: impl Fn() -> P,
    script: impl Fn(u32) -> Result<u32, Fault>,
) -> Outcome {
    Scenario::default().run_with(choose, script)
}

/// What surrounds a call.
///
/// In a test scope the clock is the real one plus the skipped waits, so a scenario must keep well
/// clear of a deadline's exact instant.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scenario {
    /// The call during which the signal for `cancel` comes.
    pub(crate) cancelled_in: Option<u32>,
    /// The deadline of the `Caller` that the call is inside.
    pub(crate) callers_deadline: Option<Duration>,
    /// Whether it rests on a rule that a message does not have.
    pub(crate) is_for_calls_only: bool,
}

impl Scenario {
    pub(crate) fn run(self, text: &str, script: impl Fn(u32) -> Result<u32, Fault>) -> Outcome {
        self.run_with(|| policy(text), script)
    }

    pub(crate) fn run_with<P: PolicyOrName>(
        self,
        choose: impl Fn() -> P,
        script: impl Fn(u32) -> Result<u32, Fault>,
    ) -> Outcome {
        let in_scope = |way, seed| self.in_scope(way, seed, choose(), &script);
        let expected = in_scope(Way::FIRST, 1);
        // Only a scope gives every way a seed, so real waits are compared where no seed matters.
        let is_repeatable = in_scope(Way::FIRST, 2) == expected;

        for way in Way::ALL.into_iter().filter(|way| way.can_play(self, &expected)) {
            if way != Way::Message {
                assert_eq!(in_scope(way, 1), expected.as_seen_by(way), "{way:?}, in a scope");
            }
            if way.is_async() {
                let mut outcome = self.on_paused_clock(way, choose(), &script);
                if is_repeatable {
                    assert_waited(way, &outcome, &expected.waits);
                    outcome.waits.clone_from(&expected.waits);
                    assert_eq!(outcome, expected.as_seen_by(way), "{way:?}, on a paused clock");
                } else if way.has_hooks() && !expected.has_refused_values() {
                    assert_waited(way, &outcome, &outcome.told.waits);
                }
            }
        }
        expected
    }

    fn in_scope(
        self,
        way: Way,
        seed: u64,
        policy: impl PolicyOrName,
        script: Script<'_>,
    ) -> Outcome {
        let scope = Scope::new().seed(seed);
        let outcome = scope.run(|| self.on_paused_clock(way, policy, script));
        assert!(outcome.waits.iter().all(Duration::is_zero), "{way:?} waited in a scope");
        Outcome { waits: scope.waits(), ..outcome }
    }

    /// The outcome's waits are the times that passed between attempts.
    fn on_paused_clock(self, way: Way, policy: impl PolicyOrName, script: Script<'_>) -> Outcome {
        block_on_paused(async {
            let service = Service {
                scenario: self,
                script,
                starts: RefCell::default(),
                told: RefCell::default(),
            };
            let caller =
                self.callers_deadline.map_or(Caller::new(), |left| Caller::new().deadline(left));
            let result = caller.run_async(way.call(policy, &service)).await;

            let starts = service.starts.take();
            assert_eq!(
                starts.last(),
                Some(&Instant::now()),
                "{way:?} waited after its last attempt"
            );
            let waits = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
            Outcome { result, calls: starts.len() as u32, told: service.told.take(), waits }
        })
    }
}

/// Checks the times between attempts. A wait that was cancelled has no attempt after it.
fn assert_waited(way: Way, outcome: &Outcome, waits: &[Duration]) {
    assert!(waits.len() >= outcome.waits.len(), "{way:?} made more attempts than waits allow");
    for (waited, &wait) in outcome.waits.iter().zip(waits) {
        // tokio's timer rounds up to a millisecond.
        assert!((wait..wait + ms(1)).contains(waited), "{way:?} waited {waited:?} for {wait:?}");
    }
}

type Script<'a> = &'a dyn Fn(u32) -> Result<u32, Fault>;

/// What one way of calling calls, and tells.
struct Service<'a> {
    scenario: Scenario,
    script: Script<'a>,
    starts: RefCell<Vec<Instant>>,
    told: RefCell<Told>,
}

impl Service<'_> {
    fn call(&self) -> Result<u32, Fault> {
        self.starts.borrow_mut().push(Instant::now());
        assert!(self.calls() < 10_000, "the call does not end");
        (self.script)(self.calls())
    }

    fn calls(&self) -> u32 {
        self.starts.borrow().len() as u32
    }

    fn cancelled(&self) -> impl Future<Output = ()> {
        poll_fn(|_| match self.scenario.cancelled_in {
            Some(call) if self.calls() >= call => Poll::Ready(()),
            _ => Poll::Pending,
        })
    }

    fn on_retry(&self, fault: &Fault, event: &RetryEvent<'_>) {
        self.told.borrow_mut().retry(fault, event);
    }

    fn on_give_up(&self, fault: &Fault, event: &GiveUpEvent<'_>) {
        self.told.borrow_mut().give_up(fault, event);
    }

    /// Checks that a fallback is told what `on_give_up` was, and changes nothing.
    fn fallback(&self, fault: Fault, event: &GiveUpEvent<'_>) -> Result<u32, Fault> {
        let told = self.told.borrow();
        assert_eq!(told.reason, Some(event.reason()));
        assert_eq!(
            told.failures.last(),
            Some(&(fault, event.attempt(), event.policy().map(Into::into)))
        );
        Err(fault)
    }
}
