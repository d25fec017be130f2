//! `backoff queue dead`.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use backoff_queue::{Cursor, DeadLetter};
use serde_json::value::RawValue;

use super::{Place, Queue, id_lines};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, table};

const TABLE_ROWS: u64 = 50;
/// How many letters are held at a time. Each may have a megabyte of payload.
const PAGE: u64 = 100;

#[derive(clap::Args)]
pub(crate) struct Dead {
    #[command(flatten)]
    pub(super) place: Place,
    /// Show this dead letter in full
    #[arg(conflicts_with_all = ["limit", "after", "ids"])]
    id: Option<String>,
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
    pub(super) async fn run(&self, queue: &Queue) -> Outcome {
        match &self.id {
            Some(id) => self.show(queue, id).await,
            None if self.json => self.list_json(queue).await,
            None if self.ids => {
                let print = |page: &[DeadLetter]| {
                    output::print_exactly(&id_lines(page.iter().map(DeadLetter::id)))
                };
                self.each_page(queue, u64::MAX, print).await.map(drop)
            }
            None => self.list_table(queue).await,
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
            ("died", died_at(&letter)),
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

    async fn list_json(&self, queue: &Queue) -> Outcome {
        let mut is_empty = true;
        let print = |page: &[DeadLetter]| {
            let mut text = String::new();
            for letter in page {
                text += if std::mem::take(&mut is_empty) { "[\n" } else { ",\n" };
                text += &output::json(&Letter::from(letter))?;
            }
            output::print_exactly(&text)
        };
        self.each_page(queue, u64::MAX, print).await?;
        output::print_exactly(if is_empty { "[]\n" } else { "\n]\n" })
    }

    async fn list_table(&self, queue: &Queue) -> Outcome {
        let row = |letter: &DeadLetter| {
            [
                letter.id().into(),
                died_at(letter),
                letter.attempts().to_string(),
                table::clip(letter.error(), 48),
                table::clip(&String::from_utf8_lossy(letter.payload()), 32),
            ]
        };
        let mut rows = Vec::new();
        let gather = |page: &[DeadLetter]| {
            rows.extend(page.iter().map(row));
            Ok(())
        };
        let last = self.each_page(queue, TABLE_ROWS, gather).await?;
        if rows.is_empty() {
            return output::print("no dead letters\n");
        }
        output::print(&table::columns(["ID", "DIED", "ATTEMPTS", "ERROR", "PAYLOAD"], &rows))?;
        if let Some(cursor) = last
            && !queue.dead_letters(last, 1).await?.is_empty()
        {
            let cursor = u64::from(cursor);
            output::tell(Level::Note, &format!("there are more; go on with `--after {cursor}`"));
        }
        Ok(())
    }

    /// Visits the chosen letters, and returns the cursor of the last.
    async fn each_page(
        &self,
        queue: &Queue,
        default_limit: u64,
        mut visit: impl FnMut(&[DeadLetter]) -> Outcome,
    ) -> Outcome<Option<Cursor>> {
        // Counted first, or jobs that keep dying would keep the list from ending.
        let mut left = self.limit.unwrap_or(default_limit).min(queue.stats().await?.dead());
        let mut after = self.after.map(Cursor::from);
        while left > 0 {
            let page = queue.dead_letters(after, left.min(PAGE) as usize).await?;
            let Some(last) = page.last() else { break };
            (after, left) = (Some(last.cursor()), left.saturating_sub(page.len() as u64));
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
    payload: Option<&'a RawValue>,
    /// Only for a payload that is not JSON, which something else must have stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_text: Option<Cow<'a, str>>,
    cursor: u64,
}

impl<'a> From<&'a DeadLetter> for Letter<'a> {
    fn from(letter: &'a DeadLetter) -> Self {
        let payload = serde_json::from_slice::<&RawValue>(letter.payload()).ok();
        Self {
            id: letter.id(),
            key: letter.key(),
            died_at: died_at(letter),
            attempts: letter.attempts(),
            reason: letter.reason().as_str(),
            error: letter.error(),
            payload,
            payload_text: payload.is_none().then(|| String::from_utf8_lossy(letter.payload())),
            cursor: letter.cursor().into(),
        }
    }
}

fn died_at(letter: &DeadLetter) -> String {
    // RFC 3339 ends with the year 9999, and a damaged row need not.
    let latest = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(letter.died_at().min(latest)).to_string()
}
