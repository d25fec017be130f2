//! The `backoff` command.

mod exit;
mod output;
mod policy;
mod queue;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Compare policies under load, in virtual time
    #[command(subcommand)]
    Simulate(simulate::Command),
    /// Push jobs to a durable queue, run them, and mend its dead letters
    #[command(subcommand)]
    Queue(queue::Command),
}

fn main() -> ExitCode {
    let arguments = Arguments::try_parse().unwrap_or_else(|error| printable(&error).exit());
    output::log::install();
    exit::report(match arguments.command {
        Command::Simulate(command) => simulate::run(command),
        Command::Queue(command) => queue::run(command),
    })
}

/// Clap quotes arguments, whole or in part, so its error is made again from ones that are safe to show.
fn printable(error: &clap::Error) -> clap::Error {
    let safe = std::env::args_os().map(|it| escape::line(&secrets::mask(&it.to_string_lossy())));
    Arguments::try_parse_from(safe).err().unwrap_or_else(|| clap::Error::new(error.kind()))
}
