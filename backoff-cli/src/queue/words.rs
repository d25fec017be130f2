//! What the commands and the web page both say.

use std::time::{Duration, SystemTime};

use backoff_queue::{
    Change, Error, JobState, JobSummary, KeyStats, LearnedLimit, Missed, OpenBreaker, Stats,
};
use unicode_width::UnicodeWidthStr;

use super::Queue;
use crate::output::{count, escape, time};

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

    /// What follows `done`, if there was a spread.
    pub(super) fn spread(self, spread: Duration) -> String {
        match self.change {
            _ if spread.is_zero() => String::new(),
            Change::RunNow => format!(", spread over at most {}", time::Time::from(spread)),
            Change::Redrive => format!(", spread over {}", time::Time::from(spread)),
            _ => String::new(),
        }
    }

    /// How far a change has got that did not end. `changed` counts jobs.
    pub(super) fn extent(self, changed: String, is_in_doubt: bool) -> String {
        let doubt = if is_in_doubt { ", and up to 1,000 more are in doubt" } else { "" };
        format!("{changed} {}{doubt}", self.done)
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

pub(super) fn missed(missed: Missed) -> String {
    format!("missed {} of those that were counted: {missed}", missed.total())
}

/// An error on one line, escaped, in at most `width` columns. A long one loses its middle, since its cause
/// is most often at its end. A filter matches the error by this text.
pub(super) fn error_in_short(error: &str, width: usize) -> String {
    const CUT: &str = " […] ";
    let line = Vec::from_iter(error.split_whitespace()).join(" ");
    if escape::line(&line).width() <= width {
        return escape::line(&line);
    }
    let start = &line[..fitting(line.chars(), width / 4)];
    let room = width.saturating_sub(escape::line(start).width() + CUT.width());
    let end = &line[line.len() - fitting(line.chars().rev(), room)..];
    escape::line(&[start, CUT, end].concat())
}

/// How many bytes of `characters` fit in `width` columns. They end at a space if that costs under half of them,
/// and never within a number.
fn fitting(characters: impl Iterator<Item = char>, width: usize) -> usize {
    let (mut bytes, mut columns, mut last) = (0, 0, ' ');
    let (mut at_space, mut outside_number) = (0, 0);
    for character in characters {
        if character == ' ' {
            at_space = bytes;
        }
        if !(last.is_numeric() && character.is_numeric()) {
            outside_number = bytes;
        }
        columns += escape::line(character.encode_utf8(&mut [0; 4])).width();
        if columns > width {
            break;
        }
        (bytes, last) = (bytes + character.len_utf8(), character);
    }
    if at_space > bytes / 2 { at_space } else { outside_number }
}

/// What is out of the ordinary about a queue.
pub(super) fn remarks(stats: &Stats) -> Vec<String> {
    stats.is_paused().then(|| "paused".into()).into_iter().chain(held_keys(stats)).collect()
}

fn held_keys(stats: &Stats) -> impl Iterator<Item = String> {
    let kinds = [
        (stats.paused_keys(), "key", "paused"),
        (stats.open_breakers(), "breaker", "open"),
        (stats.slowed_keys(), "key", "slowed"),
    ];
    kinds
        .into_iter()
        .filter(|&(number, ..)| number > 0)
        .map(|(number, noun, state)| format!("{} {state}", count(number, noun)))
}

/// `open for 4m; next probe in 12s`.
pub(super) fn breaker(open: OpenBreaker) -> String {
    let opened = time::roughly(open.opened_at().elapsed().unwrap_or_default());
    match open.next_probe_at() > SystemTime::now() {
        true => format!("open for {opened}; next probe {}", time::from_now(open.next_probe_at())),
        false => format!("open for {opened}; ready for a probe"),
    }
}

/// `2.5/s, 8 at once; resumes in 12s`.
pub(super) fn limit(limit: LearnedLimit) -> String {
    let rate = match limit.rate() {
        rate @ 10.0.. => format!("{rate:.0}/s"),
        rate @ 1.0.. => format!("{rate:.1}/s"),
        rate => format!("{:.1}/m", rate * 60.0),
    };
    let at_once = limit.concurrency().map(|most| format!(", {most} at once"));
    let pause = limit.paused_until().filter(|&end| end > SystemTime::now());
    let pause = pause.map(|end| format!("; resumes {}", time::from_now(end)));
    [Some(rate), at_once, pause].into_iter().flatten().collect()
}

/// One reason why a key's jobs are not running.
#[derive(serde::Serialize)]
pub(super) struct Hold {
    /// `paused`, `breaker open for 4m; next probe in 12s`, `slowed to 2.0/s` or `ordered behind a dead letter`.
    pub(super) what: String,
    /// The error behind it, in full.
    pub(super) error: Option<String>,
    /// The id of the job that had that error.
    pub(super) job: Option<String>,
}

impl Hold {
    fn new(what: impl Into<String>, job: Option<&JobSummary>) -> Self {
        let error = job.and_then(JobSummary::error).map(String::from);
        Self { what: what.into(), error, job: job.map(|job| job.id().into()) }
    }
}

/// Why a key is held up. The store is asked only about an open breaker, and about jobs that are behind others.
pub(super) async fn holds(queue: &Queue, key: &KeyStats) -> Result<Vec<Hold>, Error> {
    let (cause, head) = (queue.breaker_cause(key).await?, queue.failed_head(key).await?);
    let behind = |head: &JobSummary| match head.state() {
        JobState::Dead => "ordered behind a dead letter",
        _ => "ordered behind a job that is being retried",
    };
    let holds = [
        key.is_paused().then(|| Hold::new("paused", None)),
        key.open_breaker().map(|it| Hold::new(format!("breaker {}", breaker(it)), cause.as_ref())),
        key.learned_limit().map(|it| Hold::new(format!("slowed to {}", limit(it)), None)),
        head.as_ref().map(|head| Hold::new(behind(head), Some(head))),
    ];
    Ok(holds.into_iter().flatten().collect())
}

/// `not listed: 2 paused keys, 1 open breaker`, if the queue has held keys that a list lacks.
///
/// The counts and the list are of two moments. So do not ask of a list that is shorter than its limit, and thus whole.
pub(super) fn keys_left_out(stats: &Stats, listed: &[KeyStats]) -> Option<String> {
    let beyond = |all: u64, of: fn(&KeyStats) -> u64, noun| {
        let left = all.saturating_sub(listed.iter().map(of).sum());
        (left > 0).then(|| count(left, noun))
    };
    let parts = [
        beyond(stats.paused_keys(), |key| key.is_paused().into(), "paused key"),
        beyond(stats.open_breakers(), |key| key.open_breaker().is_some().into(), "open breaker"),
        beyond(stats.slowed_keys(), |key| key.learned_limit().is_some().into(), "slowed key"),
        beyond(stats.held_up(), KeyStats::held_up, "job")
            .map(|jobs| format!("the keys of {jobs} ordered behind others")),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| format!("not listed: {}", parts.join(", ")))
}

/// What keeps jobs from running once they are due: those of one key, or else any.
pub(super) fn obstacles(stats: &Stats, of_key: Option<&KeyStats>) -> Vec<String> {
    let mut obstacles = Vec::from_iter(stats.is_paused().then(|| "the queue is paused".into()));
    match of_key {
        Some(of_key) => {
            let name = of_key
                .key()
                .map_or("the jobs with no key".into(), |key| format!("the key {key:?}"));
            obstacles.extend(of_key.is_paused().then(|| format!("{name} is paused")));
            let open = |open| format!("the breaker of {name} has been {}", breaker(open));
            obstacles.extend(of_key.open_breaker().map(open));
            let slowed =
                |learned| format!("the throttle of {name} is slowed to {}", limit(learned));
            obstacles.extend(of_key.learned_limit().map(slowed));
        }
        None => {
            let held = held_keys(stats).collect::<Vec<_>>().join(" and ");
            obstacles.extend((!held.is_empty()).then(|| format!("the queue has {held}")));
        }
    }
    obstacles
}

/// The same for one job. Only a waiting one has any.
pub(super) async fn obstacles_of_job(
    queue: &Queue,
    stats: &Stats,
    job: &JobSummary,
) -> Result<Vec<String>, Error> {
    if job.state() != JobState::Waiting {
        return Ok(Vec::new());
    }
    let mut obstacles = obstacles(stats, Some(&queue.key_stats(job.key()).await?));
    if let Some(id) = job.held_up_by()
        && let Some(head) = queue.job(id).await?
    {
        obstacles.push(format!("it is ordered behind the {} {id:?}", noun(head.summary().state())));
    }
    Ok(obstacles)
}

/// The same for what a change has taken: the job of one id, or else those of its filter's key.
pub(super) async fn obstacles_of_change(
    queue: &Queue,
    stats: &Stats,
    id: Option<&str>,
    key: Option<&str>,
) -> Result<Vec<String>, Error> {
    let job = match id {
        Some(id) => queue.job(id).await?,
        None => None,
    };
    let of_key = match (&job, key) {
        (Some(job), _) => Some(queue.key_stats(job.summary().key()).await?),
        (None, Some(key)) => Some(queue.key_stats(key).await?),
        (None, None) => None,
    };
    Ok(obstacles(stats, of_key.as_ref()))
}
