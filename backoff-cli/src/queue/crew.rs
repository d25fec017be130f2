//! The handlers of `backoff queue work`: whether a command's end counts against its job.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backoff_queue::Job;
use tokio::sync::watch;

use super::Payload;
use super::attempt::{self, Exit};
use crate::child::watchdog::Watchdog;
use crate::child::{GRACE, Program, Status};
use crate::output::stream::Stream;
use crate::signals::Signal;

/// A service manager may send its signal to every process, and a command may get it first.
const SIGNAL_LAG: Duration = Duration::from_millis(250);
/// The worker's timer of a timeout starts before ours, by no more than this.
const TIMER_LEAD: Duration = Duration::from_secs(1);
pub(super) const STOPS: [Signal; 3] = [Signal::INTERRUPT, Signal::TERMINATE, Signal::HANG_UP];

/// What the handlers and the supervisor tell each other.
#[derive(Default)]
pub(super) struct Shift {
    /// Whether no more commands may start.
    pub(super) stopping: bool,
    /// Whether the running commands are to be ended.
    pub(super) ending: bool,
    /// Commands that are running.
    pub(super) running: u64,
    /// Whether a handler is waiting to be cancelled, which is how its job goes back at no cost.
    pub(super) handing_back: bool,
    pub(super) failure: Option<String>,
    pub(super) dead_letters: u64,
}

/// What every handler needs.
pub(super) struct Crew {
    pub(super) program: Program,
    pub(super) watchdog: Watchdog,
    pub(super) queue: String,
    pub(super) shift: watch::Sender<Shift>,
    pub(super) lease: Duration,
    /// The policy's present `timeout`.
    pub(super) timeout: Timeout,
}

pub(super) type Timeout = Box<dyn Fn() -> Option<Duration> + Send + Sync>;

pub(super) async fn until(shift: &watch::Sender<Shift>, condition: impl FnMut(&Shift) -> bool) {
    let _ = shift.subscribe().wait_for(condition).await;
}

/// Ends the running commands, and waits until they have gone.
pub(super) async fn end_commands(shift: &watch::Sender<Shift>) {
    shift.send_modify(|shift| (shift.stopping, shift.ending) = (true, true));
    until(shift, |it| it.running == 0).await;
}

impl Crew {
    /// What is no fault of the job's must not cost it an attempt, so then this never returns.
    pub(super) async fn handle(self: Arc<Self>, job: Job<Payload>) -> Result<(), Exit> {
        let running = Running::start(&self.shift);
        if let Some(outcome) = self.attempt(&job).await {
            return outcome;
        }
        drop(running);
        self.shift.send_modify(|shift| shift.handing_back = true);
        pending().await
    }

    /// Runs the command. There is no outcome if the job is to go back.
    async fn attempt(&self, job: &Job<Payload>) -> Option<Result<(), Exit>> {
        if self.shift.borrow().stopping || self.stop_if_unread() {
            return None;
        }
        let (began, timeout) = (Instant::now(), (self.timeout)());
        let grace = || self.grace(timeout.is_some_and(|it| began.elapsed() + TIMER_LEAD >= it));
        let ran = tokio::select! {
            biased;
            ran = attempt::run(&self.program, &self.watchdog, &self.queue, job, &grace) => ran,
            () = until(&self.shift, |it| it.ending) => return None,
        };
        match ran {
            Ok(exit) if exit.status.is_success() => Some(Ok(())),
            Ok(exit) if self.stop_if_unread() || self.shares_our_stop(exit.status).await => None,
            Ok(exit) => Some(Err(exit)),
            Err(error) => {
                self.stop(format!("cannot run {:?}: {error}", self.program.name));
                None
            }
        }
    }

    /// How long a command has after SIGTERM. Unless it has timed out or we are ending it, it was
    /// cancelled because its lease is about to end, and another worker may then run its job.
    fn grace(&self, has_timed_out: bool) -> Duration {
        match has_timed_out || self.shift.borrow().ending {
            true => GRACE,
            // The worker cancels at least a tenth of the lease before its end, or half a second.
            false => (self.lease / 20).min(Duration::from_millis(250)),
        }
    }

    /// Every command would fail on a broken standard output, each with a status of its own choice.
    fn stop_if_unread(&self) -> bool {
        let is_broken = Stream::Output.is_broken();
        if is_broken {
            self.stop("nothing reads standard output any more".into());
        }
        is_broken
    }

    async fn shares_our_stop(&self, status: Status) -> bool {
        let stopping = until(&self.shift, |it| it.stopping);
        status.signal().is_some_and(|signal| STOPS.contains(&signal))
            && tokio::time::timeout(SIGNAL_LAG, stopping).await.is_ok()
    }

    fn stop(&self, failure: String) {
        self.shift.send_modify(|shift| (shift.stopping, shift.failure) = (true, Some(failure)));
    }
}

/// Counts a command as running until it ends or is cancelled.
struct Running<'a>(&'a watch::Sender<Shift>);

impl<'a> Running<'a> {
    fn start(shift: &'a watch::Sender<Shift>) -> Self {
        shift.send_modify(|shift| shift.running += 1);
        Self(shift)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|shift| shift.running -= 1);
    }
}
