//! `backoff queue feed`.

use std::time::Duration;

use backoff_core::__private::cli::parse_duration;
use backoff_queue::Stream;
use clap::builder::NonEmptyStringValueParser;

use super::Queue;
use super::place::Place;
use crate::exit::Outcome;
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Feed {
    #[command(flatten)]
    place: Place,
    /// The Redis that has the stream: redis://HOST, redis+cluster://… or redis+sentinel://…; rediss for TLS
    #[arg(long, value_name = "STREAM_URL")]
    from: String,
    /// The stream's key
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    stream: String,
    /// The group to read it as; a new one begins at the oldest entry
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    group: String,
    /// Take each job's key, such as its merchant, from this field of its entry
    #[arg(long, value_name = "FIELD", value_parser = NonEmptyStringValueParser::new())]
    key_field: Option<String>,
    /// Run the jobs that have the same value in this field one at a time, in the order of their entries
    #[arg(long, value_name = "FIELD", value_parser = NonEmptyStringValueParser::new())]
    order_field: Option<String>,
    /// Read no further while this many jobs are due
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    backlog: u64,
    /// How long another member may hold entries before they are taken over
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    lease: Duration,
    /// How long to wait at the start for a store that is unavailable
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    wait_for_store: Duration,
    /// Stop once the group has no entry that is unread or pending
    #[arg(long)]
    until_empty: bool,
}

impl Feed {
    pub(super) async fn run(&self) -> Outcome {
        let stream = Stream::new(&self.from, &self.stream, &self.group);
        let stream = self.key_field.iter().fold(stream, Stream::key_field);
        let stream = self.order_field.iter().fold(stream, Stream::order_field);
        let feed = async |queue: &Queue| {
            let mut signals = Signals::catch()?;
            let feed = queue.feed(stream).lease(self.lease).backlog(self.backlog);
            let feed = if self.until_empty { feed.until_empty() } else { feed };
            Ok(feed.run(signals.next()).await?)
        };
        self.place.open_within(self.wait_for_store, feed).await
    }
}
