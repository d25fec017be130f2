//! What `backoff kafka` and `backoff rabbitmq` share: their options, and how they print.

#[cfg(feature = "kafka")]
pub(crate) mod kafka;
#[cfg(feature = "rabbitmq")]
pub(crate) mod rabbitmq;

use std::collections::BTreeMap;
use std::time::SystemTime;

use backoff_core::Reason;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::exit::Outcome;
use crate::output::list::List;
use crate::output::{self, Level, count, escape, table, time};

const TABLE_ROWS: u64 = 50;

#[derive(clap::Args)]
pub(crate) struct Listing {
    /// List at most this many [default: 50 in a table, otherwise all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print a JSON list of the letters
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Redriving {
    /// Take only N, from the front. A listing reorders a quorum queue of RabbitMQ
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Send every letter here, wherever it came from
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// Say how many would go where, and send none
    #[arg(long)]
    dry_run: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

/// A dead letter of either broker, and its JSON form. `More` has the fields of one broker alone.
#[derive(Serialize)]
struct Letter<More> {
    id: Option<String>,
    /// The topic or queue that it came from.
    source: Option<String>,
    #[serde(serialize_with = "to_the_second")]
    died_at: Option<SystemTime>,
    attempts: Option<u32>,
    #[serde(serialize_with = "by_name")]
    reason: Option<Reason>,
    error: Option<String>,
    #[serde(flatten)]
    more: More,
    #[serde(flatten, serialize_with = "in_the_plainest_form")]
    payload: Option<Vec<u8>>,
}

impl Listing {
    fn limit(&self) -> u64 {
        self.limit.unwrap_or(if self.json { u64::MAX } else { TABLE_ROWS })
    }

    async fn print<More: Serialize>(
        &self,
        mut next: impl AsyncFnMut() -> Outcome<Option<Letter<More>>>,
    ) -> Outcome {
        if self.json {
            let mut list = List::default();
            while let Some(letter) = next().await? {
                list.add([letter])?;
            }
            return list.end();
        }
        let mut rows = Vec::new();
        while let Some(letter) = next().await? {
            let payload = letter.payload.map(|bytes| String::from_utf8_lossy(&bytes).into());
            let clipped = |text: Option<String>, width| text.map(|text| table::clip(&text, width));
            let cells = [
                letter.id,
                letter.source,
                letter.died_at.map(time::from_now),
                letter.attempts.map(|attempts| attempts.to_string()),
                clipped(letter.error, 48),
                clipped(payload, 32),
            ];
            rows.push(cells);
        }
        if rows.is_empty() {
            return output::print("no dead letters\n");
        }
        let heading = ["ID", "SOURCE", "DIED", "ATTEMPTS", "ERROR", "PAYLOAD"];
        let is_used = |&column: &usize| rows.iter().any(|row| row[column].is_some());
        let used: Vec<_> = (0..heading.len()).filter(is_used).collect();
        let cells = |row: &[Option<String>; 6]| -> Vec<_> {
            used.iter().map(|&column| row[column].clone().unwrap_or("-".into())).collect()
        };
        let heading = cells(&heading.map(|name| Some(name.into())));
        output::print(&table::grid(&heading, &rows.iter().map(cells).collect::<Vec<_>>()))?;
        if self.limit.is_none() && rows.len() as u64 == TABLE_ROWS {
            output::tell(Level::Note, "there may be more; use `--limit` or `--json`");
        }
        Ok(())
    }
}

impl Redriving {
    fn print(&self, counts: &BTreeMap<String, u64>) -> Outcome {
        let total: u64 = counts.values().sum();
        if self.json {
            let mut report = serde_json::json!({ "redriven": total, "to": counts });
            if self.dry_run {
                report["dry_run"] = true.into();
            }
            return output::print_json(&report);
        }
        let mood = if self.dry_run { " would be" } else { "" };
        let line = |(to, &number): (&String, _)| {
            format!("{}{mood} redriven to `{}`\n", count(number, "dead letter"), escape::line(to))
        };
        match total {
            0 => output::print("no dead letters\n"),
            _ => output::print(&counts.iter().map(line).collect::<String>()),
        }
    }
}

fn to_the_second<S: serde::Serializer>(at: &Option<SystemTime>, to: S) -> Result<S::Ok, S::Error> {
    at.map(time::to_the_second).serialize(to)
}

fn by_name<S: serde::Serializer>(reason: &Option<Reason>, to: S) -> Result<S::Ok, S::Error> {
    reason.map(Reason::as_str).serialize(to)
}

/// As the queue's commands print a payload, except that bytes which are not text are kept whole.
fn in_the_plainest_form<S: serde::Serializer>(
    bytes: &Option<Vec<u8>>,
    to: S,
) -> Result<S::Ok, S::Error> {
    use serde::ser::SerializeMap;
    let json = bytes.as_deref().and_then(|bytes| serde_json::from_slice::<&RawValue>(bytes).ok());
    let mut fields = to.serialize_map(None)?;
    fields.serialize_entry("payload", &json)?;
    if let (Some(bytes), None) = (bytes, json) {
        match str::from_utf8(bytes) {
            Ok(text) => fields.serialize_entry("payload_text", text)?,
            Err(_) => fields.serialize_entry("payload_base64", &BASE64_STANDARD.encode(bytes))?,
        }
    }
    fields.end()
}
