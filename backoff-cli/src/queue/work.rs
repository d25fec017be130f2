//! `backoff queue work`.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use backoff_core::PolicyOrName;
use tokio::sync::watch;

use super::Queue;
use super::crew::{Crew, STOPS, Shift, Timeout, end_commands, until};
use super::place::Place;
use crate::child::watchdog::Watchdog;
use crate::child::{LONGEST_END, Program};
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
    /// How long running commands get to finish after SIGINT, SIGTERM or SIGHUP
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = backoff_core::__private::cli::parse_duration)]
    grace: Duration,
    /// How long to wait at the start for a store that is unavailable
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = backoff_core::__private::cli::parse_duration)]
    wait_for_store: Duration,
    /// Stop once no job is waiting or running; exit with 1 if any became a dead letter
    #[arg(long)]
    until_empty: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Work {
    pub(super) async fn run(&self) -> Outcome {
        let policy = self.source.resolve(&self.policy)?;
        let program = Program::find(&self.command)?;
        let watcher = self.source.loader().map(|loader| loader.watch()).transpose()?;
        let (name, written) = (watcher.is_some().then(|| self.policy.clone()), policy.timeout());
        let timeout: Timeout = Box::new(move || match &name {
            Some(name) => backoff_core::installed(name)?.timeout(),
            None => written,
        });
        let work = async |queue: &Queue| match watcher {
            Some(_) => self.supervise(queue, self.policy.as_str(), timeout, program).await,
            None => self.supervise(queue, policy, timeout, program).await,
        };
        match self.until_empty {
            true => self.place.open_existing_within(self.wait_for_store, work).await,
            false => self.place.open_within(self.wait_for_store, work).await,
        }
    }

    async fn supervise(
        &self,
        queue: &Queue,
        policy: impl PolicyOrName,
        timeout: Timeout,
        program: Program,
    ) -> Outcome {
        let mut signals = Signals::catch_as_parent(&STOPS, &[])?;
        let (shift, watchdog) = (watch::Sender::new(Shift::default()), Watchdog::start(None));
        // Leases are renewed while two thirds are left, so a dead worker's outlast this.
        watchdog.limit_grace(self.lease / 3);
        let (name, lease) = (queue.name().into(), self.lease);
        let crew =
            Arc::new(Crew { program, watchdog, queue: name, shift: shift.clone(), lease, timeout });
        // The worker owns its handler, so `finished` closes when the worker's thread has ended.
        let (finished, alive) = watch::channel(());
        let handler = move |job| {
            let _alive = &alive;
            crew.clone().handle(job)
        };
        let worker = queue.worker(policy, handler).concurrency(self.concurrency);
        let worker = worker.per_key(self.per_key).keep_done(self.keep_done.unwrap_or_default());
        // `out_of_grace` acts first: the worker would hand a job back while its command was ending.
        let worker = worker.lease(self.lease).grace(self.grace.saturating_add(LONGEST_END));
        let tally = shift.clone();
        let worker = worker.on_give_up(move |_, _| tally.send_modify(|it| it.dead_letters += 1));
        let worker = if self.pass_dead_letters { worker.pass_dead_letters() } else { worker };
        let worker = if self.until_empty { worker.until_empty() } else { worker };

        let insisted = async {
            signals.next().await;
            shift.send_modify(|shift| shift.stopping = true);
            self.announce_stop(shift.borrow().running);
            // A terminal that closes sends SIGHUP, and so does its shell.
            while signals.next().await == Signal::HANG_UP {}
            end_commands(&shift).await;
        };
        let out_of_grace = async {
            until(&shift, |it| it.stopping).await;
            tokio::time::sleep(self.grace).await;
            end_commands(&shift).await;
        };
        let mut outcome = tokio::select! {
            biased;
            outcome = worker.run(until(&shift, |it| it.stopping)) => outcome.map_err(Stop::from),
            () = insisted => Err(Stop::Failure("stopped at once; running commands were ended".into())),
            // The rest of the grace period would be spent waiting for nothing.
            () = until(&shift, |it| it.handing_back && it.running == 0) => Ok(()),
            () = out_of_grace => Ok(()),
        };
        end_commands(&shift).await;
        if tokio::time::timeout(HAND_BACK, finished.closed()).await.is_err() {
            let warning = "the store did not answer; jobs come back when their leases end";
            output::tell(Level::Warning, warning);
            outcome = outcome.and(Err(Stop::Status(1)));
        }
        let shift = shift.borrow();
        if let Some(failure) = shift.failure.clone() {
            let note = "the job is still in the queue, and has spent no attempt";
            return Err(Stop::Failure(failure).note(note));
        }
        outcome.and_then(|()| self.judge(shift.dead_letters))
    }

    /// A script takes status 0 of `--until-empty` to mean that the work is done.
    fn judge(&self, dead_letters: u64) -> Outcome {
        if dead_letters == 0 || !self.until_empty {
            return Ok(());
        }
        let Place { url, queue, .. } = &self.place;
        Err(Stop::Failure(format!("this run made {}", count(dead_letters, "dead letter")))
            .note(&format!("to see why, run `backoff queue dead {url} {queue}`")))
    }

    fn announce_stop(&self, running: u64) {
        if running > 0 {
            let (grace, jobs) = (humantime::format_duration(self.grace), count(running, "job"));
            let message = format!("waiting up to {grace} for {jobs}; signal again to stop at once");
            output::tell(Level::Note, &message);
        }
    }
}
