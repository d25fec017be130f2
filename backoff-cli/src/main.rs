//! The `backoff` command.

#[cfg(any(feature = "kafka", feature = "rabbitmq"))]
mod brokers;
mod check;
mod child;
mod exit;
mod explain;
mod outlook;
mod output;
mod policy;
mod queue;
mod run;
mod signals;
mod simulate;
mod stdin;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::{Outcome, Stop};
use crate::output::{escape, secrets};

/// Retry policies and durable queues, from a shell
#[derive(Parser)]
#[command(name = "backoff", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate a policy file in every environment, and warn of risky policies
    Check(check::Command),
    /// Show a policy's settings, where each came from, and how long it waits
    Explain(explain::Command),
    /// Compare policies under load, in virtual time
    #[command(subcommand)]
    Simulate(simulate::Command),
    /// Run a command, and retry it by a policy
    ///
    /// COMMAND runs with no shell, and has BACKOFF_ATTEMPT in its environment. Our signals pass
    /// through. Each attempt gets the whole of standard input: a file from where the first began,
    /// and a pipe again from its start. After 64 MiB of a pipe there is no retry.
    /// A file or a pipe on standard output gets only the last attempt's output, once that has
    /// ended, and standard error gets the others'.
    /// The exit status is the last attempt's, or 124 if that timed out.
    Run(run::Command),
    /// Push jobs to a durable queue, run them, and look into it and mend it
    #[command(subcommand)]
    Queue(queue::Command),
    /// List and redrive Kafka's dead letters
    #[cfg(feature = "kafka")]
    #[command(subcommand)]
    Kafka(brokers::kafka::Command),
    /// List and redrive Kafka's dead letters, in a build with `--features kafka`
    #[cfg(not(feature = "kafka"))]
    Kafka(Ignored),
    /// List and redrive RabbitMQ's dead letters
    #[cfg(feature = "rabbitmq")]
    #[command(subcommand)]
    Rabbitmq(brokers::rabbitmq::Command),
    /// List and redrive RabbitMQ's dead letters, in a build with `--features rabbitmq`
    #[cfg(not(feature = "rabbitmq"))]
    Rabbitmq(Ignored),
    /// Print the JSON Schema of a policy file, for editors
    Schema,
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell that will run the script
        shell: clap_complete::Shell,
    },
}

/// The arguments of a command that this build lacks.
#[cfg(not(all(feature = "kafka", feature = "rabbitmq")))]
#[derive(clap::Args)]
struct Ignored {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<std::ffi::OsString>,
}

#[cfg(not(all(feature = "kafka", feature = "rabbitmq")))]
fn lacks(feature: &str) -> Outcome {
    Err(Stop::Usage(format!(
        "this build has no `backoff {feature}`; install it with `--features {feature}`"
    )))
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|it| it == child::watchdog::ARGUMENT) {
        return child::watchdog::main();
    }
    let arguments = Arguments::try_parse().unwrap_or_else(|error| printable(&error).exit());
    output::log::install();
    let status = output::report(match arguments.command {
        Command::Check(command) => check::run(&command),
        Command::Explain(command) => explain::run(&command),
        Command::Simulate(command) => simulate::run(command),
        Command::Run(command) => block_on_parent(run::run(&command)),
        Command::Queue(work @ queue::Command::Work(_)) => block_on_parent(queue::run(work)),
        Command::Queue(command) => block_on(queue::run(command)),
        #[cfg(feature = "kafka")]
        Command::Kafka(command) => block_on(brokers::kafka::run(command)),
        #[cfg(not(feature = "kafka"))]
        Command::Kafka(_) => lacks("kafka"),
        #[cfg(feature = "rabbitmq")]
        Command::Rabbitmq(command) => block_on(brokers::rabbitmq::run(command)),
        #[cfg(not(feature = "rabbitmq"))]
        Command::Rabbitmq(_) => lacks("rabbitmq"),
        Command::Schema => output::print_exactly(include_str!("../backoff.schema.json")),
        Command::Completions { shell } => completions(shell),
    });
    output::stderr::flush();
    status
}

fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Stop::Failure(format!("cannot start: {error}")))?.block_on(command)
}

/// For the commands that start others, which must stay responsive while a stream is blocked or a
/// [`child::Child`] is being ended.
fn block_on_parent(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = output::stderr::detach().and_then(|()| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
    });
    let runtime = runtime.map_err(|error| Stop::Failure(format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(command);
    // A write that nobody reads may never return.
    runtime.shutdown_background();
    outcome
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    // Given standard output itself, the generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "backoff", &mut script);
    output::print_exactly(&String::from_utf8_lossy(&script))
}

/// Clap quotes arguments, whole or in part, so its error is made again from ones that are safe to show.
fn printable(error: &clap::Error) -> clap::Error {
    let safe = std::env::args_os().map(|it| escape::line(&secrets::mask(&it.to_string_lossy())));
    Arguments::try_parse_from(safe).err().unwrap_or_else(|| clap::Error::new(error.kind()))
}
