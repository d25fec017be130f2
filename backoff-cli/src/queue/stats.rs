//! `backoff queue stats`.

use super::{Place, Queue};
use crate::exit::Outcome;
use crate::output::{self, table};

#[derive(clap::Args)]
pub(crate) struct Stats {
    #[command(flatten)]
    pub(super) place: Place,
    /// Print {"waiting", "running", "dead"}
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Counts {
    waiting: u64,
    running: u64,
    dead: u64,
}

impl Stats {
    pub(super) async fn run(&self, queue: &Queue) -> Outcome {
        let stats = queue.stats().await?;
        let (waiting, running, dead) = (stats.waiting(), stats.running(), stats.dead());
        if self.json {
            return output::print_json(&Counts { waiting, running, dead });
        }
        let counts = [("waiting", waiting), ("running", running), ("dead", dead)];
        output::print(&table::record(&counts.map(|(label, count)| (label, count.to_string()))))
    }
}
