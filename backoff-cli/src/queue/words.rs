//! What the commands and the web page both say.

use std::time::SystemTime;

use backoff_queue::{Change, Error, JobState, OpenBreaker, Stats};

use super::Queue;
use crate::output::{count, time};

/// A change to jobs, and the words for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Verb {
    pub(super) change: Change,
    pub(super) doing: &'static str,
    pub(super) done: &'static str,
    /// The field that counts the jobs in JSON.
    pub(super) field: &'static str,
}

impl Verb {
    pub(super) const RUN_NOW: Self =
        Self { change: Change::RunNow, doing: "making due", done: "made due", field: "run_now" };
    pub(super) const REDRIVE: Self =
        Self { change: Change::Redrive, doing: "redriving", done: "redriven", field: "redriven" };
    pub(super) const CANCEL: Self =
        Self { change: Change::Cancel, doing: "cancelling", done: "cancelled", field: "cancelled" };
    pub(super) const PURGE: Self =
        Self { change: Change::Purge, doing: "purging", done: "purged", field: "purged" };

    pub(super) fn noun(self) -> &'static str {
        noun(self.change.state())
    }

    /// Whether its jobs are then to run.
    pub(super) fn makes_due(self) -> bool {
        matches!(self.change, Change::RunNow | Change::Redrive)
    }
}

pub(super) fn noun(state: JobState) -> &'static str {
    match state {
        JobState::Waiting => "waiting job",
        JobState::Running => "running job",
        JobState::Dead => "dead letter",
        JobState::Done => "done job",
        _ => "job",
    }
}

/// What is out of the ordinary about a queue.
pub(super) fn remarks(stats: &Stats) -> Vec<String> {
    let counted =
        |number, noun, state| (number > 0).then(|| format!("{} {state}", count(number, noun)));
    let remarks = [
        stats.is_paused().then(|| "paused".into()),
        counted(stats.paused_keys(), "key", "paused"),
        counted(stats.open_breakers(), "breaker", "open"),
        (stats.format() == Some(1)).then(|| "format 1".into()),
    ];
    remarks.into_iter().flatten().collect()
}

/// `open for 4m; next probe in 12s`.
pub(super) fn breaker(open: OpenBreaker) -> String {
    let opened = time::roughly(open.opened_at().elapsed().unwrap_or_default());
    match open.next_probe_at() > SystemTime::now() {
        true => format!("open for {opened}; next probe {}", time::from_now(open.next_probe_at())),
        false => format!("open for {opened}; ready for a probe"),
    }
}

/// What keeps the due jobs of a key, or those with none, from running.
pub(super) async fn obstacles(
    queue: &Queue,
    stats: &Stats,
    key: Option<&str>,
) -> Result<Vec<String>, Error> {
    let mut obstacles = Vec::from_iter(stats.is_paused().then(|| "the queue is paused".into()));
    if key.is_some() || stats.open_breakers() > 0 {
        let whose = key.map_or("the jobs with no key".into(), |key| format!("the key {key:?}"));
        let of_key = queue.key_stats(key).await?;
        obstacles.extend(of_key.is_paused().then(|| format!("{whose} is paused")));
        let open = |open| format!("the breaker of {whose} has been {}", breaker(open));
        obstacles.extend(of_key.open_breaker().map(open));
    }
    Ok(obstacles)
}
