//! A breaker that one consumer keeps in memory, and the line of messages that wait at it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use super::breaker::{Admitted, Circuit, Evidence, Probing};
use crate::guards::{Change, CountedOpen};
use crate::machine::Randomness;

/// It stays closed under a policy that has no `breaker`.
#[derive(Debug, Default)]
pub struct LocalBreaker {
    /// A [`Status`], so that a healthy destination costs no lock and no reading of the clock.
    status: AtomicU64,
    /// How many failures have been numbered for a [`History`].
    failures: AtomicU64,
    /// The last of those after which an attempt began that the destination answered.
    outlived: AtomicU64,
    shared: Arc<watch::Sender<Shared>>,
    /// The line, in two parts. Each lock is fair, and its holder is the first of its part.
    untried: Mutex<()>,
    failed: Mutex<()>,
}

/// The circuit's `changed_at` in milliseconds, above two flags.
#[derive(Clone, Copy, Debug)]
struct Status(u64);

impl Status {
    const OPEN: u64 = 1;
    const FAILING: u64 = 2;

    fn new(circuit: &Circuit) -> Self {
        let flags = match circuit.failures() {
            None => Self::OPEN,
            Some(0) => 0,
            Some(_) => Self::FAILING,
        };
        Self((circuit.changed_at().as_millis() as u64) << 2 | flags)
    }

    fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    fn changed_at(self) -> Duration {
        Duration::from_millis(self.0 >> 2)
    }
}

#[derive(Debug)]
struct Shared {
    began: Instant,
    circuit: Circuit,
    /// `None` while it is closed.
    probing: Option<Probing>,
    /// Counted from `began`.
    next_probe: Duration,
    probes: u64,
    /// Held while it is open.
    counted: Option<CountedOpen>,
    randomness: Randomness,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            began: Instant::now(),
            circuit: Circuit::default(),
            probing: None,
            next_probe: Duration::ZERO,
            probes: 0,
            counted: None,
            randomness: Randomness::new(),
        }
    }
}

impl Shared {
    fn probe_after(&mut self, wait: Duration) {
        self.next_probe = self.began.elapsed().saturating_add(wait);
    }

    /// How long an attempt must wait.
    fn wait(&self) -> Duration {
        self.probing
            .map_or(Duration::ZERO, |_| self.next_probe.saturating_sub(self.began.elapsed()))
    }
}

/// Leave to make one attempt.
#[derive(Debug)]
pub struct Pass {
    given: Status,
    failures_before: u64,
    probe: Option<Probe>,
}

impl Pass {
    pub(super) fn admitted(&self) -> Admitted<'static> {
        Admitted { key: None, at: self.given.changed_at(), is_probe: self.probe.is_some() }
    }
}

/// What the breaker has seen of one message, for a consumer that holds it between attempts.
///
/// A Kafka partition runs on to its next bad record and rests there, so a few of those are soon all
/// that is attempted. Their retries must not pass for an outage.
#[derive(Debug, Default)]
pub struct History {
    /// When the breaker last opened or closed, and the number of the message's first failure since.
    first_failure: Option<(Duration, u64)>,
}

/// However it ends, the gap to the next begins then.
#[derive(Debug)]
struct Probe {
    shared: Arc<watch::Sender<Shared>>,
    number: u64,
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.shared.send_modify(|shared| {
            if let Some(probing) = shared.probing.filter(|_| shared.probes == self.number) {
                shared.probe_after(probing.gap);
            }
        });
    }
}

impl LocalBreaker {
    #[inline]
    fn status(&self) -> Status {
        Status(self.status.load(Relaxed))
    }

    /// Whether only probes may go.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.status().has(Status::OPEN)
    }

    /// Whether a success would change nothing.
    #[inline]
    pub(super) fn is_at_rest(&self) -> bool {
        !self.status().has(Status::OPEN | Status::FAILING)
    }

    /// A pass if it is closed. That is never a probe's, so it jumps no line.
    #[inline]
    pub fn pass_if_closed(&self) -> Option<Pass> {
        let given = self.status();
        (!given.has(Status::OPEN)).then(|| self.pass(given, None))
    }

    #[inline]
    fn pass(&self, given: Status, probe: Option<Probe>) -> Pass {
        Pass { given, failures_before: self.failures.load(Relaxed), probe }
    }

    /// Whether it has neither opened nor closed since it gave this pass.
    #[inline]
    pub fn honours(&self, pass: &Pass) -> bool {
        self.status().changed_at() == pass.given.changed_at()
    }

    /// A pass if it is closed, or a probe is due.
    pub fn pass_now(&self) -> Option<Pass> {
        let mut pass = None;
        self.shared.send_if_modified(|shared| {
            let given = self.status();
            match shared.probing {
                None => pass = Some(self.pass(given, None)),
                Some(probing) if shared.wait().is_zero() => {
                    shared.probes += 1;
                    shared.probe_after(probing.patience);
                    let probe = Probe { shared: self.shared.clone(), number: shared.probes };
                    pass = Some(self.pass(given, Some(probe)));
                }
                Some(_) => {}
            }
            // Those who wait for a probe's time find the later one when they wake.
            false
        });
        pass
    }

    /// Waits in line. A message that has not failed yet is the probe before any that has.
    pub async fn pass_in_turn(&self, has_failed: bool) -> Pass {
        let _first_of_the_failed = if has_failed { Some(self.failed.lock().await) } else { None };
        loop {
            if has_failed {
                self.ready().await;
            }
            let _first = self.untried.lock().await;
            if !has_failed {
                self.ready().await;
            }
            if let Some(pass) = self.pass_now() {
                return pass;
            }
        }
    }

    /// Returns once it is closed, or a probe is due.
    pub async fn ready(&self) {
        let mut changes = self.shared.subscribe();
        loop {
            let wait = changes.borrow_and_update().wait();
            if wait.is_zero() {
                return;
            }
            let _ = timeout(wait, changes.changed()).await;
        }
    }

    /// Returns once it is open.
    pub async fn opened(&self) {
        drop(self.shared.subscribe().wait_for(|shared| shared.probing.is_some()).await);
    }

    /// Returns once it is closed.
    pub async fn closed(&self) {
        drop(self.shared.subscribe().wait_for(|shared| shared.probing.is_none()).await);
    }

    #[inline]
    pub(super) fn note_answer(&self, pass: &Pass) {
        if pass.failures_before > self.outlived.load(Relaxed) {
            self.outlived.fetch_max(pass.failures_before, Relaxed);
        }
    }

    /// Returns whether the failure counts. It does not if the destination has answered others since
    /// this message first failed.
    pub(super) fn note_failure(&self, pass: &Pass, history: &mut History) -> bool {
        match history.first_failure {
            Some((changed_at, first)) if changed_at == pass.given.changed_at() => {
                self.outlived.load(Relaxed) < first
            }
            _ => {
                let number = self.failures.fetch_add(1, Relaxed) + 1;
                history.first_failure = Some((pass.given.changed_at(), number));
                true
            }
        }
    }

    pub(super) fn witness(
        &self,
        evidence: &Evidence,
        count_open: impl FnOnce() -> Option<CountedOpen>,
    ) -> Option<Change> {
        let mut change = None;
        self.shared.send_if_modified(|shared| {
            // Passes are told apart by the time of the last change, so no two changes share one.
            let earliest = shared.circuit.changed_at() + Duration::from_millis(1);
            let now = shared.began.elapsed().max(earliest);
            change = shared.circuit.witness(evidence, now);
            shared.probing = shared.circuit.probing(evidence, now, &mut shared.randomness);
            if let (Some(_), Some(probing)) = (change, shared.probing) {
                shared.probe_after(probing.gap);
            }
            if change.is_some() {
                shared.counted = shared.probing.and_then(|_| count_open());
            }
            self.status.store(Status::new(&shared.circuit).0, Relaxed);
            change.is_some()
        });
        change
    }
}
