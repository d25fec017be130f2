//! `backoff queue redrive`, `cancel` and `purge`, which choose jobs and report alike.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use clap::ArgGroup;

use super::lines::Lines;
use super::payloads::MAX_ID_BYTES;
use super::{Place, Queue};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, count, progress};

/// How many jobs are changed between updates of the progress bar.
const STEP: u64 = 5000;

#[derive(clap::Args)]
#[command(override_usage = "backoff queue redrive [OPTIONS] <URL> <QUEUE> <ID...|--stdin|--all>")]
pub(crate) struct Redrive {
    #[command(flatten)]
    pub(super) place: Place,
    #[command(flatten)]
    choice: Choice,
    /// Take every dead letter
    #[arg(long, group = "which")]
    all: bool,
}

#[derive(clap::Args)]
#[command(override_usage = "backoff queue cancel [OPTIONS] <URL> <QUEUE> <ID...|--stdin>")]
pub(crate) struct Cancel {
    #[command(flatten)]
    pub(super) place: Place,
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
#[command(override_usage = "backoff queue purge [OPTIONS] <URL> <QUEUE> <ID...|--stdin|--all>")]
pub(crate) struct Purge {
    #[command(flatten)]
    pub(super) place: Place,
    #[command(flatten)]
    choice: Choice,
    /// Take every dead letter
    #[arg(long, group = "which")]
    all: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Redrive {
    pub(super) async fn run(&self, queue: &Queue) -> Outcome {
        let jobs = self.choice.jobs(queue, self.all).await?;
        Change::Redrive.run(queue, &jobs, self.choice.json).await
    }
}

impl Cancel {
    pub(super) async fn run(&self, queue: &Queue) -> Outcome {
        let jobs = self.choice.jobs(queue, false).await?;
        Change::Cancel.run(queue, &jobs, self.choice.json).await
    }
}

impl Purge {
    pub(super) async fn run(&self, queue: &Queue) -> Outcome {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if !self.yes && !can_ask {
            let message =
                "purging cannot be undone, and there is no terminal to ask at; add `--yes`";
            return Err(Stop::Usage(message.into()));
        }
        // Letters that arrive while the question is open are not among these.
        let jobs = self.choice.jobs(queue, self.all).await?;
        if !self.yes && jobs.count() > 0 {
            confirm(jobs.count(), queue.name())?;
        }
        Change::Purge.run(queue, &jobs, self.choice.json).await
    }
}

fn confirm(letters: u64, queue: &str) -> Outcome {
    let letters = count(letters, "dead letter");
    output::tell(Level::Note, &format!("delete {letters} of `{queue}` for good? [y/N]"));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Stop::Failure("nothing was purged".into())),
    }
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").required(true))]
struct Choice {
    /// The jobs' ids
    #[arg(value_name = "ID", group = "which")]
    ids: Vec<String>,
    /// Read the ids from standard input, one a line
    #[arg(long, group = "which")]
    stdin: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

impl Choice {
    /// All ids are read first, so that bad input changes nothing and a repeat is not missed.
    async fn jobs(&self, queue: &Queue, all: bool) -> Outcome<Jobs> {
        if all {
            return Ok(Jobs::Oldest(queue.stats().await?.dead()));
        }
        let mut ids = if self.stdin { read_ids()? } else { self.ids.clone() };
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Ok(Jobs::Named(ids))
    }
}

fn read_ids() -> Outcome<Vec<String>> {
    let (mut lines, mut ids) = (Lines::new(io::stdin().lock(), MAX_ID_BYTES), Vec::new());
    while let Some((_, id)) = lines.next()? {
        ids.extend((!id.is_empty()).then(|| id.to_owned()));
    }
    Ok(ids)
}

enum Jobs {
    Named(Vec<String>),
    Oldest(u64),
}

impl Jobs {
    fn count(&self) -> u64 {
        match self {
            Self::Named(ids) => ids.len() as u64,
            Self::Oldest(count) => *count,
        }
    }
}

#[derive(Clone, Copy)]
enum Change {
    Redrive,
    Cancel,
    Purge,
}

impl Change {
    async fn run(self, queue: &Queue, jobs: &Jobs, json: bool) -> Outcome {
        let (doing, done, noun) = match self {
            Self::Redrive => ("redriving", "redriven", "dead letter"),
            Self::Cancel => ("cancelling", "cancelled", "waiting job"),
            Self::Purge => ("purging", "purged", "dead letter"),
        };
        let (total, mut changed) = (jobs.count(), 0);
        let bar = progress::bar(doing, Some(total));
        for start in (0..total).step_by(STEP as usize) {
            let end = total.min(start + STEP);
            changed += self.step(queue, jobs, start, end).await.map_err(|error| {
                Stop::from(error).note(&format!("at least {} {done}", count(changed, noun)))
            })?;
            bar.set_position(end);
        }
        drop(bar);

        let not_found = if let Jobs::Named(_) = jobs { total - changed } else { 0 };
        let printed = match json {
            true => {
                output::print_json(&serde_json::json!({ done: changed, "not_found": not_found }))
            }
            false => output::print(&format!("{} {done}\n", count(changed, noun))),
        };
        match (not_found, jobs) {
            (0, _) => printed,
            (_, Jobs::Named(ids)) if total == 1 => {
                Err(Stop::Failure(format!("no {noun} has the id {:?}", ids[0])))
            }
            _ => Err(Stop::Failure(format!("{not_found} of the {total} ids named no {noun}"))),
        }
    }

    async fn step(
        self,
        queue: &Queue,
        jobs: &Jobs,
        start: u64,
        end: u64,
    ) -> Result<u64, backoff_queue::Error> {
        let range = start as usize..end as usize;
        match (self, jobs) {
            (Self::Redrive, Jobs::Named(ids)) => queue.redrive(&ids[range]).await,
            (Self::Cancel, Jobs::Named(ids)) => queue.cancel(&ids[range]).await,
            (Self::Purge, Jobs::Named(ids)) => queue.purge(&ids[range]).await,
            (Self::Redrive, Jobs::Oldest(_)) => queue.redrive_oldest(end - start).await,
            (Self::Purge, Jobs::Oldest(_)) => queue.purge_oldest(end - start).await,
            // The oldest are dead letters, and none of those is waiting.
            (Self::Cancel, Jobs::Oldest(_)) => Ok(0),
        }
    }
}
