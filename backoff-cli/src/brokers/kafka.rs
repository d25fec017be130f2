//! `backoff kafka`.

use std::path::PathBuf;

use backoff_kafka::rdkafka::{ClientConfig, Message};
use backoff_kafka::{DeadLetter, DeadLetters, Error, ErrorKind};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Letter, Listing, Redriving};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the letters in a dead-letter topic that have not been redriven
    #[command(visible_alias = "list")]
    Dead {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        listing: Listing,
    },
    /// Write dead letters back to the partitions that they came from
    ///
    /// Each keeps its id, and this library's consumers handle it only in the group that gave it up.
    /// Other clients see it again. A redrive stops at the end that it saw when it began, and one
    /// that is cut short loses none.
    Redrive {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        redriving: Redriving,
        /// Have every consumer group handle them, and not only the one that gave each up
        #[arg(long)]
        all_groups: bool,
    },
}

#[derive(clap::Args)]
pub(crate) struct Place {
    /// HOST:PORT of one or more brokers, with commas between
    brokers: String,
    /// The dead-letter topic
    topic: String,
    /// The group whose offsets say what has been redriven [default: backoff-redrive]
    #[arg(long)]
    group: Option<String>,
    /// Read librdkafka's settings, such as those of TLS and SASL, from lines of KEY=VALUE
    #[arg(long, short = 'F', value_name = "FILE")]
    client_config: Option<PathBuf>,
    /// One such setting, which wins over the file's
    #[arg(long = "set", short = 'X', value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

impl Place {
    fn letters(&self, limit: u64) -> Outcome<DeadLetters> {
        let mut config = ClientConfig::new();
        // A line may hold a password, so no message quotes one.
        let mut set = |line: &str, place: String| match line.split_once('=') {
            Some((key, value)) => Ok(_ = config.set(key.trim(), value.trim())),
            None => Err(Stop::Usage(format!("{place} is not KEY=VALUE"))),
        };
        if let Some(path) = &self.client_config {
            let text = std::fs::read_to_string(path).map_err(|error| {
                Stop::Failure(format!("cannot read {}: {error}", path.display()))
            })?;
            for (number, line) in
                (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
            {
                if !line.is_empty() && !line.starts_with('#') {
                    set(line, format!("line {number} of {}", path.display()))?;
                }
            }
        }
        for setting in &self.settings {
            // A file may well be the consumer's, so its group is ignored.
            if setting.split('=').next().is_some_and(|key| key.trim() == "group.id") {
                return Err(Stop::Usage("use `--group` in place of `--set group.id`".into()));
            }
            set(setting, "a value of `--set`".into())?;
        }
        config.remove("metadata.broker.list").set("bootstrap.servers", &self.brokers);
        let letters = DeadLetters::new(config, &self.topic).limit(limit);
        Ok(self.group.iter().fold(letters, DeadLetters::group))
    }
}

pub(crate) async fn run(command: Command) -> Outcome {
    match command {
        Command::Dead { place, listing } => {
            let mut letters = place.letters(listing.limit())?.list().await?;
            listing.print(async || Ok(letters.next().await?.as_ref().map(Letter::from))).await
        }
        Command::Redrive { place, redriving, all_groups } => {
            let letters = place.letters(redriving.limit.unwrap_or(u64::MAX))?;
            let letters = redriving.to.iter().fold(letters, DeadLetters::to);
            let letters = if all_groups { letters.for_all_groups() } else { letters };
            let counts = if redriving.dry_run {
                letters.dry_run().await?
            } else {
                letters.redrive().await?
            };
            redriving.print(&counts)?;
            if !counts.is_empty() && !all_groups && redriving.to.is_none() {
                output::tell(
                    Level::Note,
                    "each is for the group that gave it up, but clients other than backoff-kafka see it in every consumer group",
                );
            }
            Ok(())
        }
    }
}

#[derive(serde::Serialize)]
struct Position {
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    tombstone: bool,
    group: Option<String>,
    /// In the dead-letter topic.
    partition: i32,
    offset: i64,
}

impl From<&DeadLetter> for Letter<Position> {
    fn from(letter: &DeadLetter) -> Self {
        let message = letter.message();
        let key = message.key().map(|key| str::from_utf8(key).map_err(|_| key));
        Self {
            id: letter.id(),
            source: letter.topic().map(String::from),
            died_at: letter.died_at(),
            attempts: letter.attempts(),
            reason: letter.reason(),
            error: letter.error().map(String::from),
            more: Position {
                key: key.and_then(Result::ok).map(String::from),
                key_base64: key.and_then(Result::err).map(|key| BASE64_STANDARD.encode(key)),
                tombstone: message.payload().is_none(),
                group: letter.group().map(String::from),
                partition: message.partition(),
                offset: message.offset(),
            },
            payload: message.payload().map(Vec::from),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidInput => Self::Usage(error.to_string()),
            _ => Self::Failure(error.to_string()),
        }
    }
}
