//! `backoff queue work`.

use std::ffi::OsString;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::PolicyOrName;
use backoff_queue::Job;
use tokio::sync::watch;

use super::attempt::{self, Exit};
use super::{Payload, Place, Queue};
use crate::child::Program;
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, count};
use crate::policy::Source;
use crate::signals::{Signal, Signals};

/// How long a stop without grace waits for the store to take its jobs back. It is just short of
/// the two seconds after which the worker gives up, so a worker that ends sooner has succeeded.
const HAND_BACK: Duration = Duration::from_millis(1900);

#[derive(clap::Args)]
pub(crate) struct Work {
    #[command(flatten)]
    place: Place,
    /// The text form, such as 'exponential(base = "1s"), max = 5', or a name in the watched --config
    #[arg(long)]
    policy: String,
    #[command(flatten)]
    source: Source,
    /// The most commands that run at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    concurrency: usize,
    /// The most jobs of one key that run at once, counted across all workers
    #[arg(long, value_name = "N", default_value_t = 4)]
    per_key: usize,
    /// Let ordered jobs go past a dead letter, which otherwise holds them up
    #[arg(long)]
    pass_dead_letters: bool,
    /// Keep each job that succeeds for this long, so that a push of its id is a duplicate
    #[arg(long, value_name = "DURATION", value_parser = backoff_core::__private::cli::parse_duration)]
    keep_done: Option<Duration>,
    /// How long the jobs of a lost worker stay claimed; it does not limit a command
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = backoff_core::__private::cli::parse_duration)]
    lease: Duration,
    /// How long running commands get to finish after SIGINT or SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = backoff_core::__private::cli::parse_duration)]
    grace: Duration,
    /// How long to wait at the start for a store that is unavailable
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = backoff_core::__private::cli::parse_duration)]
    wait_for_store: Duration,
    /// Stop once no job is waiting or running
    #[arg(long)]
    until_empty: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// What the handlers and the supervisor tell each other.
#[derive(Default)]
struct Shift {
    stopping: bool,
    /// Commands that are running.
    running: u64,
    /// Whether a handler is waiting to be cancelled, which is how its job goes back at no cost.
    handing_back: bool,
    failure: Option<String>,
}

impl Work {
    pub(super) async fn run(&self) -> Outcome {
        let policy = self.source.resolve(&self.policy)?;
        let program = Program::find(&self.command)?;
        let watcher = self.source.loader().map(|loader| loader.watch()).transpose()?;
        let work = async |queue: &Queue| match watcher {
            Some(_) => self.supervise(queue, self.policy.as_str(), program).await,
            None => self.supervise(queue, policy, program).await,
        };
        self.place.open_within(self.wait_for_store, work).await
    }

    async fn supervise(
        &self,
        queue: &Queue,
        policy: impl PolicyOrName,
        program: Program,
    ) -> Outcome {
        let mut signals = Signals::catch()?;
        let (shift, program) = (watch::Sender::new(Shift::default()), Arc::new(program));
        // The worker owns its handler, so `finished` closes when the worker's thread has ended.
        let (finished, alive) = watch::channel(());
        let handler = {
            let (shift, queue) = (shift.clone(), Arc::<str>::from(queue.name()));
            move |job| {
                let _alive = &alive;
                handle(program.clone(), queue.clone(), shift.clone(), job)
            }
        };
        let worker = queue.worker(policy, handler).concurrency(self.concurrency);
        let worker = worker.per_key(self.per_key).keep_done(self.keep_done.unwrap_or_default());
        let worker = worker.lease(self.lease).grace(self.grace);
        let worker = if self.pass_dead_letters { worker.pass_dead_letters() } else { worker };
        let worker = if self.until_empty { worker.until_empty() } else { worker };

        let insisted = async {
            signals.next().await;
            shift.send_modify(|shift| shift.stopping = true);
            self.announce_stop(shift.borrow().running);
            signals.next().await;
        };
        let outcome = tokio::select! {
            biased;
            outcome = worker.run(until(&shift, |it| it.stopping)) => outcome.map_err(Stop::from),
            () = insisted => Err(Stop::Failure("stopped at once; running commands were killed".into())),
            // The rest of the grace period would be spent waiting for nothing.
            () = until(&shift, |it| it.handing_back && it.running == 0) => Ok(()),
        };
        if tokio::time::timeout(HAND_BACK, finished.closed()).await.is_err() {
            let warning = "the store did not answer; jobs come back when their leases end";
            output::tell(Level::Warning, warning);
        }
        let failure = shift.borrow().failure.clone();
        failure.map_or(outcome, |failure| {
            Err(Stop::Failure(failure)
                .note("the job is still in the queue, and has spent no attempt"))
        })
    }

    fn announce_stop(&self, running: u64) {
        if running > 0 {
            let (grace, jobs) = (humantime::format_duration(self.grace), count(running, "job"));
            let message = format!("waiting up to {grace} for {jobs}; signal again to stop at once");
            output::tell(Level::Note, &message);
        }
    }
}

async fn until(shift: &watch::Sender<Shift>, condition: impl FnMut(&Shift) -> bool) {
    let _ = shift.subscribe().wait_for(condition).await;
}

/// Runs the command. What is no fault of the job's must not cost it an attempt, so never returns.
async fn handle(
    program: Arc<Program>,
    queue: Arc<str>,
    shift: watch::Sender<Shift>,
    job: Job<Payload>,
) -> Result<(), Exit> {
    if !shift.borrow().stopping {
        let _running = Running::start(&shift);
        match attempt::run(&program, &queue, &job).await {
            Ok(exit) if exit.status.is_success() => return Ok(()),
            // A service manager may send its signal to every process, not only to ours.
            Ok(exit)
                if matches!(exit.status.signal(), Some(Signal::INTERRUPT | Signal::TERMINATE))
                    && shift.borrow().stopping => {}
            Ok(exit) => return Err(exit),
            Err(error) => shift.send_modify(|shift| {
                shift.failure = Some(format!("cannot run {:?}: {error}", program.name));
                shift.stopping = true;
            }),
        }
    }
    shift.send_modify(|shift| shift.handing_back = true);
    pending().await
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
