//! `backoff queue dead`.

use backoff_queue::{Cursor, DeadLetter, Stats};

use super::filter::Conditions;
use super::place::Place;
use super::{Queue, json, words};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, progress, table, time};

const TABLE_ROWS: u64 = 50;
/// How many letters are held at a time. Each may have a megabyte of payload.
const PAGE: u64 = 100;

#[derive(clap::Args)]
pub(crate) struct Dead {
    #[command(flatten)]
    place: Place,
    /// Show this dead letter in full
    #[arg(conflicts_with_all = ["limit", "after", "ids", "filter"])]
    id: Option<String>,
    #[command(flatten)]
    conditions: Conditions,
    /// List at most this many [default: 50 in a table, otherwise all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Start after this cursor, which an earlier page gave
    #[arg(long, value_name = "CURSOR")]
    after: Option<u64>,
    /// Print only the ids, one a line
    #[arg(long, conflicts_with = "json")]
    ids: bool,
    /// Print a JSON list of the letters or, given an ID, the one letter
    #[arg(long)]
    json: bool,
}

impl Dead {
    pub(super) async fn run(&self) -> Outcome {
        self.place.visit(async |queue, stats| self.print(queue, &stats).await).await
    }

    async fn print(&self, queue: &Queue, stats: &Stats) -> Outcome {
        match &self.id {
            Some(id) => self.show(queue, id).await,
            None if self.json => self.list_json(queue, stats).await,
            None if self.ids => {
                let print =
                    |page: &[DeadLetter]| output::print_ids(page.iter().map(DeadLetter::id));
                self.each_page(queue, stats, u64::MAX, print).await.map(drop)
            }
            None => self.list_table(queue, stats).await,
        }
    }

    async fn show(&self, queue: &Queue, id: &str) -> Outcome {
        let Some(letter) = queue.dead_letter(id).await? else {
            return Err(Stop::Failure(format!("no dead letter has the id {id:?}")));
        };
        if self.json {
            return output::print_json(&Letter::from(&letter));
        }
        let mut fields = vec![
            ("id", letter.id().into()),
            ("died", time::to_the_second(letter.died_at())),
            ("attempts", letter.attempts().to_string()),
            ("reason", letter.reason().as_str().into()),
            ("error", letter.error().into()),
            ("payload", String::from_utf8_lossy(letter.payload()).into()),
        ];
        if let Some(key) = letter.key() {
            fields.insert(1, ("key", key.into()));
        }
        output::print(&table::record(&fields))
    }

    async fn list_json(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let mut list = output::list::List::default();
        self.each_page(queue, stats, u64::MAX, |page| list.add(page.iter().map(Letter::from)))
            .await?;
        list.end()
    }

    async fn list_table(&self, queue: &Queue, stats: &Stats) -> Outcome {
        let row = |letter: &DeadLetter| {
            [
                letter.id().into(),
                letter.key().map_or("-".into(), |key| table::clip(key, 32)),
                time::from_now(letter.died_at()),
                letter.attempts().to_string(),
                words::error_in_short(letter.error(), 64),
                table::clip(&String::from_utf8_lossy(letter.payload()), 32),
            ]
        };
        let mut rows = Vec::new();
        let gather = |page: &[DeadLetter]| {
            rows.extend(page.iter().map(row));
            Ok(())
        };
        let rest = self.each_page(queue, stats, TABLE_ROWS, gather).await?;
        let is_filtered = !self.conditions.is_empty();
        if rows.is_empty() {
            return output::print(if is_filtered {
                "no dead letters match\n"
            } else {
                "no dead letters\n"
            });
        }
        output::print(&table::columns(
            ["ID", "KEY", "DIED", "ATTEMPTS", "ERROR", "PAYLOAD"],
            &rows,
        ))?;
        if let Some(cursor) = rest
            && !queue.dead_letters(rest, 1).await?.is_empty()
        {
            let (are, cursor) = (if is_filtered { "may be" } else { "are" }, u64::from(cursor));
            output::tell(Level::Note, &format!("there {are} more; go on with `--after {cursor}`"));
        }
        Ok(())
    }

    /// Visits the chosen letters, and returns the cursor of the last that it looked at.
    async fn each_page(
        &self,
        queue: &Queue,
        stats: &Stats,
        default_limit: u64,
        mut visit: impl FnMut(&[DeadLetter]) -> Outcome,
    ) -> Outcome<Option<Cursor>> {
        let filter = self.conditions.filter();
        let bar = progress::bar("searching", Some(stats.dead()));
        let (mut wanted, mut after) =
            (self.limit.unwrap_or(default_limit), self.after.map(Cursor::from));
        // Up to the first count, or jobs that keep dying would keep the list from ending.
        while wanted > 0 && bar.position() < stats.dead() {
            let size = (stats.dead() - bar.position()).min(PAGE);
            let size = if self.conditions.is_empty() { size.min(wanted) } else { size };
            let mut page = queue.dead_letters(after, size as usize).await?;
            let Some(last) = page.last().map(DeadLetter::cursor) else { break };
            bar.inc(page.len() as u64);
            page.retain(|letter| filter.matches_letter(letter));
            page.truncate(wanted.min(PAGE) as usize);
            wanted -= page.len() as u64;
            after = if wanted == 0 { page.last().map(DeadLetter::cursor) } else { Some(last) };
            visit(&page)?;
        }
        Ok(after)
    }
}

/// A dead letter's JSON form.
#[derive(serde::Serialize)]
struct Letter<'a> {
    id: &'a str,
    key: Option<&'a str>,
    died_at: String,
    attempts: u32,
    reason: &'static str,
    error: &'a str,
    #[serde(flatten)]
    payload: json::Payload<'a>,
    cursor: u64,
}

impl<'a> From<&'a DeadLetter> for Letter<'a> {
    fn from(letter: &'a DeadLetter) -> Self {
        Self {
            id: letter.id(),
            key: letter.key(),
            died_at: time::to_the_second(letter.died_at()),
            attempts: letter.attempts(),
            reason: letter.reason().as_str(),
            error: letter.error(),
            payload: json::Payload::new(letter.payload()),
            cursor: letter.cursor().into(),
        }
    }
}
