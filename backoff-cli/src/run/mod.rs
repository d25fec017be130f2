//! `backoff run`.

mod input;
mod relay;
mod spool;

use std::cell::Cell;
use std::ffi::OsString;
use std::future::pending;
use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use backoff_core::{PolicyOrName, Reason, retry_async};
use input::{Input, MOST_KEPT_MIB};
use relay::Relay;
use spool::Spool;

use crate::child::watchdog::Watchdog;
use crate::child::{Child, Group, Program, Status};
use crate::exit::{Outcome, Stop};
use crate::output::stream::Stream;
use crate::output::{self, Level, count, stderr, time};
use crate::policy::Source;
use crate::signals::Signal;

/// The statuses that `timeout` and shells use for these.
const TIMED_OUT: u8 = 124;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How long the reader of the last attempt's output has after a signal, or between two reads if
/// the signal was for the command.
const TIME_TO_DELIVER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The text form, such as 'exponential(base = "1s"), max = 5', or a name in the watched --config
    #[arg(long)]
    policy: String,
    #[command(flatten)]
    source: Source,
    /// Exit statuses that are not to be retried; 124 is also a timeout's
    #[arg(long, value_name = "STATUS,...", value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..))]
    give_up_on: Vec<u8>,
    /// Pass every attempt's standard output on as it is written, even to a file or a pipe
    #[arg(long)]
    stream: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Why an attempt did not succeed.
enum Failure {
    Ended(Status),
    TimedOut,
    /// A signal came before it could start.
    Stopped(Signal),
    /// It could not be started, or given its input.
    Broken(io::Error),
}

pub(crate) async fn run(command: &Command) -> Outcome {
    let policy = command.source.resolve(&command.policy)?;
    let is_there =
        |name: &OsString| Path::new(name).components().count() > 1 && Path::new(name).exists();
    let status = if command.command.first().is_some_and(is_there) { CANNOT_RUN } else { NOT_FOUND };
    let program = Program::find(&command.command).map_err(|stop| with_status(stop, status))?;
    // A timeout must kill all that the command has started, which needs a group of its own.
    let may_prompt = policy.timeout().is_none() && relay::is_in_foreground();
    let group = if may_prompt { Group::Ours } else { Group::Own };
    let input = Input::new()
        .map_err(|error| Stop::Failure(format!("cannot read standard input: {error}")))?;
    let relay = Relay::default();
    let mut signals = relay.catch()?;
    let run = Run {
        program,
        group,
        input,
        spool: Spool::new(command.stream),
        relay,
        give_up_on: &command.give_up_on,
        attempts: Cell::new(0),
    };

    let watcher = command.source.loader().map(|loader| loader.watch()).transpose()?;
    let attempts = async {
        match watcher {
            Some(_) => run.retry(command.policy.as_str()).await,
            None => run.retry(policy).await,
        }
    };
    let relaying = async {
        loop {
            run.relay.pass_on(signals.next().await);
        }
    };
    tokio::select! {
        biased;
        never = relaying => never,
        outcome = attempts => outcome,
    }
}

struct Run<'a> {
    program: Program,
    group: Group,
    input: Input,
    spool: Spool,
    relay: Relay,
    give_up_on: &'a [u8],
    attempts: Cell<u32>,
}

impl Run<'_> {
    async fn retry(&self, policy: impl PolicyOrName) -> Outcome {
        let reason = Cell::new(Reason::NotRetryable);
        let call = retry_async(policy, || self.attempt())
            .on_timeout(|| Failure::TimedOut)
            .when(|failure| self.objection(failure).is_none())
            .cancel(|| self.relay.stopped())
            .on_retry(|failure, retry| {
                let (attempt, wait) = (retry.attempt(), time::Time::from(retry.wait()).in_millis());
                self.spool.divert();
                tell(&format!("attempt {attempt} failed ({failure}); trying again in {wait}"));
                // The next attempt writes to standard error by itself, and should come after this.
                stderr::catch_up();
            })
            .on_give_up(|_, give_up| reason.set(give_up.reason()));
        let outcome = call.await;
        // The reader may leave once it has the output, which is not why the retries ended.
        let objection = outcome.as_ref().err().and_then(|failure| self.objection(failure));
        let delivered = self.deliver().await;
        if let lost @ 1.. = self.input.lost() {
            let lost = count(lost, "byte");
            tell(&format!("took {lost} of standard input that the command did not read"));
        }
        let Err(failure) = outcome else { return delivered };

        if let Failure::Broken(error) = &failure {
            let stop = Stop::Failure(format!("cannot run {:?}: {error}", self.program.name));
            return Err(with_status(stop, failure.status()));
        }
        let why = objection.unwrap_or_else(|| reason.get().to_string());
        tell(&format!(
            "gave up after {} ({failure}): {why}",
            count(self.attempts.get().into(), "attempt")
        ));
        let while_waiting = self.relay.stop().filter(|_| reason.get() == Reason::Cancelled);
        let status = while_waiting.map_or(failure.status(), Signal::exit_status);
        if self.relay.stop() == Some(Signal::INTERRUPT) && status == Signal::INTERRUPT.exit_status()
        {
            relay::die_of_interrupt();
        }
        Err(Stop::Status(status))
    }

    async fn attempt(&self) -> Result<(), Failure> {
        // A signal may have come while the last attempt was being ended.
        tokio::task::yield_now().await;
        if let Some(signal) = self.relay.stop() {
            return Err(Failure::Stopped(signal));
        }
        self.attempts.set(self.attempts.get().saturating_add(1));
        match self.run_command(self.attempts.get()).await {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Failure::Ended(status)),
            Err(error) => Err(Failure::Broken(error)),
        }
    }

    async fn run_command(&self, attempt: u32) -> io::Result<Status> {
        // The child is dropped first, so that it has ended before its input closes.
        let mut input = self.input.open(attempt)?;
        let watchdog = Watchdog::start(input.writer()?);
        let mut child = Child::start(&self.program, attempt, self.group, &watchdog, |command| {
            command.stdin(input.stdio()?).stdout(self.spool.stdio());
            Ok(())
        })?;
        self.spool.collect(child.take_stdout());
        let _attached = self.relay.attach(child.recipient());
        let feeding = async {
            input.feed().await?;
            watchdog.close_input();
            pending().await
        };
        tokio::select! {
            status = child.finish() => status,
            failed = feeding => failed,
        }
    }

    async fn deliver(&self) -> Outcome {
        // A signal is the usual way to end some commands, and all their output is still here.
        let stalled = async {
            self.relay.stopped().await;
            let mut written = None;
            while written.replace(spool::written()) != written {
                tokio::time::sleep(TIME_TO_DELIVER).await;
            }
        };
        let signalled = async {
            self.relay.next_stop().await;
            tokio::time::sleep(TIME_TO_DELIVER).await;
        };
        let cut_short = async {
            tokio::select! {
                () = stalled => {}
                () = signalled => {}
            }
            self.relay.stop().map_or(CANNOT_RUN, Signal::exit_status)
        };
        let failure =
            |why: &dyn fmt::Display| Stop::Failure(format!("cannot write the output: {why}"));
        tokio::select! {
            delivered = self.spool.deliver() => delivered.map_err(|error| match error.kind() {
                io::ErrorKind::BrokenPipe => Stop::Status(Signal::BROKEN_PIPE.exit_status()),
                _ => with_status(failure(&error), CANNOT_RUN),
            }),
            status = cut_short => Err(with_status(failure(&"a signal asked to stop"), status)),
        }
    }

    /// Why a failure is not to be retried, whatever the policy says.
    fn objection(&self, failure: &Failure) -> Option<String> {
        if let Failure::Broken(error) = failure {
            Some(error.to_string())
        } else if self.relay.stop().is_some() {
            Some("a signal asked to stop".into())
        } else if Stream::Output.is_broken()
            || failure.status() == Signal::BROKEN_PIPE.exit_status() && Stream::Error.is_broken()
        {
            Some("nothing reads its output any more".into())
        } else if self.give_up_on.contains(&failure.status()) {
            Some("`--give-up-on` lists its status".into())
        } else if !self.input.can_repeat() {
            Some(format!(
                "standard input was a pipe of over {MOST_KEPT_MIB} MiB, too much to keep for another \
                 attempt; redirect it from a file"
            ))
        } else {
            let why = self.spool.released()?;
            Some(format!("its output could not be held back for another attempt: {why}"))
        }
    }
}

/// Prints the message of `stop` now, and stops with `status` in place of its own.
fn with_status(stop: Stop, status: u8) -> Stop {
    output::report(Err(stop));
    Stop::Status(status)
}

/// Says whose line it is, as it stands among the command's own.
fn tell(message: &str) {
    output::tell(Level::Note, &format!("backoff: {message}"));
}

impl Failure {
    fn status(&self) -> u8 {
        match self {
            Self::Ended(status) => status.number(),
            Self::TimedOut => TIMED_OUT,
            Self::Stopped(signal) => signal.exit_status(),
            Self::Broken(_) => CANNOT_RUN,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(status) => status.fmt(f),
            Self::TimedOut => f.write_str("timed out"),
            Self::Stopped(_) => f.write_str("stopped"),
            Self::Broken(error) => error.fmt(f),
        }
    }
}
