//! `backoff queue pause` and `resume`.

use std::fmt;

use backoff_queue::Stats;
use clap::builder::NonEmptyStringValueParser;

use super::place::Place;
use super::{Queue, missing, words};
use crate::exit::{Outcome, Stop};
use crate::output::{self, Level, count};

#[derive(clap::Args)]
pub(crate) struct Switch {
    #[command(flatten)]
    place: Place,
    /// Only this key
    #[arg(long, value_name = "K", value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Take the key even if it has no jobs, and is much like one that has
    #[arg(long, requires = "key")]
    force: bool,
}

/// A queue, or one of its keys, as it was found.
pub(super) struct Subject {
    key: Option<String>,
    name: String,
    is_paused: bool,
    /// Whether it has live jobs, or something holds it.
    is_known: bool,
    pub(super) waiting: u64,
}

/// A key that the queue does not know, and that is most likely a slip for one that it does.
pub(super) struct NearMiss {
    key: String,
    intended: String,
}

impl fmt::Display for NearMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key {:?} has no jobs; did you mean {:?}?", self.key, self.intended)
    }
}

impl Subject {
    /// Refuses a near miss, since to pause that would look like success and hold nothing.
    pub(super) async fn find(
        queue: &Queue,
        stats: &Stats,
        key: Option<&str>,
    ) -> Result<Result<Self, NearMiss>, backoff_queue::Error> {
        let subject = Self::exactly(queue, stats, key).await?;
        if let Some(key) = key.filter(|_| !subject.is_known)
            && let Some(intended) = missing::intended_key(queue, stats, key).await?
        {
            return Ok(Err(NearMiss { key: key.into(), intended }));
        }
        Ok(Ok(subject))
    }

    /// Takes the key as it is written.
    pub(super) async fn exactly(
        queue: &Queue,
        stats: &Stats,
        key: Option<&str>,
    ) -> Result<Self, backoff_queue::Error> {
        let Some(key) = key else {
            let (name, is_paused) = (format!("the queue {}", queue.name()), stats.is_paused());
            return Ok(Self {
                key: None,
                name,
                is_paused,
                is_known: true,
                waiting: stats.waiting(),
            });
        };
        let of_key = queue.key_stats(key).await?;
        Ok(Self {
            key: Some(key.into()),
            name: format!("the key {key:?}"),
            is_paused: of_key.is_paused(),
            is_known: of_key.waiting() + of_key.running() > 0
                || of_key.is_paused()
                || of_key.open_breaker().is_some()
                || of_key.learned_limit().is_some(),
            waiting: of_key.waiting(),
        })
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
            let report = self.subject(queue, &stats).await?.pause(queue).await?;
            output::print(&(output::escape::line(&report) + "\n"))
        };
        self.place.visit(pause).await
    }

    pub(super) async fn resume(&self) -> Outcome {
        let resume = async |queue: &Queue, before: Stats| {
            let key = self.key.as_deref();
            let report = self.subject(queue, &before).await?.resume(queue).await?;
            let after = queue.stats().await?;
            let obstacles = words::obstacles_of_change(queue, &after, None, key).await?;
            output::print(&(output::escape::line(&report) + "\n"))?;
            obstacles.iter().for_each(|obstacle| output::tell(Level::Warning, obstacle));
            Ok(())
        };
        self.place.visit(resume).await
    }

    async fn subject(&self, queue: &Queue, stats: &Stats) -> Outcome<Subject> {
        if self.force {
            return Ok(Subject::exactly(queue, stats, self.key.as_deref()).await?);
        }
        Subject::find(queue, stats, self.key.as_deref()).await?.map_err(|miss| {
            Stop::Failure(miss.to_string())
                .note("nothing was changed; if the key is right, add `--force`")
        })
    }
}
