//! `backoff queue errors`.

use backoff_queue::{ErrorGroup, JobState, Stats};

use super::filter::Conditions;
use super::place::Place;
use super::{Queue, jobs, json, words};
use crate::exit::Outcome;
use crate::output::{self, Level, count, progress, table};

const TABLE_ROWS: usize = 20;
const KEYS_IN_A_ROW: usize = 2;

#[derive(clap::Args)]
pub(crate) struct Errors {
    #[command(flatten)]
    place: Place,
    /// Only the jobs in this state
    #[arg(long, value_parser = jobs::state_parser())]
    state: Option<JobState>,
    #[command(flatten)]
    conditions: Conditions,
    /// Print a list of {"error", "count", "keys", "more_keys", "example", "waiting", "running", "dead", "done"}
    #[arg(long)]
    json: bool,
}

impl Errors {
    pub(super) async fn run(&self) -> Outcome {
        self.place.visit(async |queue, stats| self.list(queue, &stats).await).await
    }

    async fn list(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let errors = queue.errors(self.conditions.filter());
        let mut errors = self.state.into_iter().fold(errors, backoff_queue::Errors::state);
        let total = self.conditions.key.is_none().then(|| jobs::total(stats, self.state));
        let bar = progress::bar("searching", total);
        while errors.search_next().await? {
            bar.set_position(errors.searched());
        }
        bar.finish_and_clear();

        let groups = errors.groups();
        match self.json {
            true => output::list::List::print(groups.iter().map(json::Group::from))?,
            false => self.print_table(&groups)?,
        }
        if errors.ungrouped() > 0 {
            let jobs = count(errors.ungrouped(), "job");
            let warning = format!(
                "there are too many kinds to count them all: the rarest, with {jobs}, are left out, and other counts may be too low"
            );
            output::tell(Level::Warning, &warning);
        }
        Ok(())
    }

    fn print_table(&self, groups: &[ErrorGroup]) -> Outcome {
        let Some(commonest) = groups.first() else {
            let which = if self.conditions.is_empty() { "" } else { " that matches" };
            let noun = self.state.map_or("job", words::noun);
            return output::print(&format!("no {noun}{which} has an error\n"));
        };
        let (shown, rest) = groups.split_at(groups.len().min(TABLE_ROWS));
        let rows: Vec<_> = shown.iter().map(row).collect();
        output::print(&table::columns(["JOBS", "WAITING", "DEAD", "KEYS", "ERROR"], &rows))?;
        if !rest.is_empty() {
            let jobs = count(rest.iter().map(ErrorGroup::count).sum(), "job");
            let kinds = count(rest.len() as u64, "rarer kind");
            output::tell(Level::Note, &format!("`--json` also has {kinds}, with {jobs}"));
        }
        output::tell(Level::Note, &self.next_steps(commonest));
        Ok(())
    }

    /// The commands for one kind. The URL is left out, since it may hold a password.
    fn next_steps(&self, group: &ErrorGroup) -> String {
        let alike = Conditions { like: Some(group.error().into()), ..self.conditions.clone() };
        let option = |(name, text): (&str, Option<&str>)| {
            Some(format!(" --{name}='{}'", text?.replace('\'', r"'\''")))
        };
        let filter: String = alike.fields().into_iter().filter_map(option).collect();
        let state = self.state.map(|state| format!(" --state {state}")).unwrap_or_default();
        let queue = &self.place.queue;
        format!(
            "to list the jobs of a kind, or redrive its dead letters, give its ERROR to `--like`:\n\
             backoff queue jobs URL {queue}{state}{filter}\n\
             backoff queue redrive URL {queue}{filter}"
        )
    }
}

/// The error is whole, since two kinds may differ only in the middle.
fn row(group: &ErrorGroup) -> [String; 5] {
    let named = group.keys().take(KEYS_IN_A_ROW);
    let mut keys: Vec<_> =
        named.map(|(key, count)| format!("{} ({count})", table::clip(key, 24))).collect();
    if group.keys().len() > KEYS_IN_A_ROW || group.has_more_keys() {
        keys.push("…".into());
    }
    [
        group.count().to_string(),
        group.count_in(JobState::Waiting).to_string(),
        group.count_in(JobState::Dead).to_string(),
        if keys.is_empty() { "-".into() } else { keys.join(", ") },
        group.error().into(),
    ]
}
