//! `backoff queue keys`.

use backoff_queue::{KeyStats, Stats};
use clap::builder::NonEmptyStringValueParser;

use super::place::Place;
use super::words::{self, Hold};
use super::{Queue, json};
use crate::exit::Outcome;
use crate::output::{self, Level, table};

#[derive(clap::Args)]
pub(crate) struct Keys {
    #[command(flatten)]
    place: Place,
    /// How many of the keys with the most waiting jobs to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Only the keys that contain this text, in any case; those that are held up come first
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    search: Option<String>,
    /// Print a list of {"key", "waiting", "due", "running", "paused", "breaker_opened_at", "next_probe_at", "learned_rate", "learned_concurrency", "held_up", "holds"}
    #[arg(long)]
    json: bool,
}

impl Keys {
    pub(super) async fn run(&self) -> Outcome {
        self.place.visit(async |queue, stats| self.list(queue, &stats).await).await
    }

    async fn list(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let limit = self.limit.into();
        let keys = match &self.search {
            Some(text) => queue.find_keys(text, limit).await?,
            None => queue.keys(limit).await?,
        };
        let mut holds = Vec::new();
        for key in &keys {
            holds.push(words::holds(queue, key).await?);
        }
        self.print(&keys, &holds)?;
        let left_out = match self.search {
            _ if keys.len() < limit => None,
            Some(_) => Some("more keys may match".into()),
            None => words::keys_left_out(stats, &keys),
        };
        if let Some(left_out) = left_out {
            let advice = "raise `--limit`, or narrow the list with `--search`";
            output::tell(Level::Note, &format!("{left_out}; {advice}"));
        }
        Ok(())
    }

    fn print(&self, keys: &[KeyStats], holds: &[Vec<Hold>]) -> Outcome {
        let listed = keys.iter().zip(holds);
        if self.json {
            return output::list::List::print(
                listed.map(|(key, holds)| json::Key::new(key, holds)),
            );
        }
        if keys.is_empty() {
            let which = if self.search.is_some() { " that matches" } else { "" };
            return output::print(&format!("no key{which} has waiting or running jobs\n"));
        }
        let rows: Vec<_> = listed.flat_map(|(key, holds)| rows(key, holds)).collect();
        output::print(&table::columns(["KEY", "WAITING", "DUE", "RUNNING", "HELD UP"], &rows))
    }
}

/// A row for the key, and one more for each further hold and each error.
fn rows(key: &KeyStats, holds: &[Hold]) -> Vec<[String; 5]> {
    let mut lines = holds.iter().flat_map(|Hold { what, error, job }| {
        let cause = job.as_ref().zip(error.as_ref());
        let cause =
            cause.map(|(id, error)| format!("  {id}: {}", words::error_in_short(error, 72)));
        [what.clone()].into_iter().chain(cause)
    });
    let first = [
        key.key().unwrap_or("(no key)").into(),
        key.waiting().to_string(),
        key.due().to_string(),
        key.running().to_string(),
        lines.next().unwrap_or("-".into()),
    ];
    let further = lines.map(|line| ["".into(), "".into(), "".into(), "".into(), line]);
    [first].into_iter().chain(further).collect()
}
