//! `backoff queue push`. What is stored is always the input up to some line, and an error says which.

use std::io::{self, IsTerminal};
use std::time::Duration;

use backoff_queue::{ErrorKind, NewJob, Pushed};
use indicatif::ProgressBar;

use super::Queue;
use super::lines::bad_line;
use super::payloads::{self, Entry, Fields};
use super::place::Place;
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, count, progress};
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Push {
    #[command(flatten)]
    pub(super) place: Place,
    /// Keep the jobs from running for this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = backoff_core::__private::cli::parse_duration)]
    delay: Option<Duration>,
    /// Take each job's id from this field of its payload; an id that the queue has is skipped, unless it is dead
    #[arg(long, value_name = "FIELD")]
    id_field: Option<String>,
    /// Take each job's key, such as its merchant, from this field of its payload
    #[arg(long, value_name = "FIELD")]
    key_field: Option<String>,
    /// Run the jobs that have the same value in this field one at a time, in the order of their pushes
    #[arg(long, value_name = "FIELD")]
    order_field: Option<String>,
    /// How many attempts have already failed elsewhere
    #[arg(long, value_name = "N", default_value_t = 0)]
    attempts: u32,
    /// Print each job's id once it is stored
    #[arg(long, conflicts_with = "json")]
    ids: bool,
    /// Print a line of {"line", "id", "duplicate", "revived"} for each job once it is stored
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Receipt<'a> {
    line: u64,
    id: &'a str,
    duplicate: bool,
    revived: bool,
}

/// How far the input has got.
#[derive(Default)]
struct Tally {
    jobs: u64,
    duplicates: u64,
    /// How many of the jobs were dead letters.
    revived: u64,
    last_stored: u64,
    /// The last line of a batch that the store never answered.
    last_in_doubt: Option<u64>,
}

impl Push {
    pub(super) async fn run(&self, queue: &Queue) -> Outcome {
        let mut tally = Tally::default();
        let outcome = self.push_input(queue, &mut tally).await;
        outcome.map_err(|stop| stop.note(&tally.whereabouts()))?;
        match self.ids || self.json {
            true => Ok(()),
            false => output::print(&format!("pushed {}\n", tally.totals())),
        }
    }

    async fn push_input(&self, queue: &Queue, tally: &mut Tally) -> Outcome {
        let fields = Fields {
            id: self.id_field.clone(),
            key: self.key_field.clone(),
            order: self.order_field.clone(),
        };
        let total = payloads::check_file(&fields)?;
        let mut signals = Signals::catch()?;
        let bar = if io::stdin().is_terminal() {
            output::tell(Level::Note, "type one JSON payload a line, and end with Ctrl-D");
            ProgressBar::hidden()
        } else {
            progress::bar("pushing", total)
        };
        let mut batches = payloads::batches(fields)?;
        loop {
            // A signal is heeded between batches, where it leaves no doubt about what was stored.
            let batch = tokio::select! {
                biased;
                _ = signals.next() => return Err(Stop::Failure("interrupted".into())),
                batch = batches.recv() => batch,
            };
            let Some(batch) = batch.transpose()? else { return Ok(()) };
            self.push_batch(queue, &batch, tally).await?;
            bar.inc(batch.len() as u64);
        }
    }

    async fn push_batch(&self, queue: &Queue, batch: &[Entry], tally: &mut Tally) -> Outcome {
        let jobs = batch.iter().map(|Entry { id, key, order, payload, .. }| {
            let job =
                NewJob::new(payload).delay(self.delay.unwrap_or_default()).attempts(self.attempts);
            order.iter().fold(
                key.iter().fold(id.iter().fold(job, NewJob::id), NewJob::key),
                NewJob::ordered_by,
            )
        });
        // A batch is small enough to be one step of the store, which takes all of it or none, or ends at an id that is taken.
        let outcome = queue.push_many(jobs).await;
        let pushed = outcome.as_deref().unwrap_or_else(|error| error.pushed());
        let (stored, rest) = batch.split_at(pushed.len());
        let duplicates = pushed.iter().filter(|it| it.is_duplicate()).count();
        tally.jobs += (pushed.len() - duplicates) as u64;
        tally.duplicates += duplicates as u64;
        tally.revived += pushed.iter().filter(|job| job.is_revived()).count() as u64;
        tally.last_stored = stored.last().map_or(tally.last_stored, |entry| entry.line);
        match self.acknowledge(stored, pushed) {
            // A reader that leaves, as `head` does, must not cost the rest of the input.
            Ok(()) | Err(Stop::ClosedPipe) => {}
            Err(stop) => return Err(stop),
        }

        let Err(error) = outcome else { return Ok(()) };
        tally.last_in_doubt = rest.last().map(|entry| entry.line).filter(|_| error.is_in_doubt());
        Err(match rest.first() {
            Some(Entry { line, id: Some(id), .. }) if error.kind() == ErrorKind::IdTaken => {
                bad_line(
                    *line,
                    format!(
                        "has the id {id:?} of a job with another key; make the key part of each id"
                    ),
                )
            }
            _ => error.into(),
        })
    }

    fn acknowledge(&self, batch: &[Entry], pushed: &[Pushed]) -> Outcome {
        if self.ids {
            output::print_ids(pushed.iter().map(Pushed::id))?;
        } else if self.json {
            let line = |(entry, job): (&Entry, &Pushed)| {
                let (duplicate, revived) = (job.is_duplicate(), job.is_revived());
                let receipt = Receipt { line: entry.line, id: job.id(), duplicate, revived };
                Ok(output::json(&receipt)? + "\n")
            };
            output::print_exactly(
                &batch.iter().zip(pushed).map(line).collect::<Outcome<String>>()?,
            )?;
        }
        Ok(())
    }
}

impl Tally {
    fn totals(&self) -> String {
        let jobs = match self.revived {
            0 => count(self.jobs, "job"),
            revived => format!(
                "{} (bringing back {})",
                count(self.jobs, "job"),
                count(revived, "dead letter")
            ),
        };
        match self.duplicates {
            0 => jobs,
            duplicates => format!("{jobs}, skipped {}", count(duplicates, "duplicate")),
        }
    }

    fn whereabouts(&self) -> String {
        let (last, next) = (self.last_stored, self.last_stored + 1);
        let stored = format!("pushed the input through line {last} ({})", self.totals());
        match (last, self.last_in_doubt) {
            (0, None) => "nothing was pushed".into(),
            (_, None) => format!("{stored}, and nothing after it; resume from line {next}"),
            (_, Some(end)) => {
                let doubt = format!(
                    "lines {next} to {end} were pushed either all or not at all, and nothing after \
                     them; with `--id-field`, pushing them again skips those that are still there, \
                     but any that a worker has finished and not kept will run again"
                );
                if last == 0 { doubt } else { format!("{stored}\n{doubt}") }
            }
        }
    }
}
