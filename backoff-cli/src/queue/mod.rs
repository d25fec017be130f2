//! `backoff queue`: a file for each command, beside what they share.

mod attempt;
mod census;
mod change;
mod crew;
mod dead;
mod errors;
mod feed;
mod filter;
mod jobs;
mod json;
mod keys;
mod lines;
mod missing;
mod pause;
mod payloads;
mod place;
mod push;
mod serve;
mod show;
mod stats;
mod upgrade;
mod words;
mod work;

use std::time::Duration;

use serde_json::value::RawValue;

use crate::exit::Outcome;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Push one JSON payload a line from standard input
    ///
    /// A file is checked first, so a bad line pushes nothing. A pipe is pushed as it arrives, up
    /// to its first bad line. An error always says which lines were pushed.
    Push(push::Push),
    /// Store each entry of a Redis Stream as a job, and only then acknowledge it
    ///
    /// The payload is a JSON object of the entry's fields. Several feeds may share a group.
    Feed(feed::Feed),
    /// Run a command for each job, and retry it by a policy
    ///
    /// COMMAND runs with no shell. It gets the payload on standard input, and BACKOFF_JOB_ID,
    /// BACKOFF_JOB_KEY, BACKOFF_ATTEMPT and BACKOFF_QUEUE in its environment.
    /// Exit status 0 is success.
    Work(work::Work),
    /// List the store's queues, with their counts
    List(stats::List),
    /// Count a queue's jobs, and say what holds them up
    Stats(stats::Stats),
    /// List the keys that have the most waiting jobs, and those that are held up, with why
    Keys(keys::Keys),
    /// Count jobs by the kind of their last error, the commonest first
    Errors(errors::Errors),
    /// List jobs: when each is due, and why it last failed
    Jobs(jobs::Jobs),
    /// Show one job in any state, with its payload and its failures
    Show(show::Show),
    /// List the dead letters, oldest first, or show one
    Dead(dead::Dead),
    /// Keep workers from claiming the jobs of a queue, or of one key
    Pause(pause::Switch),
    /// Undo a pause
    Resume(pause::Switch),
    /// Make waiting jobs due
    RunNow(change::RunNow),
    /// Make dead letters jobs again, with no attempts
    Redrive(change::Redrive),
    /// Remove waiting jobs
    Cancel(change::Cancel),
    /// Delete dead letters for good
    Purge(change::Purge),
    /// Bring queues that an earlier release wrote up to date, as `push` and `work` do
    ///
    /// Programs of earlier releases then stop with an error. No job is lost. There is no way back.
    Upgrade(upgrade::Upgrade),
    /// Print the SQL that makes the schema in PostgreSQL, for those who run their own migrations
    Schema,
    /// Serve a web page of the store's queues, and their counts at /metrics
    ///
    /// It prints the address to open, with a token that it has made. For a token that lasts, or on an
    /// address other than loopback, set BACKOFF_SERVE_TOKEN to a secret of 16 characters or more.
    Serve(serve::Serve),
}

pub(crate) async fn run(command: Command) -> Outcome {
    match command {
        Command::Push(push) => {
            push.place.open_within(Duration::ZERO, async |queue| push.run(queue).await).await
        }
        Command::Feed(feed) => feed.run().await,
        Command::Work(work) => work.run().await,
        Command::List(list) => list.run().await,
        Command::Stats(stats) => stats.run().await,
        Command::Keys(keys) => keys.run().await,
        Command::Errors(errors) => errors.run().await,
        Command::Jobs(jobs) => jobs.run().await,
        Command::Show(show) => show.run().await,
        Command::Dead(dead) => dead.run().await,
        Command::Pause(switch) => switch.pause().await,
        Command::Resume(switch) => switch.resume().await,
        Command::RunNow(run_now) => run_now.run().await,
        Command::Redrive(redrive) => redrive.run().await,
        Command::Cancel(cancel) => cancel.run().await,
        Command::Purge(purge) => purge.run().await,
        Command::Upgrade(upgrade) => upgrade.run().await,
        Command::Schema => output::print(backoff_queue::SCHEMA_SQL),
        Command::Serve(serve) => serve.run().await,
    }
}

/// A payload is never decoded, so that it stays as it was written.
type Payload = Box<RawValue>;
type Queue = backoff_queue::Queue<Payload>;
