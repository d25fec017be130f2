//! `backoff queue keys`.

use backoff_queue::{KeyStats, Stats};

use super::{Place, Queue, json, words};
use crate::exit::Outcome;
use crate::output::{self, Level, table};

#[derive(clap::Args)]
pub(crate) struct Keys {
    #[command(flatten)]
    place: Place,
    /// How many of the keys with the most waiting jobs to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Print a list of {"key", "waiting", "due", "running", "paused", "breaker_opened_at", "next_probe_at", "learned_rate", "learned_concurrency"}
    #[arg(long)]
    json: bool,
}

impl Keys {
    pub(super) async fn run(&self) -> Outcome {
        let list = async |queue: &Queue, stats: Stats| {
            let keys = queue.keys(self.limit.into()).await?;
            self.print(&keys)?;
            let listed =
                |is_held: fn(&&KeyStats) -> bool| keys.iter().filter(is_held).count() as u64;
            if listed(|key| key.is_paused()) < stats.paused_keys()
                || listed(|key| key.open_breaker().is_some()) < stats.open_breakers()
                || listed(|key| key.learned_limit().is_some()) < stats.slowed_keys()
            {
                output::tell(
                    Level::Note,
                    "more keys are paused, are slowed or have an open breaker; raise `--limit`",
                );
            }
            Ok(())
        };
        self.place.visit(list).await
    }

    fn print(&self, keys: &[KeyStats]) -> Outcome {
        if self.json {
            return output::list::List::print(keys.iter().map(json::Key::from));
        }
        if keys.is_empty() {
            return output::print("no key has waiting or running jobs\n");
        }
        let row = |key: &KeyStats| {
            [
                key.key().unwrap_or("(no key)").into(),
                key.waiting().to_string(),
                key.due().to_string(),
                key.running().to_string(),
                if key.is_paused() { "yes" } else { "-" }.into(),
                key.open_breaker().map_or("-".into(), words::breaker),
                key.learned_limit().map_or("-".into(), words::limit),
            ]
        };
        let rows: Vec<_> = keys.iter().map(row).collect();
        output::print(&table::columns(
            ["KEY", "WAITING", "DUE", "RUNNING", "PAUSED", "BREAKER", "SLOWED TO"],
            &rows,
        ))
    }
}
