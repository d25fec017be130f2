//! `backoff run`.

mod input;
mod relay;

use std::cell::Cell;
use std::ffi::OsString;
use std::path::Path;
use std::{fmt, io};

use backoff_core::{PolicyOrName, Reason, retry_async};
use input::{Input, MOST_KEPT_MIB};
use relay::Relay;

use crate::child::{Child, Group, Program, Status};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, count, time};
use crate::policy::Source;
use crate::signals::Signal;

/// The statuses that `timeout` and shells use for these.
const TIMED_OUT: u8 = 124;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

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
    let program = Program::find(&command.command).map_err(|stop| stop.with_status(status))?;
    // A timeout must kill all that the command has started, which needs a group of its own.
    let may_prompt = policy.timeout().is_none() && relay::is_in_foreground();
    let group = if may_prompt { Group::Ours } else { Group::Own };
    let input = Input::new()
        .map_err(|error| Stop::Failure(format!("cannot read standard input: {error}")))?;
    let (mut signals, relay) = (Relay::catch()?, Relay::default());
    let run = Run {
        program,
        group,
        input,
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
                tell(&format!("attempt {attempt} failed ({failure}); trying again in {wait}"));
            })
            .on_give_up(|_, give_up| reason.set(give_up.reason()));
        let Err(failure) = call.await else { return Ok(()) };

        if let Failure::Broken(error) = &failure {
            let stop = Stop::Failure(format!("cannot run {:?}: {error}", self.program.name));
            return Err(stop.with_status(failure.status()));
        }
        let why = self.objection(&failure).unwrap_or_else(|| reason.get().to_string());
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
        if let Some(signal) = self.relay.stop() {
            return Err(Failure::Stopped(signal));
        }
        self.attempts.set(self.attempts.get().saturating_add(1));
        let mut command = self.program.command(self.attempts.get());
        command.stdin(self.input.open(self.attempts.get()).map_err(Failure::Broken)?);
        let child = Child::start(command, self.group).map_err(Failure::Broken)?;
        let _attached = self.relay.attach(child.recipient());
        match child.finish(async |pipe| self.input.feed(pipe).await).await {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Failure::Ended(status)),
            Err(error) => Err(Failure::Broken(error)),
        }
    }

    /// Why a failure is not to be retried, whatever the policy says.
    fn objection(&self, failure: &Failure) -> Option<String> {
        if let Failure::Broken(error) = failure {
            Some(error.to_string())
        } else if self.relay.stop().is_some() {
            Some("a signal asked to stop".into())
        } else if matches!(failure, Failure::Ended(status) if status.signal() == Some(Signal::BROKEN_PIPE))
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
            None
        }
    }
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
