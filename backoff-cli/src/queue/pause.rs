//! `backoff queue pause` and `resume`.

use backoff_queue::Stats;
use clap::builder::NonEmptyStringValueParser;

use super::{Place, Queue, words};
use crate::exit::Outcome;
use crate::output::{self, Level, count};

#[derive(clap::Args)]
pub(crate) struct Switch {
    #[command(flatten)]
    place: Place,
    /// Only this key
    #[arg(long, value_name = "K", value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
}

/// A queue, or one of its keys, as it was found.
pub(super) struct Subject {
    key: Option<String>,
    name: String,
    is_paused: bool,
    pub(super) waiting: u64,
}

impl Subject {
    pub(super) async fn find(
        queue: &Queue,
        stats: &Stats,
        key: Option<&str>,
    ) -> Result<Self, backoff_queue::Error> {
        let (name, is_paused, waiting) = match key {
            Some(key) => {
                let of_key = queue.key_stats(key).await?;
                (format!("the key {key:?}"), of_key.is_paused(), of_key.waiting())
            }
            None => (format!("the queue {}", queue.name()), stats.is_paused(), stats.waiting()),
        };
        Ok(Self { key: key.map(String::from), name, is_paused, waiting })
    }

    /// Pauses it, and says so.
    pub(super) async fn pause(&self, queue: &Queue) -> Result<String, backoff_queue::Error> {
        match &self.key {
            Some(key) => queue.pause_key(key).await?,
            None => queue.pause().await?,
        }
        Ok(self.report(if self.is_paused { "was already paused" } else { "is paused" }))
    }

    /// Resumes it, and says so.
    pub(super) async fn resume(&self, queue: &Queue) -> Result<String, backoff_queue::Error> {
        match &self.key {
            Some(key) => queue.resume_key(key).await?,
            None => queue.resume().await?,
        }
        Ok(self.report(if self.is_paused { "is resumed" } else { "was not paused" }))
    }

    fn report(&self, outcome: &str) -> String {
        format!("{} {outcome}, and has {}", self.name, count(self.waiting, "waiting job"))
    }
}

impl Switch {
    pub(super) async fn pause(&self) -> Outcome {
        let pause = async |queue: &Queue, stats: Stats| {
            if !stats.exists() {
                let warning = format!(
                    "{}\nthis pause makes it, and holds only what is pushed there later",
                    self.place.missing()
                );
                output::tell(Level::Warning, &warning);
            }
            let report =
                Subject::find(queue, &stats, self.key.as_deref()).await?.pause(queue).await?;
            output::print(&(output::escape::line(&report) + "\n"))
        };
        self.place.open_existing(pause).await
    }

    pub(super) async fn resume(&self) -> Outcome {
        let resume = async |queue: &Queue, before: Stats| {
            let key = self.key.as_deref();
            let report = Subject::find(queue, &before, key).await?.resume(queue).await?;
            let after = queue.stats().await?;
            let obstacles = words::obstacles_of_change(queue, &after, None, key).await?;
            output::print(&(output::escape::line(&report) + "\n"))?;
            obstacles.iter().for_each(|obstacle| output::tell(Level::Warning, obstacle));
            Ok(())
        };
        self.place.visit(resume).await
    }
}
