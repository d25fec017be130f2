//! `backoff queue show`.

use std::time::SystemTime;

use backoff_queue::Stats;

use super::place::Place;
use super::{Queue, json, words};
use crate::exit::{Outcome, Stop};
use crate::output::{self, escape, table, time};

#[derive(clap::Args)]
pub(crate) struct Show {
    #[command(flatten)]
    place: Place,
    /// The job's id
    id: String,
    /// Print what `jobs` does, and "reason", "pushed_at", "ended_at", "failures" and "payload"
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(super) async fn run(&self) -> Outcome {
        self.place.visit(async |queue, stats| self.show(queue, &stats).await).await
    }

    async fn show(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let Some(record) = queue.job(&self.id).await? else {
            let stop = Stop::Failure(format!("no job has the id {:?}", self.id));
            return Err(
                stop.note("one that has succeeded is gone, unless its worker has `--keep-done`")
            );
        };
        if self.json {
            return output::print_json(&json::Record::from(&record));
        }
        let job = record.summary();
        let obstacles = words::obstacles_of_job(queue, stats, job).await?;
        let failures = record.failures().iter().map(|failure| {
            let (attempt, error) = (failure.attempt(), failure.error().replace('\n', "\n  "));
            format!("attempt {attempt}, {}: {error}", time::from_now(failure.at()))
        });
        let lines = |lines: Vec<String>| (!lines.is_empty()).then(|| lines.join("\n"));
        let fields = [
            ("id", Some(escape::line(job.id()))),
            ("key", job.key().map(escape::line)),
            ("ordered by", job.ordered_by().map(escape::line)),
            ("state", Some(job.state().to_string())),
            ("due", job.due_at().map(when)),
            ("held up", lines(obstacles)),
            ("ended", job.ended_at().map(when)),
            ("reason", job.reason().map(|reason| reason.to_string())),
            ("attempts", Some(job.attempts().to_string())),
            ("pushed", record.pushed_at().map(when)),
            ("error", job.error().filter(|_| record.failures().is_empty()).map(String::from)),
            ("failures", lines(failures.collect())),
            ("payload", Some(String::from_utf8_lossy(record.payload()).into())),
        ];
        let fields: Vec<_> =
            fields.into_iter().filter_map(|(label, value)| Some((label, value?))).collect();
        output::print(&table::record(&fields))
    }
}

fn when(at: SystemTime) -> String {
    format!("{} ({})", time::from_now(at), time::to_the_second(at))
}
