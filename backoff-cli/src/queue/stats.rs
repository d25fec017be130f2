//! `backoff queue stats` and `list`.

use std::time::Duration;

use super::json::Counts;
use super::place::{Place, existing_store};
use super::{census, words};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, table, time};

#[derive(clap::Args)]
pub(crate) struct Stats {
    #[command(flatten)]
    place: Place,
    /// Print {"waiting", "running", "dead", "due", "delayed", "oldest_due_ms", "paused", …}
    #[arg(long)]
    json: bool,
}

impl Stats {
    pub(super) async fn run(&self) -> Outcome {
        self.place.visit(async |_, stats| self.print(&stats)).await
    }

    fn print(&self, stats: &backoff_queue::Stats) -> Outcome {
        if self.json {
            return output::print_json(&Counts::new(None, stats));
        }
        let mut fields = vec![
            ("waiting", stats.waiting().to_string()),
            ("running", stats.running().to_string()),
            ("dead", stats.dead().to_string()),
            ("due", stats.due().to_string()),
            ("delayed", stats.delayed().to_string()),
        ];
        fields
            .extend((stats.held_up() > 0).then(|| ("behind others", stats.held_up().to_string())));
        fields.extend((stats.done() > 0).then(|| ("done", stats.done().to_string())));
        fields.extend(stats.oldest_due().map(|age| ("oldest due", time::roughly(age))));
        let remarks = words::remarks(stats);
        fields.extend((!remarks.is_empty()).then(|| ("note", remarks.join(", "))));
        output::print(&table::record(&fields))
    }
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// sqlite://PATH, postgres://HOST/DATABASE, redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    url: String,
    /// Print a JSON list of what `stats` prints, each with its "name"
    #[arg(long)]
    json: bool,
}

impl List {
    pub(super) async fn run(&self) -> Outcome {
        let store = existing_store(&self.url, Duration::ZERO).await?;
        let census = async { census::take(&store, store.queues().await?).await }.await;
        store.close().await;
        let census = census?;
        if census.is_empty() {
            let warning = format!(
                "{} has no queues: check the URL, or nothing has been pushed yet",
                self.url
            );
            output::tell(Level::Warning, &warning);
        }

        let readable = census.iter().filter_map(|(name, stats)| Some((name, stats.as_ref().ok()?)));
        if self.json {
            output::list::List::print(
                readable.map(|(name, stats)| Counts::new(Some(name), stats)),
            )?;
        } else if !census.is_empty() {
            let rows: Vec<_> = readable.map(|(name, stats)| row(name, stats)).collect();
            let heading = ["QUEUE", "DUE", "OLDEST DUE", "DELAYED", "RUNNING", "DEAD", "NOTE"];
            output::print(&table::columns(heading, &rows))?;
        }
        let fault =
            |(name, stats): &census::Entry| Some(format!("`{name}`: {}", stats.as_ref().err()?));
        match &census.iter().filter_map(fault).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            faults => {
                Err(Stop::Failure(format!("some queues cannot be read\n{}", faults.join("\n"))))
            }
        }
    }
}

fn row(name: &str, stats: &backoff_queue::Stats) -> [String; 7] {
    [
        name.into(),
        stats.due().to_string(),
        stats.oldest_due().map_or("-".into(), time::roughly),
        stats.delayed().to_string(),
        stats.running().to_string(),
        stats.dead().to_string(),
        words::remarks(stats).join(", "),
    ]
}
