//! `backoff queue jobs`.

use backoff_queue::{JobCursor, JobState, JobSummary, Stats};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::filter::Conditions;
use super::place::Place;
use super::{Queue, json, words};
use crate::exit::Outcome;
use crate::output::{self, Level, progress, table, time};

pub(super) const STATES: [JobState; 4] =
    [JobState::Waiting, JobState::Running, JobState::Dead, JobState::Done];
const TABLE_ROWS: u64 = 50;

#[derive(clap::Args)]
pub(crate) struct Jobs {
    #[command(flatten)]
    place: Place,
    /// Only the jobs in this state
    #[arg(long, value_parser = state_parser())]
    state: Option<JobState>,
    #[command(flatten)]
    conditions: Conditions,
    /// List at most this many [default: 50 in a table, otherwise all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Start after this cursor, which an earlier page gave
    #[arg(long, value_name = "CURSOR")]
    after: Option<JobCursor>,
    /// Print only the ids, one a line
    #[arg(long, conflicts_with = "json")]
    ids: bool,
    /// Print a list of {"id", "key", "state", "attempts", "due_at", "error"}
    #[arg(long)]
    json: bool,
}

impl Jobs {
    pub(super) async fn run(&self) -> Outcome {
        self.place.visit(async |queue, stats| self.list(queue, &stats).await).await
    }

    async fn list(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let rest = if self.json {
            let mut list = output::list::List::default();
            let print = |jobs: &[JobSummary]| list.add(jobs.iter().map(json::Summary::from));
            let rest = self.each_batch(queue, stats, u64::MAX, print).await?;
            list.end().map(|()| rest)?
        } else if self.ids {
            let print = |jobs: &[JobSummary]| output::print_ids(jobs.iter().map(JobSummary::id));
            self.each_batch(queue, stats, u64::MAX, print).await?
        } else {
            let mut rows = Vec::new();
            let gather = |jobs: &[JobSummary]| {
                rows.extend(jobs.iter().map(row));
                Ok(())
            };
            let rest = self.each_batch(queue, stats, TABLE_ROWS, gather).await?;
            self.print_table(&rows).map(|()| rest)?
        };
        if let Some(cursor) = rest {
            output::tell(Level::Note, &format!("there may be more; go on with `--after {cursor}`"));
        }
        Ok(())
    }

    fn print_table(&self, rows: &[[String; 6]]) -> Outcome {
        if rows.is_empty() {
            let noun = self.state.map_or("job", words::noun);
            let which = if self.conditions.is_empty() { "" } else { " match" };
            return output::print(&format!("no {noun}s{which}\n"));
        }
        output::print(&table::columns(
            ["ID", "KEY", "STATE", "ATTEMPTS", "WHEN", "LAST ERROR"],
            rows,
        ))
    }

    /// Visits the chosen jobs, and returns where the list goes on, if the limit cut it short.
    async fn each_batch(
        &self,
        queue: &Queue,
        stats: &Stats,
        default_limit: u64,
        mut visit: impl FnMut(&[JobSummary]) -> Outcome,
    ) -> Outcome<Option<JobCursor>> {
        let jobs = self
            .state
            .into_iter()
            .fold(queue.jobs(self.conditions.filter()), backoff_queue::Jobs::state);
        let mut jobs = self.after.iter().cloned().fold(jobs, backoff_queue::Jobs::after);
        let total = total(stats, self.state);
        let reads_all = self.after.is_none()
            && (self.conditions.key.is_none() || self.state == Some(JobState::Dead));
        let bar = progress::bar("searching", reads_all.then_some(total));

        let mut left = self.limit.unwrap_or(default_limit);
        while left > 0
            && let Some(batch) = jobs.next_batch(left.try_into().unwrap_or(usize::MAX)).await?
        {
            left -= batch.len() as u64;
            bar.set_position(jobs.searched());
            visit(&batch)?;
            if jobs.is_outpaced(total) && jobs.cursor().is_some() {
                let warning = "jobs fail or arrive faster than this list is read, so it stops here";
                output::tell(Level::Warning, warning);
                break;
            }
        }
        Ok(jobs.cursor().filter(|_| jobs.searched() != total))
    }
}

/// The jobs in one state, or else in all.
pub(super) fn total(stats: &Stats, only: Option<JobState>) -> u64 {
    only.map_or(STATES.map(|state| stats.count(state)).iter().sum(), |state| stats.count(state))
}

pub(super) fn state_parser() -> impl TypedValueParser<Value = JobState> {
    PossibleValuesParser::new(STATES.map(JobState::as_str)).try_map(|name| name.parse())
}

fn row(job: &JobSummary) -> [String; 6] {
    let due = job.due_at().map(|due| format!("due {}", time::from_now(due)));
    [
        job.id().into(),
        job.key().map_or("-".into(), |key| table::clip(key, 32)),
        job.state().to_string(),
        job.attempts().to_string(),
        due.or(job.ended_at().map(time::from_now)).unwrap_or("-".into()),
        job.error().map_or("-".into(), |error| words::error_in_short(error, 72)),
    ]
}
