//! `backoff queue`: a file for each command, beside what they share.

mod change;
mod child;
mod dead;
mod lines;
mod payloads;
mod push;
mod signals;
mod stats;
mod upgrade;
mod work;

use std::io::{self, IsTerminal};
use std::time::Duration;

use serde_json::value::RawValue;

use crate::exit::{Outcome, Stop};
use crate::output::escape;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Push one JSON payload a line from standard input
    ///
    /// A file is checked first, so a bad line pushes nothing. A pipe is pushed as it arrives, up
    /// to its first bad line. An error always says which lines were pushed.
    Push(push::Push),
    /// Run a command for each job, and retry it by a policy
    ///
    /// COMMAND runs with no shell. It gets the payload on standard input, and BACKOFF_JOB_ID,
    /// BACKOFF_JOB_KEY, BACKOFF_ATTEMPT and BACKOFF_QUEUE in its environment.
    /// Exit status 0 is success.
    Work(work::Work),
    /// Count the waiting, running and dead jobs
    Stats(stats::Stats),
    /// List the dead letters, oldest first, or show one
    Dead(dead::Dead),
    /// Make dead letters jobs again, due at once and with no attempts
    Redrive(change::Redrive),
    /// Remove waiting jobs
    Cancel(change::Cancel),
    /// Delete dead letters for good
    Purge(change::Purge),
    /// Move queues from format 1 to format 2, which keys, breakers, pauses and history need
    ///
    /// Run it once every worker and producer is of this release: those run on through it, and older
    /// ones stop with an error. No job is lost. There is no way back.
    Upgrade(upgrade::Upgrade),
}

pub(crate) fn run(command: Command) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Stop::Failure(format!("cannot start: {error}")))?;
    runtime.block_on(async {
        match command {
            Command::Push(it) => it.place.open(async |queue| it.run(queue).await).await,
            Command::Work(it) => it.run().await,
            Command::Stats(it) => it.place.open(async |queue| it.run(queue).await).await,
            Command::Dead(it) => it.place.open(async |queue| it.run(queue).await).await,
            Command::Redrive(it) => it.place.open(async |queue| it.run(queue).await).await,
            Command::Cancel(it) => it.place.open(async |queue| it.run(queue).await).await,
            Command::Purge(it) => it.place.open(async |queue| it.run(queue).await).await,
            Command::Upgrade(upgrade) => upgrade.run().await,
        }
    })
}

/// A payload is never decoded, so that it stays as it was written.
type Payload = Box<RawValue>;
type Queue = backoff_queue::Queue<Payload>;

/// Which queue. It has no `Debug`, since the URL may hold a password.
#[derive(clap::Args)]
struct Place {
    /// sqlite://PATH, redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    url: String,
    /// The queue's name
    queue: String,
}

impl Place {
    /// Opens the queue for `command`, and closes it however that ends.
    async fn open(&self, command: impl AsyncFnOnce(&Queue) -> Outcome) -> Outcome {
        self.open_within(Duration::ZERO, command).await
    }

    async fn open_within(
        &self,
        patience: Duration,
        command: impl AsyncFnOnce(&Queue) -> Outcome,
    ) -> Outcome {
        let queue = Queue::open_within(&self.url, &self.queue, patience).await?;
        let outcome = command(&queue).await;
        queue.close().await;
        outcome
    }
}

/// One id a line. A program gets them exactly, so that it can give them back.
fn id_lines<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    let for_people = io::stdout().is_terminal();
    ids.map(|id| if for_people { escape::line(id) } else { id.into() } + "\n").collect()
}
